"""Check a project's ledger against itself, its anchor and a checkpoint."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from sqlite3 import Connection

from harn.core.errors import UsageError
from harn.core.events import Event, now
from harn.ledger.anchor import contains, read_anchor
from harn.ledger.audit import Audit, Findings
from harn.ledger.chain import GENESIS, Head
from harn.ledger.evidence import ROWS, erased_ranges, tolerant
from harn.ledger.store import CorruptLedgerError, reading
from harn.system.project import Project

QUICK_EVENTS = 5_000
_QUICK_BYTES = 16 * 1024 * 1024
_BATCH = 20_000
_CHECKPOINT = re.compile(r"([1-9][0-9]{0,17}):([0-9a-f]{64})", re.IGNORECASE)


def verify(
    project: Project, against: Head | None = None, advance: Callable[[int], None] = lambda events: None
) -> Findings:
    """Check every event. `advance` is told of each batch."""
    anchor = read_anchor(project)  # First: a recorder may move it past the snapshot that is read below.
    audit = Audit(None, against)
    try:
        with reading(project) as db, _snapshot(db):
            audit = Audit(erased_ranges(db), against)
            rows = db.execute(f"{ROWS} ORDER BY seq")
            for first in rows:
                audit.walk(chain([first], islice(rows, _BATCH - 1)))
                advance(_BATCH)
            _check_anchor(audit, db, project, anchor)
    except CorruptLedgerError as error:
        seq = audit.head.seq + 1
        audit.add("unreadable", seq, seq, None, f"Nothing can be read from event {seq} on. {error.message}")
    return audit.findings()


def quick_check(db: Connection, project: Project) -> Findings:
    """Check the anchor, every recorded loss, and the newest events: QUICK_EVENTS, or fewer if they are large.

    `events` says how many were checked, and `complete` whether that was all of them.
    """
    anchor = read_anchor(project)
    with _snapshot(db):
        audit, start = Audit(erased_ranges(db)), _quick_start(db)
        if start.seq:
            query = f"{ROWS} WHERE type IN ('ledger.gap', 'ledger.acknowledged') AND seq <= ? ORDER BY seq"
            for row in db.execute(query, (start.seq,)):
                audit.note(row[0], row[2], row[8])
            audit.head = start
        audit.walk(db.execute(f"{ROWS} WHERE seq > ? ORDER BY seq", (start.seq or -(2**63),)))
        _check_anchor(audit, db, project, anchor)
    found = audit.findings()
    found.complete = not start.seq
    # A run of damage that the start cuts through is seen only in part, and so cannot match its mark.
    found.damage = [d for d in found.damage if not (d.seq == start.seq + 1 and audit.was_excused(start.seq))]
    return found


def acknowledge(project: Project, adapter: str, seen: Findings) -> None:
    """Record that a person has seen this damage. A file that cannot be read is set aside first."""
    from harn.ledger.journal import Journal

    with closing(Journal(project, adapter)) as journal:
        damage = seen.damage
        if any(fault.kind == "unreadable" for fault in damage):
            with suppress(CorruptLedgerError), journal.entry("metadata"):
                raise CorruptLedgerError(damage[-1].message)  # A write may never meet the bad page itself.
            with journal.entry("metadata"):
                pass  # Opening the new ledger records what went with the old one.
            damage = verify(project).damage
        with journal.entry("metadata") as entry:
            listed = [{"kind": d.kind, "seq": d.seq, "last": d.last, "mark": d.mark} for d in damage]
            entry.append(Event("ledger.acknowledged", now(), {"damage": listed}))


def format_checkpoint(head: Head) -> str:
    return f"{head.seq}:{head.hash.hex()}"


def parse_checkpoint(text: str) -> Head:
    if not (match := _CHECKPOINT.fullmatch(text.strip())):
        raise UsageError(
            "That is not a checkpoint, which is a number, a colon and 64 hexadecimal digits",
            "Give the line that harn checkpoint printed, or a file that holds it.",
        )
    return Head(int(match[1]), bytes.fromhex(match[2]))


@contextmanager
def _snapshot(db: Connection) -> Iterator[None]:
    db.execute("SAVEPOINT audit")
    with tolerant(db):
        yield
    db.execute("RELEASE audit")


def _quick_start(db: Connection) -> Head:
    """The event after which a quick check begins."""
    query = "SELECT seq, CAST(hash AS BLOB), length(CAST(body AS BLOB)) FROM events ORDER BY seq DESC"
    size = 0
    with closing(db.execute(query)) as newest:
        for number, (seq, hashed, length) in enumerate(newest):
            if number == QUICK_EVENTS or size > _QUICK_BYTES:
                return Head(seq, hashed)
            size += length or 0
    return GENESIS


def _check_anchor(audit: Audit, db: Connection, project: Project, anchor: Head | None) -> None:
    if anchor is None or contains(db, anchor):
        return
    end = audit.head.seq
    if not end:
        state = "empty" if project.ledger_path.exists() else "missing"
        audit.lose(
            anchor, 1, f"The ledger {project.ledger_path} is {state}. It had reached event {anchor.seq}"
        )
    elif end < anchor.seq:
        audit.lose(anchor, end + 1, f"The tail was cut after event {end}. It had reached event {anchor.seq}")
    else:
        audit.lose(anchor, anchor.seq, f"Event {anchor.seq} is not the one that was noted as the head")
