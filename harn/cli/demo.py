"""`harn demo`."""

import os
import shlex
from pathlib import Path

import click

from harn.adapters.base import Adapter
from harn.cli.options import adapter_option
from harn.core.errors import UsageError
from harn.wiring import demo
from harn.wiring.plan import init_command
from harn.wiring.rehearsal import rehearse


@click.command()
@adapter_option
@click.option(
    "--keep",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the scratch repository and its ledger in this new or empty folder.",
)
def command(adapter: Adapter, keep: Path | None) -> None:
    """Watch the real agent fix a bug in a scratch repository, and read what harn recorded.

    A script stands in for the model, so it needs no login and costs nothing.
    """
    if keep and keep.exists() and any(keep.iterdir()):
        raise UsageError(f"{keep} is not empty", "Give --keep a new or empty folder.")
    host = adapter.installer().check_host(os.environ)
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
    click.echo(f"{adapter.profile.name} {host.version} is about to fix a bug in a scratch repository.")
    click.echo("The agent, its tools, the guard and the record are real. The model is a script on this")
    click.echo("machine, with made-up prices: no provider is called, and nothing is spent.\n")
    with rehearse(adapter, host, os.environ) as rehearsal:
        _announce("init")
        demo.prepare(rehearsal)
        _announce("run", demo.PROMPT)
        demo.perform(rehearsal)
        for args in (("show", "last"), ("blame", demo.FILE), ("verify",)):
            click.echo()
            _announce(*args)
            rehearsal.show(*args)
        if keep:
            demo.keep(rehearsal, keep)
    explore = f"cd {shlex.quote(str(keep))} && harn log" if keep else "harn demo --keep DIR"
    click.echo(f"\nTo explore this ledger:     {explore}")
    click.echo(f"To record your own project: {init_command(adapter)} && harn doctor --live")


def _announce(*args: str) -> None:
    click.secho(f"$ harn {shlex.join(args)}", bold=True)
