"""The recorder: a session's state and a signal in, events out. It closes whatever a host leaves open."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from harn.core import calls, changes, signals
from harn.core.events import Outcome
from harn.core.scrub import label
from harn.core.step import Step
from harn.core.usage import Tokens, Total


def record(step: Step, signal: signals.Signal) -> None:
    """Advance `step.state` by one signal, and add what happened to `step.events`."""
    if not step.state.started and not isinstance(signal, signals.SessionStart):
        _start(step, signals.SessionStart(session_id=signal.session_id, cwd=signal.cwd))
    _HANDLERS[type(signal)](step, signal)


def end_turn(step: Step, outcome: Outcome, answer: str | None = None, error: str | None = None) -> None:
    state = step.state
    if state.turn is None:
        return
    calls.close_all(step, "interrupted" if outcome == "interrupted" else "unknown")
    _count_the_rest(step)
    # Nobody saw an abandoned turn end, so its length is not known.
    elapsed = None if outcome == "unknown" else step.since(state.turn_started)
    step.emit("turn.completed", {"outcome": outcome, "duration_ms": elapsed}, answer=answer, error=error)
    state.turn = state.owner = None


def _start(step: Step, signal: signals.SessionStart) -> None:
    state = step.state
    if signal.total:
        # What was spent while nothing was recording is for `import` to explain.
        state.counted, state.reported = signal.total, None
    if not state.started:
        state.started = True
        facts = {
            "parent_session_id": signal.parent_session_id,
            "root_session_id": state.root,
            "forked_from": signal.forked_from,
            "host_version": label(signal.host_version),
        }
        step.emit("session.started", facts, title=signal.title, cwd=signal.cwd)


def _rename(step: Step, signal: signals.SessionRename) -> None:
    step.emit("session.renamed", {}, title=signal.title)


def _end(step: Step, signal: signals.SessionEnd) -> None:
    end_turn(step, "unknown")
    step.emit("session.ended", {})


def _prompt(step: Step, signal: signals.Prompt) -> None:
    content = {"prompt": signal.prompt, "attachments": list(signal.attachments) or None}
    if step.state.turn:
        step.emit("turn.steered", {"message_id": signal.message_id}, **content)
    else:
        step.open_turn(signal.message_id, **content)


def _retry(step: Step, signal: signals.Retry) -> None:
    step.emit("turn.retried", {"attempt": signal.attempt}, error=signal.error)


def _usage(step: Step, signal: signals.Usage) -> None:
    step.emit("usage.observed", {"purpose": "step", **_count(step, signal)})
    changes.settle(step, signal)


def _compaction(step: Step, signal: signals.Compaction) -> None:
    step.state.compacted = True
    step.emit("context.compacted", {"outcome": signal.outcome, **_count(step, signal)})


def _count(step: Step, signal: signals.Usage) -> dict[str, Any]:
    state, tokens = step.state, signal.tokens
    cost = state.counted.cost_usd + (signal.cost_usd or 0)
    state.counted = Total(cost, state.counted.tokens + (tokens or Tokens()))
    state.priced = signal.cost_usd is not None
    return {
        "model": label(signal.model),
        "message_id": signal.message_id,
        "tokens": asdict(tokens) if tokens else None,
        "cost_usd": signal.cost_usd,
        "context_used": tokens.total if tokens else None,
        "context_limit": signal.context_limit,
        "duration_ms": None if signal.started is None else step.since(signal.started),
    }


def _total(step: Step, signal: signals.UsageTotal) -> None:
    # Inside a turn a total can run ahead of the calls that make it up, so it waits for the turn's end.
    step.state.reported = signal.total
    if step.state.turn is None:
        _count_the_rest(step)


def _count_the_rest(step: Step) -> None:
    """Record what the host's total holds beyond the calls it announced: in practice, the title."""
    state = step.state
    reported, state.reported = state.reported, None
    if reported is None or reported.tokens.total <= state.counted.tokens.total:
        return
    cost = max(round(reported.cost_usd - state.counted.cost_usd, 12), 0)
    facts = {
        "purpose": "other",
        "model": None,
        "tokens": asdict(reported.tokens - state.counted.tokens),
        "cost_usd": cost if cost or state.priced else None,
        "context_used": None,
        "context_limit": None,
    }
    step.emit("usage.observed", facts)
    state.counted = reported


_HANDLERS: dict[type[signals.Signal], Callable[[Step, Any], None]] = {
    signals.SessionStart: _start,
    signals.SessionRename: _rename,
    signals.SessionEnd: _end,
    signals.Revert: changes.reverted,
    signals.Prompt: _prompt,
    signals.TurnStart: lambda step, _: step.open_turn(),
    signals.Retry: _retry,
    signals.Stop: lambda step, stop: end_turn(step, stop.outcome, stop.answer, stop.error),
    signals.ToolStart: calls.start,
    signals.ToolEnd: calls.end,
    signals.ToolExit: calls.exit_later,
    signals.WaitStart: calls.start_wait,
    signals.WaitEnd: calls.end_wait,
    signals.Usage: _usage,
    signals.Compaction: _compaction,
    signals.UsageTotal: _total,
}
