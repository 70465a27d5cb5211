"""Read events as evidence: exactly as they are stored, whatever has been done to them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from sqlite3 import Connection
from typing import Any

import msgspec

from harn.ledger.chain import ENVELOPE, SALT_BYTES, body_digest

# The nine columns of ENVELOPE, then hash, digest, salt, body, and whether a column has the wrong type.
Row = tuple[Any, ...]
Range = tuple[int, int]

# A body is bytes here only if it is text in the table.
CONTENT = (
    "digest, salt, CASE typeof(body) WHEN 'text' THEN CAST(body AS BLOB) ELSE nullif(quote(body), 'NULL') END"
)
# JSON spells a blob in base64, so one could pass for text in a hash. Blobs sort after every other type.
_MISTYPED = " OR ".join(["hash < x''", *(f"{column} >= x''" for column in ENVELOPE.split(", ")[1:])])
ROWS = f"SELECT {ENVELOPE}, CAST(hash AS BLOB), {CONTENT}, {_MISTYPED} FROM events"


class Erasure(msgspec.Struct, omit_defaults=True):
    """The facts of a `ledger.erased` event."""

    reason: str
    events: int
    ranges: list[Range]  # Inclusive. Every body in them was removed by this erasure or an earlier one.
    sessions: list[str] = []  # `import` brings in no earlier content for these,
    before: int | None = None  # nor any from before this time.
    files: list[str] = []  # The corrupt ledgers that were deleted with it.


class Ranges:
    """A set of sequence numbers, held as ranges."""

    def __init__(self, ranges: Iterable[Range]) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        for first, last in sorted(ranges):
            if self._lasts and first <= self._lasts[-1] + 1:
                self._lasts[-1] = max(last, self._lasts[-1])
            else:
                self._firsts.append(first)
                self._lasts.append(last)

    def __contains__(self, seq: int) -> bool:
        index = bisect_right(self._firsts, seq)
        return index > 0 and seq <= self._lasts[index - 1]


@contextmanager
def tolerant(db: Connection) -> Iterator[None]:
    """Read text that is not UTF-8 as a list, which equals no string, instead of failing the query."""
    db.text_factory = _text
    try:
        yield
    finally:
        db.text_factory = str


def content_digest(digest: Any, salt: Any, body: Any) -> bytes:
    """What an event's hash must cover, given its CONTENT columns. Erasing them leaves this as it was."""
    if digest is None:
        if type(body) is bytes and type(salt) is bytes and len(salt) == SALT_BYTES:
            return body_digest(salt, body)
        if body is None and salt is None:
            return b""
    elif body is None and salt is None and type(digest) is bytes and digest:
        return digest
    return sha256(f"malformed {digest!r} {salt!r} {body!r}".encode()).digest()


def read_erasure(facts: Any) -> Erasure | None:
    with suppress(msgspec.DecodeError, TypeError, UnicodeError):
        return msgspec.json.decode(facts, type=Erasure)
    return None


def erasures(db: Connection, after: int = 0) -> Iterator[tuple[int, Erasure]]:
    """Each erasure on record after that seq, with its time."""
    query = """SELECT CAST(time AS INTEGER), CAST(facts AS BLOB) FROM events
               WHERE type = 'ledger.erased' AND seq > ?"""
    for time, facts in db.execute(query, (after,)).fetchall():
        if erasure := read_erasure(facts):
            yield time, erasure


def erased_ranges(db: Connection) -> Ranges:
    return Ranges(span for _, erasure in erasures(db) for span in erasure.ranges)


def _text(data: bytes) -> str | list[str]:
    try:
        return data.decode()
    except UnicodeError:
        return [data.hex()]
