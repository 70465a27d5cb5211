"""The files that make OpenCode load harn."""

from harn.system.assets import ASSETS
from harn.system.project import Project

PLUGIN = ".opencode/plugins/harnery/index.ts"
SHIM = ".opencode/plugins/harnery-v1.ts"
_SHIM_TEXT = """\
// OpenCode V1 finds only flat files. V2 loads this one too, so its `setup` does nothing.
import harnery from "./harnery/index.ts"

export default { id: "harnery-v1", server: harnery.server, setup() {} }
"""


def owned_files() -> dict[str, str]:
    return {PLUGIN: (ASSETS / "opencode-plugin/index.ts").read_text(encoding="utf-8"), SHIM: _SHIM_TEXT}


def settings_path() -> str:
    return ".opencode/plugins/harnery/harnery.json"


def is_wired(project: Project) -> bool:
    return (project.root / PLUGIN).is_file()
