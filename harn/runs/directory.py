"""The servers that harn owns just now, so that a person can answer their sessions from another terminal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from harn.adapters.controlling import Address
from harn.system.owner import is_alive, owner_of


def _folder() -> Path:
    return user_state_path("harn") / "servers"


@contextmanager
def listed(address: Address, pid: int) -> Iterator[None]:
    """The note holds the password, so it is private, outside every project, and gone with the server."""
    path = _folder() / str(owner_of(pid))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    addresses()
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as note:
        note.write(msgspec.json.encode(address))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def addresses() -> list[Address]:
    """Removes the notes of servers that were killed, whose ports may be another program's by now."""
    found = []
    for path in _folder().glob("[0-9]*:*"):
        with suppress(OSError, ValueError):  # It is being written or removed.
            if is_alive(path.name):
                found.append(msgspec.json.decode(path.read_bytes(), type=Address))
            else:
                path.unlink()
    return found
