"""Doctor's checks of the ledger: it can be written, it is whole, and it lacks nothing that the host has."""

import errno
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection

from harn.adapters.base import Adapter
from harn.core.errors import HarnError
from harn.core.events import now
from harn.core.text import count
from harn.core.when import local
from harn.ledger.anchor import missed_notes
from harn.ledger.queries import events, last_seq
from harn.ledger.recorded import RecordedTurns
from harn.ledger.store import Store, explained, reading
from harn.ledger.verify import quick_check
from harn.system.project import Project
from harn.views.terminal import shown
from harn.wiring.findings import Finding

_RECENT_DAYS = 7
_MOST_SHOWN = 3


def examine(
    project: Project, adapter: Adapter, env: Mapping[str, str], wired_at: int | None
) -> list[Finding]:
    try:
        _try_writing(project)
        with reading(project) as db:
            return [
                _chain(db, project),
                _latest(db),
                *_troubles(db, project),
                *([_history(db, project, adapter, env, wired_at)] if wired_at else []),
            ]
    except HarnError as error:
        return [Finding.of("ledger", error)]


def _try_writing(project: Project) -> None:
    """Do what a recorder needs to, short of making a ledger or adding to one."""
    path = project.ledger_path
    with explained(path):
        folder = next(filter(os.path.lexists, path.parents))
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(bytes(4096))
        # SQLite opens a file that it may not write as read-only, and says nothing until the first change.
        if not all(os.access(file, os.W_OK) for file in Path.glob(path.parent, f"{path.name}*")):
            raise PermissionError(errno.EACCES, "it is read-only")
    if path.exists():
        with closing(Store(project, patience=1)) as store, store.transaction():
            pass


def _chain(db: Connection, project: Project) -> Finding:
    found, total = quick_check(db, project), last_seq(db)
    if found.damage:
        return Finding("ledger", "fail", found.damage[0].message, "For the whole picture, run: harn verify")
    if not total:
        return Finding("ledger", "ok", f"{project.ledger_path} can be made")
    whole = (
        "all whole" if found.complete else f"the newest {found.events:,} whole; harn verify checks them all"
    )
    return Finding("ledger", "ok", f"{project.ledger_path} is writable: {count(total, 'event')}, {whole}")


def _latest(db: Connection) -> Finding:
    for event in events(db, types=("turn.started", "tool.requested", "turn.completed"), last=1):
        return Finding("recorded", "ok", f"Last at {_when(event.time)}, in session {event.session}")
    return Finding("recorded", "note", "No session so far", "To record past sessions too, run: harn import")


def _troubles(db: Connection, project: Project) -> Iterator[Finding]:
    since = now() - _RECENT_DAYS * 86_400_000
    if frames := sum(missed_notes(project).values()):
        message = f"A recorder could not store {count(frames, 'hook')}"
        yield Finding("gaps", "note", message, "To fill the gap, run: harn import")
    for name, kind in (("gaps", "ledger.gap"), ("diagnostics", "diagnostic")):
        lines = [
            f"{_when(event.time)}  {shown(event.facts.get('message') or event.facts.get('reason'), 120)}"
            for event in events(db, types=(kind,), since=since, last=_MOST_SHOWN)
        ]
        if lines:
            yield Finding(
                name, "note", "\n".join(lines), f"For all of them, run: harn log --all --type {kind}"
            )


def _history(
    db: Connection, project: Project, adapter: Adapter, env: Mapping[str, str], since: int
) -> Finding:
    host = adapter.profile.name
    try:
        missing = adapter.history().missing_turns(project, env, since, RecordedTurns(db))
    except HarnError as error:
        return Finding("history", "note", f"Not compared: {error.message}", error.fix)
    if not missing:
        return Finding(
            "history", "ok", f"{host}'s history has no turn since {_when(since)} that the ledger lacks"
        )
    latest = max(missing, key=lambda turn: turn.started)
    return Finding(
        "history",
        "fail",
        f"The ledger lacks {count(len(missing), 'turn')} that {host} ran since init,"
        f" last at {_when(latest.started)} in session {latest.session}",
        f"To fill the gap, run: harn import\nIf it comes back, restart {host} and run: harn doctor --live",
    )


def _when(milliseconds: int) -> str:
    return f"{local(milliseconds):%Y-%m-%d %H:%M}"
