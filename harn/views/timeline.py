"""Events as lines of a timeline."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import lru_cache, partial
from sqlite3 import Connection
from typing import Any

import click

from harn.core.events import Recorded
from harn.core.text import dollars, duration
from harn.core.when import local
from harn.ledger import queries
from harn.views.terminal import PROMPT, dim, mark, shown, summarize, undoing

_Payload = dict[str, Any]


class Timeline:
    """Remembers the day it has reached, so that it can be fed as events arrive."""

    def __init__(self) -> None:
        self._day: date | None = None

    def lines(self, db: Connection, events: Iterable[Recorded]) -> Iterator[str]:
        short = lru_cache(maxsize=256)(partial(queries.short_id, db))
        for event, request in _folded(events):
            moment = local((request or event).time)
            if moment.date() != self._day:
                yield ("\n" if self._day else "") + click.style(f"{moment:%a %Y-%m-%d}", bold=True)
                self._day = moment.date()
            if event.type in ("tool.completed", "tool.exited") and not request:
                request = queries.opening(db, "tool.requested", event.session, event.call, event.seq)
            remarks = ["erased"] * event.erased + ["imported"] * (event.provenance == "imported")
            parts = (
                dim(f"{moment:%H:%M:%S}  {shown(short(event.session or '')):<12}"),
                _describe(event, request),
                dim(f"({', '.join(remarks)})" if remarks else ""),
            )
            yield _joined(*parts)


def _folded(events: Iterable[Recorded]) -> Iterator[tuple[Recorded, Recorded | None]]:
    """A request that is followed at once by its result shares that line."""
    held = None
    for event in events:
        if held and (event.type, event.session, event.call) == ("tool.completed", held.session, held.call):
            yield event, held
            held = None
            continue
        if held:
            yield held, None
        held = event if event.type == "tool.requested" and "damaged" not in event.facts else None
        if not held:
            yield event, None
    if held:
        yield held, None


def _describe(event: Recorded, request: Recorded | None) -> str:
    payload = event.payload
    if payload.get("damaged"):
        return mark("failed", f"event {event.seq} is damaged. Run: harn verify")
    if event.type.startswith("tool."):
        payload = (request.payload if request else {}) | payload
    if describe := _DESCRIBERS.get(event.type):
        try:
            return describe(payload)
        except (KeyError, TypeError, ValueError, AttributeError):
            pass  # An altered event can have any shape, and the plain form below shows them all.
    facts = (f"{name}={shown(value, 60)}" for name, value in payload.items() if value is not None)
    return _joined(shown(event.type), dim(shown(" ".join(facts), 160)))


def _joined(*parts: str) -> str:
    return "  ".join(filter(None, parts))


def _took(payload: _Payload) -> str:
    return "" if payload.get("duration_ms") is None else dim(duration(payload["duration_ms"]))


def _ending(payload: _Payload) -> str:
    outcome, code = payload["outcome"], payload.get("exit_code")
    if payload.get("background"):
        return dim("left running")
    if outcome == "denied":
        by = {"harn": payload.get("rule"), "host": "the host", "answer": "an answer"}.get(
            payload["decided_by"]
        )
        return mark(outcome, f"denied by {shown(by)}" if by else "denied")
    words = f"exit {shown(code)}" if code else shown(outcome).replace("_", " ")
    return mark(outcome, None if outcome == "succeeded" else words)


def call_line(payload: _Payload) -> str:
    tool = payload.get("tool")
    name = "!" * bool(payload.get("by_user")) + shown(tool, 30)
    return f"  {name:<6} {summarize(tool, payload.get('input'), 70)}".rstrip()


def _requested(payload: _Payload) -> str:
    verdict = {"deny": "denied", "ask": "asked"}.get(payload["decision"])
    return _joined(call_line(payload), dim(f"{verdict} by {shown(payload['rule'])}" if verdict else "…"))


def _completed(payload: _Payload) -> str:
    error = shown(payload.get("error"), 60) if payload["outcome"] == "failed" else ""
    return _joined(call_line(payload), _ending(payload), _took(payload), dim(error))


def _session_started(payload: _Payload) -> str:
    parent = payload["parent_session_id"]
    started = f"subagent of {shown(parent)}" if parent else "session started"
    return _joined(dim(started), shown(payload.get("title")))


def _prompt(payload: _Payload, otherwise: str) -> str:
    text = shown(payload.get("prompt"), 100)
    return f"{PROMPT} {click.style(text, bold=True) if text else dim(otherwise)}"


def _turn_completed(payload: _Payload) -> str:
    outcome, said = payload["outcome"], payload.get("error") or payload.get("answer")
    return _joined(mark(outcome, f"turn {shown(outcome).replace('_', ' ')}"), _took(payload), shown(said, 70))


def _spent(payload: _Payload, name: str) -> str:
    tokens, used, limit = payload["tokens"], payload.get("context_used"), payload.get("context_limit")
    return dim(
        _joined(
            f"  {name:<6} {shown(payload['model'] or 'titles and other work')}",
            f"{sum(tokens.values()):,} tokens" if tokens else "",
            dollars(payload["cost_usd"]),
            f"context {used / limit:.0%}" if used and limit else "",
        )
    )


def _changed(payload: _Payload) -> str:
    paths = payload.get("paths")
    if not paths:
        return dim(
            "  files  " + ("changed" if "paths" not in payload else "unknown: the host could not tell")
        )
    more = f" and {len(paths) - 3:,} more" if len(paths) > 3 else ""
    return dim(f"  files  changed {', '.join(shown(path) for path in paths[:3])}{more}")


def over_budget(facts: _Payload) -> str:
    spent, limit = dollars(facts["spent_usd"]), dollars(facts["limit_usd"])
    return f"stopped: {spent} is spent, and budget.{shown(facts['budget'])} is {limit}"


_DESCRIBERS: dict[str, Callable[[_Payload], str]] = {
    "session.started": _session_started,
    "session.renamed": lambda p: _joined(dim("titled"), shown(p.get("title"))),
    "session.reverted": lambda p: _joined("", *undoing(p)),
    "session.ended": lambda p: dim("session ended"),
    "turn.started": lambda p: _prompt(p, "turn started"),
    "turn.steered": lambda p: _prompt(p, "turn") + dim("  steered"),
    "turn.retried": lambda p: _joined(f"  retry  {shown(p['attempt'])}", shown(p.get("error"))),
    "turn.completed": _turn_completed,
    "tool.requested": _requested,
    "tool.completed": _completed,
    "tool.exited": lambda p: _joined(call_line(p), _ending(p), dim("in the background")),
    "wait.started": lambda p: _joined("  " + mark("waiting", shown(p["kind"])), shown(p.get("question"))),
    "wait.ended": lambda p: _joined(
        "  " + mark(p["outcome"], f"{shown(p['kind'])}: {shown(p['reply'] or 'no answer')}"), _took(p)
    ),
    "usage.observed": lambda p: _spent(p, "model"),
    "context.compacted": lambda p: _spent(p, "compacted"),
    "files.changed": _changed,
    "check.completed": lambda p: _joined(f"  check  {shown(p.get('command'))}", _ending(p), _took(p)),
    "budget.exceeded": lambda p: mark("denied", over_budget(p)),
    "run.started": lambda p: dim(f"run {shown(p['run_id'])} started"),
    "run.completed": lambda p: _joined(
        mark(p["outcome"], f"run {shown(p['run_id'])} {shown(p['outcome'])}"), shown(p.get("error"))
    ),
    "ledger.epoch": lambda p: dim(f"ledger epoch: {shown(p['reason']).replace('_', ' ')}"),
    "diagnostic": lambda p: _joined(mark("unknown", shown(p["code"])), shown(p["message"], 160)),
}
