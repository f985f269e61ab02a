"""Element-wise functions in NumPy, under ONNX's names and with its attributes and defaults."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import erf, expit, log_softmax, ndtr, softmax

from twncc.errors import TwnccError
from twncc.fixed import Reals


def _elu(x: Reals, alpha: float = 1.0) -> Reals:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _gelu(x: Reals, approximate: bytes = b"none") -> Reals:
    if approximate == b"tanh":
        return np.asarray(x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))
    return np.asarray(x * ndtr(x))


def power(exponent: Reals) -> Callable[[Reals], Reals]:
    first = exponent.flat[0]
    if np.ptp(exponent) or first < 1 or first % 1:
        raise TwnccError("its exponent must be one whole number above 0")
    return lambda x: x**first


FUNCTIONS: dict[str, Callable[..., Reals]] = {
    "Abs": np.abs,
    "Celu": lambda x, alpha=1.0: _elu(x / alpha) * alpha,
    "Elu": _elu,
    "Erf": erf,
    "Exp": np.exp,
    "Gelu": _gelu,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Selu": lambda x, alpha=1.6732632, gamma=1.0507010: gamma * _elu(x, alpha),
    "Sigmoid": expit,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Tanh": np.tanh,
}

SOFTMAXES: dict[str, Callable[..., Reals]] = {
    "LogSoftmax": partial(log_softmax, axis=-1),
    "Softmax": partial(softmax, axis=-1),
}
