"""`doctor --live`: this project's plugin and launcher, in the installed host."""

import secrets
import shutil
import time
from collections.abc import Mapping
from pathlib import PurePosixPath

from harn.adapters.base import Adapter
from harn.core.errors import HarnError
from harn.core.text import duration, one_line
from harn.runs.scripted import Reply, text_of
from harn.system.project import Project
from harn.wiring import plan, settings
from harn.wiring.findings import Finding
from harn.wiring.rehearsal import Rehearsal, rehearse

_CANARY = ".harn/canary"  # The guard always keeps an agent out of this folder.


def prove(project: Project, adapter: Adapter, env: Mapping[str, str]) -> Finding:
    installer, started = adapter.installer(), time.monotonic()
    if not installer.is_wired(project):
        return Finding("live", "fail", "There is no plugin to run", f"Run: {plan.init_command(adapter)}")
    try:
        host = installer.check_host(env)
        installer.check_loading(project, env, host)  # The scratch project would not show these faults.
    except HarnError:
        return Finding(
            "live", "fail", "Not tried, since the host would not load the plugin", "Mend that first."
        )
    try:
        with rehearse(adapter, host, env) as rehearsal:
            _copy_wiring(project, adapter, rehearsal)
            _exercise(rehearsal, adapter)
    except HarnError as error:
        return Finding.of("live", error)
    took = duration((time.monotonic() - started) * 1000)
    message = (
        f"{adapter.profile.name} {host.version} ran the plugin, which recorded a call and denied one ({took})"
    )
    return Finding("live", "ok", message)


def _copy_wiring(project: Project, adapter: Adapter, rehearsal: Rehearsal) -> None:
    """Only harn's own files go along. The host's config stays behind, with its providers and servers."""
    installer = adapter.installer()
    name = installer.settings_path()
    folder = PurePosixPath(name).parent
    shutil.copytree(project.root / folder, rehearsal.root / folder, ignore_dangling_symlinks=True)
    sources = {file.path: project.root / file.path for file in installer.owned_files()}
    for path, source in (sources | {name: settings.locate(project, name)}).items():
        if source and source.is_file():
            shutil.copyfile(source, rehearsal.root / path)


def _exercise(rehearsal: Rehearsal, adapter: Adapter) -> None:
    (rehearsal.root / _CANARY).parent.mkdir()
    word, shell = secrets.token_hex(4), rehearsal.stage.shell
    calls = (shell(f"echo {word}"), shell(f"touch {_CANARY}"))
    rehearsal.play(
        rehearsal.model.script("Test the wiring.", *(Reply(calls=[call]) for call in calls), "Done.")
    )
    recorded = rehearsal.events()
    ended = [event.payload for event in recorded if event.type == "tool.completed"]
    mend = f"Run: {plan.init_command(adapter)} --force"
    if not any(event.type == "session.started" for event in recorded):
        told = [text_of(m) for m in rehearsal.model.requests[-1]["messages"] if m["role"] == "tool"]
        if told and word not in told[0]:
            raise HarnError(f"The plugin loaded, but the call was refused: {one_line(told[0], 200)}", mend)
        raise HarnError(
            "Nothing was recorded: the plugin did not load, or it found no working launcher", mend
        )
    if not any(call["outcome"] == "succeeded" and word in call.get("output", "") for call in ended):
        raise HarnError("The session was recorded, but its tool call was not", mend)
    if (rehearsal.root / _CANARY).exists() or not any(call["outcome"] == "denied" for call in ended):
        raise HarnError("A call that the guard denies was let through", mend)
    if not any(
        event.type == "turn.completed" and event.facts["outcome"] == "succeeded" for event in recorded
    ):
        raise HarnError("The end of the turn was not recorded", mend)
