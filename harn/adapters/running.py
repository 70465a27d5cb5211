"""What a headless run asks of an adapter. Anything here may raise RunError."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from harn.core.past import PastTurn
from harn.core.request import SpawnRequest
from harn.core.result import Failure, Receipt
from harn.core.run_events import RunEvent
from harn.core.usage import Total

# Called many times a second during every wait. It ends the wait by raising.
Heed = Callable[[], None]


class Watcher(Protocol):
    """Follows a turn, and stops it by raising from any of these."""

    def heed(self) -> None: ...

    def see(self, event: RunEvent) -> None: ...

    def output(self, line: bytes) -> None:
        """A line of the host's raw stream. This alone is called from another thread."""


class Turn(NamedTuple):
    """One prompt's outcome, by the host's own record."""

    text: str | None
    failure: Failure | None
    spent: Total | None  # Subagents included. None if the host could not be asked.
    taken_over: bool = False  # A second host picked the session up meanwhile.
    receipt: Receipt | None = None


class Conversation(Protocol):
    @property
    def session_id(self) -> str: ...

    @property
    def forked_from(self) -> str | None: ...

    @property
    def title(self) -> str | None: ...

    def history(self, session_id: str) -> list[PastTurn]:
        """Each message that this host holds of a session, as the part of a turn that it shows."""

    def turn(self, prompt: str, watcher: Watcher) -> Turn:
        """Send a prompt and wait. However this ends, the session and its subagents are idle afterwards."""


class Connection(Protocol):
    """A running host. Several threads may each hold a conversation on it."""

    @property
    def version(self) -> str: ...

    @property
    def pid(self) -> int | None:
        """The process that loads harn's plugin, if harn started it."""

    def check(self, request: SpawnRequest, heed: Heed) -> None:
        """Raise now if `open` would refuse the request's model or agent."""

    def open(self, request: SpawnRequest, heed: Heed) -> AbstractContextManager[Conversation]:
        """Check the request against the host, then create, resume or fork its session."""


class Runner(Protocol):
    """Each request's `cwd` and `files` are absolute, with no links in them."""

    def start(
        self, request: SpawnRequest, heed: Heed, meanwhile: Callable[[], object]
    ) -> AbstractContextManager[Connection]:
        """A host of the caller's own, which ends with all it started. `meanwhile` runs while it boots."""

    def plan(self, request: SpawnRequest) -> dict[str, Any]:
        """The host and the commands that a request would use."""
