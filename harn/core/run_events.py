"""What a run tells its caller as it goes. `session_id` is a subagent's when a subagent did it."""

from typing import Any, Literal

from msgspec import Struct

from harn.core.action import Action
from harn.core.events import Outcome
from harn.core.loop import LoopStep
from harn.core.result import Check, Failure
from harn.core.usage import Tokens


class RunEvent(Struct, frozen=True, tag=True):
    session_id: str | None


class SessionStarted(RunEvent, frozen=True):
    parent_id: str | None
    title: str | None


class StepStarted(RunEvent, frozen=True):
    """A request to the model. A retry repeats the `message_id`."""

    message_id: str
    model: str
    priced: bool


class Text(RunEvent, frozen=True):
    text: str


class ToolStarted(RunEvent, frozen=True):
    call_id: str
    action: Action
    input: Any


class ToolEnded(ToolStarted, frozen=True):
    outcome: Outcome
    exit_code: int | None
    error: str | None


class StepEnded(RunEvent, frozen=True):
    """The model's response has been dealt with. `last` if it was an answer, after which a turn ends."""

    message_id: str | None
    model: str | None
    cost_usd: float | None
    tokens: Tokens
    last: bool
    files: tuple[str, ...] | None  # From the worktree's root. None if the host cannot tell.


class Retrying(RunEvent, frozen=True):
    attempt: int
    failure: Failure


class Question(Struct, frozen=True):
    text: str
    options: tuple[str, ...]
    multiple: bool


class Waiting(RunEvent, frozen=True):
    """An attended session needs a person. `reason` is why a permission is asked for, if one was given."""

    id: str
    kind: Literal["permission", "question"]
    text: str
    reason: str | None
    questions: tuple[Question, ...] = ()


class WaitEnded(RunEvent, frozen=True):
    id: str


class TurnStarted(RunEvent, frozen=True):
    """Told of attended sessions only."""


class TurnEnded(RunEvent, frozen=True):
    outcome: Outcome
    failure: Failure | None = None


class Checked(RunEvent, frozen=True):
    check: Check


class RoleEnded(RunEvent, frozen=True):
    """A step of a loop is over."""

    step: LoopStep


class Notice(RunEvent, frozen=True):
    """Something harn wants a person to know. It is also among the result's `warnings`."""

    message: str
