"""Tokens and money."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

# The bounds keep any realistic sum inside SQLite's integers, and keep out NaN.
Count = Annotated[int, Meta(ge=0, le=10**13)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class Tokens(Struct, frozen=True):
    """Tokens by kind. The kinds do not overlap: `input` leaves out what came from the cache."""

    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0

    @property
    def total(self) -> int:
        return sum(astuple(self))

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: "Tokens") -> "Tokens":
        """What is left of each kind, never less than none."""
        return Tokens(*(max(a - b, 0) for a, b in zip(astuple(self), astuple(other), strict=True)))


class Total(Struct, frozen=True):
    """A session's running total as the host counts it, in which a model with no price costs nothing."""

    cost_usd: Dollars = 0
    tokens: Tokens = Tokens()
