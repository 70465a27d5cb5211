"""What an adapter tells the recorder: one thing a host did, in words that no host owns."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from harn.core.action import Action, Verdict
from harn.core.events import Outcome, now
from harn.core.touches import Touches
from harn.core.usage import Count, Dollars, Tokens, Total

Id = Annotated[str, Meta(pattern=r"\A[!-~]{1,200}\Z")]
Time = Annotated[int, Meta(ge=0, lt=253_402_214_400_000)]  # Milliseconds, before the year 10000.
Decider = Literal["harn", "host", "answer"]


class Signal(Struct, kw_only=True):
    session_id: Id
    cwd: str
    time: Time = field(default_factory=now)


class SessionStart(Signal, kw_only=True):
    """Also sent when a host takes up a session again. Only the first one starts it."""

    parent_session_id: Id | None = None
    forked_from: Id | None = None
    title: str | None = None
    host_version: str | None = None
    total: Total | None = None


class SessionRename(Signal, kw_only=True):
    title: str


class SessionEnd(Signal, kw_only=True):
    pass


class Revert(Signal, kw_only=True):
    """A person took the session back to just before a message, or with `redo` forward again."""

    message_id: Id | None = None  # None once all of it is back.
    redo: bool = False
    files: tuple[str, ...] = ()


class Prompt(Signal, kw_only=True):
    prompt: str
    message_id: Id | None = None
    attachments: tuple[str, ...] = ()


class TurnStart(Signal, kw_only=True):
    """The host began to work, with or without a prompt."""


class Retry(Signal, kw_only=True):
    attempt: Count | None = None
    error: str | None = None


class Stop(Signal, kw_only=True):
    outcome: Outcome = "succeeded"
    answer: str | None = None
    error: str | None = None


class ToolSignal(Signal, kw_only=True):
    call_id: Id
    input: Any = None
    action: Action | None = None  # None when the host does not say which tool a result is from.
    message_id: Id | None = None  # The model response that asked for the call.
    by_user: bool = False
    touched: Touches | None = None  # What the guard found. The journal works it out if the guard did not.


class ToolStart(ToolSignal, kw_only=True):
    verdict: Verdict | None = None  # None when the guard had no say.


class ToolResult(Struct, kw_only=True):
    outcome: Outcome
    exit_code: int | None = None
    output: str | None = None
    error: str | None = None
    diff: str | None = None
    decided_by: Decider | None = None
    background: bool = False
    child_session_id: str | None = None


class ToolEnd(ToolSignal, kw_only=True):
    result: ToolResult


class ToolExit(Signal, kw_only=True):
    """A call that was left running in the background has ended."""

    tool_use_id: Id
    outcome: Outcome
    exit_code: Annotated[int, Meta(ge=-(2**31), le=2**32)] | None = None


class WaitStart(Signal, kw_only=True):
    wait_id: Id
    kind: Literal["permission", "question"]
    tool_use_id: Id | None = None
    question: str | None = None


class WaitEnd(Signal, kw_only=True):
    wait_id: Id
    reply: Literal["once", "always", "reject", "answered", "cancelled"]


class Usage(Signal, kw_only=True):
    """One model call. `files` are those the host saw change meanwhile, or None if it cannot tell."""

    model: str | None = None
    message_id: Id | None = None
    cost_usd: Dollars | None = None
    tokens: Tokens | None = None
    context_limit: Count | None = None
    started: Time | None = None
    files: tuple[str, ...] | None = None


class Compaction(Usage, kw_only=True):
    outcome: Outcome = "succeeded"


class UsageTotal(Signal, kw_only=True):
    total: Total


class ContextRequest(Signal, kw_only=True):
    """The host is about to call the model, and asks what to add. Nothing is recorded."""
