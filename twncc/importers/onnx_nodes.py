"""The nodes of an ONNX model that carry frames, with every constant folded, and running them.

Nodes are run by ONNX Runtime or by qonnx's quantiser functions, and only if they are on a list.
qonnx's own executor would import whatever module a node's domain names.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from math import prod
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from qonnx.custom_op.general.bipolar_quant import binary_quant
from qonnx.custom_op.general.intquant import int_quant
from qonnx.custom_op.general.trunc import trunc_v1, trunc_v2

from twncc import limits
from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.onnx_channels_last import is_channels_last, standard_nodes
from twncc.importers.onnx_file import OnnxFile
from twncc.importers.refusals import Refusals, unsupported
from twncc.ir.check import within

QUANTIZERS = ("BipolarQuant", "IntQuant", "Quant", "Trunc")
_QONNX_DOMAINS = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")
_ON_CONSTANTS = (
    "And", "Ceil", "Constant", "ConstantOfShape", "Equal", "Expand", "Floor", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod", "Not", "Or", "Pow",
    "Reciprocal", "ReduceL1", "ReduceL2", "ReduceMin", "Round", "Shape", "Sign", "Sqrt", "Where",
)  # fmt: skip
# The operands that may have a fixed batch written into them.
_TARGET_SHAPES = {"Expand": 1, "Reshape": 1, "Resize": 3}
# Attributes of newer versions, which concern only the 8-bit floats.
_FLOAT8_ATTRIBUTES = ("round_mode", "saturate")

Operation = Callable[[Sequence[Array | None]], Array]
Tensors = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class OnnxNode:
    """A node that depends on the frames. `carriers` are the operands that do; others are constant.

    `step` is the scale of the quantiser that made its second operand, if one did. `shape` is that
    of its result, batch included.
    """

    name: str
    kind: str
    attributes: dict[str, Any]
    inputs: tuple[str, ...]
    output: str
    operands: tuple[Array | None, ...]
    carriers: tuple[int, ...]
    step: Array | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    operation: Operation

    def constant(self, index: int) -> Reals | None:
        operand = self.operands[index] if index < len(self.operands) else None
        return None if operand is None else operand.astype(float)

    def setting(self, key: str, index: int) -> Any:
        """A list that older versions hold as the attribute `key`, and newer ones as an operand."""
        operand = self.operands[index] if index < len(self.operands) else None
        return self.attributes.get(key) if operand is None else operand.tolist()

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.kind})"


def read_nodes(file: OnnxFile, refusals: Refusals, *, supported: Collection[str]) -> list[OnnxNode]:
    """The nodes that can run. Past one that cannot, they are those whose shapes are known."""
    varying, refused = _varying(file, refusals, supported=supported)
    if not file.batch:
        refusals.check()
    reader = _Reader(file, varying)
    for number, proto in enumerate(file.nodes):
        if refusals:
            reader.stand_in(proto.input)
        if number in refused or (refusals and reader.lacking(proto)):
            continue
        with refusals.noting(_describe(proto)):
            reader.read(proto)
        limits.check(reader.total, 4 * limits.NETWORK_WEIGHTS, what="the number of its values")
    given = {*file.examples, *(node.output for node in reader.nodes)}
    if not refusals and (missing := [end.name for end in file.outputs if end.tensor not in given]):
        raise TwnccError(
            f"its output {missing[0]!r} is not the first output of a node that depends on an input"
        )
    return reader.nodes


class _Reader:
    """Runs nodes on the example, and keeps those that carry frames."""

    def __init__(self, file: OnnxFile, varying: set[str]) -> None:
        self.nodes: list[OnnxNode] = []
        self.total = 0
        self._file, self._varying = file, varying
        self._values = file.constants | file.examples
        self._steps: dict[str, Array | None] = {}

    def lacking(self, proto: onnx.NodeProto) -> list[str]:
        return [name for name in proto.input if name and name not in self._values]

    def stand_in(self, names: Iterable[str]) -> None:
        """Put zeros in place of frames that a refused node would have given."""
        for name in self._varying.intersection(names) - self._values.keys():
            if shape := self._inferred.get(name):
                self._values[name] = np.broadcast_to(np.float32(0), shape)

    @cached_property
    def _inferred(self) -> dict[str, tuple[int, ...]]:
        """The shapes that ONNX can tell without running, of tensors that begin with the batch."""
        file, shapes = self._file, {}
        try:
            graph = _attempt(onnx.shape_inference.infer_shapes, file.model).graph
        except TwnccError:
            return {}
        for tensor in (*graph.input, *graph.value_info, *graph.output):
            batch, *sizes = [size.dim_value for size in tensor.type.tensor_type.shape.dim] or [-1]
            shape = (file.batch, *sizes)
            if batch in (0, file.exported_batch) and 0 < prod(shape) <= limits.FRAME_VALUES:
                shapes[tensor.name] = shape
        return shapes

    def read(self, proto: onnx.NodeProto) -> None:
        for name in self.lacking(proto):
            raise TwnccError(f"its input {name!r} is not the first output of an earlier node")
        if proto.op_type == "Split":
            return self._split(proto)
        if not is_channels_last(proto):
            return self._run(proto)
        for standard in standard_nodes(proto, rank=self._values[proto.input[0]].ndim):
            if not self._varying.isdisjoint(standard.input):
                self._varying.update(standard.output)
            self._run(standard)

    def _split(self, proto: onnx.NodeProto) -> None:
        """A slice for each of its outputs that is read."""
        settings = {
            setting.name: helper.get_attribute_value(setting) for setting in proto.attribute
        }
        x, *given = (self._values[name] for name in proto.input if name)
        axis, count = settings.get("axis", 0), len(proto.output)
        size = _attempt(np.size, x, axis)
        sizes = np.ravel(given or settings.get("split", []))
        if len(sizes) and (len(sizes), sizes.sum()) != (count, size):
            raise TwnccError(f"it cannot cut {size} into {count} parts of {sizes.tolist()}")
        ends = np.cumsum([0, *sizes] if len(sizes) else [0, *[-(-size // count)] * count]).tolist()
        read = {*self._file.results, *(name for node in self._file.nodes for name in node.input)}
        for number, output in enumerate(proto.output):
            if output not in read:
                continue
            bounds = {"starts": [ends[number]], "ends": [ends[number + 1]], "axes": [axis]}
            part = helper.make_node("Slice", proto.input[:1], [output], f"{proto.name}_{number}")
            if self._file.opset < 10:
                part.attribute.extend(starmap(helper.make_attribute, bounds.items()))
            else:
                self._values |= {f"{output}\0{key}": np.array(bounds[key]) for key in bounds}
                part.input.extend(f"{output}\0{key}" for key in bounds)
            self._run(part)

    def _run(self, proto: onnx.NodeProto) -> None:
        kind, output = proto.op_type, proto.output[0]
        values, steps, varying = self._values, self._steps, self._varying
        operands = [values[name] if name else None for name in proto.input]
        place = _TARGET_SHAPES.get(kind, len(operands))
        if output in varying and place < len(operands) and proto.input[place]:
            operands[place] = _for_our_batch(values[proto.input[place]], self._file)
        attributes = {
            setting.name: helper.get_attribute_value(setting) for setting in proto.attribute
        }
        operation = _prepare(proto, attributes, operands, opset=self._file.opset)
        result = values[output] = _attempt(operation, operands)
        self.total += result.size
        if output in varying:
            step = steps.get(proto.input[1]) if len(operands) > 1 else None
            carriers = tuple(n for n, name in enumerate(proto.input) if name in varying)
            wiring = tuple(proto.input), output, tuple(operands), carriers
            made = result.shape, result.dtype, operation
            self.nodes.append(OnnxNode(proto.name, kind, attributes, *wiring, step, *made))
        elif operands:
            quantizer = kind in (*QUANTIZERS, "DequantizeLinear")
            steps[output] = operands[1] if quantizer else steps.get(proto.input[0])


def trace_nodes(nodes: Sequence[OnnxNode], batch: Tensors) -> Tensors:
    """Every tensor that depends on one `batch` of frames at each input."""
    values = dict(batch)
    for node in nodes:
        along = zip(node.inputs, node.operands, strict=True)
        with within(node):
            operands = [values.get(name, constant) for name, constant in along]
            values[node.output] = _attempt(node.operation, operands)
    return values


def whole_model(file: OnnxFile) -> Callable[[Tensors], Tensors] | None:
    """The file in ONNX Runtime, as it is, or None where the runtime will not take it."""

    def run(batch: Tensors) -> Tensors:
        fed = {**batch, **{name: batch[name].swapaxes(0, 1) for name in file.time_major}}
        names = [output.name for output in file.model.graph.output]
        return dict(zip(names, map(np.asarray, _attempt(session.run, names, fed)), strict=True))

    try:
        session = _open(file.model)
        run(file.examples)
    except Exception:  # The runtime's errors share no other base.
        return None
    return run


def _varying(
    file: OnnxFile, refusals: Refusals, *, supported: Collection[str]
) -> tuple[set[str], set[int]]:
    """The tensors that depend on the frames, and the numbers of the nodes that may not run."""
    varying, refused = set(file.examples), set()
    for number, proto in enumerate(file.nodes):
        kind = proto.op_type
        if carries := kind != "Shape" and not varying.isdisjoint(proto.input):
            varying.update(filter(None, proto.output))
        refused.add(number)
        with refusals.noting(_describe(proto)):
            if kind not in supported and (carries or kind not in _ON_CONSTANTS):
                raise unsupported("node", str(kind))
            domains = _QONNX_DOMAINS if kind in QUANTIZERS else ("", "ai.onnx")
            if not (proto.domain in domains or is_channels_last(proto)):
                raise unsupported(f"node from the domain {proto.domain!r}", kind)
            refused.remove(number)
    limits.check(len(varying), 4 * limits.LAYERS, what="the number of nodes that carry frames")
    return varying, refused


def _for_our_batch(target: Array, file: OnnxFile) -> Array:
    """An exporter writes a fixed batch into the target of every reshape."""
    fixed = target.ndim == 1 and target[:1].tolist() == [file.exported_batch]
    return np.array([file.batch, *target[1:]], target.dtype) if fixed else target


def _describe(proto: onnx.NodeProto) -> str:
    return f"node {proto.name!r} ({proto.op_type})"


def _prepare(
    proto: onnx.NodeProto,
    attributes: dict[str, Any],
    operands: Sequence[Array | None],
    *,
    opset: int,
) -> Operation:
    if proto.op_type not in QUANTIZERS:
        operation: Operation = _attempt(_session, proto, operands, opset)
        return operation
    _check_size(_attempt(np.broadcast_shapes, *(x.shape for x in operands if x is not None)))
    if proto.op_type == "BipolarQuant":
        return lambda operands: np.asarray(binary_quant(*operands), np.float32)
    settings = signed, narrow, mode = quantizer_settings(proto.op_type, attributes)
    if proto.op_type == "Trunc" and len(operands) == 5:
        return lambda operands: np.asarray(trunc_v1(*operands, mode), np.float32)
    if proto.op_type == "Trunc":
        return lambda x: np.asarray(trunc_v2(*x[:4], narrow, signed, *x[4:], mode), np.float32)
    return lambda operands: np.asarray(int_quant(*operands, *settings), np.float32)


def quantizer_settings(kind: str, attributes: dict[str, Any]) -> tuple[bool, bool, str]:
    """Whether a quantiser is signed, whether it is narrow, and its rounding mode."""
    narrow, mode = (0, b"FLOOR") if kind == "Trunc" else (1, b"ROUND")
    rounding = attributes.get("rounding_mode", mode).decode().upper()
    return bool(attributes.get("signed", 1)), bool(attributes.get("narrow", narrow)), rounding


def _session(proto: onnx.NodeProto, operands: Sequence[Array | None], opset: int) -> Operation:
    """A model of this one node. Its result's size is checked before it first runs."""
    if any(setting.HasField("sparse_tensor") for setting in proto.attribute):
        raise TwnccError("sparse constants are not supported")
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    node = helper.make_node(proto.op_type, names, ["y"])
    node.attribute.extend(
        setting for setting in proto.attribute if setting.name not in _FLOAT8_ATTRIBUTES
    )
    given = {
        name: operand for name, operand in zip(names, operands, strict=True) if operand is not None
    }
    types = {
        name: helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(operand.dtype), operand.shape
        )
        for name, operand in given.items()
    }
    small = {
        name: numpy_helper.from_array(operand)
        for name, operand in given.items()
        if operand.size <= 16
    }
    imports = [helper.make_opsetid("", opset)]
    schema = onnx.defs.get_schema(proto.op_type, opset)
    inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, small, None, imports)
    _check_size([size.dim_value for size in inferred["y"].tensor_type.shape.dim])
    inputs = [helper.make_value_info(name, kind) for name, kind in types.items()]
    graph = helper.make_graph([node], "node", inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model_gen_version(graph, opset_imports=imports)
    model.ir_version = max(model.ir_version, 4)
    session = _open(model)

    def run(operands: Sequence[Array | None]) -> Array:
        feed = {name: operand for name, operand in zip(names, operands, strict=True) if name}
        return np.asarray(session.run(None, feed)[0])

    return run


def _open(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # The runtime's fused integer kernels round otherwise than the nodes that they replace.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def _check_size(shape: Sequence[int]) -> None:
    limits.check(prod(shape), limits.MATRIX_ENTRIES, what="the number of values in its result")


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except TwnccError:
        raise
    except Exception as error:  # The runtime's errors share no other base.
        raise TwnccError(f"it cannot be run: {str(error).strip()}") from None
