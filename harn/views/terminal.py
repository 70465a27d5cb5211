"""The small pieces that every terminal view is made of."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unicodedata import combining, east_asian_width

import click
from msgspec.json import encode

from harn.core.text import dollars, one_line, printable
from harn.core.when import local

# For each outcome, its sign and its colour.
MARKS = {
    "succeeded": ("✓", "green"),
    "failed": ("✗", "red"),
    "timed_out": ("✗", "red"),
    "denied": ("⊘", "yellow"),
    "interrupted": ("■", "yellow"),
    "unknown": ("?", "yellow"),
    "running": ("●", "cyan"),
    "waiting": ("◆", "magenta"),
}
PROMPT = "›"
# The arguments that say most about a call, best first.
_TELLING = (
    "command",
    "pattern",
    "path",
    "filePath",
    "file_path",
    "url",
    "query",
    "description",
    "name",
    "code",
)


def mark(outcome: str | None, text: str | None = None) -> str:
    """An outcome's sign in its colour, followed by `text` if there is one."""
    sign, colour = MARKS.get(outcome or "unknown", MARKS["unknown"])
    return click.style(f"{sign} {text}" if text else sign, fg=colour)


def dim(text: str) -> str:
    return click.style(text, dim=True) if text else ""


def summarize(tool: str | None, input: Any, width: int = 80) -> str:
    """What a call was about, as one printable line. Empty if its input was not kept."""
    if not isinstance(input, dict):
        return "" if input is None else one_line(str(input), width)
    texts = {name: value for name, value in input.items() if isinstance(value, str) and value}
    if tool == "patch":
        lines = (line.strip() for text in texts.values() for line in text.split("\n"))
        files = [line.partition(":")[2].strip() for line in lines if line.startswith("*** ") and ":" in line]
        if files:
            return one_line(", ".join(files), width)
    if isinstance(asked := input.get("questions"), list) and asked and isinstance(asked[0], dict):
        return one_line(str(asked[0].get("question", "")), width)
    best = next((texts[name] for name in _TELLING if name in texts), None)
    return one_line(best or (encode(input).decode() if input else ""), width)


def shown(value: Any, width: int = 80) -> str:
    """Any recorded value as one printable line."""
    return "" if value is None else one_line(str(value), width)


def stamp(milliseconds: int) -> str:
    return local(milliseconds).isoformat(" ", "minutes")


def money(cost_usd: float | None, unpriced: int) -> str:
    """A cost, which is only a lower bound if some model calls had no price."""
    return "unknown" if cost_usd is None else f"{'≥ ' if unpriced else ''}{dollars(cost_usd)}"


def pad(text: str, width: int, right: bool = False) -> str:
    fill = " " * (width - _columns(text))
    return fill + text if right else text + fill


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> None:
    """Print printable cells in columns. Those numbered in `right` hold figures."""
    lines, figures = [[dim(name) for name in header], *rows], set(right)
    widths = [max(map(_columns, column)) for column in zip(*lines, strict=True)]
    cells = (enumerate(zip(line, widths, strict=True)) for line in lines)
    click.echo("\n".join("  ".join(pad(*cell, n in figures) for n, cell in line).rstrip() for line in cells))


def note(text: str) -> None:
    """A remark for the reader, kept out of what a pipe receives."""
    click.echo(dim(printable(text)), err=True)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on stderr, if that is a terminal. Call what it yields with each amount of work done."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(label)), total=total)
        yield lambda amount: bar.advance(task, amount)


def _columns(text: str) -> int:
    plain = click.unstyle(text) if "\x1b" in text else text
    if plain.isascii():
        return len(plain)
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in plain)


def undoing(facts: dict[str, Any]) -> tuple[str, str]:
    """A label and a text for a `session.reverted`."""
    return (
        ("redo", "brought back what was undone") if facts.get("redo") else ("undo", "took back earlier turns")
    )
