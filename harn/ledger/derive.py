"""Keep the derived tables in step with the events, in the transaction that appends them."""

from collections.abc import Callable
from sqlite3 import Connection

from harn.core.events import Event

# Every time zone's midnight falls on a quarter of an hour.
QUARTER_MS = 15 * 60 * 1000


def derive(db: Connection, seq: int, event: Event) -> None:
    """Apply one event, whose content is as stored: redacted, and perhaps absent."""
    if handler := _HANDLERS.get(event.type):
        handler(db, seq, event)


def _session_started(db: Connection, seq: int, event: Event) -> None:
    parent, root = event.facts["parent_session_id"], event.facts["root_session_id"]
    db.execute(
        "INSERT OR IGNORE INTO sessions (id, parent, root, started, updated, title)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        (event.session, parent, root, event.time, event.time, event.content.get("title")),
    )


def _session_renamed(db: Connection, seq: int, event: Event) -> None:
    db.execute("UPDATE sessions SET title = ? WHERE id = ?", (event.content.get("title"), event.session))


def _turn_started(db: Connection, seq: int, event: Event) -> None:
    db.execute(
        "UPDATE sessions SET turns = turns + 1, outcome = NULL, updated = max(updated, ?) WHERE id = ?",
        (event.time, event.session),
    )
    db.execute(
        "REPLACE INTO open_turns SELECT id, root, ?, ? FROM sessions WHERE id = ?",
        (event.facts["owner"], event.content.get("worktree"), event.session),
    )


def _turn_completed(db: Connection, seq: int, event: Event) -> None:
    db.execute(
        "UPDATE sessions SET outcome = ?, updated = max(updated, ?) WHERE id = ?",
        (event.facts["outcome"], event.time, event.session),
    )
    db.execute("DELETE FROM open_turns WHERE session = ?", (event.session,))
    db.execute("DELETE FROM claims WHERE root NOT IN (SELECT root FROM open_turns)")


def _tool_completed(db: Connection, seq: int, event: Event) -> None:
    db.execute(
        "UPDATE sessions SET calls = calls + 1, denied = denied + ?, updated = max(updated, ?) WHERE id = ?",
        (event.facts["outcome"] == "denied", event.time, event.session),
    )


def _usage(db: Connection, seq: int, event: Event) -> None:
    model, cost = event.facts["model"], event.facts["cost_usd"]
    db.execute(
        "UPDATE sessions SET cost = cost + ?, unpriced = unpriced + ?, model = coalesce(?, model)"
        " WHERE id = ?",
        (cost or 0, cost is None, model, event.session),
    )
    db.execute(
        "INSERT INTO spend VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
        " SET cost = cost + excluded.cost, unpriced = unpriced + excluded.unpriced",
        (event.time // QUARTER_MS, model or "", cost or 0, cost is None),
    )


def _run_started(db: Connection, seq: int, event: Event) -> None:
    facts = event.facts
    db.execute(
        "REPLACE INTO open_runs VALUES (?, ?, ?, ?)",
        (facts["run_id"], event.session, facts.get("owner"), facts.get("host")),
    )


def _run_completed(db: Connection, seq: int, event: Event) -> None:
    db.execute("DELETE FROM open_runs WHERE run = ?", (event.facts["run_id"],))


_HANDLERS: dict[str, Callable[[Connection, int, Event], None]] = {
    "session.started": _session_started,
    "session.renamed": _session_renamed,
    "turn.started": _turn_started,
    "turn.completed": _turn_completed,
    "tool.completed": _tool_completed,
    "usage.observed": _usage,
    "context.compacted": _usage,
    "run.started": _run_started,
    "run.completed": _run_completed,
}
