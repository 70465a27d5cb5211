"""A live session's thread, and a planned revert, for a terminal."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import click

from harn.core.control import Entry, Revert
from harn.core.text import count, one_line, printable
from harn.views.terminal import PROMPT, dim, mark, summarize

_SIGNS = {"user": PROMPT, "assistant": "‹", "note": "·"}


def thread_lines(thread: Iterable[Entry]) -> Iterator[str]:
    turn = None
    for entry in thread:
        if entry.turn != turn:
            began = datetime.fromisoformat(entry.time).astimezone()
            yield ("\n" if turn else "") + dim(f"turn {entry.turn}  {began:%Y-%m-%d %H:%M:%S}")
            turn = entry.turn
        for number, line in enumerate(entry.text.strip().splitlines()):
            said = f"{' ' if number else _SIGNS[entry.role]} {printable(line.expandtabs())}"
            yield click.style(said, bold=entry.role == "user", dim=entry.role == "note")
        yield from (dim(f"  attached {printable(name)}") for name in entry.attachments)
        yield from (
            f"  {one_line(call.tool, 30)}  {summarize(call.tool, call.input)}" for call in entry.calls
        )
        if entry.error:
            yield f"{mark('failed')} {one_line(entry.error, 200)}"


def revert_lines(plan: Revert) -> Iterator[str]:
    yield f"This removes {count(len(plan.prompts), 'turn')} from {printable(plan.session_id)}:"
    yield from (f"  {PROMPT} {one_line(prompt)}" for prompt in plan.prompts)
    if plan.files is None:
        yield "The host kept no snapshots here, so any file that they changed stays as it is."
    elif not plan.files:
        yield "It changes no file."
    else:
        yield f"It changes {count(len(plan.files), 'file')}, your own edits included, and first keeps a copy:"
        deletes = set(plan.deletes or ())
        for path in plan.files:
            act = "restore or delete" if plan.deletes is None else "delete " if path in deletes else "restore"
            yield f"  {act}  {printable(path)}"
