"""ONNX's GRU, LSTM and RNN, and the nodes around them, where the batch is not the first axis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.importers.builder import GraphBuilder
from twncc.importers.functions import FUNCTIONS, SOFTMAXES
from twncc.importers.onnx_nodes import OnnxNode
from twncc.importers.recurrent import SourceCell
from twncc.importers.refusals import ONE_WAY
from twncc.importers.values import SourceValue, counted, is_counted
from twncc.ir.ops.recurrent import Gru, Lstm, Recurrent, Rnn

Other = TypeVar("Other")

# Each kind, and where its gates are among ONNX's.
_CELLS: dict[str, tuple[type[Recurrent], list[int]]] = {
    "GRU": (Gru, [0, 1, 2]),
    "LSTM": (Lstm, [0, 2, 3, 1]),
    "RNN": (Rnn, [0]),
}
_RESHAPES = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceSum")
_ON_ANY_AXES = (
    "Add", "Cast", "Clip", "Concat", "Div", "Dropout", "LeakyRelu", "MatMul", "Mul", "Neg", "Relu",
    "Sub", "Sum", *_REDUCTIONS, *FUNCTIONS, *SOFTMAXES,
)  # fmt: skip
_HARD_SIGMOIDS = {(0.2, 0.5): "steep_hard_sigmoid", (0.16667, 0.5): "hard_sigmoid"}


@dataclass(frozen=True, eq=False)
class Rearranged:
    """The result of `node`, whose values are those of `sources` in any arrangement.

    `places` has the tensor's whole shape, batch included. It counts through a batch of the first
    source, then through a batch of the next.
    """

    sources: tuple[SourceValue, ...]
    places: Ints
    node: OnnxNode


class StepReader:
    """Follows the tensors of a recurrent model until they have their batch first again.

    `convert` is the reader of other nodes. A model with no cell is left wholly to that.
    """

    def __init__(
        self,
        nodes: Sequence[OnnxNode],
        builder: GraphBuilder,
        convert: Callable[..., SourceValue],
        *,
        batch: int,
    ) -> None:
        self._builder, self._convert, self._batch = builder, convert, batch
        self._recurrent = any(node.kind in _CELLS for node in nodes)
        self._values: dict[Rearranged, SourceValue] = {}
        self._time_major: set[str] = set()

    def batch_first(self, traced: Mapping[str, Array]) -> dict[str, Array]:
        """A batch's tensors, with those that are checked as the builder has them."""
        turned = {name: self._turned(traced[name]) for name in self._time_major & traced.keys()}
        return {**traced, **turned}

    def moves(self, node: OnnxNode) -> bool:
        """Whether `node` may only pick or stack steps, or the states of several layers."""
        stacks = node.kind == "Concat" and node.attributes["axis"] in (0, -len(node.shape))
        picks = node.kind in (*_RESHAPES, "Gather", "Slice") and node.carriers == (0,)
        return self._recurrent and (picks or (stacks and len(node.carriers) == len(node.inputs)))

    def follow(self, node: OnnxNode, given: Sequence[Any]) -> SourceValue | Rearranged | None:
        """The result of `node`, or None if it reads and gives ordinary tensors."""
        x = given[0]
        if node.kind in _CELLS:
            cell = _cell(node)
            if isinstance(x, SourceValue) and self._batch == x.shape[0] == 1:
                x = Rearranged((x,), counted((1, *x.shape)), node)
            if not isinstance(x, Rearranged) or not self._is_time_major(x):
                raise TwnccError("its steps run along the batch axis; transpose its input")
            return self._mark(node, cell.add(node.name, self._steps(x), self._builder))
        if all(isinstance(x, Rearranged) for x in given):
            if self.moves(node):
                return self._moved(node, given)
            turned = all(self._is_time_major(x) and not self._find(x, x.places) for x in given)
            if turned and node.kind in _ON_ANY_AXES:
                own, steps = _with_batch_first(node), list(map(self._steps, given))
                return self._mark(node, self._convert(own, steps, self._builder, last=own))
        elif self._recurrent and node.kind in _RESHAPES and isinstance(x, SourceValue):
            usual = range(len(x.shape) + 1)
            order = list(
                node.attributes.get("perm", usual[:: -1 if node.kind == "Transpose" else 1])
            )
            if order[0] or node.shape[:1] != (self._batch,):
                # The host may have to transpose the input, so a frame's axes are moved as ever.
                x = x.transpose([axis - 1 for axis in order if axis])
                places = np.moveaxis(counted((self._batch, *x.shape)), 0, order.index(0))
                return Rearranged((x,), places.reshape(node.shape), node)
        return None

    def value(self, x: Rearranged | Other) -> SourceValue | Other:
        """`x` for a node that wants the batch first."""
        if not isinstance(x, Rearranged):
            return x
        if x not in self._values:
            self._values[x] = y = self._frames(x, x.places)
            self._builder.mark(x.node.name, x.node.kind, x.node.output, y)
        return self._values[x]

    def output(self, x: Rearranged | Other) -> SourceValue | Other:
        if isinstance(x, Rearranged) and self._is_time_major(x) and not self._find(x, x.places):
            y = self._steps(x)
            if x.node.output not in self._time_major:
                self._mark(x.node, y)
            return y
        return self.value(x)

    def output_axis(self, name: str, axis: int | None) -> int | None:
        """Where that axis of the output is, once it has its batch first."""
        return _swapped(axis) if axis is not None and name in self._time_major else axis

    def _mark(self, node: OnnxNode, y: SourceValue) -> SourceValue | Rearranged:
        self._builder.mark(node.name, node.kind, node.output, y)
        if len(node.shape) < 3:  # A reduction has taken the steps away.
            return y
        self._time_major.add(node.output)
        places = counted((self._batch, *y.shape)).swapaxes(0, 1)
        return Rearranged((y,), places.reshape(node.shape), node)

    def _moved(self, node: OnnxNode, given: Sequence[Rearranged]) -> Rearranged:
        starts: dict[tuple[SourceValue, ...], int] = {}
        operands = list(node.operands)
        for index, x in enumerate(given):
            values = sum(source.cells.size for group in starts for source in group)
            start = starts.setdefault(x.sources, self._batch * values)
            operands[index] = (x.places + start).astype(node.dtype)
        sources = tuple(source for group in starts for source in group)
        return Rearranged(sources, node.operation(operands).astype(np.int64), node)

    def _turned(self, x: Any) -> Any:
        return x.reshape(len(x), self._batch, -1).swapaxes(0, 1)

    def _is_time_major(self, x: Rearranged) -> bool:
        shaped = x.places.ndim > 2 and x.places.shape[-2] == self._batch
        return shaped and self._find(x, self._turned(x.places)) is not None

    def _steps(self, x: Rearranged) -> SourceValue:
        return self._frames(x, self._turned(x.places))

    def _frames(self, x: Rearranged, places: Ints) -> SourceValue:
        if not (found := self._find(x, places)):
            raise TwnccError(
                f"it reads the result of {x.node}, which is not one layer's with the batch first"
            )
        return _picked(x.node.name, *found, self._builder)

    def _find(self, x: Rearranged, places: Ints) -> tuple[SourceValue, Ints] | None:
        """A source and places in one of its frames, if `places` has just those for each frame."""
        if places.ndim < 2 or len(places) != self._batch:
            return None
        for source in x.sources:
            size = source.cells.size
            own = places.reshape(self._batch, -1) - size * np.c_[: self._batch]
            if (own == own[0]).all() and own.min() >= 0 and own.max() < size:
                return source, own[0].reshape(places.shape[1:])
            places = places - size * self._batch
        return None


