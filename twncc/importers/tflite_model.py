"""Reading a TFLite model. Quantised tensors keep the integers of TFLite's reference kernels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from twncc.datasets.split import Array
from twncc.fixed import Reals
from twncc.importers import tflite_growing, tflite_operators, tflite_recurrent
from twncc.importers.builder import GraphBuilder
from twncc.importers.functions import SOFTMAXES
from twncc.importers.open_shape import FrameSize
from twncc.importers.refusals import Refusals
from twncc.importers.source import SourceModel
from twncc.importers.tflite_file import Operator, TfliteFile, TfliteTensor
from twncc.importers.tflite_operators import RESHAPES
from twncc.importers.values import SourceValue
from twncc.ir.comparison import InputGrid

_OPERATORS = tflite_operators.OPERATORS | tflite_growing.OPERATORS | tflite_recurrent.OPERATORS
_SOFTMAXES = {"SOFTMAX": SOFTMAXES["Softmax"], "LOG_SOFTMAX": SOFTMAXES["LogSoftmax"]}
_DYNAMIC_RANGE = "it ran with float activations, which TFLite would round afresh for each frame"


def read_tflite(path: Path, size: FrameSize) -> SourceModel:
    refusals = Refusals()
    file = TfliteFile(path.read_bytes(), size, refusals, supported=_OPERATORS)
    builder, first = GraphBuilder(path.stem, file.input.shape), file.input
    operators, argmax = _before_argmax(_with_dilations(file.operators))
    whole = (operators[-1].output if operators else first).quantized
    operators, softmax = _before_softmax(operators)
    y = _walk(operators, first, builder, refusals)
    last = operators[-1].output if operators else first

    # Scores before a softmax are integers only if the model's outputs are.
    gain, offset = (1.0, last.zero) if whole and last.quantized else (last.scale[0], 0)
    if (gain, offset) != (1, 0):
        y = builder.scale("output", y, gain, offset)
    sharpness = getattr(softmax and softmax.options, "beta", 1.0) * last.scale[0] / gain

    def finish(scores: Reals, axis: object = -1) -> Reals:
        return _SOFTMAXES[softmax.kind](scores * sharpness, axis=axis) if softmax else scores

    def run(x: Array) -> Array:
        return finish((file.trace(x, [last])[0].astype(float) - last.zero) * gain + offset)

    def trace(x: Array) -> dict[int, Array]:
        tensors = [first, *(operator.output for operator in operators)]
        along = zip(tensors, file.trace(x, tensors), strict=True)
        return {tensor.index: values.astype(float) - tensor.zero for tensor, values in along}

    y = y.with_softmax(finish, [len(y.shape) - 1]) if softmax else y
    return SourceModel(
        builder.finish(y, argmax=argmax),
        run,
        trace,
        "TFLite",
        first.example.dtype,
        caveat=_DYNAMIC_RANGE if file.dynamic_range else None,
        input_grid=_grid(first) if first.quantized else None,
        threshold=_threshold(last) if whole and last.quantized and last.example.size == 1 else None,
        exact=first.quantized and all(operator.output.quantized for operator in operators),
    )


def _walk(
    operators: Sequence[Operator], first: TfliteTensor, builder: GraphBuilder, refusals: Refusals
) -> SourceValue:
    """The last operator's result."""
    y = builder.integers(first.example.dtype)
    if first.zero:
        y = builder.scale("zero_point", y, b=-first.zero)
        builder.mark("zero_point", "input", first.index, y)
    values = {first.index: y}
    for operator in operators:
        output = operator.output
        # After a refusal the later operators are still read, so that one message lists them all.
        y = SourceValue.of("", output.shape, settled=False)
        with refusals.noting(str(operator)):
            given = [values[tensor.index] for tensor in operator.inputs if tensor.varies]
            y = _OPERATORS[operator.kind](operator, given, builder).reshape(output.shape)
            builder.mark(operator.name, operator.kind, output.index, y)
        values[output.index] = y
    refusals.check()
    return y


def _grid(tensor: TfliteTensor) -> InputGrid:
    whole = np.iinfo(tensor.example.dtype)
    return InputGrid(float(tensor.scale[0]), tensor.zero, whole.min, whole.max)


def _threshold(score: TfliteTensor) -> int:
    """The integer for a logit of zero or, if it is never negative, for a half."""
    return score.zero + int(0.5 / score.scale[0]) * (score.levels.low == 0)


def _before_argmax(operators: list[Operator]) -> tuple[list[Operator], int | None]:
    """The operators up to a final ARG_MAX, and its axis."""
    if operators and operators[-1].kind == "ARG_MAX":
        return operators[:-1], int(operators[-1].inputs[1].values.item())
    return operators, None


def _before_softmax(operators: list[Operator]) -> tuple[list[Operator], Operator | None]:
    """The operators up to a final softmax, and that. What follows it only stores its result."""
    for place, operator in reversed(list(enumerate(operators))):
        if operator.kind in _SOFTMAXES:
            return operators[:place], operator
        if operator.kind not in (*RESHAPES, "DEQUANTIZE", "QUANTIZE"):
            break
    return operators, None


def _with_dilations(operators: Sequence[Operator]) -> list[Operator]:
    """The converter may spell a dilated convolution as a plain one on a batch of thinned frames."""
    found: dict[int, Operator] = {}
    replaced: set[int] = set()
    for operator in operators:
        found[operator.output.index] = operator
        if operator.kind != "BATCH_TO_SPACE_ND":
            continue
        chain = [operator]
        while chain[0].kind != "SPACE_TO_BATCH_ND" and chain[0].inputs[0].index in found:
            chain.insert(0, found[chain[0].inputs[0].index])
        inner = [step for step in chain[1:-1] if step.kind not in RESHAPES]
        convolves = [step.kind for step in inner] in (["CONV_2D"], ["DEPTHWISE_CONV_2D"])
        if convolves and chain[0].kind == "SPACE_TO_BATCH_ND":
            frames, dilation, padding = chain[0].inputs
            before = padding.example[:, 0] - operator.inputs[2].example[:, 0]
            blocks = tuple(zip(dilation.example.tolist(), before.tolist(), strict=True))
            replaced.update(step.output.index for step in chain[:-1])
            ends = {"inputs": (frames, *inner[0].inputs[1:]), "output": operator.output}
            found[operator.output.index] = replace(inner[0], blocks=blocks, **ends)  # type: ignore[arg-type]
    # Several convolutions, such as a filter and its gate, may share the thinned frames.
    for index, operator in reversed(list(found.items())):
        if index in replaced:
            del found[index]
        else:
            replaced.difference_update(tensor.index for tensor in operator.inputs)
    return list(found.values())
