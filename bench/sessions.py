"""Live sessions and loops on the real host: what a send adds, and what more reviewers add."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import harn
from bench.figures import Figure, main, percentile
from bench.host import sandbox
from harn.runs.scripted import Reply
from tests.support.host import server

_MODEL_SECONDS = 5


def measure(quick: bool) -> Iterator[Figure]:
    with sandbox() as box:
        box.init()
        bare, ours = _sends(box, 10 if quick else 60)
        added = [b - a for a, b in zip(bare, ours, strict=True)]
        yield Figure("a turn by the host's own API, warm server, median", statistics.median(bare), "ms")
        yield Figure("a send adds, median", statistics.median(added), "ms", 50)
        yield Figure("a send adds, p95", percentile(added, 95), "ms")
        pairs = [(_review(box, 1), _review(box, 3)) for _ in range(1 if quick else 5)]
        for index, what in enumerate(("whole loop", "review alone")):
            one = statistics.median(single[index] for single, _ in pairs)
            ratio = statistics.median(three[index] / single[index] for single, three in pairs)
            yield Figure(f"one reviewer, {_MODEL_SECONDS} s model, {what}", one, "s")
            yield Figure(f"three reviewers over that, {what}", ratio, "times", 1.3)


def _sends(box: Any, rounds: int) -> tuple[list[float], list[float]]:
    """In turns on one server, in sessions of the same length. The bare turn is a prompt and a wait."""
    bare, ours = [], []
    with (
        server(box) as api,
        harn.connect(str(api.client.base_url), cwd=box.root, env={"OPENCODE_PASSWORD": "test"}) as attached,
    ):
        theirs, session = api.session(), attached.create(title="Bench")
        for _ in range(rounds + 3):
            started = time.perf_counter()
            api.turn(theirs, "Go")
            between = time.perf_counter()
            assert session.send("Go").wait().text == "Done."
            bare.append((between - started) * 1000)
            ours.append((time.perf_counter() - between) * 1000)
    return bare[3:], ours[3:]  # The first rounds load the project and its plugin.


def _review(box: Any, reviewers: int) -> tuple[float, float]:
    """The seconds that a loop takes, and those from the implementer's end. Only reviewers are slow."""
    box.model.script("You are a reviewer", *[Reply("VERDICT: PASS", delay=_MODEL_SECONDS)] * reviewers)
    request = harn.LoopRequest("Go", reviewers=["scripted/second"] * reviewers, cwd=box.root, env=box.env)
    ends: list[float] = []

    def see(event: harn.RunEvent, role: str) -> None:
        if isinstance(event, harn.run_events.RoleEnded):
            ends.append(time.perf_counter())

    result = harn.loop(request, see)
    assert result.ok, result.error
    return result.duration_ms / 1000, ends[-1] - ends[0]


if __name__ == "__main__":
    main(measure)
