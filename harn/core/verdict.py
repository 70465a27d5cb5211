"""Read a reviewer's verdict. Whatever is in doubt is not a pass."""

import re
from typing import Literal

Verdict = Literal["PASS", "BLOCK"]

_EMPHASIS = re.compile(r"[*_`\"“”✅❌\ufe0f\u200b]|</?(?:b|strong|em|i|p|code)>")
_OPENING = re.compile(r"(?:[\s#>|]|[-+] |\d{1,3}\. )*+")
_RULE = re.compile(r"[-=~\s]*")
# The verdict is a line, or the last sentence of one.
_VERDICT = re.compile(r"(?:^|[.!] )(?:(?:final|overall) )?verdict ?: ?(pass|block)[.!]?$")
_BLOCKING = re.compile(r"(?:(?:final|overall) )?verdict ?: ?block\b")


def read_verdict(review: str) -> Verdict | None:
    """PASS only if the review ends with it, and gives no other verdict. None if it is missing or unclear."""
    lines = _plain(review)
    found = [_verdict(line) for line in lines]
    if "BLOCK" in found:
        return None if "PASS" in found else "BLOCK"
    return found[-1] if found else None


def _verdict(line: str) -> Verdict | None:
    if match := _VERDICT.search(line):
        return "PASS" if match[1] == "pass" else "BLOCK"
    return "BLOCK" if _BLOCKING.match(line) else None


def _plain(review: str) -> list[str]:
    """The lines that say something, in lower case and without their Markdown."""
    lines: list[str] = []
    for written in review.lower().splitlines():
        bare = _OPENING.sub("", _EMPHASIS.sub("", written), count=1)
        line = " ".join(bare.split()).rstrip("#| ")
        if lines and lines[-1] in ("verdict", "verdict:") and line in ("pass", "block"):
            lines[-1] = f"verdict: {line}"
        elif not _RULE.fullmatch(line):
            lines.append(line)
    return lines
