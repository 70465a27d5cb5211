"""Keep the derived tables in step with the events, in the transaction that appends them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from sqlite3 import Connection
from typing import Any

from harn.core.events import Event
from harn.core.usage import Tokens
from harn.ledger import blocks
from harn.ledger.scan import STORED, event_at, read_row
from harn.ledger.schema import DERIVED

# Every time zone's midnight falls on a quarter of an hour.
QUARTER_MS = 15 * 60 * 1000
USAGE_TYPES = ("usage.observed", "context.compacted")
USAGE_COLUMNS = ("cost", "unpriced", "requests", *Tokens.__struct_fields__)

_ADD_USAGE = ", ".join(f"{name} = {name} + ?{n}" for n, name in enumerate(USAGE_COLUMNS, 4))
_SESSION_USAGE = (
    "UPDATE sessions SET started = min(started, ?1), updated = max(updated, ?1), model = coalesce(?2, model),"
    f" {_ADD_USAGE} WHERE id = ?3"
)
_SPEND = (
    "INSERT INTO spend VALUES (?1, ?2, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)"
    f" ON CONFLICT DO UPDATE SET {_ADD_USAGE}"
)


def derive(db: Connection, seq: int, event: Event) -> None:
    """Apply one event, whose content is as stored: redacted, and perhaps absent."""
    if event.type == "tool.requested":
        return  # The agent is waiting.
    if handler := _HANDLERS.get(event.type):
        handler(db, seq, event)
    blocks.seal_before(db, seq)


def rebuild(db: Connection) -> None:
    """Make every derived table anew from the events. Call it inside a transaction."""
    claims = db.execute("SELECT * FROM claims").fetchall()  # Replaying old turns would release them.
    for table in re.findall(r"CREATE TABLE (\w+)", DERIVED):
        db.execute(f"DROP TABLE IF EXISTS {table}")
    for statement in DERIVED.split(";"):  # executescript() would commit.
        db.execute(statement)
    for event in map(read_row, db.execute(f"SELECT {STORED} FROM events ORDER BY seq")):
        with suppress(KeyError, TypeError):  # Damaged facts are for `verify` to report.
            derive(db, event.seq, event)
    db.executemany("REPLACE INTO claims VALUES (?, ?)", claims)


def forget(db: Connection, seqs: Iterable[int]) -> None:
    """Clear what was derived from the content of these events, once their bodies have been erased."""
    stale, titled = set(), set()
    for seq in seqs:
        kind, session = db.execute("SELECT type, session FROM events WHERE seq = ?", (seq,)).fetchone()
        if kind in blocks.PATH_TYPES:
            stale.add(seq // blocks.SIZE)
        elif kind == "turn.started":
            db.execute("UPDATE turns SET worktree = NULL WHERE seq = ?", (seq,))
            db.execute("UPDATE open_turns SET worktree = NULL WHERE seq = ?", (seq,))
        elif kind in ("session.started", "session.renamed"):
            titled.add(session)
    query = (
        "SELECT max(seq) FROM events WHERE session = ? AND +type IN ('session.started', 'session.renamed')"
    )
    for session in titled:
        (latest,) = db.execute(query, (session,)).fetchone()
        if event := event_at(db, latest):
            _session_renamed(db, latest, event)
    sealed = blocks.unsealed(db) // blocks.SIZE
    for block in stale:
        if block < sealed:
            blocks.seal(db, block)


def usage_of(event: Event) -> tuple[Any, ...]:
    """What one model call adds to each of USAGE_COLUMNS."""
    cost, tokens = event.facts["cost_usd"], event.facts.get("tokens") or {}
    return cost or 0, cost is None, 1, *(tokens.get(kind, 0) for kind in Tokens.__struct_fields__)


def _session_started(db: Connection, seq: int, event: Event) -> None:
    parent, root = event.facts["parent_session_id"], event.facts["root_session_id"]
    db.execute(
        "INSERT OR IGNORE INTO sessions (id, parent, root, started, updated, title)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        (event.session, parent, root, event.time, event.time, event.content.get("title")),
    )
    _bring_forward(db, seq, event)


def _bring_forward(db: Connection, seq: int, event: Event) -> None:
    """A live event makes its session the latest, whatever the clock says. An imported one goes by its time.

    A subagent whose parent was never recorded stands for its tree, so that it is not lost from the lists.
    """
    db.execute(
        """UPDATE sessions SET place = max(?1, coalesce(place, 0), coalesce((
             SELECT (SELECT max(place) + 1 FROM sessions WHERE place IS NOT NULL)
             FROM events WHERE seq = ?2 AND provenance = 'live'), 0))
           WHERE id = (SELECT coalesce((SELECT id FROM sessions WHERE id = own.root), own.id)
                       FROM sessions AS own WHERE own.id = ?3)""",
        (event.time, seq, event.session),
    )


def _session_renamed(db: Connection, seq: int, event: Event) -> None:
    db.execute("UPDATE sessions SET title = ? WHERE id = ?", (event.content.get("title"), event.session))


def _is_backfill(db: Connection, seq: int, event: Event) -> bool:
    """Whether an imported turn is older than one that its session already has, whose outcome then stands."""
    query = """SELECT 1 FROM events, sessions
               WHERE seq = ? AND provenance = 'imported' AND id = ? AND outcome NOT NULL AND updated > ?"""
    return db.execute(query, (seq, event.session, event.time)).fetchone() is not None


def _turn_started(db: Connection, seq: int, event: Event) -> None:
    session, worktree = event.session, event.content.get("worktree")
    db.execute(
        "UPDATE sessions SET turns = turns + 1, outcome = iif(?3, outcome, NULL),"
        " budget = iif(?3, budget, NULL), updated = max(updated, ?1) WHERE id = ?2",
        (event.time, session, _is_backfill(db, seq, event)),
    )
    db.execute("REPLACE INTO turns VALUES (?, ?, ?, NULL, ?)", (seq, session, event.time, worktree))
    db.execute(
        "REPLACE INTO open_turns SELECT id, root, ?, ?, ? FROM sessions WHERE id = ?",
        (event.facts["owner"], worktree, seq, session),
    )
    _bring_forward(db, seq, event)


def _turn_completed(db: Connection, seq: int, event: Event) -> None:
    db.execute(
        "UPDATE sessions SET outcome = iif(?4, outcome, ?1), updated = max(updated, ?2) WHERE id = ?3",
        (event.facts["outcome"], event.time, event.session, _is_backfill(db, seq, event)),
    )
    db.execute(
        "UPDATE turns SET ended = max(started, ?) WHERE seq = (SELECT seq FROM open_turns WHERE session = ?)",
        (event.time, event.session),
    )
    db.execute("DELETE FROM open_turns WHERE session = ?", (event.session,))
    db.execute("DELETE FROM claims WHERE root NOT IN (SELECT root FROM open_turns)")
    if event.facts["outcome"] != "unknown":  # Closing an abandoned turn is not that session at work.
        _bring_forward(db, seq, event)


def _tool_completed(db: Connection, seq: int, event: Event) -> None:
    db.execute(
        "UPDATE sessions SET calls = calls + 1, denied = denied + ?, updated = max(updated, ?) WHERE id = ?",
        (event.facts["outcome"] == "denied", event.time, event.session),
    )


def _usage(db: Connection, seq: int, event: Event) -> None:
    model, usage = event.facts["model"], usage_of(event)
    db.execute(_SESSION_USAGE, (event.time, model, event.session, *usage))
    db.execute(_SPEND, (event.time // QUARTER_MS, model or "", None, *usage))


def _budget_exceeded(db: Connection, seq: int, event: Event) -> None:
    db.execute("UPDATE sessions SET budget = ? WHERE id = ?", (seq, event.session))


def _run_started(db: Connection, seq: int, event: Event) -> None:
    facts = event.facts
    db.execute(
        "REPLACE INTO open_runs VALUES (?, ?, ?, ?)",
        (facts["run_id"], event.session, facts.get("owner"), facts.get("host")),
    )


def _run_completed(db: Connection, seq: int, event: Event) -> None:
    db.execute("DELETE FROM open_runs WHERE run = ?", (event.facts["run_id"],))
    # A check, a schema or a limit can fail a run whose last turn went well.
    if (outcome := event.facts["outcome"]) != "unknown":
        db.execute("UPDATE sessions SET outcome = ? WHERE id = ?", (outcome, event.session))


_HANDLERS: dict[str, Callable[[Connection, int, Event], None]] = {
    "session.started": _session_started,
    "session.renamed": _session_renamed,
    "turn.started": _turn_started,
    "turn.completed": _turn_completed,
    "tool.completed": _tool_completed,
    "usage.observed": _usage,
    "context.compacted": _usage,
    "budget.exceeded": _budget_exceeded,
    "run.started": _run_started,
    "run.completed": _run_completed,
}
