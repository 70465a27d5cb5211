"""The recorder's account of tool calls, the waits that hold them up, and the files they change."""

from typing import Any
from zlib import crc32

from harn.core.action import Action, Verdict
from harn.core.events import Outcome
from harn.core.scrub import label, size_of
from harn.core.signals import ToolEnd, ToolExit, ToolResult, ToolSignal, ToolStart, Usage, WaitEnd, WaitStart
from harn.core.state import OpenCall, OpenStep, OpenWait
from harn.core.step import Step

_REMEMBERED = 16
_WAIT_OUTCOMES: dict[str, Outcome] = {"reject": "denied", "cancelled": "interrupted"}


def start(step: Step, signal: ToolStart) -> None:
    verdict = signal.verdict
    call_id = _open(step, signal, verdict)
    if verdict and verdict.decision == "deny":
        _close(step, call_id, ToolResult(outcome="denied", decided_by="harn"))


def end(step: Step, signal: ToolEnd) -> None:
    state, action = step.state, signal.action
    call_id = _find(step, signal)
    if call_id is None:
        if action is None or signal.call_id in state.closed:
            return
        call_id = _open(step, signal, None)  # No hook ran before this call, so the guard never saw it.
    if call_id == signal.call_id:
        for nested in [i for i, call in state.calls.items() if call.host_id == call_id != i]:
            _close(step, nested, ToolResult(outcome="unknown"))
    _close(step, call_id, signal.result)
    if action and action.writes and signal.result.outcome == "succeeded":
        paths = [step.relative(action.cwd, path) for path in action.writes]
        step.emit("files.changed", {"source": "tool"}, call_id, paths=paths, worktree=step.root)
        if signal.message_id:
            _step_of(step, signal.message_id).edited += map(_fingerprint, paths)


def exit_later(step: Step, signal: ToolExit) -> None:
    step.emit("tool.exited", {"outcome": signal.outcome, "exit_code": signal.exit_code}, signal.tool_use_id)


def start_wait(step: Step, signal: WaitStart) -> None:
    state = step.state
    if signal.wait_id not in state.waits:
        step.open_turn()
        # The innermost call is the one that waits.
        sharing = (i for i, call in reversed(state.calls.items()) if call.host_id == signal.tool_use_id)
        call_id = next(sharing, signal.tool_use_id)
        state.waits[signal.wait_id] = OpenWait(signal.kind, step.time, call_id)
        facts = {"kind": signal.kind, "wait_id": signal.wait_id}
        step.emit("wait.started", facts, call_id, question=signal.question)


def end_wait(step: Step, signal: WaitEnd) -> None:
    if signal.wait_id in step.state.waits:
        _close_wait(step, signal.wait_id, _WAIT_OUTCOMES.get(signal.reply, "succeeded"), signal.reply)


def note_side_effects(step: Step, signal: Usage) -> None:
    """Charge the files that changed during a model response to its calls that could have changed them."""
    made = step.state.steps.pop(signal.message_id or "", None)
    if made is None or not made.calls:
        return
    edited = set(made.edited)
    paths = None if signal.files is None else [p for p in signal.files if _fingerprint(p) not in edited]
    if paths != []:
        _emit_side_effects(step, made, paths)


def close_all(step: Step, outcome: Outcome) -> None:
    state = step.state
    for wait_id in list(state.waits):
        _close_wait(step, wait_id, outcome, None)
    for call_id in [i for i, call in reversed(state.calls.items()) if not call.by_user]:
        _close(step, call_id, ToolResult(outcome=outcome))
    for made in state.steps.values():
        if made.calls:
            _emit_side_effects(step, made, None)
    state.steps.clear()


def _emit_side_effects(step: Step, made: OpenStep, paths: list[str] | None) -> None:
    facts = {"source": "snapshot", "call_ids": made.calls, "duration_ms": step.since(made.started)}
    step.emit("files.changed", facts if paths else facts | {"paths": None}, paths=paths, worktree=step.root)


