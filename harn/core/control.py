"""The values that control of a live session passes about."""

from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from harn.core.errors import HarnError
from harn.core.result import Check, ErrorClass
from harn.core.usage import Tokens

CURSOR_VERSION = 1

Decision = Literal["allow", "always", "deny"]
# How a session came to be opened. Those that start with `fresh` have none of the history asked for.
Origin = Literal[
    "created", "resumed", "forked", "fresh_no_cursor", "fresh_unreadable_cursor", "fresh_not_found"
]


class StateError(HarnError):
    """The session is busy, idle or no longer waiting, and the operation needs it otherwise."""


class Permission(NamedTuple):
    """One of the host's own rules. Of those that match a call, the last decides."""

    action: str
    resource: str
    effect: str  # allow, ask or deny


class Call(Struct, frozen=True):
    tool: str
    input: Any


class Entry(Struct, frozen=True, kw_only=True):
    """One message of a thread. A `note` is one that neither a person nor the model wrote."""

    id: str
    turn: int  # From 1. A steer has the number of the turn that it joined.
    role: Literal["user", "assistant", "note"]
    time: str
    text: str
    model: str | None = None
    attachments: list[str] = []
    calls: list[Call] = []
    files_changed: list[str] | None = []  # None where the host keeps no snapshots, as outside git.
    error: str | None = None


class Revert(Struct, frozen=True):
    """What reverting would do. It holds only while the thread ends as it did then."""

    session_id: str
    prompts: list[str]  # The first of each turn that goes.
    files: list[str] | None  # From the worktree's root. None if no file can be put back.
    first_id: str
    last_id: str
    deletes: list[str] | None  # Those of `files` that it deletes. None if the host does not say.


class TurnResult(Struct, frozen=True, kw_only=True):
    """What the host did not report is None."""

    ok: bool
    text: str | None
    session_id: str
    model: str | None
    cost_usd: float | None
    tokens: Tokens | None
    duration_ms: int
    files_changed: list[str] | None
    error: str | None
    error_class: ErrorClass | None
    steps: int
    check: Check | None
    warnings: list[str]


class _Cursor(Struct):
    version: int
    adapter: str
    session_id: str


def write_cursor(adapter: str, session_id: str) -> str:
    return msgspec.json.encode(_Cursor(CURSOR_VERSION, adapter, session_id)).decode()


def read_cursor(cursor: str, adapter: str) -> str | None:
    """The session that a cursor names. None if it is damaged, or of another version or adapter."""
    try:
        read = msgspec.json.decode(cursor.lstrip("\ufeff"), type=_Cursor)
    except (ValueError, RecursionError):
        return None
    return read.session_id if (read.version, read.adapter) == (CURSOR_VERSION, adapter) else None


def plan_revert(
    session_id: str, thread: list[Entry], turns: int, added: Callable[[Entry], Collection[str] | None]
) -> Revert:
    """The host puts each file back as it was before the first of these turns that changed it.

    `added` gives the files that were new in the turn of a prompt, if the host knows.
    """
    going = [entry for entry in thread if entry.turn > thread[-1].turn - turns]
    prompts = {entry.turn: entry for entry in reversed(going) if entry.role == "user"}
    first = {path: entry.turn for entry in reversed(going) for path in entry.files_changed or ()}
    known = sorted(first) if first or all(entry.files_changed is not None for entry in going) else None
    new = {turn: added(prompts[turn]) for turn in set(first.values())}
    deletes = None if None in new.values() else sorted(p for p in first if p in (new[first[p]] or ()))
    texts = [entry.text for entry in reversed(prompts.values())]
    return Revert(session_id, texts, known, going[0].id, going[-1].id, deletes)
