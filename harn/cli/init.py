"""`harn init`."""

import json
import sysconfig

import click

from harn.adapters.base import Adapter
from harn.cli.options import adapter_option
from harn.system.assets import TEMPLATES
from harn.system.project import CONFIG, find_project


@click.command()
@adapter_option
@click.option("--on-failure", type=click.Choice(["refuse", "allow"]), default="refuse")
def command(adapter: Adapter, on_failure: str) -> None:
    """Wire this project, so that sessions are guarded and recorded."""
    project, installer = find_project(), adapter.installer()
    settings = {"launcher": f"{sysconfig.get_path('scripts')}/agent-hook", "on_failure": on_failure}
    files = installer.owned_files() | {installer.settings_path(): json.dumps(settings)}
    if not project.config_path.exists():
        files[CONFIG] = (TEMPLATES / "config.yaml.j2").read_text(encoding="utf-8")
    for name, text in files.items():
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).write_text(text, encoding="utf-8")
