"""How a run ended."""

from typing import Any, Literal

from msgspec import Struct

from harn.core.errors import HarnError
from harn.core.events import Outcome
from harn.core.usage import Tokens

ErrorClass = Literal[
    "auth",
    "quota",
    "rate_limit",
    "server",
    "bad_request",
    "refusal",
    "no_model",
    "incomplete",
    "invalid_output",
    "check_failed",
    "timeout",
    "cancelled",
    "budget",
    "output_limit",
    "host_missing",
    "host_error",
]
_OUTCOMES: dict[ErrorClass, Outcome] = {
    "timeout": "timed_out",
    "cancelled": "interrupted",
    "budget": "interrupted",
    "output_limit": "interrupted",
}


class Failure(Struct, frozen=True):
    error_class: ErrorClass
    message: str
    fix: str | None = None

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES.get(self.error_class, "failed")

    def __str__(self) -> str:
        return f"{self.message}\n{self.fix}" if self.fix else self.message


class RunError(HarnError):
    """Ends a run early. `spawn` turns it into a result."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message, failure.fix)
        self.failure = failure


class Denial(Struct, frozen=True):
    """A tool call that was refused. `rule` is harn's, and None when the host refused by itself."""

    session_id: str
    call_id: str
    tool: str | None
    input: Any
    rule: str | None
    reason: str | None


class Check(Struct, frozen=True):
    command: str
    outcome: Outcome
    exit_code: int | None
    output: str  # Its end, redacted.


class Receipt(Struct, frozen=True, kw_only=True):
    """What a sealed run asked and was told, as the host's own export confirmed it."""

    host_version: str
    host_sha256: str
    session_id: str
    message_id: str
    model: str
    prompt_sha256: str
    answer_sha256: str
    tokens: Tokens | None
    cost_usd: float | None


class SpawnResult(Struct, frozen=True, kw_only=True):
    """What the host did not report is None."""

    ok: bool
    text: str | None = None
    data: Any = None
    session_id: str | None = None
    run_id: str
    model: str | None = None
    cost_usd: float | None = None
    tokens: Tokens | None = None
    duration_ms: int
    files_changed: list[str] | None = None
    denied: list[Denial] = []
    error: str | None = None
    error_class: ErrorClass | None = None
    steps: int = 0
    answers: list[str] = []  # One for each prompt that was answered. `text` is the last.
    check: Check | None = None
    receipt: Receipt | None = None
    warnings: list[str] = []
