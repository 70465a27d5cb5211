"""harn prune"""

import click

from harn.cli.erasing import remove, yes_option
from harn.core.events import now
from harn.core.when import parse_when
from harn.ledger.erase import older_than
from harn.system.project import find_project


@click.command()
@click.option("--before", required=True, metavar="DATE", help="2027-01-02, yesterday, or an age such as 90d.")
@yes_option
def command(before: str, yes: bool) -> None:
    """Remove the content of every event older than a date, and give the space back.

    Prompts, inputs, outputs, titles and paths go. Times, tool names, outcomes and costs stay,
    and the chain still verifies.
    """
    moment = now()
    # A date in the future must not keep import from sessions that have yet to happen.
    cutoff = min(parse_when(before, moment), moment)
    remove(find_project(), lambda db: older_than(db, cutoff), yes)
