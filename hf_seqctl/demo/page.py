"""The page's layout and events."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gradio as gr

from ..length.presets import PRESETS
from ..pipelines import SeqCtlPipeline
from . import cards, examples, files
from .fitting import Fitter
from .inputs import MOST_MESSAGE_CHARS, MOST_ROWS, MOST_RUNGS, MOST_TEXT_CHARS, MOST_UPLOAD_MB
from .limits import CUSTOM, UNIT_LABELS, largest_budget
from .replying import Replier

_TITLE = "Make it fit"
_FEW_WORDS = 8
_PRESET_LABELS = {"sms": "SMS", "seo-title": "SEO title"}
#: Files are looked for every ten minutes, and deleted at an hour old.
_DELETE_FILES = (600, 3600)
#: An event that only changes the form.
_INSTANT: dict[str, Any] = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}


def build_page(write: SeqCtlPipeline, replier: Replier) -> gr.Blocks:
    fitter = Fitter(write)
    with gr.Blocks(title=_TITLE, fill_width=True, analytics_enabled=False, delete_cache=_DELETE_FILES) as page:
        gr.HTML(
            f"<h1>{_TITLE}</h1><p>Text that keeps to your limit and still reads as finished.</p>", elem_id="masthead"
        )
        with gr.Tab("Fit"):
            story = _fit_tab(page, fitter)
        with gr.Tab("Ladder"):
            ladder_story = _ladder_tab(fitter)
        with gr.Tab("Replies"):
            _replies_tab(replier)
        with gr.Tab("File"):
            _file_tab(write)
        gr.HTML(cards.note("A model can state what its source does not. Check a result before you publish it."))
        story.change(None, story, ladder_story, js="text => text", **_INSTANT)
    return page


def _fit_tab(page: gr.Blocks, fitter: Fitter) -> gr.Textbox:
    with gr.Row():
        with gr.Column():
            story, example = _story_box()
            preset, size, unit, picked = _limit_picker()
            button = gr.Button("Fit it", variant="primary")
        with gr.Column():
            result = _results("fit-result", "Your result will appear here, beside plain truncation.")
    triggers = [button.click, page.load, story.submit, example.then, *picked]
    _answer(triggers, fitter.fit, [story, preset, size, unit], result)
    return story


def _ladder_tab(fitter: Fitter) -> gr.Textbox:
    with gr.Row():
        with gr.Column():
            story, example = _story_box()
            with gr.Row():
                lengths = gr.Textbox("30, 40, 50, 60, 75", label=f"Lengths (up to {MOST_RUNGS})", max_lines=1, scale=2)
                unit = _unit_picker()
            button = gr.Button("Write every length", variant="primary")
        with gr.Column():
            result = _results("ladder-result", "One story, written afresh for each length.")
    triggers = [button.click, story.submit, lengths.submit, example.then]
    _answer(triggers, fitter.ladder, [story, lengths, unit], result)
    return story


def _replies_tab(replier: Replier) -> None:
    with gr.Row():
        with gr.Column():
            info = f"Up to {MOST_MESSAGE_CHARS} characters."
            message = gr.Textbox(examples.MESSAGES[0], label="Message", info=info, max_length=MOST_MESSAGE_CHARS)
            example = gr.Examples(examples.MESSAGES, message).load_input_event
            start = replier.method.weight
            info = "How strongly to prefer a reply that belongs to this message."
            weight = gr.Slider(min(0, start), max(1, 2 * start), start, step=0.05, label="MMI weight", info=info)
            button = gr.Button("Compare replies", variant="primary")
        with gr.Column():
            result = _results(
                "reply-result",
                "The likeliest reply often suits any message. Maximum mutual information (MMI) looks for one that "
                "suits yours." + " The first comparison loads a model, so it takes longer." * (replier.write is None),
            )
    triggers = [button.click, message.submit, example.then, weight.release]
    _answer(triggers, replier.reply, [message, weight], result)


def _file_tab(write: SeqCtlPipeline) -> None:
    with gr.Row():
        with gr.Column():
            upload = gr.File(label="Your file", file_types=files.SUFFIXES, height=170, elem_id="upload")
            gr.HTML(cards.note(f"CSV, TSV, Excel, JSON Lines or text, up to {MOST_ROWS} rows and {MOST_UPLOAD_MB} MB."))
            column = gr.Dropdown([], label="Column to read", interactive=True, allow_custom_value=True)
            *limit, _ = _limit_picker()
            button = gr.Button("Fit every row", variant="primary")
        with gr.Column():
            result = _results("file-result", files.INVITATION)
            download = gr.DownloadButton("Download the result", variant="primary", visible=False)

    upload.change(files.look_at, upload, [result, column, download], show_progress="hidden")
    fit_file = partial(files.fit_file, write)
    button.click(fit_file, [upload, column, *limit], [result, download], api_name="fit_file", show_progress_on=result)


def _answer(triggers: list[Any], action: Callable[..., str], inputs: list[Any], result: gr.HTML) -> None:
    """The first trigger is the button. All share a queue, so a change made during a run is answered after it."""
    for trigger in triggers:
        role = {"scroll_to_output": True} if trigger is triggers[0] else {"api_visibility": "private"}
        trigger(action, inputs, result, trigger_mode="always_last", show_progress="minimal", **role)


def _story_box() -> tuple[gr.Textbox, Any]:
    """The box, and the event of picking an example for it."""
    stories = list(examples.STORIES.values())
    info = f"A story's first sentence works best. Up to {MOST_TEXT_CHARS:,} characters."
    story = gr.Textbox(stories[0], label="Text", info=info, lines=4, max_lines=10, max_length=MOST_TEXT_CHARS)
    return story, gr.Examples(stories, story, example_labels=list(examples.STORIES)).load_input_event


def _unit_picker() -> gr.Dropdown:
    choices = [(label, name) for name, label in UNIT_LABELS.items()]
    return gr.Dropdown(choices, value="chars", label="Counted in", filterable=False, min_width=150)


def _limit_picker() -> tuple[gr.Radio, gr.Slider, gr.Dropdown, list[Any]]:
    """The preset, the size, the unit, and the events of changing any of them."""
    presets = [(_PRESET_LABELS.get(name, name.replace("-", " ").capitalize()), name) for name in PRESETS]
    preset = gr.Radio([("Custom", CUSTOM), *presets], value=CUSTOM, label="Limit")
    with gr.Row() as custom:
        size = gr.Slider(1, largest_budget("chars"), 50, step=1, precision=0, label="At most", scale=2, buttons=[])
        unit = _unit_picker()

    def show(name: str) -> tuple[Any, Any]:
        return gr.update(visible=name == CUSTOM), gr.update(info="" if name == CUSTOM else PRESETS[name].description)

    def rescale(name: str, value: int) -> Any:
        return gr.update(maximum=largest_budget(name), value=value if value <= largest_budget(name) else _FEW_WORDS)

    preset.change(show, preset, [custom, preset], **_INSTANT)
    rescaled = unit.change(rescale, [unit, size], size, **_INSTANT)
    return preset, size, unit, [preset.change, size.release, rescaled.then]


def _results(name: str, placeholder: str) -> gr.HTML:
    return gr.HTML(cards.placeholder(placeholder), elem_id=name, elem_classes="results", js_on_load=cards.COPY_SCRIPT)
