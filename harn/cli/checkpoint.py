"""harn checkpoint"""

import click

from harn.cli.options import json_option, print_json
from harn.core.errors import HarnError
from harn.ledger.verify import format_checkpoint, verify
from harn.system.project import find_project


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Verify the ledger, and print the head of its chain.

    Keep the line where the agent cannot write, and check it later with: harn verify --against LINE
    """
    found = verify(find_project())
    if found.damage:
        raise HarnError(found.damage[0].message, "A checkpoint would vouch for the damage. Run: harn verify")
    if not found.events:
        raise HarnError("Nothing has been recorded in this project", "Run: harn init")
    line = format_checkpoint(found.head)
    if as_json:
        print_json([{"checkpoint": line, "seq": found.head.seq, "hash": found.head.hash.hex()}])
    else:
        click.echo(line)
