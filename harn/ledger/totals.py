"""What sessions, days and models add up to."""

import sys
from collections.abc import Iterable, Iterator
from datetime import date
from sqlite3 import Connection
from typing import Any, NamedTuple

from harn.core.usage import Tokens
from harn.core.when import local, midnight
from harn.ledger import queries
from harn.ledger.derive import QUARTER_MS, USAGE_COLUMNS, USAGE_TYPES, usage_of
from harn.ledger.scan import event_at
from harn.system.owner import is_alive

_SUMS = ", ".join(f"sum({name})" for name in USAGE_COLUMNS)


class Spent(NamedTuple):
    """In the order of USAGE_COLUMNS."""

    cost: float = 0
    unpriced: int = 0
    requests: int = 0
    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def cost_usd(self) -> float | None:
        """What is known of the cost, or None if nothing is."""
        return round(self.cost, 10) if self.requests > self.unpriced else None

    @property
    def tokens(self) -> dict[str, int] | None:
        return dict(zip(Tokens.__struct_fields__, self[3:], strict=True)) if any(self[3:]) else None

    def public(self) -> dict[str, Any]:
        return {
            "cost_usd": self.cost_usd,
            "cost_complete": self.requests > 0 and not self.unpriced,
            "requests": self.requests,
            "unpriced_requests": self.unpriced,
            "tokens": self.tokens,
        }


def added(parts: Iterable[Iterable[Any]]) -> Spent:
    return Spent(*map(sum, zip(*parts, strict=True)))


class Summary(NamedTuple):
    """A session, with the calls and the spending of its subagents."""

    id: str
    title: str | None
    model: str | None
    state: str | None  # `running`, or how its last turn ended. None before its first.
    budget: int | None  # The seq of the event that stopped it.
    turns: int
    started: int
    updated: int
    subagents: int
    calls: int
    denied: int
    spent: Spent


def summary(db: Connection, session: str) -> Summary:
    query = """SELECT title, model, outcome, budget, turns, sessions.root, seq, owner
               FROM sessions LEFT JOIN open_turns ON session = id WHERE id = ?"""
    title, model, state, budget, turns, root, open_turn, owner = db.execute(query, (session,)).fetchone()
    if open_turn:
        state = "running" if is_alive(owner) else "unknown"
    column, members = ("root", [root]) if root == session else ("id", queries.tree(db, session))
    query = f"""SELECT min(started), max(updated), count(*) - 1, sum(calls), sum(denied), {_SUMS}
                FROM sessions WHERE {column} IN ({", ".join("?" * len(members))})"""
    started, updated, subagents, calls, denied, *spent = db.execute(query, members).fetchone()
    figures = turns, started, updated, subagents, calls, denied
    return Summary(session, title, model, state, budget, *figures, Spent(*spent))


def opening_prompt(db: Connection, session: str) -> str | None:
    turn = event_at(db, db.execute("SELECT min(seq) FROM turns WHERE session = ?", (session,)).fetchone()[0])
    return turn.content.get("prompt") if turn else None


def recent(db: Connection, since: int | None = None, most: int | None = None) -> list[Summary]:
    """The latest sessions that no other started, oldest first. With `since`, those active since then."""
    query = "SELECT id FROM sessions WHERE place IS NOT NULL ORDER BY place DESC LIMIT :most"
    if since is not None:
        # One pass over the sessions. An index on `updated` would cost a page write for every call.
        query = """SELECT id FROM sessions WHERE +place IS NOT NULL AND id IN (
                     SELECT CASE WHEN place IS NULL THEN root ELSE id END
                     FROM sessions WHERE updated >= :since)
                   ORDER BY +place DESC LIMIT :most"""
    found = db.execute(query, {"since": since, "most": most or -1}).fetchall()
    return [summary(db, session) for (session,) in reversed(found)]


def by_session(db: Connection, since: int | None, most: int | None) -> Iterator[tuple[Summary, Spent]]:
    for session in recent(db, since, most):
        spent = session.spent
        if since is not None and session.started < since:
            spent = added(usage for _, usage in _usage(db, since, sessions=queries.tree(db, session.id)))
        if spent.requests:
            yield session, spent


def by_model(db: Connection, since: int | None) -> list[tuple[str | None, Spent]]:
    """The dearest first. The host names no model for some work, such as titles."""
    quarter, odd = _split(db, since)
    parts: dict[str, list[tuple[Any, ...]]] = {}
    query = f"SELECT model, {_SUMS} FROM spend WHERE quarter >= ? GROUP BY model"
    for model, usage in [*odd, *((row[0], row[1:]) for row in db.execute(query, (quarter,)))]:
        parts.setdefault(model, []).append(usage)
    return sorted(
        ((model or None, added(part)) for model, part in parts.items()), key=lambda row: -row[1].cost
    )


def by_day(db: Connection, since: int | None, most: int | None) -> list[tuple[date, Spent]]:
    """The last of the user's own days on which a model was called, oldest first."""
    first, odd = _split(db, since)
    days: dict[date, Spent] = {}
    previous = "SELECT max(quarter) FROM spend WHERE quarter >= ? AND quarter < ?"
    between = f"SELECT {_SUMS} FROM spend WHERE quarter BETWEEN ? AND ?"
    start = sys.maxsize
    while len(days) != most and (end := db.execute(previous, (first, start)).fetchone()[0]) is not None:
        day = local(end * QUARTER_MS).date()
        start = max(min(midnight(day) // QUARTER_MS, end), first)
        days[day] = added((days.get(day, Spent()), db.execute(between, (start, end)).fetchone()))
    if since is not None and odd:
        day = local(since).date()
        days[day] = added((days.get(day, Spent()), *(usage for _, usage in odd)))
    return list(days.items())[:most][::-1]


def overall(db: Connection, since: int | None) -> Spent:
    quarter, odd = _split(db, since)
    whole = db.execute(f"SELECT {_SUMS} FROM spend WHERE quarter >= ?", (quarter,)).fetchone()
    return added([[value or 0 for value in whole], *(usage for _, usage in odd)])


def _split(db: Connection, since: int | None) -> tuple[int, list[tuple[str, tuple[Any, ...]]]]:
    """The first whole quarter of an hour from `since`, and the model calls of the odd minutes before it."""
    quarter = -(-(since or 0) // QUARTER_MS)
    return quarter, list(_usage(db, since, quarter * QUARTER_MS)) if since and since % QUARTER_MS else []


def _usage(
    db: Connection, since: int, until: int | None = None, sessions: list[str] | None = None
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    for event in queries.events(db, types=USAGE_TYPES, since=since, until=until, sessions=sessions):
        if "cost_usd" in event.facts:
            yield event.facts.get("model") or "", usage_of(event)
