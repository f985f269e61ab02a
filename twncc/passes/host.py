"""The start of a graph, which the host computes as it converts a frame to integers."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from twncc.fixed import Format, Interval, Reals
from twncc.ir.graph import Graph, Input
from twncc.ir.model import quantize_input
from twncc.ir.ops import Weighted
from twncc.passes.draft import Draft
from twncc.passes.formats import FLOAT32_BITS, exact_format, holding
from twncc.passes.pending import Pending, groups_of
from twncc.passes.real import Quantizer, Scale

# The host rounds halves to even. These move its thresholds by less than float32 can tell.
_NUDGE = 2.0**-28
_STRETCH = 2.0**-40
_AS_EVEN = {
    "even": (1.0, 0.0),
    "nearest": (1.0, _NUDGE),
    "away": (1 + _STRETCH, 0.0),
    "half_down": (1 - _STRETCH, 0.0),
    "floor": (1.0, _NUDGE - 0.5),
    "ceil": (1.0, 0.5 - _NUDGE),
    "sign": (1.0, 0.5 + _NUDGE),
}
_WIDEST = 48
_BYTES = (Interval(0, 255), Interval(-128, 127))


@dataclass(frozen=True, eq=False)
class Leading:
    """The first layers behind an input: `a*x + b`, and then perhaps a `quantizer`."""

    a: Reals
    b: Reals
    quantizer: Quantizer | None
    numbers: tuple[int, ...]
    """Of those layers."""
    tensor: int
    """Their result."""

    @property
    def layers(self) -> int:
        return len(self.numbers)


def leading(graph: Graph, input: int = 0) -> Leading:
    """Scales that reverse a channel count only if a quantiser follows them."""
    channels = graph.tensors[input].channels
    found = rising = Leading(np.ones(channels), np.zeros(channels), None, (), input)
    while (number := graph.sole_reader(found.tensor)) is not None:
        layer, so_far = graph.layers[number], ((*found.numbers, number), graph.result_of(number))
        if isinstance(layer, Quantizer):
            return Leading(found.a, found.b, layer, *so_far)
        if not (isinstance(layer, Scale) and np.all(layer.a)):
            break
        rose, found = (
            rising is found,
            Leading(found.a * layer.a, layer.real(found.b), None, *so_far),
        )
        if rose and np.all(found.a > 0):
            rising = found
    return rising


def byte_levels(frames: Reals) -> Interval | None:
    """The range of the unsigned or signed bytes that `frames` are, if they are."""
    fits = (span for span in _BYTES if span.low <= frames.min() and frames.max() <= span.high)
    return None if (frames % 1).any() else next(fits, None)


def with_byte_input(graph: Graph, frames: Reals, input: int = 0) -> Graph | None:
    """`graph` with a port that takes that input's `frames` as they are, if they are bytes.

    The conversion must be the same for all channels, so that later layers take it in cheaply. The
    model's own quantiser stays with the host, unless the host would round some byte otherwise.
    """
    start, levels = leading(graph, input), byte_levels(frames)
    if levels is None:
        return None
    if _host_agrees(start, levels) if start.quantizer else np.ptp(start.a) or np.ptp(start.b):
        return None
    name = Draft.after(graph).fresh("bytes")
    ends = np.full_like(start.a, levels.low), np.full_like(start.a, levels.high)
    port = Quantizer(name, levels.low, levels.high, likely=ends)
    return replace(graph, layers=graph.layers_behind(port, input))


def _host_agrees(start: Leading, levels: Interval) -> bool:
    """Whether the host, in double precision, settles each tie as the model's quantiser does."""
    assert start.quantizer is not None
    x = np.arange(levels.low, levels.high + 1)[:, None] + 0 * start.a
    input, pending, done = host_input(start, start.a.shape)
    gap = pending.real(quantize_input(input, x)) - start.quantizer.real(start.a * x + start.b)
    return not done or bool((np.abs(gap) < start.quantizer.gain / 2).all())


