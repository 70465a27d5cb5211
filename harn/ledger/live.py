"""Who is working just now, what they hold, and what has been spent. Nothing here reads `events`."""

from datetime import datetime
from sqlite3 import Connection
from typing import NamedTuple

from harn.ledger.derive import QUARTER_MS
from harn.system.owner import is_alive


class OpenTurn(NamedTuple):
    session: str
    root: str
    owner: str | None
    worktree: str | None


class OpenRun(NamedTuple):
    run: str
    owner: str | None  # The process that started the run.
    host: str | None  # The host process that it started, if it owns one.


def open_turns(db: Connection) -> list[OpenTurn]:
    return [OpenTurn(*row) for row in db.execute("SELECT session, root, owner, worktree FROM open_turns")]


def live_turns(db: Connection) -> list[OpenTurn]:
    """The open turns whose host is still running. No host announces that it has gone."""
    return [turn for turn in open_turns(db) if is_alive(turn.owner)]


def open_run(db: Connection, root: str, host: str | None) -> OpenRun | None:
    """The run that a session belongs to. A run that cannot name its session beforehand names its host."""
    query = "SELECT run, owner, host FROM open_runs WHERE session = ? OR (session IS NULL AND host = ?)"
    runs = [OpenRun(*row) for row in db.execute(query, (root, host))]
    return next((run for run in runs[1:] if is_alive(run.owner)), runs[0]) if runs else None


def holder(db: Connection, path: str, below: bool, asking: str) -> tuple[str, str] | None:
    """A file at this path, or `below` it, and the live session other than `asking` that holds it."""
    query = """SELECT path, root, owner FROM claims JOIN open_turns USING (root)
               WHERE (path = ?1 OR (?2 AND path > ?1 || '/' AND path < ?1 || '0')) AND root <> ?3"""
    rows = db.execute(query, (path, below, asking)).fetchall()
    return next(((held, root) for held, root, owner in rows if is_alive(owner)), None)


def claim(db: Connection, path: str, root: str) -> None:
    db.execute("REPLACE INTO claims VALUES (?, ?)", (path, root))


def claimed(db: Connection, root: str) -> list[str]:
    return [path for (path,) in db.execute("SELECT path FROM claims WHERE root = ?", (root,))]


def tree_cost(db: Connection, root: str) -> float:
    """The known cost of a session and its subagents."""
    return float(db.execute("SELECT total(cost) FROM sessions WHERE root = ?", (root,)).fetchone()[0])


def cost_today(db: Connection) -> float:
    """The known cost of all sessions since the user's own midnight."""
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)  # noqa: DTZ005
    quarter = int(midnight.timestamp() * 1000) // QUARTER_MS
    return float(db.execute("SELECT total(cost) FROM spend WHERE quarter >= ?", (quarter,)).fetchone()[0])
