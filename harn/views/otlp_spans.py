"""A story's steps as spans, after version 1.41.0 of the OpenTelemetry GenAI semantic conventions."""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec.json import encode
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harn.views.step import Step

SCHEMA_URL = "https://opentelemetry.io/schemas/1.41.0"
_NS = 1_000_000  # In a millisecond.
_ERRORS = ("failed", "timed_out", "denied")
_SPANS = ("loop", "turn", "call", "wait", "response", "compaction", "check")
_MOMENTS = ("steer", "retry", "budget")
_FACTS = (
    *("exit_code", "decision", "rule", "decided_by", "by_user", "background", "wait_ms", "reply"),
    *("child_session_id", "purpose", "cost_usd", "context_used", "context_limit", "handed_back"),
    *("attempt", "budget", "spent_usd", "limit_usd", "error_class"),
)
_TEXTS = ("question", "reason", "command", "diff")


class Place(NamedTuple):
    """Where the spans of some steps belong."""

    trace: bytes | None  # None at the top of a session, where each turn starts a trace of its own.
    parent: bytes
    shared: dict[str, Any]  # Attributes that every span here carries.
    settled: int | None = 0  # The seq by which this place was known for good, if it is yet.


def finished_spans(story: Step, after: int, content: bool) -> Iterator[Span]:
    """The spans that were finished by events later than seq `after`, in an order that never varies.

    A span leaves when it ends, so one that is open now is in a later export however many pass it.
    """
    for step, place in _placed(story, Place(None, b"", {})):
        if step.closed and place.settled is not None and max(step.closed, place.settled) > after:
            yield _span(step, place, content)


def _placed(outer: Step, place: Place) -> Iterator[tuple[Step, Place]]:
    if outer.kind == "session":
        shared = {"gen_ai.conversation.id": outer.id, "harn.adapter": outer.data["adapter"]}
        place = place._replace(shared=place.shared | shared)
    elif outer.kind == "run":
        shared = {
            "harn.run_id": outer.id,
            "harn.role": outer.data.get("role"),
            "harn.round": outer.data.get("round"),
        }
        place = place._replace(shared=place.shared | shared)
        if loop := outer.data.get("parent_run_id"):
            place = place._replace(trace=_id("trace", loop)[:16], parent=_id("span", loop)[:8])
    elif outer.kind in _SPANS and outer.data.get("purpose") != "run":
        inside = _inside(outer, place)
        yield outer, place._replace(trace=inside.trace)
        place = inside
    checked = place
    for step in outer.steps:
        if step.kind == "turn":
            checked = _inside(step, place)
        if step.kind == "check":  # It follows the turn that it is about, and belongs in that turn's trace.
            yield from _placed(step, checked)
        elif step.kind == "session" and place.settled is not None:
            # Only a call's result names its subagent, so until then its spans have no certain parent.
            named = outer.closed if outer.kind != "session" else 0
            yield from _placed(step, place._replace(settled=named and max(named, place.settled)))
        else:
            yield from _placed(step, place)


def _inside(step: Step, place: Place) -> Place:
    key = _key(step, place)
    return place._replace(trace=place.trace or _id("trace", *key)[:16], parent=_id("span", *key)[:8])


def _key(step: Step, place: Place) -> tuple[object, ...]:
    """A session's id is unique in the world, and a seq within its ledger."""
    return (
        (step.id,) if step.kind == "loop" else (place.shared["gen_ai.conversation.id"], step.seq, step.start)
    )


def _id(*parts: object) -> bytes:
    return sha256(encode(parts)).digest()


def _span(step: Step, place: Place, content: bool) -> Span:
    data = step.data
    name, own = _describe(step, place)
    values = place.shared | own | _facts(step) | (_content(step) if content else {})
    span = Span(
        trace_id=place.trace or b"",
        span_id=_id("span", *_key(step, place))[:8],
        parent_span_id=place.parent,
        name=name,
        kind=Span.SPAN_KIND_CLIENT if step.kind in ("response", "compaction") else Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=max(step.start, 0) * _NS,
        end_time_unix_nano=step.end * _NS,
    )
    if step.outcome in _ERRORS:
        values["error.type"] = data.get("error_class") or step.outcome
        span.status.code = Status.STATUS_CODE_ERROR
        span.status.message = str(data.get("error") or "") if content else ""
    span.attributes.extend(attributes(values))
    for moment in step.steps:
        if moment.kind in _MOMENTS:
            said = {f"harn.{k}": moment.data.get(k) for k in ("prompt", "error")} if content else {}
            event = span.events.add(name=f"harn.{moment.kind}", time_unix_nano=moment.start * _NS)
            event.attributes.extend(attributes(_facts(moment) | said))
    return span


