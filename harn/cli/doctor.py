"""`harn doctor`."""

import os
import sys
import time
from contextlib import suppress

import click

from harn.adapters.base import Adapter
from harn.cli.options import adapter_option, json_option
from harn.cli.wiring import report
from harn.system.project import Project, find_project
from harn.wiring import doctor, plan
from harn.wiring.findings import Finding, passed


@click.command()
@adapter_option
@click.option("--live", is_flag=True, help="Also run the plugin in the real agent, against a scripted model.")
@click.option("--watch", is_flag=True, help="Check again whenever a wired file changes, until Ctrl-C.")
@json_option
def command(adapter: Adapter, live: bool, watch: bool, as_json: bool) -> None:
    """Check the wiring, and name the fix for each fault. Exits 1 if there is one.

    --live costs nothing: it reaches no provider, and leaves nothing in your history, ledger or project.
    """
    project = find_project()
    if not watch:
        sys.exit(0 if report(_check(project, adapter, live), as_json, root=str(project.root)) else 1)
    from harn.wiring.watch import then_wait_for

    files = [project.root / piece.path for piece in plan.survey(project, adapter)]
    files += adapter.installer().host_configs(project, os.environ)
    healthy = False
    with suppress(KeyboardInterrupt):
        while True:
            with then_wait_for(files):
                findings = _check(project, adapter, live)
                healthy = passed(findings)  # Before they are shown, since Ctrl-C can follow at once.
                report(findings, as_json, root=str(project.root))
                if not as_json:
                    click.secho(
                        f"{time.strftime('%H:%M:%S')}  Watching for changes. Ctrl-C stops.\n", dim=True
                    )
    sys.exit(0 if healthy else 1)


def _check(project: Project, adapter: Adapter, live: bool) -> list[Finding]:
    findings = doctor.examine(project, adapter, os.environ)
    if live:
        from harn.wiring.live import prove

        findings.append(prove(project, adapter, os.environ))
    return findings
