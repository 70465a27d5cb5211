"""`harn.loop`: one agent writes and others review, until they pass its work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from harn.adapters.registry import DEFAULT, get_adapter
from harn.adapters.running import Connection
from harn.core import run_events
from harn.core.errors import UsageError
from harn.core.loop import LoopRequest, LoopResult, LoopStep, Role
from harn.core.redact import redact
from harn.core.request import SpawnRequest
from harn.core.result import Failure, RunError, SpawnResult
from harn.core.scrub import label
from harn.core.text import count, one_line
from harn.core.verdict import read_verdict
from harn.runs import briefs, spawn
from harn.runs.crew import Crew, OnEvent
from harn.runs.logbook import Logbook
from harn.system import copies
from harn.system.changes import Changes, changes_from_now, worktree_of
from harn.system.config import load_config
from harn.system.project import find_project

# The failures that another round can mend. Any other halts the loop.
_MENDABLE = {"implementer": "check_failed", "reviewer": "incomplete"}
_CANNOT_RUN = (126, 127)  # The shell's exit codes for a command that is not executable, or not found.
_LAST_DIFF_SECONDS = 1


def loop(
    request: LoopRequest, on_event: OnEvent | None = None, cancel: threading.Event | None = None
) -> LoopResult:
    """Run a loop to its end. A failure is a result; only a wrong request raises.

    `on_event` is given each event and the name of its role, one at a time, from any thread.
    """
    running = _Loop(request, on_event or (lambda event, name: None), cancel or threading.Event())
    running.begin()
    try:
        running.perform()
    except RunError as error:
        return running.finish(error.failure)
    except BaseException as error:
        running.finish(Failure("cancelled", f"The loop was ended by {type(error).__name__}"))
        raise
    return running.finish(None)


def plan(request: LoopRequest) -> dict[str, Any]:
    """What a loop would do. It starts no server and writes nothing."""
    lead = spawn.plan(_Loop(request, lambda event, name: None, threading.Event()).lead)
    runs = [request.as_run(role, model) for role, model in request.cast]
    return {
        **{name: lead[name] for name in ("adapter", "host", "host_version", "cwd", "check")},
        **{name: getattr(request, name) for name in ("rounds", "max_cost", "timeout", "auto")},
        "tool_calls_recorded": lead["tool_calls_recorded"],
        "task": request.task,
        "steps": [{"role": r.role, "model": r.named_model, "read_only": r.read_only} for r in runs],
    }


class _Loop:
    def __init__(self, request: LoopRequest, on_event: OnEvent, cancel: threading.Event) -> None:
        self.lead = spawn.settled(request.as_run("implementer", request.implementer))
        # The crew keeps the deadline. Each step keeps `max_cost`, which refuses a model with no price.
        self._request = replace(request, cwd=self.lead.cwd, timeout=None)
        self._adapter = get_adapter(request.adapter or DEFAULT)
        self._project = find_project(str(self.lead.cwd))
        if (worktree := worktree_of(Path(self.lead.cwd))) is None:
            raise UsageError(
                f"{self.lead.cwd} is not in a git repository, so a loop has no diff to review",
                "Make it one with: git init",
            )
        self._worktree = worktree
        self._crew = Crew(request.max_cost, request.timeout, on_event, cancel)
        capture = load_config(self._project).capture
        self._book = Logbook(self._project, self._adapter.profile, capture, spawn.new_run_id(), self._warn)
        self._steps: list[LoopStep] = []
        self._round = 0
        self._session: str | None = None
        self._files: list[str] | None = None

    def begin(self) -> None:
        request = self._request
        facts = {"kind": "loop", "max_rounds": request.rounds, "max_cost": request.max_cost}
        cast = [{"role": role, "model": label(model)} for role, model in request.cast]
        content = {"prompt": request.task, "cwd": request.cwd, "check": request.check}
        self._book.started(facts | {"cast": cast}, {name: text for name, text in content.items() if text})

    def perform(self) -> None:
        """Returns if the work passed, and raises RunError if not."""
        request, heed = self._request, self._crew.heed
        with (
            changes_from_now(self._worktree, request.env, heed, self._warn) as changes,
            self._sparing_earlier_work(changes),
            self._adapter.runner().start(self.lead, heed, lambda: None) as connection,
        ):
            # A reviewer's mistyped model must not come to light after the implementer has been paid.
            for role, model in dict.fromkeys(request.cast):
                connection.check(request.as_run(role, model), heed)
            try:
                self._rounds(connection, changes)
            finally:
                if self._files is None:
                    self._note_leftovers(changes)

    def finish(self, failure: Failure | None) -> LoopResult:
        costs = [step.result.cost_usd for step in self._steps if step.result.steps]
        known = [cost for cost in costs if cost is not None]
        cost = round(sum(known), 10) if known and known == costs else None
        error_class, error = (failure.error_class, str(failure)) if failure else (None, None)
        facts: dict[str, Any] = {
            "ok": failure is None,
            "rounds": self._round,
            "cost_usd": cost,
            "duration_ms": round(self._crew.elapsed * 1000),
            "error_class": error_class,
        }
        content: dict[str, Any] = {"error": error, "files_changed": self._files}
        self._book.completed(
            facts | {"kind": "loop", "outcome": failure.outcome if failure else "succeeded"},
            {name: value for name, value in content.items() if value},
        )
        return LoopResult(
            run_id=self._book.run_id,
            session_id=self._session,
            steps=self._steps,
            warnings=self._crew.warnings,
            **facts,
            **content,
        )

    @contextmanager
    def _sparing_earlier_work(self, changes: Changes) -> Iterator[None]:
        """Leave this once the host has ended, so that nothing is still writing."""
        try:
            yield
        finally:
            try:
                back = set(changes.rescue(lambda: copies.new_folder(self._project, "loop")))
                self._files = self._files and [path for path in self._files if path not in back]
            except (RunError, OSError) as error:
                self._warn(f"Your earlier uncommitted work could not be checked or put back: {error}")

    def _rounds(self, connection: Connection, changes: Changes) -> None:
        request, design = self._request, None
        self._round, self._files = 1, []
        if request.designer:
            asked = {"designer": self._step("designer", request.designer, briefs.design(request.task))}
            design = self._work(connection, "designer", asked)[0].result.text
        prompt = briefs.implement(request.task, design, request.check)
        reviews: list[LoopStep] = []
        while True:
            work = self._implement(connection, prompt)
            diff = changes.diff(self._crew.heed)
            self._files = [file.path for file in diff.files]
            if work.check and work.error_class == "check_failed":
                if work.check.exit_code in _CANNOT_RUN:
                    problem = (
                        f"The check `{work.check.command}` cannot run: {one_line(work.check.output, 200)}"
                    )
                    raise RunError(
                        Failure("check_failed", problem, "Correct the command. The work is in the tree.")
                    )
                prompt = briefs.fix_check(work.check)
                unmet = Failure("check_failed", f"the check `{work.check.command}` still fails")
            else:
                earlier = [step.result.text for step in reviews] or [None] * len(request.reviewers)
                reviews = self._review(connection, [briefs.review(request.task, diff, e) for e in earlier])
                if not (against := sum(step.verdict != "PASS" for step in reviews)):
                    break
                prompt = briefs.fix_findings(reviews)
                unmet = Failure("incomplete", f"{count(against, 'reviewer')} did not pass the change")
            if self._round == request.rounds:
                problem = f"Out of rounds: after {count(self._round, 'round')}, {unmet.message}"
                fix = f"The work is in the tree. Go on with: harn run --resume {self._session} PROMPT"
                raise RunError(Failure(unmet.error_class, problem, fix))
            self._round += 1
        if not (reviews or work.check):
            self._warn("Nothing judged the work: no reviewer or check ran. Add --reviewer or --check.")
        if not (diff.files or diff.missing):
            self._warn("The loop changed no file.")

    def _note_leftovers(self, changes: Changes) -> None:
        """Say what a halted implementer changed, unless finding out would hold up the halt."""
        deadline = self._crew.elapsed + _LAST_DIFF_SECONDS

        def heed() -> None:
            if self._crew.elapsed > deadline:
                raise TimeoutError

        with suppress(TimeoutError, RunError):
            self._files = [file.path for file in changes.diff(heed).files]

    def _implement(self, connection: Connection, prompt: str) -> SpawnResult:
        step = self._step("implementer", self._request.implementer, prompt)
        if self._session:
            step = replace(step, resume=self._session, title=None)
        return self._work(connection, "implementer", {"implementer": step})[0].result

    def _review(self, connection: Connection, prompts: list[str]) -> list[LoopStep]:
        asked = {
            f"reviewer {number}": self._step("reviewer", model, prompts[number - 1])
            for number, model in enumerate(self._request.reviewers, 1)
        }
        return self._work(connection, "reviewer", asked) if asked else []

    def _step(self, role: Role, model: str | None, prompt: str) -> SpawnRequest:
        title = f"{role.capitalize()}: {one_line(redact(self._request.task), 50)}"
        step = self._request.as_run(role, model)
        return replace(step, prompt=prompt, title=title, parent_run_id=self._book.run_id, round=self._round)

    def _work(self, connection: Connection, role: Role, asked: dict[str, SpawnRequest]) -> list[LoopStep]:
        """These steps, all at once. They are kept for the result even if the loop halts."""
        done: dict[str, LoopStep] = {}

        def ended(name: str, result: SpawnResult) -> None:
            verdict = read_verdict(result.text or "") if role == "reviewer" and result.ok else None
            done[name] = LoopStep(role, self._round, verdict, result)
            if role == "implementer":
                self._session = result.session_id or self._session
                self._files = None  # Unknown until the next diff.
            if result.error_class not in (None, _MENDABLE.get(role)):
                self._crew.halt(Failure(result.error_class or "host_error", f"{name}: {result.error}"))
            self._crew.tell(run_events.RoleEnded(result.session_id, done[name]), name)

        try:
            self._crew.work(connection, asked, ended)
        finally:
            self._steps += [done[name] for name in asked if name in done]
        self._crew.heed()
        return [done[name] for name in asked]

    def _warn(self, message: str) -> None:
        self._crew.tell(run_events.Notice(None, message))
