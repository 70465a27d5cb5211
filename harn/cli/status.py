"""harn status"""

import click

from harn.cli import asking
from harn.cli.options import json_option, print_json
from harn.core.events import now
from harn.core.when import parse_when
from harn.ledger import activity, totals
from harn.system.project import find_project
from harn.views.activity import lines
from harn.views.terminal import dim, money


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show live sessions: what each is doing or waiting for, what it holds and what it has spent.

    Also shown are turns whose host has gone, and recent sessions that a budget stopped.
    """
    project = find_project()
    with asking.snapshot(project) as db:
        rows, today = activity.current(db), totals.overall(db, parse_when("today", now()))
    if as_json:
        print_json(rows)
        return
    parts = ["\n".join(lines(row, str(project.root))) for row in rows]
    if not any(row["state"] in ("running", "waiting") for row in rows):
        parts.append("No session is live.")
    if today.requests:
        parts.append(dim(f"Spent today: {money(today.cost_usd, today.unpriced)}"))
    click.echo("\n\n".join(parts))
