"""Time the guard's decision with 100 rules, on everyday commands. Run: python -m bench.guard"""

import os
import time
from pathlib import Path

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


def main() -> None:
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
    rounds = [[timed(command)[0] * 1e6 for command in commands] for _ in range(11)]
    times = sorted(micros for timings in rounds[1:] for micros in timings)  # The first loads the grammar.
    median, slow = times[len(times) // 2], times[-len(times) // 100]
    print(f"{len(commands)} commands: p50 {median:.0f} µs, p99 {slow:.0f} µs")
    for title, command in HUGE.items():
        seconds, decision = timed(command)
        print(f"{title}: {decision} in {seconds * 1000:.0f} ms")


if __name__ == "__main__":
    main()
