"""Ending a child process together with everything it started."""

from collections.abc import Iterable
from contextlib import suppress

import psutil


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
        _, running = psutil.wait_procs(running, timeout=grace)
