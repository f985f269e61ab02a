"""The Keras model of a latent network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from twncc.datasets.split import Array
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import Weighted
from twncc.passes.host import leading
from twncc.train.latent import EPSILON, Filters, Latent, Levels, rounded
from twncc.train.layers import as_reals, straight_through
from twncc.train.prices import Prices
from twncc.train.twin import Product, Twin

_MOMENTUM = 0.9
# A function is followed this far from zero, and goes on straight from there.
_REACH = 32.0


class Student:
    """All that changes in training is in the variables of `model`, so a checkpoint holds it.

    The model takes what `prepare` gives.
    """

    def __init__(self, latent: Latent, prices: Prices) -> None:
        self._latent, graph = latent, latent.graph
        self._host = leading(graph)
        self._hosted = graph.layers[: self._host.layers - bool(self._host.quantizer)]
        self._state = _State(prices)
        self._variables: dict[str, dict[str, Any]] = {}
        input = keras.Input(graph.input_shape)
        *_, output = graph.walk([self._state(input)], self._apply)
        self.model = keras.Model(input, output)
        self.load(latent)

    def prepare(self, frames: Array) -> Array:
        return np.asarray(frames * self._host.a + self._host.b, np.float32)

    @property
    def prices(self) -> Prices:
        return as_reals(self._state.prices)

    @prices.setter
    def prices(self, prices: Prices) -> None:
        self._state.prices.assign(prices)

    def set(self, *, blend: float, frozen: bool) -> None:
        """How far the weights have gone from real to rounded, and whether means are fixed."""
        self._state.blend.assign(blend)
        self._state.frozen.assign(float(frozen))

    def load(self, latent: Latent) -> None:
        for name, record in {**latent.filters, **latent.levels}.items():
            for key, variable in self._variables[name].items():
                variable.assign(np.reshape(getattr(record, key), variable.shape).astype(np.float32))

    def latent(self) -> Latent:
        """As it is now. Adam already keeps the mean square of each gradient."""

        def read(name: str, record: Any) -> Any:
            now = {}
            for key, variable in self._variables[name].items():
                old = getattr(record, key)
                now[key] = as_reals(variable).reshape(old.shape).astype(old.dtype)
            return replace(record, **now)

        filters, optimizer = {}, self.model.optimizer
        for name, product in self._latent.filters.items():
            squares = optimizer._velocities[
                optimizer._get_variable_index(self._variables[name]["weights"])
            ]
            filters[name] = replace(
                read(name, product), fisher=as_reals(squares).reshape(product.weights.shape)
            )
        levels = {name: read(name, own) for name, own in self._latent.levels.items()}
        return replace(self._latent, filters=filters, levels=levels)

    def graph(self) -> Graph:
        return self.latent().exported()

    def _apply(self, layer: Layer, inputs: Sequence[Any], _: object) -> Any:
        latent, name = self._latent, layer.name
        twin: Any
        if layer in self._hosted:
            return inputs[0]
        if isinstance(layer, Weighted):
            twin = _RoundedProduct(layer, latent.filters[name], self._state.blend)
        elif name in latent.norms:
            name = latent.norms[name]
            twin = _Norm(latent.filters[name], self._state.frozen)
        elif name in latent.levels:
            twin = _Rounding(latent.levels[name])
        else:
            return Twin(layer, reach=_REACH)(*inputs)
        self._variables.setdefault(name, {}).update(twin.fields)
        return twin(*inputs)


class _Elementwise(keras.layers.Layer):  # type: ignore[misc]
    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        """What tells this run's checkpoint from another's is all in its variables."""
        return {}


class _State(_Elementwise):
    def __init__(self, prices: Prices) -> None:
        super().__init__()
        start = keras.initializers.Constant(prices)
        self.prices = self.add_weight(prices.shape, start, trainable=False)
        self.blend, self.frozen = (self.add_weight((), "zeros", trainable=False) for _ in range(2))

    def call(self, x: Any) -> Any:
        return x


class _RoundedProduct(Product):
    """A weight that is dropped still gets its gradient, and so can earn its place back."""

    def __init__(self, layer: Weighted, filters: Filters, blend: Any) -> None:
        super().__init__(replace(layer, weights=filters.weights, weight_frac=None), nu=None)
        self.shifts, self.multiplied, self.blend = filters.shifts, filters.multiplied, blend
        self.fields = {"weights": self.kernel, **_fixed(self, filters, "threshold", "held")}

    def _multiplying(self) -> Any:
        weights = ops.reshape(self.kernel, self.layer.weights.shape)
        still, held = ops.stop_gradient(weights), ops.convert_to_tensor(self.fields["held"])
        kept = ops.cast(ops.abs(still) > self.fields["threshold"], still.dtype)
        values = still * kept
        if self.shifts is not None:
            digits, unit = rounded(ops, still, kept, shifts=self.shifts, multiplied=self.multiplied)
            values += self.blend * (digits * unit - values)
        free = 1 - ops.cast(ops.any(held), held.dtype)
        return ops.reshape(straight_through(weights, values) * free + held, self.kernel.shape)


class _Norm(_Elementwise):
    def __init__(self, filters: Filters, frozen: Any) -> None:
        super().__init__()
        self.standardised, self.frozen, shape = filters.standardised, frozen, filters.bias.shape
        self.fields = _fixed(self, filters, "mean", "variance")
        self.fields["bias"] = self.add_weight(shape, "zeros", name="bias")
        if self.standardised:
            self.fields["gain"] = self.add_weight(shape, "ones", name="gamma")

    def call(self, x: Any, training: bool = False) -> Any:
        def moment(key: str, values: Any) -> Any:
            running = self.fields[key]
            if not training:
                return running
            batch = ops.mean(ops.reshape(values, (-1, x.shape[-1])), axis=0)
            change = (1 - self.frozen) * (batch - running)
            result = running + change
            running.assign(running + (1 - _MOMENTUM) * change)
            return result

        mean = moment("mean", x)
        if not self.standardised:
            return x + (self.fields["bias"] - mean)
        x = x - mean
        gain = self.fields["gain"] * ops.rsqrt(moment("variance", ops.square(x)) + EPSILON)
        return x * gain + self.fields["bias"]


class _Rounding(_Elementwise):
    """The gradient is that of the identity where it does not saturate."""

    def __init__(self, levels: Levels) -> None:
        super().__init__()
        self.signed, self.movable, self.alike = (
            levels.signed,
            levels.movable,
            not levels.per_channel,
        )
        self.fields = _fixed(self, levels, "step", "bits", "origin")

    def call(self, x: Any) -> Any:
        # Arithmetic with one number is several times as fast as that with one for each channel.
        step, bits = (self.fields[key][: 1 if self.alike else None] for key in ("step", "bits"))
        count = ops.round(ops.exp2(bits))
        low, high = -count / 2 * self.signed, count / (1 + self.signed) - 1
        x = (x - self.fields["origin"] if self.movable else x) / step
        levels = ops.minimum(ops.maximum(ops.floor(ops.stop_gradient(x) + 0.5), low), high)
        # Below zero a ReLU passes no gradient, but one bit would then learn from too little.
        start = low - 0.5 * ops.cast(ops.logical_or(self.signed, bits == 1), x.dtype)
        slope = ops.cast(ops.logical_and(x > start, x < high + 0.5), x.dtype)
        return straight_through(x * slope, levels) * step


def _fixed(layer: Any, record: object, *keys: str) -> dict[str, Any]:
    """Variables that the optimiser leaves alone, in the shapes of these fields of `record`."""
    return {
        key: layer.add_weight(getattr(record, key).shape, "zeros", trainable=False) for key in keys
    }
