"""The commands that use the ledger, timed as a whole process on a thousand and on a million events.

Making the million takes a minute or two. To use a ready one, name its folder in HARN_BENCH_MILLION:
python -m bench.ledgers FOLDER makes it. With --quick, and no ready one, fifty thousand events stand in.
"""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import ledgers
from bench.figures import Figure, main
from harn.core.events import iso_time
from harn.ledger.queries import event_at, last_seq
from harn.ledger.store import reading
from harn.system.project import Project

_BIN = Path(sys.executable).parent
_HOST = Path(__file__).resolve().parents[1] / ".hosts" / "2.2.5"
# Each must take at most 200 ms, and at most 1.5 times its time on a thousand events.
_QUESTIONS = (
    "log",
    "log --json",
    "log --session {session}",
    "log --type turn.completed",
    "log --type budget.exceeded",
    "log --since {late}",
    "log --until {early}",
    "log --tool shell",
    "log --tool {tool}",
    "log --outcome timed_out",
    "log --tool read --outcome timed_out",
    "log --path {hot}",
    "log --path {rare}",
    "sessions",
    "sessions --since {late}",
    "show {session}",
    "show last",
    "cost",
    "cost --json",
    "cost --by model",
    "cost --by session",
    "cost --since {late}",
    "blame {hot}",
    "blame {rare}",
    "status",
)
_SEARCHES = (
    "search redirect",
    "search {text}",
    "search 'the quick brown fox'",
    "search oldString",
    "search Привет",
)
_MARATHON = ("log", "log --session last", "sessions", "cost --by session", "blame {hot}", "status")
# A child's peak memory starts at its parent's, so a process with nothing loaded stands between them.
_PEAK = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss / 1024 ** (2 if sys.platform == "darwin" else 1), file=sys.stderr)
sys.exit(status != 0)"""


class _Subject:
    """A ledger, and a wired project of its own to run commands from, so that a ready one is not touched."""

    def __init__(self, ledger: Path, scratch: Path) -> None:
        self.state, self.root = ledger / ".git" / "harn", scratch / "project"
        subprocess.run(["git", "init", "-q", self.root], check=True)
        self.env = ledgers.environment(ledger) | {
            "HARN_STATE_DIR": str(self.state),
            "HOME": str(scratch),
            "PATH": os.pathsep.join((str(_BIN), str(_HOST), os.defpath)),
            "LANG": "C.UTF-8",
        }
        with reading(Project(self.root, self.state, None)) as db:
            self.events = last_seq(db)
            early, late = event_at(db, 100), event_at(db, self.events * 9 // 10 - 100)
        if not early or not late:
            sys.exit(f"{ledger} holds no ledger to measure. Make one with: python -m bench.ledgers FOLDER")
        self.names = {
            "session": early.session,
            "early": iso_time(early.time),
            "late": iso_time(late.time),
            "tool": ledgers.RARE_TOOL,
            "hot": ledgers.HOT_PATH,
            "rare": ledgers.RARE_PATH,
            "text": shlex.quote(ledgers.RARE_TEXT),
        }
        self.run("init --adapter opencode")

    def run(self, line: str, *launcher: str) -> tuple[float, str]:
        """The milliseconds that a command took, and what it wrote to stderr. It must succeed."""
        argv = [*launcher, str(_BIN / "harn"), *shlex.split(line.format(**self.names))]
        started = time.perf_counter()
        done = subprocess.run(
            argv, cwd=self.root, env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        if done.returncode:
            sys.exit(f"harn {line} failed: {done.stderr}")
        return (time.perf_counter() - started) * 1000, done.stderr

    def streamed(self, line: str) -> tuple[float, float]:
        """Events a second, and peak memory in MB."""
        milliseconds, stderr = self.run(line, sys.executable, "-IS", "-c", _PEAK)
        return self.events / milliseconds * 1000, float(stderr.split()[-1])


def _medians(line: str, samples: int, *subjects: _Subject) -> list[float]:
    """Taken in turn, so that a busy moment falls on each subject alike. The first round warms the caches."""
    rounds = [[subject.run(line)[0] for subject in subjects] for _ in range(samples + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def _name(line: str) -> str:
    stand_ins = {"session": "ID", "early": "EARLY", "late": "LATE", "tool": "RARE", "text": "RARE"}
    return "harn " + line.format(**stand_ins, hot="COMMON", rare="RARE")


def measure(quick: bool) -> Iterator[Figure]:
    samples = 3 if quick else 9
    with TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        small = _Subject(ledgers.build(scratch / "few", 1000), scratch / "small")
        large = _Subject(ledgers.million(quick), scratch / "large")
        yield Figure("events in the large ledger", large.events, "events")
        yield Figure("its size, with content", _bytes_an_event(large.state, large.events), "B/event")
        yield from _answers(small, large, samples)
        yield from _whole_ledger(small, large)
        yield from _upkeep(large, scratch)
        yield from _marathon(scratch, 5000 if quick else 50_000, samples)
        events = 10_000 if quick else 100_000
        state = ledgers.build(scratch / "metadata", events, "metadata") / ".git" / "harn"
        yield Figure("size with capture: metadata", _bytes_an_event(state, events), "B/event", 500)


def _answers(small: _Subject, large: _Subject, samples: int) -> Iterator[Figure]:
    for line in _QUESTIONS:
        few, many = _medians(line, samples, small, large)
        yield Figure(_name(line), many, "ms", 200)
        yield Figure(f"  against {few:.0f} ms on a thousand events", many / few, "times", 1.5)
    targets: dict[str, float | None] = dict.fromkeys(_SEARCHES, 1000)
    targets |= {"--help": 100, "init --check": 250, "doctor": 500}
    targets |= {"guard check 'git status'": None, "report {session} -o -": None}
    for line, target in targets.items():
        few, many = _medians(line, samples, small, large)
        yield Figure(_name(line), many, "ms", target)
        yield Figure("  on a thousand events", few, "ms")


def _whole_ledger(small: _Subject, large: _Subject) -> Iterator[Figure]:
    for line in ("verify", "checkpoint", "export", "export --format csv", "log --all --json"):
        (rate, peak), (_, floor) = large.streamed(line), small.streamed(line)
        yield Figure(_name(line), rate, "events/s", 100_000 if line == "verify" else None, at_most=False)
        yield Figure(
            f"  peak memory, against {floor:.0f} MB on a thousand events", peak, "MB", round(2 * floor)
        )


def _upkeep(large: _Subject, scratch: Path) -> Iterator[Figure]:
    """The jobs that read or rewrite everything, on a copy."""
    shutil.copytree(large.state, scratch / "copy" / ".git" / "harn")
    copy = _Subject(scratch / "copy", scratch / "upkeep")
    copy.run("export --output all.jsonl")
    yield Figure("harn verify FILE", copy.streamed("verify all.jsonl")[0], "events/s")
    for line in (
        "guard replay",
        "erase {session} --yes",
        "erase --matching {text} --yes",
        "prune --before {late} --yes",
    ):
        yield Figure(_name(line), copy.run(line)[0] / 1000, "s")


def _marathon(scratch: Path, calls: int, samples: int) -> Iterator[Figure]:
    subject = _Subject(ledgers.build_marathon(scratch / "marathon", calls), scratch / "long")
    label = f"one session of {calls:,} calls: "
    for line in _MARATHON:
        yield Figure(label + _name(line), _medians(line, samples, subject)[0], "ms", 200)
    yield Figure(label + "harn search", _medians(_SEARCHES[2], samples, subject)[0], "ms", 1000)
    for line in ("show last", "report -o -"):
        yield Figure(label + _name(line), subject.run(line)[0] * 1000 / calls, "µs/call")


def _bytes_an_event(state: Path, events: int) -> float:
    return sum(path.stat().st_size for path in state.glob("ledger.db*")) / events


if __name__ == "__main__":
    main(measure)
