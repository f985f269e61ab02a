"""Reading a TFLite model. Quantised tensors keep the integers of TFLite's reference kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers import tflite_growing, tflite_operators, tflite_recurrent
from twncc.importers.builder import GraphBuilder
from twncc.importers.functions import SOFTMAXES
from twncc.importers.open_shape import FrameSize
from twncc.importers.refusals import Refusals
from twncc.importers.source import End, SourceModel
from twncc.importers.tflite_file import Operator, TfliteFile, TfliteTensor
from twncc.importers.tflite_operators import RESHAPES
from twncc.importers.values import SourceValue
from twncc.ir.comparison import InputGrid

_OPERATORS = tflite_operators.OPERATORS | tflite_growing.OPERATORS | tflite_recurrent.OPERATORS
_SOFTMAXES = {"SOFTMAX": SOFTMAXES["Softmax"], "LOG_SOFTMAX": SOFTMAXES["LogSoftmax"]}
_DYNAMIC_RANGE = "it ran with float activations, which TFLite would round afresh for each frame"


@dataclass(frozen=True, eq=False)
class _Ending:
    """How the model makes an output of `scores`. With `whole`, it gives integers."""

    name: str
    scores: TfliteTensor
    softmax: Operator | None
    argmax: int | None
    whole: bool

    @staticmethod
    def of(name: str, output: TfliteTensor, operators: Sequence[Operator]) -> "_Ending":
        makers, argmax = {operator.output.index: operator for operator in operators}, None
        if (last := makers.get(output.index)) and last.kind == "ARG_MAX":
            output, argmax = last.inputs[0], int(last.inputs[1].values.item())
        # What follows a softmax only stores its result.
        last = makers.get(output.index)
        while last and last.kind in (*RESHAPES, "DEQUANTIZE", "QUANTIZE"):
            last = makers.get(last.inputs[0].index)
        softmax = last if last and last.kind in _SOFTMAXES else None
        scores = softmax.inputs[0] if softmax else output
        # Scores before a softmax are integers only if the model's outputs are.
        return _Ending(name, scores, softmax, argmax, output.quantized and scores.quantized)

    @property
    def units(self) -> tuple[float, int]:
        """The gain and the offset from `scores`, less their zero point, to the network's output."""
        return (1.0, self.scores.zero) if self.whole else (float(self.scores.scale[0]), 0)

    def end(self, y: SourceValue, builder: GraphBuilder) -> End:
        y = y if self.units == (1, 0) else builder.scale("output", y, *self.units)
        y = y.with_softmax(self._finish, [len(y.shape) - 1]) if self.softmax else y
        return End(self.name, y, self.argmax)

    def result(self, scores: Array) -> Reals:
        gain, offset = self.units
        return self._finish((scores.astype(float) - self.scores.zero) * gain + offset)

    def _finish(self, y: Reals, axis: object = -1) -> Reals:
        if not self.softmax:
            return y
        beta = getattr(self.softmax.options, "beta", 1.0)
        sharpness = beta * self.scores.scale[0] / self.units[0]
        return _SOFTMAXES[self.softmax.kind](y * sharpness, axis=axis)


def read_tflite(path: Path, size: FrameSize) -> SourceModel:
    refusals = Refusals()
    file = TfliteFile(path.read_bytes(), size, refusals, supported=_OPERATORS)
    if fixed := [file.name_of(output) for output in file.outputs if not output.varies]:
        raise TwnccError(f"its output {fixed[0]!r} does not depend on any input")
    inputs, operators = file.inputs, _with_dilations(file.operators)
    endings = [_Ending.of(file.name_of(output), output, operators) for output in file.outputs]
    scores = [ending.scores for ending in endings]
    operators = _leading_to(scores, operators)
    builder = GraphBuilder(path.stem, [(file.name_of(input), input.shape) for input in inputs])
    values = _walk(operators, inputs, builder, refusals)
    tensors = [*inputs, *(operator.output for operator in operators)]

    def run(x: Sequence[Array]) -> list[Array]:
        return list(map(_Ending.result, endings, file.trace(x, scores)))

    def trace(x: Sequence[Array]) -> dict[int, Array]:
        along = zip(tensors, file.trace(x, tensors), strict=True)
        return {tensor.index: values.astype(float) - tensor.zero for tensor, values in along}

    is_one_score = endings[0].whole and scores[0].example.size == 1
    return SourceModel(
        builder.finish([ending.end(values[ending.scores.index], builder) for ending in endings]),
        run,
        trace,
        "TFLite",
        [input.example.dtype for input in inputs],
        caveat=_DYNAMIC_RANGE if file.dynamic_range else None,
        input_grids=[_grid(input) if input.quantized else None for input in inputs],
        threshold=_threshold(scores[0]) if is_one_score else None,
        exact=all(tensor.quantized for tensor in tensors),
    )


def _walk(
    operators: Sequence[Operator],
    inputs: Sequence[TfliteTensor],
    builder: GraphBuilder,
    refusals: Refusals,
) -> dict[int, SourceValue]:
    """Each tensor, by its index."""
    values, given = {}, builder.integers([input.example.dtype for input in inputs])
    for input, y in zip(inputs, given, strict=True):
        if input.zero:
            y = builder.scale("zero_point", y, b=-input.zero)
            builder.mark(y.layer, "input", input.index, y)
        values[input.index] = y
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
    return values


def _grid(tensor: TfliteTensor) -> InputGrid:
    whole = np.iinfo(tensor.example.dtype)
    return InputGrid(float(tensor.scale[0]), tensor.zero, whole.min, whole.max)


def _threshold(score: TfliteTensor) -> int:
    """The integer for a logit of zero or, if it is never negative, for a half."""
    return score.zero + int(0.5 / score.scale[0]) * (score.levels.low == 0)


def _leading_to(tensors: Sequence[TfliteTensor], operators: Sequence[Operator]) -> list[Operator]:
    wanted, kept = {tensor.index for tensor in tensors}, []
    for operator in reversed(operators):
        if operator.output.index in wanted:
            wanted.update(tensor.index for tensor in operator.inputs)
            kept.append(operator)
    return kept[::-1]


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
