"""The layers of a real-valued graph as Keras layers, through which gradients pass."""

from collections.abc import Callable
from dataclasses import fields
from functools import reduce
from operator import add
from typing import Any

import keras
import numpy as np
from keras import ops

from twncc.ir.layer import Layer
from twncc.ir.ops import (
    Add,
    Concat,
    Conv,
    DepthToSpace,
    MaxPool,
    Multiply,
    Pad,
    Pool,
    Relu,
    Select,
    SumPool,
    Upsample,
    Weighted,
)
from twncc.ir.tensor import Tensor
from twncc.ir.windows import Endless
from twncc.passes.real import AveragePool, Clip, Function, PRelu, Quantizer, Rounding, Scale
from twncc.train.layers import as_reals, convolve, signs_above, straight_through, ternary, trinarize

_CURVE_POINTS = 2048
_LEAST = -1e30
_ROUND: dict[Rounding, Callable[[Any], Any]] = {
    "floor": ops.floor,
    "ceil": ops.ceil,
    "up": lambda x: ops.sign(x) * ops.ceil(ops.abs(x)),
    "down": ops.trunc,
    "nearest": lambda x: ops.floor(x + 0.5),
    "even": ops.round,
    "away": lambda x: ops.sign(x) * ops.floor(ops.abs(x) + 0.5),
    "half_down": lambda x: ops.sign(x) * ops.ceil(ops.abs(x) - 0.5),
}


class Twin(keras.layers.Layer):  # type: ignore[misc]
    """A layer with nothing to learn. A `Function` is followed from `-reach` to `reach`."""

    def __init__(self, layer: Layer, *, reach: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.layer, self.reach = layer, reach
        self.heights = _heights(layer, reach) if isinstance(layer, Function) else None

    def call(self, x: Any, *others: Any) -> Any:
        match layer := self.layer:
            case Scale():
                return x * _constant(layer.a) + _constant(layer.b)
            case Relu():
                return ops.relu(x)
            case Clip():
                return ops.clip(x, layer.low, layer.high)
            case PRelu():
                return ops.relu(x) - ops.relu(-x) * _constant(layer.slope)
            case Add():
                return reduce(add, others, x)
            case Multiply():
                left, right = layer.shapes([Tensor(tuple(y.shape[1:])) for y in (x, *others)])
                return ops.reshape(x, (-1, *left)) * ops.reshape(others[0], (-1, *right))
            case Concat():
                return ops.concatenate([x, *others], axis=-1)
            case Select():
                return ops.take(x, np.array(layer.channels), axis=-1)
            case DepthToSpace():
                return _depth_to_space(layer, x)
            case Upsample():
                return _upsample(layer, x)
            case Pad():
                return ops.pad(x, [(0, 0), *layer.padding, (0, 0)])
            case Pool():
                return _pool(layer, x)
            case Quantizer():
                return _quantize(layer, x)
            case Function():
                return _curve(self.heights, x, reach=self.reach)
        raise TypeError(f"a {type(layer).__name__} has no twin in Keras")

    def compute_output_spec(self, *inputs: Any) -> Any:
        output = self.layer.output(*(Tensor(tuple(input.shape[1:])) for input in inputs))
        return keras.KerasTensor((None, *output.shape))

    def get_config(self) -> dict[str, Any]:
        """What tells this run's checkpoint from another's."""
        settings = {field.name: getattr(self.layer, field.name) for field in fields(self.layer)}
        settings |= {"weights": None, "function": self.heights}
        return {key: np.asarray(value, object).tolist() for key, value in settings.items()}


class Product(Twin):
    """A convolution or a dense layer. With `nu`, it multiplies by `trinarize(kernel, nu)`.

    With `keep`, its weights are ternary by a `threshold`, which a `Pruner` sets.
    """

    layer: Weighted

    def __init__(
        self, layer: Weighted, *, nu: float | None, keep: int | None = None, **options: Any
    ) -> None:
        super().__init__(layer, **options)
        self.nu, self.keep = nu, keep
        shape = (*getattr(layer, "kernel", ()), -1, layer.weights.shape[1])
        start = layer.numbers().reshape(shape).astype(np.float32)
        self.kernel = self.add_weight(start.shape, "zeros", name="kernel")
        self.kernel.assign(start)
        if keep is not None:
            self.threshold = self.add_weight((), "zeros", trainable=False)

    def call(self, x: Any, *others: Any) -> Any:
        layer, kernel = self.layer, self._multiplying()
        if not isinstance(layer, Conv):
            return ops.matmul(ops.reshape(x, (-1, len(layer.weights))), kernel)
        padding = layer.padding
        assert not isinstance(padding, Endless)
        if not isinstance(padding, str):
            x, padding = ops.pad(x, [(0, 0), *padding, (0, 0)]), "valid"
        dilation = layer.dilation or (1,) * len(layer.kernel)
        return convolve(x, kernel, layer.stride, padding, dilation=dilation)

    def learnt(self) -> Any:
        """The weights that it multiplies by now, as a matrix."""
        return as_reals(self._multiplying()).reshape(self.layer.weights.shape)

    def _multiplying(self) -> Any:
        if self.keep is not None:
            kernel = ops.convert_to_tensor(self.kernel)
            return ternary(kernel, signs_above(kernel, self.threshold))
        return self.kernel if self.nu is None else trinarize(self.kernel, self.nu)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "nu": self.nu, "keep": self.keep}


