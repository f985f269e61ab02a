"""The format of a network's input, for a graph that has no quantiser of its own there."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from twncc import limits
from twncc.datasets.bundle import bundled
from twncc.fixed import Reals
from twncc.ir.graph import Graph
from twncc.passes.formats import FLOAT32_BITS, closest_format, covering_format
from twncc.passes.host import Leading, leading
from twncc.passes.real import Quantizer

_WIDEST = 16
_TRIAL_VALUES = 1 << 22
# By this share of its spread the input's rounding may move the output.
_HARMLESS = 0.01
# A wider input costs a wider port, so the usual width stays up to this share.
_TOLERATED = 0.03


def for_range(start: Leading, span: ArrayLike, *, bits: int) -> Quantizer:
    """`span` is the least and the greatest raw value, each a number or one per channel."""
    ends = np.reshape(span, (2, -1)) * start.a + start.b
    return Quantizer.of("", covering_format(ends, bits=bits), "even")


def for_frames(
    graph: Graph, frames: Reals, input: int = 0, *, bits: int, widen: bool, lossless: bool
) -> Quantizer:
    """That input's quantiser, of `bits` bits or with `widen` of as many as the outputs need.

    With `lossless`, frames that are fixed-point numbers already keep all their bits.
    """
    start, raw = leading(graph, input), graph.split_inputs(frames)[input]
    x = raw * start.a + start.b
    if lossless and (found := _lossless(start, raw, least=bits)):
        return found
    fits = _WIDEST * len(start.a) <= limits.PORT_BITS
    trial = frames[: max(_TRIAL_VALUES // sum(tensor.size for tensor in graph.tensors), 8)]
    expected: list[Reals] = []
    for width in range(bits, _WIDEST if widen and fits else bits):
        quantizer = Quantizer.of("", closest_format(x, bits=width), "even")
        if np.array_equal(quantizer.real(x), x):
            return quantizer
        expected = expected or graph.split_outputs(graph.real(trial))
        rounded = graph.split_inputs(trial)
        rounded[input] = (quantizer.real(x[: len(trial)]) - start.b) / start.a
        share = _TOLERATED if width == bits else _HARMLESS
        along = zip(graph.split_outputs(graph.real(bundled(rounded))), expected, strict=True)
        if all(np.std(found - right) <= share * np.std(right) for found, right in along):
            return quantizer
    return Quantizer.of("", closest_format(x, bits=_WIDEST if widen and fits else bits), "even")


def _lossless(start: Leading, frames: Reals, *, least: int) -> Quantizer | None:
    """The narrowest format that holds the scaled frames, or else the raw ones, exactly."""
    choices = [(1.0, frames * start.a + start.b)]
    if np.ptp(start.a) == 0 and not start.b.any():
        choices.append((float(start.a[0]), frames))
    for unit, values in choices:
        for bits in range(least, FLOAT32_BITS + 1):
            format = covering_format(values, bits=bits)
            if not (np.ldexp(values, format.frac) % 1).any():
                return replace(Quantizer.of("", format, "even"), step=unit * 2.0**-format.frac)
    return None
