"""The files that make OpenCode load harn."""

from harn.adapters.installing import OwnedFile
from harn.system.assets import ASSETS
from harn.system.project import Project

FOLDER = ".opencode/plugins/harnery"
PLUGIN = f"{FOLDER}/index.ts"
SHIM = f"{FOLDER}-v1.ts"

_SHIM = """\
// OpenCode V1 finds only flat files. V2 loads this one too, so its `setup` does nothing.
// prettier-ignore
import harnery from "./harnery/index.ts";

// prettier-ignore
export default { id: "harnery-v1", server: harnery.server, setup() {} };
"""
_PRETTIER = """\
# Prettier has no comment that spares a whole file. With this, it leaves the folder alone.
requirePragma: true
"""


def owned_files() -> list[OwnedFile]:
    plugin = (ASSETS / "opencode-plugin/index.ts").read_text(encoding="utf-8")
    return [
        OwnedFile("prettier", f"{FOLDER}/.prettierrc.yaml", "#", _PRETTIER),
        OwnedFile("plugin", PLUGIN, "//", plugin),
        OwnedFile("shim", SHIM, "//", _SHIM),
    ]


def settings_path() -> str:
    return f"{FOLDER}/harnery.json"


def is_wired(project: Project) -> bool:
    return (project.root / PLUGIN).is_file()
