"""The range of raw frames where there is no data to show it, and frames to stand in for data.

A range is an array of two rows, the lows and the highs, with a column for each of the model's
channels. It comes from the user or from what the model records, and is never assumed.
"""

from collections.abc import Iterator

import numpy as np

from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.host import RawModel
from twncc.ir.graph import Graph
from twncc.ir.ops import Pad, Weighted
from twncc.passes.host import leading
from twncc.passes.pending import groups_of
from twncc.passes.real import Scale

_PIXELS = (0.0, 255.0)
# The means and scales that bring pixels to 0..1 and to -1..1.
_PIXEL_CONVERSIONS = [(0, 1 / 255), (127.5, 1 / 127.5)]
# By Chebyshev's inequality, under 0.4% of any data lies this many deviations out.
_REACH = 16.0
_USUAL_REACH = 2.0
_ALIKE = 4.0
# What one input is taken to add to a first layer's sum at most, where that is far below its range.
_USUAL_TERM = 4.0


def ranges(model: RawModel, input: int, given: tuple[float, float] | None) -> tuple[Reals, Reals]:
    """The range that formats must hold, and a narrower one in which they must be fine enough."""
    graph, pixels = model.graph, _PIXELS if takes_pixels(model, input) else None
    if span := own_range(graph, input) or given or pixels:
        whole = np.array(span, float)[:, None] + np.zeros(graph.tensors[input].channels)
        return whole, _balanced(graph, input, whole)
    if moments := recorded_moments(model, input):
        mean, spread = moments
        sides = np.array([[-1.0], [1.0]]) * spread
        return mean + _REACH * sides, mean + _USUAL_REACH * sides
    raise TwnccError(
        "the model does not say what range its inputs have, and values outside the network's would "
        "saturate; pass --data with some frames, or --input-range LOW HIGH"
    )


def own_range(graph: Graph, input: int) -> tuple[float, float] | None:
    """The raw values that `graph` tells apart, if that input has a quantiser of its own."""
    start = leading(graph, input)
    if start.quantizer is None:
        return None
    raw = [(end - start.b) / start.a for end in start.quantizer.ends]
    return float(np.min(raw)), float(np.max(raw))


def takes_pixels(model: RawModel, input: int) -> bool:
    """Whether the conversion, the user's or the model's own, is one that is made for bytes."""
    given = model.given[input]
    mean, scale = np.asarray(given.mean), np.asarray(given.scale)
    colour = given.shape[2:] == (3,)
    if colour and np.all((mean >= 64) & (mean <= 192) & (scale >= 1 / 256) & (scale <= 1)):
        return True  # A set's mean colour is taken off, as for ImageNet.
    return any(
        np.allclose(-b / a, centre, atol=0.51) and np.allclose(a, gain, rtol=0.005, atol=0)
        for _, a, b in _leading_scales(model.graph, input)
        for centre, gain in _PIXEL_CONVERSIONS
    )


def recorded_moments(model: RawModel, input: int) -> tuple[Reals, Reals] | None:
    """Each raw channel's mean and spread, from a normalisation at the start of the model."""
    graph, steps = model.graph, model.source.outline.steps
    names = {name for step in steps if _is_normalisation(step.kind) for name in step.layers}
    for name, a, b in _leading_scales(graph, input):
        if name in names:
            return -b / a, 1 / np.abs(a)
    if (number := _first_product(graph, input)) is None:
        return None
    gain, offset = np.ones(1), np.zeros(1)
    for layer in _chain(graph, graph.result_of(number)):
        gain, offset = gain * layer.a, layer.real(offset)
        if layer.name in names:
            break
    else:
        return None
    # The batch-norm brings sums of this rms to about one, and each channel has its share in them.
    sums = np.hypot(1, offset) / np.abs(gain).clip(min=np.finfo(np.float32).tiny)
    start, norms = leading(graph, input), _channel_norms(graph, number)
    with np.errstate(all="ignore"):
        filters = np.linalg.norm(norms, axis=0)
        shares = np.nanmean(np.square(norms / filters), axis=1) * len(norms)
        sizes = np.median(sums / filters) / np.sqrt(shares)
    if not sizes.max() <= _ALIKE * np.median(sizes) < np.inf:
        return None
    return -start.b / start.a, sizes.max() / np.abs(start.a)


def _is_normalisation(kind: str) -> bool:
    return "Normalization" in kind or "Batchnorm" in kind


def _leading_scales(graph: Graph, input: int) -> Iterator[tuple[str, Reals, Reals]]:
    """Each scale at the start, with the `a` and `b` that lead from raw frames to its result."""
    channels = graph.tensors[input].channels
    a, b = np.ones(channels), np.zeros(channels)
    for layer in _chain(graph, input):
        a, b = a * layer.a, layer.real(b)
        if a.all():
            yield layer.name, a, b


def _followers(graph: Graph, tensor: int) -> Iterator[int]:
    """The layer that first reads `tensor`, the one that first reads its result, and so on."""
    while graph.readers[tensor]:
        yield (number := graph.readers[tensor][0])
        tensor = graph.result_of(number)


def _chain(graph: Graph, tensor: int) -> Iterator[Scale]:
    """The scales that follow `tensor`, one after another."""
    for layer in (graph.layers[number] for number in _followers(graph, tensor)):
        if not isinstance(layer, Scale):
            return
        yield layer


def _first_product(graph: Graph, input: int) -> int | None:
    """The number of the layer that weighs the host's values, if an ungrouped one does."""
    start = leading(graph, input)
    for number in () if start.quantizer else _followers(graph, start.tensor):
        if not isinstance(layer := graph.layers[number], Pad):
            return number if isinstance(layer, Weighted) and groups_of(layer) == 1 else None
    return None


def _channel_norms(graph: Graph, number: int) -> Reals:
    """The norm of a product's weights for each input channel and filter."""
    layer, channels = graph.layers[number], graph.inputs_of(number)[0].channels
    assert isinstance(layer, Weighted)
    weights = layer.numbers()
    return np.asarray(np.linalg.norm(weights.reshape(-1, channels, weights.shape[1]), axis=0))


def _balanced(graph: Graph, input: int, whole: Reals) -> Reals:
    """`whole`, narrowed for inputs whose large weights show that they use little of it."""
    if (number := _first_product(graph, input)) is None:
        return whole
    start = leading(graph, input)
    weights = np.sqrt(np.square(_channel_norms(graph, number)).mean(axis=1))
    terms = weights * np.abs(start.a) * np.ptp(whole, axis=0)
    with np.errstate(divide="ignore"):
        share = np.minimum(max(_USUAL_TERM, terms.min()) / terms, 1)
    centre = np.clip(-start.b / start.a, *whole)
    return np.asarray(centre + (whole - centre) * np.where(share < 1 / _ALIKE, share, 1))


def noise(shape: tuple[int, ...], span: Reals, *, count: int, seed: int) -> Reals:
    """Frames to stand in for data: fine and coarse, grey and two-level, sparse and dense."""
    random = np.random.default_rng(seed)
    frames = np.empty((count, *shape))
    for frame in frames:
        grain = 1 << random.integers(3)
        cells = (np.arange(size) // grain for size in shape[:-1])
        frame[:] = random.random(shape)[np.ix_(*cells)] if shape[:-1] else random.random(shape)
        if random.random() < 0.5:
            frame[:] = frame < random.random()
    raw: Reals = span[0] + frames * (span[1] - span[0])
    return np.rint(raw) if (span.T == _PIXELS).all() else raw
