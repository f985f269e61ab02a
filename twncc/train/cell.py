"""A recurrent cell as a Keras layer."""

from functools import partial
from typing import Any

import numpy as np
from keras import ops

from twncc.ir.cell import Arithmetic, CellActivation
from twncc.ir.ops import Recurrent, Weighted
from twncc.ir.tensor import Tensor
from twncc.train.twin import Product

_CURVES = {
    "tanh": ops.tanh,
    "relu": ops.relu,
    "linear": lambda x: x,
    "sigmoid": ops.sigmoid,
    "hard_sigmoid": ops.hard_sigmoid,
    "steep_hard_sigmoid": lambda x: ops.clip(x / 5 + 0.5, 0.0, 1.0),
}


def product_of(layer: Weighted, **options: Any) -> Product:
    if isinstance(layer, Recurrent):
        return CellProduct(layer, **options)
    return Product(layer, **options)


class CellProduct(Product):
    """No batch-norm can follow the matrix within the loop, so each column learns its own gain."""

    layer: Recurrent

    def __init__(self, layer: Recurrent, **options: Any) -> None:
        super().__init__(layer, **options)
        self.gains = self.add_weight(layer.weights.shape[1:], "ones", name="gains")

    def call(self, x: Any, *others: Any) -> Any:
        layer, tensor = self.layer, Tensor(tuple(x.shape[1:]))
        math = _KerasArithmetic(layer.activation, layer.gate_activation)
        project, bias = partial(layer.project, self._multiplying()), np.float32(layer.bias)

        def step(state: Any, inputs: Any) -> tuple[Any, Any]:
            state = layer.update(math, project, layer.by_gate(inputs), state, bias)
            return state, state

        steps = ops.swapaxes(ops.reshape(x, (-1, tensor.positions, tensor.channels)), 0, 1)
        zeros = ops.zeros_like(steps[0, :, : layer.units])
        (last, _), (states, _) = ops.scan(step, (zeros, zeros), steps)
        given = ops.swapaxes(states, 0, 1) if layer.all_steps else last
        return ops.reshape(given, (-1, *layer.output(tensor).shape))

    def _multiplying(self) -> Any:
        return ops.multiply(super()._multiplying(), self.gains * np.float32(self.layer.gain))


class _KerasArithmetic(Arithmetic):
    def curve(self, name: CellActivation, x: Any) -> Any:
        return _CURVES[name](x)

    def remember(self, x: Any, limit: float) -> Any:
        return ops.clip(x, -limit, limit)
