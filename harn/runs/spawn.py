"""`harn.spawn`: one headless run, from its request to its result."""

import os
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from harn.adapters.registry import DEFAULT, get_adapter
from harn.adapters.running import Connection
from harn.core.errors import UsageError
from harn.core.request import SpawnRequest, StrPath
from harn.core.result import Failure, RunError, SpawnResult
from harn.runs.watch import OnEvent, Watch
from harn.system.project import find_project

if TYPE_CHECKING:
    from harn.runs.turns import Turns


def spawn(
    request: SpawnRequest,
    on_event: OnEvent | None = None,
    cancel: threading.Event | None = None,
    *,
    connection: Connection | None = None,
    waited: float = 0,
) -> SpawnResult:
    """Run an agent to the end of its task. A failure is a result; only a wrong request raises.

    `on_event` is called in this thread. Any thread may set `cancel`. With a `connection`, the run uses
    that host and leaves it running; without, it starts its own and leaves nothing. `waited` is how many
    seconds of the time limit are gone already.
    """
    run = _Run(settled(request), on_event or (lambda event: None), cancel or threading.Event())
    run.watch.started -= waited
    try:
        return run.finish(run.perform(connection))
    except UsageError:
        raise
    except BaseException as error:
        if run.has_begun:
            run.watch.listeners.clear()  # The caller's callback may be what raised.
            run.finish(Failure("cancelled", f"The run's caller raised {type(error).__name__}"))
        raise


def plan(request: SpawnRequest) -> dict[str, Any]:
    """What a run would do. It starts no server and writes nothing."""
    run = _Run(settled(request), lambda event: None, threading.Event())
    return run.turns.plan() | run.adapter.runner().plan(run.turns.request)


def new_run_id() -> str:
    return f"run_{secrets.token_hex(8)}"


def settled(request: SpawnRequest) -> SpawnRequest:
    """The request with real, absolute paths, each found from this process's own directory."""
    cwd = real_folder(request.cwd)
    for file in request.files:
        if not os.path.isfile(file):
            raise UsageError(f"{os.fspath(file)} is not a file", "Give --file a file that exists.")
    spare(request.files, request.transcript)
    files = [os.path.abspath(file) for file in request.files]
    return replace(request, cwd=cwd, files=files)


def spare(inputs: Iterable[StrPath], transcript: StrPath | None) -> None:
    for file in inputs:
        if transcript and os.path.exists(transcript) and os.path.samefile(file, transcript):
            raise UsageError(
                f"The transcript would overwrite {os.fspath(file)}", "Give --transcript another file."
            )


def real_folder(path: StrPath) -> str:
    if not os.path.isdir(path):
        raise UsageError(f"{os.fspath(path)} is not a folder", "Give --cwd a folder that exists.")
    return os.path.realpath(path)


class _Run:
    def __init__(self, request: SpawnRequest, on_event: OnEvent, cancel: threading.Event) -> None:
        self.request, self.id = request, new_run_id()
        self.adapter = get_adapter(request.adapter or DEFAULT)
        self.project = find_project(str(request.cwd))
        self.watch = Watch(request, str(self.project.root), on_event, cancel)
        self.has_begun = False

    @cached_property
    def turns(self) -> "Turns":
        """The config, the ledger and the schema, which load while the host boots."""
        from harn.runs.turns import Turns

        return Turns(self.request, self.id, self.adapter, self.project, self.watch)

    def perform(self, connection: Connection | None) -> Failure | None:
        try:
            with ExitStack() as stack:
                stack.enter_context(self._transcript())
                self.watch.heed()
                if connection is None:
                    starting = self.adapter.runner().start(self.request, self.watch.heed, lambda: self.turns)
                    connection = stack.enter_context(starting)
                turns, self.has_begun = self.turns, True
                turns.converse(connection)
        except RunError as error:
            return error.failure
        return None

    def finish(self, failure: Failure | None) -> SpawnResult:
        self.has_begun = False
        result = self.turns.conclude(failure)
        return msgspec.structs.replace(result, warnings=self.watch.warnings)

    @contextmanager
    def _transcript(self) -> Iterator[None]:
        """It is not redacted, so it is private. What it holds stays until a session begins."""
        if (path := self.request.transcript) is None:
            yield
            return
        try:
            file = open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise UsageError(
                f"The transcript {os.fspath(path)} cannot be written: {error.strerror}"
            ) from None
        with file:
            self.watch.transcript = file
            try:
                yield
            finally:
                self.watch.transcript = None
