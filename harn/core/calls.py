"""The recorder's account of tool calls, and of the waits that hold them up."""

from typing import Any

from harn.core import changes
from harn.core.action import Verdict
from harn.core.events import Outcome
from harn.core.scrub import label, size_of, withhold
from harn.core.signals import ToolEnd, ToolExit, ToolResult, ToolSignal, ToolStart, WaitEnd, WaitStart
from harn.core.state import OpenCall, OpenWait, fingerprint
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
        _close_nested(step, call_id, signal.result.outcome)
    _close(step, call_id, signal.result)
    if action and action.writes and signal.result.outcome == "succeeded":
        changes.edited(step, signal, action, call_id)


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
        call = state.calls.get(call_id or "")
        # The question quotes the command, which may be withheld.
        step.emit("wait.started", facts, call_id, question=None if call and call.private else signal.question)


def end_wait(step: Step, signal: WaitEnd) -> None:
    if signal.wait_id in step.state.waits:
        _close_wait(step, signal.wait_id, _WAIT_OUTCOMES.get(signal.reply, "succeeded"), signal.reply)


def close_all(step: Step, outcome: Outcome) -> None:
    state = step.state
    for wait_id in list(state.waits):
        _close_wait(step, wait_id, outcome, None)
    for call_id in [i for i, call in reversed(state.calls.items()) if not call.by_user]:
        _close(step, call_id, ToolResult(outcome=outcome))
    changes.abandon(step)


def _close_nested(step: Step, call_id: str, ending: Outcome) -> None:
    """The host gives no result for a call inside a script that was stopped. A refusal was of the last."""
    nested = [i for i, call in step.state.calls.items() if call.host_id == call_id != i]
    for inner in nested:
        shares = ending == "interrupted" or (ending == "denied" and inner == nested[-1])
        _close(step, inner, ToolResult(outcome=ending if shares else "unknown"))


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
    touched = signal.touched
    private = bool(touched and touched.private)
    if outer := state.calls.get(call_id):
        outer.private |= private  # A script can print whatever its calls return.
        state.nested += 1
        facts["parent_call_id"], call_id = call_id, f"{call_id}.{state.nested}"
    if signal.by_user:
        facts["by_user"] = True
    if action.opaque and facts["decision"] != "deny":
        changes.expect(step, signal, action, call_id)
    state.calls[call_id] = OpenCall(
        signal.call_id, facts["tool"], step.time, fingerprint(signal.input), private, signal.by_user
    )
    named = action.reads + action.writes or (touched.writes if touched and private else ())
    step.emit(
        "tool.requested",
        facts,
        call_id,
        input=withhold(signal.input, action, touched) if touched and private else signal.input,
        paths=[step.relative(action.cwd, path) for path in named] or None,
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
            wanted = fingerprint(signal.input)
            found.sort(key=lambda i: calls[i].fingerprint != wanted)
    return found[0] if found else None


def _close(step: Step, call_id: str, result: ToolResult) -> None:
    state = step.state
    call = state.calls.pop(call_id)
    if result.outcome == "denied":
        changes.excuse(step, call_id)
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
