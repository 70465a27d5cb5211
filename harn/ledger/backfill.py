"""Record what a host's history holds and the ledger lacks."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from sqlite3 import Connection

import msgspec
from msgspec.structs import replace

from harn.core import calls, signals
from harn.core.errors import LedgerError, PayloadError
from harn.core.past import PastSession
from harn.core.state import SessionState
from harn.core.step import Step
from harn.ledger import live
from harn.ledger.evidence import erasures
from harn.ledger.journal import Entry, Journal
from harn.ledger.queries import last_seq
from harn.ledger.recorded import RecordedSession, Turn
from harn.ledger.store import reading
from harn.system.config import load_config
from harn.system.owner import is_alive
from harn.system.project import Project, alone

_SIGNALS_AT_ONCE = 200
# The part of a session's state that describes the turn at hand. An import keeps its own.
_IN_FLIGHT = ("turn", "turn_started", "owner", "calls", "closed", "waits", "steps", "counted", "reported")

# What is lacking is worked out outside the ledger's lock, so two imports would both add it.
_BUSY = LedgerError("Another harn import is running in this project", "Let it finish.")


class Tally(msgspec.Struct):
    found: int = 0  # The host's sessions in this project.
    sessions: int = 0  # Those that gained something.
    turns: int = 0
    filled_turns: int = 0  # Recorded in part before.
    calls: int = 0
    running: int = 0  # Sessions with a turn that was left alone.
    without_content: int = 0  # Sessions in which an erasure kept content out.
    unreadable: dict[str, str] = {}


class _Busy(Exception):
    """The session has a live turn."""


def backfill(
    project: Project,
    adapter: str,
    sessions: Sequence[PastSession],
    dry_run: bool,
    advance: Callable[[int], None],
) -> Tally:
    tally, erased = Tally(found=len(sessions)), _Erasures()
    with ExitStack() as stack:
        if sessions and not dry_run:
            stack.enter_context(alone(project, "import", _BUSY))
        journals: dict[str, tuple[Journal, str]] = {}
        for past in sessions:
            if past.worktree not in journals:
                worktree = project._replace(root=Path(past.worktree))
                capture = load_config(worktree if worktree.config_path.exists() else project).capture
                journal = stack.enter_context(closing(Journal(worktree, adapter, provenance="imported")))
                journals[past.worktree] = journal, capture
            try:
                _Session(past, *journals[past.worktree], dry_run, tally).fill(erased)
            except _Busy:
                tally.running += 1
            except PayloadError as error:
                tally.unreadable[past.start.session_id] = error.message
            except msgspec.DecodeError:
                tally.unreadable[past.start.session_id] = "Its events in the ledger are damaged"
            advance(1)
    return tally


class _Session:
    def __init__(
        self, past: PastSession, journal: Journal, capture: str, dry_run: bool, tally: Tally
    ) -> None:
        self.past, self.journal, self.capture, self.dry_run, self.tally = (
            past,
            journal,
            capture,
            dry_run,
            tally,
        )
        self.id = past.start.session_id
        self.own = SessionState(self.id, past.root)
        self.gained = self.withheld = False
        self.erased_until = 0

    def fill(self, erased: "_Erasures") -> None:
        past, tally = self.past, self.tally
        with reading(self.journal.project) as db:
            db.execute("BEGIN")
            _check_idle(db, past)
            recorded = RecordedSession(db, self.id)
            self.erased_until = erased.until(db, past)
        self.own.counted = recorded.total
        tokens, first_end = recorded.total.tokens.total, None
        opening: list[signals.Signal] = [] if recorded.known else [past.start]
        for turn in past.turns:
            lacking, joins = recorded.lack(turn)
            first_end = first_end or turn.ended
            if lacking:
                self.write([*opening, *lacking], joins)
                opening = []
                tokens += sum(s.tokens.total for s in lacking if isinstance(s, signals.Usage) and s.tokens)
                tally.calls += sum(isinstance(signal, signals.ToolStart) for signal in lacking)
                tally.turns += bool(turn.ids) and joins is None
                tally.filled_turns += joins is not None
        if past.total is None:
            tally.running += 1
        elif first_end and past.total.tokens.total > tokens:
            # What no message accounts for is in practice the title, which is made in the first turn.
            rest = signals.UsageTotal(
                session_id=self.id, cwd=past.start.cwd, time=first_end, total=past.total
            )
            self.write([rest], None)

    def write(self, lacking: list[signals.Signal], joins: Turn | None) -> None:
        """Record one turn's signals, in transactions short enough that no live call waits long."""
        withheld = not self.withheld and lacking[0].time < self.erased_until
        self.tally.sessions += not self.gained
        self.tally.without_content += withheld
        self.gained, self.withheld = True, self.withheld or withheld
        if self.dry_run:
            return
        self.own.turn, self.own.turn_started = (joins.id, joins.started) if joins else (None, 0)
        waiting = deque(lacking)
        while waiting:
            with self.journal.entry(self.capture) as entry, self.borrowed(entry) as state:
                room = _SIGNALS_AT_ONCE
                # An import that is killed must leave no call open.
                while waiting and (room > 0 or state.calls):
                    self.record(entry, waiting.popleft())
                    room -= 1
                if not waiting:  # If the turn's end was already on record, nothing has closed these.
                    self.close_calls(entry, state, lacking[-1].time)
            time.sleep(0.001)  # The lock is not fair, so a waiting recorder needs a pause to get it.

    def record(self, entry: Entry, signal: signals.Signal) -> None:
        erased = signal.time < self.erased_until
        entry.capture = "metadata" if erased else self.capture
        entry.record(_without_paths(signal) if erased else signal)

    def close_calls(self, entry: Entry, state: SessionState, moment: int) -> None:
        step = Step(state, moment, self.journal.places.root)
        calls.close_all(step, "unknown")
        for event in step.events:
            entry.append(event)

    @contextmanager
    def borrowed(self, entry: Entry) -> Iterator[SessionState]:
        """The session's state with the import's turn in it. Recorders never see that turn open."""
        _check_idle(entry.db, self.past)
        state = entry.state(self.id)
        if state.turn and state.turn == self.own.turn:
            # Its recorder died with it open, and the history knows how it ended.
            self.close_calls(
                entry, state, max([state.turn_started, *(c.started for c in state.calls.values())])
            )
            state.turn = state.owner = None
        entry.abandon(state)
        self.swap(state)
        yield state
        self.swap(state)
        # A recorder takes whatever the host's total holds beyond this for a title.
        state.counted = max(state.counted, self.own.counted, key=lambda total: total.tokens.total)

    def swap(self, state: SessionState) -> None:
        for name in _IN_FLIGHT:
            ours, theirs = getattr(self.own, name), getattr(state, name)
            setattr(state, name, ours)
            setattr(self.own, name, theirs)


