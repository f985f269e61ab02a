"""Rewriting an ONNX graph's recurrent layers into one form: a node with one output, every step.

Only our reading sees the result. ONNX Runtime still runs the file as it is.
"""

from collections.abc import Iterator, Sequence
from typing import Any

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
    rewritten: list[NodeProto] = []
    for node in nodes:
        if node.op_type in CELL_KINDS:
            if read.intersection(node.output[2:]):
                refusals.note(f"node {node.name!r} (LSTM): its memory, Y_c, cannot be read")
            rewritten += rewriting.one_output(node)
        else:
            rewritten += rewriting.rolled(node) or [node]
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


class _Rewriting:
    def __init__(self, nodes: Sequence[NodeProto], constants: dict[str, Array]) -> None:
        self._constants = constants
        self._makers = {name: node for node in nodes for name in node.output}
        # For each state of an unrolled layer: the step, the node in its place, and the products.
        self._states: dict[str, tuple[int, NodeProto, str]] = {}

    def one_output(self, cell: NodeProto) -> Iterator[NodeProto]:
        every, last, memory = [*cell.output, "", ""][:3]
        every = every or f"{cell.name}\0steps"
        yield (plain := helper.make_node(cell.op_type, cell.input, [every], cell.name))
        plain.attribute.extend(cell.attribute)
        plain.domain = cell.domain
        yield self._gather(every, -1, last, name=f"{cell.name}_last")
        # That is refused. This only gives the later nodes a tensor of the right shape.
        yield self._gather(every, -1, memory, name=f"{cell.name}_memory")

    def rolled(self, node: NodeProto) -> list[NodeProto]:
        """PyTorch's dynamo exporter unrolls `nn.RNN`. This is a step of that, from an RNN node."""
        total = self._made(node, "Add") if node.op_type in ("Relu", "Tanh") else None
        share = total and self._made(self._made(total, "Squeeze", 1), "Slice")
        if not (total and share and (inputs := self._linear(share.input[0]))):
            return []
        bounds = [np.ravel(self._constants.get(name, ())).tolist() for name in share.input[1:4]]
        if total.input[0] in self._constants and bounds == [[0], [1], [0]]:
            # The first state is zero, so its product has been folded into this constant.
            start = np.zeros(inputs[1].shape[1:], inputs[1].dtype)
            cell = self._cell(node, *inputs, self._constants[total.input[0]] + start)
            nodes = [cell, self._gather(cell.output[0], 0, f"{cell.output[0]}\0", axis=1)]
            self._states[node.output[0]] = 0, cell, share.input[0]
            self._constants[cell.input[2]] = np.zeros((1, len(start), len(start)), start.dtype)
            return [*nodes, self._gather(nodes[1].output[0], [0], node.output[0])]
        before, matrix, _ = self._linear(total.input[0]) or ("", None, None)
        if before not in self._states or matrix is None:
            return []
        step, cell, products = self._states[before]
        if (products, bounds) != (share.input[0], [[step + 1], [step + 2], [0]]):
            return []
        self._states[node.output[0]] = step + 1, cell, products
        self._constants[cell.input[2]] = matrix.T[np.newaxis]
        return [self._gather(f"{cell.output[0]}\0", [step + 1], node.output[0])]

    def _cell(self, first: NodeProto, x: str, kernel: Array, bias: Array, own: Array) -> NodeProto:
        name, units = f"rnn_{first.output[0]}", kernel.shape[1]
        operands = [f"{name}\0{key}" for key in "WRB"]
        self._constants[operands[0]] = kernel.T[np.newaxis]
        self._constants[operands[2]] = np.append(bias, own.ravel()[:units])[np.newaxis]
        settings: dict[str, Any] = {"hidden_size": units, "activations": [first.op_type]}
        return helper.make_node("RNN", [x, *operands], [f"{name}\0steps"], name, **settings)

    def _linear(self, name: str) -> tuple[str, Array, Array] | None:
        """The tensor, matrix and bias, if `name` is a product with or without one."""
        total = self._makers.get(name)
        biased = total is not None and total.op_type == "Add" and total.input[-1] in self._constants
        product = self._made(total, "MatMul") if biased else total
        if not product or product.op_type != "MatMul":
            return None
        if (matrix := self._constants.get(product.input[-1])) is None or matrix.ndim != 2:
            return None
        bias = self._constants[total.input[-1]] if total and biased else 0
        return product.input[0], matrix, bias + np.zeros_like(matrix[0])

    def _made(self, node: NodeProto | None, kind: str, operand: int = 0) -> NodeProto | None:
        """The node that gives that operand of `node`, if it is of this `kind`."""
        names = node.input[operand : operand + 1] if node else ()
        return next((m for m in map(self._makers.get, names) if m and m.op_type == kind), None)

    def _gather(self, x: str, at: Any, y: str, *, axis: int = 0, name: str = "") -> NodeProto:
        self._constants[f"{y}\0at"] = np.array(at)
        return helper.make_node(
            "Gather", [x, f"{y}\0at"], [y], name or y.partition("\0")[0], axis=axis
        )
