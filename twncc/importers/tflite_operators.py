"""What each TFLite operator adds to the graph. `OPERATORS`, at the end, lists them.

A reader takes the operator, its operands that depend on the frames, and the builder.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import lcm, prod

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.importers.builder import GraphBuilder, PoolKind
from twncc.importers.functions import FUNCTIONS
from twncc.importers.tflite_arithmetic import (
    CLIPS,
    Rescaling,
    away,
    clip_of,
    integers_of,
    levels_of,
    quantized_sum,
    quantizer,
    rescaled,
)
from twncc.importers.tflite_file import Operator
from twncc.importers.values import SourceValue
from twncc.ir.layer import Layer
from twncc.ir.ops import MaxPool, Relu, SumPool
from twncc.ir.windows import Axis, NamedPadding
from twncc.passes.real import AveragePool, Clip, Function, PRelu, Quantizer

Operands = Sequence[SourceValue]
Reader = Callable[[Operator, Operands, GraphBuilder], SourceValue]


def _convolution(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    weights, options = operator.inputs[1].values, operator.options
    x = as_image(given[0])
    if operator.kind == "DEPTHWISE_CONV_2D":
        kernel = weights[0, :, :, np.newaxis]
    else:
        kernel = np.moveaxis(weights, 0, -1)
    axes = _axes(operator, x, kernel.shape[:2], (options.dilationHFactor, options.dilationWFactor))
    if operator.blocks:
        outputs = (1, *operator.output.shape)[-3:-1]
        along = zip(axes, ((1, 0), *operator.blocks)[-2:], outputs, strict=True)
        axes = [Axis(a.size, a.kernel, 1, before, n, block) for a, (block, before), n in along]
    y = builder.conv(operator.name, x, kernel, axes, groups=x.shape[-1] // kernel.shape[2])
    y = _biased(operator, y, builder)
    if not operator.output.quantized:
        return clipped(operator, y, builder)
    return rescaled(operator, y, builder, Rescaling.by(_factor(operator)))


def _fully_connected(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    weights, x = operator.inputs[1].values.T, given[0]
    # The converter flattens the positions of a layer that acts on each of them.
    by_position = x.cells.size > len(weights) and x.layout.shape[-1:] == (len(weights),)
    x = x.reshape(x.layout.shape if by_position else (-1, len(weights)))
    y = _biased(operator, builder.dense(operator.name, x, weights), builder)
    if not operator.output.quantized:
        return clipped(operator, y, builder)
    # This kernel alone rescales in floating point, and so rounds once.
    name, levels, factor = f"{operator.name}_out", levels_of(operator), _factor(operator)
    return builder.apply(quantizer(name, levels, lambda n: away(n * factor), factor), y)


def _factor(operator: Operator) -> Reals:
    """From a product of the first two operands to the result's levels."""
    return operator.inputs[0].scale * operator.inputs[1].scale / operator.output.scale


def _biased(operator: Operator, y: SourceValue, builder: GraphBuilder) -> SourceValue:
    if len(operator.inputs) < 3:
        return y
    return builder.scale(f"{operator.name}_bias", y, b=operator.inputs[2].values)