def _check_idle(db: Connection, past: PastSession) -> None:
    run = live.open_run(db, past.root, None)
    owners = [turn.owner for turn in live.open_turns(db) if turn.session == past.start.session_id]
    if any(map(is_alive, [*owners, run and run.owner])):
        raise _Busy


class _Erasures:
    """Follows the erasures on record, since one may be made while an import runs."""

    def __init__(self) -> None:
        self._seen = self._pruned = 0
        self._sessions: dict[str | None, int] = {}

    def until(self, db: Connection, past: PastSession) -> int:
        """The time before which this session's content is to stay out of the ledger."""
        for moment, erasure in erasures(db, self._seen):
            self._pruned = max(self._pruned, erasure.before or 0)
            self._sessions |= dict.fromkeys(erasure.sessions, moment)
        self._seen = last_seq(db)
        names = past.start.session_id, past.start.parent_session_id, past.root
        return max(self._pruned, *(self._sessions.get(name, 0) for name in names))


def _without_paths(signal: signals.Signal) -> signals.Signal:
    """`capture: metadata` keeps the names of changed files, and an erasure does not."""
    if isinstance(signal, signals.Usage) and signal.files:
        return replace(signal, files=None)
    if isinstance(signal, signals.ToolSignal) and signal.action:
        return replace(signal, action=replace(signal.action, writes=()))
    return signal
