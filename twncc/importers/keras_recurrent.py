"""Keras's GRU, LSTM and SimpleRNN."""

from collections.abc import Mapping
from typing import Any

from keras import layers

from twncc.errors import TwnccError
from twncc.importers.builder import GraphBuilder
from twncc.importers.keras_activations import keras_2_hard_sigmoid, name_of
from twncc.importers.recurrent import SourceCell
from twncc.importers.refusals import ONE_WAY
from twncc.importers.values import SourceValue
from twncc.ir.ops.recurrent import Gru, Lstm, Recurrent, Rnn
from twncc.train.layers import as_reals

CELLS: dict[Any, type[Recurrent]] = {layers.GRU: Gru, layers.LSTM: Lstm, layers.SimpleRNN: Rnn}
_REFUSED = {
    "go_backwards": ONE_WAY,
    "stateful": "it is stateful, and a frame starts from zeros. Give the weights to a copy with "
    "stateful=False and return_sequences=True, and import that with frames of many steps; "
    "`gen --stream` then keeps its state",
    "return_state": "it returns its state; leave out return_state",
    "time_major": "it is time_major; the batch must be the first axis",
}


def check_settings(settings: Mapping[str, Any]) -> None:
    for key, reason in _REFUSED.items():
        if settings.get(key):
            raise TwnccError(reason)


def convert(layer: Any, operands: list[Any], builder: GraphBuilder) -> SourceValue:
    """`operands` are the arguments of its call that are no flags."""
    check_settings(vars(layer))
    if len(operands) > 1:
        raise TwnccError("it is given a mask or an initial state; each frame must start from zeros")
    cell, settings = layer.cell, {"all_steps": bool(layer.return_sequences)}
    if type(layer) is layers.GRU:
        settings["reset_after"] = bool(cell.reset_after)
    biases = as_reals(cell.bias).reshape(-1, cell.kernel.shape[1]) if cell.use_bias else ()
    gate = getattr(cell, "recurrent_activation", None)
    source = SourceCell(
        CELLS[type(layer)],
        as_reals(cell.kernel),
        as_reals(cell.recurrent_kernel),
        *biases,
        activation=_name(cell.activation),  # type: ignore[misc]
        gate_activation=_name(gate) if gate else "sigmoid",
        settings=settings,
    )
    y = source.add(layer.name, operands[0], builder)
    return y if layer.return_sequences else y.reshape((-1,))


def wrapper_error(inner: str) -> TwnccError:
    return TwnccError(
        f"it holds a {inner}; it may hold Dense, BatchNormalization, Dropout, Flatten or an "
        "activation"
    )


def _name(function: Any) -> str:
    return "steep_hard_sigmoid" if function is keras_2_hard_sigmoid else name_of(function)
