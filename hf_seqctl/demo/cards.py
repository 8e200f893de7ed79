"""Results as HTML. Every text is escaped here."""

from collections.abc import Iterable, Sequence
from html import escape

from ..data.tables import cell_text
from .limits import Limit

_MOST_LOST_CHARS = 70
#: Makes the Copy buttons of a `gr.HTML` work.
COPY_SCRIPT = """
element.addEventListener("click", async ({ target }) => {
    if (!target.matches(".copy")) return;
    const text = target.closest(".card").querySelector(".text");
    if (!navigator.clipboard) return getSelection().selectAllChildren(text);
    await navigator.clipboard.writeText(text.textContent);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
});
"""


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def card(title: str, text: str, footer: str, *, ours: bool, lost: str = "") -> str:
    """`footer` is HTML from this module. `lost` is what a cut removed."""
    lost = shortened(lost, _MOST_LOST_CHARS)
    button = '<button class="copy" type="button">Copy</button>' * ours
    return (
        f'<section class="card {"ours" if ours else "plain"}"><header><h3>{escape(title)}</h3>{button}</header>'
        f'<p dir="auto"><span class="text">{escape(text)}</span><del>{escape(lost)}</del></p>{footer}</section>'
    )


def meter(text: str, limit: Limit, full_width: int | None = None) -> str:
    """A bar of the length used. Bars with the same `full_width` are drawn to one scale."""
    used, most, unit = limit.measure(text)
    return (
        f'<div class="meter"><div><meter value="{used}" max="{most}" aria-label="Length used" '
        f'style="width:{most / (full_width or most):.0%}"></meter></div>'
        f'<span class="count">{used} / {most} {escape(unit)}</span></div>'
    )


def review(reasons: Sequence[str]) -> str:
    return f'<p class="review"><b>Check this text.</b> {escape(" ".join(reasons))}</p>' if reasons else ""


def scores(values: dict[str, float | None]) -> str:
    items = (f"<div><dt>{escape(name)}</dt><dd>{value:.1f}</dd></div>" for name, value in values.items())
    return f'<dl class="scores">{"".join(items)}</dl>'


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f'<{tag} dir="auto">{escape(cell_text(cell))}</{tag}>' for cell in cells) + "</tr>"

    return f'<table class="rows">{line("th", header)}{"".join(line("td", row) for row in rows)}</table>'


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def placeholder(text: str) -> str:
    return f'<p class="placeholder">{escape(text)}</p>'


def problem(text: str) -> str:
    return f'<p class="problem" role="alert">{escape(text)}</p>'
