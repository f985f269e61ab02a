"""The TFLite operators that make a frame larger, or split a tensor."""

import numpy as np

from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.importers import growing
from twncc.importers.builder import GraphBuilder
from twncc.importers.tflite_arithmetic import Rescaling, away, quantizer, rescaled
from twncc.importers.tflite_file import Operator
from twncc.importers.tflite_operators import Operands, Reader, as_image, clipped, moved, padding_of
from twncc.importers.values import SourceValue
from twncc.ir.ops import Upsample
from twncc.ir.ops.upsample import Coordinates
from twncc.ir.windows import Axis


def _transposed_conv(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    (_, weights, frames, *bias), options, name = operator.inputs, operator.options, operator.name
    x, output = as_image(given[0]), operator.output
    kernel, strides = np.moveaxis(weights.values, 0, -1), (options.strideH, options.strideW)
    axes = [
        Axis(size, taps, stride, Axis.of(size, taps, stride, padding_of(operator)).before, cells)
        for size, taps, stride, cells in zip(
            output.shape[:2], kernel.shape[:2], strides, x.shape[:2], strict=True
        )
    ]
    y = growing.transposed_conv(name, x, builder, kernel, axes)
    y = builder.scale(f"{name}_bias", y, b=bias[0].values) if bias else y
    if not output.quantized:
        return growing.trimmed(name, clipped(operator, y, builder), builder, output.shape)
    factor = np.broadcast_to(frames.scale * weights.scale / output.scale, output.shape[-1])
    y = rescaled(
        operator, y, builder, Rescaling.by(factor.repeat(y.layout.shape[-1] // len(factor)))
    )
    if y.shape == output.shape:
        return y
    return moved(operator, growing.trimmed(name, y, builder, output.shape), builder)


def _resize(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    x, options, output = as_image(given[0]), operator.options, operator.output
    factor = growing.factors(x.shape[:2], output.shape[:2])
    if options.alignCorners and options.halfPixelCenters:
        raise TwnccError("it has both align_corners and half_pixel_centers; set only one")
    coordinates: Coordinates = "half_pixel" if options.halfPixelCenters else "asymmetric"
    coordinates = "align_corners" if options.alignCorners else coordinates
    if operator.kind == "RESIZE_NEAREST_NEIGHBOR":
        layer = Upsample(operator.name, factor)
        if options.alignCorners:
            layer = Upsample(operator.name, factor, "nearest", coordinates, "round_prefer_ceil")
        return growing.resize(layer, x, builder, channels_first=False)
    layer = Upsample(operator.name, factor, "linear", coordinates)
    if not output.quantized:
        return growing.resize(layer, x, builder, channels_first=False)
    y, gain = growing.upsample(layer, x, builder, channels_first=False)
    if gain & gain - 1 or max(factor) > 512:
        raise TwnccError(
            "for integers TFLite rounds each position, unless the factors are powers of two and "
            "align_corners is off; make them so, or import the float model with --weight-bits"
        )

    def mean(sums: Ints) -> Ints:
        return away(sums / gain + output.zero) - output.zero

    return builder.apply(quantizer(f"{operator.name}_out", output.levels, mean, 1 / gain), y)


def _depth_to_space(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    block = [operator.options.blockSize] * 2
    return growing.depth_to_space(given[0], builder, block, channels_first=False, block_first=True)


def _tile(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    if not operator.output.batched or len(given[0].shape) != len(operator.output.shape):
        raise TwnccError("it changes the batch axis")
    return growing.tiled(operator.name, given[0], builder, operator.output.shape)


def _split(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    """The one of its results that `operator` stands for."""
    setting = operator.inputs[0 if operator.kind == "SPLIT" else 2]
    axis, kept = (
        given[0].frame_axis(int(setting.values.item())),
        [slice(None)] * len(given[0].shape),
    )
    start = sum(part.shape[axis] for part in operator.earlier_outputs)
    kept[axis] = slice(start, start + operator.output.shape[axis])
    return moved(operator, builder.crop(operator.name, given[0], kept), builder)


OPERATORS: dict[str, Reader] = {
    "BROADCAST_TO": _tile,
    "DEPTH_TO_SPACE": _depth_to_space,
    "RESIZE_BILINEAR": _resize,
    "RESIZE_NEAREST_NEIGHBOR": _resize,
    "SPLIT": _split,
    "SPLIT_V": _split,
    "TILE": _tile,
    "TRANSPOSE_CONV": _transposed_conv,
}
