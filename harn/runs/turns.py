"""The turns of one run: its prompt, then whatever a schema or a failing check sends back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from harn.adapters.base import Adapter
from harn.adapters.running import Connection, Conversation, Turn
from harn.core import run_events
from harn.core.redact import redact, redact_value
from harn.core.request import SpawnRequest
from harn.core.result import Check, Denial, Failure, Receipt, RunError, SpawnResult
from harn.core.scrub import label
from harn.core.text import count
from harn.core.usage import Total
from harn.runs import lookup
from harn.runs.logbook import Logbook, StandIn
from harn.runs.watch import Watch
from harn.system.check import run_check
from harn.system.config import load_config
from harn.system.process import Brood
from harn.system.project import Project

_SWITCHES = ("auto", "read_only", "sealed", "fork", "timeout", "max_cost", "max_steps", "attempts")
_CHECK_CHARACTERS = 4000
_UNGUARDED = Failure(
    "host_error",
    "The ledger cannot be written, so --auto would approve what the guard's rules ask about",
    "Leave out --auto, or find the fault with: harn doctor",
)
_TAKEN_OVER = Failure(
    "host_error",
    "The agent's background service started during the run and ran the session too, so steps may be doubled",
    "Look over what it did. Start the service before a run, or wire the project with: harn init",
)


class Turns:
    def __init__(
        self, request: SpawnRequest, run_id: str, adapter: Adapter, project: Project, watch: Watch
    ) -> None:
        config = load_config(project)
        self.book = Logbook(project, adapter.profile, config.capture, run_id, watch.warn)
        self.request = replace(request, resume=request.resume and lookup.resolve(project, request.resume))
        self._adapter, self._project, self._watch = adapter, project, watch
        self._recorded = not request.sealed and adapter.installer().is_wired(project)
        self._stop = (
            replace(config.stop, check=request.check, mode="enforce") if request.check else config.stop
        )
        self._schema = None
        if request.schema is not None:
            from harn.runs.schema import Schema

            self._schema = Schema(request.schema)
        self._stand_in: StandIn | None = None
        self._answers: list[str] = []
        self._partial: str | None = None
        self._data: Any = None
        self._check: Check | None = None
        self._receipt: Receipt | None = None

    def plan(self) -> dict[str, Any]:
        request = self.request
        checked = self._stop.check and (request.check or not (request.sealed or request.read_only))
        return {
            "adapter": self._adapter.profile.id,
            "cwd": str(request.cwd),
            "model": request.named_model,
            "resume": request.resume,
            **{name: getattr(request, name) for name in _SWITCHES},
            "max_output": request.output_limit,
            "check": self._stop.check if checked else None,
            "tool_calls_recorded": self._recorded,
            "prompt": self._schema.ask(request.prompt) if self._schema else request.prompt,
        }

    def converse(self, connection: Connection) -> None:
        """Returns if the run succeeded, and raises RunError if not."""
        request, watch = self.request, self._watch
        if request.resume and not request.fork:
            self.book.refuse_if_live(request.resume)
        with connection.open(request, watch.heed) as conversation:
            self._begin(connection, conversation)
            prompt: str | None = self._schema.ask(request.prompt) if self._schema else request.prompt
            attempts = request.attempts
            rounds = self._stop.max_rounds if request.hand_back and not request.read_only else 0
            while prompt is not None:
                problem = self._attempt(conversation, prompt)
                if problem and self._schema:
                    attempts -= 1
                    if attempts <= 0:
                        raise RunError(
                            Failure("invalid_output", problem, "Raise --attempts, or try another model.")
                        )
                    prompt = self._schema.ask_again(problem)
                else:
                    prompt, rounds = self._run_check(rounds), rounds - 1

    def conclude(self, failure: Failure | None) -> SpawnResult:
        """Make the result, and record it."""
        tally, book = self._watch.tally, self.book
        if not book.has_started:
            self._record_start(None)
        receipt = None if failure else self._receipt
        result = SpawnResult(
            ok=failure is None,
            text=self._answers[-1] if self._answers else self._partial,
            data=self._data,
            session_id=book.session,
            run_id=book.run_id,
            model=tally.model,
            cost_usd=tally.cost_usd,
            tokens=tally.tokens,
            duration_ms=round(self._watch.elapsed * 1000),
            files_changed=tally.files_changed,
            denied=self._denied(),
            error=str(failure) if failure else None,
            error_class=failure.error_class if failure else None,
            steps=len(tally.steps),
            answers=self._answers,
            check=self._check,
            receipt=receipt
            and msgspec.structs.replace(receipt, tokens=tally.tokens, cost_usd=tally.cost_usd),
            warnings=list(self._watch.warnings),
        )
        book.close_with(result, failure)
        return result

    def _begin(self, connection: Connection, conversation: Conversation) -> None:
        request, watch, session = self.request, self._watch, conversation.session_id
        self.book.session = session
        watch.begin(session)
        self._record_start(connection)
        if request.auto and self._recorded and not self.book.is_open:
            raise RunError(_UNGUARDED)
        watch.see(run_events.SessionStarted(session, None, conversation.title))
        if conversation.forked_from and not request.fork:
            watch.warn(
                f"{conversation.forked_from} began in another folder, so it goes on here as {session}."
            )
        if request.resume and (
            lost := lookup.turns_beyond(self._project, request.resume, conversation.history)
        ):
            watch.warn(
                f"This host's history lacks {count(lost, 'turn')} of the session, so the model does too."
                " A turn is lost when it is reverted, or was run on another major version of the host."
            )
        if not self._recorded:
            self._stand_in = StandIn(self.book, str(request.cwd), connection.version)
            self._stand_in.begin(session, conversation.title, None, conversation.forked_from)
            watch.listeners.insert(0, self._stand_in.see)
            if not request.sealed:
                wire = f"harn init --adapter {self._adapter.profile.id}"
                watch.warn(f"Tool calls are not being recorded or guarded. To wire this project, run: {wire}")

    def _record_start(self, connection: Connection | None) -> None:
        request = self.request
        facts = {name: getattr(request, name) for name in _SWITCHES}
        facts |= {"model": label(request.named_model), "agent": label(request.agent)}
        facts |= {"host_version": connection and label(connection.version)}
        if request.parent_run_id:
            facts |= {"parent_run_id": request.parent_run_id, "role": label(request.role)}
            facts |= {"round": request.round}
        content = {
            name: getattr(request, name) for name in ("prompt", "title", "cwd", "files", "resume", "check")
        }
        content["outputs"] = self._watch.tally.outputs
        self.book.started(
            facts, {k: v for k, v in content.items() if v}, connection.pid if connection else None
        )

    def _attempt(self, conversation: Conversation, prompt: str) -> str | None:
        """One turn, charged to the shared budget. Returns how its answer misses the schema, if it does."""
        request, watch, tally = self.request, self._watch, self._watch.tally
        watch.heed()
        watch.hold(going_on=True)
        before, share, succeeded = tally.total, 0.0, False
        if request.budget:
            if request.budget.usd is not None and request.max_cost:
                share = request.max_cost / request.attempts
                watch.cost_limit = min(before.cost_usd + share, request.max_cost)
            request.budget.reserve(share)
        try:
            turn = self._turn(conversation, prompt, before)
            if failure := self.book.over_budget() or turn.failure:
                raise RunError(failure)
            watch.hold(going_on=False)
            self._receipt, problem = turn.receipt, None
            if self._schema:
                data, problem = self._schema.read(turn.text or "")
                self._data = self._data if problem else data
            succeeded = problem is None
            return problem
        finally:
            watch.cost_limit = request.max_cost
            if request.budget:
                cost = tally.total.cost_usd - before.cost_usd
                request.budget.settle(share, cost if tally.priced else None, succeeded)

    def _turn(self, conversation: Conversation, prompt: str, before: Total) -> Turn:
        watch, turn = self._watch, Turn(None, Failure("cancelled", "The run was stopped"), None)
        if self._stand_in:
            self._stand_in.prompt(conversation.session_id, prompt)
        try:
            turn = conversation.turn(prompt, watch)
            if turn.taken_over and not self._recorded:  # Only the plugin can stop the second host.
                turn = turn._replace(failure=_TAKEN_OVER)
        finally:
            if self._stand_in:
                self._stand_in.end(turn.text, turn.failure)
            else:
                lookup.await_recorder(self._project, conversation.session_id, 0.4 if turn.failure else 5)
        if turn.spent:  # The host's record replaces what the events added up to.
            watch.tally.total = before
            watch.tally.spend(turn.spent.cost_usd, turn.spent.tokens)
        if turn.text and turn.failure and turn.failure.error_class == "incomplete":
            self._partial = turn.text
        elif turn.text:
            self._answers.append(turn.text)
        if turn.failure and watch.tally.is_short and watch.tally.tokens:
            watch.warn("The cost and tokens leave out a step that was stopped before the host counted it.")
        if self._recorded and watch.tally.steps and self.book.last_turn() is None:
            watch.warn("harn's plugin recorded nothing of this run. To see why, run: harn doctor")
        return turn

    def _run_check(self, rounds_left: int) -> str | None:
        """Returns the prompt that hands a failure back to the agent, if it is to have one."""
        request, watch, stop = self.request, self._watch, self._stop
        if stop.check is None or not (request.check or watch.tally.files_changed != []):
            return None
        folder, brood = Path(request.cwd) if request.check else self._project.root, Brood()
        seconds = min(stop.timeout_seconds, watch.time_left)
        try:
            result = run_check(stop.check, folder, seconds, watch.cancel, {**request.env, **brood.mark})
        finally:
            brood.end()
        cut_short = result.outcome != "succeeded" and (watch.cancel.is_set() or watch.time_left <= 0)
        enforced = result.outcome != "succeeded" and stop.mode == "enforce"
        hand_back = enforced and rounds_left > 0 and not cut_short
        self.book.write(result.event(self.book.session, self.book.last_turn(), hand_back))
        tail = redact(result.output)[-_CHECK_CHARACTERS:]
        self._check = Check(stop.check, result.outcome, result.exit_code, tail)
        watch.see(run_events.Checked(self.book.session, self._check))
        if cut_short:
            watch.heed()
        if hand_back:
            return self._schema.ask(result.feedback()) if self._schema else result.feedback()
        if enforced:
            how = "timed out" if result.exit_code is None else f"fails with exit code {result.exit_code}"
            fix = "Run it to see why, then go on with --resume, or raise stop.max_rounds in .harn/config.yaml"
            raise RunError(
                Failure(
                    "check_failed", f"The check `{stop.check}` {how}", fix if self.request.hand_back else None
                )
            )
        return None

    def _denied(self) -> list[Denial]:
        seen = (msgspec.structs.replace(d, input=redact_value(d.input)) for d in self._watch.tally.denied)
        return list({(d.session_id, d.call_id): d for d in (*seen, *self.book.denials())}.values())
