"""What differs between the generations of OpenCode's server, behind one base class."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

from harn.adapters.opencode.api import Api, Subscription
from harn.adapters.opencode.bus import Translator
from harn.adapters.running import Heed
from harn.core.control import Permission
from harn.core.result import Failure, RunError
from harn.core.usage import Total

Rule = Permission


class SessionInfo(NamedTuple):
    id: str
    directory: str
    title: str | None
    agent: str | None
    model: str | None
    rules: list[Rule]
    total: Total | None


class Message(NamedTuple):
    id: str
    role: Literal["user", "assistant", "idle", "other"]
    text: str = ""
    model: str | None = None
    finish: str | None = None  # Why the model stopped; for `idle`, the turn's outcome.
    failure: Failure | None = None
    time: int | None = None  # When it began.


class Model(NamedTuple):
    priced: bool
    variants: list[str]


class Agent(NamedTuple):
    model: str | None
    rules: list[Rule]


@dataclass(frozen=True)
class Driver(ABC):
    """One server's API, for one directory."""

    api: Api
    directory: str

    translator: ClassVar[type[Translator]]
    password_variable: ClassVar[str]
    # Whether a session can change folders, and have its permissions replaced.
    mutable_sessions: ClassVar[bool]

    def heeding(self, heed: Heed) -> Self:
        return replace(self, api=replace(self.api, heed=heed))

    def totals(self, root: str) -> dict[str, Total | None]:
        """What a session and each of its descendants has spent, parents first."""
        tree = [self.session(root)]
        for session in tree:
            tree += self.children(session.id)
        return {session.id: session.total for session in tree}

    def stop(self, root: str) -> bool:
        """Interrupt until nothing is busy, as a subagent's end can wake its parent. False if nothing was."""
        stopped = False
        while (busy := self.busy()) and (
            ours := [session for session in self.totals(root) if session in busy]
        ):
            for session in ours:
                self.interrupt(session)
            stopped = True
            self.api.heed()
            time.sleep(0.01)
        return stopped

    def echo(self, event: dict[str, Any], session_id: str) -> bytes | None:
        """The stream's line for a bus event, on a host whose client cannot be relied on to print it."""
        return None

    def echoed(self, line: bytes) -> bool:
        """Whether `echo` gives this line of the client's too."""
        return False

    def taken_over(self, session_id: str, since: int) -> bool:
        """Whether another server has resumed a session since that time, as if this one had died."""
        return False

    @staticmethod
    @abstractmethod
    def serve_argv(binary: str) -> list[str]:
        """A server that prints its URL, and exits when its input ends."""

    @staticmethod
    @abstractmethod
    def run_flags(url: str, model: str | None) -> list[str]: ...

    @abstractmethod
    def pid(self, started: int) -> int:
        """The server itself, which is not the process `started` if that was a wrapper."""

    @abstractmethod
    def subscribe(self) -> Subscription: ...

    @abstractmethod
    def models(self) -> dict[str, Model]: ...

    @abstractmethod
    def default_model(self) -> str | None: ...

    @abstractmethod
    def agents(self) -> dict[str, Agent]:
        """Those that can lead a session, the default first."""

    @abstractmethod
    def key_variables(self, provider: str) -> list[str]:
        """The environment variables that can log a provider in."""

    @abstractmethod
    def foreign_config(self, own_folder: str) -> list[str]:
        """Where configuration came from, other than this folder."""

    @abstractmethod
    def create(self, title: str, rules: Sequence[Rule]) -> SessionInfo: ...

    @abstractmethod
    def session(self, session_id: str) -> SessionInfo: ...

    @abstractmethod
    def children(self, session_id: str) -> list[SessionInfo]: ...

    @abstractmethod
    def fork(self, session_id: str) -> SessionInfo:
        """A copy of a session, in this driver's directory."""

    @abstractmethod
    def update(self, session_id: str, title: str | None, rules: Sequence[Rule] | None) -> None: ...

    @abstractmethod
    def delete(self, session_id: str) -> None: ...

    @abstractmethod
    def busy(self) -> set[str]: ...

    @abstractmethod
    def interrupt(self, session_id: str) -> None: ...

    @abstractmethod
    def messages(self, session_id: str, page: int = 4) -> Iterator[Message]:
        """Newest first, fetched a page at a time."""

    @abstractmethod
    def export(self, session_id: str) -> list[Message]:
        """Oldest first."""


@contextmanager
def understood() -> Iterator[None]:
    """Around a driver's calls: a host that harn was not tested on may answer in another shape."""
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        problem = f"harn does not understand a reply of this OpenCode's ({error!r})"
        raise RunError(Failure("host_error", problem, "To check its version, run: harn doctor")) from error


def text_of(parts: list[dict[str, Any]]) -> str:
    return "".join(part["text"] for part in parts if part["type"] == "text")
