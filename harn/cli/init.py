"""`harn init`."""

import sys

import click

from harn.adapters.base import Adapter
from harn.cli.options import adapter_option, json_option
from harn.cli.wiring import change, dry_run_option, report
from harn.core.errors import UsageError
from harn.core.text import printable
from harn.system.project import find_project
from harn.wiring.plan import init_command, survey
from harn.wiring.settings import OnFailure


@click.command()
@adapter_option
@click.option("--check", is_flag=True, help="Change nothing, and exit 1 if the wiring has drifted.")
@dry_run_option
@click.option("--force", is_flag=True, help="Overwrite hand edits to harn's own files.")
@click.option(
    "--on-failure",
    type=click.Choice(["refuse", "allow"]),
    help="What happens to tool calls while the recorder is down. Kept once chosen; at first, refuse.",
)
@json_option
def command(
    adapter: Adapter, check: bool, dry_run: bool, force: bool, on_failure: OnFailure | None, as_json: bool
) -> None:
    """Wire this project, so that sessions are guarded and recorded.

    Writes the plugin, a region in AGENTS.md, a skill and a starter config: all of them, or none.
    Run it again after harn is upgraded or moved.
    """
    if check and (force or dry_run):
        raise UsageError(
            "--check changes nothing, so it takes neither --force nor --dry-run", "Leave one out."
        )
    project, again = find_project(nested=True), init_command(adapter)
    pieces = survey(project, adapter, on_failure)
    if check:
        findings = [piece.finding(again) for piece in pieces]
        sys.exit(0 if report(findings, as_json, root=str(project.root)) else 1)
    caution = adapter.installer().caution(project)
    files = {piece.path: piece.wanted for piece in pieces if piece.state != "current"}
    change(
        project, files, [piece.finding(again) for piece in pieces if piece.blocks(force)], dry_run, as_json
    )
    if caution:
        click.echo(f"{click.style('!', fg='yellow')} {caution}", err=True)
    if as_json or (files and dry_run):
        return
    root, host = printable(str(project.root)), adapter.profile.name
    if not files:
        click.echo(f"{root} is already wired for {host}.")
        return
    click.echo(f"\n{root} is wired. Restart {host} if it is running.")
    if project.git_dir and files.keys() - {adapter.installer().settings_path()}:
        click.echo("Commit the changes. Git ignores the file that names this machine.")
    click.echo("To prove the whole path, run: harn doctor --live")
