"""For each width of an activation, the step that suits its values, and the error that is left."""

from dataclasses import dataclass, replace

import numpy as np

from twncc.fixed import Ints, Reals
from twncc.train.latent import Levels

WIDTHS = np.arange(1, 9)
# So often the range is halved, at the price of saturation, in the search for the best step.
_HALVINGS = 4
_MOST_VALUES = 1 << 16
_LEAST_ROWS = 256


@dataclass(frozen=True, eq=False)
class Noise:
    """A row for each of `WIDTHS`, and a column for each channel of `levels`."""

    levels: Levels
    step: Reals
    origin: Reals
    harm: Reals
    """What the loss gains by the rounding."""

    @staticmethod
    def of(levels: Levels, values: Reals, worth: Reals) -> "Noise":
        """Rounding costs a channel the same share of its `worth` as it adds of its variance."""
        rows = max(_MOST_VALUES // values.shape[1], _LEAST_ROWS)
        low, high, variance = values.min(axis=0), values.max(axis=0), values.var(axis=0)
        values = values[np.random.default_rng(0).permutation(len(values))[:rows]]
        gaps = np.diff(np.sort(values, axis=0), axis=0)
        grid = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf).clip(max=1.0)
        if levels.movable:
            low, high = low - grid / 2, high + grid / 2
        reach = high - low if levels.movable else np.maximum(high, -low) * (1 + levels.signed)
        reach = np.where((reach > 0) & levels.per_channel, reach, reach.max() or 1.0)
        count = np.exp2(WIDTHS)[:, None]
        halvings = np.arange(_HALVINGS)[:, None, None]
        step = np.exp2(np.ceil(np.log2(reach / (count - (not levels.movable))) - 1e-9) - halvings)
        origin = np.zeros_like(step)
        if levels.movable:
            # The range lies about the mean, and its cells begin between the column's values.
            ends = np.sort(np.broadcast_arrays(low, high - count * step), axis=0)
            edge = (values.mean(axis=0) - count * step / 2).clip(*ends)
            origin = low + np.rint((edge - low) / grid) * grid + step / 2
        squares = np.empty_like(step)
        # One trial at a time stays in the processor's cache.
        for trial in np.ndindex(step.shape[:2]):
            rounding = replace(
                levels, step=step[trial], origin=origin[trial], bits=WIDTHS[trial[1]]
            )
            errors = rounding.real(values) - values
            squares[trial] = errors.var(0) if levels.movable else np.square(errors).mean(0)
        # A channel that is constant on these values counts as all noise.
        harm = worth * np.minimum((squares + 1e-12) / (variance + 1e-12), 1.0 + 1e-6 * squares)
        total = harm if levels.per_channel else harm.sum(axis=2, keepdims=True)
        best = total.argmin(axis=0)[None]
        return Noise(levels, *(np.take_along_axis(x, best, 0)[0] for x in (step, origin, harm)))

    def bits(self, price: Reals) -> Ints:
        """The widths with the least harm, given the `price` of one bit of each channel."""
        total = self.harm + WIDTHS[:, None] * price
        if not self.levels.per_channel:
            total = total.sum(axis=1, keepdims=True)
        bits = self.levels.given_bits or WIDTHS[total.argmin(axis=0)]
        return np.asarray(np.zeros(len(price), np.int64) + bits)

    def at(self, bits: Ints) -> Levels:
        chosen = bits - WIDTHS[0], np.arange(len(bits))
        return replace(self.levels, bits=bits, step=self.step[chosen], origin=self.origin[chosen])
