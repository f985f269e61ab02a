"""What each kind of Keras layer adds to a real-valued graph."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import keras
import numpy as np
from keras import layers

from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers import keras_graph as operations
from twncc.importers import keras_growing, keras_recurrent, qkeras_layers
from twncc.importers.builder import GraphBuilder, PoolKind
from twncc.importers.functions import power
from twncc.importers.keras_activations import ACTIVATION_LAYERS, activate
from twncc.importers.refusals import unsupported
from twncc.importers.values import SourceValue
from twncc.ir.ops import MaxPool
from twncc.ir.windows import Axis
from twncc.passes.real import AveragePool, Function, batch_norm
from twncc.train.layers import Ternary, TernaryConv1D, TernaryConv2D, TernaryDense, as_reals

_DENSE = (layers.Dense, TernaryDense)
_CONVOLUTIONS = (layers.Conv1D, layers.Conv2D, TernaryConv1D, TernaryConv2D)
_DEPTHWISE = (layers.DepthwiseConv1D, layers.DepthwiseConv2D)
_SEPARABLE = (layers.SeparableConv1D, layers.SeparableConv2D)
_PRODUCTS = (*_DENSE, *_CONVOLUTIONS, *_DEPTHWISE, *_SEPARABLE)
_MAXIMA = (
    layers.MaxPooling1D, layers.MaxPooling2D, layers.GlobalMaxPooling1D, layers.GlobalMaxPooling2D,
)  # fmt: skip
_AVERAGES = (
    layers.AveragePooling1D, layers.AveragePooling2D,
    layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D,
)  # fmt: skip
_PADS = (layers.ZeroPadding1D, layers.ZeroPadding2D)
_CROPS = (layers.Cropping1D, layers.Cropping2D)
_JOINS = (layers.Add, layers.Average, layers.Concatenate, layers.Multiply, layers.Subtract)
_SCALES = (layers.BatchNormalization, layers.Normalization, layers.Rescaling)
_MOVES = (layers.Flatten, layers.Permute, layers.Reshape)
# These change nothing once training is over.
_PASSIVE = (
    layers.ActivityRegularization, layers.AlphaDropout, layers.Dropout, layers.GaussianDropout,
    layers.GaussianNoise, layers.Identity, layers.SpatialDropout1D, layers.SpatialDropout2D,
    layers.RandomBrightness, layers.RandomContrast, layers.RandomFlip, layers.RandomRotation,
    layers.RandomTranslation, layers.RandomZoom,
)  # fmt: skip
# What a TimeDistributed may hold.
STEPWISE = (*_DENSE, *ACTIVATION_LAYERS, layers.BatchNormalization, layers.Dropout, layers.Flatten)
LAYERS = (
    *_PRODUCTS, *_MAXIMA, *_AVERAGES, *_PADS, *_CROPS, *_JOINS, *_SCALES, *_MOVES, *_PASSIVE,
    *ACTIVATION_LAYERS, *keras_growing.LAYERS, *keras_recurrent.CELLS, *qkeras_layers.STAND_INS,
    layers.TimeDistributed,
)  # fmt: skip


def check_kind(layer: Any) -> None:
    """A subclass may compute anything, so types must match exactly."""
    if type(layer) in (*LAYERS, *operations.OPERATIONS):
        return
    if isinstance(layer, keras.Model):
        raise operations.subclass_error(type(layer).__name__)
    if isinstance(layer, keras.Layer):
        raise unsupported("layer", type(layer).__name__)
    raise operations.operation_error()


def convert(
    layer: Any, arguments: Sequence[Any], options: dict[str, Any], builder: GraphBuilder
) -> SourceValue:
    """Add one call of `layer`. Its `arguments` and `options` hold tensors as `SourceValue`s."""
    if options.get("training") and not type(layer).__name__.startswith("Random"):
        raise TwnccError("it is called with training=True; call it without")
    check_kind(layer)
    if type(layer) in operations.OPERATIONS:
        return _operation(layer, [*arguments, *options.values()], builder)
    x, *others = (
        given for given in (*arguments, *options.values()) if given not in (None, False, True)
    )
    if type(layer) in keras_recurrent.CELLS:
        return keras_recurrent.convert(layer, [x, *others], builder)
    if others:
        raise TwnccError("a mask is not supported")
    if isinstance(layer, layers.TimeDistributed):
        return _each_step(layer.layer, x, builder)
    name, first = layer.name, getattr(layer, "data_format", None) == "channels_first"
    if isinstance(layer, _JOINS):
        return _join(layer, _tensors(x), builder)
    assert isinstance(x, SourceValue)
    if isinstance(layer, _PRODUCTS):
        x = _product(layer, x, builder, channels_first=first)
        return activate(layer.activation, f"{name}_activation", x, builder)
    if isinstance(layer, (*ACTIVATION_LAYERS, qkeras_layers.QActivation)):
        return activate(layer, name, x, builder)
    if isinstance(layer, (*_MAXIMA, *_AVERAGES)):
        return _pool(layer, x, builder, channels_first=first)
    if isinstance(layer, keras_growing.LAYERS):
        return keras_growing.convert(layer, x, builder, channels_first=first)
    if isinstance(layer, _PADS):
        edges = np.reshape(layer.padding, (-1, 2)).tolist()
        x.settle(channels_first=first)
        return builder.pad(name, x, [[0, 0], *edges] if first else [*edges, [0, 0]])
    if isinstance(layer, _CROPS):
        kept = [slice(a, -b or None) for a, b in np.reshape(layer.cropping, (-1, 2)).tolist()]
        x.settle(channels_first=first)
        return builder.crop(name, x, [slice(None), *kept] if first else [*kept, slice(None)])
    if isinstance(layer, _SCALES):
        return _scale(layer, x, builder)
    if isinstance(layer, layers.Permute):
        return x.transpose([axis - 1 for axis in layer.dims])
    if isinstance(layer, layers.Reshape):
        return x.reshape(layer.target_shape)
    if isinstance(layer, layers.Flatten):
        if first:  # Keras then moves the channels last before it flattens.
            x.settle(channels_first=True)
        return (x.move_axis(0, -1) if first else x).reshape((-1,))
    return x


def _each_step(layer: Any, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    if type(layer) is layers.BatchNormalization:
        return _scale(layer, x, builder, leading=1)
    if (
        type(layer) not in STEPWISE
        or getattr(layer, "axis", -1) != -1
        or type(layer) is layers.PReLU
    ):
        raise keras_recurrent.wrapper_error(type(layer).__name__)
    if isinstance(layer, layers.Flatten):
        return x.reshape((x.shape[0], -1))
    return convert(layer, [x], {}, builder)


def _product(
    layer: Any, x: SourceValue, builder: GraphBuilder, *, channels_first: bool
) -> SourceValue:
    if layer.quantization_mode:
        raise TwnccError(
            f"Keras's {layer.quantization_mode} quantisation is not supported; "
            "import the float model with --weight-bits"
        )
    name, axis = layer.name, 0 if channels_first else -1

    def multiply(
        name: str, x: SourceValue, kernel: Reals, axes: Sequence[Axis], groups: int
    ) -> SourceValue:
        return builder.conv(name, x, kernel, axes, groups=groups, channels_first=channels_first)

    def depthwise(name: str, kernel: Reals) -> SourceValue:
        filters = kernel.reshape(*layer.kernel_size, 1, -1)
        return multiply(name, x, filters, _axes(layer, layer.kernel_size, x), x.shape[axis])

    if isinstance(layer, _SEPARABLE):
        y = depthwise(f"{name}_depthwise", as_reals(layer.depthwise_kernel))
        points = [Axis.of(size, 1, 1, "valid") for size in _sizes(layer, y)]
        y, step = multiply(name, y, as_reals(layer.pointwise_kernel), points, 1), None
    else:
        kernel = as_reals(layer.ternary_kernel if isinstance(layer, Ternary) else layer.kernel)
        if (step := getattr(layer, "kernel_step", None)) is not None:
            kernel = np.rint(kernel / step)
        if isinstance(layer, layers.Dense):
            y = builder.dense(name, x, kernel)
        elif isinstance(layer, _DEPTHWISE):
            y = depthwise(name, kernel)
        else:
            y = multiply(name, x, kernel, _axes(layer, layer.kernel_size, x), layer.groups)
    if not layer.use_bias and step is None:
        return y
    a = 1.0 if step is None else _along(np.resize(step, y.shape[axis]), axis, y)
    b = _along(layer.bias, axis, y) if layer.use_bias else 0.0
    return builder.scale(f"{name}_bias", y, a, b)


def _sizes(layer: Any, x: SourceValue) -> tuple[int, ...]:
    return x.shape[1:] if layer.data_format == "channels_first" else x.shape[:-1]


def _axes(layer: Any, window: Sequence[int], x: SourceValue) -> list[Axis]:
    dilations = getattr(layer, "dilation_rate", [1] * len(window))
    axes = []
    for size, kernel, stride, dilation in zip(
        _sizes(layer, x), window, layer.strides, dilations, strict=True
    ):
        padding = ((kernel - 1) * dilation, 0) if layer.padding == "causal" else layer.padding
        axes.append(Axis.of(size, kernel, stride, padding, dilation))
    return axes


def _pool(
    layer: Any, x: SourceValue, builder: GraphBuilder, *, channels_first: bool
) -> SourceValue:
    kind: PoolKind = MaxPool if isinstance(layer, _MAXIMA) else AveragePool
    if whole := not hasattr(layer, "pool_size"):
        axes = [Axis.of(size, size, size, "valid") for size in _sizes(layer, x)]
    else:
        axes = _axes(layer, layer.pool_size, x)
    y = builder.pool(layer.name, x, kind, axes, channels_first=channels_first)
    if isinstance(layer, qkeras_layers.QuantizedAverage):
        y = builder.scale(f"{layer.name}_scale", y, layer.gain(_sizes(layer, x)))
        y = activate(layer.activation, f"{layer.name}_activation", y, builder)
    return y.reshape((-1,)) if whole and not layer.keepdims else y


def _tensors(parts: Sequence[Any]) -> Sequence[SourceValue]:
    if not all(isinstance(part, SourceValue) for part in parts):
        raise TwnccError("it joins the frames with a constant")
    return parts


def _join(layer: Any, parts: Sequence[SourceValue], builder: GraphBuilder) -> SourceValue:
    name = layer.name
    if isinstance(layer, layers.Concatenate):
        return builder.concat(name, parts, parts[0].frame_axis(layer.axis))
    if isinstance(layer, layers.Multiply):
        return reduce(partial(builder.multiply, name), parts)
    if isinstance(layer, layers.Subtract):
        return builder.subtract(name, *parts)
    y = builder.add(name, parts)
    average = isinstance(layer, layers.Average)
    return builder.scale(f"{name}_scale", y, 1 / len(parts)) if average else y


def _operation(operation: Any, operands: Sequence[Any], builder: GraphBuilder) -> SourceValue:
    name, kind = operation.name, type(operation)
    if kind is operations.ARGMAX:
        raise TwnccError("an argmax must end the model")
    if kind is operations.CONCATENATION:
        parts = _tensors(operands[0])
        return builder.concat(name, parts, parts[0].frame_axis(operation.axis))
    x, *more = (operand for operand in operands if isinstance(operand, SourceValue))
    if kind is operations.INDEXING:
        return _indexed(name, x, operands[1], builder)
    if kind in keras_growing.OPERATIONS:
        return keras_growing.rearranged(operation, x, builder)
    if kind in operations.ACTIVATIONS:
        return activate(keras.activations.get(operations.ACTIVATIONS[kind]), name, x, builder)
    if kind is operations.NEGATION:
        return builder.scale(name, x, -1.0)
    if kind in operations.POWERS:
        if more or x is not operands[0]:
            raise TwnccError("its exponent must be a constant")
        exponent = as_reals(operands[1] if operands[1:] else 2)
        return builder.apply(Function(name, power(exponent)), x)
    if kind in (operations.MEAN, operations.TOTAL):
        listed = [0] if operation.axis is None else np.ravel(operation.axis).tolist()
        axes = [x.frame_axis(axis) for axis in listed]
        y = builder.reduce(name, x, AveragePool, axes)
        if kind is operations.TOTAL:
            y = builder.scale(f"{name}_scale", y, x.cells.size / y.cells.size)
        return y if operation.keepdims else y.reshape(np.delete(y.shape, axes).tolist())
    if more and kind is operations.SUM:
        return builder.add(name, [x, *more])
    if more and kind is operations.DIFFERENCE:
        return builder.subtract(name, x, *more)
    if more and kind is operations.PRODUCT:
        if len(x.shape) != len(more[0].shape):
            raise TwnccError("its operands differ in their number of axes, so it mixes up frames")
        return builder.multiply(name, x, more[0])
    if more or (kind in operations.QUOTIENTS and x is not operands[0]):
        raise TwnccError("a tensor can be divided only by a constant")
    constant = as_reals(operands[x is operands[0]])
    if kind is operations.SUM:
        return builder.scale(name, x, 1.0, constant)
    if kind is operations.DIFFERENCE:
        sign = 1.0 if x is operands[0] else -1.0
        return builder.scale(name, x, sign, -sign * constant)
    return builder.scale(name, x, constant if kind is operations.PRODUCT else 1 / constant)


def _indexed(name: str, x: SourceValue, key: Any, builder: GraphBuilder) -> SourceValue:
    """`x[key]`, where the first axis is the batch."""
    parts = list(key) if isinstance(key, list | tuple) else [key]
    at = parts.index(...) if ... in parts else len(parts)
    named = sum(part is not None and part is not ... for part in parts)
    parts[at : at + 1] = [slice(None)] * (len(x.shape) + 1 - named)
    batch, *parts = parts
    if batch != slice(None) or not all(isinstance(part, slice | int | None) for part in parts):
        raise TwnccError("an index must keep the whole batch, and hold numbers, slices or None")
    y = builder.crop(name, x, [part for part in parts if part is not None])
    return y.reshape(x.cells[*parts].shape)


def _scale(layer: Any, x: SourceValue, builder: GraphBuilder, *, leading: int = 0) -> SourceValue:
    """`x` has so many `leading` axes, of steps, that the layer does not count."""
    if isinstance(layer, layers.Rescaling):
        a, b = as_reals(layer.scale), as_reals(layer.offset)
        if a.ndim and keras.config.image_data_format() == "channels_first":
            a = a.reshape(*a.shape, *[1] * (3 - a.ndim))
    elif isinstance(layer, layers.Normalization):
        b, variance = as_reals(layer.mean), as_reals(layer.variance)
        a = np.maximum(np.sqrt(variance), keras.config.epsilon())
        a, b = (a, b) if layer.invert else (1 / a, -b / a)
    else:
        axis = x.frame_axis(layer.axis + leading * (layer.axis > 0))
        if axis == 0 and len(x.shape) > 1:
            x.settle(channels_first=True)
        folded = batch_norm(
            layer.name,
            mean=as_reals(layer.moving_mean),
            variance=as_reals(layer.moving_variance),
            epsilon=layer.epsilon,
            gamma=as_reals(layer.gamma) if layer.scale else 1.0,
            beta=as_reals(layer.beta) if layer.center else 0.0,
        )
        a, b = _along(folded.a, axis, x), _along(folded.b, axis, x)
    return builder.scale(layer.name, x, a, b)


def _along(values: Any, axis: int, x: SourceValue) -> Reals:
    shape = [1] * len(x.shape)
    shape[axis] = -1
    return as_reals(values).reshape(shape)