def _describe(step: Step, place: Place) -> tuple[str, dict[str, Any]]:
    """A span's name, and the attributes that the conventions give its operation."""
    data = step.data
    values: dict[str, Any]
    subject: str | None
    match step.kind:
        case "loop":
            operation, subject = "invoke_workflow", "loop"
            values = {"gen_ai.workflow.name": subject, "harn.run_id": step.id}
        case "turn":
            operation, subject = "invoke_agent", place.shared["harn.adapter"]
            # Usage stays on the model calls: backends add up a trace's spans, and would count it twice.
            models = [s.data["model"] for s in step.steps if s.kind == "response" and s.data.get("model")]
            values = {"gen_ai.agent.name": subject, "harn.turn_id": step.id, **_model(*models[-1:])}
        case "call":
            operation, subject = "execute_tool", data.get("tool")
            values = {
                "gen_ai.tool.name": subject,
                "gen_ai.tool.call.id": step.id,
                "gen_ai.tool.type": "function",
            }
        case "response" | "compaction":
            values = _model(data.get("model")) | _usage(data.get("tokens"))
            operation, subject = "chat", values["gen_ai.request.model"]
            values["harn.purpose"] = data.get("purpose", "compaction")
        case _:
            return f"{step.kind} {data.get('kind', '')}".strip(), {}
    return f"{operation} {subject or ''}".strip(), {"gen_ai.operation.name": operation, **values}


def _model(name: str | None = None) -> dict[str, Any]:
    provider, slash, model = (name or "").partition("/")
    return {
        "gen_ai.provider.name": provider if slash else "unknown",  # The conventions require one.
        "gen_ai.request.model": model if slash else name,
    }


def _usage(tokens: dict[str, int] | None) -> dict[str, Any]:
    """The ledger's kinds of token do not overlap. The conventions' totals hold their parts."""
    if not tokens:
        return {}
    return {
        "gen_ai.usage.input_tokens": tokens["input"] + tokens["cache_read"] + tokens["cache_write"],
        "gen_ai.usage.output_tokens": tokens["output"] + tokens["reasoning"],
        "gen_ai.usage.cache_read.input_tokens": tokens["cache_read"],
        "gen_ai.usage.cache_creation.input_tokens": tokens["cache_write"],
        "gen_ai.usage.reasoning.output_tokens": tokens["reasoning"],
    }


def _facts(step: Step) -> dict[str, Any]:
    values = {f"harn.{name}": step.data[name] for name in _FACTS if name in step.data}
    if values.get("harn.cost_usd") is not None:
        values["harn.cost_usd"] = float(values["harn.cost_usd"])  # A backend wants one type a key.
    return values | {"harn.outcome": step.outcome, "harn.seq": step.seq}


def _content(step: Step) -> dict[str, Any]:
    data = step.data
    values = {f"harn.{name}": data.get(name) for name in _TEXTS}
    values["gen_ai.tool.call.arguments"] = data.get("input")
    values["gen_ai.tool.call.result" if step.kind == "call" else "harn.output"] = data.get("output")
    if data.get("prompt"):
        values["gen_ai.input.messages"] = [_message("user", data["prompt"])]
    if data.get("answer"):
        reason = "stop" if step.outcome == "succeeded" else "error"
        values["gen_ai.output.messages"] = [_message("assistant", data["answer"]) | {"finish_reason": reason}]
    return values


def _message(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def attributes(values: Mapping[str, Any]) -> list[KeyValue]:
    """What is unknown is left out. Structures go as JSON text, which every backend can store."""
    return [KeyValue(key=key, value=_value(value)) for key, value in values.items() if value is not None]


def _value(value: object) -> AnyValue:
    match value:
        case str():
            return AnyValue(string_value=value)
        case bool():
            return AnyValue(bool_value=value)
        case int() if abs(value) < 2**63:
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
    return AnyValue(string_value=encode(value).decode())
