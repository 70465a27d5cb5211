"""One turn: stream `opencode run --format json`, follow the bus, and settle against the server's record."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from enum import Enum
from typing import Any

from harn.adapters.opencode import settle
from harn.adapters.opencode.driver import Driver, understood
from harn.adapters.opencode.failures import failure
from harn.adapters.opencode.opening import Opened
from harn.adapters.opencode.server import Server
from harn.adapters.opencode.stream import Stream
from harn.adapters.running import Heed, Turn, Watcher
from harn.core import run_events
from harn.core.events import now
from harn.core.request import SpawnRequest
from harn.core.result import Failure, RunError
from harn.system.process import Child, in_background

_STOP_SECONDS = 1.0
_SETTLE_SECONDS = 30
_BUS_SECONDS = 2  # How long after the client's exit the bus has to announce the end of the turn.
_LAG_SECONDS = 0.25  # How long the bus may be silent before it is taken to have caught up.


class _Ended(Enum):
    CLIENT = 1
    BUS = 2


def run_argv(binary: str, flags: Sequence[str], session_id: str, request: SpawnRequest) -> list[str]:
    """The prompt is not here: in argv it would be mangled, logged, and shown to every user."""
    argv = [binary, "run", "--format=json", *flags, f"--session={session_id}"]
    argv += [f"--agent={request.agent}"] if request.agent else []
    return argv + [f"--file={file}" for file in request.files] + (["--auto"] if request.auto else [])


def within(seconds: float) -> Heed:
    """For clearing up, which must go on after a run's own limits have passed, but not for long."""
    deadline = time.monotonic() + seconds

    def heed() -> None:
        if time.monotonic() > deadline:
            raise RunError(failure("host_error", "OpenCode's server stopped answering"))

    return heed


def spawn_opencode(
    server: Server, driver: Driver, opened: Opened, request: SpawnRequest, prompt: str, watcher: Watcher
) -> tuple[Turn, Stream]:
    root = opened.session.id
    argv = run_argv(server.host.binary, driver.run_flags(server.api.url, request.named_model), root, request)
    # The stream is not redacted, so it goes by way of a file only where every byte of it matters.
    spool = request.sealed or request.transcript is not None
    with understood():
        totals = driver.totals(root)
        before = next((message.id for message in driver.messages(root, page=1)), None)
    text, spent, taken_over, began = None, None, False, now()
    with closing(_Follower(driver, opened, list(totals), watcher)) as follower:
        with follower.client(Child(argv, server.client_env(), driver.directory, spool), prompt):
            problem = follower.follow()
            if problem is None:
                # Read it now: stopping a background subagent would wake its parent.
                patient = driver.heeding(within(_SETTLE_SECONDS))
                with understood():
                    text, problem = settle.answer(patient.messages(root), before, follower.reported())
        with suppress(RunError), understood():
            brief = driver.heeding(within(_STOP_SECONDS) if follower.stopped else within(_SETTLE_SECONDS))
            spent = settle.spent(totals, brief.totals(root))
            taken_over = brief.taken_over(root, began)
            if follower.stopped and follower.stopped.error_class != "output_limit":
                said, unfinished = settle.answer(brief.messages(root), before, None)
                text = None if unfinished else said
        return Turn(text, follower.stopped or problem, spent, taken_over), follower.stream


