"""Make an event's text safe to keep: drop what is not wanted, redact the rest, and only then shorten it."""

from functools import lru_cache
from hashlib import sha256
from typing import Any

from harn.core.action import Action
from harn.core.events import Event
from harn.core.redact import Known, redact, redact_value
from harn.core.secret_files import is_secret_file
from harn.core.text import printable
from harn.core.touches import Touches

FIELD_LIMIT = 64 * 1024
_LABEL_LIMIT = 120
# Programs that can write a file, but not with text from their arguments.
_WORDLESS = frozenset(("cat", "cd", "chmod", "cp", "ln", "ls", "mkdir", "mv", "rm", "test", "touch"))
# What `capture: metadata` keeps: the names of changed files, and of the worktree.
_METADATA = {"files.changed": ("paths", "worktree"), "turn.started": ("worktree",)}


def scrub(event: Event, capture: str, known: Known) -> dict[str, Any]:
    """The content of `event` as it may be stored."""
    content = event.content
    if capture == "metadata":
        content = {name: content[name] for name in _METADATA.get(event.type, ()) if name in content}
    return {name: _shorten(redact_value(value, known)) for name, value in content.items()}


def withhold(arguments: Any, action: Action, touched: Touches) -> dict[str, Any]:
    """The arguments of a call on a credentials file, with only a size for any text meant for that file."""
    kept = {action.cwd, *action.reads, *action.writes}
    # Such a command may spell out what it writes, in a heredoc or in any word of a pipeline.
    if not any(map(is_secret_file, touched.writes)) or (
        "<<" not in (action.command or "") and all(c.program in _WORDLESS for c in touched.script.commands)
    ):
        kept.add(action.command or "")
    return {
        name: _unless_kept(value, kept)
        for name, value in (arguments.items() if isinstance(arguments, dict) else ())
    }


def _unless_kept(value: Any, kept: set[str]) -> Any:
    if isinstance(value, list | dict):
        paths = isinstance(value, list) and all(isinstance(item, str) and item in kept for item in value)
        return value if paths else "[withheld]"
    return value if not isinstance(value, str) or value in kept else f"[{size_of(value)} bytes withheld]"


@lru_cache(maxsize=512)
def label(name: str | None) -> str | None:
    """The name of a tool, model or rule, fit to be kept for good."""
    return None if name is None else printable(redact(name)[:_LABEL_LIMIT])


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _shorten(value: Any) -> Any:
    if isinstance(value, str):
        if len(value) <= FIELD_LIMIT:
            return value
        data, half = value.encode(), FIELD_LIMIT // 2
        note = f"\n[cut from {len(data)} bytes, sha256:{sha256(data).hexdigest()}]\n"
        return value[:half] + note + value[-half:]
    if isinstance(value, dict):
        return {name: _shorten(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_shorten(item) for item in value]
    return value
