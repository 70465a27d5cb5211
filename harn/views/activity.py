"""What a session is doing, as a few lines."""

from collections.abc import Iterator
from datetime import datetime
from shlex import quote
from typing import Any

import click

from harn.core.events import now
from harn.core.text import duration, printable
from harn.views.terminal import dim, mark, money, shown, summarize
from harn.views.timeline import over_budget

_MOST_FILES = 8
_MARKS = {"stopped": "denied", "idle": "succeeded"}


def lines(row: dict[str, Any], here: str) -> Iterator[str]:
    """For a row of `ledger.activity`, seen from the worktree `here`."""
    state, cost = row["state"], money(row["cost_usd"], row["unpriced_requests"])
    heading = (
        click.style(printable(row["session_id"]), bold=True),
        mark(_MARKS.get(state, state), state),
        shown(row["title"], 50),
        dim(shown(row["model"])),
        "cost unknown" if row["cost_usd"] is None else cost,
    )
    yield "  ".join(filter(None, heading))
    yield from (f"  {dim(f'{name:<7}')} {text}" for name, text in _details(row, here))


def _details(row: dict[str, Any], here: str) -> Iterator[tuple[str, str]]:
    if row["parent_session_id"]:
        yield "parent", printable(row["parent_session_id"])
    if row["worktree"] not in (None, here):
        yield "in", printable(row["worktree"])
    if row["state"] == "unknown":
        yield "host", f"is gone, and its turn never ended. Last seen {_age(row['updated'])} ago."
    if row["state"] == "running" and not row["calls"]:
        yield "doing", "waiting for the model"
    for call in row["calls"]:
        what = f"{shown(call['tool'], 30)} {summarize(call['tool'], call['input'])}".rstrip()
        whose = "" if call["session_id"] == row["session_id"] else ", in a subagent"
        yield "doing", f"{what}  {dim(_age(call['since']) + whose)}"
    for wait in row["waits"]:
        asked = ": ".join(filter(None, (wait["kind"], shown(wait["question"], 100))))
        yield "waits", f"{asked}  {dim(_age(wait['since']))}"
        yield "", printable(f"harn session answer {quote(wait['session_id'])} {quote(wait['wait_id'])}")
    if claims := row["claims"]:
        names = (printable(path.removeprefix(f"{row['worktree']}/")) for path in claims[:_MOST_FILES])
        more = f" and {len(claims) - _MOST_FILES:,} more" if claims[_MOST_FILES:] else ""
        yield "holds", ", ".join(names) + more
    if row["budget"]:
        yield "budget", f"{over_budget(row['budget'])}. To go on, raise it in .harn/config.yaml."


def _age(moment: str) -> str:
    return duration(max(now() - datetime.fromisoformat(moment).timestamp() * 1000, 0))
