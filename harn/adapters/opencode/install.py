"""The files that make OpenCode load harn, and the hosts that can load them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from harn.adapters.installing import Installed, OwnedFile, ToolCall
from harn.adapters.opencode import offline
from harn.adapters.opencode.loading import FOLDER
from harn.adapters.opencode.loading import check_loading as check_loading
from harn.adapters.opencode.loading import host_configs as host_configs
from harn.adapters.opencode.loading import is_neutral as is_neutral
from harn.adapters.opencode.profile import PROFILE
from harn.core.errors import HarnError
from harn.system.assets import ASSETS
from harn.system.project import Project

PLUGIN = f"{FOLDER}/index.ts"
SHIM = f"{FOLDER}-v1.ts"

_OLDEST_V2 = "2.0.11"
_TESTED = {"V2": ("2.1.2", "2.2.5"), "V1": ("1.19.5", "1.19.5")}

_SHIM = """\
// OpenCode V1 finds only flat files. V2 loads this one too, so its `setup` does nothing.
// prettier-ignore
import harnery from "./harnery/index.ts";

// prettier-ignore
export default { id: "harnery-v1", server: harnery.server, setup() {} };
"""
# Neither formatter has a comment that spares a whole file, but each obeys the config nearest to it.
_PRETTIER = "requirePragma: true\n"
_OXFMT = '{ "ignorePatterns": ["*"] }\n'


def owned_files() -> list[OwnedFile]:
    plugin = (ASSETS / "opencode-plugin/index.ts").read_text(encoding="utf-8")
    return [
        OwnedFile("prettier", f"{FOLDER}/.prettierrc.yaml", "#", _PRETTIER),
        OwnedFile("oxfmt", f"{FOLDER}/.oxfmtrc.jsonc", "//", _OXFMT),
        OwnedFile("plugin", PLUGIN, "//", plugin, essential=True),
        OwnedFile("shim", SHIM, "//", _SHIM, essential=True),
    ]


def settings_path() -> str:
    return f"{FOLDER}/harnery.json"


def is_wired(project: Project) -> bool:
    return (project.root / PLUGIN).is_file()


def caution(project: Project) -> str | None:
    if (project.root / "CLAUDE.md").exists() and not (project.root / "AGENTS.md").exists():
        return "OpenCode 1.x reads CLAUDE.md only while there is no AGENTS.md. Mention it in AGENTS.md."
    return None


def check_host(env: Mapping[str, str]) -> Installed:
    from harn.adapters.opencode.host import find_host

    host = find_host(env)
    version, (oldest, newest) = _numbers(host.version), _TESTED[host.generation]
    if version == (0, 0, 0):
        note = "This is a preview build, which harn was not tested with."
    elif host.generation == "V2" and version < _numbers(_OLDEST_V2):
        raise HarnError(
            f"OpenCode {host.version} is too old: harn needs {_OLDEST_V2} or later, or 1.x",
            f"Upgrade it with: {PROFILE.install_hint}",
        )
    elif version > _numbers(newest):
        note = f"It is newer than {newest}, the newest that harn was tested with."
    elif version < _numbers(oldest):
        note = f"It is older than {oldest}, the oldest that harn was tested with."
    else:
        note = None
    return Installed(host.binary, host.version, host.generation, note)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def recording(generation: str) -> Path:
    return Path(__file__).with_name("recordings") / f"{generation}.json"


def read_stream(lines: Iterable[bytes]) -> tuple[str, str | None]:
    from harn.adapters.opencode.stream import Stream

    stream = Stream()
    for line in lines:
        stream.feed(line)
    return stream.answer, stream.failure.error_class if stream.failure else None


class _Stage(NamedTuple):
    env: dict[str, str]
    model: str
    shell_tool: str
    path_key: str

    def shell(self, command: str) -> ToolCall:
        return self.shell_tool, {"command": command}

    def read(self, path: str) -> ToolCall:
        return "read", {self.path_key: path}

    def edit(self, path: str, old: str, new: str) -> ToolCall:
        return "edit", {self.path_key: path, "oldString": old, "newString": new}


def stage(host: Installed, root: Path, home: Path, model_url: str, path: str) -> _Stage:
    env = offline.offline_env(home, model_url, path)
    if host.generation == "V2":
        return _Stage(env, offline.MODEL, "shell", "path")
    offline.skip_plugin_install(root / ".opencode")
    return _Stage(env, offline.MODEL, "bash", "filePath")
