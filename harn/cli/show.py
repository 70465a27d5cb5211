"""harn show"""

import click

from harn.cli.asking import complete_session
from harn.cli.options import json_option, print_json
from harn.ledger.store import reading
from harn.system.project import find_project
from harn.views.story_find import find_story
from harn.views.story_text import show


@click.command()
@click.argument("session", default="last", shell_complete=complete_session)
@click.option("--outputs", is_flag=True, help="Include what tools and checks printed.")
@json_option
def command(session: str, outputs: bool, as_json: bool) -> None:
    """Tell the story of one session, with its subagents, waits, denials, files and cost.

    SESSION is the id of a session or a run, a unique prefix of one, or `last` (the default).
    A loop's id tells the whole loop, and so does `last` when the last session was part of one.
    """
    if not as_json:
        return show(find_project(), session, outputs)
    with reading(find_project()) as db:
        return print_json([find_story(db, session, outputs).public()])
