"""OpenCode's tools: what a call is about to do, and what its result means."""

import os.path
import re
from typing import Any

from msgspec.json import encode

from harn.core.action import Action
from harn.core.events import Outcome
from harn.core.redact import redact_value
from harn.core.signals import Decider, ToolResult

# V1's names for the tools that V2 renamed. The ledger uses V2's for both.
_RENAMED = {"bash": "shell", "task": "subagent", "apply_patch": "patch"}
_READERS = frozenset(("read", "grep"))
_WRITERS = frozenset(("write", "edit"))
# These change no file themselves. Any tool that is not listed anywhere here might.
_HARMLESS = frozenset(("glob", "question", "skill", "subagent", "webfetch", "websearch", "todowrite"))
# These pass through `permission.evaluate`, the one place where a plugin can raise a question.
_ASKABLE = _READERS | _WRITERS | {"shell", "patch", "glob", "skill", "subagent", "webfetch", "websearch"}
_PATH_KEYS = ("path", "filePath", "file_path")
_PATCH_HEADER = re.compile(r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)", re.MULTILINE)

# The tag of a tool's error, or the type that the bus gives it.
_ERRORS: dict[str, tuple[Outcome, Decider | None]] = {
    "Permission.BlockedError": ("denied", "host"),
    "Permission.CorrectedError": ("denied", "answer"),
    "permission.rejected": ("denied", None),  # The same for a rule and for an answer.
    "aborted": ("interrupted", None),
}


def action(tool: str, arguments: Any, cwd: str) -> Action:
    tool = _RENAMED.get(tool.lower(), tool)
    kind, askable = tool.lower(), tool.lower() in _ASKABLE
    texts = {k: v for k, v in arguments.items() if isinstance(v, str)} if isinstance(arguments, dict) else {}
    if kind == "shell":
        folder = os.path.join(cwd, texts["workdir"]) if texts.get("workdir") else cwd
        return Action(tool=tool, cwd=folder, command=texts.get("command"), opaque=True)
    if kind == "patch":
        return Action(tool=tool, cwd=cwd, writes=patched_paths(texts.get("patchText", "")))
    paths = tuple(texts[key] for key in _PATH_KEYS if texts.get(key))
    if kind in _WRITERS:
        return Action(tool=tool, cwd=cwd, writes=paths)
    opaque = kind not in _READERS and kind not in _HARMLESS
    return Action(tool=tool, cwd=cwd, reads=paths, opaque=opaque, askable=askable)


def patched_paths(patch: str) -> tuple[str, ...]:
    """Every file that a patch adds, changes, deletes or moves to."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, _PATCH_HEADER.findall(patch)))))


def result(response: Any) -> ToolResult:
    """Read `{output, metadata, error, permission}`. A response of any other shape is the output itself."""
    fields = response if isinstance(response, dict) else {"output": response}
    metadata = fields | _mapping(fields.get("metadata"))
    decided_by: Decider | None = "host" if fields.get("permission") else None
    if error := fields.get("error"):
        detail = _mapping(error)
        outcome, decider = _ERRORS.get(str(detail.get("type")), ("failed", decided_by))
        return ToolResult(outcome=outcome, error=_text(detail.get("message", error)), decided_by=decider)
    code = metadata.get("exit", metadata.get("exit_code"))
    code = code if type(code) is int and abs(code) <= 2**32 else None
    # The host calls a non-zero exit, a timeout and a job left in the background all "completed".
    background = metadata.get("status") == "running"
    outcome = "failed" if code or metadata.get("status") == "killed" else "succeeded"
    files, child = metadata.get("files"), metadata.get("sessionID")
    patches = [_mapping(file).get("patch") for file in files] if isinstance(files, list) else []
    return ToolResult(
        outcome="timed_out" if metadata.get("timeout") is True else "unknown" if background else outcome,
        exit_code=code,
        output=_text(fields.get("output", fields or None)),
        diff="".join(patch for patch in patches if isinstance(patch, str)) or None,
        decided_by=decided_by,
        background=background,
        child_session_id=child if isinstance(child, str) else None,
    )


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str | None:
    # A structure is redacted while its keys can still be told from its values.
    return value if value is None or isinstance(value, str) else encode(redact_value(value)).decode()
