"""The Keras layers that make a frame larger, and the operations that shuffle pixels."""

from math import prod
from typing import Any

import numpy as np
from keras import layers

from twncc.errors import TwnccError
from twncc.importers import growing
from twncc.importers.builder import GraphBuilder
from twncc.importers.keras_activations import activate
from twncc.importers.keras_graph import DEPTH_TO_SPACE, EXPAND_DIMS, RESHAPE, SQUEEZE, TRANSPOSE
from twncc.importers.values import SourceValue, channels_last
from twncc.ir.ops import Upsample
from twncc.ir.ops.upsample import Mode
from twncc.ir.windows import Axis
from twncc.train.layers import as_reals

_TRANSPOSED = (layers.Conv1DTranspose, layers.Conv2DTranspose)
LAYERS = (
    *_TRANSPOSED, layers.RepeatVector, layers.Resizing, layers.UpSampling1D, layers.UpSampling2D,
)  # fmt: skip
OPERATIONS = (RESHAPE, TRANSPOSE, EXPAND_DIMS, SQUEEZE, *DEPTH_TO_SPACE)
_MODES: dict[str, Mode] = {"nearest": "nearest", "bilinear": "linear"}


def convert(
    layer: Any, x: SourceValue, builder: GraphBuilder, *, channels_first: bool
) -> SourceValue:
    shape = layer.compute_output_shape((1, *x.shape))[1:]
    x = x.reshape((1, -1)) if isinstance(layer, layers.RepeatVector) else x
    sizes = channels_last(x.cells, channels_first).shape[:-1]
    grown = shape[1:] if channels_first else shape[:-1]
    if not isinstance(layer, _TRANSPOSED):
        if (method := getattr(layer, "interpolation", "nearest")) not in _MODES:
            raise TwnccError(f"{method!r} is not supported; use 'nearest' or 'bilinear'")
        factor = growing.factors(sizes, grown)
        keeps_ratio = (getattr(layer, f"{way}_to_aspect_ratio", False) for way in ("crop", "pad"))
        if np.ptp(factor) and any(keeps_ratio):
            raise TwnccError("it crops or pads to the aspect ratio; do that in a layer of its own")
        upsampling = Upsample(layer.name, factor, _MODES[method])
        return growing.resize(upsampling, x, builder, channels_first=channels_first)
    axes = []
    for positions, size, taps, stride, dilation in zip(
        sizes, grown, layer.kernel_size, layer.strides, layer.dilation_rate, strict=True
    ):
        cells = (positions - 1) * stride + (taps - 1) * dilation + 1 - size
        axes.append(Axis(size, taps, stride, max(cells, 0) // 2, positions, dilation))
    name, kernel = layer.name, as_reals(layer.kernel).swapaxes(-1, -2)
    y = growing.transposed_conv(name, x, builder, kernel, axes, channels_first=channels_first)
    if layer.use_bias:
        bias = as_reals(layer.bias).reshape(-1, *[1] * len(axes) * channels_first)
        y = builder.scale(f"{name}_bias", y, b=bias)
    activated = activate(layer.activation, f"{name}_activation", y, builder)
    if activated.softmax:  # It adds no layer, and none may follow it.
        return activate(layer.activation, name, growing.trimmed(name, y, builder, shape), builder)
    return growing.trimmed(name, activated, builder, shape)


def rearranged(operation: Any, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    if isinstance(operation, DEPTH_TO_SPACE):
        block, first = [operation.block_size] * 2, operation.data_format == "channels_first"
        return growing.depth_to_space(x, builder, block, channels_first=first, block_first=True)
    if isinstance(operation, TRANSPOSE):
        batch, *axes = operation.axes or [-1]
        if batch % (len(x.shape) + 1) == 0:
            return x.transpose(list(map(x.frame_axis, axes)))
    elif isinstance(operation, (EXPAND_DIMS, SQUEEZE)):
        change: Any = np.expand_dims if isinstance(operation, EXPAND_DIMS) else np.squeeze
        axes = np.ravel(operation.axis or 0).tolist()
        cells = change(x.cells[np.newaxis], tuple(axes))
        if cells.ndim > 1 and all(axis % max(cells.ndim, len(x.shape) + 1) for axis in axes):
            return x.reshape(cells.shape[1:])
    else:
        batch, *shape = np.ravel(operation.newshape).tolist()
        if prod(shape) == prod(x.shape) or (batch == 1 and -1 in shape):
            return x.reshape(shape)
    raise TwnccError("it changes the batch axis")
