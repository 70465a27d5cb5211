"""harn export"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import click

from harn.cli.asking import session_option, since_option, why_empty
from harn.core.errors import UsageError
from harn.core.text import count
from harn.ledger.exported import Export
from harn.ledger.queries import resolve_session, tree
from harn.ledger.store import reading
from harn.system.project import Project, find_project
from harn.views.spreadsheet import csv_lines
from harn.views.terminal import note, progress

_PROGRESS_STEP = 1000


@click.command()
@click.option(
    "--format", "form", type=click.Choice(["jsonl", "csv", "otlp"], case_sensitive=False), default="jsonl"
)
@click.option("--output", "-o", metavar="FILE", type=click.Path(dir_okay=False), help="Instead of stdout.")
@session_option
@since_option
@click.option(
    "--endpoint", metavar="URL", help="OTLP: where to send, instead of OTEL_EXPORTER_OTLP_ENDPOINT."
)
@click.option("--content", is_flag=True, help="OTLP: send prompts, inputs and outputs too.")
@click.option("--follow", is_flag=True, help="OTLP: keep sending as events are recorded.")
@click.option("--restart", is_flag=True, help="OTLP: start again from the first event.")
def command(
    form: str,
    output: str | None,
    session: str | None,
    since: int | None,
    endpoint: str | None,
    content: bool,
    follow: bool,
    restart: bool,
) -> None:
    """Write events as JSONL or CSV, or send them as OpenTelemetry spans.

    JSONL is the default, and harn verify FILE checks it on any machine.
    """
    project = find_project()
    if form == "otlp":
        _refuse(form, "jsonl or csv", output=output, session=session, since=since)
        from harn.views.otlp import export_otlp

        export_otlp(project, endpoint, content, follow, restart)
    else:
        _refuse(form, "otlp", endpoint=endpoint, content=content, follow=follow, restart=restart)
        _write(project, form, None if output in (None, "-") else Path(output), session, since)


def _refuse(form: str, other: str, **options: object) -> None:
    for name, value in options.items():
        if value not in (None, False):
            raise UsageError(f"--{name} does not apply to {form}", f"Leave it out, or use --format {other}.")


def _write(project: Project, form: str, output: Path | None, session: str | None, since: int | None) -> None:
    if output and output.resolve().parent == project.state_dir.resolve():
        raise UsageError(f"{output} is in the ledger's own folder", "Write the export somewhere else.")
    with reading(project) as db:
        export = Export(db, None if session is None else tree(db, resolve_session(db, session)), since)
        lines = export.lines() if form == "jsonl" else csv_lines(export.events())
        if output is None:
            sys.stdout.buffer.writelines(lines)
            sys.stdout.buffer.flush()
        else:
            with _whole(output) as file, progress("Exporting", export.count) as advance:
                for number, line in enumerate(lines, 1):
                    file.write(line)
                    if not number % _PROGRESS_STEP:
                        advance(_PROGRESS_STEP)
    if not (export.count or export.filtered):
        note(why_empty(project))
    if output or not export.count:
        note(f"Wrote {count(export.count, 'event')}" + (f" to {output}" if output else ""))


@contextmanager
def _whole(path: Path) -> Iterator[IO[bytes]]:
    """A private file that takes the place of `path` only once it is complete."""
    if path.exists() and not path.is_file():  # A device or a pipe.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    if not os.access(target.parent, os.W_OK):
        raise UsageError(f"Cannot write in {target.parent}", "Check that the folder exists, and is yours.")
    with NamedTemporaryFile(dir=target.parent, prefix=".harn-export-", delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.replace(draft.name, target)
        finally:
            Path(draft.name).unlink(missing_ok=True)
