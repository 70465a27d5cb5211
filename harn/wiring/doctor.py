"""Check everything between the host and the ledger, without starting a session or a ledger."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from harn import __version__
from harn.adapters.base import Adapter
from harn.core.errors import HarnError
from harn.core.redact import redact
from harn.core.text import count, one_line
from harn.system.config import load_config
from harn.system.project import CONFIG, Project
from harn.wiring import health, plan, settings
from harn.wiring.findings import Finding

_LAUNCHER_SECONDS = 5  # As long as the plugin waits for it.


def examine(project: Project, adapter: Adapter, env: Mapping[str, str]) -> list[Finding]:
    path = settings.locate(project, adapter.installer().settings_path())
    noted = settings.read(path) if path else None
    # These two wait for other processes, so the rest is done meanwhile.
    with ThreadPoolExecutor() as pool:
        host = pool.submit(list, _host(project, adapter, env))
        launcher = pool.submit(_launcher, project, adapter, env, noted, damaged=bool(path) and not noted)
        files = list(_files(project, adapter))
        rest = [
            _config(project, adapter),
            *health.examine(project, adapter, env, noted.wired_at if noted else None),
        ]
        return [*host.result(), *files, launcher.result(), *rest]


def _host(project: Project, adapter: Adapter, env: Mapping[str, str]) -> Iterator[Finding]:
    installer, profile = adapter.installer(), adapter.profile
    login = f"If no provider is set up yet, run: {profile.login_hint}"
    try:
        host = installer.check_host(env)
    except HarnError as error:
        yield Finding("host", "fail", error.message, f"{error.fix}\n{login}")
        return
    found = f"{profile.name} {host.version} at {host.binary}"
    if host.note:
        yield Finding("host", "note", f"{found}\n{host.note}", "To try it, run: harn doctor --live")
    else:
        yield Finding("host", "ok", found, login)
    try:
        installer.check_loading(project, env, host)
    except HarnError as error:
        yield Finding.of("loading", error)


def _files(project: Project, adapter: Adapter) -> Iterator[Finding]:
    """Drift in a file that the host does not run stops no recording, so it is only a note."""
    pieces = list(plan.shared_pieces(project, adapter))
    again = plan.init_command(adapter)
    if all(piece.state == "missing" for piece in pieces):
        yield Finding(
            "plugin", "fail", f"The plugin is missing: {project.root} is not wired", f"Run: {again}"
        )
        return
    yield from (piece.finding(again) for piece in pieces if piece.essential)
    for piece in pieces:
        if not piece.essential and piece.state != "current":
            yield replace(piece.finding(again), status="note")


def _launcher(
    project: Project, adapter: Adapter, env: Mapping[str, str], noted: settings.Settings | None, damaged: bool
) -> Finding:
    name, mend = adapter.installer().settings_path(), f"Run: {plan.init_command(adapter)}"
    launcher = noted.launcher if noted else shutil.which(settings.LAUNCHER, path=env.get("PATH", ""))
    if damaged:
        return Finding("launcher", "fail", f"{name} cannot be read", mend)
    if launcher is None:
        return Finding("launcher", "fail", f"This machine has no {name}, so nothing is recorded", mend)
    if not os.path.exists(launcher):
        return Finding("launcher", "fail", f"{launcher} was moved or deleted", mend)
    ours = launcher == settings.own_launcher()
    try:
        version = _try(project, env, launcher, "--version").rpartition(" ")[2]
        if version != __version__:
            message = f"{launcher} belongs to harn {one_line(version, 40) or '?'}, and this is {__version__}"
            return Finding("launcher", "fail", message, mend)
        # Only this loads all that a recorder needs. With no input, it writes nothing.
        _try(project, env, launcher, "serve", "--adapter", adapter.profile.id)
    except HarnError as error:
        return Finding("launcher", "fail", error.message, f"Install harn again. {mend}" if ours else mend)
    if noted is None:
        message = f"{launcher} answers, but only a host with that folder on its PATH finds it"
        return Finding("launcher", "note", message, mend)
    if not ours:
        return Finding("launcher", "note", f"{launcher} answers, but is of another installation", mend)
    down = "refused" if noted.on_failure == "refuse" else "let through"
    return Finding("launcher", "ok", f"{launcher} answers; should it fail, tools are {down}")


def _try(project: Project, env: Mapping[str, str], *argv: str) -> str:
    """Start the launcher as the plugin does, and return what it prints."""
    try:
        done = subprocess.run(
            argv,
            cwd=project.root,
            env={name: value for name, value in env.items() if not name.startswith("PYTHON")},
            input="",
            capture_output=True,
            errors="replace",
            timeout=_LAUNCHER_SECONDS,
        )
    except OSError as error:
        cause = "its interpreter is gone" if isinstance(error, FileNotFoundError) else error.strerror
        raise HarnError(f"{argv[0]} does not start: {cause}") from None
    except subprocess.TimeoutExpired:
        raise HarnError(f"{argv[0]} gave no answer in {_LAUNCHER_SECONDS} seconds") from None
    if done.returncode:
        last = one_line(redact(done.stderr.strip().rpartition("\n")[2]), 200)
        raise HarnError(f"{argv[0]} exits with {done.returncode}: {last or 'no message'}")
    return done.stdout.strip()


def _config(project: Project, adapter: Adapter) -> Finding:
    try:
        config = load_config(project)
    except HarnError as error:
        return Finding(
            "config", "fail", error.message, f"{error.fix}\nUntil then, every tool call is refused."
        )
    for rule in config.guard.rules:
        if rule.tool and (meant := adapter.profile.meant(rule.tool)):
            message = f"Rule {rule.id} is for the tool {rule.tool}, which is not built in"
            return Finding("config", "note", message, f"Did you mean {meant}?")
    if project.config_path.with_suffix(".yml").exists():
        return Finding("config", "note", "config.yml is never read", f"Move its settings into {CONFIG}")
    source = f"{CONFIG} is valid" if project.config_path.exists() else f"No {CONFIG}, so the defaults apply"
    return Finding(
        "config", "ok", f"{source}: {count(len(config.guard.rules), 'rule')}, capture {config.capture}"
    )
