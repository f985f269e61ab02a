"""Serialisable Keras layers with ternary weights, and activations of a fixed width."""

from typing import Any

import keras
from keras import ops

from twncc.fixed import Format

DEFAULT_NU = 0.7


def trinarize(w: Any, nu: float) -> Any:
    """Round each weight to -eta, 0 or eta, by the rule of Ternary Weight Networks.

    A weight is kept where `|w| > nu * mean|w|`, and eta is the mean magnitude of those kept. A
    larger `nu` gives more zeros. The gradient is that of the identity. `w` is an array or a
    tensor; the result is a tensor of the same shape.
    """
    w = ops.convert_to_tensor(w)
    if not keras.backend.is_float_dtype(w.dtype):
        w = ops.cast(w, keras.config.floatx())
    magnitude = ops.abs(w)
    kept = ops.cast(magnitude > nu * ops.mean(magnitude), w.dtype)
    eta = ops.sum(magnitude * kept) / ops.maximum(ops.sum(kept), 1.0)
    return _straight_through(w, eta * kept * ops.sign(w))


def _straight_through(x: Any, value: Any) -> Any:
    # Unlike x + (value - x), this is exactly `value`.
    return ops.stop_gradient(value) + (x - ops.stop_gradient(x))


class Ternary(keras.layers.Layer):  # type: ignore[misc]
    """What the ternary layers share. `kernel` holds the real weights that the optimiser moves."""

    def __init__(self, *arguments: Any, nu: float = DEFAULT_NU, **options: Any) -> None:
        if not 0 <= nu < float("inf"):
            raise ValueError(f"nu must be zero or more, not {nu!r}")
        super().__init__(*arguments, **options)
        self.nu = nu

    @property
    def ternary_kernel(self) -> Any:
        return trinarize(self.kernel, self.nu)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "nu": self.nu}


class _TernaryConv(Ternary):
    def call(self, inputs: Any) -> Any:
        last = self.data_format == "channels_last"
        padding = self.padding
        if padding == "causal":
            past = (self.dilation_rate[0] * (self.kernel_size[0] - 1), 0)
            edges = [(0, 0), past, (0, 0)] if last else [(0, 0), (0, 0), past]
            inputs, padding = ops.pad(inputs, edges), "valid"
        x = ops.conv(
            inputs, self.ternary_kernel, self.strides, padding, self.data_format, self.dilation_rate
        )
        if self.use_bias:
            x += self.bias if last else ops.reshape(self.bias, (-1, *(1 for _ in self.strides)))
        return self.activation(x)


@keras.saving.register_keras_serializable("twncc")
class TernaryConv1D(_TernaryConv, keras.layers.Conv1D):  # type: ignore[misc]
    """`keras.layers.Conv1D` with `trinarize(kernel, nu)` for weights; `nu` defaults to 0.7."""


@keras.saving.register_keras_serializable("twncc")
class TernaryConv2D(_TernaryConv, keras.layers.Conv2D):  # type: ignore[misc]
    """`keras.layers.Conv2D` with `trinarize(kernel, nu)` for weights; `nu` defaults to 0.7."""


@keras.saving.register_keras_serializable("twncc")
class TernaryDense(Ternary, keras.layers.Dense):  # type: ignore[misc]
    """`keras.layers.Dense` with `trinarize(kernel, nu)` for weights; `nu` defaults to 0.7."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        x = ops.matmul(inputs, self.ternary_kernel)
        return self.activation(x + self.bias if self.use_bias else x)


@keras.saving.register_keras_serializable("twncc")
class QuantizedReLU(keras.layers.Layer):  # type: ignore[misc]
    """Rounds to the nearest unsigned `bits`-bit value with `frac` fraction bits, as an `affine`.

    The gradient is that of the identity where the result does not saturate, and zero elsewhere.
    """

    def __init__(self, bits: int, frac: int, **options: Any) -> None:
        super().__init__(**options)
        self.format = Format(bits, frac, signed=False)

    def call(self, inputs: Any) -> Any:
        step, top = 2.0**-self.format.frac, self.format.interval.high
        steps = ops.clip(ops.floor(inputs / step + 0.5), 0, top)
        # Below zero a plain ReLU passes no gradient, but one bit would then learn from too little.
        start = -0.5 if self.format.bits == 1 else 0.0
        return _straight_through(ops.clip(inputs, start * step, (top + 0.5) * step), steps * step)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "bits": self.format.bits, "frac": self.format.frac}
