"""Wait for the stop check of an attended turn. The recorder runs it, so its result is in the ledger."""

import threading
import time
from collections.abc import Callable

from harn.core.config import Stop
from harn.core.events import Recorded
from harn.core.result import Check, Failure
from harn.ledger import queries
from harn.runs import lookup
from harn.system.project import Project

_RECORDER_SECONDS = 5
_OUTPUT_CHARACTERS = 4000


class StopCheck:
    """Make it before the prompt is sent."""

    def __init__(
        self, project: Project, session_id: str, settings: Stop, alive: Callable[[], object]
    ) -> None:
        """`alive` raises if the server has gone."""
        self._project, self._session, self._settings, self._alive = project, session_id, settings, alive
        self._handed_back = False
        self._since = 0
        with lookup.ledger_of(project) as db:
            self._since = queries.last_seq(db)

    def outcome(self, closed: threading.Event) -> tuple[Check | None, bool]:
        """The check that the turn just ended has earned, if any, and whether the agent has it back."""
        lookup.await_recorder(self._project, self._session, _RECORDER_SECONDS)
        if not (self._handed_back or self._latest("files.changed")):
            return None, False
        command = self._settings.check or ""
        deadline = time.monotonic() + self._settings.timeout_seconds + _RECORDER_SECONDS
        while (event := self._latest("check.completed")) is None:
            if closed.wait(0.05) or time.monotonic() > deadline:
                return Check(command, "unknown", None, ""), False
            self._alive()
        facts, tail = event.facts, (event.content.get("output") or "")[-_OUTPUT_CHARACTERS:]
        self._since, self._handed_back = event.seq, facts["handed_back"]
        return Check(command, facts["outcome"], facts["exit_code"], tail), self._handed_back

    def failure(self, check: Check) -> Failure | None:
        if check.outcome == "succeeded" or self._settings.mode != "enforce":
            return None
        how = "did not finish" if check.exit_code is None else "still fails"
        return Failure("check_failed", f"The check `{check.command}` {how}", "Run it to see why.")

    def _latest(self, kind: str) -> Recorded | None:
        with lookup.ledger_of(self._project) as db:
            tree = queries.tree(db, self._session)
            for event in queries.events(db, sessions=tree, types=[kind], after=self._since, last=1):
                return event
        return None
