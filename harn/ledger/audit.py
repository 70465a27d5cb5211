"""Walk a chain of events, from a ledger or from an export, and find what is wrong with it."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any, Literal

import msgspec

from harn.core.text import printable
from harn.ledger.chain import GENESIS, Head, link
from harn.ledger.evidence import Range, Ranges, Row, content_digest

Kind = Literal["changed", "removed", "emptied", "head_lost", "set_aside", "unreadable", "cut", "checkpoint"]
_NOTED = ("ledger.gap", "ledger.acknowledged")
_OF_A_RUN = {
    "changed": "changed or moved after being recorded",
    "removed": "removed",
    "emptied": "emptied, with no erasure on record",
}


class Damage(msgspec.Struct):
    """One fault, in the events from `seq` to `last`."""

    kind: Kind
    seq: int
    last: int
    mark: str  # A digest of just what was seen, so that acknowledging this excuses nothing else.
    message: str


class Gap(msgspec.Struct):
    """A stretch that a recorder knew it had failed to record. The chain around it is whole."""

    seq: int
    reason: str
    frames: int | None


class Findings(msgspec.Struct):
    events: int = 0  # How many were checked.
    erased: int = 0
    head: Head = GENESIS
    complete: bool = True  # False if only a part of the chain was there to check.
    damage: list[Damage] = []  # Not yet acknowledged, in the order of the chain.
    acknowledged: list[Damage] = []
    gaps: list[Gap] = []

    @property
    def ok(self) -> bool:
        return not self.damage


class Audit:
    """Feed it rows in order with `walk`, then ask for its `findings`."""

    def __init__(self, erased: Ranges | None, against: Head | None = None) -> None:
        self.head = GENESIS  # The last row seen, from which the next must follow.
        self.erased = erased  # None if the erasures are not at hand.
        self._against = against
        self._reached = False
        self._found = Findings()
        self._excused: dict[str, int] = {}  # The event that first acknowledged each mark.
        self._excused_runs: list[Range] = []
        self._recomputed = GENESIS.hash

    def walk(self, rows: Iterable[Row]) -> None:
        found, erased, against = self._found, self.erased, self._against
        last, previous = self.head
        awaited = against.seq if against else None
        try:
            for row in rows:
                seq, stored, digest = row[0], row[9], row[10]
                covered = content_digest(digest, row[11], row[12])
                computed = link(previous, row[:9], covered)
                sound = computed == stored and seq == last + 1 and not row[13]
                if sound or self._explain(row, last, covered, computed):
                    if row[2] in _NOTED:
                        self.note(seq, row[2], row[8])
                    if digest is not None:
                        found.erased += 1
                        if erased is not None and seq not in erased:
                            self.add("emptied", seq, seq, stored)
                if seq == awaited:
                    self._reached = against == (seq, stored)
                found.events += 1
                last, previous = seq, stored or b""
        finally:
            self.head = Head(last, previous)

    def add(self, kind: Kind, seq: int, last: int, seen: object, message: str | None = None) -> None:
        """Note a fault. Without a message of its own, it joins a like fault just before it."""
        damage = self._found.damage
        if message is None:
            if damage and damage[-1].kind == kind and damage[-1].last == seq - 1:
                earlier = damage.pop()
                seq, seen = earlier.seq, (earlier.mark, seen)
            which = f"Event {seq} was" if seq == last else f"Events {seq} to {last} were"
            message = f"{which} {_OF_A_RUN[kind]}"
        mark = sha256(repr((kind, seen)).encode()).hexdigest()[:32]
        if kind != "head_lost" or all(mark != other.mark for other in damage):
            damage.append(Damage(kind, seq, last, mark, message))

    def lose(self, head: Head, seq: int, message: str) -> None:
        """Note a lost head. It has one mark, whether the anchor or a later gap tells of it."""
        self.add("head_lost", seq, max(seq, head.seq), (head.seq, head.hash.hex()), message)

    def findings(self) -> Findings:
        found, against = self._found, self._against
        if against and not self._reached:
            message = f"The checkpoint's event {against.seq} is not in this chain: it was cut or rewritten"
            self.add("checkpoint", against.seq, against.seq, against, message)
        faults, found.damage, found.head = sorted(found.damage, key=lambda d: d.seq), [], self.head
        for fault in faults:
            (found.acknowledged if self._is_excused(fault) else found.damage).append(fault)
        return found

    def was_excused(self, seq: int) -> bool:
        """Whether some acknowledgement names this event as damaged."""
        return any(first <= seq <= last for first, last in self._excused_runs)

    def _is_excused(self, fault: Damage) -> bool:
        excused_at = self._excused.get(fault.mark)
        if excused_at is None or fault.kind in ("checkpoint", "cut"):
            return False
        # Whoever can alter events can append an excuse, so a checkpoint trusts none that came after it.
        return not (self._against and fault.seq <= self._against.seq < excused_at)

    def _explain(self, row: Row, last: int, covered: bytes, computed: bytes) -> bool:
        """Record why a row does not follow from the one before. True if it is sound after all."""
        seq, stored, seen = row[0], row[9], (computed, row[9], bool(row[13]))
        if seq > last + 1:
            # With its predecessor gone this row cannot be checked, so it is part of what was seen.
            self.add("removed", last + 1, seq - 1, seen)
            self._recomputed = computed
            return True
        if not row[13] and link(self._recomputed, row[:9], covered) == stored and seq > 1:
            return True  # It was the hash before it that changed.
        self.add("changed", seq, seq, seen)
        self._recomputed = computed
        return False

    def note(self, seq: int, kind: str, encoded: Any) -> None:
        """Take in a gap or an acknowledgement."""
        try:
            facts = msgspec.json.decode(encoded, type=_Facts)
        except (msgspec.DecodeError, TypeError):
            self.add("changed", seq, seq, encoded)
            return
        if kind == "ledger.acknowledged":
            for damage in facts.damage:
                self._excused.setdefault(damage.mark, seq)
                if damage.kind in _OF_A_RUN:
                    self._excused_runs.append((damage.seq, damage.last))
        elif facts.reason == "head_lost":
            message = f"Events up to {facts.lost_seq} had been cut or deleted when event {seq} was recorded"
            self.add("head_lost", seq, seq, (facts.lost_seq, facts.lost_hash), message)
        elif facts.reason == "ledger_corrupt":
            message = f"Before event {seq}, a corrupt ledger was set aside as {printable(facts.kept_as)}"
            self.add("set_aside", seq, seq, facts.kept_as, message)
        else:
            self._found.gaps.append(Gap(seq, printable(facts.reason), facts.frames))


class _Marked(msgspec.Struct):
    kind: str
    seq: int
    last: int
    mark: str


class _Facts(msgspec.Struct):
    """What an audit reads in a gap or an acknowledgement."""

    reason: str = "unknown"
    frames: int | None = None
    lost_seq: int = 0
    lost_hash: str = ""
    kept_as: str = ""
    damage: list[_Marked] = []
