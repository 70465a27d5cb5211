"""Follow a run's events: add them up, hold them to its limits, and pass them on."""

import math
import os.path
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

import psutil

from harn.core import changes
from harn.core import run_events as run
from harn.core.request import SpawnRequest
from harn.core.result import Denial, Failure, RunError
from harn.core.text import count, dollars, duration
from harn.core.touches import touches
from harn.core.usage import Tokens, Total
from harn.system.disk import plain_places
from harn.system.process import MAX_LINE_BYTES

OnEvent = Callable[[run.RunEvent], object]


class Tally:
    """What a run has done, subagents included."""

    def __init__(self, root: str, cwd: str | None = None) -> None:
        self.model: str | None = None
        self.steps: set[str] = set()
        self.total = Total()
        self.priced = True
        self.denied: list[Denial] = []
        self._root = root.rstrip("/") + "/"
        self._places, self._cwd = plain_places(root), cwd or root
        self._changed: set[str] = set()
        self._suspects: set[str | None] = set()  # Sessions whose current step may have changed any file.
        self._blind = False
        self._ran: dict[str | None, bool] = {}  # Whether any call of a session's current step was let run.
        self.outputs: list[str] = []  # harn's own files, which the host's snapshots see too.

    @property
    def is_short(self) -> bool:
        """Whether a response that called a tool was cut off before the host gave its usage."""
        return bool(self._ran)

    @property
    def cost_usd(self) -> float | None:
        return round(self.total.cost_usd, 10) if self.tokens and self.priced else None

    @property
    def tokens(self) -> Tokens | None:
        return self.total.tokens if self.steps and self.total != Total() else None

    @property
    def files_changed(self) -> list[str] | None:
        return sorted(self._changed) or (None if self._blind or self._suspects or not self.steps else [])

    def spend(self, cost: float, tokens: Tokens) -> None:
        self.total = Total(self.total.cost_usd + cost, self.total.tokens + tokens)

    def add(self, event: run.RunEvent) -> None:
        if isinstance(event, run.ToolEnded):
            self._ran[event.session_id] = self._ran.get(event.session_id) or not _refused(event)
        match event:
            case run.StepStarted():
                self.steps.add(event.message_id)
            case run.StepEnded():
                self.spend(event.cost_usd or 0, event.tokens)
                self.priced &= event.cost_usd is not None
                self.steps.add(event.message_id or f"compaction {len(self.steps)}")
                if self._ran.pop(event.session_id, True):
                    self._changed.update(f for f in event.files or () if self._root + f not in self.outputs)
                self._blind |= event.files is None and event.session_id in self._suspects
                self._suspects.discard(event.session_id)
            case run.ToolEnded(outcome="denied"):
                call = (str(event.session_id), event.call_id, event.action.tool, event.input)
                self.denied.append(Denial(*call, rule=None, reason=event.error))
            case run.ToolEnded(outcome="failed", exit_code=None):
                pass  # It never ran, as when a read-only run is offered no shell.
            case run.ToolEnded() if event.action.command:
                touched, root = touches(event.action, self._places), self._places.root
                self._blind |= bool(changes.written(touched, root)) or changes.strays(
                    touched, self._cwd, root
                )
            case run.ToolEnded(outcome="succeeded"):
                paths = (os.path.normpath(os.path.join(event.action.cwd, p)) for p in event.action.writes)
                self._changed.update(path.removeprefix(self._root) for path in paths)
            case run.ToolEnded():
                pass
            case run.ToolStarted() if event.action.opaque:
                self._suspects.add(event.session_id)


def _refused(call: run.ToolEnded) -> bool:
    """The host shows a call that harn denied as one that failed. Other code can fail after it has written."""
    harmless = call.action.command or not call.action.opaque
    return call.outcome == "denied" or bool(call.outcome == "failed" and call.exit_code is None and harmless)


