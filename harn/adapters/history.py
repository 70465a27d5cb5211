"""A host's own record of its sessions, from which `harn import` fills the ledger."""

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple, Protocol

from harn.core.signals import SessionStart, Signal
from harn.core.usage import Total
from harn.system.project import Project


class PastTurn(NamedTuple):
    """A turn that has ended."""

    session: str
    ids: tuple[str, ...]  # Of its prompts and model responses. A live recording names at least one.
    started: int
    ended: int
    signals: tuple[Signal, ...] = ()  # As live hooks would have sent them.


class PastSession(NamedTuple):
    start: SessionStart
    project: Project  # The worktree it ran in.
    turns: Iterator[PastTurn]  # Read on demand, and only until the next session is asked for.
    total: Total | None  # All that the host counted. None while a turn is running.
    updated: int


class History(Protocol):
    """Both raise HarnError if the record cannot be read. A host that has never run has no sessions."""

    def sessions(self, project: Project, env: Mapping[str, str], since: int = 0) -> Iterator[PastSession]:
        """The project's sessions that were active at or after `since`, parents before their subagents."""

    def missing_turns(
        self, project: Project, env: Mapping[str, str], since: int, recorded: Container[PastTurn]
    ) -> list[PastTurn]:
        """The turns begun since `since` that are not in `recorded`, without their signals.

        For `recorded`, pass `harn.ledger.recorded.RecordedTurns(db)`.
        """
