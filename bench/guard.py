"""Time the guard's decision with 100 rules, on everyday commands."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from bench.figures import Figure, main, percentile
from harn.core.action import Action
from harn.core.config import DEFAULT_RULES, Rule
from harn.core.policy import Policy
from harn.core.touches import Places
from harn.system.disk import entries

ROOT = Path(__file__).resolve().parent.parent
MB = 1 << 20
HUGE = {
    "a 1 MB heredoc": "cat >f <<EOF\n" + "a line of text.\n" * (MB // 16) + "EOF",
    "1 MB of words": "echo " + "a " * (MB // 2),
    "5,000 nested substitutions": "$(" * 5000 + "a" + ")" * 5000,
}


def measure(quick: bool) -> Iterator[Figure]:
    extra = (
        Rule(f"r{n}", "deny", command=f"git sub{n}", flags=("-x",))
        if n % 2
        else Rule(f"r{n}", "ask", paths=(f"area{n}/", f"*.ext{n}"))
        for n in range(100 - len(DEFAULT_RULES))
    )
    protected = (f"{ROOT}/.harn", f"{ROOT}/.git/harn")
    places = Places(str(ROOT), str(Path.home()), protected, os.path.realpath, entries)
    policy = Policy((*DEFAULT_RULES, *extra), places)

    def timed(command: str) -> tuple[float, str]:
        started = time.perf_counter()
        verdict = policy.decide(Action(tool="shell", cwd=str(ROOT), command=command))
        return time.perf_counter() - started, verdict.decision

    commands = (ROOT / "tests/guard/everyday.txt").read_text().splitlines()[1:]
    rounds = [[timed(command)[0] * 1e6 for command in commands] for _ in range(3 if quick else 11)]
    times = sorted(micros for timings in rounds[1:] for micros in timings)  # The first loads the grammar.
    yield Figure("a decision under 100 rules, p50", percentile(times, 50), "µs")
    yield Figure("a decision under 100 rules, p99", percentile(times, 99), "µs")
    for title, command in HUGE.items():
        seconds, decision = timed(command)
        yield Figure(f"{title}: {decision}", seconds * 1000, "ms", 100)


if __name__ == "__main__":
    main(measure)