class Watch:
    """The Watcher of every turn of one run. Its limits cover them all together."""

    def __init__(self, request: SpawnRequest, root: str, on_event: OnEvent, cancel: threading.Event) -> None:
        self.tally = Tally(root, str(request.cwd))
        self.session_id: str | None = None
        self.listeners = [on_event]
        self.warnings: list[str] = []
        self.transcript: IO[bytes] | None = None
        self.cost_limit = request.max_cost
        self.cancel = cancel
        self._request = request
        self.started = time.monotonic()
        self._streamed = self._said = 0
        self._retries: dict[str | None, Failure] = {}

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def time_left(self) -> float:
        return (self._request.timeout or math.inf) - self.elapsed

    def begin(self, session_id: str) -> None:
        self.session_id, written = session_id, {1, 2}
        if self.transcript:
            written.add(self.transcript.fileno())
            with suppress(OSError):  # A pipe or a device.
                self.transcript.truncate(0)
        self.tally.outputs = sorted({f.path for f in psutil.Process().open_files() if f.fd in written})

    def heed(self) -> None:
        if self.cancel.is_set():
            raise RunError(Failure("cancelled", "The run was cancelled"))
        if self.time_left <= 0:
            late = f"The run reached its time limit of {duration((self._request.timeout or 0) * 1000)}"
            for cause in self._retries.values():
                kind = cause.error_class.replace("_", " ")
                why = f"{late} while retrying after a {kind} error: {cause.message}"
                raise RunError(Failure(cause.error_class, why, cause.fix))
            raise RunError(Failure("timeout", late, "Raise --timeout, or go on with --resume."))

    def output(self, line: bytes) -> None:
        self._streamed += len(line)
        self._hold_output(self._streamed)
        if len(line) >= MAX_LINE_BYTES:
            problem = f"One message of the agent's passed {MAX_LINE_BYTES >> 20} MiB"
            raise RunError(Failure("output_limit", problem, "Have it write to a file instead."))
        try:
            if self.transcript:
                self.transcript.write(line)
        except OSError as error:
            self.transcript = None
            self.warnings.append(f"The transcript is incomplete: {error.strerror}")

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.see(run.Notice(self.session_id, message))

    def see(self, event: run.RunEvent) -> None:
        if isinstance(event, run.StepStarted) and event.message_id not in self.tally.steps:
            self._hold_steps(going_on=True)  # A host may announce the step that it is about to be refused.
        self.tally.add(event)
        if isinstance(event, run.Notice):
            self.warnings.append(event.message)
        elif isinstance(event, run.Retrying):
            self._retries[event.session_id] = event.failure
        elif not isinstance(event, run.StepStarted):
            self._retries.pop(event.session_id, None)  # The provider is answering again.
        elif event.session_id == self.session_id:
            self.tally.model = event.model
        for listener in self.listeners:
            listener(event)
        if isinstance(event, run.StepStarted):
            if not event.priced and self.cost_limit is not None:
                problem = f"The run turned to {event.model}, which has no price, so --max-cost cannot hold"
                raise RunError(Failure("budget", problem, "Give that model a cost in the agent's config."))
            self.hold(going_on=False)
        elif isinstance(event, run.Text):  # The stream leaves out subagents, and can lose its end.
            self._said += len(event.text.encode())
            self._hold_output(self._said)
        elif isinstance(event, run.StepEnded):
            self.hold(going_on=not (event.last and event.session_id == self.session_id))

    def hold(self, going_on: bool) -> None:
        """Raise if a limit has been passed, or has been reached with another model request to come."""
        cost = round(self.tally.total.cost_usd, 10)
        limit = None if self.cost_limit is None else round(self.cost_limit, 10)
        if limit is not None and (cost >= limit if going_on else cost > limit):
            problem = f"The run has spent {dollars(cost)}, and its limit is {dollars(limit)}"
            if self.cost_limit != (whole := self._request.max_cost):
                problem += (
                    f" with this attempt's share of {dollars(whole)} over {self._request.attempts} attempts"
                )
            raise RunError(Failure("budget", problem, "Raise --max-cost, or go on with --resume."))
        self._hold_steps(going_on)

    def _hold_steps(self, going_on: bool) -> None:
        steps = self._request.max_steps
        if steps is not None and len(self.tally.steps) + going_on > steps:
            problem = f"The run reached its limit of {count(steps, 'step')}"
            raise RunError(Failure("budget", problem, "Raise --max-steps, or go on with --resume."))

    def _hold_output(self, size: int) -> None:
        if size > (limit := self._request.output_limit):
            fix = "Ask for a shorter answer." if self._request.sealed else "Raise --max-output."
            raise RunError(Failure("output_limit", f"The agent's output passed {count(limit, 'byte')}", fix))
