"""The redactor's misses, false alarms and speed."""

import sysconfig
import time
import timeit
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.figures import Figure, main
from bench.secrets_corpus import Sample, leaks, tuning_set
from bench.secrets_held_out import held_out_set
from harn.core.redact import redact

_SEED = 2027
# The standard library's tests are full of sample passwords and keys, which are no false alarms.
_SKIPPED = {"site-packages", "test", "tests", "idle_test"}
# The redactor was tuned on the modules whose names come before this letter.
_FIRST_UNSEEN = "n"


def _misses(title: str, samples: Iterable[Sample]) -> Iterator[Figure]:
    total: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    for sample in samples:
        total[sample.group] += 1
        missed[sample.group] += leaks(sample, redact(sample.text))
    yield Figure(f"missed, of {total.total():,} in {title}", 100 * missed.total() / total.total(), "%")
    for group, size in total.items():
        yield Figure(f"  of {size:,} in {group}", 100 * missed[group] / size, "%")


def _false_alarms(title: str, sources: list[str]) -> Figure:
    lines = sum(source.count("\n") for source in sources)
    changed = sum((Counter(s.split("\n")) - Counter(redact(s).split("\n"))).total() for s in sources)
    return Figure(f"changed, of {lines:,} lines of {title}", changed, "lines")


def _speed(code: str, megabytes: int) -> Iterator[Figure]:
    short = min(timeit.repeat(lambda: redact("git status --short"), number=10_000, repeat=3)) * 100
    yield Figure("redacting a short command", short, "µs")
    texts = {"log lines": "12:00:01 GET /index 200\n", "source code": code, "secrets": "password=abc123 "}
    for title, unit in texts.items():
        text = (unit * (megabytes * 10**6 // len(unit) + 1))[: megabytes * 10**6]
        started = time.process_time()
        redact(text)
        yield Figure(f"redacting {title}", megabytes / (time.process_time() - started), "MB/s")


def measure(quick: bool) -> Iterator[Figure]:
    repeats = 12 if quick else 100
    yield from _misses("forms it was tuned on", tuning_set(_SEED, repeats))
    yield from _misses("held-out forms", held_out_set(_SEED, repeats))
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(path.relative_to(library) for path in library.rglob("*.py"))
    sources = {
        str(p): (library / p).read_text(errors="replace") for p in paths if _SKIPPED.isdisjoint(p.parts)
    }
    yield _false_alarms("tuning code", [text for name, text in sources.items() if name < _FIRST_UNSEEN])
    yield _false_alarms("held-out code", [text for name, text in sources.items() if name >= _FIRST_UNSEEN])
    yield from _speed("".join(sources.values()), 1 if quick else 10)


if __name__ == "__main__":
    main(measure)
