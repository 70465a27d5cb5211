"""A session's events, read as a story. `show`, `report` and the OTLP export all tell this one."""

from bisect import bisect, insort_left
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from sqlite3 import Connection

from msgspec.json import encode
from msgspec.structs import replace

from harn.core.events import Recorded
from harn.ledger.blame import overlapping
from harn.ledger.queries import STORED, read_row
from harn.views.step import Kind, Step, Totals, settle

_NOTES: dict[str, Kind] = {
    "usage.observed": "response",
    "context.compacted": "compaction",
    "session.reverted": "revert",
    "turn.steered": "steer",
    "turn.retried": "retry",
    "check.completed": "check",
    "budget.exceeded": "budget",
    "diagnostic": "diagnostic",
}
_START = attrgetter("start")
END_OF_LEDGER = 2**63 - 1


def tell(
    db: Connection, session: str, *, outputs: bool = False, content: bool = True, upto: int = END_OF_LEDGER
) -> Step:
    """The story of a session and its subagents, from the events up to seq `upto`."""
    children = defaultdict(list)
    query = "SELECT id, parent FROM sessions WHERE root = (SELECT root FROM sessions WHERE id = ?)"
    for child, parent in db.execute(query, (session,)):
        children[parent].append(child)
    columns = STORED if content else STORED.replace("body", "NULL")

    def build(session_id: str) -> Step | None:
        events = select(db, "session = ? AND seq <= ?", session_id, upto, columns=columns)
        teller = None
        for event in events:
            if not outputs:
                event.content.pop("output", None)
            teller = teller or _Teller(db, event)
            teller.read(event)
        subagents = filter(None, map(build, children.pop(session_id, ())))
        return teller.finish(list(subagents)) if teller else None

    story = build(session) or Step("session", session, 0, 0, 0, {}, totals=Totals())
    settle(story)
    return story


def select(db: Connection, where: str, *values: object, columns: str = STORED) -> Iterator[Recorded]:
    """Events in the ledger's own order, in which each result follows its call."""
    return map(read_row, db.execute(f"SELECT {columns} FROM events WHERE {where} ORDER BY seq", values))


def fact(name: str, value: str) -> str:
    """The text to look for in stored facts. Unlike SQLite's JSON functions, that survives a damaged row."""
    return encode({name: value}).decode()[1:-1]


def begin(kind: Kind, step_id: str | None, event: Recorded) -> Step:
    totals = Totals() if kind in ("loop", "session", "run", "turn") else None
    return Step(
        kind, step_id, event.seq, event.time, event.time, event.payload, None, None, event.erased, [], totals
    )


def close(step: Step, event: Recorded) -> Step:
    step.data |= event.payload
    if event.seq == step.seq:  # Only the end was seen, and it knows how long ago the start was.
        step.start -= event.facts.get("duration_ms") or 0
    step.end, step.closed = max(event.time, step.start), event.seq
    step.outcome = step.data.pop("outcome", None)
    step.erased |= event.erased
    return step


def mark_if_open(step: Step) -> None:
    """No host announces that it has gone, so an open turn or run is live only while its process is."""
    if step.closed is None:
        from harn.system.owner import is_alive  # psutil is slow to load, and most stories are over.

        step.outcome = "running" if is_alive(step.data.get("owner")) else "unknown"


