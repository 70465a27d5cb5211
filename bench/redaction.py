"""Measure the redactor's misses, false alarms and speed. Run: python -m bench.redaction"""

import sysconfig
import time
import timeit
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from bench.secrets_corpus import Sample, leaks, tuning_set
from bench.secrets_held_out import held_out_set
from harn.core.redact import redact

SEED = 2027
REPEATS = 100
# The standard library's tests are full of sample passwords and keys, which are no false alarms.
_SKIPPED = {"site-packages", "test", "tests", "idle_test"}
# The redactor was tuned on the modules whose names come before this letter.
_FIRST_UNSEEN = "n"


def report_misses(title: str, samples: Iterable[Sample]) -> None:
    total: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    forms: Counter[str] = Counter()
    for sample in samples:
        total[sample.group] += 1
        if leaks(sample, redact(sample.text)):
            missed[sample.group] += 1
            forms[sample.form] += 1
    print(f"{title}: {missed.total():,} of {total.total():,} missed, {missed.total() / total.total():.2%}")
    for group, size in total.items():
        print(f"  {group:<14}{missed[group]:>5,} of {size:,}")
    for form, number in forms.most_common():
        print(f"  missed {number:>3}  {form!r}")


def report_false_alarms(title: str, sources: list[str]) -> None:
    lines = sum(source.count("\n") for source in sources)
    changed = sum((Counter(s.split("\n")) - Counter(redact(s).split("\n"))).total() for s in sources)
    print(f"{title}: {changed:,} of {lines:,} lines changed, {changed / lines:.4%}")


def report_speed(code: str) -> None:
    short = min(timeit.repeat(lambda: redact("git status --short"), number=10_000, repeat=3)) * 100
    print(f"A short clean command: {short:.1f} µs")
    for title, unit in (
        ("log", "12:00:01 GET /index 200\n"),
        ("code", code),
        ("secrets", "password=abc123 "),
    ):
        size = 1 if title == "secrets" else 20
        text = (unit * (size * 10**6 // len(unit) + 1))[: size * 10**6]
        started = time.process_time()
        redact(text)
        print(f"{size} MB of {title}: {time.process_time() - started:.2f} s")


def main() -> None:
    report_misses("Tuning forms", tuning_set(SEED, REPEATS))
    report_misses("Held-out forms", held_out_set(SEED, REPEATS))
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(path.relative_to(library) for path in library.rglob("*.py"))
    sources = {
        str(p): (library / p).read_text(errors="replace") for p in paths if _SKIPPED.isdisjoint(p.parts)
    }
    report_false_alarms("Tuning code", [text for name, text in sources.items() if name < _FIRST_UNSEEN])
    report_false_alarms("Held-out code", [text for name, text in sources.items() if name >= _FIRST_UNSEEN])
    report_speed("".join(sources.values()))


if __name__ == "__main__":
    main()
