"""The guard's view of the disk. A listing blocks a tool call, so it is bounded."""

import os
from itertools import islice

from harn.core.touches import Places

_MAX_ENTRIES = 2000


def entries(folder: str) -> list[str]:
    """The names in a folder, or none if it cannot be listed."""
    try:
        with os.scandir(folder) as listing:
            return [entry.name for entry in islice(listing, _MAX_ENTRIES)]
    except (OSError, ValueError):
        return []


def plain_places(root: str) -> Places:
    """The landmarks of a worktree on this machine, with nothing marked as protected."""
    return Places(root, os.path.expanduser("~"), (), os.path.realpath, entries)
