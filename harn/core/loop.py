"""What a loop is asked to do, and how it ended."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from harn.core.errors import UsageError
from harn.core.request import SpawnRequest, StrPath, check_types
from harn.core.result import ErrorClass, SpawnResult
from harn.core.verdict import Verdict

Role = Literal["designer", "implementer", "reviewer"]

MAX_REVIEWERS = 16  # Each is a process of the host's, and all run at once.
MAX_TASK_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class LoopRequest:
    """A task, and the flags of `harn loop`. One that makes no sense raises UsageError."""

    task: str
    adapter: str | None = None
    designer: str | None = None
    implementer: str | None = None
    reviewers: Sequence[str] = ()
    rounds: int = 3
    check: str | None = None
    max_cost: float | None = None
    timeout: float | None = None
    auto: bool = False
    cwd: StrPath = "."
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)

    def __post_init__(self) -> None:
        check_types(self)
        if self.rounds < 1:
            raise UsageError(f"--rounds must be at least 1, not {self.rounds}")
        if len(self.reviewers) > MAX_REVIEWERS:
            raise UsageError(f"A loop takes at most {MAX_REVIEWERS} reviewers")
        if len(self.task) > MAX_TASK_CHARACTERS:
            raise UsageError(
                f"The task is over {MAX_TASK_CHARACTERS:,} characters", "Name a file for the agents to read."
            )
        for role, model in self.cast:
            if model == "":  # An unset shell variable, which must not mean the default model.
                raise UsageError(f"--{role} is empty", "Write provider/model or provider/model#variant")
            self.as_run(role, model)

    @property
    def cast(self) -> list[tuple[Role, str | None]]:
        """Each role and its model, in the order they first act."""
        cast: list[tuple[Role, str | None]] = [] if self.designer is None else [("designer", self.designer)]
        cast.append(("implementer", self.implementer))
        return cast + [("reviewer", model) for model in self.reviewers]

    def as_run(self, role: Role, model: str | None) -> SpawnRequest:
        """The bare task as a run in this role. Only the implementer can write."""
        writes = role == "implementer"
        return SpawnRequest(
            self.task,
            adapter=self.adapter,
            model=model,
            cwd=self.cwd,
            env=self.env,
            max_cost=self.max_cost,
            timeout=self.timeout,
            read_only=not writes,
            auto=self.auto and writes,
            check=self.check if writes else None,
            hand_back=False,
            role=role,
        )


class LoopStep(Struct, frozen=True):
    role: Role
    round: int
    verdict: Verdict | None  # A reviewer's, if it gave a clear one.
    result: SpawnResult


class LoopResult(Struct, frozen=True, kw_only=True):
    ok: bool
    run_id: str
    rounds: int  # How many were begun.
    cost_usd: float | None  # None if any step's cost is unknown.
    duration_ms: int
    session_id: str | None  # The implementer's.
    files_changed: list[str] | None
    error: str | None
    error_class: ErrorClass | None
    steps: list[LoopStep]
    warnings: list[str]
