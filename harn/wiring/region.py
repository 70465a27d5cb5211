"""harn's region in AGENTS.md. Every character outside it is the user's, and `remove` undoes `place`."""

import re
from itertools import accumulate

from harn.core.errors import HarnError

FILE = "AGENTS.md"

_BOM = "\ufeff"
_NEWLINE = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_MARKER = re.compile(r" {0,3}(<!-- *harn:(begin|end)\b[^>]*-->)\s*", re.IGNORECASE)


def find(text: str) -> slice | None:
    """From the start of the first marker to the end of the second. A marker in a code block is only text."""
    body = text.removeprefix(_BOM)
    lines = _LINE.findall(body)
    markers = {number: found for number, line in enumerate(lines) if (found := _MARKER.fullmatch(line))}
    if markers and ("```" in body or "~~~" in body):
        for number in _fenced_lines(body):
            markers.pop(number, None)
    if not markers:
        return None
    if [marker[2].lower() for marker in markers.values()] != ["begin", "end"]:
        seen = ", ".join(f"harn:{marker[2]} on line {n + 1}" for n, marker in list(markers.items())[:6])
        raise HarnError(
            f"{FILE} needs one harn:begin marker and then one harn:end, but has {seen}",
            "Remove harn's markers and what they enclosed",
        )
    starts = list(accumulate(map(len, lines), initial=len(text) - len(body)))
    (first, begin), (last, end) = markers.items()
    return slice(starts[first] + begin.start(1), starts[last] + end.end(1))


def _fenced_lines(body: str) -> list[int]:
    from markdown_it import MarkdownIt  # It is slow to load.

    tokens = MarkdownIt().disable("inline").parse(body)
    return [number for token in tokens if token.type == "fence" and token.map for number in range(*token.map)]


def place(text: str | None, region: str) -> str:
    """`text` with `region` in place of the one it has, or at its end. None stands for no file."""
    if text is None:
        return region
    newline = found[0] if (found := _NEWLINE.search(text)) else "\n"
    region = region.rstrip().replace("\n", newline)
    if span := find(text):
        return text[: span.start] + region + text[span.stop :]
    # The file ends in a newline only if it did before. That is how `remove` knows what to take back.
    if text.endswith(("\n", "\r")):
        newline = "\r\n" if text.endswith("\r\n") else text[-1]
        placed = text + newline + region + newline
    else:
        placed = text + newline * (2 if text.removeprefix(_BOM) else 0) + region
    if find(placed) is None:
        raise HarnError(
            f"{FILE} ends inside a code block, which would swallow harn's region",
            "Close the block",
        )
    return placed


def remove(text: str) -> str | None:
    """`text` without its region, or None if the file was made for the region and holds nothing else."""
    if (span := find(text)) is None:
        return text
    before, after = text[: span.start].rstrip(" "), text[span.stop :].lstrip(" \t")
    if not after:
        return _chop(_chop(before))
    after = _NEWLINE.sub("", after, count=1)
    if not before and not after:
        return None
    # The blank line above the region goes with it, unless that would join two paragraphs.
    spare = _chop(before).endswith(("\n", "\r")) and after[:1] in ("", "\n", "\r")
    return (_chop(before) if spare else before) + after


def _chop(text: str) -> str:
    return text.removesuffix("\n").removesuffix("\r")
