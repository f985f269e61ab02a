"""A network as a budget trains it: real weights, and how each is rounded, dropped or kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twncc.fixed import Format, Ints, Reals
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import Concat, MaxPool, Pad, Weighted
from twncc.passes.draft import Draft
from twncc.passes.real import Quantizer, Scale
from twncc.train.channels import Channels, Mask, read_channels

EPSILON = 1e-5
"""Is added to a variance."""
_TINY = 1e-12


def rounded(xp: Any, weights: Any, kept: Any, *, shifts: int, multiplied: bool) -> tuple[Any, Any]:
    """The `kept` weights as signed digits, and each filter's unit. `xp` is NumPy or Keras's ops.

    A digit is the unit, shifted by up to `shifts` places either way. Unless the filter's sum is
    `multiplied` anyway, the unit is a power of two.
    """
    sizes = xp.maximum(xp.abs(weights), _TINY)
    unit = (xp.sum(sizes * kept, axis=0) + _TINY) / xp.maximum(xp.sum(kept, axis=0), 1.0)

    def nearest_power(x: Any) -> Any:
        # The powers on both sides are equally far at 1.5, where a plain log2 would give 0.585.
        return xp.exp2(xp.floor(xp.log2(x * (4 / 3))))

    unit = unit if multiplied else nearest_power(unit)
    signs = xp.sign(weights) * kept
    if not shifts:
        return signs, unit
    return signs * xp.clip(nearest_power(sizes / unit), 2.0**-shifts, 2.0**shifts), unit


@dataclass(frozen=True, eq=False)
class Filters:
    """A product's weights, and the batch-norm named `norm` behind it and its pool."""

    weights: Reals
    threshold: Reals
    """A weight is kept while it is larger."""
    fisher: Reals
    """The mean square of each weight's gradient."""
    held: Reals
    """The rounded weights once they no longer move, and until then zeros."""
    gain: Reals
    bias: Reals
    mean: Reals
    variance: Reals
    norm: str
    shifts: int | None
    """As for `rounded`, so 0 is ternary. None leaves the weights to be rounded to 8 bits."""
    multiplied: bool
    """Whether the filters share a multiplier, so that their scales need not be powers of two."""
    last: bool = False
    nu: float | None = None
    keep: int | None = None

    @property
    def standardised(self) -> bool:
        """Otherwise the norm has no gain, and takes off only the mean."""
        return self.multiplied and not self.last

    @property
    def traded(self) -> bool:
        """Whether prices decide which weights are zero."""
        return self.nu is None and self.keep is None and self.shifts is not None

    @property
    def kept(self) -> Mask:
        return np.asarray(np.abs(self.weights) > self.threshold)

    @property
    def values(self) -> Reals:
        """The weights that the hardware multiplies by."""
        if self.held.any():
            return self.held
        if self.shifts is None:
            return np.asarray(self.weights * self.kept)
        digits, unit = rounded(
            np, self.weights, self.kept, shifts=self.shifts, multiplied=self.multiplied
        )
        return np.asarray(digits * unit)

    def scale(self) -> Scale:
        a = self.gain / np.sqrt(self.variance + EPSILON) if self.standardised else 1 + 0 * self.gain
        return Scale(self.norm, a, self.bias - a * self.mean)


@dataclass(frozen=True, eq=False)
class Levels:
    """An activation, or the input: `step` times an integer of `bits` bits, for each channel.

    Steps are powers of two. A table's column has its `origin` taken off first, which the norm
    behind it makes up for.
    """

    step: Reals
    bits: Ints
    origin: Reals
    signed: bool = False
    per_channel: bool = False
    """Whether channels may differ. That saves nothing in hardware that they take turns on."""
    movable: bool = False
    """Whether the origin may be other than zero."""
    given_bits: int | None = None
    finer_bits: int = 0
    """As for a `Quantizer`."""

    @property
    def bounds(self) -> tuple[Reals, Reals]:
        count = np.exp2(self.bits)
        return 0.0 - count / 2 * self.signed, count / (1 + self.signed) - 1

    def real(self, x: Reals) -> Reals:
        levels = np.floor((x - self.origin) / self.step + 0.5).clip(*self.bounds)
        return np.asarray(levels * self.step)


