"""A coarse index: for each block of events, the times it spans and the kinds, tools and paths it holds.

A question reads only the blocks that could answer it. One row is written for a whole block, where an
ordinary index would cost a page write for every event.
"""

from collections import defaultdict
from contextlib import suppress
from sqlite3 import Connection
from zlib import crc32

from msgspec import DecodeError, Struct
from msgspec.json import Decoder

SIZE = 256  # Block n holds the seqs from n * SIZE up to, but not including, (n + 1) * SIZE.
PATH_TYPES = ("tool.requested", "files.changed")


class _Facts(Struct):
    tool: str | None = None
    outcome: str | None = None
    paths: list[str] | None = []  # None when the host could not tell which files changed.


_READ = Decoder(_Facts).decode


def tag(*words: str) -> bytes:
    """Three bytes, so that all blocks are searched in a moment. A clash only opens a block for nothing."""
    return crc32(" ".join(words).encode()).to_bytes(4)[1:]


def as_folder(path: str) -> str:
    """With a closing slash, so that it is a prefix only of itself and of what is inside it."""
    return path and path.rstrip("/") + "/"


def start_of(seq: int) -> int:
    return seq - seq % SIZE


def unsealed(db: Connection) -> int:
    """The first seq that no block covers yet."""
    (first,) = db.execute("SELECT max(first) FROM blocks").fetchone()
    return 0 if first is None else start_of(first) + SIZE


def seal_before(db: Connection, seq: int) -> None:
    """Sum up each block that was full before `seq`."""
    if (start := unsealed(db)) > seq:  # The ledger's tail was cut off, and its seqs are being used again.
        db.execute("DELETE FROM blocks WHERE first >= ?", (start_of(seq),))
    for block in range(start // SIZE, seq // SIZE):
        seal(db, block)


def seal(db: Connection, block: int) -> None:
    """Write a block's rows: one for its live events, and one for its imported ones."""
    span = (block * SIZE, block * SIZE + SIZE - 1)
    query = f"""
        SELECT provenance = 'imported', CAST(type AS BLOB), CAST(facts AS BLOB),
          CASE WHEN type IN {PATH_TYPES} THEN CAST(body AS BLOB) END
        FROM events WHERE seq BETWEEN ? AND ?"""
    kinds: defaultdict[bool, set[tuple[str, str | None, str | None, bool]]] = defaultdict(set)
    paths: defaultdict[bool, set[tuple[str, str]]] = defaultdict(set)
    for imported, kind, facts, body in db.execute(query, span).fetchall():
        with suppress(DecodeError, UnicodeError):  # A damaged event must not stop recording.
            read = _READ(facts)
            kinds[imported].add((kind.decode(), read.tool, read.outcome, read.paths is None))
            if body:
                paths[imported].update((kind.decode(), path) for path in _READ(body).paths or ())
    db.execute("DELETE FROM blocks WHERE first BETWEEN ? AND ?", span)
    for imported, found in kinds.items():
        tags = {text for traits in found for text in _tags(*traits)}
        tags.update(tag("path", *named) for named in _with_folders(paths[imported]))
        db.execute(
            "INSERT INTO blocks SELECT min(seq), max(seq), ?, min(time), max(time), ? FROM events"
            " WHERE seq BETWEEN ? AND ? AND (provenance = 'imported') = ?",
            ("imported" if imported else "live", b"".join(sorted(tags)), *span, imported),
        )


def _tags(kind: str, tool: str | None, outcome: str | None, unknown_paths: bool) -> list[bytes]:
    tags = [tag("type", kind)]
    if tool:
        tags.append(tag("tool", tool))
    if outcome:
        # In pairs too: a tool and an outcome can each be in every block, and never meet.
        tags += [tag("outcome", outcome), tag("type", kind, outcome)]
        tags += [tag("tool", tool, outcome)] if tool else []
    return [*tags, tag("paths", "unknown")] if unknown_paths else tags


def _with_folders(paths: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Each path and every folder above it, up to the empty one that holds them all."""
    found = set()
    for kind, path in paths:
        while (kind, path) not in found:
            found.add((kind, path))
            path = path.rpartition("/")[0]
    return found
