"""A WHILE operator of a TFLite file. It is run only if it is seen to count through some steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from twncc import limits
from twncc.errors import TwnccError
from twncc.fixed import Reals

NO_CELL = (
    "it is not the loop of a float GRU, LSTM or SimpleRNN with Keras's usual settings; "
    "import the Keras model itself, or convert it with reset_after=True and no quantisation"
)
_IN_A_STEP = {
    "ADD", "CONCATENATION", "EXPAND_DIMS", "FULLY_CONNECTED", "GATHER", "LESS", "LOGICAL_AND",
    "LOGISTIC", "MUL", "RELU", "RESHAPE", "SLICE", "SPLIT", "STRIDED_SLICE", "SUB", "TANH",
}  # fmt: skip
_TYPES = {schema.TensorType.FLOAT32: "<f4", schema.TensorType.INT32: "<i4"}


class LoopOperator(NamedTuple):
    kind: str
    inputs: list[int]
    outputs: list[int]
    rectifies: bool


@dataclass(frozen=True, eq=False)
class WhileLoop:
    """The operators of a `body` that runs so many `steps`, and its `constants` by tensor."""

    steps: int
    body: list[LoopOperator]
    constants: dict[int, Reals]

    @staticmethod
    def read(model: Any, entry: Any, kind_of: Callable[[Any], str]) -> "WhileLoop":
        options = entry.builtinOptions
        test, body = (
            model.subgraphs[n] for n in (options.condSubgraphIndex, options.bodySubgraphIndex)
        )
        tests, steps = (_operators(graph, kind_of) for graph in (test, body))
        ends, constants = _constants(model, test), _constants(model, body)
        starts = _constants(model, model.subgraphs[0])
        if {step.kind for step in tests} - {"LESS", "LOGICAL_AND"}:
            raise TwnccError(NO_CELL)
        sums = {step.outputs[0]: step.inputs for step in steps if step.kind == "ADD"}
        made = {step.outputs[0]: step for step in tests}
        last = made.get(test.outputs[0])
        # Keras counts twice over, and ends the loop with the first count that reaches its end.
        while last and last.kind == "LOGICAL_AND":
            last = made.pop(last.inputs[0], None)
        if last and last.inputs[0] in test.inputs and last.inputs[1] in ends:
            place = test.inputs.tolist().index(last.inputs[0])
            counter, one = sums.get(body.outputs[place], (None, -1))
            counts = counter == body.inputs[place] and np.array_equal(constants.get(one, 0), 1)
            if counts and np.array_equal(starts.get(entry.inputs[place], 1), 0):
                count = int(ends[last.inputs[1]].max())
                limits.check(count, limits.FRAME_POSITIONS, what="the number of its steps")
                return WhileLoop(count, steps, constants)
        raise TwnccError(NO_CELL)


def _operators(graph: Any, kind_of: Callable[[Any], str]) -> list[LoopOperator]:
    found = []
    for entry in graph.operators:
        if kind_of(entry) not in _IN_A_STEP:
            raise TwnccError(NO_CELL)
        activation = getattr(entry.builtinOptions, "fusedActivationFunction", None)
        rectifies = activation == schema.ActivationFunctionType.RELU
        found.append(
            LoopOperator(kind_of(entry), entry.inputs.tolist(), entry.outputs.tolist(), rectifies)
        )
        if (
            kind_of(entry) == "FULLY_CONNECTED"
            and graph.tensors[entry.inputs[1]].type not in _TYPES
        ):
            raise TwnccError(NO_CELL)
    return found


def _constants(model: Any, graph: Any) -> dict[int, Reals]:
    found = {}
    for index, tensor in enumerate(graph.tensors):
        data = model.buffers[tensor.buffer].data
        if data is not None and data.size and tensor.type in _TYPES:
            shape = () if tensor.shape is None else tensor.shape
            found[index] = data.view(_TYPES[tensor.type]).astype(float).reshape(shape)
    return found
