"""Integer arithmetic that switches at the same inputs as a model's own quantiser.

From the integers of a channel to the quantiser's levels is a staircase. It is probed on both sides
of each stair by running the model's own layers, and arithmetic is accepted only if it gives the
same level at every probe. So a channel's scale does not matter, and neither does rounding error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twncc.fixed import Format, Interval, Ints, Reals
from twncc.ir.ops.affine import Affine
from twncc.ir.ops.affine import Rounding as AffineRounding
from twncc.ir.tensor import Ranges, Tensor
from twncc.passes.formats import round_coefficients
from twncc.passes.pending import Pending
from twncc.passes.real import Quantizer

_PROBES = 1 << 18
_DOUBLE_BITS = 52  # Coefficients are stored as doubles.
_PRODUCT_BITS = 60
_UNBOUNDED = 1 << 62
_FLOAT32 = 2.0**-23
_SNAP_BITS = 12


@dataclass(frozen=True, eq=False)
class Stage:
    """`(multipliers * n + offsets) / 2**shift`, rounded. The terms are whole numbers."""

    multipliers: Reals
    offsets: Reals
    shift: int
    rounding: AffineRounding = "floor"

    def affine(self, name: str, *, input_frac: int, format: Format, less: int = 0) -> Affine:
        """The layer that gives the result, less `less`, as the integers of `format`."""
        frac = self.shift + format.frac - input_frac
        b = np.ldexp(self.offsets - np.ldexp(less, self.shift), -frac - input_frac)
        a = np.ldexp(self.multipliers, -frac)
        return Affine(name, a + 0.0, b + 0.0, frac, format, self.rounding)

    def __call__(self, n: Ints) -> Ints:
        return self.affine("", input_frac=0, format=Format(62, 0, True)).integer([n], [Tensor(())])


Stages = tuple[Stage, ...]
"""One stage, or two of which the second only shifts and rounds."""


class Staircase:
    """The levels of `quantizer`, within `levels`, for `pending` integers that lie in `ranges`."""

    def __init__(
        self, pending: Pending, ranges: Ranges, quantizer: Quantizer, levels: Interval
    ) -> None:
        self.pending, self.quantizer, self.levels = pending, quantizer, levels
        self.low = np.array([word.low for word in ranges], np.int64)
        self.high = np.array([word.high for word in ranges], np.int64)
        self.slope: Reals = pending.step / quantizer.step
        self.intercept: Reals = pending.offset / quantizer.step + quantizer.zero

    def __call__(self, n: Ints) -> Ints:
        return self.quantizer.levels(self.pending.unpooled(n, self.quantizer.dtype))

    def exact(self) -> Stages | None:
        """The cheapest arithmetic that gives the model's level at every probe, if any does."""
        n, complete = self._probes
        wanted = self(n)
        if complete and (stage := self._fitted(n, wanted, wanted, self._useful_slope)):
            return (stage,)
        for stages in self._plain():
            found = n
            for stage in stages:
                found = stage(found)
            if np.array_equal(found.clip(self.levels.low, self.levels.high), wanted):
                return stages
        return None

    def rounded_twice(self, guard_bits: Ints) -> Stages | None:
        """As `exact`, for a model that keeps `guard_bits` and then rounds halves away from zero.

        That is one line above zero and another below. One of them serves if a ReLU cuts the other
        off, or if no probe tells them apart.
        """
        (n, complete), slope = self._probes, self._useful_slope
        wanted, tilts = self(n), (0, 1, -1)
        if not complete:
            return None
        if stage := self._fitted(n, wanted, wanted, slope, tilts=tilts):
            return (stage,)
        # A channel with a single step needs no guard bits, and a dead one may have dozens.
        shift = int((guard_bits * (np.ptp(wanted, axis=0) > 1)).max())
        bits = np.minimum(guard_bits, shift) + np.zeros(len(slope), np.int64)
        least, past = (
            (level << bits) - (1 << bits >> 1) + (level <= 0) * (bits > 0)
            for level in (wanted, wanted + 1)
        )
        first = self._fitted(n, least, past - 1, np.ldexp(slope, bits), tilts=tilts)
        last = Stage(np.ldexp(1.0, shift - bits), np.zeros(len(slope)), shift, "away")
        return (first, last) if first else None

    def closest(self) -> Stages:
        """Arithmetic that is as precise as float32, and so errs only next to a threshold.

        Zero is common, and is a threshold of every floor, so it gets the model's level.
        """
        stage, pending = self._rounded(*self._line(_FLOAT32 * self._reach)), self.pending
        if stage.rounding != "floor":
            return (stage,)
        zero = np.rint(-pending.offset / np.where(pending.step, pending.step, np.inf))
        n = zero.clip(self.low, self.high).astype(np.int64)[np.newaxis]
        wanted = self(n)
        miss = np.sign(wanted - stage(n).clip(self.levels.low, self.levels.high))
        edge = np.ldexp(wanted + (miss < 0), stage.shift) - stage.multipliers * n
        # Doubles hold the largest terms only to this.
        spacing = np.floor(np.spacing(np.abs(edge) + np.abs(stage.multipliers * n)))
        offsets = np.where(miss, edge - (miss < 0) + 2 * miss * spacing, stage.offsets)[0]
        return (replace(stage, offsets=offsets),)

    def likely(self, tolerance: float) -> Stages:
        """Arithmetic that is within `tolerance` steps on the values seen in calibration."""
        quantizer = self.quantizer
        assert quantizer.likely is not None
        seen = np.stack(quantizer.likely) / quantizer.step + quantizer.zero
        return (self._rounded(*self._line(tolerance, seen)),)

    @property
    def _reach(self) -> float:
        ends = self(np.stack([self.low, self.high]))
        return float(np.abs(ends).max() + 1)

    @cached_property
    def _probes(self) -> tuple[Ints, bool]:
        """Integers to try, a column per channel, and whether they border on every stair."""
        ends = np.stack([self.low, self.high])
        first, last = np.sort(self(ends), axis=0)
        stairs, span = int((last - first).max()), int((self.high - self.low).max())
        rows = max(_PROBES // len(first), 256)
        if span <= min(2 * stairs, 2 * rows):
            return np.minimum(self.low + np.arange(span + 1)[:, None], self.high), True
        if stairs <= rows:
            wanted = np.minimum(first + 1 + np.arange(stairs)[:, None], last)
        else:
            spread = np.random.default_rng(0).integers(first, last + 1, (rows // 16, len(first)))
            wanted = np.vstack(
                [spread, np.arange(-8, 9)[:, None].clip(first, last), first + 1, last]
            )
        below, above = (np.where(self.slope < 0, *pair) + 0 * wanted for pair in (ends[::-1], ends))
        for _ in range(span.bit_length()):
            middle = below + (above - below) // 2
            risen = self(middle) >= wanted
            below, above = np.where(risen, below, middle), np.where(risen, middle, above)
        return np.vstack([ends, below, above]), stairs <= rows

    def _fitted(
        self, n: Ints, least: Ints, most: Ints, slope: Reals, *, tilts: tuple[int, ...] = (0, 1)
    ) -> Stage | None:
        """A line under a floor, from `least` to `most` at the probes, in the fewest bits.

        Multipliers are tried so many `tilts` from the nearest one, towards the slope.
        """
        wanted = self(n)
        rises, falls = wanted > self.levels.low, wanted < self.levels.high
        size = int(np.abs(slope * n).max() + np.abs(least).max() + 1).bit_length()
        shifts, found = np.full(len(slope), -1), np.zeros((2, len(slope)))
        for shift in range(min(_PRODUCT_BITS - size, _DOUBLE_BITS)):
            exact, spare = np.ldexp(slope, shift), max(size + shift - _DOUBLE_BITS, 0)
            for tilt in tilts:
                left = np.flatnonzero(shifts < 0)
                candidate = (np.rint(exact) + np.where(exact < np.rint(exact), -tilt, tilt))[left]
                products = candidate.astype(np.int64) * n[:, left]
                lows = (least[:, left] << shift) - products
                highs = (most[:, left] + 1 << shift) - 1 - products
                low = lows.max(axis=0, where=rises[:, left], initial=-_UNBOUNDED)
                high = highs.min(axis=0, where=falls[:, left], initial=_UNBOUNDED)
                offset = np.where(low > -_UNBOUNDED, -(-low >> spare), high >> spare) << spare
                fits = (low <= offset) & (offset <= high)
                shifts[left[fits]] = shift
                found[:, left[fits]] = candidate[fits], (offset * (offset < _UNBOUNDED))[fits]
            if shifts.min() >= 0:
                multipliers, offsets = np.ldexp(found, shift - shifts)
                return Stage(multipliers, offsets, shift)
        return None

    @property
    def _useful_slope(self) -> Reals:
        """A slope that takes one integer past all levels does what any steeper one does."""
        steepest = self.levels.high - self.levels.low
        return self.slope.clip(-steepest, steepest)

    def _plain(self) -> Iterator[Stages]:
        """The quantiser's formula in fixed point."""
        for tolerance in (_FLOAT32 * self._reach, 2.0**-30):
            yield (self._rounded(*self._line(tolerance)),)
        # A slope such as 1/6 has no exact form, but rounding to a few bits restores its halves.
        ones = np.ones(len(self.slope))
        for bits in range(1, _SNAP_BITS + 1):
            multipliers, offsets, shift = self._line(2.0 ** -(bits + 4))
            if shift > bits:
                snap = Stage(multipliers, offsets, shift - bits, "nearest")
                yield snap, self._rounded(ones, 0 * ones, bits)

    def _line(self, tolerance: float, within: Reals | None = None) -> tuple[Reals, Reals, int]:
        """Terms and a shift for the unrounded level, right at least `within` those levels."""
        bounds = np.array([[self.levels.low - 1.0], [self.levels.high + 1.0]])
        ends = self.slope * np.stack([self.low, self.high]) + self.intercept
        stuck = (ends.max(axis=0) <= bounds[0]) | (ends.min(axis=0) >= bounds[1])
        slope = np.where(stuck, 0.0, self.slope)
        intercept = np.where(stuck, ends[0].clip(*bounds), self.intercept)
        within = bounds if within is None else within.clip(*bounds)
        window = np.sort((within - intercept) / np.where(slope, slope, 1.0), axis=0)
        low, high = (window + np.array([[-1], [1]])).clip(self.low, self.high)
        size = (np.abs(slope) * np.maximum(-self.low, self.high) + np.abs(intercept)).max()
        # A format may store lopsided levels less a constant, which then joins the offsets.
        size = max(size, abs(self.levels.low + self.levels.high))
        finest = max(_PRODUCT_BITS - int(size).bit_length(), 0)
        a, b, shift = round_coefficients(
            slope, intercept, low=low, high=high, tolerance=tolerance, finest=finest
        )
        return np.ldexp(a, shift), np.ldexp(b, shift), shift

    def _rounded(self, multipliers: Reals, offsets: Reals, shift: int) -> Stage:
        """The stage that rounds as the quantiser does, or as near to that as an `affine` can."""
        rounding, one = self.quantizer.rounding, 1 << shift
        if self.levels.low >= 0 or self.levels.high <= 0:
            mirrored = self.levels.low < 0
            if rounding == "half_down" and not mirrored:
                return Stage(multipliers, offsets + (one - 1) // 2, shift)
            if rounding in ("up", "down"):
                rounding = "ceil" if (rounding == "up") != mirrored else "floor"
        match rounding:
            case "floor" | "nearest" | "even" | "away":
                return Stage(multipliers, offsets, shift, rounding)
            case "ceil" | "sign":
                return Stage(multipliers, offsets + one - (rounding == "ceil"), shift)
        return Stage(multipliers, offsets, shift, "nearest")
