"""harn report"""

from pathlib import Path

import click

from harn.core.errors import UsageError
from harn.core.events import now
from harn.core.text import count, printable
from harn.core.when import parse_when
from harn.ledger.store import reading
from harn.system.project import find_project
from harn.views.terminal import mark


@click.command()
@click.argument("sessions", metavar="[SESSION]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="The HTML file to write, or - for stdout.",
)
@click.option("--since", metavar="WHEN", help="Cover every session active since a date, yesterday, 2h...")
@click.option("--outputs", is_flag=True, help="Include what tools and checks printed.")
def command(sessions: tuple[str, ...], output: Path, since: str | None, outputs: bool) -> None:
    """Write one self-contained HTML file, to attach to a pull request or an incident.

    It covers the last session, or the whole loop that it was part of, unless given SESSIONs or --since.
    It holds prompts, commands and diffs as they were recorded, with secrets redacted.
    """
    from harn.views import report

    project = find_project()
    if output.resolve().is_relative_to(project.state_dir.resolve()):
        raise UsageError(f"{output} is in the ledger's own folder", "Choose another place for --output.")
    start = None if since is None else parse_when(since, now())
    with reading(project) as db:
        stories = report.choose(db, sessions, start, outputs)
        page = report.render(db, stories, project.root.name, outputs)
    with click.open_file(output, "wb") as file:
        file.write(page.encode())
    what = count(len(stories), "session") if len(stories) > 1 else printable(stories[0].id or "")
    click.echo(
        f"{mark('succeeded')} Wrote a report of {what} to {printable(str(output))}", err=str(output) == "-"
    )
