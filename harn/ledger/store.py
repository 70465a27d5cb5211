"""Opening the ledger's file, and writing to it safely beside other processes."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from harn.core.errors import LedgerError
from harn.ledger.schema import APPLICATION_ID, FORMAT, SCHEMA
from harn.system.project import Project

_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class CorruptLedgerError(LedgerError):
    """SQLite cannot make sense of the file."""


@contextmanager
def explained(path: Path, also: type[Exception] = OSError) -> Iterator[None]:
    """Turn what SQLite and the file system raise into a message with a next step."""
    try:
        yield
    except (sqlite3.Error, also) as error:
        if isinstance(error, BrokenPipeError | sqlite3.ProgrammingError):
            raise
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _CORRUPT:
            raise CorruptLedgerError(
                f"The ledger {path} is damaged: {error}",
                "The next recorded session sets it aside and starts a new one. Then run: harn verify",
            ) from error
        raise LedgerError(
            f"The ledger {path} cannot be used: {getattr(error, 'strerror', None) or error}",
            f"Check that the disk has room, and that you can read and write {path.parent}",
        ) from error


@contextmanager
def reading(project: Project) -> Iterator[sqlite3.Connection]:
    """A read-only connection. A project that has recorded nothing reads as an empty ledger."""
    path = project.ledger_path
    with explained(path, sqlite3.Error):  # An OSError in the block is the caller's own, as from its output.
        if path.exists():
            with closing(_connect(path, "ro")) as db:
                if _has_tables(db, path):
                    yield db
                    return
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(SCHEMA)
        yield db


class Store:
    """A writer's hold on the ledger. It follows the path, should the file be deleted or replaced."""

    def __init__(self, project: Project, patience: float = 10) -> None:
        self.project = project
        self.path = project.ledger_path
        self.patience = patience  # Seconds to wait for another writer.
        self.generation = 0  # Counts the times the file was opened.
        self._db: sqlite3.Connection | None = None
        self._lock = -1
        self._inode = 0

    @contextmanager
    def locked(self) -> Iterator[sqlite3.Connection]:
        """The connection, with every other writer kept out.

        SQLite's own lock is not enough: up to 3.51.2 a checkpoint can race with a write and lose it.
        """
        with explained(self.path):
            if self._db is not None and not self._is_current():
                self.close()
            self._acquire()
            try:
                if self._db is None:
                    self._db = self._open()
                yield self._db
            finally:
                fcntl.flock(self._lock, fcntl.LOCK_UN)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.locked() as db:
            db.execute("BEGIN IMMEDIATE")
            try:
                yield db
                db.execute("COMMIT")
            finally:
                if db.in_transaction:
                    db.execute("ROLLBACK")

    def wait_at_most(self, seconds: float) -> None:
        self.patience = seconds
        if self._db is not None:
            self._db.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")

    def sync(self) -> None:
        """Make what is committed survive a power cut, and not only a killed process."""
        with explained(self.path), open(f"{self.path}-wal", "rb") as log:
            os.fsync(log.fileno())

    def checkpoint(self) -> None:
        """Move the write-ahead log into the database. Done when idle, it spares a hook the wait."""
        with self.locked() as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def set_aside(self) -> str:
        """Keep a corrupt file under another name, so that recording can go on in a new one."""
        name = f"damaged-{time.time_ns() // 1_000_000}.db"
        with explained(self.path):
            self._acquire()
            try:
                if self._is_current():  # Another recorder may have got here first.
                    for suffix in ("-wal", "-shm", ""):
                        with suppress(FileNotFoundError):
                            os.rename(f"{self.path}{suffix}", self.path.with_name(name + suffix))
            finally:
                fcntl.flock(self._lock, fcntl.LOCK_UN)
        self.close()
        return name

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
        if self._lock >= 0:
            os.close(self._lock)
        self._db, self._lock = None, -1

    def _is_current(self) -> bool:
        try:
            return os.stat(self.path).st_ino == self._inode
        except FileNotFoundError:
            return False

    def _acquire(self) -> None:
        if self._lock < 0:
            self.project.make_state_dir()
            self._lock = os.open(self.path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
        deadline = time.monotonic() + self.patience
        while True:  # flock has no timeout of its own.
            try:
                return fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise LedgerError(
                        f"Another process holds the ledger {self.path}",
                        "Let any harn erase, prune or import finish, then try again.",
                    ) from None
                time.sleep(0.0002)

    def _open(self) -> sqlite3.Connection:
        if not self.path.exists():
            self.path.touch(mode=0o600)
        # SQLite gives its side files the ledger's mode, so a read-only spell would outlast its cause.
        for suffix in ("-wal", "-shm"):
            with suppress(OSError):
                os.chmod(f"{self.path}{suffix}", self.path.stat().st_mode)
        self._inode = os.stat(self.path).st_ino
        db = _connect(self.path, "rw", self.patience)
        try:
            if not _has_tables(db, self.path):
                db.executescript(
                    f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {SCHEMA}"
                    f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT"
                )
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA wal_autocheckpoint = 4000")  # A backstop: see checkpoint().
        except BaseException:
            db.close()
            raise
        self.generation += 1
        return db


def _connect(path: Path, mode: str, timeout: float = 10) -> sqlite3.Connection:
    uri = f"{path.as_uri()}?mode={mode}"
    return sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False)


def _has_tables(db: sqlite3.Connection, path: Path) -> bool:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise LedgerError(
            f"The ledger {path} has format {version}, and this harn reads formats up to {FORMAT}",
            "Upgrade harn, then run: harn init",
        )
    return bool(version)
