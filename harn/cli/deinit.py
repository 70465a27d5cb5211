"""`harn deinit`."""

import os

import click

from harn.adapters.base import Adapter
from harn.cli.options import adapter_option, json_option
from harn.cli.wiring import change, dry_run_option
from harn.core.text import printable
from harn.system.project import CONFIG, find_project
from harn.wiring import region
from harn.wiring.plan import survey


@click.command()
@adapter_option
@dry_run_option
@click.option("--force", is_flag=True, help="Remove harn's own files even if they were edited by hand.")
@json_option
def command(adapter: Adapter, dry_run: bool, force: bool, as_json: bool) -> None:
    """Remove what init wrote. The ledger and the config stay."""
    project = find_project(nested=True)
    # Someone else's file is left alone. One that may hold harn's region has to be mended first.
    pieces = [
        piece
        for piece in reversed(survey(project, adapter))
        if piece.path != CONFIG
        and piece.state != "missing"
        and (project.root / piece.path).is_file()
        and (piece.state != "foreign" or piece.path == region.FILE)
    ]
    blockers = [piece.finding("harn deinit") for piece in pieces if piece.blocks(force)]
    change(project, {piece.path: piece.left for piece in pieces}, blockers, dry_run, as_json)
    if as_json or (pieces and dry_run):
        return
    root = printable(str(project.root))
    click.echo(f"\n{root} is no longer wired." if pieces else f"{root} is not wired.")
    for path in (project.config_path, project.ledger_path):
        if path.exists():
            click.echo(f"  kept  {printable(os.path.relpath(path, project.root))}")
