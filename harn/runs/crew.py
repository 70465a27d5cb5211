"""Runs that share one host, one cost limit and one deadline. When one has to halt, all do."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from harn.adapters.running import Connection
from harn.core import run_events as run
from harn.core.request import SpawnRequest
from harn.core.result import Failure, RunError, SpawnResult
from harn.core.text import dollars, duration
from harn.runs.spawn import spawn

# Is given an event, and the name of the run that it is from.
OnEvent = Callable[[run.RunEvent, str], object]


class Crew:
    def __init__(
        self, max_cost: float | None, timeout: float | None, on_event: OnEvent, cancel: threading.Event
    ) -> None:
        self.warnings: list[str] = []
        self._max_cost, self._timeout, self._on_event, self._cancel = max_cost, timeout, on_event, cancel
        self._started = time.monotonic()
        self._spent = 0.0
        self._halted = threading.Event()
        self._cause: Failure | None = None
        self._lock = threading.RLock()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def heed(self) -> None:
        """Raise the first reason there was to halt, if there has been one."""
        self._notice_limits()
        if self._cause:
            raise RunError(self._cause)

    def halt(self, cause: Failure) -> None:
        with self._lock:
            self._cause = self._cause or cause
        self._halted.set()

    def tell(self, event: run.RunEvent, name: str = "") -> None:
        """The callback hears one event at a time, and each notice once."""
        with self._lock:
            if isinstance(event, run.Notice):
                if event.message in self.warnings:
                    return
                self.warnings.append(event.message)
            self._on_event(event, name)

    def work(
        self,
        connection: Connection,
        requests: Mapping[str, SpawnRequest],
        ended: Callable[[str, SpawnResult], None],
    ) -> None:
        """Do these runs at once, and return when all have ended. `ended` hears of each as it does."""
        self._hold(going_on=True)
        self.heed()
        with ThreadPoolExecutor(len(requests)) as pool:
            try:
                runs = [pool.submit(self._run, connection, *named, ended) for named in requests.items()]
                while wait(runs, 0.05).not_done:
                    self._notice_limits()
            except BaseException:
                self._halted.set()
                raise
        for finished in runs:
            finished.result()

    def _run(
        self,
        connection: Connection,
        name: str,
        request: SpawnRequest,
        ended: Callable[[str, SpawnResult], None],
    ) -> None:
        seen: list[run.RunEvent] = []
        try:
            result = spawn(request, partial(self._see, name, seen), self._halted, connection=connection)
            with self._lock:
                # The host's own record replaces what the events added up to.
                heard = sum(step.cost_usd or 0 for step in seen if isinstance(step, run.StepEnded))
                self._spent += 0 if result.cost_usd is None else result.cost_usd - heard
                ended(name, result)
        except BaseException:
            self._halted.set()
            raise

    def _see(self, name: str, seen: list[run.RunEvent], event: run.RunEvent) -> None:
        """`seen` gathers a run's sessions, its own first, and its steps."""
        self.tell(event, name)
        if isinstance(event, run.SessionStarted | run.StepEnded):
            seen.append(event)
        if isinstance(event, run.StepEnded):
            with self._lock:
                self._spent += event.cost_usd or 0
            if over := self._hold(going_on=not (event.last and event.session_id == seen[0].session_id)):
                raise RunError(over)

    def _hold(self, going_on: bool) -> Failure | None:
        """Halt if the limit has been passed, or has been reached with another model request to come."""
        spent, limit = round(self._spent, 10), self._max_cost or math.inf
        if spent < limit or (spent == limit and not going_on):
            return None
        problem = f"The loop has spent {dollars(spent)}, and its limit is {dollars(limit)}"
        self.halt(over := Failure("budget", problem, "Raise --max-cost."))
        return over

    def _notice_limits(self) -> None:
        if self._cancel.is_set():
            self.halt(Failure("cancelled", "The loop was cancelled"))
        elif self._timeout and self.elapsed > self._timeout:
            problem = f"The loop reached its time limit of {duration(self._timeout * 1000)}"
            self.halt(Failure("timeout", problem, "Raise --timeout."))
