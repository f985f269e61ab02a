"""Reading an ONNX or QONNX model."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.importers import growing, onnx_growing, onnx_quantizers, onnx_windows
from twncc.importers.builder import GraphBuilder
from twncc.importers.functions import FUNCTIONS, SOFTMAXES, power
from twncc.importers.onnx_cells import CELL_KINDS
from twncc.importers.onnx_channels_last import is_channels_last
from twncc.importers.onnx_file import OnnxFile, load_onnx
from twncc.importers.onnx_nodes import (
    QUANTIZERS,
    OnnxNode,
    Tensors,
    read_nodes,
    trace_nodes,
    whole_model,
)
from twncc.importers.onnx_quantizers import QuantizedValue
from twncc.importers.onnx_recurrent import Rearranged, StepReader
from twncc.importers.open_shape import FrameSize
from twncc.importers.refusals import Refusals
from twncc.importers.source import End, Outline, SourceModel
from twncc.importers.values import SourceValue
from twncc.ir.layer import Layer
from twncc.ir.ops import Relu
from twncc.passes.real import Clip, Function, PRelu, batch_norm

_JOINS = ("Add", "Concat", "Mul", "Sub", "Sum")
_SCALES = ("Add", "BatchNormalization", "Div", "Mul", "Neg", "Sub")
_MOVES = ("Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_REORDERS = tuple(kind for kind in _MOVES if kind not in ("Cast", "Dropout"))
_SUPPORTED = {
    *_JOINS, *_SCALES, *_MOVES, *QUANTIZERS, *FUNCTIONS, *SOFTMAXES, *onnx_windows.KINDS,
    *onnx_growing.KINDS, "Clip", "DequantizeLinear", "LeakyRelu", "PRelu", "QuantizeLinear", "Relu",
    "Expand", "Pow", "Split", *CELL_KINDS,
}  # fmt: skip


def read_onnx(path: Path, size: FrameSize) -> SourceModel:
    refusals = Refusals()
    file = load_onnx(path, size, refusals)
    nodes = read_nodes(file, refusals, supported=_SUPPORTED)
    direct = _without_expands(nodes, *file.results)
    outline, steps = _outline(direct, file, refusals, name=path.stem)
    qonnx = any(proto.op_type in QUANTIZERS for proto in file.model.graph.node)
    whole = None if qonnx else whole_model(file)

    def in_batches(run: Callable[[Tensors], Tensors], inputs: Sequence[Array]) -> Tensors:
        count, along = len(inputs[0]), zip(inputs, file.examples.values(), strict=True)
        filled = [np.resize(x, (-(-count // file.batch), *example.shape)) for x, example in along]
        batches = (dict(zip(file.examples, x, strict=True)) for x in zip(*filled, strict=True))
        parts = [steps.batch_first(run(batch)) for batch in batches]
        return {key: np.concatenate([part[key] for part in parts])[:count] for key in parts[0]}

    def results(batch: Tensors) -> Tensors:
        tensors = whole(batch) if whole else trace_nodes(nodes, batch)
        return {name: tensors[name] for name in file.results}

    def run(inputs: Sequence[Array]) -> list[Array]:
        tensors = in_batches(results, inputs)
        return [tensors[name] for name in file.results]

    caveat = None
    if file.batch != file.exported_batch:
        caveat = f"it was exported for {file.exported_batch:,} frames, and ran one at a time"
    elif any(map(is_channels_last, file.model.graph.node)):
        caveat = "qonnx's channels-last operators ran as ONNX's own, between transposes"
    elif not (qonnx or whole):
        caveat = "ONNX Runtime cannot open the file as it is, so it ran one node at a time"
    elif any(output.shortened for output in file.outputs):
        caveat = "it ran without the rounding of its final softmax"
    return SourceModel(
        outline,
        run=run,
        trace=partial(in_batches, partial(trace_nodes, nodes)),
        framework="ONNX Runtime" + " with qonnx" * qonnx,
        dtypes=[example.dtype for example in file.examples.values()],
        caveat=caveat,
    )


def _outline(
    nodes: Sequence[OnnxNode], file: OnnxFile, refusals: Refusals, *, name: str
) -> tuple[Outline, StepReader]:
    batch, inputs = file.batch, [(str(title), x.shape[1:]) for title, x in file.examples.items()]
    # Converters from TensorFlow keep its layout, which shows in an image's few channels.
    first = any(len(shape) == 3 and not shape[-1] <= 4 < shape[0] for _, shape in inputs)
    builder = GraphBuilder(name, inputs, channels_first=first)
    steps = StepReader(nodes, builder, partial(_convert, opset=file.opset), batch=batch)
    values: dict[str, SourceValue | QuantizedValue | Rearranged] = {}
    dtypes = [example.dtype for example in file.examples.values()]
    values.update(zip(file.examples, builder.integers(dtypes), strict=True))
    readers = defaultdict(list)
    for node in nodes:
        for index in node.carriers:
            readers[node.inputs[index]].append(node)
    for node in nodes:
        leaves = node.output in file.results
        last = node if leaves else _partner(node, readers[node.output]) or node
        shapes = {node.inputs[n]: np.shape(node.operands[n]) for n in node.carriers}  # type: ignore[arg-type]
        batched = [len(s) > 1 and s[0] == batch for s in (last.shape, *shapes.values())]
        # A recurrent node has its batch second, so moves around a refused node are no second cause.
        moves = node.kind in _REORDERS or steps.moves(node)
        if node.output in values or (refusals and (moves or not all(batched))):
            continue
        # After a refusal the later nodes are still read, so that one message lists them all.
        for tensor in shapes.keys() - values.keys():
            values[tensor] = SourceValue.of("", shapes[tensor][1:], settled=False)
        taken = [values[node.inputs[index]] for index in node.carriers]
        values[last.output] = SourceValue.of("", last.shape[1:] or [1], settled=False)
        with refusals.noting(str(node)):
            if followed := steps.follow(node, taken):
                values[node.output] = followed
                continue
            given = list(map(steps.value, taken))
            if not batched[0]:
                raise TwnccError("it changes the batch axis")
            if node.kind == "QuantizeLinear" or isinstance(given[0], QuantizedValue):
                y = _on_levels(node, given[0], builder)
                if isinstance(y, QuantizedValue) and leaves:
                    y = y.integers(builder)
            else:
                y = _convert(node, _values(given), builder, last=last, opset=file.opset)
            if isinstance(y, SourceValue):
                builder.mark(
                    node.name, node.kind + f"+{last.kind}" * (last is not node), last.output, y
                )
                y = replace(y, softmax=None) if refusals else y
            values[last.output] = y
    refusals.check()
    results = _values([steps.output(values[tensor]) for tensor in file.results])
    ends = [
        End(output.name, y, steps.output_axis(output.tensor, output.argmax))
        for output, y in zip(file.outputs, results, strict=True)
    ]
    return builder.finish(ends), steps


def _without_expands(nodes: Sequence[OnnxNode], *outputs: str) -> list[OnnxNode]:
    """PyTorch's `x * gate.expand_as(x)` spells out the broadcast that a product makes anyway."""
    expands = {node.output: node for node in nodes if node.kind == "Expand"}

    def direct(node: OnnxNode) -> OnnxNode:
        places = [n for n, name in enumerate(node.inputs) if name in expands]
        if node.kind != "Mul" or len(node.carriers) < 2 or len(places) != 1:
            return node
        place, inputs, operands = places[0], list(node.inputs), list(node.operands)
        expand = expands[inputs[place]]
        inputs[place], operands[place] = expand.inputs[0], expand.operands[0]
        same = np.shape(operands[1 - place]) == node.shape  # type: ignore[arg-type]
        return replace(node, inputs=tuple(inputs), operands=tuple(operands)) if same else node

    nodes = list(map(direct, nodes))
    unread = expands.keys() - {name for node in nodes for name in node.inputs} - set(outputs)
    return [node for node in nodes if node.output not in unread]


