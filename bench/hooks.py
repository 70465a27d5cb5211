"""What harn adds to a tool call inside real OpenCode, timed by clock plugins on either side of it."""

import json
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from bench.figures import Figure, main, percentile
from bench.host import sandbox
from harn.runs.scripted import Reply, call
from tests.support.sandbox import LATEST, V1, Sandbox

_CLOCK = Path(__file__).with_name("clock.ts").read_text()
_COMMANDS = (
    "echo {n} && test -f notes.txt",
    "cat notes.txt | grep -c 'line {n}' || true",
    "ls -la . > /dev/null; echo done-{n}",
    "git status --short | head -{n}",
    "sed -n '1,{n}p' notes.txt",
)


def hundred_rules() -> str:
    """A config with rules of every kind, none of which the benchmark's calls break."""
    kinds = (
        "command: tool{n} deploy, flags: [--prod, -p]",
        "command: git verb{n}",
        "paths: ['secret{n}/', '*.key{n}']",
        "paths: ['db/area{n}/**/*.sql'], access: write",
        "tool: server{n}_delete",
    )
    rules = (f"    - {{id: r{n}, action: deny, {kinds[n % 5].format(n=n)}}}\n" for n in range(100))
    return "guard:\n  rules:\n" + "".join(rules)


def _calls(version: str, count: int) -> list[Reply]:
    """One call a model response, as agents mostly work, so that the recorder is asleep when each arrives."""
    shell, path = ("bash", "filePath") if version == V1 else ("shell", "path")
    choose = random.Random(1).choice
    return [
        call("read", **{path: "notes.txt"})
        if n % 4 == 1
        else call("write", **{path: f"out/{n}.txt"}, content=f"result {n}\n" * 20)
        if n % 4 == 3
        else call(shell, command=choose(_COMMANDS).format(n=n + 1))
        for n in range(count)
    ]


def _time_calls(version: str, count: int, between: str, config: str | None = None) -> list[float]:
    """Milliseconds a call between the clocks, with harn, one-shot hooks or nothing there."""
    with sandbox(version) as box:
        box.init(config)
        plugins = box.root / ".opencode" / "plugins"
        if between != "harn":
            (plugins / "harnery" / "index.ts").unlink()
            (plugins / "harnery-v1.ts").unlink()
        roles = ["a-start", "z-stop", *(["m-one-shot"] if between == "one-shot" else [])]
        for role in roles:
            box.write(f".opencode/plugins/{role}.ts", _CLOCK.replace("__ROLE__", role))
        _order(box, plugins, version)
        box.opencode(box.model.script("Work", *_calls(version, count), "Done."))
        spent = [float(line) for line in (box.home / "clock.txt").read_text().split()]
        recorded = len(box.events("tool.completed"))
        assert (len(spent), recorded) == (count, 0 if between == "nothing" else count), "calls went missing"
        return spent


def _order(box: Sandbox, plugins: Path, version: str) -> None:
    """V1 loads a folder's plugins in no fixed order, so there they are listed in its config instead."""
    if version == V1:
        listed = plugins.rename(plugins.with_name("listed"))
        box.write(
            "opencode.json", json.dumps({"plugin": [file.as_uri() for file in sorted(listed.glob("*.ts"))]})
        )


def _hook_figures(version: str, quick: bool) -> Iterator[Figure]:
    count = 40 if quick else 300
    idle = statistics.median(_time_calls(version, count // 4, "nothing"))
    yield Figure(f"{version}: the two clocks alone, p50", idle, "ms")
    default = [spent - idle for spent in _time_calls(version, count, "harn")]
    strict = [spent - idle for spent in _time_calls(version, count, "harn", hundred_rules())]
    for rules, added in (("default rules", default), ("100 rules", strict)):
        yield Figure(f"{version}: added to a tool call, {rules}, p50", statistics.median(added), "ms", 1)
        yield Figure(f"{version}: added to a tool call, {rules}, p99", percentile(added, 99), "ms", 10)
    one_shot = statistics.median(_time_calls(version, count // 10, "one-shot")) - idle
    yield Figure(f"{version}: added by one-shot agent-hook, p50", one_shot, "ms")
    yield Figure(
        f"{version}: one-shot over resident", one_shot / statistics.median(default), "times", 100, False
    )


def _one_tool_run(version: str, quick: bool) -> Figure:
    with sandbox(version) as bare, sandbox(version) as wired:
        wired.init()
        seconds: dict[Sandbox, list[float]] = {bare: [], wired: []}
        for _ in range(4 if quick else 16):
            for box, samples in seconds.items():
                prompt = box.model.script("Work", *_calls(version, 1), "Done.")
                started = time.perf_counter()
                box.opencode(prompt)
                samples.append(time.perf_counter() - started)
        # The first run of each fills the host's caches.
        ratio = statistics.median(seconds[wired][1:]) / statistics.median(seconds[bare][1:])
        return Figure(f"{version}: a one-tool run, wired over bare", ratio, "times", 1.15)


def measure(quick: bool) -> Iterator[Figure]:
    for version in (LATEST, V1):
        yield from _hook_figures(version, quick)
        yield _one_tool_run(version, quick)


if __name__ == "__main__":
    main(measure)
