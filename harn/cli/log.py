"""harn log"""

import click

from harn.cli.options import json_option, print_json
from harn.ledger.chain import COLUMNS, from_row
from harn.ledger.store import reading
from harn.system.project import find_project


@click.command()
@click.option("--all", "everything", is_flag=True, help="Show every event.")
@json_option
def command(everything: bool, as_json: bool) -> None:
    """Show recorded events as a timeline."""
    with reading(find_project()) as db:
        print_json(from_row(row).public() for row in db.execute(f"SELECT {COLUMNS} FROM events ORDER BY seq"))
