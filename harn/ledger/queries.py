"""Find sessions and events. Every reader goes through here, so that they all agree on order."""

import heapq
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from sqlite3 import Connection
from typing import Any

from msgspec import DecodeError
from msgspec.json import encode

from harn.core.errors import UsageError
from harn.core.events import Recorded
from harn.core.text import one_line
from harn.ledger import blocks
from harn.ledger.blocks import path_tag, tag
from harn.ledger.chain import COLUMNS, from_row

# COLUMNS, with the JSON as bytes: that is faster, and a damaged byte cannot fail the whole query.
STORED = COLUMNS.replace("facts", "CAST(facts AS BLOB)").replace("body", "CAST(body AS BLOB)")
_AMONG = "(SELECT value FROM json_each(?))"
_LIST_THEM = "To see them, run: harn sessions"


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
        raise UsageError(f"No session starts with {one_line(text, 60)!r}", _LIST_THEM)
    if len(found) > 1 and found[0] != text:
        names = ", ".join(found[:3]) + (" and more" if found[3:] else "")
        raise UsageError(f"Several sessions start with {text!r}: {names}", "Give more of the id.")
    return found[0]


def sessions_starting(db: Connection, prefix: str, most: int) -> list[str]:
    if not prefix.isascii():
        return []
    query = "SELECT id FROM sessions WHERE id >= ? AND id < ? ORDER BY id LIMIT ?"
    return [found for (found,) in db.execute(query, (prefix, prefix + "\x7f", most))]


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


def read_row(row: tuple[Any, ...]) -> Recorded:
    """The event in a row of STORED. One that cannot be decoded has only the fact `damaged`."""
    with suppress(DecodeError, UnicodeError):
        event = from_row(row)
        if isinstance(event.facts, dict) and isinstance(event.content, dict):
            return event
    return from_row((*row[:8], b'{"damaged":true}', *row[9:11], None))


def event_at(db: Connection, seq: int) -> Recorded | None:
    row = db.execute(f"SELECT {STORED} FROM events WHERE seq = ?", (seq,)).fetchone()
    return read_row(row) if row else None


def opening(db: Connection, kind: str, session: str | None, call: str | None, before: int) -> Recorded | None:
    """The nearest event of a call, such as its `tool.requested`, before the seq `before`."""
    query = f"""SELECT {STORED} FROM events WHERE session = ? AND seq < ? AND call IS ? AND +type = ?
                ORDER BY seq DESC LIMIT 1"""
    row = db.execute(query, (session, before, call, kind)).fetchone()
    return read_row(row) if row else None


def last_seq(db: Connection) -> int:
    return int(db.execute("SELECT max(seq) FROM events").fetchone()[0] or 0)


def events(
    db: Connection,
    *,
    sessions: Collection[str] | None = None,
    types: Collection[str] | None = None,
    since: int | None = None,
    until: int | None = None,
    tool: str | None = None,
    outcome: str | None = None,
    path: str | None = None,
    unknown_paths: bool = False,
    after: int = 0,
    through: int | None = None,
    last: int | None = None,
) -> Iterator[Recorded]:
    """The events that pass every filter, oldest first, or only the `last` so many of them.

    Live events keep the order in which they were recorded, whatever the clock did. Imported ones go among
    them by time. Times run from `since` up to but not including `until`; `after` and `through` are seqs.
    `path` is a file or a folder, spelled as it is recorded.
    """
    scan = Scan(db, after, through)
    scan.within(sessions, since, until)
    scan.of_kind(types, tool, outcome)
    if path is not None:
        scan.touching(path, types or blocks.PATH_TYPES)
    if unknown_paths:
        scan.tagged(tag("paths", "unknown"))
        scan.fact("paths", None)
    if last is None:
        return scan.run()
    return reversed(list(islice(scan.run(backwards=True), last)))


