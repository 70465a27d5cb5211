"""The report's geometry. Places are percentages, so that every chart fits any width."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from harn.core.when import local, midnight
from harn.views.step import Step, Totals

_SECOND, _MINUTE, _HOUR, _DAY = 1000, 60_000, 3_600_000, 86_400_000
_INTERVALS = (
    *(n * _SECOND // 10 for n in (1, 2, 5, 10, 20, 50, 100, 300)),
    *(n * _MINUTE for n in (1, 2, 5, 10, 30)),
    *(n * _HOUR for n in (1, 2, 6, 12)),
)
_FEWEST_BARS, _MOST_BARS = 16, 48
_MOST_POINTS = 400


class Bucket(NamedTuple):
    start: int
    totals: Totals


class Overview(NamedTuple):
    totals: Totals
    start: int
    end: int
    interval: int
    buckets: list[Bucket]
    worked_ms: int  # Time in which at least one turn was running.
    turns: int  # Less those of subagents.
    models: list[tuple[str, Totals]]
    tools: list[tuple[str, int]]

    @property
    def time_form(self) -> str:
        if self.interval >= _DAY:
            return "%Y-%m-%d"
        if local(self.start).date() != local(self.end).date():
            return "%d %b %H:%M"
        return "%H:%M" if self.interval >= _MINUTE else "%H:%M:%S"


class Context(NamedTuple):
    line: str  # SVG points, in a box 100 wide and high.
    compactions: list[float]
    peak: int
    limit: int | None


def overview(steps: Sequence[Step]) -> Overview:
    start, end = min(step.start for step in steps), max(step.end for step in steps)
    interval = _interval(end - start, min(max(len(steps) // 4, _FEWEST_BARS), _MOST_BARS))
    origin = start - (start - midnight(local(start).date())) % min(interval, _DAY)
    buckets = [Bucket(time, Totals()) for time in range(origin, end + 1, interval)]
    totals = Totals()
    models: dict[str, Totals] = {}
    for step in steps:
        totals.count(step)
        paid = step.kind in ("response", "compaction")
        buckets[((step.end if paid else step.start) - origin) // interval].totals.count(step)
        if paid:
            models.setdefault(step.data.get("model") or "titles and other uses", Totals()).count(step)
    turns = [step for step in steps if step.kind == "turn"]
    subagents = [step for step in steps if step.kind == "session" and step.data.get("parent_session_id")]
    delegated = len({step.seq for agent in subagents for step in agent.steps if step.kind == "turn"})
    tools = Counter(str(step.data.get("tool")) for step in steps if step.kind == "call")
    dearest = sorted(models.items(), key=lambda model: -model[1].known_cost)
    return Overview(
        totals,
        start,
        end,
        interval,
        buckets,
        _covered(turns),
        len(turns) - delegated,
        dearest,
        tools.most_common(),
    )


def reach(turn: Step) -> tuple[int, int]:
    """The start and length of a waterfall's axis. A background job can outlast its turn."""
    start, end = min(step.start for step in turn.walk()), max(step.end for step in turn.walk())
    return start, max(end - start, 1)


def place(start: int, end: int, axis: tuple[int, int]) -> tuple[float, float]:
    """The left edge and width of a bar. The briefest still gets a sliver."""
    origin, length = axis
    width = max((end - start) / length * 100, 0.8)
    return round(min((start - origin) / length * 100, 100 - width), 2), round(width, 2)


def between_calls(turn: Step) -> list[tuple[int, int]]:
    """When a turn was with the model. A host's own timing of a response takes in the calls that it made."""
    gaps, reached = [], turn.start
    for step in sorted(turn.steps, key=lambda step: step.start):
        if step.kind in ("call", "wait", "session") and not step.data.get("background"):
            gaps.append((reached, step.start))
            reached = max(reached, step.end)
    return [(start, end) for start, end in (*gaps, (reached, turn.end)) if end > start]


def ticks(axis: tuple[int, int]) -> list[tuple[float, str]]:
    length = axis[1]
    interval = _interval(length, 6)
    units = ((_DAY, "d"), (_HOUR, "h"), (_MINUTE, "m"), (1, "s"))
    size, unit = next(pair for pair in units if interval >= pair[0])
    size = max(size, _SECOND)
    return [
        (round(t / length * 100, 2), f"{t / size:g}{unit}") for t in range(0, length * 95 // 100, interval)
    ]


def context(story: Step) -> Context | None:
    """How full a session's own context was at each model call."""
    calls = [step for step in story.own() if step.kind == "compaction" or _measured(step)]
    used = [step.data["context_used"] for step in calls if _measured(step)]
    if not any(used):
        return None
    limit = story.totals.context_limit if story.totals else None
    top, gaps = max(limit or 0, *used), max(len(used) - 1, 1)
    compactions, seen = [], 0
    for step in calls:
        seen += step.kind == "response"
        if step.kind == "compaction":
            compactions.append(round(min(max(seen - 0.5, 0) / gaps, 1) * 100, 2))
    stride = len(used) // _MOST_POINTS + 1
    peaks = [max(used[n : n + stride]) for n in range(0, len(used), stride)]
    peaks = peaks if len(peaks) > 1 else peaks * 2
    line = " ".join(
        f"{n / (len(peaks) - 1) * 100:.2f},{100 - y / top * 100:.2f}" for n, y in enumerate(peaks)
    )
    return Context(line, compactions, max(used), limit)


def _measured(step: Step) -> bool:
    return step.kind == "response" and step.data.get("context_used") is not None


def _interval(length: int, most: int) -> int:
    """The shortest round interval that cuts `length` into at most so many parts."""
    days = -(-length // (most * _DAY))
    return next((interval for interval in _INTERVALS if length <= interval * most), days * _DAY)


def _covered(steps: list[Step]) -> int:
    total = reached = 0
    for step in sorted(steps, key=lambda step: step.start):
        total += max(step.end - max(step.start, reached), 0)
        reached = max(reached, step.end)
    return total
