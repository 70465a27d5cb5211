"""What a check found, and how that is shown."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Literal

import click
from msgspec import Struct

from harn.core.errors import HarnError
from harn.core.text import printable

Status = Literal["ok", "note", "fail"]

_MARKS = {"ok": ("✓", "green"), "note": ("!", "yellow"), "fail": ("✗", "red")}


class Finding(Struct, frozen=True):
    """A note is worth reading, but fails nothing. Every failure names its fix."""

    name: str
    status: Status
    message: str
    fix: str | None = None

    @classmethod
    def of(cls, name: str, error: HarnError) -> "Finding":
        return cls(name, "fail", error.message, error.fix)


def passed(findings: Iterable[Finding]) -> bool:
    return all(finding.status != "fail" for finding in findings)


def render(findings: Sequence[Finding]) -> str:
    width = max(len(finding.name) for finding in findings)
    lines = []
    for finding, following in zip_longest(findings, findings[1:]):
        mark, colour = _MARKS[finding.status]
        fix = None if following and following.fix == finding.fix else finding.fix  # Once is enough.
        first, *rest = map(printable, f"{finding.message}\n{fix or ''}".strip().split("\n"))
        lines.append(f"{click.style(mark, fg=colour)} {finding.name:<{width}}  {first}")
        lines += [f"  {'':<{width}}  {line}" for line in rest]
    return "\n".join(lines)
