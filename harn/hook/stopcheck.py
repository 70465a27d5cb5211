"""The stop check: run the project's check after a turn that changed files, beside the recorder."""

from typing import NamedTuple

from harn.core.config import Stop
from harn.core.events import Event
from harn.ledger.journal import Entry
from harn.system.check import CheckResult


class Due(NamedTuple):
    """A check that a finished turn has earned."""

    session: str
    turn: str | None
    turns: int  # How many turns the session had had by then.
    settings: Stop
    long_lived: bool


def due_after(entry: Entry, events: list[Event], settings: Stop, long_lived: bool) -> Due | None:
    """Follow a session's changes, those of its subagents included, up to the end of its turn."""
    for event in events:
        if event.type not in ("files.changed", "turn.completed") or event.session is None:
            continue
        root = entry.state(entry.state(event.session).root)
        if event.type == "files.changed":
            root.changed = True
        elif event.session == root.id and root.changed and event.facts["outcome"] == "succeeded":
            root.changed = False
            if settings.check:
                return Due(root.id, event.turn, root.turns, settings, long_lived)
    return None


def settle(entry: Entry, due: Due, result: CheckResult) -> str | None:
    """Record a result, and return what to hand back to the agent, if anything."""
    state = entry.state(due.session)
    hand_back = (
        result.outcome != "succeeded"
        and due.settings.mode == "enforce"
        # A host that exits with its turn would kill the new one, and a later host would revive it.
        and due.long_lived
        and state.turns == due.turns
        and state.check_rounds < due.settings.max_rounds
        and not state.over_budget
    )
    entry.append(result.event(due.session, due.turn, hand_back))
    if not hand_back:
        return None
    state.check_rounds += 1
    state.changed = True  # Check again, even if the agent changes nothing.
    return result.feedback()
