"""What each Keras activation adds to a real-valued graph."""

from typing import Any

import keras
import numpy as np
from keras import layers
from scipy.special import log_softmax, softmax

from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.builder import GraphBuilder
from twncc.importers.qkeras_layers import QActivation
from twncc.importers.values import SourceValue
from twncc.ir.layer import Layer
from twncc.ir.ops import Relu
from twncc.passes.real import Clip, Function, PRelu, Quantizer
from twncc.train.layers import QuantizedReLU, as_reals

ACTIVATION_LAYERS = (
    layers.Activation, layers.ELU, layers.LeakyReLU, layers.PReLU, layers.ReLU, layers.Softmax,
    QuantizedReLU,
)  # fmt: skip
_SOFTMAXES = {"softmax": softmax, "log_softmax": log_softmax}
_ELEMENT_WISE = (
    "celu", "elu", "exponential", "gelu", "hard_shrink", "hard_sigmoid", "hard_silu", "hard_swish",
    "hard_tanh", "leaky_relu", "log_sigmoid", "mish", "relu6", "selu", "sigmoid", "silu",
    "soft_shrink", "softplus", "softsign", "sparse_plus", "sparse_sigmoid", "squareplus", "swish",
    "tanh", "tanh_shrink",
)  # fmt: skip
ACTIVATIONS: tuple[str, ...] = ("linear", "relu", *_ELEMENT_WISE, *_SOFTMAXES)


def keras_2_hard_sigmoid(x: Any) -> Any:
    """Keras 3 gives the same name to `x / 6 + 0.5`."""
    return keras.ops.clip(0.2 * x + 0.5, 0.0, 1.0)


def activation_error(name: object) -> TwnccError:
    return TwnccError(f"the activation {name!r} is not supported; use one of Keras's own")


def activate(activation: Any, name: str, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    """Add an activation, which is a function or a layer."""
    if type(activation) is layers.Activation:
        return activate(activation.activation, name, x, builder)
    if type(activation) is QActivation:
        for layer in activation.real_layers(name):
            x = builder.apply(layer, x)
        return x
    if type(activation) is layers.Softmax:
        axes = [axis % (len(x.shape) + 1) - 1 for axis in np.ravel(activation.axis).tolist()]
        return x.with_softmax(softmax, axes)
    if type(activation) is layers.PReLU:
        return _prelu(as_reals(activation.alpha), name, x, builder)
    if type(activation) in ACTIVATION_LAYERS:
        return builder.apply(_of_layer(activation, name), x)
    kind = name_of(activation)
    if kind in _SOFTMAXES:
        return x.with_softmax(_SOFTMAXES[kind], [len(x.shape) - 1])
    if kind == "linear":
        return x
    exact = {"relu": Relu(name), "relu6": Clip(name, 0.0, 6.0), "leaky_relu": PRelu(name, 0.2)}
    return builder.apply(exact.get(kind) or _tabulated(activation, name), x)


def _prelu(slopes: Reals, name: str, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    if sum(np.ptp(slopes, axis).any() for axis in range(slopes.ndim)) > 1:
        raise TwnccError(
            "it has a slope for each position; list the rows and columns in its shared_axes"
        )
    x, (slope,) = builder.per_channel(name, x, slopes)
    return builder.apply(PRelu(name, slope), x)


def _of_layer(layer: Any, name: str) -> Layer:
    if isinstance(layer, QuantizedReLU):
        return Quantizer.of(name, layer.format)
    if isinstance(layer, layers.LeakyReLU):
        return PRelu(name, float(layer.negative_slope))
    if isinstance(layer, layers.ReLU) and not layer.threshold:
        if layer.max_value is None:
            return PRelu(name, float(layer.negative_slope)) if layer.negative_slope else Relu(name)
        if not layer.negative_slope:
            return Clip(name, 0.0, float(layer.max_value))
    return _tabulated(layer.call, name)


def _tabulated(function: Any, name: str) -> Function:
    return Function(name, lambda x: as_reals(function(x.astype(np.float32))))


def name_of(function: Any) -> str:
    if function is keras_2_hard_sigmoid:
        return "keras_2_hard_sigmoid"
    for name in ACTIVATIONS:
        if function is getattr(keras.activations, name):
            return name
    raise activation_error(getattr(function, "__name__", type(function).__name__))