class _Follower:
    """Merges the client's stream and the bus, so that the watcher hears of both in the caller's thread."""

    def __init__(self, driver: Driver, opened: Opened, tree: list[str], watcher: Watcher) -> None:
        self.stream = Stream()
        self.stopped: Failure | None = None
        self._driver, self._root, self._watcher = driver, opened.session.id, watcher
        self._translator = driver.translator(tree, driver.directory, opened.priced)
        self._inbox: queue.Queue[dict[str, Any] | RunError | _Ended] = queue.Queue(maxsize=16)
        self._ended: set[_Ended] = set()
        self._working = {self._root}
        self._ending: run_events.TurnEnded | None = None
        self._closed = self._deaf = False
        self._one_at_a_time = threading.Lock()
        self._bus = driver.subscribe()
        in_background(self._listen)

    def close(self) -> None:
        self._closed = True
        self._bus.close()

    @contextmanager
    def client(self, child: Child, prompt: str) -> Iterator[None]:
        """Whatever ends the block, KeyboardInterrupt too, nothing is working after it."""
        self._child = child
        reader = child.read(self._printed, lambda: self._post(_Ended.CLIENT))
        child.send(prompt.encode())
        try:
            yield
        finally:
            child.kill()  # First, or it might still send the prompt.
            with suppress(RunError), understood():
                seconds = _STOP_SECONDS if self.stopped else _SETTLE_SECONDS
                self._driver.heeding(within(seconds)).stop(self._root)
            reader.join(0.1)
            self._deaf = True
        self._catch_up()

    def follow(self) -> Failure | None:
        """Wait for the turn to end. Returns the reason if it has to be stopped instead."""
        while not (self.stopped or self._ended):
            self._wait()
        lag = time.monotonic() + _BUS_SECONDS
        while not (self.stopped or self._ending or _Ended.BUS in self._ended) and time.monotonic() < lag:
            self._wait()
        if _Ended.BUS in self._ended and not self.stopped:
            self.stopped = failure("host_error", "OpenCode's server went away during the run")
        return self.stopped

    def reported(self) -> Failure | None:
        if error := (self._ending and self._ending.failure) or self.stream.failure:
            return error
        if self._ending:
            return None
        said = f"`opencode run` ended before the turn did. {self._child.complaint()}"
        return failure("host_error", said.strip())

    def _catch_up(self) -> None:
        """Hear of the steps that an interrupt cut short."""
        if self._ending and not self.stopped and self._working:
            note = "A subagent was still working in the background after the answer, and was stopped."
            self._watcher.see(run_events.Notice(self._root, note))
        patience = time.monotonic() + 2 * _LAG_SECONDS
        while _Ended.BUS not in self._ended and time.monotonic() < patience:
            if not self._take(_LAG_SECONDS if self._working else 0):
                return

    def _wait(self) -> None:
        self._take(0.05)
        try:
            self._watcher.heed()
        except RunError as error:
            self.stopped = self.stopped or error.failure

    def _take(self, seconds: float) -> bool:
        try:
            item = self._inbox.get(timeout=seconds)
        except queue.Empty:
            return False
        if isinstance(item, _Ended):
            self._ended.add(item)
        elif isinstance(item, RunError):
            self.stopped = self.stopped or item.failure
        else:
            for event in self._translator.translate(item):
                self._note(event)
        return True

    def _note(self, event: run_events.RunEvent) -> None:
        if isinstance(event, run_events.SessionStarted | run_events.StepStarted):
            self._working.add(str(event.session_id))
        elif isinstance(event, run_events.TurnEnded):
            self._working.discard(str(event.session_id))
            if event.session_id == self._root:
                self._ending = self._ending or event
        try:
            self._watcher.see(event)
        except RunError as error:
            self.stopped = self.stopped or error.failure

    def _printed(self, line: bytes) -> None:
        if not self._driver.echoed(line):
            self._line(line)

    def _line(self, line: bytes) -> None:
        try:
            with self._one_at_a_time:
                if not self._deaf:
                    self._watcher.output(line)
                    self.stream.feed(line)
        except RunError as error:
            self._deaf = True
            self._post(error)

    def _listen(self) -> None:
        for event in self._bus:
            if line := self._driver.echo(event, self._root):
                self._line(line)
            if not str(event.get("type")).endswith(".delta"):
                self._post(event)
        self._post(_Ended.BUS)

    def _post(self, item: dict[str, Any] | RunError | _Ended) -> None:
        while not self._closed:
            with suppress(queue.Full):
                self._inbox.put(item, timeout=0.1)
                return
