"""What erase and prune share: show what would go, ask, and remove it."""

import sys
from collections.abc import Callable
from sqlite3 import Connection

import click

from harn.adapters.registry import DEFAULT
from harn.core.errors import HarnError, UsageError
from harn.core.text import count, printable
from harn.core.when import local
from harn.ledger.erase import Selection, erase, extent, is_news, set_aside_files
from harn.ledger.store import reading
from harn.system.project import Project
from harn.views.terminal import mark, progress

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
_NAMED = 5


def remove(project: Project, select: Callable[[Connection], Selection], yes: bool) -> None:
    files = set_aside_files(project)
    with reading(project) as db:
        selection = select(db)
        news = is_news(db, selection)
        if selection.seqs:
            _describe(db, selection)
        elif news:
            click.echo("The ledger holds no such content. This keeps harn import from bringing any in.")
    for file in files:
        click.echo(f"This deletes {printable(str(file))}, a corrupt ledger that may hold the same content.")
    if not (news or files):
        click.echo("There is nothing to remove.")
        if not project.ledger_path.exists():
            return
    elif not yes:
        _confirm()
    before = _size(project)
    with progress("Erasing"):
        erased = erase(project, DEFAULT, select, files)
    if erased or files:
        freed = _bytes(max(before - _size(project), 0))
        click.echo(f"{mark('succeeded')} Erased the content of {count(erased, 'event')}, and freed {freed}")


def _describe(db: Connection, selection: Selection) -> None:
    sessions, size, first, last = extent(db, selection.seqs)
    period = " to ".join(dict.fromkeys(f"{local(time):%Y-%m-%d %H:%M}" for time in (first, last)))
    events, among = count(len(selection.seqs), "event"), count(len(sessions), "session")
    click.echo(f"This removes the content of {events} ({_bytes(size)}, {period}) in {among}:")
    for session in sessions[:_NAMED]:  # No titles: one may hold the very text that is being erased.
        click.echo(f"  {printable(session)}")
    if len(sessions) > _NAMED:
        click.echo(f"  and {len(sessions) - _NAMED:,} more")
    click.echo("Times, tool names, outcomes and costs stay.")


def _confirm() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError("Nothing was removed: there is no terminal to ask on", "To go ahead, add --yes.")
    if not click.confirm("It cannot be undone. Go ahead?"):
        raise HarnError("Nothing was removed")


def _size(project: Project) -> int:
    files = [*project.state_dir.glob(f"{project.ledger_path.name}*"), *set_aside_files(project)]
    return sum(file.stat().st_size for file in files if not file.name.endswith("-shm"))


def _bytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
