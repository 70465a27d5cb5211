"""Follow a live session from a thread of harn's, so that a slow reader never holds up the server."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self

from harn.adapters import controlling, running
from harn.core import run_events as run
from harn.core.control import TurnResult
from harn.core.errors import HarnError
from harn.core.result import Check, Failure, RunError
from harn.runs.handback import StopCheck
from harn.runs.watch import Tally
from harn.system.process import in_background

_GONE = Failure(
    "host_error",
    "The agent's server went away",
    "Start it again, then resume the session by its id or cursor.",
)


class Events:
    """A session's events from now on. Iterating ends when it is closed, and raises if the server dies."""

    def __init__(self, stream: controlling.Stream) -> None:
        self._stream = stream
        self._heard: queue.SimpleQueue[run.RunEvent | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._done = threading.Event()
        self._error: Exception | None = None
        in_background(self._work)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[run.RunEvent]:
        """Each event is given once, so a loop that was left can be taken up again."""
        yield from iter(self._heard.get, None)
        self._heard.put(None)
        if self._error:
            raise self._error

    @property
    def done(self) -> bool:
        return self._done.is_set()

    def join(self, timeout: float | None = None) -> bool:
        """Wait for the last event. False if the time ran out."""
        return self._done.wait(timeout)

    def close(self) -> None:
        """Stop listening. The session goes on."""
        self._closed.set()
        self._stream.close()

    def _follow(self, events: Iterator[run.RunEvent]) -> None:
        for event in events:
            self._heard.put(event)
        if not self._closed.is_set():
            raise RunError(_GONE)

    def _work(self) -> None:
        events = iter(self._stream)
        try:
            self._follow(events)
        except Exception as error:  # It is raised again in the caller's thread.
            self._error = error
        finally:
            self._stream.close()
            self._done.set()
            self._heard.put(None)
            for _ in events:  # Reading to the end is what frees the connection.
                pass


class Turn(Events):
    """What follows from one prompt, up to the answer. A stop check that hands back is part of it."""

    def __init__(
        self,
        exchange: controlling.Exchange,
        session_id: str,
        tally: Tally,
        stop_check: StopCheck | None,
        withdraw_steers: Callable[[], int],
        warnings: list[str],
    ) -> None:
        self._exchange, self._session_id = exchange, session_id
        self._stop_check, self._withdraw_steers = stop_check, withdraw_steers
        self._tally, self._warnings, self._started = tally, warnings, time.monotonic()
        self._check: Check | None = None
        self._result: TurnResult | None = None
        super().__init__(exchange)

    def wait(self, timeout: float | None = None) -> TurnResult:
        """A turn that fails is a result. After TimeoutError it goes on, and can be waited for again."""
        if not self.join(timeout):
            raise TimeoutError(f"The turn is still going after {timeout} seconds")
        if self._error:
            raise self._error
        if self._result is None:
            raise HarnError("harn stopped following this turn before it ended", "Read it with: thread()")
        return self._result

    def _follow(self, events: Iterator[run.RunEvent]) -> None:
        for warning in self._warnings:
            self._heard.put(run.Notice(self._session_id, warning))
        for event in events:
            self._tally.add(event)
            if isinstance(event, run.StepStarted) and event.session_id == self._session_id:
                self._tally.model = event.model
            if isinstance(event, run.TurnEnded) and event.session_id == self._session_id:
                turn = self._settle(event)
                self._heard.put(event)
                if not self._goes_on(turn):
                    self._result = self._conclude(turn, event)
                    return
            else:
                self._heard.put(event)
        super()._follow(events)

    def _settle(self, ending: run.TurnEnded) -> running.Turn:
        turn = self._exchange.settle(ending.failure)
        if self._withdraw_steers():
            self._warn("The turn ended before it read a steer, which has been dropped.")
        return turn

    def _goes_on(self, turn: running.Turn) -> bool:
        if turn.failure or self._stop_check is None:
            return False
        check, handed_back = self._stop_check.outcome(self._closed)
        if check:
            self._check = check
            self._heard.put(run.Checked(self._session_id, check))
        return handed_back

    def _conclude(self, turn: running.Turn, ending: run.TurnEnded) -> TurnResult:
        tally, failure = self._tally, turn.failure
        if ending.outcome == "interrupted":
            failure = Failure("cancelled", "The turn was interrupted")
        elif self._stop_check and self._check:
            failure = failure or self._stop_check.failure(self._check)
        tally.total = turn.spent or tally.total
        return TurnResult(
            ok=failure is None,
            text=turn.text,
            session_id=self._session_id,
            model=tally.model,
            cost_usd=tally.cost_usd,
            tokens=tally.tokens,
            duration_ms=round((time.monotonic() - self._started) * 1000),
            files_changed=tally.files_changed,
            error=str(failure) if failure else None,
            error_class=failure.error_class if failure else None,
            steps=len(tally.steps),
            check=self._check,
            warnings=self._warnings,
        )

    def _warn(self, message: str) -> None:
        self._warnings.append(message)
        self._heard.put(run.Notice(self._session_id, message))
