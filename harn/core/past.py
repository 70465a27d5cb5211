"""Sessions as a host's own history tells them, after the fact."""

from collections.abc import Iterator
from typing import NamedTuple

from harn.core.signals import SessionStart, Signal
from harn.core.usage import Total


class PastTurn(NamedTuple):
    """A turn that has ended, or what a person did between two turns."""

    session: str
    ids: tuple[str, ...]  # Of its prompts and model responses. There are none between turns.
    started: int
    ended: int
    signals: tuple[Signal, ...] = ()  # As live hooks would have sent them.


class PastSession(NamedTuple):
    start: SessionStart
    root: str  # The session at the top of its tree of subagents.
    worktree: str
    turns: Iterator[PastTurn]  # Read on demand. Raises PayloadError at a record that makes no sense.
    total: Total | None  # All that the host counted, titles included. None while a turn is running.