def with_even_inputs(
    graph: Graph, frames: Reals, input: int = 0, *, floats: Collection[str]
) -> Graph:
    """`graph` with that input's small channels scaled up by the host, and their weights down.

    Channels share one format and a filter's weights one scale, so unlike units would cost bits in
    both. The first product must be among `floats`, whose weights are yet to be rounded.
    """
    start = leading(graph, input)
    if start.quantizer or (number := graph.sole_reader(start.tensor)) is None:
        return graph
    layer = graph.layers[number]
    if not (isinstance(layer, Weighted) and layer.name in floats and groups_of(layer) == 1):
        return graph
    sizes = np.abs(frames * start.a + start.b).reshape(-1, len(start.a))
    peaks = sizes.max(axis=0)
    # The peak of an input that is mostly zero says little. The others keep a bit to spare.
    peaks = np.where(np.median(sizes, axis=0) > 0, peaks, peaks.max() or 1.0)
    gains = np.exp2(np.floor(np.log2(peaks.max() / peaks) - 1).clip(0, FLOAT32_BITS))
    if gains.max() == 1:
        return graph
    weights = layer.numbers() / np.resize(gains, len(layer.weights))[:, None]
    even = (
        Scale(Draft.after(graph).fresh("evened"), gains, inputs=layer.inputs),
        replace(layer, weights=weights, weight_frac=None, inputs=()),
    )
    return replace(graph, layers=(*graph.layers[:number], *even, *graph.layers[number + 1 :]))


def host_input(start: Leading, shape: tuple[int, ...]) -> tuple[Input, Pending, bool]:
    """The network's input, what its integers stand for, and whether that is the quantiser's result.

    If it is not, the network has to apply the quantiser to it.
    """
    quantizer, channels = start.quantizer, shape[-1]
    assert quantizer is not None
    a, b = start.a / quantizer.step, start.b / quantizer.step + quantizer.zero
    rounding, levels = quantizer.rounding, Interval(quantizer.low, quantizer.high)
    frac = quantizer.frac
    if rounding == "sign":
        # Only the sign counts, so the scale is one at which the nudge is small but not lost.
        mean = -b / a
        a = np.sign(a) * np.minimum(np.abs(a).clip(min=1), 1024 / np.abs(mean).clip(min=1e-30))
        b = -mean * a
    if rounding in ("up", "down") and not levels.signed:
        rounding = "ceil" if rounding == "up" else "floor"
    if rounding not in _AS_EVEN:
        extra = max(min(FLOAT32_BITS, _WIDEST - levels.bits), 1)
        format = holding(levels * (1 << extra), frac=frac + extra)
        fine = Pending.linear(quantizer.gain / (1 << extra), quantizer.value(0), channels=channels)
        return _input(shape, format, a * (1 << extra), b * (1 << extra)), fine, False
    stretch, nudge = _AS_EVEN[rounding]
    found = exact_format(levels, frac=frac, shifts=quantizer.shifts, even=rounding == "even")
    found = (quantizer.widths, 0) if quantizer.widths else found
    format, shift = found or (holding(levels, frac=frac), 0)
    input = _input(shape, format, a * stretch, b * stretch + nudge - shift)
    return input, Pending.levels_of(quantizer, channels=channels, shift=shift), bool(found)


def _input(shape: tuple[int, ...], format: Format, a: Reals, b: Reals) -> Input:
    """The input whose integers are `a*x + b`, rounded."""
    # Thirteen digits give back the mean that the user typed, which the division leaves a hair off.
    mean = np.array([float(f"{value:.13g}") for value in 0.0 - b / a])
    return Input(shape, format, _per_channel(mean), _per_channel(np.ldexp(a, -format.frac)))


def _per_channel(values: Reals) -> float | tuple[float, ...]:
    return float(values[0]) if np.ptp(values) == 0 else tuple(values.tolist())
