"""A measured figure, and how benchmarks print theirs."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: float | None = None
    at_most: bool = True

    @property
    def missed(self) -> bool:
        return self.target is not None and (
            self.value > self.target if self.at_most else self.value < self.target
        )

    def __str__(self) -> str:
        value = f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.3g}"
        line = f"{self.name:<62} {value:>10} {self.unit:<9}"
        if self.target is None:
            return f"  {line}".rstrip()
        return f"{'✗' if self.missed else '✓'} {line} target {'≤' if self.at_most else '≥'} {self.target:,g}"


Measure = Callable[[bool], Iterator[Figure]]


def percentile(samples: Sequence[float], rank: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[rank - 1]


def show(figures: Iterable[Figure]) -> bool:
    """Print figures as they come. True if any missed its target."""
    missed = False
    for figure in figures:
        print(figure, flush=True)
        missed |= figure.missed
    return missed


def main(measure: Measure) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--quick", action="store_true", help="fewer samples and smaller inputs")
    sys.exit(show(measure(parser.parse_args().quick)))
