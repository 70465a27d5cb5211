"""harn sessions"""

from typing import Any

import click

from harn.cli import asking
from harn.cli.options import json_option, print_json
from harn.core.events import iso_time
from harn.ledger import queries, totals
from harn.system.project import find_project
from harn.views.terminal import dim, mark, money, note, shown, stamp, table

_SHOWN = 20


@click.command()
@asking.limit_options("sessions", _SHOWN)
@asking.since_option
@json_option
def command(limit: int | None, everything: bool, since: int | None, as_json: bool) -> None:
    """List recorded sessions, the latest last. Calls and cost include those of subagents."""
    most = asking.how_many(limit, everything, _SHOWN)
    with asking.snapshot(find_project()) as db:
        found = asking.latest(totals.recent(db, since, most and most + 1), most, "sessions")
        if as_json:
            print_json(_public(session, totals.opening_prompt(db, session.id)) for session in found)
        elif not found:
            note(
                asking.why_empty(find_project())
                if since is None
                else "No session has been active since then."
            )
        else:
            header = ("session", "last active", "state", "turns", "calls", "cost", "title")
            rows = [
                (
                    shown(queries.short_id(db, session.id), 200),
                    stamp(session.updated),
                    _state(session),
                    f"{session.turns:,}",
                    f"{session.calls:,}",
                    money(session.spent.cost_usd, session.spent.unpriced),
                    shown(session.title or totals.opening_prompt(db, session.id), 50),
                )
                for session in found
            ]
            table(header, rows, right=(3, 4, 5))


def _state(session: totals.Summary) -> str:
    if session.budget and session.state != "running":
        return mark("denied", "over budget")
    return mark(session.state, shown(session.state).replace("_", " ")) if session.state else dim("no turn")


def _public(session: totals.Summary, prompt: str | None) -> dict[str, Any]:
    return {
        "session_id": session.id,
        "title": session.title,
        "prompt": prompt,
        "model": session.model,
        "state": session.state,
        "over_budget": session.budget is not None,
        "started": iso_time(session.started),
        "updated": iso_time(session.updated),
        "turns": session.turns,
        "calls": session.calls,
        "denied": session.denied,
        "subagents": session.subagents,
        **session.spent.public(),
    }
