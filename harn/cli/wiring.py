"""What the commands that set a project up share: their options, and how they report."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from harn.cli.options import print_json
from harn.core.text import printable
from harn.system.project import Project
from harn.wiring import changes
from harn.wiring.findings import Finding, passed, render

dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")


def report(findings: Sequence[Finding], as_json: bool, **more: Any) -> bool:
    """Print the findings, and return whether they all passed."""
    if as_json:
        print_json([{"ok": passed(findings), "checks": findings, **more}])
    else:
        click.echo(render(findings))
    return passed(findings)


def change(
    project: Project, files: dict[str, bytes | None], blockers: list[Finding], dry_run: bool, as_json: bool
) -> None:
    """Make the changes and list them. With any blocker, make none and exit."""
    if blockers:
        if as_json:
            report(blockers, as_json, root=str(project.root), changes=[], dry_run=dry_run)
        else:
            click.echo(f"{render(blockers)}\nNothing was changed.", err=True)
        sys.exit(1)
    rows = [
        {
            "action": "remove"
            if content is None
            else "update"
            if (project.root / path).exists()
            else "create",
            "path": path,
        }
        for path, content in files.items()
    ]
    if not dry_run:
        changes.apply(project.root, files)
    if as_json:
        report([], as_json, root=str(project.root), changes=rows, dry_run=dry_run)
        return
    for row in rows:
        path = project.root / row["path"]
        link = f" → {printable(str(path.readlink()))}" if path.is_symlink() else ""
        click.echo(f"  {'would ' + row['action'] if dry_run else row['action'] + 'd'}  {row['path']}{link}")