def _constant(values: Any) -> Any:
    return ops.convert_to_tensor(np.asarray(values, np.float32))


def _pool(layer: Pool, x: Any) -> Any:
    axes = layer.axes(Tensor(tuple(x.shape[1:])))
    if any(axis.padded for axis in axes):
        edges = [(0, 0), *((axis.before, axis.after) for axis in axes), (0, 0)]
        x = ops.pad(x, edges, constant_values=_LEAST if isinstance(layer, MaxPool) else 0.0)
    if isinstance(layer, MaxPool):
        return ops.max_pool(x, layer.size, layer.stride, "valid", "channels_last")
    means = ops.average_pool(x, layer.size, layer.stride, "valid", "channels_last")
    cells = np.prod(layer.size)
    if isinstance(layer, SumPool):
        return means * float(cells)
    assert isinstance(layer, AveragePool)
    counts = reduce(np.multiply.outer, (layer.counts(axis) for axis in axes))
    return means * _constant(cells / counts[..., np.newaxis])


def _depth_to_space(layer: DepthToSpace, x: Any) -> Any:
    tensor = Tensor(tuple(x.shape[1:]))
    shape = layer.output(tensor).shape
    rows, block = (1, *layer.sizes(tensor))[-2:], (1, *layer.factor)[-2:]
    blocks = ops.reshape(x, (-1, *rows, shape[-1], *block))
    return ops.reshape(ops.transpose(blocks, (0, 1, 4, 2, 5, 3)), (-1, *shape))


def _upsample(layer: Upsample, x: Any) -> Any:
    tensor = Tensor(tuple(x.shape[1:]))
    x = ops.reshape(x, (-1, *layer.sizes(tensor), tensor.channels))
    for axis, samples in enumerate(layer.samples(tensor), 1):
        own = ops.repeat(x, samples.factor, axis)
        if samples.offsets.any():
            weights = np.abs(samples.offsets).reshape(-1, *[1] * (len(x.shape) - 1 - axis))
            rise = ops.take(x, samples.neighbours, axis) - own
            own = own * float(samples.divisor) + rise * _constant(weights)
        x = own
    return x


def _quantize(layer: Quantizer, x: Any) -> Any:
    """The gradient is that of the identity where it does not saturate."""
    steps = x / _constant(layer.step) + _constant(layer.zero)
    if layer.rounding == "sign":
        levels, steps = ops.cast(steps >= 0, x.dtype), ops.clip(steps, -1.0, 1.0) / 2
    else:
        levels = ops.clip(_ROUND[layer.rounding](steps), float(layer.low), float(layer.high))
        steps = ops.clip(steps, layer.low - 0.5, layer.high + 0.5)
    return straight_through(steps, levels) * _constant(layer.gain) + _constant(layer.value(0))


def _heights(layer: Function, reach: float) -> Any:
    with np.errstate(over="ignore"):
        heights = layer.real(np.linspace(-reach, reach, _CURVE_POINTS + 1))
    return heights.clip(_LEAST, -_LEAST)


def _curve(heights: Any, x: Any, *, reach: float) -> Any:
    """A function as straight lines, which gives it a gradient."""
    place = x * (_CURVE_POINTS / 2 / reach) + _CURVE_POINTS // 2
    index = ops.clip(ops.cast(place, "int32"), 0, _CURVE_POINTS - 1)
    start, rise = (ops.take(_constant(column), index) for column in (heights, np.diff(heights)))
    return start + rise * (place - ops.cast(index, place.dtype))
