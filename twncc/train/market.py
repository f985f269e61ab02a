"""Choosing weights, channels and bits: each stays while it is worth more than it costs.

A weight's worth is its square times the mean square of its gradient, which is Fisher's estimate of
what the loss would gain without it. One `rate` turns cost into worth, and is set to meet a load.
"""

from dataclasses import replace

import numpy as np

from twncc.fixed import Ints, Reals
from twncc.train.channels import Mask
from twncc.train.latent import Filters, Latent
from twncc.train.noise import Noise
from twncc.train.prices import CALIBRATED_BITS, CELL, FILTER, INPUT, WEIGHT, Choice, Prices, load_of

FOLDABLE_COUNTS = np.sort([4, 6, 8, 12, *(n << shift for n in (16, 20, 24) for shift in range(13))])
"""Channels that take turns on hardware need a count with many divisors."""
# Below this share of its filter's mean size, a ternary weight is zero.
_TERNARY_ZERO = 0.7
# A dropped weight has its gradient, but no effect that would check its growth. So it shrinks by
# the first factor at each choice, and its worth is believed only by the second.
_DROPPED_SHRINK, _DROPPED_TRUST = 0.5, 0.25
_SHUT = 1e9
# Training makes up for a missing weight better than for noise, so a bit must earn only this share.
_BIT_DISCOUNT = 0.3
_RATES = (1e-6, 1e6)
_BISECTIONS = 14


