"""TFLite's recurrent layers in floats: the fused operators, and the loop of a Keras layer."""

from collections import Counter
from collections.abc import Sequence
from math import inf

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType

from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.builder import GraphBuilder
from twncc.importers.recurrent import SourceCell
from twncc.importers.tflite_file import Operator, names_of
from twncc.importers.tflite_loop import NO_CELL
from twncc.importers.tflite_operators import Reader
from twncc.importers.values import SourceValue
from twncc.ir.ops.recurrent import Gru, Lstm, Recurrent, Rnn

_ACTIVATIONS = {**names_of(ActivationFunctionType), ActivationFunctionType.NONE: "LINEAR"}
# What each kind's step has of LOGISTIC, and of its activation.
_CURVES: dict[tuple[int, int], type[Recurrent]] = {(2, 1): Gru, (3, 2): Lstm, (0, 1): Rnn}


def _fused(operator: Operator, given: Sequence[SourceValue], builder: GraphBuilder) -> SourceValue:
    options, (x, *tensors) = operator.options, operator.inputs
    is_lstm = operator.kind.endswith("LSTM")
    gates, ranks = (4, [2] * 8 + [1] * 4 + [2] * 2) if is_lstm else (1, [2, 2, 1, 2])
    if any(tensor.quantized for tensor in operator.inputs):
        raise TwnccError("it is supported only for floats; import the float model")
    if [tensor.example.ndim for tensor in tensors] != ranks:
        raise TwnccError("peepholes, projections, coupled gates and layer norms are not supported")
    if x.example.shape[int(options.timeMajor)] != 1:
        raise TwnccError("its steps run along the batch axis; the input's first axis is the batch")
    kernel, recurrent, bias = (
        np.concatenate([tensor.values for tensor in tensors[start : start + gates]]).T
        for start in range(0, 3 * gates, gates)
    )
    limit = {"memory_limit": options.cellClip or inf} if is_lstm else {}
    activation = _ACTIVATIONS[options.fusedActivationFunction].lower()
    settings = {"all_steps": True, **limit}
    kind = Lstm if is_lstm else Rnn
    cell = SourceCell(kind, kernel, recurrent, bias, activation=activation, settings=settings)
    return cell.add(operator.name, given[0].reshape((-1, len(kernel))), builder)


def _looped(operator: Operator, given: Sequence[SourceValue], builder: GraphBuilder) -> SourceValue:
    """Keras's order of gates is taken for granted. The check against TFLite then holds us to it."""
    loop = operator.file.loops[operator.number]
    kinds = Counter(step.kind for step in loop.body)
    kinds["RELU"] += sum(step.rectifies for step in loop.body)
    kind = _CURVES.get((kinds["LOGISTIC"], kinds["TANH"] or kinds["RELU"]))
    # With the two matrices, the biases that are added to their products.
    gathered = {step.outputs[0] for step in loop.body if step.kind == "GATHER"}
    kernels: list[list[Reals]] = [[], []]
    biases: list[Reals | float] = [0.0, 0.0]
    sides: dict[int, int] = {}
    for step in loop.body:
        constants = [loop.constants[n] for n in step.inputs if n in loop.constants]
        if step.kind == "FULLY_CONNECTED" and step.inputs[1] in loop.constants:
            side = sides[step.outputs[0]] = int(step.inputs[0] not in gathered)
            kernels[side].append(constants.pop(0).T)
        elif step.kind == "ADD" and (known := [sides[n] for n in step.inputs if n in sides]):
            side = sides[step.outputs[0]] = min(known)
        else:
            continue
        biases[side] += sum(constants)
    if not kind or len(given) > 1 or list(map(len, kernels)) != [1, 1]:
        raise TwnccError(NO_CELL)
    (kernel,), (recurrent,) = kernels
    x, units = given[0], len(recurrent)
    starts = [tensor.example for tensor in operator.inputs if not tensor.varies]
    steps = operator.output.example.size // units
    shaped = x.cells.size == loop.steps * len(kernel) and steps in (1, loop.steps)
    if not shaped or recurrent.shape[1] != kind.gates * units or any(map(np.any, starts)):
        raise TwnccError(NO_CELL)
    activation, settings = "tanh" if kinds["TANH"] else "relu", {"all_steps": steps > 1}
    cell = SourceCell(kind, kernel, recurrent, biases[0], biases[1], activation, settings=settings)
    return cell.add(operator.name, x.reshape((loop.steps, -1)), builder)


OPERATORS: dict[str, Reader] = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _fused,
    "UNIDIRECTIONAL_SEQUENCE_RNN": _fused,
    "WHILE": _looped,
}
