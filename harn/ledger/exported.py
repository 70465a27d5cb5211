"""The JSONL export: each line a public event with its proof, so that the file can be checked anywhere."""

import codecs
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from sqlite3 import Connection
from typing import Any, BinaryIO

import msgspec
from msgspec.json import decode, encode

from harn.core.errors import LedgerError, UsageError
from harn.core.events import Recorded
from harn.ledger.audit import Audit, Findings
from harn.ledger.chain import GENESIS, Head, from_row
from harn.ledger.evidence import ROWS, Range, Ranges, Row, read_erasure, tolerant

_LONGEST_LINE = 512 << 20
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Proof(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    line: int
    lines: int  # In the whole file, so that a cut shows.
    previous: str  # The hash that this event follows.
    facts: str  # This and `body` are the very bytes that were hashed. The payload is the two merged.
    body: str | None = None
    salt: str | None = None
    digest: str | None = None  # Of a body that has been erased.
    filtered: bool = False


class Export:
    """The events that pass the filters, in the order of the chain and from one snapshot."""

    def __init__(self, db: Connection, sessions: Collection[str] | None, since: int | None) -> None:
        tests: dict[str, object] = {}
        if sessions is not None:
            tests["session IN (SELECT value FROM json_each(?))"] = encode(list(sessions)).decode()
        if since is not None:
            tests["+time >= ?"] = since
        self._db, self._where, self._values = db, " AND ".join(tests) or "1", list(tests.values())
        self.filtered = bool(tests)
        db.execute("BEGIN")
        (self.count,) = db.execute(
            f"SELECT count(*) FROM events WHERE {self._where}", self._values
        ).fetchone()

    def events(self) -> Iterator[Recorded]:
        return map(_event, self._rows())

    def lines(self) -> Iterator[bytes]:
        last = GENESIS
        for number, row in enumerate(self._rows(), 1):
            seq, facts, hashed, digest, salt, body = row[0], *row[8:13]
            if self.filtered and seq != last.seq + 1:
                query = "SELECT seq, CAST(hash AS BLOB) FROM events WHERE seq < ? ORDER BY seq DESC LIMIT 1"
                last = Head(*self._db.execute(query, (seq,)).fetchone() or GENESIS)
            proof = Proof(number, self.count, last.hash.hex(), facts, filtered=self.filtered)
            try:
                line = from_row((*row[:11], body)).public()
                proof.body, proof.salt, proof.digest = body and body.decode(), _hex(salt), _hex(digest)
            except _MALFORMED:
                line, proof.facts = _event(row).public(), ""  # It fails in the file as it does in the ledger.
            line["proof"], last = proof, Head(seq, hashed)
            yield encode(line) + b"\n"

    def _rows(self) -> Iterator[Row]:
        with tolerant(self._db):
            # Not the cursor itself: after a broken pipe, `yield from` would close it too late.
            yield from map(tuple, self._db.execute(f"{ROWS} WHERE {self._where} ORDER BY seq", self._values))


def verify_export(path: Path, against: Head | None = None) -> Findings:
    with path.open("rb", buffering=1 << 20) as file:
        if not file.seekable():
            raise UsageError(f"{path} is not a regular file", "Save the export to a file, and verify that.")
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise UsageError(
                f"{path} is UTF-16, and an export is UTF-8", "Write it with: harn export --output"
            )
        erased = Ranges(_erased(file))  # An erasure comes after what it explains, so they are read first.
        audit, first, expected = Audit(erased, against), None, 1
        for number, line in _lines(file):
            try:
                row, proof, honest = _read(line)
            except _MALFORMED:
                seq = audit.head.seq + 1
                audit.add(
                    "unreadable", seq, seq, line, f"Line {number} is not an event as harn export writes it"
                )
                if first is None:
                    break  # It is some other kind of file.
                audit.head, expected = Head(seq, b""), expected + 1
                continue
            seq, previous = row[0], bytes.fromhex(proof.previous)
            first = first or proof
            if first.filtered:
                audit.erased = None
                if seq > audit.head.seq + 1:
                    audit.head = Head(seq - 1, previous)
            if not audit.head.hash:
                audit.head = Head(audit.head.seq, previous)
            if proof.line != expected:
                said = (
                    f"Line {number} was line {proof.line} of the export: lines were removed, added or moved"
                )
                audit.add("cut", seq, seq, None, said)
                audit.head = Head(seq - 1, previous)
            follows = previous == audit.head.hash and (proof.lines, proof.filtered) == (
                first.lines,
                first.filtered,
            )
            audit.walk([(*row, not (honest and follows))])
            expected = proof.line + 1
    seq = audit.head.seq + 1
    if first and expected - 1 != first.lines:
        audit.add("cut", seq, seq, None, f"The file ends after line {expected - 1:,} of {first.lines:,}")
    found = audit.findings()
    if not (first or found.damage):
        raise LedgerError(
            f"{path} holds no events", "It was emptied, or nothing passed the export's filters."
        )
    found.complete = not (first and first.filtered)
    return found


_MALFORMED = (
    msgspec.DecodeError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
)


def _event(row: Row) -> Recorded:
    """The event in a row. A damaged one keeps its place, so that the rest can still be exported."""
    with suppress(*_MALFORMED):
        event = from_row((*row[:11], row[12]))
        event.public()
        return event
    return Recorded(
        "diagnostic", 0, {"damaged": True}, seq=row[0], adapter="", provenance="live", hash=row[9]
    )


def _hex(value: bytes | None) -> str | None:
    return None if value is None else value.hex()


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    file.seek(0)
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
        if not line.isspace():
            yield number, line.removeprefix(codecs.BOM_UTF8)


def _erased(file: BinaryIO) -> Iterator[Range]:
    for _, line in _lines(file):
        if b'"ledger.erased"' in line:
            with suppress(*_MALFORMED):
                row = _read(line)[0]
                if row[2] == "ledger.erased" and (erasure := read_erasure(row[8])):
                    yield from erasure.ranges


def _read(line: bytes) -> tuple[Row, Proof, bool]:
    """The row that a line's proof vouches for, and whether the rest of the line says the same."""
    event: dict[str, Any] = decode(line)
    proof, scope = msgspec.convert(event.pop("proof"), Proof), event["scope"]
    time = (datetime.fromisoformat(event["time"]) - _EPOCH) // timedelta(milliseconds=1)
    names = event["event_type"], event["adapter"], event["provenance"]
    ids = scope["session_id"], scope["turn_id"], scope["call_id"]
    hashed, digest, salt, _ = (
        None if text is None else bytes.fromhex(text)
        for text in (event["hash"], proof.digest, proof.salt, proof.previous)
    )
    body = None if proof.body is None else proof.body.encode()
    stored = (msgspec.convert(event["seq"], int), time, *names, *ids, proof.facts, hashed, digest)
    # Compared as JSON, in which true is not 1.
    honest = encode(from_row((*stored, body)).public(), order="sorted") == encode(event, order="sorted")
    return (*stored, salt, body), proof, honest
