"""The values that a network's layers take on some frames, against their formats."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from twncc.datasets.bundle import bundled
from twncc.fixed import Format, Interval, Ints
from twncc.ir.graph import Input, Network
from twncc.ir.layer import Layer, Saturating
from twncc.ir.model import quantize_input, value_ranges
from twncc.ir.ops import Affine, MaxPool, Relu
from twncc.ir.tensor import Tensor

_WIDEST = 64


def _no_counts() -> Ints:
    return np.zeros(_WIDEST + 1, np.int64)


@dataclass(eq=False)
class Values:
    """A tally of one layer's results. Both histograms go by the bit length of a magnitude."""

    name: str
    kind: str
    format: Format
    can_saturate: bool = True
    rectified: bool = False
    """Whether a ReLU takes the negative results, so that they count as zeros."""
    clips_input: bool = False
    """Whether it is the layer's input that saturates, as at the ends of a table."""
    seen: Interval | None = None
    """The extremes before saturation."""
    kept: Ints = field(default_factory=_no_counts)
    clipped: Ints = field(default_factory=_no_counts)

    @property
    def count(self) -> int:
        return int(self.kept.sum() + self.clipped.sum())

    @property
    def saturation(self) -> float:
        return int(self.clipped.sum()) / self.count

    def add(self, values: Ints, *, outside: np.ndarray | None = None) -> None:
        """Count `values`, of which those outside the format, or else `outside`, were clipped."""
        if self.rectified:
            values = np.maximum(values, 0)
        extremes = Interval(int(values.min()), int(values.max()))
        self.seen = Interval.hull([extremes, self.seen or extremes])
        self.clips_input = outside is not None
        if outside is None:
            outside = values != values.clip(*self.format.bounds)
        lengths = np.frexp(values.astype(np.float64))[1]
        clipped = np.bincount(lengths[outside], minlength=_WIDEST + 1)
        self.clipped += clipped
        self.kept += np.bincount(lengths.ravel(), minlength=_WIDEST + 1) - clipped


def word_formats(network: Network) -> list[Format]:
    """A format for each of `network.tensors`: the chosen one, or the narrowest that is exact."""
    formats = [input.format for input in network.inputs]
    spans = value_ranges(network)[len(formats) :]
    for layer, tensor, ranges in zip(network.layers, network.layer_tensors, spans, strict=True):
        hull = Interval.hull(ranges)
        exact = Format(hull.bits, tensor.frac, hull.signed)
        formats.append(layer.format if isinstance(layer, Saturating) else exact)
    return formats


def unclipped_input(input: Input, frames: np.ndarray) -> Ints:
    """`quantize_input`, but for the saturation."""
    unbounded = Format(_WIDEST, input.format.frac, signed=True)
    return quantize_input(replace(input, format=unbounded), frames)


def measure(
    network: Network, batches: Iterable[Ints], *, keep: bool = True
) -> tuple[list[Values], Ints]:
    """Run batches of unclipped inputs through `network`.

    Returns a tally for each input and for each layer that makes new values, and with `keep`
    the outputs.
    """
    formats = word_formats(network)
    sources = [Values(input.name, "input", input.format) for input in network.inputs]
    tallies = {
        layer.name: Values(
            layer.name,
            layer.kind,
            formats[network.result_of(number)],
            can_saturate=isinstance(layer, Saturating),
            rectified=_rectified(network, number),
        )
        for number, layer in enumerate(network.layers)
        if not isinstance(layer, Relu | MaxPool)
    }

    def step(layer: Layer, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        if isinstance(layer, Saturating):
            wide, outside = layer.before_saturation(arrays, tensors)
            tallies[layer.name].add(wide, outside=outside)
            return wide.clip(*layer.format.bounds)
        y = layer.integer(arrays, tensors)
        if layer.name in tallies:
            tallies[layer.name].add(y)
        return y

    outputs = []
    for x in batches:
        inputs = []
        for source, part in zip(sources, network.split_inputs(x), strict=True):
            source.add(part)
            inputs.append(part.clip(*source.format.bounds))
        y = bundled(network.output_values(inputs, step))
        outputs.append(y if keep else y[:0].copy())
    return [*sources, *tallies.values()], np.concatenate(outputs)


def _rectified(network: Network, number: int) -> bool:
    """Whether that layer is an `affine` that is a ReLU, or all of whose readers come to one."""
    layer = network.layers[number]
    if not isinstance(layer, Affine):
        return False
    ahead = [number]
    while ahead and layer.format.signed:
        tensor = network.result_of(ahead.pop())
        readers = {n: network.layers[n] for n in network.readers[tensor]}
        if tensor in network.output_sources or not all(
            isinstance(reader, Relu | MaxPool) for reader in readers.values()
        ):
            return False
        ahead += [n for n, reader in readers.items() if isinstance(reader, MaxPool)]
    return True
