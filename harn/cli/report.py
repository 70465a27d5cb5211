"""harn report"""

from pathlib import Path

import click

from harn.cli.asking import complete_session, since_option, snapshot
from harn.core.errors import UsageError
from harn.core.text import count, printable
from harn.system.project import find_project
from harn.views.terminal import mark


@click.command()
@click.argument("sessions", metavar="[SESSION]...", nargs=-1, shell_complete=complete_session)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="The HTML file to write, or - for stdout.",
)
@since_option
@click.option("--outputs", is_flag=True, help="Include what tools and checks printed.")
def command(sessions: tuple[str, ...], output: Path, since: int | None, outputs: bool) -> None:
    """Write one self-contained HTML file, to attach to a pull request or an incident.

    It covers the last session, or the whole loop that it was part of, unless given SESSIONs or --since.
    It holds prompts, commands and diffs as they were recorded, with secrets redacted.
    """
    from harn.views import report

    project = find_project()
    if output.resolve().is_relative_to(project.state_dir.resolve()):
        raise UsageError(f"{output} is in the ledger's own folder", "Choose another place for --output.")
    with snapshot(project) as db:
        stories = report.choose(db, sessions, since, outputs)
        page = report.render(db, stories, project.root.name, outputs)
    with click.open_file(output, "wb") as file:
        file.write(page.encode())
    if str(output) != "-":
        what = count(len(stories), "session") if len(stories) > 1 else stories[0].id
        click.echo(f"{mark('succeeded')} {printable(f'Wrote a report of {what} to {output}')}")
