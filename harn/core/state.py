"""What the recorder remembers of a session between signals. It holds no content, and stays small."""

from typing import Any
from zlib import crc32

from msgspec import Struct

from harn.core.usage import Total


class OpenCall(Struct, omit_defaults=True):
    host_id: str  # Calls nested in another share its id.
    tool: str
    started: int
    fingerprint: int
    private: bool = False
    by_user: bool = False
    wait_ms: int | None = None  # None unless a person was asked for permission.


class OpenWait(Struct):
    kind: str
    started: int
    call: str | None


class OpenStep(Struct):
    """The calls of one model response that could change files they do not name."""

    started: int
    calls: list[str] = []
    edited: list[int] = []  # Fingerprints of the paths that its edit tools named.
    expected: list[int] = []  # And of those that its commands plainly write.
    strays: bool = False  # A command reached outside the folder that the host takes snapshots of.


class SessionState(Struct, omit_defaults=True):
    id: str
    root: str  # The session at the top of its tree of subagents.
    started: bool = False
    turns: int = 0
    turn: str | None = None
    turn_started: int = 0
    owner: str | None = None
    calls: dict[str, OpenCall] = {}
    nested: int = 0
    closed: list[str] = []  # The last few calls, so that a late result is not taken for a new one.
    waits: dict[str, OpenWait] = {}
    steps: dict[str, OpenStep] = {}
    counted: Total = Total()
    reported: Total | None = None
    priced: bool = True
    compacted: bool = False
    # Kept on a root session for its whole tree.
    changed: bool = False
    check_rounds: int = 0
    over_budget: bool = False


def fingerprint(value: Any) -> int:
    """Enough to know a value again, and too little to tell what it was."""
    return crc32(ascii(value).encode())
