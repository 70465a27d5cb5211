"""The loop around the desks: read frames, answer them, run checks beside them, and leave nothing open."""

import os
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby
from struct import pack
from typing import Any

from msgspec.json import encode

from harn.adapters.base import Adapter
from harn.core.errors import LedgerError
from harn.hook import stopcheck
from harn.hook.desk import RETRY_SECONDS, Desk, host_of
from harn.hook.intake import Intake
from harn.hook.pipeline import reap
from harn.hook.protocol import Job, read_frame
from harn.ledger import live
from harn.ledger.journal import Entry
from harn.system.check import CheckResult, run_check
from harn.system.owner import is_alive
from harn.system.project import Project, find_project

_CUE_SECONDS = 0.003  # How long a rehearsal holds the ledger for the real call.
_IDLE_SECONDS = 0.05
_TIDY_AFTER = 100  # Transactions.
_LAST_TRY_SECONDS = 90  # For a ledger that is still failing when the host has gone.
_HOST_EXIT_SECONDS = 3


class Server:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._intake = adapter, Intake()
        self._desks: dict[Project, Desk] = {}
        self._project = lru_cache(maxsize=256)(find_project)
        self._pool = ThreadPoolExecutor()
        self._checks: dict[Future[CheckResult], tuple[Desk, stopcheck.Due]] = {}
        self._hand_backs: dict[str, str] = {}
        self._host: int | None = None
        self._last_id: int | str | None = None
        self._unsaved = False
        self._open = True
        # Taken out of the environment, so that no check command passes it on to another agent-hook.
        self._mailbox = int(os.environ.pop("HARN_MAILBOX", "") or 0)

    def serve(self) -> bool:
        while not self._intake.ended:
            jobs = self._read(self._timeout())
            idle = not jobs
            if len(jobs) == 1 and jobs[0].frame.rehearsal and (desk := self._desk_for(jobs[0])):
                jobs = desk.rehearse(jobs[0], partial(self._read, _CUE_SECONDS))
            if jobs := [job for job in jobs if not job.frame.rehearsal]:
                self.handle(jobs)
                self._post(jobs[-1])
                self._say(*(job.reply for job in jobs))
                if any(job.frame.hook == "user-prompt-submit" for job in jobs):
                    for desk in self._desks.values():
                        desk.pipeline.warm_up()
            self._tend(idle)
        return self.finish()

    def handle(self, jobs: list[Job]) -> None:
        for desk, group in groupby((job for job in jobs if not job.stored), self._desk_for):
            if desk:
                desk.take(list(group))
                self._unsaved |= desk.failure is not None
        self._last_id, self._host = jobs[-1].frame.id, jobs[-1].frame.pid or self._host

    def finish(self) -> bool:
        """Store what is left. False if something could not be stored."""
        self._open = False
        self._tend()
        deadline = time.monotonic() + (_LAST_TRY_SECONDS if self._host else 0)
        while self._checks or (self._unsaved and time.monotonic() < deadline):
            time.sleep(_IDLE_SECONDS)
            self._tend()
        for desk in self._desks.values():
            if self._host and not desk.failure:
                self._outlive_host(desk, host_of(self._host))
            desk.close()
        return not self._unsaved

    def _read(self, timeout: float | None) -> list[Job]:
        return [read_frame(self._adapter, line) for line in self._intake.lines(timeout)]

    def _timeout(self) -> float | None:
        if self._checks or any(desk.written >= _TIDY_AFTER for desk in self._desks.values()):
            return _IDLE_SECONDS
        return RETRY_SECONDS if self._unsaved else None

    def _desk_for(self, job: Job) -> Desk | None:
        payload = job.frame.payload
        cwd = payload.get("cwd") if isinstance(payload, dict) else None
        if job.reply.error and not (isinstance(cwd, str) and os.path.isdir(cwd)):
            cwd = None
        project = self._project(cwd or ".")
        if project not in self._desks:
            # Unreadable input is no reason to start a ledger in a folder that is no project.
            if cwd is None and not (project.git_dir or project.config_path.exists()):
                return None
            self._desks[project] = Desk(project, self._adapter)
        return self._desks[project]

    def _tend(self, idle: bool = False) -> None:
        for future in [future for future in self._checks if future.done()]:
            desk, due = self._checks.pop(future)
            desk.later(partial(self._settle, due, future.result()))
        for desk in self._desks.values():
            desk.flush()
            while desk.due:
                due = desk.due.pop()
                check = (due.settings.check or "", desk.project.root, due.settings.timeout_seconds)
                self._checks[self._pool.submit(run_check, *check)] = desk, due
            if idle and desk.written >= _TIDY_AFTER:
                desk.tidy()
        was_unsaved, self._unsaved = self._unsaved, any(desk.failure for desk in self._desks.values())
        if not self._unsaved:
            if was_unsaved and self._host:
                self._say({"saved": self._last_id})
            while self._hand_backs:
                session, prompt = self._hand_backs.popitem()
                self._say({"session_id": session, "prompt": prompt})

    def _settle(self, due: stopcheck.Due, result: CheckResult, entry: Entry) -> None:
        if prompt := stopcheck.settle(entry, due._replace(long_lived=due.long_lived and self._open), result):
            self._hand_backs[due.session] = prompt

    def _outlive_host(self, desk: Desk, host: str | None) -> None:
        """A host that closes the pipe mid-turn is either reloading the plugin, or about to exit."""
        with suppress(LedgerError):
            with desk.journal.store.locked() as db:
                if all(turn.owner != host for turn in live.open_turns(db)):
                    return
            deadline = time.monotonic() + _HOST_EXIT_SECONDS
            while is_alive(host) and time.monotonic() < deadline:
                time.sleep(_IDLE_SECONDS)
            desk.later(reap)
            desk.flush()

    def _post(self, job: Job) -> None:
        """Tell a plugin that is watching its mailbox whether a call may simply go ahead."""
        reply = job.reply
        if self._mailbox and reply.decision and isinstance(reply.id, int):
            with suppress(OSError):  # The reply follows on the pipe in any case.
                os.pwrite(self._mailbox, pack("d", reply.id if reply.decision == "allow" else -reply.id), 0)

    def _say(self, *messages: Any) -> None:
        data = memoryview(b"".join(encode(message) + b"\n" for message in messages))
        with suppress(BrokenPipeError):  # The host has gone, but what it sent is still worth storing.
            while data:
                data = data[os.write(sys.stdout.fileno(), data) :]
