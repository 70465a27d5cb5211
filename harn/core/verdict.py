"""Read a reviewer's verdict. Whatever is in doubt is not a pass."""

import re
from typing import Literal

Verdict = Literal["PASS", "BLOCK"]

_EMPHASIS = re.compile(r"[*_`✅❌\ufe0f\u200b]|</?(?:b|strong|em|i|p|code)>")
_OPENING = re.compile(r"(?:[\s#>|]|[-+] |\d{1,3}\. )*+")
_RULE = re.compile(r"[-=~\s]*")
# The verdict is a line, or the last sentence of one.
_VERDICT = re.compile(r"(?:^|[.!] )(?:(?:final|overall) )?verdict ?: ?(pass|block)[.!]?$")
_AGAINST = re.compile(r"verdict(?: is| was)?\W{0,6}(?:block|fail|reject|not? pass)")
_BLOCKING = re.compile(r"(?:(?:final|overall) )?verdict ?: ?block(?:ed)?\b")
_QUOTED = re.compile(r"(?:[\s#|*_+-]|\d{1,3}\. )*+>")
# The end of a sentence that runs on into the verdict, and denies it, makes it wait or cites it.
_LEAD_IN = re.compile(
    r"(?:\b(?:cannot|not|never|if|when|once|until|unless|would|says?|said)|n['’]t)\b"
    r"[^.!?]*(?:[:,]|\b(?:give|say|write|be|get|to|with|a))$"
)


def read_verdict(review: str) -> Verdict | None:
    """PASS only if the review ends with it, and gives no other verdict. None if it is missing or unclear."""
    lines, quoted = _plain(review)
    found = [_verdict(line) for line in lines]
    if "BLOCK" in found:
        return None if "PASS" in found else "BLOCK"
    before = "".join(lines[-2:-1])[-200:]
    if not found or quoted or _AGAINST.search(" ".join(lines)) or _LEAD_IN.search(before):
        return None
    return found[-1]


def _verdict(line: str) -> Verdict | None:
    if match := _VERDICT.search(line):
        return "PASS" if match[1] == "pass" else "BLOCK"
    return "BLOCK" if _BLOCKING.match(line) else None


def _plain(review: str) -> tuple[list[str], bool]:
    """The lines that say something, in lower case with no Markdown, and whether the last is a quotation."""
    lines: list[str] = []
    quoted = False
    for written in review.lower().splitlines():
        bare = _OPENING.sub("", _EMPHASIS.sub("", written), count=1)
        line = " ".join(bare.split()).rstrip("#| ")
        if lines and lines[-1] in ("verdict", "verdict:") and line in ("pass", "block"):
            lines[-1] = f"verdict: {line}"
        elif not _RULE.fullmatch(line):
            lines.append(line)
        else:
            continue
        quoted = bool(_QUOTED.match(written))
    return lines, quoted
