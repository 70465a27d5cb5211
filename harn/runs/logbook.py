"""A run's place in the ledger. A ledger that fails costs a warning, and never the run's result."""

import os
from collections.abc import Callable
from contextlib import closing
from typing import Any

from msgspec import to_builtins

from harn.adapters.profile import Profile
from harn.core import run_events as run
from harn.core import signals
from harn.core.errors import LedgerError
from harn.core.events import Event, now
from harn.core.result import Denial, Failure, RunError, SpawnResult
from harn.core.scrub import label
from harn.core.text import dollars
from harn.core.verdict import read_verdict
from harn.ledger import live, queries
from harn.ledger.journal import Journal
from harn.runs.lookup import ledger_of
from harn.system.owner import is_alive, owner_of
from harn.system.project import Project

_LOCK_SECONDS = 0.5
_RESULT_CONTENT = ("text", "data", "error", "files_changed", "denied", "check", "warnings")


class Logbook:
    """Writes one run, or one loop of runs. What the ledger refuses is offered again with the next write."""

    def __init__(
        self, project: Project, profile: Profile, capture: str, run_id: str, warn: Callable[[str], None]
    ) -> None:
        self.project, self.run_id = project, run_id
        self.session: str | None = None
        self.has_started = False
        self._profile, self._capture, self._warn = profile, capture, warn
        self._owner = owner_of(os.getpid())
        self._pending: list[Event | signals.Signal] = []
        self._since: int | None = None
        self._shared: dict[str, Any] = {"run_id": run_id}

    @property
    def is_open(self) -> bool:
        """Whether the start reached the ledger, where the recorder can see it."""
        return self._since is not None

    def started(self, facts: dict[str, Any], content: dict[str, Any], host_pid: int | None = None) -> None:
        """From here on the recorder treats the session as unattended, and as this process's."""
        self.has_started = True
        self._shared |= {name: facts[name] for name in ("parent_run_id", "role") if name in facts}
        facts = {
            "run_id": self.run_id,
            "owner": self._owner,
            "host": host_pid and owner_of(host_pid),
            **facts,
        }
        self._since = self.write(Event("run.started", now(), facts, content, self.session), patience=5)

    def completed(self, facts: dict[str, Any], content: dict[str, Any]) -> None:
        self.write(Event("run.completed", now(), self._shared | facts, content, self.session))

    def close_with(self, result: SpawnResult, failure: Failure | None) -> None:
        fields = to_builtins(result) | {"model": label(result.model)}
        content = {name: value for name in _RESULT_CONTENT if (value := fields.pop(name)) not in (None, [])}
        # A digest of a short prompt would give it away after it had been erased.
        content |= {"receipt": fields["receipt"]} if result.receipt else {}
        facts = {name: value for name, value in fields.items() if name not in ("answers", "receipt")}
        if self._shared.get("role") == "reviewer" and result.ok:
            facts["verdict"] = read_verdict(result.text or "") or "unclear"
        self.completed(facts | {"outcome": failure.outcome if failure else "succeeded"}, content)

    def write(self, item: Event | signals.Signal, patience: float = _LOCK_SECONDS) -> int | None:
        """The seq of the ledger's head afterwards, or None if the item has to wait."""
        behind = bool(self._pending)
        self._pending.append(item)
        if behind and isinstance(item, signals.Signal):
            return None  # A locked ledger must not slow the watch over the run's limits.
        journal = Journal(self.project, self._profile.id, self._profile.digest, patience=patience)
        try:
            with closing(journal), journal.entry(self._capture) as entry:
                for pending in self._pending:
                    if isinstance(pending, Event):
                        entry.append(pending)
                    else:
                        entry.record(pending, self._owner)
        except LedgerError as error:
            self._warn(f"This run may be missing from the ledger. {error.message}")
            return None
        self._pending.clear()
        return entry.head.seq

    def refuse_if_live(self, session: str) -> None:
        with ledger_of(self.project) as db:
            other = live.open_run(db, session, None)
            if (other and is_alive(other.owner)) or any(t.root == session for t in live.live_turns(db)):
                problem = f"Session {session} is being run by another process"
                raise RunError(
                    Failure("bad_request", problem, "Wait for it, or add --fork to go on in a copy.")
                )

    def last_turn(self) -> str | None:
        return next((event.turn for event in reversed(self._events("turn.started", tree=False))), None)

    def over_budget(self) -> Failure | None:
        for event in self._events("budget.exceeded"):
            facts = event.facts
            spent, limit = dollars(facts["spent_usd"]), dollars(facts["limit_usd"])
            problem = f"{spent} is spent, and budget.{facts['budget']} is {limit}"
            return Failure("budget", problem, "To go on, raise it in .harn/config.yaml")
        return None

    def denials(self) -> list[Denial]:
        """The host shows a call that harn denied as one that failed, so only the ledger can tell."""
        found = []
        with ledger_of(self.project) as db:
            for done in self._events("tool.completed", outcome="denied"):
                asked = queries.opening(db, "tool.requested", done.session, done.call, done.seq)
                said = asked.payload if asked else {}
                rule = said.get("rule") if said.get("decision") != "allow" else None
                reason = said.get("reason") or done.content.get("error")
                call = (str(done.session), str(done.call), done.facts["tool"], said.get("input"))
                found.append(Denial(*call, rule, reason))
        return found

    def _events(self, kind: str, tree: bool = True, outcome: str | None = None) -> list[Any]:
        if self.session is not None and self._since is not None:
            with ledger_of(self.project) as db:
                sessions = queries.tree(db, self.session) if tree else [self.session]
                return list(
                    queries.events(db, sessions=sessions, types=[kind], outcome=outcome, after=self._since)
                )
        return []


class StandIn:
    """Records sessions, turns and usage where no plugin does: in a sealed run, or a project not wired."""

    def __init__(self, book: Logbook, cwd: str, host_version: str) -> None:
        self._book, self._cwd, self._host_version = book, cwd, host_version
        self._working: dict[str, None] = {}

    def begin(
        self, session: str, title: str | None, parent: str | None, forked_from: str | None = None
    ) -> None:
        facts = {"parent_session_id": parent, "forked_from": forked_from, "host_version": self._host_version}
        self._record(signals.SessionStart, session, title=title, **facts)

    def prompt(self, session: str, text: str) -> None:
        self._working[session] = None
        self._record(signals.Prompt, session, prompt=text)

    def see(self, event: run.RunEvent) -> None:
        session = str(event.session_id)
        match event:
            case run.SessionStarted(parent_id=str(parent)):
                self.begin(session, event.title, parent)
            case run.StepStarted() if session not in self._working:
                self._working[session] = None
                self._record(signals.TurnStart, session)
            case run.StepEnded():
                spent = {"cost_usd": event.cost_usd, "tokens": event.tokens, "model": event.model}
                self._record(signals.Usage, session, message_id=event.message_id, **spent)
            case run.TurnEnded() if session != self._book.session:
                self._working.pop(session, None)
                self._record(signals.Stop, session, outcome=event.outcome)

    def end(self, answer: str | None, failure: Failure | None) -> None:
        outcome, error = (failure.outcome, failure.message) if failure else ("succeeded", None)
        for session in reversed(self._working):
            if session == self._book.session:
                self._record(signals.Stop, session, outcome=outcome, answer=answer, error=error)
            else:
                self._record(signals.Stop, session, outcome="interrupted")
        self._working.clear()

    def _record(self, kind: type[signals.Signal], session: str, **fields: Any) -> None:
        self._book.write(kind(session_id=session, cwd=self._cwd, **fields))
