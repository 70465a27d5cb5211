"""One project's pipeline: guard, record and answer. The resident and the one-shot hook both run it."""

from harn.adapters.base import Adapter
from harn.core import signals
from harn.core.action import Action, Verdict
from harn.core.events import Event, now
from harn.core.redact import redact
from harn.core.state import SessionState
from harn.hook import context, govern, stopcheck
from harn.hook.guard import Guard
from harn.hook.protocol import Frame, Job
from harn.ledger import live
from harn.ledger.journal import Entry
from harn.system.project import Project

# Before each of these a session is about to spend, or just has.
_HALTING = (signals.Prompt, signals.ContextRequest, signals.Usage)


class Pipeline:
    def __init__(self, project: Project, adapter: Adapter) -> None:
        self.project = project
        self.guard = Guard(project, adapter)
        self._reported: str | None = None

    def refresh(self) -> Event | None:
        """Take up the config as it is now. Returns a diagnostic the first time that it is found broken."""
        self.guard.refresh()
        problem = redact(str(self.guard.error)) if self.guard.error else None
        fresh, self._reported = problem != self._reported, problem
        return (
            Event("diagnostic", now(), {"code": "bad_config", "message": problem})
            if fresh and problem
            else None
        )

    def warm_up(self) -> None:
        """Load the shell parser and the rules while the model thinks, and not while a call waits."""
        self.guard.decide(Action(tool="shell", cwd=str(self.project.root), command="git diff 'a' >b | cat"))

    def screen(self, job: Job) -> None:
        """Put a call to the rules."""
        signal, applied = job.item, job.frame.applied
        if not isinstance(signal, signals.ToolStart) or signal.action is None or signal.by_user:
            return
        verdict, signal.touched = self.guard.decide(signal.action)
        if applied is None:
            _decide(job, signal, verdict)
        elif applied.decision:
            signal.verdict = Verdict(applied.decision, applied.rule, applied.reason)

    def apply(self, entry: Entry, job: Job, host: str | None) -> stopcheck.Due | None:
        """Govern and record one job. A repeat is answered again, but not recorded again."""
        signal, frame, config = job.item, job.frame, self.guard.config
        fresh = is_fresh(entry, frame)
        if isinstance(signal, Event):
            if fresh:
                entry.append(signal)
            return None
        state = entry.state(signal.session_id)
        run = live.open_run(entry.db, state.root, host)
        if govern.is_intruder(run, host):
            job.reply.stop = ""  # The session is not this host's to write in, even to say why.
            if isinstance(signal, signals.ToolStart):
                _decide(job, signal, govern.TAKEN)
            return None
        run = self._before(entry, job, state, run)
        events = [] if not fresh or isinstance(signal, signals.ContextRequest) else entry.record(signal, host)
        if isinstance(signal, _HALTING) and (halt := govern.halt(entry, state, run, config.budget)):
            job.reply.stop = halt.reason
        if isinstance(signal, signals.Prompt | signals.ContextRequest):
            job.reply.context = context.for_turn(entry.db, state, config, entry.journal.places.root)
        due = stopcheck.due_after(entry, events, config.stop, frame.long_lived)
        return None if run else due  # A run makes its own check, so that it can wait for the result.

    def _before(
        self, entry: Entry, job: Job, state: SessionState, run: live.OpenRun | None
    ) -> live.OpenRun | None:
        signal, config = job.item, self.guard.config
        if isinstance(signal, signals.ToolStart):
            if signal.verdict and signal.verdict.decision != "deny":
                self._tighten(entry, job, signal, signal.verdict, run)
        elif isinstance(signal, signals.Prompt):
            state.check_rounds, state.over_budget = 0, False
            return govern.release_orphan(entry, run, state.root) if state.id == state.root else run
        elif isinstance(signal, signals.Usage):
            govern.warn_if_blind(entry, state, signal, config.budget)
            if run and signal.files:
                signal.files = govern.without_outputs(entry, state, signal.files)
        elif isinstance(signal, signals.SessionStart):
            reap(entry)
            if not state.turns:
                job.reply.context = context.introduction(state.id, config)
        return run

    def _tighten(
        self, entry: Entry, job: Job, signal: signals.ToolStart, verdict: Verdict, run: live.OpenRun | None
    ) -> None:
        state = entry.state(signal.session_id)
        if not job.answered:
            if halt := govern.halt(entry, state, run, self.guard.config.budget):
                job.reply.stop = halt.reason
            verdict = halt or govern.conflict(entry, state, signal.touched) or verdict
            if verdict.decision == "ask" and run:
                verdict = govern.unattended(verdict)
            _decide(job, signal, verdict)
        if verdict.decision != "deny" and signal.action and signal.action.writes and signal.touched:
            govern.claim(entry, state, signal.touched.writes)


def is_fresh(entry: Entry, frame: Frame) -> bool:
    """Move the sender's cursor on to this frame. False if it is stored already."""
    return not (frame.instance and isinstance(frame.id, int)) or entry.advance(frame.instance, frame.id)


def reap(entry: Entry) -> None:
    """Close the turns that hosts left open when they died."""
    for turn in live.open_turns(entry.db):
        entry.abandon(entry.state(turn.session))


def _decide(job: Job, signal: signals.ToolStart, verdict: Verdict) -> None:
    signal.verdict = verdict
    job.reply.decision, job.reply.rule = verdict.decision, verdict.rule
    job.reply.reason = verdict.reason and redact(verdict.reason)
