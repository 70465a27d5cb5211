"""Who changed a file, and how sure the record is of that."""

import os.path
from collections.abc import Collection, Iterator
from itertools import islice
from sqlite3 import Connection
from typing import Literal, NamedTuple

from msgspec.json import encode

from harn.core.events import Recorded
from harn.ledger import queries
from harn.ledger.blocks import as_folder, tag
from harn.ledger.scan import Scan, event_at

Certainty = Literal["certain", "uncertain", "unknown"]
_CHANGED = ("files.changed",)
# How many of the latest untracked changes are searched for a command that names the file.
_MOST_UNTRACKED = 200


class Change(NamedTuple):
    """One session's part in a `files.changed` event."""

    event: Recorded
    session: str
    certainty: Certainty
    paths: list[str] | None
    turn: Recorded | None  # The start of the turn, which has its prompt.
    calls: list[Recorded]
    others: list[str]  # The sessions that could just as well have done it.


def blame(
    db: Connection, paths: Collection[str], most: int | None, tracked: bool
) -> tuple[list[list[Change]], list[Change]]:
    """The last changes to these paths, each with all its suspects, and the last that could not be followed.

    Where the host tracks files, it seldom loses sight of them, and such a change counts only if its command
    names the file. Elsewhere every shell call could have changed it.
    """
    found = list(queries.events(db, types=_CHANGED, paths=paths, last=most))
    windows = {event.seq: _window(db, event) for event in found if event.facts.get("source") == "snapshot"}
    # Two sessions often both report one change. Each is then named by its own event, and not twice.
    reported: dict[str | None, list[tuple[int, int]]] = {}
    for event in (event for event in found if event.seq in windows):
        reported.setdefault(event.session, []).append(windows[event.seq])
    changes, folders = [], tuple(map(as_folder, paths))
    for event in found:
        named = [path for path in event.content.get("paths", ()) if as_folder(path).startswith(folders)]
        start, end = windows.get(event.seq, (0, 0))
        others = _rivals(db, event, start, end) if event.seq in windows else {}
        own = _change(db, event, "uncertain" if others else "certain", named, list(others))
        changes.append([own])
        for other, turn in others.items():
            if not any(began <= end and ended >= start for began, ended in reported.get(other, ())):
                rest = [own.session, *(session for session in others if session != other)]
                changes[-1].append(Change(event, other, "uncertain", named, event_at(db, turn), [], rest))
    return changes, list(islice(_untracked(db, paths, tracked), most))[::-1]


def overlapping(db: Connection, event: Recorded) -> list[str]:
    """The other sessions that could just as well have made the change that `event` reports."""
    return list(_rivals(db, event, *_window(db, event))) if event.facts.get("source") == "snapshot" else []


def _untracked(db: Connection, paths: Collection[str], tracked: bool) -> Iterator[Change]:
    scan = Scan(db)
    scan.of_kind(_CHANGED, None, None)
    scan.tagged(tag("paths", "unknown"))
    scan.fact("paths", None)
    names = [encode(os.path.basename(path))[1:-1] for path in paths]
    for event in islice(scan.run(backwards=True), _MOST_UNTRACKED if tracked else None):
        change = _change(db, event, "unknown", None, [])
        inputs = encode([call.content.get("input") for call in change.calls])
        if not tracked or any(name in inputs for name in names):
            yield change


def _change(
    db: Connection,
    event: Recorded,
    certainty: Certainty,
    paths: list[str] | None,
    others: list[str],
) -> Change:
    if event.facts.get("source") == "revert":
        return Change(event, event.session or "", certainty, paths, None, [], others)
    ids = event.facts.get("call_ids") or [event.call]
    calls = [queries.opening(db, "tool.requested", event.session, call, event.seq) for call in ids]
    query = "SELECT max(seq) FROM turns WHERE session = ? AND seq < ?"
    turn = event_at(db, db.execute(query, (event.session, event.seq)).fetchone()[0])
    return Change(event, event.session or "", certainty, paths, turn, list(filter(None, calls)), others)


def _window(db: Connection, event: Recorded) -> tuple[int, int]:
    """The times between which a snapshot's files changed.

    The host takes its first picture before it calls the model, which can be long before the first call.
    So the window opens with the turn, or with the model call before the one that this event follows.
    """
    query = """SELECT time FROM events WHERE session = ? AND seq < ?
               AND +type IN ('turn.started', 'usage.observed') ORDER BY seq DESC LIMIT 1"""
    (opened,) = db.execute(query, (event.session, event.seq - 1)).fetchone() or (event.time,)
    return min(opened, event.time - (event.facts.get("duration_ms") or 0)), event.time


def _rivals(db: Connection, event: Recorded, start: int, end: int) -> dict[str, int]:
    """The other sessions with a turn in that worktree while a snapshot was open, and the seq of that turn."""
    worktree = event.content.get("worktree")
    # No turn that began before `end` can have ended later than the longest turn after it.
    ended = """SELECT session, seq FROM turns WHERE ended BETWEEN ?1 AND ?2 + (
                 SELECT max(ended - started) FROM turns WHERE ended IS NOT NULL)
               AND started <= ?2 AND coalesce(worktree = ?3, 1)"""
    found = dict(db.execute(ended, (start, end, worktree)).fetchall())
    still_open = """SELECT o.session, seq, owner, (
                      SELECT time FROM events WHERE session = o.session ORDER BY seq DESC LIMIT 1)
                    FROM open_turns AS o CROSS JOIN turns USING (seq)
                    WHERE started <= ? AND coalesce(o.worktree = ?, 1)"""
    for session, turn, owner, last_seen in db.execute(still_open, (end, worktree)).fetchall():
        from harn.system.owner import is_alive  # psutil is slow to load, and most turns are over.

        if last_seen >= start or is_alive(owner):
            found[session] = turn
    # The sessions above a subagent are waiting for it.
    query = """WITH RECURSIVE line (id) AS (SELECT ? UNION SELECT parent FROM sessions JOIN line USING (id))
               SELECT id FROM line"""
    line = {session for (session,) in db.execute(query, (event.session,))}
    return {session: turn for session, turn in found.items() if session not in line}
