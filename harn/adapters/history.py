"""A host's own record of its sessions, from which `harn import` fills the ledger."""

from collections.abc import Container, Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from harn.core.past import PastSession, PastTurn
from harn.system.project import Project


class History(Protocol):
    """Both raise HarnError if the record cannot be read. A host that has never run has no sessions."""

    def sessions(
        self, project: Project, env: Mapping[str, str], since: int = 0
    ) -> AbstractContextManager[list[PastSession]]:
        """The project's session trees that were active at or after `since`, parents before subagents."""

    def missing_turns(
        self, project: Project, env: Mapping[str, str], since: int, recorded: Container[PastTurn]
    ) -> list[PastTurn]:
        """The finished turns begun since `since` that are not in `recorded`. They have no signals.

        For `recorded`, pass `harn.ledger.recorded.RecordedTurns(db)`.
        """
