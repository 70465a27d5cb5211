"""harn verify"""

import os.path
from pathlib import Path

import click

from harn.cli.options import json_option, print_json
from harn.core.errors import UsageError
from harn.core.text import count, printable
from harn.ledger.anchor import read_anchor
from harn.ledger.audit import Findings
from harn.ledger.chain import Head
from harn.ledger.verify import acknowledge, format_checkpoint, parse_checkpoint, verify
from harn.system.project import find_project
from harn.views.terminal import mark, progress

_SHOWN = 10
_NOTE = click.style("!", fg="yellow")


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--against", metavar="CHECKPOINT", help="A line from harn checkpoint, or a file that holds it.")
@click.option("--acknowledge", "seen", is_flag=True, help="Record that you have seen this damage.")
@json_option
def command(file: Path | None, against: str | None, seen: bool, as_json: bool) -> None:
    """Check that the record is whole: this project's ledger, or a FILE from harn export.

    Exits 1, and names the first damaged event, if one was changed, moved or removed, or if the tail
    or the whole ledger is gone.
    """
    checkpoint = None if against is None else _checkpoint(against)
    if seen and (file or checkpoint):
        raise UsageError("--acknowledge takes neither a file nor --against", "Run: harn verify --acknowledge")
    if file:
        from harn.ledger.exported import verify_export

        with progress("Verifying"):
            found = verify_export(file, checkpoint)
    else:
        project = find_project()
        anchor = read_anchor(project)  # Near enough to the count of events, and it cannot fail.
        with progress("Verifying", anchor.seq if anchor else None) as advance:
            found = verify(project, checkpoint, advance)
        if seen and found.damage:
            from harn.adapters.registry import DEFAULT

            acknowledge(project, DEFAULT, found)
            found = verify(project)
    if as_json:
        print_json([_as_json(found)])
    else:
        _show(found, checkpoint, is_ledger=file is None)
    raise SystemExit(0 if found.ok else 1)


def _checkpoint(given: str) -> Head:
    if os.path.isfile(given):
        with open(given, encoding="utf-8-sig", errors="replace") as file:
            given = file.read(1024)
    return parse_checkpoint(given)


def _as_json(found: Findings) -> dict[str, object]:
    return {
        "ok": found.ok,
        "events": found.events,
        "erased": found.erased,
        "complete": found.complete,
        "head": format_checkpoint(found.head) if found.events else None,
        "damage": found.damage,
        "acknowledged": found.acknowledged,
        "gaps": found.gaps,
    }


def _show(found: Findings, checkpoint: Head | None, is_ledger: bool) -> None:
    if found.damage:
        _list(mark("failed"), [fault.message for fault in found.damage])
    elif not found.events:
        click.echo("Nothing has been recorded in this project, so there is nothing to verify.")
    else:
        notes = [f"{count(found.events, 'event')} verified"]
        notes += [f"{found.erased:,} with their content erased"] if found.erased else []
        notes += [f"the checkpoint at event {checkpoint.seq} holds"] if checkpoint else []
        _list(mark("succeeded"), [", ".join(notes)])
    _list(_NOTE, [f"Acknowledged: {fault.message}" for fault in found.acknowledged])
    _list(_NOTE, [f"Event {gap.seq} notes a gap in recording: {gap.reason}" for gap in found.gaps])
    if found.gaps and is_ledger:
        click.echo("  To fill gaps from the agent's own history, run: harn import")
    if not found.complete:
        click.echo("  This export is filtered. Each event in it matches its hash, but the file cannot show")
        click.echo("  that they belong to one chain, or that the filter left out nothing else.")
    if found.damage and not is_ledger:
        click.echo("  Export it again, and run harn verify where it came from.")
    elif found.damage and not checkpoint:
        click.echo("  Recording goes on. Once you know the cause, run: harn verify --acknowledge")


def _list(sign: str, lines: list[str]) -> None:
    for line in lines[:_SHOWN]:
        click.echo(f"{sign} {printable(line)}")
    if len(lines) > _SHOWN:
        click.echo(f"  and {len(lines) - _SHOWN:,} more, which --json lists")
