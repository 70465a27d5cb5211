"""An environment in which OpenCode sees only a private HOME and one model server on loopback."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

MODEL = "scripted/model"
_PRICED = {"cost": {"input": 1, "output": 10}, "limit": {"context": 100_000, "output": 4000}}
# OpenCode offers `patch` in place of `write` and `edit` to models named like gpt-5.
_MODELS = {"model": _PRICED, "second": _PRICED, "gpt-5": _PRICED, "unpriced": {}}


def offline_env(home: Path, model_url: str, path: str, config: Mapping[str, Any] = {}) -> dict[str, str]:
    """The whole environment for such a host. `config` is laid over its global opencode.json."""
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": model_url, "apiKey": "none"},
        "models": _MODELS,
    }
    folder = home / ".config" / "opencode"
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"model": MODEL, "provider": {"scripted": provider}, **config}
    (folder / "opencode.json").write_text(json.dumps(settings))
    skip_plugin_install(folder)
    return {
        "HOME": str(home),
        "PATH": path,
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_FREE_MODELS": "1",
    }


def skip_plugin_install(config_folder: Path) -> None:
    """V1 fetches its plugin package into each config folder, unless a lock file says it is there."""
    (config_folder / "node_modules").mkdir(parents=True, exist_ok=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (config_folder / "package-lock.json").write_text(json.dumps(lock))
