"""Name a process so that its pid being reused does not bring it back to life."""

import psutil


def owner_of(pid: int) -> str | None:
    """`pid:start` for a running process, None for one that has ended."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Linux counts start times from boot, which moves when the clock is set.
        started = process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
    except (psutil.Error, ValueError, OverflowError):
        return None
    return f"{pid}:{round(started * 100)}"


def is_alive(owner: str | None) -> bool:
    return owner is not None and owner_of(int(owner.partition(":")[0])) == owner
