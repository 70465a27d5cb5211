"""V3 events. `contract.py` describes each payload; this module stays light enough for a hook to import."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from msgspec import Struct

CONTRACT = {"name": "harn.event", "major": 3}

Outcome = Literal["succeeded", "failed", "denied", "interrupted", "timed_out", "unknown"]
Provenance = Literal["live", "imported"]
EventType = Literal[
    "session.started",
    "session.renamed",
    "session.reverted",
    "session.ended",
    "turn.started",
    "turn.steered",
    "turn.retried",
    "turn.completed",
    "tool.requested",
    "tool.completed",
    "tool.exited",
    "wait.started",
    "wait.ended",
    "usage.observed",
    "context.compacted",
    "files.changed",
    "check.completed",
    "budget.exceeded",
    "run.started",
    "run.completed",
    "ledger.epoch",
    "ledger.gap",
    "ledger.erased",
    "ledger.acknowledged",
    "diagnostic",
]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Event(Struct):
    """Something that happened, with its payload in two parts.

    `facts` hold no text of the user's or the model's, and stay for good.
    `content` is redacted before it is stored, and can be erased.
    """

    type: EventType
    time: int  # Milliseconds since the Unix epoch.
    facts: dict[str, Any] = {}
    content: dict[str, Any] = {}
    session: str | None = None
    turn: str | None = None
    call: str | None = None


class Recorded(Event, kw_only=True):
    """An event with its place in a ledger."""

    seq: int
    adapter: str
    provenance: Provenance
    hash: bytes
    erased: bool = False

    @property
    def payload(self) -> dict[str, Any]:
        return self.facts | self.content

    def public(self) -> dict[str, Any]:
        """The published form, as `harn log --json` prints it."""
        return {
            "contract": CONTRACT,
            "seq": self.seq,
            "event_id": self.hash[:16].hex(),
            "event_type": self.type,
            "time": iso_time(self.time),
            "adapter": self.adapter,
            "provenance": self.provenance,
            "scope": {"session_id": self.session, "turn_id": self.turn, "call_id": self.call},
            "payload": self.payload,
            "erased": self.erased,
            "hash": self.hash.hex(),
        }


def now() -> int:
    return time.time_ns() // 1_000_000


def iso_time(milliseconds: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