class Market:
    """For `latent` as it is, with `frames` as a sample of the data.

    Where `settled`, the channels and the levels stay, and only weights are traded. Without
    `returns`, a weight that was dropped stays so, and one in use goes only for its cost.
    """

    def __init__(
        self, latent: Latent, frames: Reals, prices: Prices, *, settled: bool, returns: bool = True
    ) -> None:
        self._latent, self._prices, self._settled = latent, prices, settled
        self._now = Choice.of(latent)
        self._floors = {name: _floor(product) for name, product in latent.filters.items()}
        self._priced = {
            name: product.traded and own[WEIGHT].any()
            for own, (name, product) in zip(prices, latent.filters.items(), strict=True)
        }
        self._worths = {}
        for name, product in latent.filters.items():
            trust = np.asarray(np.abs(product.weights) > self._floors[name], float)
            if self._priced[name]:
                trust = (
                    np.where(product.kept, trust, _DROPPED_TRUST) if returns else product.kept * 1.0
                )
            self._worths[name] = product.fisher * product.weights**2 * trust
        self._noises: dict[str, Noise] = {}
        if settled:
            return
        worth = np.zeros(len(latent.live))
        for name, operands in latent.operands.items():
            read = self._worths[name] * self._now.kept[name]
            worth += _totals(operands.inputs[operands.reads], read, len(worth))
        _, values = latent.measured(frames)
        for layer, numbers in zip(latent.graph.layers, latent.channels.numbers[1:], strict=True):
            if levels := latent.levels.get(layer.name):
                self._noises[layer.name] = Noise.of(levels, values[layer.name], worth[numbers])
        self._channel_costs, self._bit_costs = self._overheads()

    def within(self, load: float) -> Latent:
        """The most that the prices allow for `load`, or else the least that there is."""
        live = self._now.live
        if not self._settled:
            live = self._choice(self._rate(load, None), None).live
        # Channels go in coarse steps, and what that leaves over is spent on weights and bits.
        return self._made(self._choice(self._rate(load, live), live))

    def _rate(self, load: float, live: Mask | None) -> float:
        total = sum(worths.sum() for worths in self._worths.values()) or 1.0
        cheap, dear = np.log(_RATES) + np.log(total)
        for _ in range(_BISECTIONS):
            middle = (cheap + dear) / 2
            over = load_of(self._latent, self._choice(np.exp(middle), live), self._prices) > load
            cheap, dear = (middle, dear) if over else (cheap, middle)
        return float(np.exp(dear))

    def _choice(self, rate: float, live: Mask | None) -> Choice:
        """With the `live` channels, if they are given."""
        latent, bits = self._latent, self._now.bits
        if not self._settled:
            costs = latent.by_levels(_BIT_DISCOUNT * rate * self._bit_costs)
            chosen = (noise.bits(costs[name]) for name, noise in self._noises.items())
            bits = np.concatenate([*chosen, [CALIBRATED_BITS]])
        least = {name: rate * self._weight_cost(name, bits) for name in latent.filters}
        live = self._live(rate, least) if live is None else live
        kept = {}
        for name, operands in latent.operands.items():
            allowed = live[operands.inputs[operands.reads]] & live[operands.outputs]
            worth = self._worths[name] * allowed
            # A filter with no weight would be a constant, so its best one stays.
            kept[name] = (worth > least[name]) | ((worth == worth.max(axis=0)) & (worth > 0))
        return Choice(bits, live, kept)

    def _weight_cost(self, name: str, bits: Ints) -> Reals:
        filters, operands = self._latent.filters[name], self._latent.operands[name]
        a_weight, a_bit = self._prices[list(self._latent.filters).index(name), WEIGHT]
        return np.asarray(
            (a_weight + a_bit * bits[operands.places][operands.reads]) * filters.traded
        )

    def _live(self, rate: float, least: dict[str, Reals]) -> Mask:
        """A channel needs both the weights that make it, and those that read it."""
        latent, was = self._latent, self._now.live
        made, read = np.zeros((2, len(was)))
        for name, operands in latent.operands.items():
            inputs = operands.inputs[operands.reads]
            gain = np.maximum(self._worths[name] - least[name], 0)
            gain *= was[inputs] & was[operands.outputs]
            made += _totals(operands.outputs, gain, len(was))
            read += _totals(inputs, gain, len(was))
        surplus = np.minimum(made, read) - rate * self._channel_costs
        live = was.copy()
        for name, numbers in latent.channels.groups():
            numbers = numbers[was[numbers]]
            ranked = numbers[np.argsort(-surplus[numbers], kind="stable")]
            counts = (
                FOLDABLE_COUNTS if latent.filters[name].multiplied else np.arange(2, len(ranked))
            )
            counts = np.append(counts[counts < len(ranked)], len(ranked))
            live[ranked[counts[np.cumsum(surplus[ranked])[counts - 1].argmax()] :]] = False
        return live

    def _overheads(self) -> tuple[Reals, Reals]:
        """What a channel costs beside the weights that are traded, and what a bit costs."""
        now = self._now
        channels, a_bit = np.zeros(len(now.live)), np.zeros(len(now.bits))
        for prices, (name, operands) in zip(
            self._prices, self._latent.operands.items(), strict=True
        ):
            counts = now.counts(self._latent, name)
            costs = np.sum(prices * counts, axis=1)
            if self._latent.filters[name].traded:
                costs[WEIGHT] = 0
            shared, live = costs[WEIGHT] + costs[CELL], now.live[operands.inputs]
            channels[operands.outputs] += (shared + costs[FILTER]) / counts[FILTER, 0]
            np.add.at(channels, operands.inputs, (shared + costs[INPUT]) / live.sum())
            readers = _totals(operands.reads, now.kept[name], len(live))
            others = prices[FILTER:, 1] @ counts[FILTER:, 0] / live.sum()
            np.add.at(a_bit, operands.places, (prices[WEIGHT, 1] * readers + others) * live)
        return channels, a_bit

    def _made(self, choice: Choice) -> Latent:
        latent, filters = self._latent, {}
        for name, product in latent.filters.items():
            operands, kept, threshold = latent.operands[name], choice.kept[name], self._floors[name]
            # A weight that costs nothing comes and goes as it crosses its floor.
            if self._priced[name]:
                # One that returns does so at the least size, or it would upset the rest.
                weights = np.where(
                    kept & ~product.kept, 2 * threshold * np.sign(product.weights), product.weights
                )
                product = replace(product, weights=weights * np.where(kept, 1.0, _DROPPED_SHRINK))
                threshold = np.where(kept, 0.0, _SHUT)
            live = choice.live[operands.inputs[operands.reads]] & choice.live[operands.outputs]
            filters[name] = replace(product, threshold=np.where(live, threshold, np.inf))
        bits = latent.by_levels(choice.bits)
        levels = {name: noise.at(bits[name]) for name, noise in self._noises.items()}
        return replace(latent, filters=filters, levels={**latent.levels, **levels})


def _floor(filters: Filters) -> Reals:
    """The size up to which a weight is zero even if it is free."""
    sizes, live = np.abs(filters.weights), np.isfinite(filters.threshold)
    if filters.keep is not None:
        return np.asarray(np.sort(np.append(sizes[live], 0))[::-1][min(filters.keep, live.sum())])
    if filters.nu is not None:
        return np.asarray(filters.nu * sizes[live].mean())
    if filters.shifts is None:
        return np.zeros(())
    share, among = (
        (2.0 ** -(filters.shifts + 1), filters.kept) if filters.shifts else (_TERNARY_ZERO, live)
    )
    return np.asarray(share * np.sum(sizes * among, axis=0) / np.maximum(among.sum(axis=0), 1))


def _totals(numbers: Ints, values: Reals | Mask, count: int) -> Reals:
    """The sum of a matrix of `values` for each of the `numbers`, which broadcast to it."""
    if numbers.shape != values.shape:
        values = values.sum(axis=numbers.ndim - 1)
    return np.asarray(np.bincount(numbers.ravel(), values.ravel(), count), float)
