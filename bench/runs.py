"""`harn run` on the real host: its cost over a bare run, how soon it honours a deadline, and its memory."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import psutil

import harn
from bench.figures import Figure, main
from bench.host import sandbox
from harn.runs.scripted import call
from tests.support.running import wrap_host
from tests.support.sandbox import BIN

_DEADLINE = 4


def measure(quick: bool) -> Iterator[Figure]:
    for wired in (True, False):
        with sandbox() as box:
            if wired:
                box.init()
            bare, ours = _paired(box, 3 if quick else 15)
            where = "wired" if wired else "not wired"
            yield Figure(f"opencode run --standalone, one tool call, {where}", statistics.median(bare), "s")
            ratio = statistics.median(b / a for a, b in zip(bare, ours, strict=True))
            yield Figure(f"harn run over that, {where}", ratio, "times", 1.25)
            ratio = statistics.median(_spawned(box) for _ in range(3 if quick else 9)) / statistics.median(
                bare
            )
            yield Figure(f"harn.spawn over that, {where}", ratio, "times", 1.25)
    with sandbox() as box:
        box.init()
        late = max(_overrun(box) for _ in range(1 if quick else 5))
        yield Figure("harn run returns after its deadline, mid-shell, worst", late, "s", 2)
        small, large = _peak_megabytes(box, 2), _peak_megabytes(box, 200)
        yield Figure("harn run peak memory, 200 MB stream", large, "MB")
        yield Figure("harn run peak memory, 200 MB stream over 2 MB", large / small, "times", 1.1)


def _paired(box: Any, rounds: int) -> tuple[list[float], list[float]]:
    """In turns, so that both meet the same load. Both name a title, which saves a model request."""
    commands = box.host_argv("--title", "Bench"), (BIN / "harn", "run", "--title", "Bench")
    times: tuple[list[float], list[float]] = [], []
    for _ in range(rounds + 1):
        for argv, taken in zip(commands, times, strict=True):
            prompt = box.model.script("Go", call("shell", command="true"), "Finished")
            started = time.perf_counter()
            output = box.run(*argv, input=prompt).stdout
            taken.append(time.perf_counter() - started)
            assert "Finished" in output
    return times[0][1:], times[1][1:]  # The first round creates the databases.


def _spawned(box: Any) -> float:
    prompt = box.model.script("Go", call("shell", command="true"), "Finished")
    with patch.dict(os.environ, box.env, clear=True):
        started = time.perf_counter()
        assert harn.spawn(harn.SpawnRequest(prompt, title="Bench", cwd=box.root)).text == "Finished"
        return time.perf_counter() - started


def _overrun(box: Any) -> float:
    prompt = box.model.script("Sleep", call("shell", command="trap '' TERM; touch asleep; sleep 60"))
    started = time.perf_counter()
    done = box.harn("run", prompt, "--timeout", _DEADLINE, "--json", code=1)
    late = time.perf_counter() - started - _DEADLINE
    assert json.loads(done.stdout)["error_class"] == "timeout"
    (box.root / "asleep").unlink()  # Fails if the deadline came before the shell.
    return late


def _peak_megabytes(box: Any, megabytes: int) -> float:
    """A wrapper pads the real client's stream with steps of narration and tool output."""
    parts = {
        "step_start": {},
        "text": {"text": "n" * 50_000},
        "tool_use": {"tool": "shell", "state": {"status": "completed", "output": "o" * 50_000}},
        "step_finish": {"reason": "tool-calls"},
    }
    step = "".join(json.dumps({"type": kind, "part": part}) + "\n" for kind, part in parts.items())
    padding = box.write(box.home / "megabyte", step * 10)
    wrap_host(box, f'for _ in $(seq {megabytes}); do cat "{padding}"; done; exec "$real" "$@"')
    process, peak = box.start(BIN / "harn", "run", "Go"), 0
    with suppress(psutil.NoSuchProcess):
        while process.poll() is None:
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.005)
    assert process.communicate()[0] == "Done.\n"
    return peak / 1e6


if __name__ == "__main__":
    main(measure)
