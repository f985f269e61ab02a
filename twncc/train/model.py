"""The Keras model of an architecture, and the real-valued graph that it has learnt."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import layers

from twncc.datasets.split import Array
from twncc.fixed import Reals
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.model import quantize_input
from twncc.ir.ops import Weighted
from twncc.passes.host import host_input, leading
from twncc.passes.real import Function, Quantizer, batch_norm
from twncc.train.architecture import Architecture
from twncc.train.blocks import ArchBlock
from twncc.train.cell import product_of
from twncc.train.layers import QuantizedReLU, as_reals
from twncc.train.outline import ACTIVATION_FRAC, outline
from twncc.train.twin import Product, Twin


class Learner:
    """A Keras `model` for a fitted architecture. `frames` is a sample of raw training frames.

    The model begins where the hardware does, and takes what `prepare` gives.
    """

    def __init__(self, architecture: Architecture, *, frames: Reals, seed: int) -> None:
        self._random, self._last = np.random.default_rng(seed), architecture.blocks[-1]
        self._outline, self._owners = outline(architecture, frames)
        self._host = leading(self._outline)
        self._learnt: dict[str, Callable[[], dict[str, Any]]] = {}
        self.products: dict[str, Product] = {}
        input = keras.Input(architecture.shape)
        *_, output = self._outline.walk([input], self._apply)
        self.model = keras.Model(input, output)

    def prepare(self, frames: Array) -> Array:
        """The host's step, by the host's own code. Float32 would send ties the other way, and
        lose a small signal on a large offset."""
        if self._host.quantizer is None:
            return np.asarray(frames * self._host.a + self._host.b, np.float32)
        input, meaning, _ = host_input(self._host, self._outline.input_shape)
        return meaning.real(quantize_input(input, frames)).astype(np.float32)

    def graph(self) -> Graph:
        """What `prepare` and then `model` compute, with the weights of now."""
        layers = self._outline.layers
        learnt = (replace(layer, **self._learnt.get(layer.name, dict)()) for layer in layers)
        return replace(self._outline, layers=tuple(learnt))

    def _apply(self, layer: Layer, inputs: Sequence[Any], _: object) -> Any:
        if layer in self._outline.layers[: self._host.layers]:
            return inputs[0]
        return self._twin(layer, self._owners.get(layer.name))(*inputs)

    def _twin(self, layer: Layer, block: ArchBlock | None) -> Any:
        if block is None:
            return Twin(layer)
        if isinstance(layer, Weighted):
            return self._product(layer, block)
        if layer.name == block.affine_name:
            return (self._bias if block is self._last else self._norm)(layer.name)
        if isinstance(layer, Function):
            return layers.Activation(block.activation)
        if isinstance(layer, Quantizer) and block.act_bits:
            return QuantizedReLU(block.act_bits, ACTIVATION_FRAC[block.act_bits])
        return Twin(layer)

    def _product(self, layer: Weighted, block: ArchBlock) -> Product:
        # Keras's uniform default has no weight above twice the mean, so a nu of 2 would keep none.
        initializer = keras.initializers.VarianceScaling(
            mode="fan_avg",
            distribution="untruncated_normal",
            seed=int(self._random.integers(1 << 31)),
        )
        kernel, (rows, filters) = getattr(layer, "kernel", ()), layer.weights.shape
        start = initializer((*kernel, rows // int(np.prod(kernel)), filters))
        layer = replace(layer, weights=as_reals(start).reshape(rows, filters))
        product = self.products[layer.name] = product_of(layer, nu=block.nu, keep=block.keep)
        self._learnt[layer.name] = lambda: {"weights": product.learnt()}
        return product

    def _norm(self, name: str) -> Any:
        norm = layers.BatchNormalization(momentum=0.9)

        def learnt() -> dict[str, Any]:
            gamma, beta, mean, variance = map(as_reals, norm.weights)
            scale = batch_norm(
                name, mean=mean, variance=variance, epsilon=norm.epsilon, gamma=gamma, beta=beta
            )
            return {"a": scale.a, "b": scale.b}

        self._learnt[name] = learnt
        return norm

    def _bias(self, name: str) -> Any:
        bias = _Bias()
        self._learnt[name] = lambda: {"b": as_reals(bias.bias)}
        return bias


class _Bias(layers.Layer):  # type: ignore[misc]
    def build(self, input_shape: Any) -> None:
        self.bias = self.add_weight(input_shape[-1:], "zeros", name="bias")

    def call(self, inputs: Any) -> Any:
        return inputs + self.bias
