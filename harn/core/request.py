"""What a run is asked to do."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import msgspec

from harn.core.budget import Budget
from harn.core.errors import UsageError

StrPath = str | os.PathLike[str]

MAX_PROMPT_BYTES = 16 << 20
MAX_OUTPUT_BYTES = 256 << 20
SEALED_OUTPUT_BYTES = 1 << 20
_MODEL = re.compile(r"[^\s/#\0]+/[^\s#\0]+(#[^\s#\0]+)?")
_LIMITS = ("timeout", "max_cost", "max_steps", "max_output", "attempts")
_NOT_SEALED = ("agent", "files", "auto", "resume", "check")
# msgspec knows no PathLike, so paths are checked as text.
_AS_TEXT: dict[Any, Any] = {StrPath: str, StrPath | None: str | None, Sequence[StrPath]: list[str]}


@dataclass(frozen=True)
class SpawnRequest:
    """A prompt, and the flags of `harn run`. One that makes no sense raises UsageError."""

    prompt: str
    adapter: str | None = None
    model: str | None = None
    agent: str | None = None
    title: str | None = None
    files: Sequence[StrPath] = ()
    cwd: StrPath = "."
    # The host's whole environment.
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    auto: bool = False
    timeout: float | None = None
    max_cost: float | None = None
    max_steps: int | None = None
    max_output: int = MAX_OUTPUT_BYTES
    resume: str | None = None
    fork: bool = False
    read_only: bool = False
    sealed: bool = False
    schema: Mapping[str, Any] | None = None
    attempts: int = 1
    check: str | None = None
    transcript: StrPath | None = None
    budget: Budget | None = None
    # For a run that is one step of a larger one.
    parent_run_id: str | None = None
    role: str | None = None
    round: int | None = None
    hand_back: bool = True  # Whether a failing check goes back to the agent within this run.

    def __post_init__(self) -> None:
        check_types(self)
        self._check_prompt()
        for name in _LIMITS:
            if (limit := getattr(self, name)) is not None and not 0 < limit < math.inf:
                raise UsageError(f"{_flag(name)} must be a number above zero, not {limit}")
        if self.named_model and not _MODEL.fullmatch(self.named_model):
            raise UsageError(
                f"{self.named_model!r} is not a model's name",
                "Write provider/model or provider/model#variant",
            )
        for name in ("resume", "check", "agent"):
            if (text := getattr(self, name)) is not None and not text.strip():
                raise UsageError(f"{_flag(name)} is empty")
        if self.fork and not self.resume:
            raise UsageError("--fork needs a session to copy", "Name one with --resume SESSION")
        if self.attempts > 1 and self.schema is None:
            raise UsageError("--attempts counts tries at matching a schema", "Give one with --schema FILE")
        if self.sealed and (given := [name for name in _NOT_SEALED if getattr(self, name)]):
            raise UsageError(
                f"A sealed run takes no {_flag(given[0])}", "Put all that it needs in the prompt."
            )
        if self.budget and self.budget.usd is not None and self.max_cost is None:
            raise UsageError("A run that shares a budget in dollars needs max_cost, to size its share")

    @property
    def named_model(self) -> str | None:
        """The model asked for, or None to leave the choice to the host."""
        return self.model or self.env.get("HARN_MODEL") or None

    @property
    def output_limit(self) -> int:
        return min(self.max_output, SEALED_OUTPUT_BYTES) if self.sealed else self.max_output

    def _check_prompt(self) -> None:
        if not self.prompt.strip():
            raise UsageError("The prompt is empty", "Give it as an argument, or pass - and pipe it in.")
        try:
            size = len(self.prompt.encode())
            (self.title or "").encode()
        except UnicodeError:
            raise UsageError("The prompt or title is not valid Unicode", "Save it as UTF-8.") from None
        if size > MAX_PROMPT_BYTES:
            raise UsageError(
                f"The prompt is over {MAX_PROMPT_BYTES >> 20} MiB", "Name a file for the agent to read."
            )


def check_types(request: Any) -> None:
    """Hold a dataclass that a Python caller has filled to its annotations."""
    for each in fields(request):
        value = getattr(request, each.name)
        try:
            msgspec.convert(_as_text(value), _AS_TEXT.get(each.type, each.type))
        except msgspec.ValidationError as error:
            raise UsageError(f"{each.name} has the wrong type. {error}") from None


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-").replace("files", "file")