class _Teller:
    """Reads one session's events, in the ledger's order."""

    def __init__(self, db: Connection, first: Recorded) -> None:
        self.db = db
        self.session = begin("session", first.session, first)
        self.session.data = {"title": None, "model": None, "adapter": first.adapter, "imported": False}
        self.turns: list[Step] = []
        self.runs: list[Step] = []
        self.named: dict[tuple[str, str | None], Step] = {}  # The latest step to bear each id.

    def read(self, event: Recorded) -> None:
        session, facts = self.session, event.facts
        session.start, session.end = min(session.start, event.time), max(session.end, event.time)
        session.erased |= event.erased
        session.data["imported"] |= event.provenance == "imported"
        match event.type:
            case _ if facts.get("damaged"):
                event.facts = {"message": f"Event {event.seq} is damaged. Run: harn verify"}
                self._note(close(begin("diagnostic", None, event), event), event)
            case "tool.requested":
                self._open("call", event.call, event, facts.get("parent_call_id"))
            case "tool.completed":
                close(self._pending("call", event.call, event), event)
            case "tool.exited" if call := self.named.get(("call", event.call)):
                returned = call.closed  # A call left in the background was over for the agent back then.
                close(call, event).data["duration_ms"] = call.elapsed
                call.closed = returned or call.closed
            case "wait.started":
                self._open("wait", facts.get("wait_id"), event, event.call)
            case "wait.ended":
                close(self._pending("wait", facts.get("wait_id"), event), event)
            case "turn.started":
                before = session.steps[-1].data if session.steps else {}
                turn = self._open("turn", event.turn, event)
                if before.get("handed_back"):
                    turn.data["after_failed_check"] = True
            case "turn.completed":
                close(self._pending("turn", event.turn, event), event)
            case "run.started" | "run.completed":
                self._run(event)
            case "files.changed":
                self._files(event)
            case "session.started" | "session.renamed":
                session.data |= event.payload
            case name if name in _NOTES:
                self._note(close(begin(_NOTES[name], None, event), event), event)

    def finish(self, subagents: list[Step]) -> Step:
        session = self.session
        for step in (*self.turns, *self.runs):
            mark_if_open(step)
        self.turns.sort(key=_START)
        if subagents:
            self._adopt(subagents)
        if self.runs:
            self._group_by_run()
        last = [step for step in session.steps if step.kind in ("turn", "run")][-1:]
        session.outcome = last[0].outcome if last else None
        session.closed = last[0].closed if last else None
        return session

    def _open(self, kind: Kind, step_id: str | None, event: Recorded, under: str | None = None) -> Step:
        step = begin(kind, step_id, event)
        if kind == "turn":
            self.turns.append(step)
            # An import can fill a gap long after the turns around it were recorded.
            _add(self.session.steps, step, by_time=event.provenance == "imported")
        else:
            outer = self.named.get(("call", under)) if under else None
            (outer or self.named.get(("turn", event.turn)) or self.session).steps.append(step)
        self.named[kind, step_id] = step
        return step

    def _pending(self, kind: Kind, step_id: str | None, event: Recorded) -> Step:
        """The open step that `event` ends, or a new one if its start was never recorded."""
        step = self.named.get((kind, step_id))
        return step if step and step.closed is None else self._open(kind, step_id, event)

    def _note(self, step: Step, event: Recorded) -> None:
        turn = self.named.get(("turn", event.turn))
        if step.kind == "response":
            self.session.data["model"] = step.data.get("model") or self.session.data["model"]
            turn = turn or (self.turns[-1] if self.turns else None)  # A title can be paid for late.
        # A response is announced after the calls that it asked for. A check comes after its turn.
        outer = turn if turn and step.kind != "check" else self.session
        _add(outer.steps, step, by_time=step.kind == "response")

    def _files(self, event: Recorded) -> None:
        paths, suspects = event.content.get("paths"), event.facts.get("call_ids") or [event.call]
        call = self.named.get(("call", suspects[0])) if len(suspects) == 1 else None
        change = {"changed": paths}
        if paths and (others := overlapping(self.db, event)):
            change["or_changed_by"] = others
        if call and "changed" not in call.data:
            call.data |= change
        else:
            step = close(begin("files", None, event), event)
            step.start, step.data = step.end, change | {"call_ids": suspects}
            self._note(step, event)

    def _run(self, event: Recorded) -> None:
        run_id = event.facts["run_id"]
        if (run := self.named.get(("run", run_id))) is None:
            # Some hosts name a run's session only once it has begun.
            where = "session IS NULL AND +type = 'run.started' AND instr(facts, ?)"
            first = (
                next(select(self.db, where, fact("run_id", run_id)), event)
                if event.type == "run.completed"
                else event
            )
            run = self.named["run", run_id] = begin("run", run_id, first)
            self.runs.append(run)
        if event.type == "run.completed":
            close(run, event)
            self.session.start = min(self.session.start, run.start)

    def _adopt(self, subagents: list[Step]) -> None:
        """Put each subagent under the call that started it, or failing that in the turn of the time."""
        callers = defaultdict(list)
        for step in self.session.walk():
            callers[step.data.get("child_session_id")].append(step)
        for child in subagents:
            # A subagent can be called again. Each call then gets the turns that it caused.
            parts: dict[Step, list[Step]] = defaultdict(list)
            for step in child.steps:
                parts[self._caller(callers[child.id], step.start)].append(step)
            for outer, steps in (parts or {self._caller(callers[child.id], child.start): []}).items():
                start, end = (steps[0].start, steps[-1].end) if len(parts) > 1 else (child.start, child.end)
                outcome = next((s.outcome for s in reversed(steps) if s.kind == "turn"), None)
                part = replace(child, start=start, end=end, outcome=outcome, steps=steps, totals=Totals())
                _add(outer.steps, part, by_time=True)

    def _caller(self, calls: list[Step], time: int) -> Step:
        """A call is named as a subagent's caller only by its result, which a running one lacks."""
        turn = self.turns[max(bisect(self.turns, time, key=_START) - 1, 0)] if self.turns else self.session
        if turn.closed and turn.end < time:
            turn = self.session  # A person's command can start a subagent between turns.
        call = calls[max(bisect(calls, time, key=_START) - 1, 0)] if calls else None
        return call if call and (time <= call.end or call.data.get("background")) else turn

    def _group_by_run(self) -> None:
        """Give each run the steps from its start up to the first turn that is not its own."""
        grouped: list[Step] = []
        runs, run = sorted(self.runs, key=attrgetter("seq"), reverse=True), None
        for step in self.session.steps:
            while runs and runs[-1].seq < step.seq:
                grouped.append(run := runs.pop())
            if run and step.kind == "turn" and not run.seq < step.seq < (run.closed or END_OF_LEDGER):
                run = None
            (run.steps if run else grouped).append(step)
        self.session.steps = grouped + runs[::-1]
        for run in self.runs:
            if run.data.get("tool_calls_recorded") is False:
                run.data["changed"] = run.data.get("files_changed")
                for step in run.walk():
                    step.data["tool_calls_recorded"] = False


def _add(steps: list[Step], step: Step, by_time: bool) -> None:
    """The ledger's order stands unless there is a reason to doubt it, because clocks get set back."""
    if by_time:
        insort_left(steps, step, key=_START)
    else:
        steps.append(step)
