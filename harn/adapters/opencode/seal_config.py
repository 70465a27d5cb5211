"""The configuration and environment of a sealed host: one provider of the user's, and nothing else."""

import json
import os.path
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harn.core.errors import UsageError
from harn.core.result import Failure, RunError

_AGENT = "harn-sealed"
MANAGED = (
    *(f"/etc/opencode/opencode.{kind}" for kind in ("json", "jsonc")),
    *(f"/Library/Application Support/opencode/opencode.{kind}" for kind in ("json", "jsonc")),
    "/Library/Managed Preferences/ai.opencode.managed.plist",
)
_NAMES = ("opencode.json", "opencode.jsonc")
# How to reach a provider and find the model catalogue and the logins. None adds to what the model sees.
_PLUMBING = re.compile(
    r"PATH|LANG|LC_ALL|(?i:(HTTPS?|ALL|NO)_PROXY)|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)"
    r"|OPENCODE_(DB|AUTH_CONTENT|MODELS_(PATH|URL)|DISABLE_(MODELS_FETCH|FREE_MODELS|CHANNEL_DB))"
)
# A cloud's SDK reads more than a key: variables by their prefix, and a folder in the home folder.
_CLOUDS = {
    "amazon-bedrock": ("AWS_", ".aws"),
    "google-vertex": ("GOOGLE_", ".config/gcloud"),
    "azure": ("AZURE_", ".azure"),
}
_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])", re.DOTALL)


def parse_jsonc(text: str) -> Any:
    bare = _LAST_COMMA.sub(lambda m: m[1] or "", _COMMENT.sub(lambda m: m[1] or " ", text))
    return json.loads(bare if bare.strip() else "{}")


def user_folder(env: Mapping[str, str], variable: str, default: str) -> Path:
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), default))


def refuse_outside_config(env: Mapping[str, str]) -> None:
    """An administrator's configuration overrides harn's, and a remote one can change at any time."""
    sources = [path for path in MANAGED if os.path.exists(path)]
    logins = user_folder(env, "XDG_DATA_HOME", ".local/share") / "opencode" / "auth.json"
    if logins.is_file() and re.search(rb'"type"\s*:\s*"wellknown"', logins.read_bytes()):
        sources.append(f"an organisation's login in {logins}")
    refuse_sources(sources)


def refuse_sources(sources: list[str]) -> None:
    if sources:
        problem = f"The run cannot be sealed, as OpenCode also takes configuration from {', '.join(sources)}"
        raise RunError(Failure("bad_request", problem, "Use --read-only, or an account without it."))


def user_config(env: Mapping[str, str], cwd: Path) -> dict[str, Any]:
    """The default model and the providers, from each place where OpenCode looks, the last one winning."""
    merged: dict[str, Any] = {}
    for place, text in _documents(env, cwd):
        try:
            document = parse_jsonc(text)
            kept = {key: document[key] for key in ("model", "provider", "providers") if key in document}
        except (ValueError, TypeError) as error:
            raise UsageError(f"{place} is not valid configuration: {error}") from None
        _merge(merged, _anchored(kept, place.parent, user_folder(env, "HOME", "")))
    return merged


def sealed_config(user: Mapping[str, Any], provider: str) -> dict[str, Any]:
    """In V1's spelling, which V2 reads too."""
    agent = {"mode": "primary", "prompt": "Answer the user's message.", "permission": {"*": "deny"}}
    own = {
        key: {provider: user[key][provider]}
        for key in ("provider", "providers")
        if provider in user.get(key, ())
    }
    return own | {
        "agent": {_AGENT: agent},
        "default_agent": _AGENT,
        "snapshot": False,
        "compaction": {"auto": False},
    }


def sealed_env(
    env: Mapping[str, str], home: Path, provider: str, config: Mapping[str, Any]
) -> dict[str, str]:
    named = set(re.findall(r"\{env:([^}]+)\}", json.dumps(config)))
    named.add(f"{provider.upper().replace('-', '_')}_API_KEY")
    prefixes = tuple(prefix for cloud, (prefix, _) in _CLOUDS.items() if provider.startswith(cloud))
    kept = {k: v for k, v in env.items() if k in named or k.startswith(prefixes) or _PLUMBING.fullmatch(k)}
    return kept | {
        "HOME": str(home),
        # The logins stay where they are, because a copy that refreshed a token would log the user out.
        "XDG_DATA_HOME": str(user_folder(env, "XDG_DATA_HOME", ".local/share")),
        "XDG_CACHE_HOME": str(user_folder(env, "XDG_CACHE_HOME", ".cache")),
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_PURE": "1",
    }


def cloud_folders(provider: str) -> list[str]:
    return [folder for cloud, (_, folder) in _CLOUDS.items() if provider.startswith(cloud)]


def _documents(env: Mapping[str, str], cwd: Path) -> Iterator[tuple[Path, str]]:
    home = user_folder(env, "XDG_CONFIG_HOME", ".config") / "opencode"
    paths = [home / name for name in ("config.json", *_NAMES)]
    paths += [Path(env["OPENCODE_CONFIG"])] if env.get("OPENCODE_CONFIG") else []
    above = [cwd, *cwd.parents]
    top = next((n for n, folder in enumerate(above) if (folder / ".git").exists()), len(above))
    folders = [] if env.get("OPENCODE_DISABLE_PROJECT_CONFIG") else above[: top + 1][::-1]
    folders += [folder / ".opencode" for folder in folders]
    folders += [Path(env["OPENCODE_CONFIG_DIR"])] if env.get("OPENCODE_CONFIG_DIR") else []
    for path in paths + [folder / name for folder in folders for name in _NAMES]:
        if os.path.isfile(path):
            yield path, path.read_text("utf-8-sig", errors="replace")
    if content := env.get("OPENCODE_CONFIG_CONTENT"):
        yield cwd / "$OPENCODE_CONFIG_CONTENT", content


def _anchored(value: Any, folder: Path, home: Path) -> Any:
    """Make each `{file:PATH}` absolute, as the sealed host has another home and another config folder."""
    if isinstance(value, dict):
        return {key: _anchored(item, folder, home) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    return re.sub(r"\{file:(~/)?([^}]+)\}", lambda m: f"{{file:{(home if m[1] else folder) / m[2]}}}", value)


def _merge(into: dict[str, Any], new: Mapping[str, Any]) -> None:
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            _merge(into[key], value)
        else:
            into[key] = value