def _on_levels(
    node: OnnxNode, given: SourceValue | QuantizedValue, builder: GraphBuilder
) -> SourceValue | QuantizedValue:
    """A node that makes or takes quantised integers. One that only picks some keeps them so."""
    if isinstance(given, QuantizedValue) and node.carriers == (0,):
        if node.kind in _REORDERS:
            return given.moved(_move(node, given.x))
        if node.kind == "Cast":
            return _move(node, given.integers(builder))
        if node.kind in ("Gather", "MaxPool", "Slice") and given.step.size == 1:
            picked = onnx_windows.convert(node, given.reals(builder), builder, last=node)
            return given.picked(picked)
    return onnx_quantizers.on_levels(node, given, builder)


def _partner(node: OnnxNode, readers: Sequence[OnnxNode]) -> OnnxNode | None:
    """The one reader of `node`, if the two make one layer: a trimmed convolution."""
    return readers[0] if len(readers) == 1 and onnx_windows.trims(readers[0], node) else None


def _values(given: Sequence[SourceValue | QuantizedValue]) -> list[SourceValue]:
    if any(isinstance(x, QuantizedValue) for x in given):
        raise onnx_quantizers.integers_error()
    return [x for x in given if isinstance(x, SourceValue)]


def _convert(
    node: OnnxNode,
    given: Sequence[SourceValue],
    builder: GraphBuilder,
    *,
    last: OnnxNode,
    opset: int,
) -> SourceValue:
    x, kind = given[0], node.kind
    if kind in _MOVES and node.carriers == (0,):
        return _move(node, x)
    if kind == "DequantizeLinear" and node.carriers == (0,):
        step, zero = onnx_quantizers.grid(node)
        return builder.scale(node.name, x, step, -step * zero)
    if node.dtype.kind != "f":
        raise onnx_quantizers.integers_error()
    if kind in _JOINS and len(given) == len(node.inputs):
        return _join(node, given, builder)
    if len(given) > 1:
        raise TwnccError("of two tensors, only Add, Concat, Mul, Sub and Sum are supported")
    if kind == "Expand":
        if not growing.repeats_vector(x, node.shape[1:]):
            raise TwnccError(
                "it is supported only as the broadcast of a gate, before a Mul, or to repeat a "
                "vector for each step"
            )
        return growing.tiled(node.name, x, builder, node.shape[1:])
    if kind in ("Concat", "Sum"):
        raise TwnccError("it joins the frames with a constant")
    if node.carriers != (0,) and kind not in ("Add", "Mul", "Sub"):
        raise TwnccError("the frames must be its first operand")
    if kind in onnx_windows.KINDS:
        return onnx_windows.convert(node, x, builder, last=last)
    if kind in onnx_growing.KINDS:
        return onnx_growing.convert(node, x, builder, opset=opset)
    if kind in _SCALES:
        return _scale(node, x, builder)
    if kind in QUANTIZERS:
        return onnx_quantizers.qonnx_quantizer(node, x, builder)
    if kind in SOFTMAXES:
        # Up to version 12 it takes all the axes from `axis` on together.
        axis = x.frame_axis(node.attributes.get("axis", -1 if opset > 12 else 1))
        return x.with_softmax(SOFTMAXES[kind], [axis] if opset > 12 else range(axis, len(x.shape)))
    if kind == "PRelu":
        x, (slope,) = builder.per_channel(node.name, x, *_constants(node))
        return builder.apply(PRelu(node.name, slope), x)
    return builder.apply(_activation(node), x)


