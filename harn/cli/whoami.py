"""harn whoami"""

import os

import click

from harn.adapters.registry import ADAPTERS
from harn.cli import asking
from harn.cli.options import json_option, print_json
from harn.core.errors import HarnError
from harn.core.text import one_line
from harn.ledger import activity, queries
from harn.system.project import find_project
from harn.views.activity import lines


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show the session that this shell belongs to. It is for an agent to run."""
    variables = [adapter.profile.session_variable for adapter in ADAPTERS.values()]
    session = next(filter(None, map(os.environ.get, variables)), None)
    if session is None:
        raise HarnError(
            f"This is not an agent's shell: {' or '.join(variables)} is not set",
            "To see the live sessions, run: harn status",
        )
    project = find_project()
    with asking.snapshot(project) as db:
        if not queries.is_session(db, session):
            raise HarnError(
                f"This is session {one_line(session)}, but the ledger of {project.root} does not have it",
                "Run this inside the session's project. To check the wiring there, run: harn doctor",
            )
        row = activity.describe(db, session)
    if as_json:
        print_json([row])
    else:
        click.echo("\n".join(lines(row, str(project.root))))