def clipped(operator: Operator, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    """The result with its activation, from an `x` that has the scale of the first operand."""
    name, bounds, source = f"{operator.name}_out", clip_of(operator), operator.inputs[0]
    if operator.output.quantized:
        factor = source.scale / operator.output.scale
        unchanged = factor == 1 and source.levels == levels_of(operator)
        return x if unchanged else rescaled(operator, x, builder, Rescaling.by(factor))
    if bounds == CLIPS["NONE"]:
        return x
    return builder.apply(Relu(name) if bounds == CLIPS["RELU"] else Clip(name, *bounds), x)


def as_image(x: SourceValue) -> SourceValue:
    """The converter makes a row of a 1-D signal. The network's input stays a signal."""
    x = x.reshape((1, *x.shape)[-3:])
    if x.shape[0] == 1:
        x.reshape(x.shape[1:]).settle(channels_first=False)
    return x


def padding_of(operator: Operator) -> NamedPadding:
    return "same" if operator.options.padding == Padding.SAME else "valid"


def _axes(
    operator: Operator, x: SourceValue, window: Sequence[int], dilation: Sequence[int] = (1, 1)
) -> list[Axis]:
    options, padding = operator.options, padding_of(operator)
    along = zip(x.shape[:-1], window, (options.strideH, options.strideW), dilation, strict=True)
    return [Axis.of(size, kernel, stride, padding, gap) for size, kernel, stride, gap in along]


def _pool(
    kind: PoolKind, operator: Operator, given: Operands, builder: GraphBuilder
) -> SourceValue:
    name, options, zero = operator.name, operator.options, operator.output.zero
    axes = _axes(operator, as_image(given[0]), (options.filterHeight, options.filterWidth))
    y = builder.pool(name, given[0], kind, axes, channels_first=False)
    if kind is MaxPool or not operator.output.quantized:
        return clipped(operator, y, builder)
    # So many times an average is a whole number, at the edges too.
    cells = prod(lcm(*AveragePool(name, (), ()).counts(axis).tolist()) for axis in axes)

    def average(sums: Ints) -> Ints:
        return away((sums + cells * operator.inputs[0].zero) / cells) - zero

    layer = quantizer(f"{name}_out", levels_of(operator), average, 1 / cells)
    return builder.apply(layer, builder.scale(f"{name}_out", y, cells))


def _reduction(
    kind: PoolKind, operator: Operator, given: Operands, builder: GraphBuilder
) -> SourceValue:
    x, output = given[0], operator.output
    axes = [x.frame_axis(axis) for axis in _setting(operator, 1).ravel().tolist()]
    if kind is MaxPool or not output.quantized:
        return builder.reduce(operator.name, x, kind, axes)
    by = Rescaling.by(operator.inputs[0].scale / output.scale)
    if kind is AveragePool:
        by = by.over(x.cells.size // output.example.size)
    return rescaled(operator, builder.reduce(operator.name, x, SumPool, axes), builder, by)


def _sum(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    name, signs = operator.name, (1, -1 if operator.kind == "SUB" else 1)
    if operator.output.quantized:
        return quantized_sum(operator, given, builder, signs)
    if len(given) == 1:
        place = int(operator.inputs[1].varies)
        constant = signs[1 - place] * operator.inputs[1 - place].values
        y = builder.scale(name, given[0], signs[place], constant)
    else:
        y = builder.add(name, given) if signs[1] > 0 else builder.subtract(name, *given)
    return clipped(operator, y, builder)


def _multiply(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    name, (first, second) = operator.name, operator.inputs
    if operator.kind == "DIV" and second.varies:
        raise TwnccError("a tensor can be divided only by a constant")
    if operator.kind == "DIV":
        y = builder.scale(name, given[0], 1 / second.values)
    elif len(given) == 1:
        y = builder.scale(name, given[0], operator.inputs[first.varies].values)
    else:
        y = builder.multiply(name, *given)
    if not operator.output.quantized:
        return clipped(operator, y, builder)
    if operator.kind == "DIV":
        raise TwnccError("it is supported only for floats")
    return rescaled(operator, y, builder, Rescaling.by(_factor(operator)))


def _concatenation(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    if len(given) < len(operator.inputs):
        raise TwnccError("it joins the frames with a constant")
    if len({(x.scale[0], x.zero) for x in (*operator.inputs, operator.output)}) > 1:
        raise TwnccError("its inputs must have the scale and zero point of its result")
    _check_batched(operator)
    y = builder.concat(operator.name, given, given[0].frame_axis(operator.options.axis))
    return moved(operator, y, builder) if len(y.shape) == 1 else y


def moved(operator: Operator, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    """Weights of 0 and 1 may have moved `x`. Calibration must not round it as it does sums."""
    return rescaled(operator, x, builder, Rescaling.by(1)) if operator.output.quantized else x


def _relu(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    return clipped(operator, given[0], builder)


def _function(
    real: Callable[[Reals], Reals], operator: Operator, given: Operands, builder: GraphBuilder
) -> SourceValue:
    if getattr(operator.options, "approximate", False):
        real = partial(real, approximate=b"tanh")  # type: ignore[call-arg]
    return _elementwise(Function(operator.name, real), operator, given[0], builder)


def _prelu(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    slopes = operator.options.alpha if operator.kind == "LEAKY_RELU" else operator.inputs[1].values
    x, (slope,) = builder.per_channel(operator.name, given[0], slopes)
    if operator.output.quantized and np.ndim(slope) and np.size(slopes) != x.shape[-1]:
        raise TwnccError("its slopes must run along the last axis")
    return _elementwise(PRelu(operator.name, slope), operator, x, builder)


def _bound(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    if operator.inputs[1].values.size > 1:
        raise TwnccError("its second operand must be one number")
    bound = operator.inputs[1].values.item()
    ends = (bound, np.inf) if operator.kind == "MAXIMUM" else (-np.inf, bound)
    return _elementwise(Clip(operator.name, *ends), operator, given[0], builder)


def _elementwise(
    real: Layer, operator: Operator, x: SourceValue, builder: GraphBuilder
) -> SourceValue:
    """`real` for floats. For integers, whatever the kernel itself gives for each."""
    source, output = operator.inputs[0], operator.output
    if not output.quantized:
        return builder.apply(real, x)
    others = (other.example.shape for other in operator.inputs[1:])
    shape = np.broadcast_shapes((256, 1), *others)
    column = (integers_of(source) + source.zero).astype(source.example.dtype)[:, np.newaxis]
    results = operator.file.run_alone(operator, np.broadcast_to(column, shape).copy())
    table = results.reshape(256, -1).astype(float) - output.zero

    def look_up(n: Reals) -> Reals:
        rows = (np.rint(n) - source.levels.low).clip(0, 255).astype(int)
        return np.asarray(table[rows, np.arange(shape[-1])])

    rounding = Quantizer(f"{operator.name}_out", output.levels.low, output.levels.high)
    return builder.apply(rounding, builder.apply(Function(operator.name, look_up), x))


def _quantize(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    source, output, name = operator.inputs[0], operator.output, operator.name
    if not source.quantized:
        ends = output.levels.low, output.levels.high
        rounding = Quantizer(name, *ends, rounding="away", dtype=np.float32)
        return builder.apply(rounding, builder.scale(name, given[0], 1 / output.scale))
    return clipped(operator, given[0], builder)


def _dequantize(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    return builder.scale(operator.name, given[0], operator.inputs[0].scale)


def _cast(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    if operator.output.quantized:
        raise TwnccError("only a cast to a floating-point type is supported")
    return builder.scale(operator.name, given[0], b=operator.inputs[0].zero)


def _pad(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    batch, *edges = _setting(operator, 1).tolist()
    if any(batch) or any(constant.values.any() for constant in operator.inputs[2:]):
        raise TwnccError("only padding of a frame with zeros is supported")
    return builder.pad(operator.name, given[0], edges)


def _slice(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    starts, ends, *steps = (_setting(operator, n).tolist() for n in range(1, len(operator.inputs)))
    options, kept = operator.options, [slice(None)] * operator.inputs[0].example.ndim
    if steps and (options.ellipsisMask or options.newAxisMask or options.offset):
        raise TwnccError("a slice with an ellipsis, a new axis or an offset is not supported")
    for axis, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if not steps:
            kept[axis] = slice(start, None if end < 0 else start + end)
        elif options.shrinkAxisMask >> axis & 1:
            kept[axis] = slice(start, start + 1 or None)
        else:
            whole = options.beginMask >> axis & 1, options.endMask >> axis & 1
            kept[axis] = slice(
                None if whole[0] else start, None if whole[1] else end, steps[0][axis]
            )
    return moved(operator, builder.crop(operator.name, given[0], kept[1:]), builder)


def _transpose(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    batch, *axes = _setting(operator, 1).tolist()
    if batch:
        raise TwnccError("it moves the batch axis")
    return given[0].transpose(list(map(given[0].frame_axis, axes)))


def _reshape(operator: Operator, given: Operands, builder: GraphBuilder) -> SourceValue:
    """Every result gets its operator's shape anyway."""
    return given[0]


def _refuse(reason: str, *_: object) -> SourceValue:
    raise TwnccError(reason)


def _setting(operator: Operator, place: int) -> Ints:
    """An operand that says what to do along each axis."""
    _check_batched(operator)
    return operator.inputs[place].values.astype(np.int64)


def _check_batched(operator: Operator) -> None:
    if not operator.inputs[0].batched:
        raise TwnccError("the first axis of its input is not the batch")


RESHAPES = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")
_AT_THE_END = partial(_refuse, "it is supported only at the end")
_AROUND_A_CONVOLUTION = partial(_refuse, "it is supported only around a dilated convolution")

OPERATORS: dict[str, Reader] = {
    "ABS": partial(_function, FUNCTIONS["Abs"]),
    "ADD": _sum,
    "ARG_MAX": _AT_THE_END,
    "AVERAGE_POOL_2D": partial(_pool, AveragePool),
    "BATCH_TO_SPACE_ND": _AROUND_A_CONVOLUTION,
    "CAST": _cast,
    "CONCATENATION": _concatenation,
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _convolution,
    "DEQUANTIZE": _dequantize,
    "DIV": _multiply,
    "ELU": partial(_function, FUNCTIONS["Elu"]),
    "EXP": partial(_function, FUNCTIONS["Exp"]),
    "FULLY_CONNECTED": _fully_connected,
    "GELU": partial(_function, FUNCTIONS["Gelu"]),
    "HARD_SWISH": partial(_function, FUNCTIONS["HardSwish"]),
    "LEAKY_RELU": _prelu,
    "LOGISTIC": partial(_function, FUNCTIONS["Sigmoid"]),
    "LOG_SOFTMAX": _AT_THE_END,
    "MAXIMUM": _bound,
    "MAX_POOL_2D": partial(_pool, MaxPool),
    "MEAN": partial(_reduction, AveragePool),
    "MINIMUM": _bound,
    "MUL": _multiply,
    "PAD": _pad,
    "PADV2": _pad,
    "PRELU": _prelu,
    "QUANTIZE": _quantize,
    "REDUCE_MAX": partial(_reduction, MaxPool),
    "RELU": _relu,
    "RELU6": _relu,
    "RELU_0_TO_1": _relu,
    "RELU_N1_TO_1": _relu,
    "SLICE": _slice,
    "SOFTMAX": _AT_THE_END,
    "SPACE_TO_BATCH_ND": _AROUND_A_CONVOLUTION,
    "SQUARE": partial(_function, np.square),
    "STRIDED_SLICE": _slice,
    "SUB": _sum,
    "SUM": partial(_reduction, SumPool),
    "TANH": partial(_function, FUNCTIONS["Tanh"]),
    "TRANSPOSE": _transpose,
    **dict.fromkeys(RESHAPES, _reshape),
}
