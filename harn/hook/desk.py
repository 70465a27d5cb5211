"""Where one project's jobs wait for its ledger. If it fails, they keep their order until it is back."""

import os
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from time import monotonic

from msgspec.structs import replace

from harn.adapters.base import Adapter
from harn.core.errors import LedgerError
from harn.core.events import Event, now
from harn.hook import stopcheck
from harn.hook.pipeline import Pipeline, is_fresh
from harn.hook.protocol import Frame, Job, Reply, is_rehearsed_by, unreadable
from harn.ledger.anchor import note_missed
from harn.ledger.journal import Entry, Journal
from harn.ledger.store import CorruptLedgerError
from harn.system.owner import owner_of
from harn.system.project import Project

MAX_WAITING_BYTES = 256 << 20
RETRY_SECONDS = 0.5
_PATIENCE = 2.0

host_of = lru_cache(maxsize=8)(owner_of)


class _RehearsedError(Exception):
    """Ends a rehearsal's transaction without a commit."""


class Desk:
    def __init__(self, project: Project, adapter: Adapter) -> None:
        self.project = project
        self.pipeline = Pipeline(project, adapter)
        self.journal = Journal(project, adapter.profile.id, adapter.profile.digest, patience=_PATIENCE)
        self.failure: str | None = None
        self.due: list[stopcheck.Due] = []
        self.written = 0  # Transactions since the last checkpoint.
        self._waiting: deque[Job] = deque()
        self._chores: list[Callable[[Entry], None]] = []
        self._bytes = self._dropped = 0
        self._retry_at = 0.0
        self._parent = os.getppid()

    def take(self, jobs: list[Job]) -> None:
        """Decide these jobs and try to store them. Their replies are final when this returns."""
        if diagnostic := self.pipeline.refresh():
            self._waiting.append(Job(Frame(""), diagnostic, Reply()))
        for job in jobs:
            try:
                self.pipeline.screen(job)
            except Exception as error:
                _spoil(job, error)
            self._waiting.append(job)
            self._bytes += job.size
        self.flush()
        for job in jobs:
            job.answered, job.reply.unsaved = True, self.failure
        while self._bytes > MAX_WAITING_BYTES:
            self._bytes -= self._waiting.popleft().size
            self._dropped += 1

    def rehearse(self, job: Job, read_next: Callable[[], list[Job]]) -> list[Job]:
        """Take a job through the pipeline, and return the jobs that came meanwhile.

        If the first of them is the very same call, the work is committed as its own. Otherwise it is rolled
        back, and whatever went wrong is left for the real call to report.
        """
        guard, arrived = self.pipeline.guard, list[Job]()
        with suppress(Exception):
            guard.refresh()
            if self.failure or guard.error:
                return arrived
            self.pipeline.screen(job)
            with self.journal.entry(guard.config.capture) as entry:
                self._apply(entry, job)
                arrived = read_next() if job.frame.rehearsal == "exact" else []
                if not (arrived and is_rehearsed_by(real := arrived[0], job) and is_fresh(entry, real.frame)):
                    raise _RehearsedError
            real.reply, real.stored = replace(job.reply, id=real.frame.id), True
            self.written += 1
        return arrived

    def later(self, chore: Callable[[Entry], None]) -> None:
        """Run `chore` in the next transaction, after the jobs that are waiting."""
        self._chores.append(chore)

    def flush(self) -> None:
        if monotonic() < self._retry_at or not (self._waiting or self._chores):
            return
        try:
            try:
                self._write()
            except CorruptLedgerError:
                self._write()  # The journal has set the file aside.
        except LedgerError as error:
            if self.failure is None:
                print(f"harn: {error}", file=sys.stderr)
            # While it lasts, an agent must not wait for the lock at every call.
            self.journal.store.wait_at_most(0)
            self.journal.close()  # A file that was read-only when opened stays so until it is opened again.
            self.failure, self._retry_at = error.message, monotonic() + RETRY_SECONDS
            return
        if self.failure:
            self.journal.store.wait_at_most(_PATIENCE)
        self._waiting.clear()
        self._chores.clear()
        self.failure, self._bytes, self._dropped = None, 0, 0
        self.written += 1

    def tidy(self) -> None:
        """Do the ledger's housekeeping, at a moment when no call is waiting."""
        self.written = 0
        with suppress(LedgerError):
            self.journal.store.checkpoint()

    def close(self) -> None:
        if lost := len(self._waiting) + self._dropped:
            with suppress(OSError):
                note_missed(self.project, lost)
        self.journal.close()

    def _apply(self, entry: Entry, job: Job) -> stopcheck.Due | None:
        return self.pipeline.apply(entry, job, host_of(job.frame.pid or self._parent))

    def _write(self) -> None:
        while True:
            job = None
            try:
                with self.journal.entry(self.pipeline.guard.config.capture) as entry:
                    if self._dropped:
                        facts = {"reason": "ledger_unwritable", "frames": self._dropped}
                        entry.append(Event("ledger.gap", now(), facts))
                    due = []
                    for job in self._waiting:
                        due.append(self._apply(entry, job))
                    job = None
                    for chore in self._chores:
                        chore(entry)
            except LedgerError:
                raise
            except Exception as error:
                if job is None or isinstance(job.item, Event):
                    raise
                _spoil(job, error)
            else:
                self.due += filter(None, due)
                return


def _spoil(job: Job, error: Exception) -> None:
    """A frame that harn trips over would be sent to every new recorder, so a diagnostic takes its place."""
    problem = f"harn failed on a {job.frame.hook} hook with {type(error).__name__}. Please report this."
    stand_in = unreadable(job.frame, problem, job.size, "internal_error")
    job.item, job.reply = stand_in.item, stand_in.reply
