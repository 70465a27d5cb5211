"""harn cost"""

from sqlite3 import Connection
from typing import Any, NamedTuple

import click

from harn.cli import asking
from harn.cli.options import json_option, print_json
from harn.core.text import count
from harn.ledger import queries, totals
from harn.ledger.totals import Spent
from harn.system.project import find_project
from harn.views.terminal import dim, money, note, shown, table

_SHOWN = 31
_HEADER = ("cost", "requests", "input", "output", "reasoning", "cache read", "cache write")


class _Row(NamedTuple):
    key: dict[str, Any]
    label: str
    spent: Spent


@click.command()
@click.option(
    "--by",
    type=click.Choice(("day", "model", "session"), case_sensitive=False),
    default="day",
    help="What a row stands for. Default: day.",
)
@asking.since_option
@asking.limit_options("rows", f"{_SHOWN}, or all with --json")
@json_option
def command(by: str, since: int | None, limit: int | None, everything: bool, as_json: bool) -> None:
    """Add up cost and tokens, with subagents, compaction and titles included.

    Costs are those that the agent reported. Where a model has no price, the cost is unknown, never zero.
    """
    # A script adds up the rows it is given, so it gets them all.
    most = asking.how_many(limit, everything, None if as_json or by == "model" else _SHOWN)
    with asking.snapshot(find_project()) as db:
        rows = _rows(db, by, since, most)
        if as_json:
            print_json(row.key | row.spent.public() for row in rows)
            return
        total = totals.overall(db, since)
    if not total.requests:
        note("No model call has been recorded" + (" here." if since is None else " since then."))
        return
    listed = totals.added(row.spent for row in rows)
    rest = totals.added((total, (-figure for figure in listed)))
    lines = [_cells(row.label, row.spent) for row in rows]
    if rest.requests:
        lines.insert(0, _cells(dim(f"other {by}s"), rest))
    table((by, *_HEADER), [*lines, _cells(click.style("total", bold=True), total)], right=range(1, 8))
    if total.unpriced:
        extent = "unknown" if total.cost_usd is None else "partly unknown"
        click.echo(f"The total is {extent}: {count(total.unpriced, 'request')} had no price.")


def _rows(db: Connection, by: str, since: int | None, most: int | None) -> list[_Row]:
    if by == "day":
        days = totals.by_day(db, since, most)
        return [_Row({"day": day.isoformat()}, day.isoformat(), spent) for day, spent in days]
    if by == "model":
        models = totals.by_model(db, since)[:most]
        return [
            _Row({"model": name}, shown(name or "titles and other work"), spent) for name, spent in models
        ]
    return [
        _Row(
            {"session_id": session.id, "title": session.title},
            f"{shown(queries.short_id(db, session.id), 200)}  {shown(session.title, 30)}",
            spent,
        )
        for session, spent in totals.by_session(db, since, most)
    ]


def _cells(label: str, spent: Spent) -> tuple[str, ...]:
    tokens = [f"{number:,}" for number in spent.tokens.values()] if spent.tokens else ["?"] * 5
    return label, money(spent.cost_usd, spent.unpriced), f"{spent.requests:,}", *tokens
