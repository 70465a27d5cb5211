"""Remove content from the ledger for good, and leave a chain that still verifies."""

import sqlite3
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.json import encode

from harn.core.errors import LedgerError
from harn.core.events import Event, now
from harn.ledger import derive
from harn.ledger.evidence import CONTENT, Erasure, Range, content_digest, erased_ranges, erasures, tolerant
from harn.ledger.journal import Journal
from harn.system.project import Project

_HAS_BODY = "typeof(body) <> 'null'"  # Unlike a comparison, typeof() does not load the body.
_AMONG = "(SELECT value FROM json_each(?))"
_RUN_ID = "CASE WHEN json_valid(facts) THEN json_extract(facts, '$.run_id') END"
_LOOP_ID = _RUN_ID.replace("run_id", "parent_run_id")
_OF_RUN = "type IN ('run.started', 'run.completed')"
_PATIENCE = 10


class Selection(NamedTuple):
    """What to erase."""

    reason: str
    seqs: Sequence[int]  # In order.
    sessions: Collection[str] = ()  # See Erasure.
    before: int | None = None


class Extent(NamedTuple):
    sessions: list[str]
    size: int  # Of the bodies, in bytes.
    first: int
    last: int


def of_sessions(db: sqlite3.Connection, sessions: Collection[str], runs: Collection[str] = ()) -> Selection:
    """Their events, and the sessionless ones of their runs, of `runs` and of loops with nothing else left."""
    query = f"""SELECT seq FROM events WHERE session IN {_AMONG} AND {_HAS_BODY}
        UNION SELECT seq FROM events WHERE type = 'run.started' AND +session IS NULL AND {_HAS_BODY}
          AND {_RUN_ID} IN (
            SELECT {_RUN_ID} FROM events WHERE type = 'run.completed' AND +session IN {_AMONG})
        UNION SELECT seq FROM events WHERE {_OF_RUN} AND +session IS NULL AND {_HAS_BODY}
          AND ({_RUN_ID} IN {_AMONG} OR {_LOOP_ID} IN {_AMONG})
        ORDER BY seq"""
    loops = f"""SELECT {_LOOP_ID} AS loop FROM events WHERE {_OF_RUN} AND +session NOT NULL AND loop NOT NULL
        GROUP BY loop HAVING max(session IN {_AMONG}) AND NOT max({_HAS_BODY} AND session NOT IN {_AMONG})"""
    ids = encode(list(sessions)).decode()
    whole = encode([*runs, *(loop for (loop,) in db.execute(loops, (ids, ids)))]).decode()
    return Selection("session", [seq for (seq,) in db.execute(query, (ids, ids, whole, whole))], sessions)


def older_than(db: sqlite3.Connection, before: int) -> Selection:
    query = f"SELECT seq FROM events WHERE +time < ? AND {_HAS_BODY} ORDER BY seq"
    return Selection("prune", array("q", (seq for (seq,) in db.execute(query, (before,)))), before=before)


def extent(db: sqlite3.Connection, seqs: Sequence[int]) -> Extent:
    query = f"""SELECT CAST(session AS BLOB), sum(length(CAST(body AS BLOB))), min(0 + time), max(0 + time)
                FROM events WHERE seq IN {_AMONG} GROUP BY +session"""
    rows = db.execute(query, (encode(list(seqs)).decode(),)).fetchall()
    sessions = [row[0].decode(errors="replace") for row in rows if row[0]]
    first, last = min((row[2] for row in rows), default=0), max((row[3] for row in rows), default=0)
    return Extent(sessions, sum(row[1] for row in rows), first, last)


def is_news(db: sqlite3.Connection, selection: Selection) -> bool:
    """Whether erasing this would remove something, or keep something more out of a later import."""
    horizon = max((erasure.before or 0 for _, erasure in erasures(db)), default=0)
    return bool(selection.seqs or selection.sessions or (selection.before or 0) > horizon)


def set_aside_files(project: Project) -> list[Path]:
    """Corrupt ledgers that were kept. Content cannot be picked out of one, so an erasure deletes it whole."""
    return sorted(project.state_dir.glob("damaged-*.db*"))


def erase(
    project: Project, adapter: str, select: Callable[[sqlite3.Connection], Selection], files: Sequence[Path]
) -> int:
    """Erase the events that `select` finds once writers are locked out, and count them. Delete `files`."""
    with closing(Journal(project, adapter, patience=_PATIENCE)) as journal:
        with journal.entry("metadata") as entry:
            db, selection = entry.db, select(entry.db)
            if files or is_news(db, selection):
                ranges = list(_ranges(db, selection.seqs))
                _empty(db, selection.seqs)
                derive.forget(db, selection.seqs)
                db.execute("DELETE FROM claims")
                sessions, names = sorted(selection.sessions), [file.name for file in files]
                facts = Erasure(
                    selection.reason, len(selection.seqs), ranges, sessions, selection.before, names
                )
                entry.append(Event("ledger.erased", now(), msgspec.to_builtins(facts)))
        for file in files:
            file.unlink(missing_ok=True)
        # Always, so that a repeat finishes an erasure that was cut short.
        _wipe(journal)
    return len(selection.seqs)


def _ranges(db: sqlite3.Connection, seqs: Sequence[int]) -> Iterator[Range]:
    """Ranges may span events with no content, but not one that was emptied with no erasure on record."""
    between = "SELECT seq FROM events WHERE seq > ? AND seq < ? AND coalesce(digest, salt, body) NOT NULL"
    erased = erased_ranges(db)
    if seqs:
        first = last = seqs[0]
        for seq in seqs:
            if seq > last + 1 and any(n not in erased for (n,) in db.execute(between, (last, seq))):
                yield first, last
                first = seq
            last = seq
        yield first, last


def _empty(db: sqlite3.Connection, seqs: Sequence[int]) -> None:
    """The digest is of the body as it is now, so one that was tampered with still fails its hash."""
    with tolerant(db):
        for seq in seqs:
            content = db.execute(f"SELECT {CONTENT} FROM events WHERE seq = ?", (seq,)).fetchone()
            update = "UPDATE events SET digest = ?, salt = NULL, body = NULL WHERE seq = ?"
            db.execute(update, (content_digest(*content), seq))


def _wipe(journal: Journal) -> None:
    """Rebuild the file in place, since recorders hold it open, and empty the log, which has the old pages."""
    again = "The content is out of the tables but may still be in the file."
    try:
        with journal.store.locked() as db:
            db.execute("VACUUM")
            (busy, _, _) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except LedgerError as error:
        fix = f"{again} Free twice the ledger's size on disk, then repeat this command."
        raise LedgerError(error.message, fix) from error
    if busy:
        fix = f"{again} End it (a pager on harn log, perhaps), then repeat this command."
        raise LedgerError("Another process is in the middle of reading the ledger", fix)
