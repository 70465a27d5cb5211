"""The payloads that the plugin sends, read into signals."""

import os.path
import re
from functools import lru_cache
from typing import Any

import msgspec

from harn.adapters.opencode import tools
from harn.core import signals
from harn.core.errors import PayloadError


class _Call(signals.Signal, kw_only=True):
    tool_use_id: signals.Id
    tool_name: str | None = None
    tool_input: Any = None
    tool_response: Any = None
    message_id: signals.Id | None = None
    by_user: bool = False
    can_ask: bool = True


HOOKS: dict[str, type[signals.Signal]] = {
    "session-start": signals.SessionStart,
    "session-rename": signals.SessionRename,
    "session-end": signals.SessionEnd,
    "revert": signals.Revert,
    "user-prompt-submit": signals.Prompt,
    "turn-start": signals.TurnStart,
    "context": signals.ContextRequest,
    "retry": signals.Retry,
    "stop": signals.Stop,
    "pre-tool-use": _Call,
    "post-tool-use": _Call,
    "tool-exit": signals.ToolExit,
    "wait-start": signals.WaitStart,
    "wait-end": signals.WaitEnd,
    "usage": signals.Usage,
    "usage-total": signals.UsageTotal,
    "compaction": signals.Compaction,
}


_UNNAMEABLE = re.compile("[\0\ud800-\udfff]")
_real = lru_cache(maxsize=256)(os.path.realpath)


def parse(hook: str, payload: Any) -> signals.Signal:
    if hook not in HOOKS:
        raise PayloadError("The hook's name is unknown", f"Use one of: {', '.join(HOOKS)}")
    try:
        signal = msgspec.convert(payload, HOOKS[hook])
    except msgspec.ValidationError as error:
        # Only this kind of message quotes a value.
        problem, at, place = str(error).rpartition(" - at ")
        said = f"Invalid value{at}{place}" if problem.startswith("Invalid") else str(error)
        raise PayloadError(f"The {hook} payload is not valid: {said}") from None
    except UnicodeError:
        raise PayloadError(f"The {hook} payload has a name that is not Unicode text") from None
    if not signal.cwd.startswith("/") or _UNNAMEABLE.search(signal.cwd):
        raise PayloadError(f"The {hook} payload is not valid: `cwd` must be an absolute path")
    signal.cwd = _real(signal.cwd)  # A project is known by its real path, however the host spells it.
    return _tool_signal(hook, signal) if isinstance(signal, _Call) else signal


def _tool_signal(hook: str, call: _Call) -> signals.ToolSignal:
    action = None if call.tool_name is None else tools.action(call.tool_name, call.tool_input, call.cwd)
    if action and not call.can_ask:
        action = msgspec.structs.replace(action, askable=False)
    shared: dict[str, Any] = {
        "session_id": call.session_id,
        "cwd": call.cwd,
        "time": call.time,
        "call_id": call.tool_use_id,
        "input": call.tool_input,
        "action": action,
        "message_id": call.message_id,
        "by_user": call.by_user,
    }
    if hook == "post-tool-use":
        return signals.ToolEnd(**shared, result=tools.result(call.tool_response))
    if action is None:
        raise PayloadError(f"The {hook} payload is not valid: `tool_name` is missing")
    return signals.ToolStart(**shared)
