"""The published contract of a V3 event. `python -m harn.core.contract` prints it as a JSON Schema."""

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from harn.core.action import Decision
from harn.core.events import EventType, Outcome, Provenance
from harn.core.signals import Decider


class Payload(BaseModel):
    # Content can be absent: under `capture: metadata`, or once erased. New fields may come within V3.
    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)


class Tokens(BaseModel):
    """The kinds do not overlap."""

    input: int
    output: int
    reasoning: int
    cache_read: int
    cache_write: int


class SessionStarted(Payload):
    parent_session_id: str | None
    root_session_id: str
    """The session at the top of this one's tree of subagents."""
    forked_from: str | None
    host_version: str | None
    title: str | None = None
    cwd: str | None = None


class SessionRenamed(Payload):
    title: str | None = None


class SessionReverted(Payload):
    message_id: str | None
    """The first message that is now undone. Null once all is redone."""
    redo: bool


class TurnStarted(Payload):
    owner: str | None
    """The host process, as `pid:start`. The turn is live while it is."""
    prompt: str | None = None
    attachments: list[str] | None = None
    worktree: str | None = None


class TurnSteered(Payload):
    message_id: str | None
    prompt: str | None = None
    attachments: list[str] | None = None


class TurnRetried(Payload):
    attempt: int | None
    error: str | None = None


class TurnCompleted(Payload):
    outcome: Outcome
    duration_ms: int | None
    answer: str | None = None
    error: str | None = None


class ToolRequested(Payload):
    tool: str
    decision: Decision | None
    """The guard's. Null if it had no say, as for an imported call or a person's own shell."""
    rule: str | None
    reason: str | None = None
    input: JsonValue = None
    paths: list[str] | None = None
    cwd: str | None = None
    """Given when it is not the worktree's root."""
    parent_call_id: str | None = None
    by_user: bool = False


class ToolCompleted(Payload):
    tool: str
    outcome: Outcome
    exit_code: int | None
    duration_ms: int | None
    decided_by: Decider | None
    """What let the call run or stopped it: a harn rule, a host rule, or an answer to a question."""
    wait_ms: int | None = None
    output: str | None = None
    output_bytes: int | None = None
    diff: str | None = None
    error: str | None = None
    withheld: bool = False
    """The call touched a credentials file, so only the size of its output is kept."""
    background: bool = False
    """The call goes on running. `tool.exited` has its end."""
    child_session_id: str | None = None


class ToolExited(Payload):
    outcome: Outcome
    exit_code: int | None


class Wait(Payload):
    kind: Literal["permission", "question"]
    wait_id: str


class WaitStarted(Wait):
    question: str | None = None


class WaitEnded(Wait):
    outcome: Outcome
    reply: Literal["once", "always", "reject", "answered", "cancelled"] | None
    """The host does not say who gave it."""
    duration_ms: int


class Spent(Payload):
    model: str | None
    tokens: Tokens | None
    cost_usd: float | None
    """Null for a model with no price."""
    context_used: int | None
    context_limit: int | None
    message_id: str | None = None
    duration_ms: int | None = None
    """From the request to the end of the tool calls that its response asked for."""


class UsageObserved(Spent):
    purpose: Literal["step", "other"]
    """`other` is what the host's total holds beyond its steps, such as the cost of a title."""


class ContextCompacted(Spent):
    outcome: Outcome


class FilesChanged(Payload):
    source: Literal["tool", "snapshot", "revert"]
    """An edit tool named the files, the host saw them change while `call_ids` ran, or it put them back."""
    paths: list[str] | None = None
    """From the worktree's root. Null if the host could not tell."""
    worktree: str | None = None
    call_ids: list[str] | None = None
    duration_ms: int | None = None


class CheckCompleted(Payload):
    outcome: Outcome
    exit_code: int | None
    duration_ms: int
    handed_back: bool
    command: str | None = None
    output: str | None = None


class BudgetExceeded(Payload):
    budget: Literal["session_usd", "day_usd"]
    spent_usd: float
    limit_usd: float


class RunStarted(Payload):
    """The rest of the payload is the request."""

    run_id: str


class RunCompleted(Payload):
    """The rest of the payload is the result."""

    run_id: str
    outcome: Outcome


class LedgerEpoch(Payload):
    reason: Literal["first_use", "capabilities_changed"]
    capabilities: str | None
    harn_version: str
    format: int
    nonce: str


class LedgerGap(Payload):
    reason: Literal["queue_overflow", "unreadable_event", "ledger_unwritable", "ledger_corrupt", "head_lost"]
    frames: int | None = None
    kept_as: str | None = None
    lost_seq: int | None = None
    lost_hash: str | None = None


class LedgerErased(Payload):
    reason: Literal["session", "matching", "prune"]
    events: int
    ranges: list[tuple[int, int]]
    """The first and last seq of each stretch whose content is gone."""
    sessions: list[str] = []
    before: int | None = None
    files: list[str] = []


class Damage(BaseModel):
    kind: str
    seq: int
    last: int
    mark: str


class LedgerAcknowledged(Payload):
    damage: list[Damage]


class Diagnostic(Payload):
    code: str
    message: str
    bytes: int | None = None


PAYLOADS: dict[EventType, type[Payload]] = {
    "session.started": SessionStarted,
    "session.renamed": SessionRenamed,
    "session.reverted": SessionReverted,
    "session.ended": Payload,
    "turn.started": TurnStarted,
    "turn.steered": TurnSteered,
    "turn.retried": TurnRetried,
    "turn.completed": TurnCompleted,
    "tool.requested": ToolRequested,
    "tool.completed": ToolCompleted,
    "tool.exited": ToolExited,
    "wait.started": WaitStarted,
    "wait.ended": WaitEnded,
    "usage.observed": UsageObserved,
    "context.compacted": ContextCompacted,
    "files.changed": FilesChanged,
    "check.completed": CheckCompleted,
    "budget.exceeded": BudgetExceeded,
    "run.started": RunStarted,
    "run.completed": RunCompleted,
    "ledger.epoch": LedgerEpoch,
    "ledger.gap": LedgerGap,
    "ledger.erased": LedgerErased,
    "ledger.acknowledged": LedgerAcknowledged,
    "diagnostic": Diagnostic,
}


class Contract(BaseModel):
    name: Literal["harn.event"]
    major: Literal[3]


class Scope(BaseModel):
    session_id: str | None
    turn_id: str | None
    call_id: str | None


class HarnEvent(BaseModel):
    """One line of `harn log --json`."""

    contract: Contract
    seq: int = Field(ge=1)
    event_id: str
    event_type: EventType
    time: datetime
    adapter: str
    provenance: Provenance
    scope: Scope
    payload: dict[str, JsonValue]
    erased: bool
    hash: str = Field(pattern="^[0-9a-f]{64}$")


def json_schema() -> dict[str, Any]:
    """The envelope's schema, with each type of event tied to its payload's."""
    schema = HarnEvent.model_json_schema()
    cases = []
    for kind, model in PAYLOADS.items():
        payload = model.model_json_schema()
        schema["$defs"] |= payload.pop("$defs", {}) | {model.__name__: payload}
        then = {"properties": {"payload": {"$ref": f"#/$defs/{model.__name__}"}}}
        cases.append({"if": {"properties": {"event_type": {"const": kind}}}, "then": then})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "allOf": cases}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
