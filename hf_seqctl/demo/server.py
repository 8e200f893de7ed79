"""Serving the page, with everything that Gradio offers beyond it turned off."""

import atexit
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import gradio as gr
from fastapi import Depends, HTTPException, Request
from gradio_client.utils import is_file_obj, is_http_url_like, traverse
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from ..pipelines import pipeline
from ..shipped import DEFAULT_MODEL
from .inputs import MOST_UPLOAD_MB, MOST_WAITING
from .page import build_page
from .replying import Replier

_MOST_REQUEST_BYTES = (MOST_UPLOAD_MB + 1) * 2**20
_THEME = gr.themes.Default(primary_hue="teal", neutral_hue="stone", font=["Helvetica", "Arial", "sans-serif"]).set(
    color_accent="*primary_600",
    body_text_color_subdued="*neutral_500",
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_hover="*primary_800",
)


async def _refuse_addresses(request: Request) -> None:
    """Gradio would download any web address given in place of a file, whatever its size."""

    def check(file: dict[str, str]) -> None:
        if is_http_url_like(file["path"]):
            raise HTTPException(403, "Upload the file; this server fetches no addresses.")

    check({"path": request.path_params.get("path_or_url", "")})
    if "json" in request.headers.get("content-type", "json").lower() and await request.body():
        traverse(await request.json(), check, is_file_obj)


def _keep_uploads_private() -> None:
    """Gradio's own folder can be listed by every account on the machine."""
    if not os.getenv("GRADIO_TEMP_DIR"):
        folder = TemporaryDirectory(prefix="seqctl-demo-")
        atexit.register(folder.cleanup)
        os.environ["GRADIO_TEMP_DIR"] = str(Path(folder.name).resolve())


def launch(
    model: str | None = None,
    reply_model: str | None = None,
    reverse_model: str | None = None,
    *,
    host: str | None = None,
    port: int | None = None,
    share: bool = False,
    block: bool = True,
) -> gr.Blocks:
    """Load the models and serve the page. With `block=False` it returns at once; call `close()` on the result.

    `host` and `port` default to Gradio's: loopback and the first free port from 7860, or what a Space sets.
    """
    _keep_uploads_private()
    page = build_page(pipeline(model or DEFAULT_MODEL), Replier(reply_model, reverse_model))
    page.queue(max_size=MOST_WAITING, api_open=False).launch(
        server_name=host,
        server_port=port,
        share=share,
        prevent_thread_lock=not block,
        theme=_THEME,
        css_paths=Path(__file__).with_name("style.css"),
        footer_links=[],
        max_file_size=f"{MOST_UPLOAD_MB}mb",
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        mcp_server=False,
        app_kwargs={
            "dependencies": [Depends(_refuse_addresses)],
            "middleware": [Middleware(RequestBodyLimitMiddleware, max_body_size=_MOST_REQUEST_BYTES)],
        },
    )
    return page
