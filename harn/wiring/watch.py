"""Wait for any of a few files to change, be made or go away."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

_SETTLE_SECONDS = 0.2  # A save, a checkout or an init is several events.


class _Handler(FileSystemEventHandler):
    def __init__(self, paths: set[Path]) -> None:
        self.paths = paths
        self.changed = threading.Event()

    def on_any_event(self, event: FileSystemEvent) -> None:
        # Checking opens these files, and touches the folders that hold them.
        counts = ("created", "deleted", "moved", *(() if event.is_directory else ("modified",)))
        touched = {Path(os.fsdecode(path)) for path in (event.src_path, event.dest_path)}
        if event.event_type in counts and touched & self.paths:
            self.changed.set()


@contextmanager
def then_wait_for(files: Iterable[Path]) -> Iterator[None]:
    """Run the block, then wait. A change made while the block runs counts too."""
    targets = {form for file in files for form in (file, Path(os.path.realpath(file)))}
    handler = _Handler(targets | {folder for file in targets for folder in file.parents})
    observer = Observer()
    observer.start()
    try:
        # Not recursive: the project may hold a great many files.
        for folder in {next(filter(Path.is_dir, file.parents)) for file in targets}:
            with suppress(FileNotFoundError):
                observer.schedule(handler, str(folder))
        yield
        handler.changed.wait()
        time.sleep(_SETTLE_SECONDS)
    finally:
        observer.stop()
        observer.join()
