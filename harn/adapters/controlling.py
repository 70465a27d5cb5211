"""What control of a live session asks of an adapter. Anything here may raise RunError."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from harn.adapters.running import Heed, Turn
from harn.core.control import Decision, Entry, Permission
from harn.core.request import SpawnRequest
from harn.core.result import Failure
from harn.core.run_events import RunEvent, Waiting
from harn.core.signals import SessionStart


@dataclass(frozen=True)
class Address:
    url: str
    password: str = field(repr=False)


class Place(NamedTuple):
    id: str
    directory: str


class Stream(Protocol):
    """The events of a session and its subagents. One thread iterates, and any other may close it."""

    def __iter__(self) -> Iterator[RunEvent]:
        """Ends when it is closed, or when the server goes away."""

    def close(self) -> None: ...


class Exchange(Stream, Protocol):
    """What follows from one prompt."""

    def settle(self, reported: Failure | None) -> Turn:
        """The outcome so far, by the host's own record. Call it when a turn has ended."""


class Remote(Protocol):
    """A server. Nothing here stops it."""

    @property
    def address(self) -> Address: ...

    @property
    def pid(self) -> int: ...

    def find(self, session_id: str) -> Place | None:
        """None only if there is certainly no such session."""

    def create(self, directory: str, title: str | None, permissions: Sequence[Permission]) -> Place: ...

    def fork(self, session_id: str, directory: str) -> Place: ...

    def start_of(self, place: Place, forked_from: str) -> SessionStart:
        """What the recorder will be told of a fork when it first has a turn."""

    def update(self, place: Place, title: str | None, permissions: Sequence[Permission] | None) -> None: ...

    def busy(self) -> set[str]: ...

    def send(self, place: Place, request: SpawnRequest, variant: str | None) -> Exchange:
        """Start a turn with the request's prompt, model, agent and files."""

    def watch(self, place: Place) -> Stream: ...

    def steer(self, place: Place, request: SpawnRequest) -> bool:
        """False, with nothing left behind, if there was no turn to join. It never starts one."""

    def withdraw_steers(self, place: Place) -> int:
        """Drop the steers that a turn ended without reading, and count them."""

    def interrupt(self, session_id: str) -> bool:
        """Returns once the session and its subagents are idle. False if they were already."""

    def pending(self, place: Place) -> list[Waiting]:
        """Its subagents' too."""

    def decide(self, wait: Waiting, decision: Decision, message: str | None) -> bool:
        """Settle a permission, or with `deny` dismiss a question. False if it is no longer pending."""

    def answer(self, wait: Waiting, answers: Sequence[Sequence[str]]) -> bool:
        """The choices for each of its questions. False if it is no longer pending."""

    def thread(self, place: Place) -> list[Entry]: ...

    def added(self, place: Place, prompt: Entry) -> list[str] | None:
        """The files that the host takes for new in this prompt's turn. Raises if it cannot be reverted."""

    def revert(self, place: Place, first_id: str) -> None:
        """Remove this message and all after it, and put back the files that they changed."""


class Control(Protocol):
    def own(self, env: Mapping[str, str], cwd: str, heed: Heed) -> AbstractContextManager[Remote]:
        """A server of the caller's own. Its busy sessions are interrupted before it ends."""

    def attach(self, address: Address, shell_env: Mapping[str, str] | None = None) -> Remote:
        """With `shell_env`, the sessions that are sent to run their commands in that environment."""

    def service(self, env: Mapping[str, str]) -> Address | None:
        """The user's background service, if it is running."""

    def password(self, env: Mapping[str, str]) -> str | None: ...
