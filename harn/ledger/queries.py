"""Find sessions and events. Every reader goes through here, so that they all agree on order."""

from collections.abc import Collection, Iterator
from sqlite3 import Connection

from harn.core.errors import UsageError
from harn.core.events import Recorded
from harn.core.text import one_line
from harn.ledger.scan import STORED, Scan, event_at, last_seq, read_row

__all__ = [
    "STORED",
    "event_at",
    "events",
    "is_session",
    "last_seq",
    "opening",
    "read_row",
    "resolve_session",
    "sessions_starting",
    "short_id",
    "tree",
]


def resolve_session(db: Connection, text: str) -> str:
    """The session meant by an id, a unique prefix of one, or `last`."""
    text = text.strip()
    if text.lower() == "last":
        row = db.execute(
            "SELECT id FROM sessions WHERE place NOT NULL ORDER BY place DESC LIMIT 1"
        ).fetchone()
        if row is None:
            raise UsageError("No session has been recorded here", "To check the wiring, run: harn doctor")
        return str(row[0])
    found = sessions_starting(db, text, 4) if text else []
    if not found:
        raise UsageError(f"No session starts with {one_line(text, 60)!r}", "To see them, run: harn sessions")
    if len(found) > 1 and found[0] != text:
        names = ", ".join(found[:3]) + (" and more" if found[3:] else "")
        raise UsageError(f"Several sessions start with {text!r}: {names}", "Give more of the id.")
    return found[0]


def sessions_starting(db: Connection, prefix: str, most: int) -> list[str]:
    if not prefix.isascii():
        return []
    query = "SELECT id FROM sessions WHERE id >= ? AND id < ? ORDER BY id LIMIT ?"
    return [found for (found,) in db.execute(query, (prefix, prefix + "\x7f", most))]


def is_session(db: Connection, session: str) -> bool:
    return sessions_starting(db, session, 1) == [session]


def short_id(db: Connection, session: str, width: int = 12) -> str:
    """The start of an id: at least `width` characters, and enough for `resolve_session`."""
    while width < len(session) and len(sessions_starting(db, session[:width], 2)) > 1:
        width += 1
    return session[:width]


def tree(db: Connection, session: str) -> list[str]:
    """A session, then its subagents at any depth, each after its parent."""
    query = """SELECT id, parent FROM sessions WHERE root = (SELECT root FROM sessions WHERE id = ?1)
               AND id <> ?1 ORDER BY started, id"""
    children: dict[str, list[str]] = {}
    for child, parent in db.execute(query, (session,)):
        children.setdefault(parent, []).append(child)
    found = [session]
    for member in found:
        found += children.pop(member, ())
    return found


def opening(db: Connection, kind: str, session: str | None, call: str | None, before: int) -> Recorded | None:
    """The nearest event of a call, such as its `tool.requested`, before the seq `before`."""
    query = f"""SELECT {STORED} FROM events WHERE session = ? AND seq < ? AND call IS ? AND +type = ?
                ORDER BY seq DESC LIMIT 1"""
    row = db.execute(query, (session, before, call, kind)).fetchone()
    return read_row(row) if row else None


def events(
    db: Connection,
    *,
    sessions: Collection[str] | None = None,
    types: Collection[str] | None = None,
    since: int | None = None,
    until: int | None = None,
    tool: str | None = None,
    outcome: str | None = None,
    paths: Collection[str] | None = None,
    after: int = 0,
    through: int | None = None,
    last: int | None = None,
) -> Iterator[Recorded]:
    """The events that pass every filter, oldest first, or only the `last` so many of them.

    Live events keep the order in which they were recorded, whatever the clock did. Imported ones go among
    them by time. Times run from `since` up to but not including `until`; `after` and `through` are seqs.
    `paths` are files or folders, spelled as they are recorded.
    """
    scan = Scan(db, after, through)
    scan.within(sessions, since, until)
    scan.of_kind(types, tool, outcome)
    if paths is not None:
        scan.touching(paths, types)
    return scan.run() if last is None else iter(scan.last(last))