def _constants(node: OnnxNode) -> list[Array]:
    return [np.asarray(x, float) for n, x in enumerate(node.operands) if n not in node.carriers]


def _move(node: OnnxNode, x: SourceValue) -> SourceValue:
    if node.kind == "Cast" and node.dtype.kind != "f":
        raise TwnccError("only a cast to a floating-point type is supported")
    if node.kind == "Dropout" and node.constant(2):
        raise TwnccError("it was exported in training mode; export it after model.eval()")
    if node.kind == "Transpose":
        batch, *axes = node.attributes.get("perm", range(len(node.shape))[::-1])
        if batch:
            raise TwnccError("it moves the batch axis")
        x = x.transpose([axis - 1 for axis in axes])
    return x.reshape(node.shape[1:])


def _join(node: OnnxNode, parts: Sequence[SourceValue], builder: GraphBuilder) -> SourceValue:
    if node.kind == "Concat":
        axis = parts[0].frame_axis(node.attributes["axis"])
        return builder.concat(node.name, parts, axis)
    if node.kind == "Mul":
        return builder.multiply(node.name, *parts)
    if node.kind == "Sub":
        return builder.subtract(node.name, *parts)
    return builder.add(node.name, parts)


def _scale(node: OnnxNode, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    name = node.name
    if node.kind == "BatchNormalization":
        if node.attributes.get("training_mode"):
            raise TwnccError("it was exported in training mode; export it after model.eval()")
        column = (-1, *[1] * (len(x.shape) - 1))
        gamma, beta, mean, variance = (constant.reshape(column) for constant in _constants(node))
        epsilon = node.attributes.get("epsilon", 1e-5)
        folded = batch_norm(
            name, mean=mean, variance=variance, epsilon=epsilon, gamma=gamma, beta=beta
        )
        return builder.scale(name, x, folded.a, folded.b)
    if node.kind == "Neg":
        return builder.scale(name, x, -1.0)
    (constant,) = _constants(node)
    if node.kind in ("Mul", "Div"):
        return builder.scale(name, x, constant if node.kind == "Mul" else 1 / constant)
    if node.kind == "Sub" and node.carriers != (0,):
        return builder.scale(name, x, -1.0, constant)
    return builder.scale(name, x, 1.0, constant if node.kind == "Add" else -constant)


def _activation(node: OnnxNode) -> Layer:
    if node.kind == "Clip":
        low, high = onnx_quantizers.clip_bounds(node)
        return Relu(node.name) if (low, high) == (0, np.inf) else Clip(node.name, low, high)
    if node.kind == "Relu":
        return Relu(node.name)
    if node.kind == "LeakyRelu":
        return PRelu(node.name, node.attributes.get("alpha", 0.01))
    if node.kind == "Pow":
        return Function(node.name, power(*_constants(node)))
    return Function(node.name, partial(FUNCTIONS[node.kind], **node.attributes))
