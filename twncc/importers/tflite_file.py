"""A TFLite file, read and run by LiteRT: its tensors, and its operators with constants folded."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from math import prod
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from twncc import limits
from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.fixed import Interval, Reals
from twncc.importers.open_shape import Declared, FrameSize
from twncc.importers.refusals import Refusals, unsupported
from twncc.importers.tflite_loop import WhileLoop


def names_of(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


_KINDS, _TYPES = names_of(schema.BuiltinOperator), names_of(schema.TensorType)
_FRAME_TYPES = ("FLOAT32", "INT8", "UINT8")
# These work out shapes and unpack weights.
_ON_CONSTANTS = ("DENSIFY", "FLOOR_MOD", "GATHER", "PACK", "REDUCE_PROD", "SHAPE")


@dataclass(frozen=True, eq=False)
class TfliteTensor:
    """`example` is a constant's value, or what a frame of zeros gives. Its batch is 1."""

    index: int
    example: Array
    varies: bool
    scale: Reals
    """One, or one for each filter. It is 1 for floats."""
    zero: int

    @property
    def quantized(self) -> bool:
        return self.example.dtype.kind != "f"

    @property
    def batched(self) -> bool:
        """The converter may also put a frame's positions on the first axis."""
        return self.example.ndim > 1 and len(self.example) == 1

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one frame."""
        return self.example.shape[self.batched :] or (1,)

    @property
    def levels(self) -> Interval:
        """Its integers, less the zero point."""
        whole = np.iinfo(self.example.dtype)
        return Interval(whole.min - self.zero, whole.max - self.zero)

    @property
    def values(self) -> Reals:
        """A constant's values, less the zero point."""
        if self.varies:
            raise TwnccError("only its first operand may depend on the frames")
        return np.asarray(self.example.astype(float) - self.zero)


@dataclass(frozen=True, eq=False)
class Operator:
    """One that depends on the frames. `number` is its place in the file, from 0."""

    number: int
    kind: str
    options: Any
    inputs: tuple[TfliteTensor, ...]
    output: TfliteTensor
    file: "TfliteFile"
    blocks: tuple[tuple[int, int], ...] = field(default=(), kw_only=True)
    """Each axis's dilation and leading padding, from a SPACE_TO_BATCH_ND before a convolution."""
    earlier_outputs: tuple[TfliteTensor, ...] = field(default=(), kw_only=True)
    """Each result of an entry in the file is an operator of its own. These are those before it."""

    @property
    def name(self) -> str:
        return f"{self.kind.lower()}_{self.number}"

    def __str__(self) -> str:
        return _place(self.number, self.kind)


