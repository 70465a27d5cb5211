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
_PATH_KEYS = ("path", "filePath", "file_path")
# A tool that is not built in is known only by its name and those of its arguments.
_PATH_LIKE = re.compile(r"(?i)(?:\w*path|file|file_?name|destination)s?")
_LOOKS = re.compile(r"(?:^|_)(?:read|get|list|search|find|view|show|tree|info|status|diff|lsp)(?:_|$)")
_ALTERS = re.compile(r"write|edit|replace|update|create|insert|move|rename|delete|apply")
_PATCH_HEADER = re.compile(r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)", re.MULTILINE)

# The tag of a tool's error, or the type that the bus gives it.
_ERRORS: dict[str, tuple[Outcome, Decider | None]] = {
    "Permission.BlockedError": ("denied", "host"),
    "Permission.CorrectedError": ("denied", "answer"),
    "permission.rejected": ("denied", None),  # The same for a rule and for an answer.
    "aborted": ("interrupted", None),
}
# A plain refusal has no type of its own. Inside `execute` it is all that the script prints.
_DECLINED = ("The user declined this tool call", "Permission.DeclinedError")


def action(tool: str, arguments: Any, cwd: str) -> Action:
    tool = _RENAMED.get(tool.lower(), tool)
    kind = tool.lower()
    texts = {k: v for k, v in _mapping(arguments).items() if isinstance(v, str)}
    if kind == "shell":
        folder = os.path.join(cwd, texts["workdir"]) if texts.get("workdir") else cwd
        return Action(tool=tool, cwd=folder, command=texts.get("command"), opaque=True)
    if kind == "patch":
        return Action(tool=tool, cwd=cwd, writes=patched_paths(texts.get("patchText", "")))
    if kind in _WRITERS:
        return Action(tool=tool, cwd=cwd, writes=_named_paths(texts))
    if kind in _READERS or kind in _HARMLESS:
        return Action(tool=tool, cwd=cwd, reads=_named_paths(texts))
    only_looks = _LOOKS.search(kind) and not _ALTERS.search(kind)
    command, paths = texts.get("command"), _guessed_paths(_mapping(arguments))
    return Action(tool=tool, cwd=cwd, command=command, reads=paths, may_write=not only_looks, opaque=True)


def _named_paths(texts: dict[str, str]) -> tuple[str, ...]:
    return tuple(texts[key] for key in _PATH_KEYS if texts.get(key))


def _guessed_paths(arguments: dict[str, Any]) -> tuple[str, ...]:
    moved = "source" if "destination" in arguments else None
    named = (value for key, value in arguments.items() if key == moved or _PATH_LIKE.fullmatch(key))
    listed = (path for value in named for path in (value if isinstance(value, list) else [value]))
    return tuple(path for path in listed if path and isinstance(path, str))


def patched_paths(patch: str) -> tuple[str, ...]:
    """Every file that a patch adds, changes, deletes or moves to."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, _PATCH_HEADER.findall(patch)))))


def result(response: Any) -> ToolResult:
    """Read `{output, metadata, error, permission}`. A response of any other shape is the output itself."""
    fields = response if isinstance(response, dict) else {"output": response}
    metadata = fields | _mapping(fields.get("metadata"))
    decided_by: Decider | None = "host" if fields.get("permission") else None
    # The host calls a script that threw "completed".
    if error := fields.get("error") or (metadata.get("error") is True and {"message": fields.get("output")}):
        detail = _mapping(error)
        message = _text(detail.get("message", error))
        cause = "Permission.CorrectedError" if message in _DECLINED else str(detail.get("type"))
        outcome, decider = _ERRORS.get(cause, ("failed", decided_by))
        return ToolResult(outcome=outcome, error=message, decided_by=decider)
    code = metadata.get("exit", metadata.get("exit_code"))
    code = code if type(code) is int and abs(code) <= 2**32 else None
    # The host calls a non-zero exit, a timeout and a job left in the background all "completed".
    background = metadata.get("status") == "running"
    untold = background or metadata.get("status") == "unknown"
    outcome = "failed" if code or metadata.get("status") == "killed" else "succeeded"
    files, child = metadata.get("files"), metadata.get("sessionID")
    patches = [_mapping(file).get("patch") for file in files] if isinstance(files, list) else []
    return ToolResult(
        outcome="timed_out" if metadata.get("timeout") is True else "unknown" if untold else outcome,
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
