"""One live session: send to it, steer it, answer it, read it and take it back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast, get_args
from warnings import warn

from harn.adapters.controlling import Place
from harn.core.control import (
    Decision,
    Entry,
    Origin,
    Revert,
    StateError,
    plan_revert,
    write_cursor,
)
from harn.core.errors import UsageError
from harn.core.request import SpawnRequest, StrPath
from harn.core.run_events import Question, Waiting
from harn.core.text import count, one_line
from harn.runs import lookup
from harn.runs.following import Events, Turn
from harn.runs.handback import StopCheck
from harn.runs.logbook import Logbook
from harn.runs.spawn import new_run_id, settled
from harn.runs.watch import Tally
from harn.system import copies
from harn.system.changes import worktree_of
from harn.system.config import load_config
from harn.system.project import find_project

if TYPE_CHECKING:
    from harn.runs.server import Server


class Session:
    """Get one from a Server. Any thread may steer, answer or interrupt while another follows a turn."""

    def __init__(
        self, server: "Server", place: Place, origin: Origin, forked_from: str | None = None
    ) -> None:
        self.id, self.directory = place
        self.origin, self.forked_from = origin, forked_from
        self.project = find_project(place.directory)
        self._server, self._remote, self._place = server, server.remote, place
        self._turn: Turn | None = None
        if forked_from and server.adapter.installer().is_wired(self.project):
            # The plugin does not hear of a fork until its first turn.
            capture = load_config(self.project).capture
            book = Logbook(self.project, server.adapter.profile, capture, new_run_id(), warn)
            book.write(self._remote.start_of(place, forked_from), patience=5)

    @property
    def cursor(self) -> str:
        """Keep this to resume the session after a restart. It holds no secret."""
        return write_cursor(self._server.adapter.profile.id, self.id)

    @property
    def busy(self) -> bool:
        """Whether it has a turn going. Raises if that turn is in a process that this server cannot reach."""
        if self.id in self._remote.busy():
            return True
        if (pid := lookup.host_running(self.project, self.id)) not in (None, self._remote.pid):
            raise StateError(
                f"Session {self.id} is being run by another process ({pid})",
                "If that is a server, name it with --server URL. Otherwise use the client that started it.",
            )
        return False

    def send(
        self,
        prompt: str,
        *,
        model: str | None = None,
        agent: str | None = None,
        variant: str | None = None,
        files: Sequence[StrPath] = (),
    ) -> Turn:
        """Start a turn, and return at once. The model, agent and variant stay for later turns."""
        request = replace(self._request(prompt, files), model=model, agent=agent)
        self._need_idle("Steer it, interrupt it, or wait for its turn to end.")
        if self._turn:  # Its answer must be read, and its stop check over, before the next begins.
            self._turn.join()
        self._remote.withdraw_steers(self._place)
        adapter, stop, warnings = self._server.adapter, load_config(self.project).stop, []
        if not (wired := adapter.installer().is_wired(self.project)):
            wire = f"harn init --adapter {adapter.profile.id}"
            warnings.append(
                f"This session is not being recorded or guarded. To wire its project, run: {wire}"
            )
        check = StopCheck(self.project, self.id, stop, self._remote.busy) if wired and stop.check else None
        exchange = self._remote.send(self._place, request, variant)
        tally = Tally(str(self.project.root), self.directory)
        turn = Turn(exchange, self.id, tally, check, self._withdraw_steers, warnings)
        self._turn = turn
        self._server.keep(self, turn)
        return turn

    def steer(self, prompt: str, *, files: Sequence[StrPath] = ()) -> None:
        """Add to the running turn, which reads it after its current step. It never starts a turn."""
        request = self._request(prompt, files)
        if not (self.busy and self._remote.steer(self._place, request)):
            raise StateError(f"Session {self.id} has no turn running to steer", "Send it a prompt instead.")

    def interrupt(self) -> bool:
        """Stop the turn and its subagents. False if there was nothing to stop."""
        busy = self.busy
        stopped = self._remote.interrupt(self.id)
        if not self._turn or self._turn.done:  # A turn that is being followed says so when it drops one.
            self._withdraw_steers()
        return busy or stopped

    def events(self) -> Events:
        """Everything that happens in it from now on, whichever client causes it."""
        events = Events(self._remote.watch(self._place))
        self._server.keep(self, events)
        return events

    def pending(self) -> list[Waiting]:
        """The permissions and questions that it and its subagents wait for."""
        waits = self._remote.pending(self._place)
        return waits if waits or self.busy else []

    def waiting(self, wait_id: str) -> Waiting:
        """The one with this id. Raises if it is no longer pending."""
        found = [wait for wait in self.pending() if wait.id == wait_id]
        self._taken(wait_id, bool(found))
        return found[0]

    def answer(self, wait_id: str, *answers: str | Sequence[str]) -> None:
        """Give a permission `allow`, `always` or `deny`, or give each question its answer."""
        wait = self.waiting(wait_id)
        if wait.kind == "question":
            self._taken(wait_id, self._remote.answer(wait, _choices(wait.questions, answers)))
            return
        word = answers[0].strip().lower() if len(answers) == 1 and isinstance(answers[0], str) else None
        if word not in get_args(Decision):
            raise UsageError(f"{wait_id} asks to: {one_line(wait.text)}", "Answer allow, always or deny.")
        self._taken(wait_id, self._remote.decide(wait, cast(Decision, word), None))

    def deny(self, wait_id: str, message: str | None = None) -> None:
        """Refuse a permission, or decline a question. The agent is told `message`, and its turn goes on."""
        self._taken(wait_id, self._remote.decide(self.waiting(wait_id), "deny", message))

    def thread(self) -> list[Entry]:
        """Its messages, oldest first, as the host has them: not redacted."""
        return self._remote.thread(self._place)

    def plan_revert(self, turns: int = 1) -> Revert:
        """What taking back the last turns would change. This changes nothing."""
        self._need_idle("Interrupt it, or wait for its turn to end.")
        thread = self.thread()
        if not isinstance(turns, int):
            raise UsageError(f"turns is a whole number, not {type(turns).__name__}")
        if not 0 < turns <= (had := thread[-1].turn if thread else 0):
            raise UsageError(f"Session {self.id} has {count(had, 'turn')}, so {turns} cannot be reverted")
        return plan_revert(self.id, thread, turns, partial(self._remote.added, self._place))

    def revert(self, plan: Revert) -> Path | None:
        """Remove the plan's turns, and put its files back. Returns where copies of them are kept, if any."""
        if not isinstance(plan, Revert):
            raise UsageError(
                f"revert takes a plan, not {type(plan).__name__}", "Get one from plan_revert(turns)."
            )
        try:
            holds = plan == self.plan_revert(len(plan.prompts))
        except UsageError:
            holds = False
        if not holds:
            raise StateError(f"Session {self.id} has changed since the revert was planned", "Plan it again.")
        # The host deletes a file that its snapshot passed over, as if the turn had made it.
        root = worktree_of(Path(self.directory).resolve()) or self.project.root
        kept = copies.keep(self.project, root, plan.files or (), "revert")
        self._remote.revert(self._place, plan.first_id)
        return kept

    def fork(self, *, title: str | None = None) -> "Session":
        """A copy of its history and permissions, in the same directory."""
        copy = self._remote.fork(self.id, self.directory)
        self._remote.update(copy, title, None)
        return Session(self._server, copy, "forked", self.id)

    def _request(self, prompt: str, files: Sequence[StrPath]) -> SpawnRequest:
        return settled(SpawnRequest(prompt, files=files, env=self._server.env))

    def _need_idle(self, fix: str) -> None:
        if self.busy:
            raise StateError(f"Session {self.id} is busy", fix)

    def _withdraw_steers(self) -> int:
        return self._remote.withdraw_steers(self._place)

    def _taken(self, wait_id: str, taken: bool) -> None:
        if not taken:
            raise StateError(
                f"{one_line(wait_id)} is not pending: it has been answered, or its turn has ended",
                f"To see what is, run: harn session pending {self.id}",
            )


def _choices(questions: Sequence[Question], answers: Sequence[str | Sequence[str]]) -> list[list[str]]:
    """A text that is only options with commas between is several choices, where several are allowed."""
    if len(answers) != len(questions):
        asked = "; ".join(one_line(question.text) for question in questions)
        raise UsageError(f"Give {count(len(questions), 'answer')}, not {len(answers)}", f"It asks: {asked}")
    chosen = []
    for question, answer in zip(questions, answers, strict=True):
        choices = [answer] if isinstance(answer, str) else list(answer)
        if isinstance(answer, str) and question.multiple and answer not in question.options:
            parts = [part.strip() for part in answer.split(",")]
            choices = parts if set(parts) <= set(question.options) else choices
        if not all(isinstance(choice, str) and choice.strip() for choice in choices):
            raise UsageError(f"The answer is empty: {one_line(question.text)}", "Answer it, or deny it.")
        if not question.multiple and len(choices) != 1:
            raise UsageError(f"This question takes one answer: {one_line(question.text)}")
        chosen.append(choices)
    return chosen
