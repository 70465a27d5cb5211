"""Wait for events as they are recorded."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from sqlite3 import Connection

from watchdog.events import FileModifiedEvent, FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

from harn.ledger.anchor import contains, head_of
from harn.ledger.chain import Head
from harn.ledger.store import reading
from harn.system.project import Project

# SQLite writes its log first and publishes the commit afterwards, in memory that no watcher sees.
_SETTLE_SECONDS = 0.05
# A ledger that does not exist yet, or is replaced, has nothing to watch.
_IDLE_SECONDS = 1.0


class _Bell(FileSystemEventHandler):
    def __init__(self) -> None:
        self.rung = threading.Event()

    def on_modified(self, event: FileSystemEvent) -> None:
        if str(event.src_path).endswith("-wal"):
            self.rung.set()


def follow(project: Project, seen: Head) -> Iterator[tuple[Connection, int, int]]:
    """For ever, each new stretch of the ledger: a connection, the seq before the stretch, and its last."""
    bell, observer, watched, rung = _Bell(), Observer(), None, False
    observer.start()
    try:
        while True:
            with suppress(FileNotFoundError):
                if (folder := project.state_dir.stat().st_ino) != watched:
                    observer.unschedule_all()
                    observer.schedule(bell, str(project.state_dir), event_filter=[FileModifiedEvent])
                    watched = folder
            with reading(project) as db:
                if (head := head_of(db)) != seen:
                    yield db, seen.seq if contains(db, seen) else 0, head.seq
                    seen = head
            if rung := bell.rung.wait(_SETTLE_SECONDS if rung else _IDLE_SECONDS):
                bell.rung.clear()
    finally:
        observer.stop()
