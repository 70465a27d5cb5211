"""Ending a child process together with everything it started."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from harn.system.owner import owner_of


def family(pid: int) -> list[psutil.Process]:
    """A process and its descendants, whatever process groups they have moved to."""
    try:
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    except psutil.Error:
        return []


def end(processes: Iterable[psutil.Process], grace: float = 0.5) -> None:
    """Ask these processes to stop, and kill those that have not after `grace` seconds."""
    running = list(processes)
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in running:
            with suppress(psutil.Error):
                stop(process)
        deadline = time.monotonic() + grace
        # An orphan stays a zombie until init reaps it, which in a container can be never.
        while (
            running := [p for p in running if p.is_running() and owner_of(p.pid)]
        ) and time.monotonic() < deadline:
            time.sleep(0.005)