@dataclass(frozen=True, eq=False)
class Operands:
    """The numbers of a product's `inputs` and `outputs`, and which of the inputs a weight `reads`.

    `places` count through the channels of all levels, with -1 for an input that is calibrated.
    """

    inputs: Ints
    places: Ints
    reads: Ints
    outputs: Ints


@dataclass(frozen=True, eq=False)
class Latent:
    """A `graph` in which `filters` and `levels` take the place of the layers of their names."""

    graph: Graph
    filters: Mapping[str, Filters]
    levels: Mapping[str, Levels]

    @cached_property
    def channels(self) -> Channels:
        return Channels.of(self.graph)

    @cached_property
    def norms(self) -> dict[str, str]:
        """The product that each norm belongs to."""
        return {product.norm: name for name, product in self.filters.items()}

    @cached_property
    def live(self) -> Mask:
        """The channels that are left."""
        live = self.channels.fixed.copy()
        for layer, numbers in zip(self.graph.layers, self.channels.numbers[1:], strict=True):
            if filters := self.filters.get(layer.name):
                live[numbers] |= np.isfinite(filters.threshold).any(axis=0)
        return live

    @cached_property
    def operands(self) -> dict[str, "Operands"]:
        """What each product reads."""
        own = self.by_levels(np.arange(sum(len(levels.bits) for levels in self.levels.values())))
        places, found = [np.full(self.graph.input_tensor.channels, -1)], {}
        for number, (layer, sources) in enumerate(
            zip(self.graph.layers, self.graph.sources, strict=True)
        ):
            inputs, outputs = (self.channels.numbers[n] for n in (sources[0], number + 1))
            if isinstance(layer, Weighted):
                reads = read_channels(layer, len(inputs))
                found[layer.name] = Operands(inputs, places[sources[0]], reads, outputs)
            passed = np.concatenate([places[n] for n in sources])
            places.append(own.get(layer.name, passed if keeps_steps(layer) else 0 * outputs - 1))
        return found

    def by_levels(self, row: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """The parts of a `row` that has an entry for each channel of all levels."""
        ends = np.cumsum([len(levels.bits) for levels in self.levels.values()])
        return dict(zip(self.levels, np.split(row, ends), strict=False))

    def compact(self) -> "Latent":
        """Without the channels that were dropped."""
        layers, filters, levels = [], dict(self.filters), dict(self.levels)
        for number, layer in enumerate(self.graph.layers):
            layers.append(self.channels.only(self.live, number, layer))
            if layer.name in filters:
                filters[layer.name] = self.channels.only(self.live, number, filters[layer.name])
            if layer.name in levels:
                levels[layer.name] = self.channels.only(self.live, number, levels[layer.name])
        return Latent(replace(self.graph, layers=tuple(layers)), filters, levels)

    def holding(self, held: bool = True) -> "Latent":
        """With the rounded weights of now `held`, or else free to move again."""
        filters = {name: replace(f, held=f.values * held) for name, f in self.filters.items()}
        return replace(self, filters=filters)

    def measured(self, frames: Reals, *, rounds: bool = True) -> tuple["Latent", dict[str, Reals]]:
        """With the means and variances that `frames` give, and what each of `levels` is given."""
        filters, unrounded = dict(self.filters), {}

        def step(layer: Layer, inputs: Sequence[Reals], _: object) -> Reals:
            x, columns = inputs[0], inputs[0].reshape(-1, inputs[0].shape[-1])
            if isinstance(layer, Weighted):
                return layer.multiply(x, filters[layer.name].values)
            if name := self.norms.get(layer.name):
                moments = {"mean": columns.mean(axis=0), "variance": columns.var(axis=0)}
                filters[name] = replace(filters[name], **moments)
                return filters[name].scale().real(x)
            if levels := self.levels.get(layer.name):
                unrounded[layer.name] = layer.real(columns)
                if rounds:
                    return levels.real(x)
            return layer.real(*inputs)

        for _ in self.graph.walk([frames], step):
            pass
        return replace(self, filters=filters), unrounded

    def exported(self) -> Graph:
        """The same in plain layers, whose weights are the smallest whole numbers that will do.

        A format has one step for all its channels. So a tensor is held as its values divided by
        a `factor` for each channel, which the next norm or weights multiply by again.
        """
        latent = self.compact()
        graph, draft = latent.graph, Draft.after(latent.graph)
        made, factors = [0], [np.ones(graph.input_tensor.channels)]
        grids: dict[str, Reals] = {}
        for number, (layer, sources) in enumerate(zip(graph.layers, graph.sources, strict=True)):
            inputs, factor = [made[n] for n in sources], factors[sources[0]]
            if isinstance(layer, Weighted):
                filters = latent.filters[layer.name]
                weights = filters.values * factor[read_channels(layer, len(factor))]
                weights, factor = _whole(weights, digits=filters.shifts is not None)
                layer = replace(layer, weights=weights, weight_frac=None)
                if not filters.multiplied and filters.shifts is not None:
                    grids[filters.norm] = factor * latent._finest_step(sources[0])
            elif name := latent.norms.get(layer.name):
                scale = latent.filters[name].scale()
                bias = scale.b
                if layer.name in grids:
                    bias = latent._on_grid(number, np.asarray(bias), grids[layer.name])
                layer, factor = Scale(layer.name, scale.a * factor, bias), np.ones_like(factor)
            elif levels := latent.levels.get(layer.name):
                factor = levels.step / levels.step.min()
                if np.ptp(factor) or levels.origin.any():
                    scale = Scale(layer.name, 1 / factor, -levels.origin / factor)
                    inputs = [_scaled(draft, inputs[0], scale, graph.readers[sources[0]])]
                bits = levels.bits.tolist() if np.ptp(levels.bits) else int(levels.bits[0])
                frac = -int(np.log2(levels.step.min()))
                layer = Quantizer.of(layer.name, Format.of(bits, frac, levels.signed))
                layer = replace(layer, finer_bits=levels.finer_bits)
            elif isinstance(layer, Concat):
                factor = np.concatenate([factors[n] for n in sources])
            elif not keeps_steps(layer):
                factor = np.ones(graph.tensors[number + 1].channels)
            made.append(draft.add(layer, *inputs))
            factors.append(factor)
        return draft.graph(made[-1])

    def _finest_step(self, tensor: int) -> float:
        """Of the levels that `tensor` holds, or one fine enough for whatever calibration gives."""
        if not tensor:
            return 2.0**-8
        layer = self.graph.layers[tensor - 1]
        if levels := self.levels.get(layer.name):
            return float(levels.step.min())
        sources = self.graph.sources[tensor - 1] if keeps_steps(layer) else (0,)
        return min(map(self._finest_step, sources))

    def _on_grid(self, norm: int, bias: Reals, grid: Reals) -> Reals:
        """`bias` with no bit that sums of multiples of `grid` lack. Levels lose nothing by it."""
        last = self.filters[self.norms[self.graph.layers[norm].name]].last
        readers = [self.graph.layers[n].name for n in self.graph.readers[norm + 1]]
        if len(readers) == 1 and (levels := self.levels.get(readers[0])):
            grid, half = np.minimum(grid, levels.step), levels.step / 2
            return np.asarray(np.floor((bias + half) / grid) * grid - half)
        # An output's bits below its sum are only wiring, and they settle ties.
        unit = grid.min() / 4
        return np.asarray(np.rint(bias / unit) * unit) if last else bias


def keeps_steps(layer: Layer) -> bool:
    """Whether `layer` passes on levels, so that their steps may differ between channels."""
    if isinstance(layer, Scale):
        return np.ndim(layer.a) == 0 and not np.any(layer.b)
    return isinstance(layer, MaxPool | Pad | Concat)


def _whole(weights: Reals, *, digits: bool) -> tuple[Reals, Reals]:
    """`weights` as whole numbers, if they are `digits`, and a factor for each filter."""
    if not digits:
        return weights, np.ones(weights.shape[1])
    least = np.where(weights, np.abs(weights), np.inf).min(axis=0)
    least = np.where(np.isfinite(least), least, np.abs(weights).max() or 1.0)
    return np.rint(weights / least), least


def _scaled(draft: Draft, tensor: int, scale: Scale, readers: Sequence[int]) -> int:
    """An `affine` is named after its last scale, so `scale` joins the one before it if it can."""
    last = draft.layers[-1] if 0 < tensor == len(draft.layers) and len(readers) == 1 else None
    if not isinstance(last, Scale):
        return draft.add(replace(scale, name=draft.fresh("scale", numbered=True)), tensor)
    draft.layers[-1] = replace(last, a=scale.a * last.a, b=scale.real(np.asarray(last.b)))
    return tensor
