"""Integer intervals and fixed-point formats."""

from collections.abc import Iterable, Sequence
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
        return Interval(
            min(member.low for member in members), max(member.high for member in members)
        )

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

    def times(self, other: "Interval") -> "Interval":
        """Holds the product of any member with any of `other`'s."""
        return Interval.hull([self * other.low, self * other.high])


@dataclass(frozen=True, slots=True)
class Format:
    """Integers of `bits` bits, sign included, that stand for multiples of `2**-frac`.

    A `narrow` signed format drops its most negative value. Where channels differ in width,
    `channel_bits` has each one's, and `bits` is the widest.
    """

    bits: int
    frac: int
    signed: bool
    narrow: bool = False
    channel_bits: tuple[int, ...] = ()

    @staticmethod
    def of(bits: int | Sequence[int], frac: int, signed: bool, narrow: bool = False) -> "Format":
        """With one width, or one for each channel."""
        if isinstance(bits, int):
            return Format(bits, frac, signed, narrow)
        return Format(max(bits), frac, signed, narrow, tuple(bits))

    @property
    def interval(self) -> Interval:
        """Of the widest channel."""
        return self._interval(self.bits)

    def ranges(self, channels: int) -> tuple[Interval, ...]:
        return tuple(map(self._interval, self.channel_bits)) or (self.interval,) * channels

    @property
    def bounds(self) -> tuple[Ints, Ints]:
        """The least and greatest values, as arrays that broadcast along the channels."""
        lows, highs = np.array([(span.low, span.high) for span in self.ranges(1)], np.int64).T
        return lows, highs

    def _interval(self, bits: int) -> Interval:
        if not self.signed:
            return Interval(0, (1 << bits) - 1)
        half = 1 << (bits - 1)
        return Interval(-half + self.narrow, half - 1)

    def __str__(self) -> str:
        least = min(self.channel_bits, default=self.bits)
        widths = f"{least}-{self.bits}" if least < self.bits else self.bits
        return f"{'s' if self.signed else 'u'}{widths}.{self.frac}"


def low_zeros(number: int) -> int:
    return max((number & -number).bit_length() - 1, 0)
