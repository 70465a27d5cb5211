"""What makes OpenCode pass a project's plugin over. It does so in silence."""

import json
import os.path
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from harn.adapters.installing import Installed
from harn.core.errors import HarnError
from harn.system.project import Project

FOLDER = ".opencode/plugins/harnery"

_CONFIGS = ("opencode.json", "opencode.jsonc")
_SWITCHES = {
    "V2": ("OPENCODE_CONFIG_PROJECT_DISABLE", "OPENCODE_DISABLE_PROJECT_CONFIG"),
    "V1": ("OPENCODE_DISABLE_PROJECT_CONFIG", "OPENCODE_PURE"),
}
# The entries of `plugins` that name harn's. With a leading dash they switch it off, and the last one wins.
_NAMES = ("harnery", "*")
_STRING = r'("(?:[^"\\]++|\\.)*+(?:"|\Z))'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[]}])", re.DOTALL)


def check_loading(project: Project, env: Mapping[str, str], host: Installed) -> None:
    for name in _SWITCHES[host.generation]:
        if env.get(name, "").lower() in ("1", "true"):
            raise HarnError(f"{name} is set, so OpenCode loads no project plugins", f"Run: unset {name}")
    if host.generation == "V1":
        return
    entries = [(where, entry) for where, text in _configs(project, env) for entry in plugin_entries(text)]
    if ours := [(where, entry) for where, entry in entries if entry.removeprefix("-") in _NAMES]:
        where, entry = ours[-1]
        if entry.startswith("-"):
            raise HarnError(
                f'"{entry}" in {where} switches the plugin off', 'Remove it, or add "harnery" after it.'
            )
    for rival in (project.root / FOLDER).glob("server.[jt]s"):
        raise HarnError(f"OpenCode loads {FOLDER}/{rival.name} in place of the plugin", "Move it away.")


def host_configs(project: Project, env: Mapping[str, str]) -> list[Path]:
    """From the weakest to the strongest."""
    shared = Path(env.get("XDG_CONFIG_HOME") or Path(env.get("HOME", "/"), ".config"), "opencode")
    line = [*reversed(project.root.parents), project.root]  # V2 does not stop at a repository's root.
    folders = (Path(env.get("OPENCODE_CONFIG_DIR") or shared), *line, *(f / ".opencode" for f in line))
    files = [folder / name for folder in folders for name in _CONFIGS]
    if named := env.get("OPENCODE_CONFIG"):
        files.insert(2, Path(named).absolute())
    return files


def is_neutral(folder: Path) -> bool:
    marks = (*_CONFIGS, ".opencode", ".git")
    return not any(os.path.exists(above / mark) for above in (folder, *folder.parents) for mark in marks)


def _configs(project: Project, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for path in filter(os.path.isfile, host_configs(project, env)):
        with suppress(OSError):
            yield str(path), path.read_text(encoding="utf-8-sig", errors="replace")
    yield "OPENCODE_CONFIG_CONTENT", env.get("OPENCODE_CONFIG_CONTENT", "")


def plugin_entries(text: str) -> list[str]:
    """The names in a config's list of plugins. A config that is not JSONC has none, as for the host."""
    try:
        config = json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))
    except (ValueError, RecursionError):
        return []
    lists = [config.get(key) for key in ("plugin", "plugins")] if isinstance(config, dict) else []
    return [entry for found in lists if isinstance(found, list) for entry in found if isinstance(entry, str)]