def _open(step: Step, signal: ToolSignal, verdict: Verdict | None) -> str:
    state, action, call_id = step.state, signal.action, signal.call_id
    assert action is not None
    if not signal.by_user:
        step.open_turn()
    facts: dict[str, Any] = {
        "tool": label(action.tool),
        "decision": verdict and verdict.decision,
        "rule": verdict and label(verdict.rule),
    }
    if call_id in state.calls:
        state.nested += 1
        facts["parent_call_id"], call_id = call_id, f"{call_id}.{state.nested}"
    if signal.by_user:
        facts["by_user"] = True
    if action.opaque and signal.message_id and facts["decision"] != "deny":
        _step_of(step, signal.message_id).calls.append(call_id)
    private = bool(signal.private)
    state.calls[call_id] = OpenCall(
        signal.call_id, facts["tool"], step.time, _fingerprint(signal.input), private, signal.by_user
    )
    step.emit(
        "tool.requested",
        facts,
        call_id,
        input=_without_file_content(signal.input, action) if private else signal.input,
        paths=[step.relative(action.cwd, path) for path in action.reads + action.writes] or None,
        cwd=signal.cwd if signal.cwd != step.root else None,
        reason=verdict and verdict.reason,
    )
    return call_id


def _find(step: Step, signal: ToolEnd) -> str | None:
    """The open call that a result belongs to. Tool and input tell apart calls that share an id."""
    calls = step.state.calls
    found = [i for i, call in calls.items() if call.host_id == signal.call_id]
    if signal.action:
        found = [i for i in found if calls[i].tool == label(signal.action.tool)]
        if len(found) > 1:
            fingerprint = _fingerprint(signal.input)
            found.sort(key=lambda i: calls[i].fingerprint != fingerprint)
    return found[0] if found else None


def _close(step: Step, call_id: str, result: ToolResult) -> None:
    state = step.state
    call = state.calls.pop(call_id)
    state.closed = [*state.closed[1 - _REMEMBERED :], call_id]
    # The answer to a question can be announced after the call it released, so its wait stays open.
    asked = [w for w in state.waits.values() if w.call == call_id and w.kind == "permission"]
    waited = (call.wait_ms or 0) + sum(step.since(w.started) for w in asked) if asked else call.wait_ms
    unanswered = asked and result.outcome in ("interrupted", "unknown")
    facts: dict[str, Any] = {
        "tool": call.tool,
        "outcome": result.outcome,
        "exit_code": result.exit_code,
        "duration_ms": None if result.outcome == "unknown" else step.since(call.started),
        "decided_by": None if unanswered else result.decided_by if waited is None else "answer",
    }
    extras = {
        "wait_ms": waited,
        "output_bytes": None if result.output is None else size_of(result.output),
        "background": result.background or None,
        "child_session_id": label(result.child_session_id),
        "withheld": call.private or None,
    }
    facts |= {name: value for name, value in extras.items() if value is not None}
    content = {} if call.private else {"output": result.output, "diff": result.diff, "error": result.error}
    step.emit("tool.completed", facts, call_id, **content)


def _close_wait(step: Step, wait_id: str, outcome: Outcome, reply: str | None) -> None:
    wait = step.state.waits.pop(wait_id)
    elapsed = step.since(wait.started)
    if reply and wait.kind == "permission" and (call := step.state.calls.get(wait.call or "")):
        call.wait_ms = (call.wait_ms or 0) + elapsed
    facts = {
        "kind": wait.kind,
        "wait_id": wait_id,
        "outcome": outcome,
        "reply": reply,
        "duration_ms": elapsed,
    }
    step.emit("wait.ended", facts, wait.call)


def _step_of(step: Step, message_id: str) -> OpenStep:
    return step.state.steps.setdefault(message_id, OpenStep(step.time))


def _without_file_content(arguments: Any, action: Action) -> dict[str, Any]:
    """The arguments of a call on a credentials file, with only a size for any text meant for it."""
    names = {action.command, action.cwd, *action.reads, *action.writes}
    return {
        name: value if not isinstance(value, str) or value in names else f"[{size_of(value)} bytes withheld]"
        for name, value in (arguments.items() if isinstance(arguments, dict) else ())
    }


def _fingerprint(value: Any) -> int:
    return crc32(ascii(value).encode())