def _swapped(axis: int) -> int:
    return (1, 0, 2)[axis]


def _with_batch_first(node: OnnxNode) -> OnnxNode:
    """The same node for operands of batch, steps and features."""
    settings, operands, shape = dict(node.attributes), node.operands, node.shape
    if "axis" in settings:
        settings["axis"] = _swapped(settings["axis"])
    if node.kind in _REDUCTIONS:
        settings["axes"] = list(map(_swapped, node.setting("axes", 1) or range(3)))
        operands = operands[:1]
    if len(shape) == 3:
        shape = shape[1], shape[0], shape[2]
    elif node.kind not in _REDUCTIONS or settings["axes"] != [1]:
        raise TwnccError("it leaves the batch second; transpose its input")
    return replace(node, attributes=settings, operands=operands, shape=shape)


def _picked(name: str, x: SourceValue, places: Ints, builder: GraphBuilder) -> SourceValue:
    if places.size < x.cells.size:
        indices = np.unravel_index(places, x.shape)
        kept = [slice(int(index.min()), int(index.max()) + 1) for index in indices]
        x = builder.crop(name, x, kept)
        within = tuple(index - part.start for index, part in zip(indices, kept, strict=True))
        places = np.ravel_multi_index(within, x.shape)
    if is_counted(places) and places.size == x.cells.size:
        return x.reshape(places.shape)
    if not (x.layout.shape and is_counted(np.sort(places, axis=None))):
        raise TwnccError("the moves around a recurrent node repeat, skip or mix up its steps")
    return replace(x, cells=x.cells.ravel()[places])


