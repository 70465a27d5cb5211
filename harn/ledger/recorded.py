"""What the ledger already holds of a host's sessions, and so what is left to import."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from functools import lru_cache, partial
from itertools import accumulate
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from harn.core import signals
from harn.core.past import PastTurn
from harn.core.usage import Tokens, Total
from harn.ledger.derive import USAGE_TYPES


class Turn(NamedTuple):
    id: str
    started: int
    ended: int | None


class SessionTurns:
    """One session's recorded turns."""

    def __init__(self, db: Connection, session: str) -> None:
        query = "SELECT turn, started, ended FROM turns JOIN events USING (seq) WHERE turns.session = ?"
        self._turns = sorted(map(Turn._make, db.execute(query, (session,))), key=lambda turn: turn.started)
        self.by_id = {turn.id: turn for turn in self._turns}
        self._reach = list(accumulate((turn.ended or turn.started for turn in self._turns), max))

    def matching(self, past: PastTurn) -> list[Turn]:
        """A turn recorded without its prompt has an id of harn's making, and is known by its time."""
        first = bisect_left(self._reach, past.started)
        last = bisect_right(self._turns, past.ended, key=lambda turn: turn.started)
        overlapping = (
            turn
            for turn in self._turns[first:last]
            if turn.started == past.started
            or (turn.started < past.ended and past.started < (turn.ended or turn.started))
        )
        named = (self.by_id[name] for name in past.ids if name in self.by_id)
        return list(dict.fromkeys((*named, *overlapping)))


class RecordedTurns:
    """Answers `past_turn in recorded`. It keeps one session's turns at a time, so ask session by session."""

    def __init__(self, db: Connection) -> None:
        self._of = lru_cache(maxsize=1)(partial(SessionTurns, db))

    def __contains__(self, past: object) -> bool:
        assert isinstance(past, PastTurn)
        turns = self._of(past.session)
        return past.ids[0] in turns.by_id or bool(turns.matching(past))


class Lack(NamedTuple):
    """The signals of a past turn that the ledger lacks."""

    signals: list[signals.Signal]
    joins: Turn | None  # The recorded turn that they belong to, if there is one.


class _Facts(msgspec.Struct):
    message_id: str | None = None
    tokens: Tokens | None = None
    cost_usd: float | None = None
    by_user: bool = False


class RecordedSession:
    """One session as the ledger has it. No content is read, so an erased event still counts."""

    def __init__(self, db: Connection, session: str) -> None:
        self.known = db.execute("SELECT 1 FROM sessions WHERE id = ?", (session,)).fetchone() is not None
        self.total = Total()
        self._turns = SessionTurns(db, session)
        self._messages: set[str] = set()
        self._calls: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        self._compactions: Counter[str] = Counter()
        self._unnamed: Counter[str] = Counter()  # Tokens that a turn counted without naming a response.
        query = f"""SELECT type, turn, call, CAST(facts AS BLOB) FROM events
                    WHERE session = ? AND +type IN {("tool.requested", "turn.steered", *USAGE_TYPES)}"""
        decode = msgspec.json.Decoder(_Facts).decode
        for kind, turn, call, encoded in db.execute(query, (session,)):
            facts = decode(encoded)
            tokens = facts.tokens or Tokens()
            self.total = Total(self.total.cost_usd + (facts.cost_usd or 0), self.total.tokens + tokens)
            if kind == "tool.requested":
                self._calls[None if facts.by_user else turn][call] += 1
            elif facts.message_id:
                self._messages.add(facts.message_id)
            elif kind == "context.compacted":
                self._compactions[turn] += 1
            else:
                self._unnamed[turn] += tokens.total

    def lack(self, past: PastTurn) -> Lack:
        turns = self._turns.matching(past) if past.ids else []
        joins = max(turns, key=lambda turn: (turn.id in past.ids, turn.ended is None), default=None)
        # Some providers use one call id again and again, so calls are counted and not just looked up.
        calls = sum((self._calls[turn.id] for turn in turns), Counter[str]())
        compactions = sum(self._compactions[turn.id] for turn in turns)
        unnamed = sum(self._unnamed[turn.id] for turn in turns)
        wanted: dict[tuple[str | None, str], bool] = {}
        lacking = []
        for signal in past.signals[1 if joins else 0 :]:
            if isinstance(signal, signals.ToolSignal):
                key = signal.message_id, signal.call_id
                if key not in wanted:
                    held = self._calls[None] if signal.by_user else calls
                    held[signal.call_id] -= 1
                    wanted[key] = held[signal.call_id] < 0
                if not wanted[key]:
                    continue
            elif isinstance(signal, signals.Stop):
                if joins and joins.ended is not None:
                    continue
            elif joins and getattr(signal, "message_id", None) in self._messages:
                continue
            elif isinstance(signal, signals.Compaction) and compactions:
                compactions -= 1
                continue
            elif isinstance(signal, signals.Usage) and signal.tokens and 0 < signal.tokens.total <= unnamed:
                unnamed -= signal.tokens.total  # The recorder missed it, but took it from the host's total.
                continue
            lacking.append(signal)
        return Lack(lacking, joins)
