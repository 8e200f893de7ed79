"""The states of a UTF-8 stream, for tokens that hold parts of characters."""

import codecs
from functools import cache
from itertools import product

#: An unfinished character for each state. States 0 to 3 await that many bytes; the others restrict the next byte.
OPEN_CHARACTERS = (b"", b"\xc3", b"\xe3", b"\xf1", b"\xe0", b"\xed", b"\xf0", b"\xf4")
CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
REPLACEMENT = "\ufffd"


def bytes_awaited(raw: bytes) -> int:
    """How many continuation bytes `raw` calls for, less how many it holds. Sums over the pieces of a stream."""
    return sum(-1 if byte < 0xC0 else 1 + (byte >= 0xE0) + (byte >= 0xF0) for byte in raw if byte >= 0x80)


def restricted_state(raw: bytes) -> int:
    """The state after `raw` if its last byte restricts the next one, else 0."""
    return OPEN_CHARACTERS.index(raw[-1:]) if raw[-1:] in OPEN_CHARACTERS[4:] else 0


def split(raw: bytes) -> tuple[str, bytes]:
    """The whole characters of `raw`, and the start of an unfinished last one."""
    text, used = codecs.utf_8_decode(raw, "replace", False)
    return text, raw[used:]


@cache
def completions(start: bytes) -> str:
    """The characters that begin with `start`. Of the million that take four bytes, only the printable ones."""
    endings = map(bytes, product(CONTINUATION_BYTES, repeat=bytes_awaited(start)))
    text = (start + start.join(endings)).decode(errors="ignore")
    return "".join(filter(str.isprintable, text)) if start >= b"\xf0" else text


def completed_text(raw: bytes) -> str:
    """The characters that begin in `raw`, an unfinished last one completed to a non-space of its width."""
    text, tail = split(raw.lstrip(CONTINUATION_BYTES))
    if not tail:
        return text
    tail += b"\x80" * (tail in (b"\xed", b"\xf4"))
    return text + (tail + b"\xbf" * bytes_awaited(tail)).decode(errors="replace")


def can_follow(state: int, raw: bytes) -> bool:
    """Whether the stream stays valid when `raw` is added in `state`."""
    stream = OPEN_CHARACTERS[state] + raw
    return stream == stream.lstrip(CONTINUATION_BYTES) and REPLACEMENT not in completed_text(stream)
