"""The exact integer model: what the hardware must equal, computed on many frames at once."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from twncc.datasets.bundle import bundled
from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.ir.graph import Input, Network
from twncc.ir.layer import Layer
from twncc.ir.ops.weighted import magnitude
from twncc.ir.tensor import Ranges, Tensor

_BATCH_VALUES = 1 << 18  # Small enough for a layer's values to stay in the processor's cache.


def quantize_input(input: Input, x: ArrayLike) -> Ints:
    """The integers that the host sends for real frames `x`, whose last axis is the channel."""
    x = np.asarray(x)
    if input.channel_order == "bgr":
        x = x[..., ::-1]
    low, high = input.format.bounds
    if x.dtype.kind in "iu" and magnitude(x) > 1 << 53:
        # Doubles would round these integers.
        exact = np.frompyfunc(Fraction, 1, 1)
        scale = exact(input.scale) * Fraction(2) ** input.format.frac
        rounded = np.frompyfunc(round, 1, 1)((x.astype(object) - exact(input.mean)) * scale)
        return np.asarray(np.clip(rounded, low.astype(object), high.astype(object)), np.int64)
    with np.errstate(over="ignore", invalid="ignore"):
        real = np.ldexp((x.astype(np.float64) - input.mean) * input.scale, input.format.frac)
    if np.isnan(real).any():
        raise TwnccError("a frame holds NaN; every input value must be a number")
    # The format's bounds may not be doubles, so the exact clip follows the conversion.
    whole: Ints = np.rint(real).clip(-(2.0**62), 2.0**62).astype(np.int64)
    return whole.clip(low, high)


def quantize_frames(network: Network, x: Array) -> Ints:
    """`quantize_input`, for real frames of all the network's inputs."""
    return bundled(list(map(quantize_input, network.inputs, network.split_inputs(x))))


def evaluate(network: Network, x: Ints) -> Ints:
    """The network's outputs for quantised frames `x`, of shape `(frames, *input_shape)`."""
    value_ranges(network)
    output = np.empty((len(x), *network.output_shape), np.int64)
    step = batch_size(network)
    for start in range(0, len(x), step):
        inputs = network.split_inputs(np.asarray(x[start : start + step], np.int64))
        output[start : start + step] = bundled(network.output_values(inputs, integer_step))
    return output


def real_outputs(network: Network, y: Ints) -> list[Reals]:
    """What the integers `y` from `evaluate` stand for, as an array for each output."""
    along = zip(network.split_outputs(y), network.output_tensors, strict=True)
    return [np.ldexp(integers, -tensor.frac) for integers, tensor in along]


def model_outputs(network: Network, y: Ints) -> list[Reals]:
    """`real_outputs`, a flat row for each frame, in the order of the model that it came from."""
    return [
        (np.moveaxis(real, -1, 1) if output.channels_first else real).reshape(len(y), -1)
        for real, output in zip(real_outputs(network, y), network.outputs, strict=True)
    ]


def trace(network: Network, x: Ints) -> dict[str, Ints]:
    """Each layer's output for quantised frames `x`, by name and in order."""
    value_ranges(network)
    values = network.walk(network.split_inputs(np.asarray(x, np.int64)), integer_step)
    return dict(zip((layer.name for layer in network.layers), values, strict=True))


def batch_size(network: Network) -> int:
    """How many frames to take through the network at a time."""
    return max(_BATCH_VALUES // max(tensor.size for tensor in network.tensors), 1)


def value_ranges(network: Network) -> list[Ranges]:
    """An interval per channel for each of `network.tensors`, for any input.

    Refuses a network whose arithmetic could pass 64 bits.
    """
    first = [input.ranges for input in network.inputs]
    return [*first, *network.walk(first, lambda layer, *inputs: layer.ranges(*inputs))]


def integer_step(layer: Layer, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
    return layer.integer(arrays, tensors)
