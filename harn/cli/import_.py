"""harn import"""

import os

import click
from msgspec.structs import asdict

from harn.adapters.base import Adapter
from harn.cli.asking import since_option
from harn.cli.options import adapter_option, json_option, print_json
from harn.core.text import count, printable
from harn.ledger.backfill import Tally, backfill
from harn.system.project import find_project
from harn.views.terminal import mark, progress


@click.command()
@since_option
@click.option("--dry-run", is_flag=True, help="Say what would be imported, and write nothing.")
@adapter_option
@json_option
def command(since: int | None, dry_run: bool, adapter: Adapter, as_json: bool) -> None:
    """Record this project's past sessions from the agent's own history, which is only read.

    It adds only what the ledger lacks, so it is safe to repeat, and it fills gaps in live recording.
    """
    project = find_project()
    with (
        adapter.history().sessions(project, os.environ, since or 0) as sessions,
        progress("Importing", len(sessions)) as advance,
    ):
        tally = backfill(project, adapter.profile.id, sessions, dry_run, advance)
    if as_json:
        print_json([asdict(tally) | {"dry_run": dry_run}])
    else:
        _show(tally, dry_run, "" if since is None else " in that time")
    raise SystemExit(1 if tally.unreadable else 0)


def _show(tally: Tally, dry_run: bool, period: str) -> None:
    if tally.sessions:
        added = f"{count(tally.turns, 'turn')} and {count(tally.calls, 'call')}"
        line = f"{added} in {count(tally.sessions, 'session')}"
        line += f", and the rest of {count(tally.filled_turns, 'turn')} recorded in part" * bool(
            tally.filled_turns
        )
        click.echo(f"Would import {line}" if dry_run else f"{mark('succeeded')} Imported {line}")
    elif tally.found:
        click.echo(f"Nothing to import from {count(tally.found, 'session')}{period}.")
    else:
        click.echo(f"The agent's history has no session of this project{period}.")
    if tally.running:
        click.echo(f"  Left alone: a turn that has not ended, in {count(tally.running, 'session')}")
    if tally.without_content:
        click.echo(
            f"  Content stays out where it was erased or pruned, in {count(tally.without_content, 'session')}"
        )
    for session, problem in tally.unreadable.items():
        click.echo(f"{mark('failed')} {printable(f'{session} was not imported in full. {problem}')}")
    if tally.unreadable:
        click.echo("  Run harn verify. If the ledger is whole, upgrade harn and import again.")
