"""What sessions are doing just now."""

from sqlite3 import Connection
from typing import Any

import msgspec

from harn.core.events import iso_time
from harn.core.state import SessionState
from harn.ledger import live, queries, totals
from harn.ledger.scan import event_at, last_seq
from harn.system.owner import is_alive

# A session that a budget stopped is shown for as long as it is among this many latest ones.
_RECENT = 10


def current(db: Connection) -> list[dict[str, Any]]:
    """The sessions with an open turn, theirs or a subagent's, and those that a budget has just stopped."""
    query = """SELECT id FROM (
                 SELECT id, budget FROM sessions WHERE place IS NOT NULL ORDER BY place DESC LIMIT ?)
               WHERE budget IS NOT NULL"""
    trees: dict[str, list[live.OpenTurn]] = {session: [] for (session,) in db.execute(query, (_RECENT,))}
    for turn in live.open_turns(db):
        known = queries.is_session(db, turn.root)
        trees.setdefault(turn.root if known else turn.session, []).append(turn)
    return sorted((_describe(db, *tree) for tree in trees.items()), key=lambda row: row["started"])


def describe(db: Connection, session: str) -> dict[str, Any]:
    members = set(queries.tree(db, session))
    return _describe(db, session, [turn for turn in live.open_turns(db) if turn.session in members])


def _describe(db: Connection, session: str, turns: list[live.OpenTurn]) -> dict[str, Any]:
    summary, end = totals.summary(db, session), last_seq(db) + 1
    parent, root = db.execute("SELECT parent, root FROM sessions WHERE id = ?", (session,)).fetchone()
    running = [turn for turn in turns if is_alive(turn.owner)]
    calls, waits = [], []
    for member in (_state(db, turn.session) for turn in running):
        for call_id, call in member.calls.items():
            request = queries.opening(db, "tool.requested", member.id, call_id, end)
            found = {"session_id": member.id, "call_id": call_id, "tool": call.tool}
            calls.append(
                found | {"input": request and request.content.get("input"), "since": iso_time(call.started)}
            )
        for wait_id, wait in member.waits.items():
            query = """SELECT seq FROM events WHERE session = ? AND +type = 'wait.started' AND instr(facts, ?)
                       ORDER BY seq DESC LIMIT 1"""
            (seq,) = db.execute(query, (member.id, msgspec.json.encode(wait_id).decode())).fetchone() or (0,)
            asked = event_at(db, seq)
            found = {"session_id": member.id, "wait_id": wait_id, "kind": wait.kind}
            waits.append(
                found | {"question": asked and asked.content.get("question"), "since": iso_time(wait.started)}
            )
    stop = event_at(db, summary.budget or 0)
    idle = "unknown" if turns else "stopped" if stop else "idle"
    return {
        "session_id": session,
        "parent_session_id": parent,
        "title": summary.title,
        "model": summary.model,
        "state": "waiting" if waits else "running" if running else idle,
        "started": iso_time(summary.started),
        "updated": iso_time(summary.updated),
        "worktree": turns[0].worktree if turns else None,
        "calls": calls,
        "waits": waits,
        "claims": live.claimed(db, root) if running else [],
        "budget": stop and stop.facts,
        **summary.spent.public(),
    }


def _state(db: Connection, session: str) -> SessionState:
    row = db.execute("SELECT state FROM states WHERE session = ?", (session,)).fetchone()
    return msgspec.json.decode(row[0], type=SessionState) if row else SessionState(session, session)
