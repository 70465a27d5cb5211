"""The head of each chain, noted outside the project, so that a cut tail or a deleted ledger shows."""

import fcntl
import os
from hashlib import sha256
from pathlib import Path
from sqlite3 import Connection

from harn.ledger.chain import GENESIS, Head
from harn.system.project import Project


def anchor_folder() -> Path:
    from platformdirs import user_state_path

    return user_state_path("harn") / "heads"


def anchor_path(project: Project) -> Path:
    return anchor_folder() / sha256(os.fsencode(project.ledger_path)).hexdigest()[:32]


def read_anchor(project: Project) -> Head | None:
    """The last head noted for this ledger, or None if there is none that can be read."""
    try:
        with open(anchor_path(project)) as note:
            fcntl.flock(note, fcntl.LOCK_SH)
            seq, digest = note.read().split()
        return Head(int(seq), bytes.fromhex(digest))
    except (OSError, ValueError):
        return None


def write_anchor(project: Project, head: Head) -> None:
    """Call this with the ledger locked, so that an older head never replaces a newer one."""
    path = anchor_path(project)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Written in place, at a fixed width: a rename waits for the disk, and every recorder would wait with it.
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as note:
        fcntl.flock(note, fcntl.LOCK_EX)
        note.write(f"{head.seq:020} {head.hash.hex()}\n")
        note.truncate()


def note_missed(project: Project, frames: int) -> None:
    """Leave word of frames that could not be stored, for the next writer to record as a gap."""
    folder = anchor_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The count is in the name, because a full disk may still have room for an empty file.
    (folder / f"{anchor_path(project).name}.{os.urandom(4).hex()}.missed.{frames}").touch(mode=0o600)


def missed_notes(project: Project) -> dict[Path, int]:
    notes = anchor_folder().glob(f"{anchor_path(project).name}.*.missed.*")
    return {note: int(note.suffix[1:]) for note in notes if note.suffix[1:].isdecimal()}


def head_of(db: Connection) -> Head:
    row = db.execute("SELECT seq, CAST(hash AS BLOB) FROM events ORDER BY seq DESC LIMIT 1").fetchone()
    return Head(*row) if row else GENESIS


def contains(db: Connection, head: Head) -> bool:
    return db.execute("SELECT 1 FROM events WHERE seq = ? AND hash = ?", head).fetchone() is not None
