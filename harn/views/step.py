"""The shape of a story: a tree of steps, each made of the events that opened and closed it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct, field

from harn.core.events import Outcome, iso_time
from harn.core.usage import Tokens
from harn.ledger.totals import Spent

_KINDS = Tokens.__struct_fields__
_PRIVATE = ("owner", "host")  # Names of processes, which mean nothing to a reader.

Kind = Literal[
    "loop",
    "session",
    "run",
    "turn",
    "call",
    "wait",
    "response",
    "compaction",
    "steer",
    "retry",
    "check",
    "budget",
    "files",
    "revert",
    "diagnostic",
]


class Totals(Struct):
    """What a step and everything under it add up to."""

    calls: int = 0
    failed: int = 0
    denied: int = 0
    responses: int = 0
    unpriced: int = 0
    known_cost: float = 0
    waited_ms: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    files: set[str] = set()
    calls_unknown: bool = False  # A run in a project that is not wired records no calls.
    files_unknown: bool = False  # More may have changed than `files` names.
    # As of the step's own last model call. A subagent has a context of its own.
    context_used: int | None = None
    context_limit: int | None = None

    @property
    def spent(self) -> Spent:
        return Spent(self.known_cost, self.unpriced, self.responses, *map(self.tokens.__getitem__, _KINDS))

    def count(self, step: "Step") -> None:
        """Take in one step, without those under it."""
        data = step.data
        if step.kind == "call":
            self.calls += 1
            self.failed += step.outcome in ("failed", "timed_out")
            self.denied += step.outcome == "denied"
        elif step.kind == "wait":
            self.waited_ms += step.elapsed or 0
        elif step.kind in ("response", "compaction"):
            self.responses += 1
            self.unpriced += data.get("cost_usd") is None
            self.known_cost += data.get("cost_usd") or 0
            for name, amount in (data.get("tokens") or {}).items():
                self.tokens[name] += amount or 0
            if step.kind == "response" and data.get("context_used") is not None:
                self.context_used, self.context_limit = data["context_used"], data.get("context_limit")
        self.calls_unknown |= data.get("tool_calls_recorded") is False
        if "changed" in data:
            self.files.update(data["changed"] or ())
            self.files_unknown |= data["changed"] is None

    def add(self, other: "Totals") -> None:
        for name in ("calls", "failed", "denied", "responses", "unpriced", "known_cost", "waited_ms"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.tokens.update(other.tokens)
        self.files |= other.files
        self.files_unknown |= other.files_unknown
        self.calls_unknown |= other.calls_unknown

    def public(self) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "calls_unknown": self.calls_unknown,
            "failed": self.failed,
            "denied": self.denied,
            **self.spent.public(),
            "waited_ms": self.waited_ms,
            "files_changed": sorted(self.files),
            "files_unknown": self.files_unknown,
            "context_used": self.context_used,
            "context_limit": self.context_limit,
        }


class Step(Struct, eq=False, gc=False):
    kind: Kind
    id: str | None
    seq: int  # Of the event that opened it. Unlike a provider's call id, this is never used twice.
    start: int
    end: int
    data: dict[str, Any]  # The payloads of its events, merged. Any content may be missing.
    closed: int | None = None  # The seq of the event that closed it.
    outcome: Outcome | Literal["running"] | None = None
    erased: bool = False
    steps: list["Step"] = []
    totals: Totals | None = None  # Kept on loops, sessions, runs and turns.

    @property
    def elapsed(self) -> int | None:
        """Milliseconds from start to end, unless nobody saw the end."""
        return None if self.outcome == "unknown" and self.kind != "session" else self.end - self.start

    def walk(self) -> Iterator["Step"]:
        """This step and all under it, each before its own steps."""
        pending = [self]
        while pending:
            yield (step := pending.pop())
            pending += reversed(step.steps)

    def own(self) -> Iterator["Step"]:
        """The steps under this one, less those of subagents."""
        for step in self.steps:
            if step.kind != "session":
                yield step
                yield from step.own()

    def public(self) -> dict[str, Any]:
        """The published form, as `harn show --json` prints it."""
        data = {"wait_kind" if k == "kind" else k: v for k, v in self.data.items() if k not in _PRIVATE}
        if self.kind != "wait":
            data.pop("wait_kind", None)
        return {
            "kind": self.kind,
            **({"run_id" if self.kind == "loop" else f"{self.kind}_id": self.id} if self.id else {}),
            **data,
            "started": iso_time(self.start),
            "ended": iso_time(self.end) if self.closed else None,
            "outcome": self.outcome,
            "erased": self.erased,
            **(self.totals.public() if self.totals else {}),
            "steps": [step.public() for step in self.steps],
        }


def settle(step: Step, totals: Totals | None = None, live: bool = False) -> None:
    """Decide what became of each step that is still open, and add everything up.

    `live` says whether the process behind the enclosing step still runs.
    """
    own = step.totals or totals
    assert own is not None
    live = step.outcome == "running" if step.kind in ("turn", "run") else live
    if step.outcome is None and step.kind in ("call", "wait"):
        step.outcome = "running" if live else "unknown"
    for inner in step.steps:
        settle(inner, own, live)
        if inner.end > step.end and (step.closed is None or step.kind == "session"):
            step.end = inner.end
    if step.kind == "run" and step.closed and not own.responses:
        # Nothing recorded the session, so the run's own account is all there is.
        account = {name: step.data.get(name) for name in ("model", "tokens", "cost_usd")}
        account |= {"purpose": "run", "changed": step.data.get("files_changed") or []}
        step.steps.append(Step("response", None, step.closed, step.start, step.end, account, step.closed))
        own.count(step.steps[-1])
    own.count(step)
    if step.totals and totals:
        totals.add(own)
        if step.kind != "session" and own.context_used is not None:
            totals.context_used, totals.context_limit = own.context_used, own.context_limit
