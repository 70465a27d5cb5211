"""From what a person types to the story it names: a session, a run, or a loop of runs."""

from collections.abc import Iterable
from sqlite3 import Connection

from harn.core.errors import UsageError
from harn.core.events import Recorded
from harn.core.text import one_line, printable
from harn.ledger.queries import resolve_session
from harn.views.step import Step, Totals, settle
from harn.views.story import END_OF_LEDGER, begin, close, fact, mark_if_open, select, tell

_RUN_EVENTS = "type IN ('run.started', 'run.completed')"
_LOOP_EVENTS = f"session IS NULL AND +{_RUN_EVENTS}"  # The plus keeps SQLite on the smaller index.


def find_story(db: Connection, name: str, outputs: bool = False) -> Step:
    """The story of a session or run, given its id or a unique prefix. `last` tells a loop whole."""
    try:
        session = resolve_session(db, name)
    except UsageError:
        if (run := _run_named(db, name)) is None:
            raise
        return _tell_run(db, run, outputs)
    return (
        stories_of(db, [session], outputs)[0]
        if name.strip().lower() == "last"
        else tell(db, session, outputs=outputs)
    )


def stories_of(db: Connection, sessions: Iterable[str], outputs: bool = False) -> list[Step]:
    """Each session's story, or that of the loop which last drove it. No session is told twice."""
    stories: list[Step] = []
    told: set[str | None] = set()
    for session in sessions:
        if session not in told:
            story = tell(db, session, outputs=outputs)
            loop_id = story.steps[-1].data.get("parent_run_id") if story.steps else None
            if loop_id and (loop := tell_loop(db, loop_id, outputs)):
                story = loop
            told.update(step.data.get("session_id") for step in story.steps)
            stories.append(story)
    return stories


def loop_alone(db: Connection, loop_id: str) -> Step | None:
    """A loop, without its runs."""
    loop = None
    for event in select(db, f"{_LOOP_EVENTS} AND instr(facts, ?)", fact("run_id", loop_id)):
        loop = loop or begin("loop", loop_id, event)
        if event.type == "run.completed":
            close(loop, event)
    if loop:
        mark_if_open(loop)
    return loop


def tell_loop(db: Connection, loop_id: str, outputs: bool = False) -> Step | None:
    """A loop with its runs in the order they began, each holding its part of its session."""
    if (loop := loop_alone(db, loop_id)) is None:
        return None
    where = f"{_RUN_EVENTS} AND seq BETWEEN ? AND ? AND instr(facts, ?)"
    found = select(db, where, loop.seq, loop.closed or END_OF_LEDGER, fact("parent_run_id", loop_id))
    sessions: dict[str, str | None] = {}
    for event in found:
        if run_id := event.facts.get("run_id"):
            sessions[run_id] = event.session or sessions.get(run_id)
    for session in set(filter(None, sessions.values())):
        story = tell(db, session, outputs=outputs)
        for run in story.steps:
            if run.kind == "run" and run.id in sessions:
                run.data |= {"session_id": session, "model": story.data["model"] or run.data.get("model")}
                loop.steps.append(run)
    loop.steps += [_run_alone(db, run_id) for run_id, session in sessions.items() if session is None]
    loop.steps.sort(key=lambda run: run.seq)
    loop.totals = Totals()
    for run in loop.steps:
        loop.totals.add(run.totals or Totals())
        loop.end = max(loop.end, run.end)
    return loop


def _run_named(db: Connection, prefix: str) -> Recorded | None:
    """The last event of the run whose id starts with `prefix`."""
    found = select(db, f"{_RUN_EVENTS} AND instr(facts, ?)", fact("run_id", printable(prefix))[:-1])
    runs = {event.facts.get("run_id", ""): event for event in found} if prefix else {}
    runs.pop("", None)  # A damaged event.
    if len(runs) > 1 and prefix not in runs:
        names = ", ".join(list(runs)[-5:])
        raise UsageError(f"{len(runs)} runs start with {one_line(prefix)}", f"Give more of the id: {names}")
    return runs.get(prefix) or next(iter(runs.values()), None)


def _tell_run(db: Connection, event: Recorded, outputs: bool) -> Step:
    run_id = event.facts["run_id"]
    if event.session:
        return tell(db, event.session, outputs=outputs)
    loop = tell_loop(db, run_id, outputs)
    return loop if loop and loop.data.get("kind") == "loop" else _run_alone(db, run_id)


def _run_alone(db: Connection, run_id: str) -> Step:
    """A run that never got as far as a session."""
    run = loop_alone(db, run_id)
    assert run is not None
    run.kind = "run"
    settle(run)
    return run