class Scan:
    """A set of filters, each put first to the blocks and then to the events in those that pass."""

    def __init__(self, db: Connection, after: int = 0, through: int | None = None) -> None:
        self.db = db
        # Both ends are fixed now, so that what is recorded or sealed meanwhile is neither missed nor doubled.
        self.low, self.high = after + 1, last_seq(db) if through is None else through
        self.unsealed = blocks.unsealed(db)
        self._blocks: list[tuple[str, list[Any]]] = [
            ("last >= ? AND first < ?", [self.low, min(self.unsealed, self.high + 1)])
        ]
        self._events: list[tuple[str, list[Any]]] = []

    def within(self, sessions: Collection[str] | None, since: int | None, until: int | None) -> None:
        if sessions is not None:
            ids = encode(list(sessions)).decode()
            held = f"SELECT DISTINCT seq / {blocks.SIZE} FROM events WHERE session IN {_AMONG} AND seq >= ?"
            start = self.low - self.low % blocks.SIZE
            self._blocks.append((f"first / {blocks.SIZE} IN ({held})", [ids, start]))
            self._events.append((f"+session IN {_AMONG}", [ids]))
        if since is not None:
            self._blocks.append(("latest >= ?", [since]))
            self._events.append(("time >= ?", [since]))
        if until is not None:
            self._blocks.append(("earliest < ?", [until]))
            self._events.append(("time < ?", [until]))

    def of_kind(self, types: Collection[str] | None, tool: str | None, outcome: str | None) -> None:
        ending = () if outcome is None else (outcome,)
        if types is not None:
            self.tagged(*(tag("type", kind, *ending) for kind in types))
            self._events.append((f"+type IN ({', '.join('?' * len(types))})", list(types)))
        if tool is not None:
            self.tagged(tag("tool", tool, *ending))
            self.fact("tool", tool)
        if outcome is not None:
            self.tagged(tag("outcome", outcome))
            self.fact("outcome", outcome)

    def touching(self, path: str, types: Collection[str]) -> None:
        kinds = set(types) & set(blocks.PATH_TYPES)
        self.tagged(path_tag(path, *kinds if len(kinds) == 1 else ()), blocks.ANY_PATH)
        folder = path.rstrip("/") + "/"
        # The CASE fixes the order: the JSON is parsed only where the text occurs at all.
        test = f"""CASE WHEN type IN {blocks.PATH_TYPES} AND instr(body, ?) AND json_valid(body) THEN EXISTS (
            SELECT 1 FROM json_each(body, '$.paths') WHERE instr(value || '/', ?) = 1) END"""
        self._events.append((test, [encode(folder[:-1]).decode()[:-1], folder]))

    def tagged(self, *tags: str) -> None:
        """Keep to the blocks that have one of these tags."""
        test = " OR ".join(["instr(tags, ?)"] * len(tags)) or "0"
        self._blocks.append((f"({test})", [text.encode() for text in tags]))

    def fact(self, name: str, value: str | None) -> None:
        # Facts are compact JSON, in which a quote inside a string is escaped, so this cannot match text.
        self._events.append(("instr(facts, ?)", [encode({name: value}).decode()[1:-1]]))

    def run(self, backwards: bool = False) -> Iterator[Recorded]:
        streams = self._live(backwards), self._imported(backwards)
        return heapq.merge(*streams, key=lambda event: (event.time, event.seq), reverse=backwards)

    def _live(self, backwards: bool) -> Iterator[Recorded]:
        order = "DESC" if backwards else "ASC"
        tail = [(self.unsealed, self.high)]
        sealed = self._spans("first, last", "live", f"first {order}")
        for spans in (tail, sealed) if backwards else (sealed, tail):
            for first, last in spans:
                yield from map(read_row, self._rows(STORED, "<>", first, last, f"ORDER BY seq {order}"))

    def _imported(self, backwards: bool) -> Iterator[Recorded]:
        """In order of time. A block is opened only when the next event could be in it."""
        sign, edge = (-1, "-latest") if backwards else (1, "earliest")
        due: list[tuple[int, int]] = []

        def take(first: int, last: int) -> None:
            for key in self._rows(f"{sign} * time, {sign} * seq", "=", first, last):
                heapq.heappush(due, key)

        def release(before: float) -> Iterator[Recorded]:
            while due and due[0][0] < before:
                if event := event_at(self.db, sign * heapq.heappop(due)[1]):
                    yield event

        take(self.unsealed, self.high)
        for first, last, start in self._spans(f"first, last, {edge}", "imported", edge):
            yield from release(start)
            take(first, last)
        yield from release(float("inf"))

    def _spans(self, columns: str, provenance: str, order: str) -> Iterator[Any]:
        where, values = _joined([("provenance = ?", [provenance]), *self._blocks])
        yield from self.db.execute(f"SELECT {columns} FROM blocks WHERE {where} ORDER BY {order}", values)

    def _rows(self, columns: str, imported: str, first: int, last: int, order: str = "") -> Iterator[Any]:
        span = [max(first, self.low), min(last, self.high)]
        where, values = _joined(
            [(f"seq BETWEEN ? AND ? AND provenance {imported} 'imported'", span), *self._events]
        )
        return self.db.execute(f"SELECT {columns} FROM events WHERE {where} {order}", values)


def _joined(tests: list[tuple[str, list[Any]]]) -> tuple[str, list[Any]]:
    return " AND ".join(test for test, _ in tests), [value for _, values in tests for value in values]
