"""One step of the recorder: the state it changes, the moment it is at, and the events it has made."""

import os.path
from typing import Any

from msgspec import Struct

from harn.core.events import Event, EventType
from harn.core.state import SessionState


class Step(Struct):
    state: SessionState
    time: int
    root: str  # The worktree, to which recorded paths are relative.
    owner: str | None = None  # The process that runs the session, if it is being watched live.
    events: list[Event] = []

    def emit(
        self, kind: EventType, facts: dict[str, Any], call: str | None = None, /, **content: Any
    ) -> None:
        """Add an event. A fact that is None stays, as unknown; content that is None is left out."""
        kept = {name: value for name, value in content.items() if value is not None}
        self.events.append(Event(kind, self.time, facts, kept, self.state.id, self.state.turn, call))

    def open_turn(self, turn_id: str | None = None, **content: Any) -> None:
        """Start a turn, unless one is running."""
        state = self.state
        if state.turn is None:
            state.turns += 1
            state.turn = turn_id or f"turn_{self.time:x}{state.turns:x}"
            state.turn_started, state.owner = self.time, self.owner
            self.emit("turn.started", {"owner": self.owner}, worktree=self.root, **content)

    def since(self, started: int) -> int:
        """Milliseconds since `started`, and none if the clock has been set back."""
        return max(self.time - started, 0)

    def relative(self, cwd: str, path: str) -> str:
        """A path from the worktree's root, or an absolute one if it lies outside."""
        return os.path.normpath(os.path.join(cwd, path)).removeprefix(self.root.rstrip("/") + "/")
