"""Each layer's values and format on one axis of bit positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, ldexp

import numpy as np

from twncc.report.values import Values

_MOST_TICKS = 8
_THRESHOLD_BITS = 2
_OFTEN = 0.01


@dataclass(frozen=True)
class Bar:
    """The values whose leading bit is in `column`. Heights are fractions of the row's."""

    column: int
    kept: float
    clipped: float


@dataclass(frozen=True)
class ChartRow:
    values: Values
    holds: tuple[float, float]
    seen: tuple[float, float]
    word: range
    """The columns of the format's bits, but for its sign."""
    bars: tuple[Bar, ...]

    @property
    def is_threshold(self) -> bool:
        """Whether the format is so narrow that saturating is its purpose."""
        return self.values.format.bits <= _THRESHOLD_BITS

    @property
    def saturates_often(self) -> bool:
        by_design = self.is_threshold or self.values.kind == "table"
        return self.values.saturation >= _OFTEN and not by_design


@dataclass(frozen=True)
class Chart:
    rows: tuple[ChartRow, ...]
    columns: int
    ticks: dict[int, int]
    """The power of two at the left edge of some columns."""


def value_chart(tallies: Sequence[Values]) -> Chart:
    lowest = min(-tally.format.frac for tally in tallies)
    rows = tuple(_row(tally, lowest=lowest) for tally in tallies)
    columns = max(max([row.word.stop, *(bar.column + 1 for bar in row.bars)]) for row in rows)
    step = 2 * ceil(columns / _MOST_TICKS / 2)
    ticks = {column: lowest + column for column in range(-lowest % step, columns + 1, step)}
    return Chart(rows, columns, ticks)


def _row(values: Values, *, lowest: int) -> ChartRow:
    format = values.format
    bits = max(format.bits - format.signed, 1)
    start = -format.frac - lowest
    kept, clipped = values.kept[1:].copy(), values.clipped[1:]
    # The most negative value fits, though its magnitude is a bit longer.
    kept[bits - 1] += kept[bits:].sum()
    kept[bits:] = 0
    tallest = int((kept + clipped).max())
    bars = tuple(
        Bar(start + bit, int(kept[bit]) / tallest, int(clipped[bit]) / tallest)
        for bit in np.flatnonzero(kept + clipped).tolist()
    )
    assert values.seen is not None
    holds, seen = (
        (ldexp(interval.low, -format.frac), ldexp(interval.high, -format.frac))
        for interval in (format.interval, values.seen)
    )
    return ChartRow(values, holds, seen, range(start, start + bits), bars)
