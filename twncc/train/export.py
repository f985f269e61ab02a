"""Reading a Keras model as a chain of real-valued layers."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import layers

from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.integer.floating import (
    Chain,
    Function,
    Quantizer,
    RealConv,
    RealDense,
    RealLayer,
    Scale,
    batch_norm,
)
from twncc.network.layers import MaxPool, Relu
from twncc.progress import log
from twncc.train.layers import QuantizedReLU, Ternary

_CONVOLUTIONS = (layers.Conv1D, layers.Conv2D)
# These change nothing once training is over. A dense layer flattens its input itself.
_PASSIVE = (
    layers.Dropout,
    layers.Flatten,
    layers.GaussianDropout,
    layers.GaussianNoise,
    layers.Identity,
    layers.InputLayer,
)
_ELEMENT_WISE = {
    "celu", "elu", "exponential", "gelu", "hard_shrink", "hard_sigmoid", "hard_silu", "hard_tanh",
    "leaky_relu", "log_sigmoid", "mish", "relu6", "selu", "sigmoid", "silu", "soft_shrink",
    "softplus", "softsign", "sparse_plus", "sparse_sigmoid", "squareplus", "tanh", "tanh_shrink",
}  # fmt: skip


def to_chain(model: Any, *, name: str) -> Chain:
    """The chain that computes what `model` does, but for a final softmax.

    `model.layers` must be in order and have no branch. The last real layer made from a Keras
    layer takes its name, unless that holds weights: then its bias and activation add a suffix.
    """
    shape = tuple(model.inputs[0].shape[1:])
    if None in shape or not 1 <= len(shape) <= 3:
        raise TwnccError(f"the model's input has shape {shape}; it needs 1 to 3 fixed sizes")
    active = [layer for layer in model.layers if not isinstance(layer, _PASSIVE)]
    real: list[RealLayer] = []
    channels = shape[-1]
    for layer in model.layers:
        if getattr(layer, "data_format", "channels_last") != "channels_last":
            raise _refusal(layer, "is channels_first; only channels_last is supported")
        if isinstance(layer, _PASSIVE):
            continue
        for made in _convert(layer, last=layer is active[-1]):
            if isinstance(made, RealConv | RealDense):
                channels = made.weights.shape[1]
            if isinstance(made, Scale) and {np.size(made.a), np.size(made.b)} - {1, channels}:
                raise _refusal(layer, "has values for each position; only per channel is supported")
            real.append(made)
    return Chain(name, shape, tuple(real))


def _convert(layer: Any, *, last: bool) -> Iterator[RealLayer]:
    name = layer.name
    if isinstance(layer, (*_CONVOLUTIONS, layers.Dense)):
        yield _product(layer)
        if layer.use_bias:
            yield Scale(f"{name}_bias", b=_array(layer.bias))
        yield from _activation(layer, f"{name}_activation", last=last)
    elif isinstance(layer, layers.BatchNormalization):
        if layer.axis not in (-1, len(layer.input.shape) - 1):
            raise _refusal(layer, f"normalises axis {layer.axis}; only the last is supported")
        yield batch_norm(
            name,
            mean=_array(layer.moving_mean),
            variance=_array(layer.moving_variance),
            epsilon=layer.epsilon,
            gamma=_array(layer.gamma) if layer.scale else 1.0,
            beta=_array(layer.beta) if layer.center else 0.0,
        )
    elif isinstance(layer, layers.Rescaling):
        yield Scale(name, np.ravel(layer.scale).astype(float), np.ravel(layer.offset).astype(float))
    elif isinstance(layer, (layers.MaxPooling1D, layers.MaxPooling2D)):
        yield MaxPool(name, tuple(layer.pool_size), tuple(layer.strides), layer.padding)
    elif isinstance(layer, QuantizedReLU):
        yield Quantizer(name, layer.format)
    elif isinstance(layer, layers.ReLU):
        plain = layer.max_value is None and not layer.negative_slope and not layer.threshold
        yield Relu(name) if plain else Function(name, _on_arrays(layer.call))
    elif isinstance(layer, (layers.LeakyReLU, layers.ELU)):
        yield Function(name, _on_arrays(layer.call))
    elif isinstance(layer, layers.Activation):
        yield from _activation(layer, name, last=last)
    elif isinstance(layer, layers.Softmax):
        _drop_softmax(layer, last=last)
    else:
        raise _refusal(layer, "is not supported")


def _product(layer: Any) -> RealConv | RealDense:
    kernel = _array(layer.ternary_kernel if isinstance(layer, Ternary) else layer.kernel)
    weights = kernel.reshape(-1, kernel.shape[-1])
    if isinstance(layer, layers.Dense):
        if len(layer.input.shape) == 2:
            return RealDense(layer.name, weights)
        # Keras applies a dense layer at every position of an input that has not been flattened.
        ones = (1,) * (len(layer.input.shape) - 2)
        return RealConv(layer.name, weights, ones, ones)
    if layer.groups != 1 or set(layer.dilation_rate) != {1} or layer.padding == "causal":
        raise _refusal(layer, "uses groups, dilation or causal padding, which are not supported")
    geometry = (tuple(layer.kernel_size), tuple(layer.strides), layer.padding)
    return RealConv(layer.name, weights, *geometry)


def _activation(layer: Any, name: str, *, last: bool) -> Iterator[RealLayer]:
    kind = getattr(layer.activation, "__name__", type(layer.activation).__name__)
    if kind == "relu":
        yield Relu(name)
    elif kind in _ELEMENT_WISE:
        yield Function(name, _on_arrays(layer.activation))
    elif kind in ("softmax", "log_softmax"):
        _drop_softmax(layer, last=last)
    elif kind != "linear":
        raise _refusal(layer, f"has the activation {kind!r}, which is not supported")


def _drop_softmax(layer: Any, *, last: bool) -> None:
    if not last:
        raise _refusal(layer, "has a softmax, which is supported only at the end")
    log.info(f"{layer.name}: the final softmax is left out; the largest output is still the class")


def _on_arrays(function: Callable[[Any], Any]) -> Callable[[Reals], Reals]:
    return lambda x: _array(function(keras.ops.convert_to_tensor(x, "float32")))


def _array(tensor: Any) -> Reals:
    return np.asarray(keras.ops.convert_to_numpy(tensor), float)


def _refusal(layer: Any, reason: str) -> TwnccError:
    return TwnccError(f"layer {layer.name!r} ({type(layer).__name__}) {reason}")
