"""Folder listings for the guard. Each blocks a tool call, so each is bounded."""

import os
from itertools import islice

_MAX_ENTRIES = 2000


def entries(folder: str) -> list[str]:
    """The names in a folder, or none if it cannot be listed."""
    try:
        with os.scandir(folder) as listing:
            return [entry.name for entry in islice(listing, _MAX_ENTRIES)]
    except (OSError, ValueError):
        return []
