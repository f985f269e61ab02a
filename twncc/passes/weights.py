"""Finding the integers that real weights stand for, and rounding those that stand for none."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, inv

from twncc.fixed import Ints, Reals
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import Conv, Recurrent, Weighted
from twncc.ir.tensor import Tensor
from twncc.ir.windows import sliding_windows
from twncc.passes.pending import groups_of

_WHOLE = 1 << 16
# A filter's largest integer, and how far off its grid it may lie as a share of that. Any grid of
# 8 bits is found after float32 arithmetic; wider ones only as `round_weights` leaves them.
_PEAKS = [(n, 2.5e-7) for n in range(1, 257)] + [((1 << n) - 1, 1e-12) for n in range(9, 16)]
_FEEDBACK_BITS = 8
_FEEDBACK_ROWS = 2048
_WINDOW_VALUES = 1 << 22
_DAMPING = 0.01


@dataclass(frozen=True, eq=False)
class WeightGrid:
    """Weights as `integers * step`, with a step per filter. `frac` is their `weight_frac`."""

    integers: Ints
    step: Reals
    frac: int | None

    @property
    def ternary(self) -> bool:
        return self.frac is None

    @property
    def bits(self) -> int:
        return max(int(self.integers.max()), ~int(self.integers.min()), 1).bit_length() + 1


def find_grid(weights: Reals) -> WeightGrid | None:
    """The integers behind ternary, fixed-point or quantised `weights`; None for float ones."""
    return _ternary(weights) or _fixed_point(weights) or _per_filter(weights)


def _ternary(weights: Reals) -> WeightGrid | None:
    magnitudes = np.abs(weights)
    scale = magnitudes.max(axis=0).astype(float)
    # The slack is for weights that went through float32 arithmetic.
    slack = scale * 1e-5
    kept = magnitudes > slack
    if (kept & (scale - magnitudes > slack)).any():
        return None
    # A filter of zeros takes another's step, so that equal steps stay equal.
    step = np.where(scale > 0, scale, scale.max() or 1.0)
    return WeightGrid((np.sign(weights) * kept).astype(np.int64), step, None)


def _fixed_point(weights: Reals) -> WeightGrid | None:
    peak = float(np.abs(weights).max())
    finest = int(np.floor(np.log2(_WHOLE / peak)))
    scaled = np.ldexp(weights.astype(float), finest)
    if finest < 0 or not np.array_equal(scaled, np.rint(scaled)):
        return None
    integers = scaled.astype(np.int64)
    used = int(np.bitwise_or.reduce(integers, axis=None))
    spare = min((used & -used).bit_length() - 1, finest)
    frac = finest - spare
    return WeightGrid(integers >> spare, np.full(weights.shape[1], 2.0**-frac), frac)


def _per_filter(weights: Reals) -> WeightGrid | None:
    peak = np.abs(weights).max(axis=0)
    shares = weights / np.where(peak > 0, peak, 1.0)
    tops = np.zeros(len(peak))
    for top, slack in _PEAKS:
        if not (columns := np.flatnonzero(tops == 0)).size:
            break
        for rows in (shares[:16], shares):  # A few rows rule out most tops.
            scaled = rows[:, columns] * top
            columns = columns[(np.abs(scaled - np.rint(scaled)) <= slack * top).all(axis=0)]
        tops[columns] = top
    if not tops.all():
        return None
    integers = np.rint(shares * tops).astype(np.int64)
    return WeightGrid(integers, peak / tops, int(tops.max()).bit_length())


def round_weights(graph: Graph, bits: Mapping[str, int], frames: Reals | None = None) -> Graph:
    """`graph` with the layers named in `bits` rounded to that many bits, and a scale per filter.

    With `frames`, each rounding error is made up for by the weights that are rounded after it,
    so that the layer's output on those frames changes least.
    """
    layers: list[Layer] = []

    def rounded(layer: Layer, x: Reals | None) -> Layer:
        if isinstance(layer, Weighted) and layer.name in bits:
            layer = replace(layer, weights=_rounded(layer, bits[layer.name], x), weight_frac=None)
        layers.append(layer)
        return layer

    def step(layer: Layer, arrays: Sequence[Reals], _: Sequence[Tensor]) -> Reals:
        return rounded(layer, arrays[0]).real(*arrays)

    if frames is None or not bits:
        return replace(graph, layers=tuple(rounded(layer, None) for layer in graph.layers))
    for _ in graph.walk(graph.split_inputs(frames), step):
        pass
    return replace(graph, layers=tuple(layers))


def _rounded(layer: Weighted, bits: int, x: Reals | None) -> Reals:
    weights, top = layer.numbers().astype(float), (1 << (bits - 1)) - 1
    step = _best_step(weights, top)
    if x is None or bits > _FEEDBACK_BITS or len(weights) > _FEEDBACK_ROWS:
        return np.asarray(np.rint(weights / step).clip(-top, top) * step)
    groups = groups_of(layer)
    parts = zip(np.split(weights / step, groups, axis=1), _inputs(layer, x), strict=True)
    return np.hstack([_with_feedback(part, rows, top) for part, rows in parts]) * step


def _best_step(weights: Reals, top: int) -> Reals:
    """Few bits are better spent on the many small weights than on each filter's largest."""
    peak = np.abs(weights).max(axis=0)
    steps = np.linspace(1, 0.3, 15 if top < 127 else 1)[:, None] * np.where(peak, peak, 1) / top
    errors = [np.square(np.rint(weights / s).clip(-top, top) * s - weights).sum(0) for s in steps]
    return np.asarray(steps[np.argmin(errors, axis=0), np.arange(len(peak))])


