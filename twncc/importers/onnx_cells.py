"""Rewriting an ONNX graph's recurrent layers into one form: a node with one output, every step.

Only our reading sees the result. ONNX Runtime still runs the file as it is.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper

from twncc.datasets.split import Array
from twncc.importers.refusals import Refusals

CELL_KINDS = ("GRU", "LSTM", "RNN")
_KEEP_AXES = ("Add", "Cast", "Div", "Identity", "MatMul", "Mul", "Relu", "Sigmoid", "Sub", "Tanh")


def plain_cells(
    nodes: Sequence[NodeProto], constants: dict[str, Array], outputs: set[str], refusals: Refusals
) -> list[NodeProto]:
    """The nodes that then lead to `outputs`. New operands are added to `constants`."""
    rewriting = _Rewriting(nodes, constants)
    read = {*outputs, *(name for node in nodes for name in node.input if name)}
    rolled, rewritten = rewriting.rolled(), list[NodeProto]()
    for node in nodes:
        if node.op_type in CELL_KINDS:
            if read.intersection(node.output[2:]):
                refusals.note(
                    f"node {node.name!r} (LSTM): its memory, Y_c, cannot be read; in PyTorch, "
                    "write `out, (h, c) = self.lstm(x)` in a module that uses only `out` or `h`"
                )
            rewritten += rewriting.one_output(node)
        else:
            rewritten += rolled.get("".join(node.output), [node])
    kept, wanted = [], set(outputs)
    for node in reversed(rewritten):
        if not wanted.isdisjoint(filter(None, node.output)):
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]


def is_time_major(nodes: Sequence[NodeProto], input: str) -> bool:
    """Whether `input` reaches a cell with its axes as they are: steps, batch and features."""
    reached = {input}
    for node in nodes:
        if node.op_type in CELL_KINDS and reached.intersection(node.input[:1]):
            return True
        if node.op_type in _KEEP_AXES and reached.intersection(node.input):
            reached.update(node.output)
    return False


class _Linear(NamedTuple):
    x: str
    matrix: Array
    bias: Array


class _Rewriting:
    def __init__(self, nodes: Sequence[NodeProto], constants: dict[str, Array]) -> None:
        self._nodes, self._constants = nodes, constants
        self._makers = {name: node for node in nodes for name in node.output}

    def one_output(self, cell: NodeProto) -> Iterator[NodeProto]:
        every, last, memory = [*cell.output, "", ""][:3]
        every = every or f"{cell.name}\0steps"
        plain = helper.make_node(cell.op_type, cell.input, [every], cell.name, domain=cell.domain)
        plain.attribute.extend(cell.attribute)
        yield plain
        yield self._gather(f"{cell.name}_last", every, -1, last)
        # Reading the memory is refused. This only gives the later nodes a tensor of its shape.
        yield self._gather(f"{cell.name}_memory", every, -1, memory)

    def rolled(self) -> dict[str, list[NodeProto]]:
        """PyTorch's dynamo exporter unrolls `nn.RNN`. These nodes replace each step's activation.

        The weights are those of the second step. The check against the whole file holds the rest.
        """
        layers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self._nodes:
            total = self._maker(node, "Add") if node.op_type in ("Relu", "Tanh") else None
            if share := self._maker(self._maker(total, "Squeeze", 1), "Slice"):
                steps = layers[share.input[0]]
                bounds = [np.ravel(self._constants.get(n, ())).tolist() for n in share.input[1:4]]
                steps += [node] * (bounds == [[len(steps)], [len(steps) + 1], [0]])
        replacements = {}
        for shares, steps in layers.items():
            if len(steps) < 2:
                continue
            first = self._linear(shares)
            second = self._linear(self._makers[steps[1].input[0]].input[0])
            if first and second and second.x == steps[0].output[0]:
                cell = self._cell(steps[0], first, second)
                every = f"{cell.output[0]}\0"
                for number, (state,) in enumerate(step.output for step in steps):
                    replacements[state] = [self._gather(state, every, [number], state)]
                squeeze = self._gather(cell.name, cell.output[0], 0, every, axis=1)
                replacements[steps[0].output[0]][:0] = cell, squeeze
        return replacements

    def _cell(self, step: NodeProto, input: _Linear, state: _Linear) -> NodeProto:
        name = f"rnn_{step.output[0]}"
        arrays = input.matrix.T, state.matrix.T, np.append(input.bias, state.bias)
        operands = {f"{name}\0{n}": array[np.newaxis] for n, array in enumerate(arrays)}
        self._constants |= operands
        settings: dict[str, Any] = {"hidden_size": len(state.matrix), "activations": [step.op_type]}
        return helper.make_node("RNN", [input.x, *operands], [f"{name}\0steps"], name, **settings)

    def _linear(self, name: str) -> _Linear | None:
        """If `name` is a product with a matrix, with or without a bias."""
        product, bias = self._makers.get(name), None
        if product and product.op_type == "Add":
            bias = self._constants.get(product.input[-1])
            product = self._maker(product, "MatMul")
        if not product or product.op_type != "MatMul":
            return None
        # The exporter leaves the transpose of a large matrix to the runtime.
        transpose = self._maker(product, "Transpose", 1)
        matrix = self._constants.get(transpose.input[0] if transpose else product.input[-1])
        if matrix is None or matrix.ndim != 2:
            return None
        matrix = matrix.T if transpose else matrix
        return _Linear(product.input[0], matrix, np.zeros_like(matrix[0]) if bias is None else bias)

    def _maker(self, node: NodeProto | None, kind: str, operand: int = 0) -> NodeProto | None:
        """The node that gives that operand of `node`, if it is of this `kind`."""
        names = node.input[operand : operand + 1] if node else ()
        return next((m for m in map(self._makers.get, names) if m and m.op_type == kind), None)

    def _gather(self, name: str, x: str, at: Any, y: str, *, axis: int = 0) -> NodeProto:
        self._constants[f"{y}\0at"] = np.array(at)
        return helper.make_node("Gather", [x, f"{y}\0at"], [y], name, axis=axis)
