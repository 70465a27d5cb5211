"""Options that the commands which question the ledger have in common."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from sqlite3 import Connection
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from harn.core.errors import HarnError, UsageError
from harn.core.events import now
from harn.core.text import one_line
from harn.core.when import parse_when
from harn.ledger.anchor import read_anchor
from harn.ledger.store import reading
from harn.system.project import Project, find_project
from harn.views.terminal import note

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Row = TypeVar("_Row")
_MOST_COMPLETIONS = 50


def why_empty(project: Project) -> str:
    if read_anchor(project):
        return "The ledger is missing or empty, and it once held events. Run: harn verify"
    return "Nothing has been recorded here. To check the wiring, run: harn doctor"


@contextmanager
def snapshot(project: Project) -> Iterator[Connection]:
    """The ledger as it is at one moment, so that the parts of an answer agree while recording goes on."""
    with reading(project) as db:
        db.execute("BEGIN")
        yield db


def complete_session(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
    """Give this as `shell_complete` to whatever takes a session."""
    found = [CompletionItem("last", help="The latest session")] if "last".startswith(incomplete) else []
    with suppress(HarnError, UnicodeError), reading(find_project()) as db:
        query = """SELECT id, title FROM sessions WHERE id >= ?1 AND id < ?1 || char(127)
                   ORDER BY updated DESC LIMIT ?2"""
        for session, title in db.execute(query, (incomplete, _MOST_COMPLETIONS)):
            found.append(CompletionItem(session, help=one_line(title, 50) if title else None))
    return found


def literal(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    """Refuse what no recorded text can equal."""
    if text is not None and (not text or any("\ud800" <= char <= "\udfff" for char in text)):
        raise UsageError(f"{param.get_error_hint(ctx)} is empty, or is not UTF-8", "Give it as plain text.")
    return text


def _when(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    return None if text is None else parse_when(text, now(), end=param.name == "until")


since_option = click.option(
    "--since", metavar="WHEN", callback=_when, help="From this time: 2027-01-02, yesterday, 14:30, 2h, 7d."
)
until_option = click.option(
    "--until", metavar="WHEN", callback=_when, help="Before this time, or to the end of this day."
)
session_option = click.option(
    "--session",
    metavar="ID",
    callback=literal,
    shell_complete=complete_session,
    help="One session and its subagents: an id, a unique prefix, or last.",
)


def limit_options(noun: str, default: int | str) -> Callable[[_Command], _Command]:
    """Add `limit` and `everything`, which `how_many` settles."""
    limit = click.option(
        "-n",
        "--limit",
        type=click.IntRange(1, 10**9),
        metavar="N",
        help=f"Show the last N {noun}. Default: {default}.",
    )
    everything = click.option("--all", "everything", is_flag=True, help=f"Show all {noun}.")
    return lambda command: limit(everything(command))


def how_many(limit: int | None, everything: bool, default: int | None) -> int | None:
    if limit and everything:
        raise UsageError("--all and --limit contradict each other", "Give one of them.")
    return None if everything else limit or default


def latest(rows: list[_Row], most: int | None, noun: str) -> list[_Row]:
    """The last `most` rows. Ask for one more than that, and the reader is told when some are left out."""
    if most is None or len(rows) <= most:
        return rows
    note(f"Earlier {noun} are left out. To see more, add --limit N or --all.")
    return rows[-most:]


def recorded_paths(project: Project, text: str) -> list[str]:
    """The ways in which the ledger could spell a path that is given from the current folder."""
    full = os.path.abspath(text)
    folder, name = os.path.split(full)
    spellings = (full, os.path.join(os.path.realpath(folder), name), os.path.realpath(full))
    root = os.path.join(project.root, "")
    return list(dict.fromkeys(os.path.join(path, "").removeprefix(root).rstrip("/") for path in spellings))
