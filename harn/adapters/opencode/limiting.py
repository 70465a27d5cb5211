"""Have a run's own server load the plugin that holds --max-steps, whether or not the project is wired."""

import json
from collections.abc import Mapping
from pathlib import Path

from harn.adapters.opencode.seal_config import parse_jsonc
from harn.core.errors import UsageError
from harn.system.assets import ASSETS

_PLUGIN = ASSETS / "opencode-plugin/step-limit"
_CONTENT = "OPENCODE_CONFIG_CONTENT"


def step_limit(env: Mapping[str, str], steps: int | None) -> dict[str, str]:
    """What to add to the server's environment."""
    if steps is None:
        return {}
    try:
        config = parse_jsonc(env.get(_CONTENT, ""))
        key = "plugins" if "plugins" in config else "plugin"  # V2 reads V1's spelling too.
        config[key] = [*config.get(key, ()), str(_PLUGIN)]
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"${_CONTENT} is not valid configuration: {error}") from None
    return {_CONTENT: json.dumps(config), "HARN_MAX_STEPS": str(steps)}


def sealed_step_limit(plugins: Path, steps: int | None) -> dict[str, str]:
    """The same by way of a private plugin folder, as a sealed host takes no other configuration."""
    if steps is None:
        return {}
    (plugins / "harn-step-limit.js").write_bytes((_PLUGIN / "index.js").read_bytes())
    return {"HARN_MAX_STEPS": str(steps)}
