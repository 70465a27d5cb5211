"""Read events in the order of the timeline, opening only the blocks that could hold a match."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from sqlite3 import Connection
from typing import Any

from msgspec import DecodeError
from msgspec.json import encode

from harn.core.events import Recorded
from harn.ledger import blocks
from harn.ledger.blocks import tag
from harn.ledger.chain import COLUMNS, from_row

# COLUMNS, with the JSON as bytes: that is faster, and a damaged byte cannot fail the whole query.
STORED = COLUMNS.replace("facts", "CAST(facts AS BLOB)").replace("body", "CAST(body AS BLOB)")
# The blocks that hold some sessions. It leaps from block to block, and so never walks a long session.
_HELD = f"""WITH RECURSIVE held (id, block) AS (
    SELECT value, (SELECT min(seq) FROM events WHERE session = value AND seq >= ?) / {blocks.SIZE}
    FROM json_each(?)
    UNION ALL
    SELECT id, (SELECT min(seq) FROM events WHERE session = id AND seq >= (block + 1) * {blocks.SIZE})
      / {blocks.SIZE}
    FROM held WHERE block IS NOT NULL
  ) SELECT block FROM held"""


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


def last_seq(db: Connection) -> int:
    return int(db.execute("SELECT max(seq) FROM events").fetchone()[0] or 0)


class Scan:
    """A set of filters, each put first to the blocks and then to the events in those that pass."""

    def __init__(self, db: Connection, after: int = 0, through: int | None = None) -> None:
        self.db = db
        # Both ends are fixed now, so that what is recorded or sealed meanwhile is neither missed nor doubled.
        self.low, self.high = after + 1, last_seq(db) if through is None else through
        self.unsealed = min(blocks.unsealed(db), blocks.start_of(self.high))
        self._blocks: list[tuple[str, list[Any]]] = [("last >= ? AND first < ?", [self.low, self.unsealed])]
        # Drops the spans that cannot hold a match, given rows that start with a first and a last seq.
        self.sieve: Callable[[Iterable[Any]], Iterator[Any]] = iter
        self._events: list[tuple[str, list[Any]]] = []

    def within(self, sessions: Collection[str] | None, since: int | None, until: int | None) -> None:
        if sessions is not None:
            ids = encode(list(sessions)).decode()
            self._blocks.append((f"first / {blocks.SIZE} IN ({_HELD})", [self.low, ids]))
            self.where("+session IN (SELECT value FROM json_each(?))", ids)
        if since is not None:
            self._blocks.append(("latest >= ?", [since]))
            self.where("time >= ?", since)
        if until is not None:
            self._blocks.append(("earliest < ?", [until]))
            self.where("time < ?", until)

    def of_kind(self, types: Collection[str] | None, tool: str | None, outcome: str | None) -> None:
        ending = () if outcome is None else (outcome,)
        if types is not None:
            self.tagged(*(tag("type", kind, *ending) for kind in types))
            self.where(f"+type IN ({', '.join('?' * len(types))})", *types)
        if tool is not None:
            self.tagged(tag("tool", tool, *ending))
            self.fact("tool", tool)
        if outcome is not None:
            self.tagged(tag("outcome", outcome))
            self.fact("outcome", outcome)

    def touching(self, paths: Collection[str], types: Collection[str] | None = None) -> None:
        """Keep to the events that name one of these files, or a file in one of these folders."""
        kinds = [kind for kind in blocks.PATH_TYPES if types is None or kind in types]
        self.tagged(*(tag("path", kind, path) for kind in kinds for path in paths))
        # The CASE fixes the order: the JSON is parsed only where the text occurs at all.
        test = f"""CASE WHEN type IN {blocks.PATH_TYPES} AND instr(body, ?) AND json_valid(body) THEN EXISTS (
            SELECT 1 FROM json_each(body, '$.paths') WHERE instr(value || '/', ?) = 1) END"""
        values = [(encode(path).decode()[:-1], blocks.as_folder(path)) for path in paths]
        self.where(f"({' OR '.join([test] * len(paths)) or 0})", *chain(*values))

    def where(self, test: str, *values: Any) -> None:
        self._events.append((test, list(values)))

    def tagged(self, *tags: bytes) -> None:
        """Keep to the blocks that have one of these tags."""
        test = " OR ".join(["instr(tags, ?)"] * len(tags)) or "0"
        self._blocks.append((f"({test})", list(tags)))

    def fact(self, name: str, value: str | None) -> None:
        # Facts are compact JSON, in which a quote inside a string is escaped, so this cannot match text.
        self.where("instr(facts, ?)", encode({name: value}).decode()[1:-1])

    def last(self, most: int | None) -> list[Recorded]:
        """The newest events, oldest first."""
        return list(islice(self.run(backwards=True), most))[::-1]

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
        query = f"SELECT {columns} FROM blocks WHERE {where} ORDER BY {order}"
        return self.sieve(self.db.execute(query, values))

    def _rows(self, columns: str, imported: str, first: int, last: int, order: str = "") -> Iterator[Any]:
        span = [max(first, self.low), min(last, self.high)]
        where, values = _joined(
            [(f"seq BETWEEN ? AND ? AND provenance {imported} 'imported'", span), *self._events]
        )
        return self.db.execute(f"SELECT {columns} FROM events WHERE {where} {order}", values)


def _joined(tests: list[tuple[str, list[Any]]]) -> tuple[str, list[Any]]:
    return " AND ".join(test for test, _ in tests), [value for _, values in tests for value in values]