class TfliteFile:
    """The first subgraph of a file. Only operators of the `supported` kinds are ever run.

    `loops` has each WHILE under its operator's number.
    """

    def __init__(
        self, content: bytes, size: FrameSize, refusals: Refusals, *, supported: Collection[str]
    ) -> None:
        if not schema.Model.ModelBufferHasIdentifier(content, 0):
            raise TwnccError("it is no TFLite model")
        self._model = schema.ModelT.InitFromPackedBuf(content, 0)
        graph = self._graph = self._model.subgraphs[0]
        limits.check(len(graph.operators), 4 * limits.LAYERS, what="the number of operators")
        for buffer in self._model.buffers:
            if buffer.offset > 1:  # Weights may lie behind the FlatBuffer.
                buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
        refusals.note_ends(len(_listed(graph.inputs)), len(_listed(graph.outputs)))
        self.loops: dict[int, WhileLoop] = {}
        self._varying = self._follow_frames(refusals, supported)
        refusals.check()
        self.dynamic_range = self._dequantize_weights()
        inputs = [graph.tensors[n] for n in graph.inputs]
        shapes = [(1, *shape) for shape in size.fixed(list(map(_declared, inputs)))]
        tensors = (tensor for part in self._model.subgraphs for tensor in _listed(part.tensors))
        values = sum(abs(prod(map(int, _listed(tensor.shape)))) for tensor in tensors)
        limits.check(values, limits.FRAME_VALUES, what="the number of values in its tensors")
        self._interpreter = self._open(graph, shapes)
        along = zip(shapes, inputs, strict=True)
        self._invoke(self._interpreter, [np.zeros(s, _TYPES[x.type].lower()) for s, x in along])

    @cached_property
    def inputs(self) -> list[TfliteTensor]:
        return list(map(self._tensor, self._graph.inputs))

    @cached_property
    def outputs(self) -> list[TfliteTensor]:
        return list(map(self._tensor, self._graph.outputs))

    def name_of(self, tensor: TfliteTensor) -> str:
        """Of a port. The converter keeps the model's own name only in a signature."""
        names = (
            port.name
            for signature in _listed(self._model.signatureDefs)
            for port in (*_listed(signature.inputs), *_listed(signature.outputs))
            if (signature.subgraphIndex, port.tensorIndex) == (0, tensor.index)
        )
        name = next(names, None) or self._graph.tensors[tensor.index].name or b""
        return str(name.decode(errors="replace"))

    @cached_property
    def operators(self) -> list[Operator]:
        """Those that lead to an output."""
        found, wanted = [], set(self._graph.outputs)
        for number, entry in reversed(list(enumerate(self._graph.operators))):
            for place in np.flatnonzero(np.isin(entry.outputs, [*wanted & self._varying]))[::-1]:
                wanted.update(entry.inputs)
                inputs = tuple(self._tensor(index) for index in entry.inputs if index >= 0)
                *earlier, output = map(self._tensor, entry.outputs[: place + 1])
                fields = number, self._kind(entry), entry.builtinOptions, inputs, output, self
                found.append(Operator(*fields, earlier_outputs=tuple(earlier)))
        return found[::-1]

    def trace(self, inputs: Sequence[Array], tensors: Iterable[TfliteTensor]) -> list[Array]:
        """What each of `tensors` holds for the frames of each of the `inputs`."""
        columns: list[tuple[TfliteTensor, list[Array]]] = [(tensor, []) for tensor in tensors]
        for frames in zip(*inputs, strict=True):
            self._invoke(self._interpreter, [frame[np.newaxis] for frame in frames])
            for tensor, rows in columns:
                rows.append(self._interpreter.get_tensor(tensor.index).reshape(tensor.shape))
        return [np.stack(rows) for _, rows in columns]

    def run_alone(self, operator: Operator, x: Array) -> Array:
        """What an element-wise `operator` gives for `x`, of any shape, as its first operand."""
        graph, entry = copy(self._graph), self._graph.operators[operator.number]
        graph.operators, graph.inputs, graph.outputs = [entry], entry.inputs[:1], entry.outputs
        interpreter = self._open(graph, [x.shape])
        self._invoke(interpreter, [x])
        return np.asarray(interpreter.get_tensor(entry.outputs[0]))

    def _kind(self, entry: Any) -> str:
        code = self._model.operatorCodes[entry.opcodeIndex]
        if code.customCode:
            return f"custom {code.customCode.decode(errors='replace')!r}"
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        return _KINDS.get(number, f"code {number}")

    def _follow_frames(self, refusals: Refusals, supported: Collection[str]) -> set[int]:
        """The tensors that depend on the frames' values."""
        varying = set(self._graph.inputs)
        for number, entry in enumerate(self._graph.operators):
            kind, operands = self._kind(entry), varying.intersection(_listed(entry.inputs))
            if carries := kind != "SHAPE" and bool(operands):
                varying.update(_listed(entry.outputs))
            with refusals.noting(_place(number, kind)):
                if kind not in supported and (carries or kind not in _ON_CONSTANTS):
                    raise unsupported("operator", kind)
                if kind == "WHILE":
                    self.loops[number] = WhileLoop.read(self._model, entry, self._kind)
                for name in {_TYPES[self._graph.tensors[n].type] for n in operands}:
                    if name not in _FRAME_TYPES:
                        raise TwnccError(f"it takes {name}, not one of {', '.join(_FRAME_TYPES)}")
        return varying

    def _dequantize_weights(self) -> bool:
        """Make floats of the integer weights of operators on floats, and say if there were any."""
        tensors, buffers, found = self._graph.tensors, self._model.buffers, False
        for entry in self._graph.operators:
            if self._kind(entry) not in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
                continue
            frames, weights = (tensors[n] for n in entry.inputs[:2])
            if _TYPES[frames.type] == "FLOAT32" and _TYPES[weights.type] in ("INT8", "UINT8"):
                grid, found = weights.quantization, True
                # Old converters wrote these signed bytes under either type.
                whole = buffers[weights.buffer].data.view(np.int8).reshape(weights.shape)
                reals = np.moveaxis(whole, grid.quantizedDimension, -1) * grid.scale
                data = np.moveaxis(reals, -1, grid.quantizedDimension).astype("<f4").ravel()
                weights.type, weights.quantization, weights.buffer = frames.type, None, len(buffers)
                buffers.append(schema.BufferT(data=data.view(np.uint8)))
        return found

    def _tensor(self, index: int) -> TfliteTensor:
        example, grid = self._interpreter.get_tensor(index), self._graph.tensors[index].quantization
        scale, zero = np.ones(1), 0
        if example.dtype.kind != "f" and grid is not None and len(_listed(grid.scale)):
            scale, zero = grid.scale.astype(float), int(grid.zeroPoint[0])
        if not (np.isfinite(scale).all() and scale.min() > 0):
            raise TwnccError(f"tensor {index} has a scale of {scale.min():g}; it must be above 0")
        return TfliteTensor(int(index), example, index in self._varying, scale, zero)

    def _open(self, graph: Any, shapes: Sequence[tuple[int, ...]]) -> Any:
        """The interpreter gets the model written afresh, so no offset in it can be damaged."""
        model, builder = copy(self._model), flatbuffers.Builder()
        model.subgraphs = [graph, *model.subgraphs[1:]] if self.loops else [graph]
        model.signatureDefs = model.metadata = None
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        floats = all(_TYPES[graph.tensors[n].type] == "FLOAT32" for n in self._varying)
        interpreter = Interpreter(
            model_content=bytes(builder.Output()),
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            if floats
            else OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
        for index, shape in zip(graph.inputs, shapes, strict=True):
            interpreter.resize_tensor_input(index, shape)
        return interpreter

    @staticmethod
    def _invoke(interpreter: Any, inputs: Sequence[Array]) -> None:
        try:
            interpreter.allocate_tensors()
            interpreter.reset_all_variables()  # A fused recurrent operator keeps its state.
            for input, x in zip(interpreter.get_input_details(), inputs, strict=True):
                interpreter.set_tensor(input["index"], x)
            interpreter.invoke()
        except (RuntimeError, ValueError) as error:
            raise TwnccError(f"TFLite cannot run it: {' '.join(str(error).split())}") from None


def _declared(input: Any) -> Declared:
    sizes = zip_longest(input.shape.tolist(), _listed(input.shapeSignature), fillvalue=1)
    return [size if signature > 0 else None for size, signature in sizes][1:]


def _place(number: int, kind: str) -> str:
    return f"operator {number} ({kind})"


def _listed(vector: Any) -> Any:
    """A FlatBuffer may leave an empty vector out."""
    return () if vector is None else vector
