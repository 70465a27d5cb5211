"""What agent-hook reads and what it answers. docs/agent-hook.md describes both."""

import json
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from harn.adapters.base import Adapter
from harn.core.action import Decision
from harn.core.errors import PayloadError
from harn.core.events import Event, now
from harn.core.signals import Id, Signal
from harn.core.usage import Count

MAX_FRAME_BYTES = 128 << 20


class Reply(Struct, omit_defaults=True):
    id: int | str | None = None
    decision: Decision | None = None
    rule: str | None = None
    reason: str | None = None
    context: str | None = None
    stop: str | None = None  # Why the session may make no further model request.
    error: str | None = None  # Why the frame could not be read.
    unsaved: str | None = None  # Why the frame is not stored yet.


class Frame(Struct):
    hook: str
    payload: Any = None
    id: Annotated[int, Meta(ge=0, le=2**53)] | Id | None = None
    instance: Id | None = None
    pid: Annotated[int, Meta(gt=0, lt=2**31)] | None = None  # The host, if it is not the parent process.
    long_lived: bool = False  # The host stays up after a turn, so it can be prompted again.
    # A dry run of a call that is about to come, with its true input or a stand-in. It gets no reply.
    rehearsal: Literal["exact", "stand-in"] | None = None
    applied: Reply | None = None  # On a frame sent again: what the plugin did about it the first time.


class Job(Struct):
    """A frame that has been read, on its way to the ledger."""

    frame: Frame
    item: Signal | Event
    reply: Reply
    size: int = 0
    answered: bool = False  # The host has acted on the reply, so it must not change.
    stored: bool = False  # Its rehearsal was committed in its place.


def is_rehearsed_by(job: Job, rehearsal: Job) -> bool:
    """Whether a call has come just as it was rehearsed."""
    real, dry = job.frame, rehearsal.frame
    if job.reply.error or rehearsal.reply.error or real.rehearsal or real.applied:
        return False
    same_sender = (real.hook, real.instance, real.pid) == (dry.hook, dry.instance, dry.pid)
    return same_sender and bool(real.payload | {"time": 0} == dry.payload | {"time": 0})


class _Gap(Struct):
    frames: Count
    reason: Literal["queue_overflow", "unreadable_event"] = "queue_overflow"


def read_frame(adapter: Adapter, line: bytes) -> Job:
    """One line of `agent-hook serve`."""
    frame = Frame("")
    try:
        fields = _load(line)
        if isinstance(fields, dict) and type(fields.get("id")) is int:
            frame.id = fields["id"]
        frame = msgspec.convert(fields, Frame)
        return _job(adapter, frame, len(line))
    except (msgspec.ValidationError, UnicodeError):
        return unreadable(frame, 'A frame must be like {"id": 1, "hook": "stop", "payload": {…}}', len(line))
    except PayloadError as error:
        return unreadable(frame, str(error), len(line))


def read_payload(adapter: Adapter, hook: str, data: bytes) -> Job:
    """The input of a one-shot hook."""
    try:
        return _job(adapter, Frame(hook, _load(data)), len(data))
    except msgspec.ValidationError:
        return unreadable(Frame(hook), "A gap needs a count of `frames`", len(data))
    except PayloadError as error:
        return unreadable(Frame(hook), str(error), len(data))


def unreadable(frame: Frame, problem: str, size: int, code: str = "bad_input") -> Job:
    """A diagnostic in a frame's place. A tool call that cannot be read cannot be let through."""
    reply = Reply(frame.id, error=problem)
    if frame.hook == "pre-tool-use":
        reply.decision, reply.reason = "deny", f"harn could not read this call. {problem}"
    return Job(frame, Event("diagnostic", now(), {"code": code, "message": problem, "bytes": size}), reply)


def _job(adapter: Adapter, frame: Frame, size: int) -> Job:
    item: Signal | Event
    if frame.hook == "gap":
        item = Event("ledger.gap", now(), msgspec.structs.asdict(msgspec.convert(frame.payload, _Gap)))
    else:
        item = adapter.parse(frame.hook, frame.payload)
    return Job(frame, item, Reply(frame.id), size, answered=frame.applied is not None)


def _load(data: bytes) -> Any:
    if len(data) > MAX_FRAME_BYTES:
        raise PayloadError(f"The input is over the limit of {MAX_FRAME_BYTES >> 20} MiB")
    if not data or data.isspace():
        raise PayloadError("The input is empty", "Send one JSON object on standard input.")
    try:
        # Unlike the faster parsers, this one accepts the lone surrogates that JavaScript strings can hold.
        return json.loads(data.decode(errors="replace").removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise PayloadError(f"The input is not JSON, from character {error.pos}") from None
    except (RecursionError, ValueError):
        raise PayloadError("The input is nested too deeply, or has a number that is too long") from None