def _cell(node: OnnxNode) -> SourceCell:
    (kind, gates), settings = _CELLS[node.kind], node.attributes
    if settings.get("direction", b"forward") != b"forward":
        raise TwnccError(ONE_WAY)
    if node.carriers != (0,) or any(np.any(node.constant(n)) for n in (5, 6)):
        raise TwnccError(
            "its weights must be constants, and its initial state zeros; to carry a state on, let "
            "the model return every step and take no state, and use `gen --stream`"
        )
    lengths = node.constant(4)
    if lengths is not None and (lengths != node.shape[0]).any():
        raise TwnccError("its sequence_lens must be the whole frame")
    if "clip" in settings or settings.get("input_forget") or np.any(node.constant(7)):
        raise TwnccError("clip, input_forget and peepholes are not supported")

    def ordered(array: Any) -> Reals:
        """From a row for each gate and unit, to such columns in our order of gates."""
        by_gate = array.reshape(kind.gates, node.shape[-1], -1)[gates]
        return np.asarray(by_gate.reshape(-1, by_gate.shape[-1]).T)

    biases = node.constant(3)
    halves = np.zeros((2, kind.gates * node.shape[-1])) if biases is None else biases.reshape(2, -1)
    *gate, activation = _activations(node)
    if kind is Lstm and gate.pop() != activation:
        raise TwnccError("its last two activations must be the same")
    own = {"reset_after": bool(settings.get("linear_before_reset"))} if kind is Gru else {}
    return SourceCell(
        kind,
        ordered(node.constant(1)),
        ordered(node.constant(2)),
        ordered(halves[0])[0],
        ordered(halves[1])[0],
        activation,
        gate[0] if gate else "sigmoid",
        {"all_steps": True, **own},
    )


def _activations(node: OnnxNode) -> list[str]:
    usual = {"GRU": [b"Sigmoid", b"Tanh"], "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"], "RNN": [b"Tanh"]}
    listed = node.attributes.get("activations", usual[node.kind])[: len(usual[node.kind])]
    alphas, betas = (
        iter(node.attributes.get(f"activation_{key}", ())) for key in ("alpha", "beta")
    )
    names = []
    for name in (text.decode(errors="replace").lower() for text in listed):
        if name == "hardsigmoid":
            slope = round(next(alphas, 0.2), 5), round(next(betas, 0.5), 5)
            name = _HARD_SIGMOIDS.get(slope, f"{name}{slope}")
        names.append(name)
    return names
