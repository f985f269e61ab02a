"""Integer intervals and fixed-point formats."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Reals = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Interval:
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    @staticmethod
    def hull(intervals: Iterable["Interval"]) -> "Interval":
        members = list(intervals)
        return Interval(min(each.low for each in members), max(each.high for each in members))

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def bits(self) -> int:
        """The width of the narrowest word that holds every member; at least 1."""
        if self.signed:
            return self.signed_bits
        return max(self.high.bit_length(), 1)

    @property
    def signed_bits(self) -> int:
        """The width of the narrowest two's complement word that holds every member."""
        return max(~self.low, self.high, 0).bit_length() + 1

    def clip(self, value: int) -> int:
        return min(max(value, self.low), self.high)

    def __add__(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)

    def __mul__(self, factor: int) -> "Interval":
        return Interval(*sorted((self.low * factor, self.high * factor)))


@dataclass(frozen=True, slots=True)
class Format:
    """Integers of `bits` bits, sign included, that stand for multiples of `2**-frac`.

    A `narrow` signed format drops its most negative value.
    """

    bits: int
    frac: int
    signed: bool
    narrow: bool = False

    @property
    def interval(self) -> Interval:
        if not self.signed:
            return Interval(0, (1 << self.bits) - 1)
        half = 1 << (self.bits - 1)
        return Interval(-half + self.narrow, half - 1)

    def __str__(self) -> str:
        return f"{'s' if self.signed else 'u'}{self.bits}.{self.frac}"
