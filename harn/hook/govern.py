"""Decisions that need the ledger: runs, budgets and file claims. They only ever tighten the guard's."""

from harn.core import signals
from harn.core.action import Verdict, denial
from harn.core.config import Budget
from harn.core.events import Event, now
from harn.core.operands import Use
from harn.core.protect import CHANGES
from harn.core.redact import redact
from harn.core.state import SessionState
from harn.core.text import dollars
from harn.core.touches import Touch, Touches
from harn.ledger import live, queries
from harn.ledger.journal import Entry
from harn.system.owner import is_alive

ORPHANED = denial(
    "orphaned-run",
    "The harn run that started this session was killed, so it stops here. Send a prompt to go on.",
)
TAKEN = denial("run-owned", "A harn run is driving this session in another process.")
UNATTENDED = "It needs a person's approval, and this run is unattended."
# Refusals that come from the moment, and not from the config's rules.
CIRCUMSTANCES = ("budget", "file-claim", "invalid-config", "recorder-down", ORPHANED.rule, TAKEN.rule)


def is_intruder(run: live.OpenRun | None, host: str | None) -> bool:
    """Whether a second host has picked up a session that a live run is still driving."""
    return run is not None and run.host not in (None, host) and is_alive(run.owner) and is_alive(run.host)


def release_orphan(entry: Entry, run: live.OpenRun | None, session: str) -> live.OpenRun | None:
    """A person has prompted this session, so a killed run no longer speaks for it."""
    if run is None or is_alive(run.owner):
        return run
    entry.append(Event("run.completed", now(), {"run_id": run.run, "outcome": "unknown"}, session=session))
    return None


def halt(entry: Entry, state: SessionState, run: live.OpenRun | None, budget: Budget) -> Verdict | None:
    """The reason, if there is one, why a session may do nothing more."""
    if run and not is_alive(run.owner):
        return ORPHANED
    if (
        budget.session_usd is not None
        and (spent := live.tree_cost(entry.db, state.root)) >= budget.session_usd
    ):
        return _over(entry, state, "session_usd", spent, budget.session_usd)
    if budget.day_usd is not None and (spent := live.cost_today(entry.db)) >= budget.day_usd:
        return _over(entry, state, "day_usd", spent, budget.day_usd)
    return None


def _over(entry: Entry, state: SessionState, name: str, spent: float, limit: float) -> Verdict:
    root = entry.state(state.root)
    if not root.over_budget:
        root.over_budget = True
        facts = {"budget": name, "spent_usd": round(spent, 10), "limit_usd": limit}
        entry.append(Event("budget.exceeded", now(), facts, session=root.id, turn=root.turn))
    reason = (
        f"This session is stopped, because {dollars(spent)} is spent and budget.{name} is {dollars(limit)}."
        " To go on, a person can raise it in .harn/config.yaml."
    )
    return denial("budget", reason)


def warn_if_blind(entry: Entry, state: SessionState, usage: signals.Usage, budget: Budget) -> None:
    """Say so, once, when a session turns to a model whose cost no budget can count."""
    if usage.cost_usd is None and state.priced and budget != Budget():
        message = "This model has no price, so budgets cannot count it. Give it a cost in the host's config."
        entry.append(
            Event("diagnostic", now(), {"code": "unpriced_model", "message": message}, session=state.id)
        )


def without_outputs(entry: Entry, state: SessionState, files: tuple[str, ...]) -> tuple[str, ...]:
    """A snapshot takes in a run's transcript and redirected output, which the agent did not write."""
    runs = queries.events(entry.db, sessions=[state.root], types=["run.started"], last=1)
    outputs = [path for run in runs for path in run.content.get("outputs", ())]
    return tuple(file for file in files if file not in outputs)


def unattended(verdict: Verdict) -> Verdict:
    """Under a run there is nobody to ask, and `--auto` must not answer for them."""
    return denial(str(verdict.rule), str(verdict.reason).partition(": ")[2], UNATTENDED)


def conflict(entry: Entry, state: SessionState, touched: Touches | None) -> Verdict | None:
    """Whether a call would write, restore or remove a file that another session holds, or a folder of one."""
    for touch in touched.each if touched else ():
        if touch.use & CHANGES and (
            held := live.holder(entry.db, redact(touch.path), _sweeps(touch), state.root)
        ):
            path, other = held
            name = path.removeprefix(entry.journal.places.root + "/")
            reason = (
                f"{name} is held by session {other} until its turn ends. Work on something else, or wait."
            )
            return denial("file-claim", reason)
    return None


def _sweeps(touch: Touch) -> bool:
    """`git restore .` and `rm -r src` take what is inside. `mkdir src` does not."""
    return Use.DISPLACES in touch.use or (touch.command is not None and touch.command.program == "git")


def claim(entry: Entry, state: SessionState, paths: tuple[str, ...]) -> None:
    for path in map(redact, paths):
        live.claim(entry.db, path, state.root)