def _inputs(layer: Weighted, x: Reals) -> Reals:
    """For each group, a sample of the vectors that its weights multiply."""
    if isinstance(layer, Recurrent):
        return layer.unroll(x).reshape(1, -1, layer.units)
    if not isinstance(layer, Conv):
        return x.reshape(1, len(x), -1)
    windows = sliding_windows(x, layer.axes(Tensor(x.shape[1:])))
    places = windows.shape[: x.ndim - 1]
    count = min(_WINDOW_VALUES // (len(layer.weights) * layer.groups) + 1, int(np.prod(places)))
    chosen = np.random.default_rng(0).choice(np.prod(places), count, replace=False)
    taps = windows[np.unravel_index(chosen, places)].reshape(count, -1, x.shape[-1])
    return np.stack([group.reshape(count, -1) for group in np.split(taps, layer.groups, axis=2)])


def _with_feedback(weights: Reals, inputs: Reals, top: int) -> Reals:
    """Round row by row, the strongest input first, as in GPTQ (Frantar and others, 2022)."""
    gram = inputs.T @ inputs
    order = np.argsort(-gram.diagonal(), kind="stable")
    gram += np.eye(len(gram)) * (_DAMPING * gram.diagonal().mean() or 1.0)
    spread = cholesky(inv(gram[np.ix_(order, order)]))
    rows, zero = weights[order], weights[order] == 0
    for n, row in enumerate(rows):
        # Pruned weights stay zero: they cost no adders.
        whole = np.where(zero[n], 0.0, np.rint(row).clip(-top, top))
        rows[n + 1 :] -= np.outer(spread[n, n + 1 :] / spread[n, n], row - whole)
        rows[n] = whole
    return rows[np.argsort(order)]


def ternarize(graph: Graph, names: Collection[str], *, nu: float) -> Graph:
    """`graph` with the layers in `names` rounded by `trinarize`'s rule, filter by filter."""

    def rounded(weights: Reals) -> Reals:
        signs = np.sign(weights) * (np.abs(weights) > nu * typical(weights))
        return np.asarray(signs * typical(weights * signs))

    layers = (
        replace(layer, weights=rounded(layer.weights))
        if isinstance(layer, Weighted) and layer.name in names
        else layer
        for layer in graph.layers
    )
    return replace(graph, layers=tuple(layers))


def typical(weights: Reals) -> Reals:
    """Each filter's mean magnitude, leaving out zeros: those were pruned."""
    mean: Reals = np.abs(weights).sum(axis=0) / np.maximum(np.count_nonzero(weights, axis=0), 1)
    return np.where(mean > 0, mean, 1.0)
