"""QKeras's quantisers, at inference. QKeras itself need not be installed.

The arithmetic is in float32, as QKeras's is, since a weight near a threshold must fall its way.
"""

import ast
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import expit

from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.ir.layer import Layer
from twncc.passes.real import Function, Quantizer, Scale

Settings = dict[str, Any]
"""A quantiser's name under "kind", and each of its parameters."""

REGISTERED = "qkeras>"
"""What QKeras for Keras 3 puts before the names of its classes."""

_EPSILON = np.float32(1e-7)
_STOCHASTIC = "use_stochastic_rounding"
# The parameters in their positional order, with their defaults.
_PARAMETERS: dict[str, Settings] = {
    "quantized_bits": {
        "bits": 8, "integer": 0, "symmetric": 0, "keep_negative": True, "alpha": None,
        _STOCHASTIC: False,
    },
    "quantized_relu": {
        "bits": 8, "integer": 0, "use_sigmoid": 0, "negative_slope": 0.0, _STOCHASTIC: False,
    },
    "quantized_tanh": {"bits": 8, _STOCHASTIC: False, "symmetric": False, "use_real_tanh": False},
    "quantized_sigmoid": {
        "bits": 8, "symmetric": False, "use_real_sigmoid": False, _STOCHASTIC: False,
    },
    "quantized_po2": {
        "bits": 8, "max_value": None, _STOCHASTIC: False, "quadratic_approximation": False,
        "log2_rounding": "rnd",
    },
    "quantized_relu_po2": {
        "bits": 8, "max_value": None, "negative_slope": 0, _STOCHASTIC: False,
        "quadratic_approximation": False, "log2_rounding": "rnd",
    },
    "binary": {"use_01": False, "alpha": None, _STOCHASTIC: False},
    "ternary": {"alpha": None, "threshold": None, _STOCHASTIC: False, "number_of_unrolls": 5},
    "stochastic_binary": {"alpha": None, "temperature": 6.0, "use_real_sigmoid": True},
    "stochastic_ternary": {
        "alpha": None, "threshold": None, "temperature": 8.0, "use_real_sigmoid": True,
        "number_of_unrolls": 5,
    },
}  # fmt: skip
# Parameters that are read only at these values.
_FIXED: Settings = {
    "qnoise_factor": 1, "use_sigmoid": 0, "negative_slope": 0, "relu_upper_bound": None,
    "scale_axis": None, "is_quantized_clip": True, "use_ste": True, "use_variables": False,
    "var_name": None, "elements_per_scale": None, "min_po2_exponent": None,
    "max_po2_exponent": None, "post_training_scale": None, "training": False,
}  # fmt: skip


def parse(saved: Any) -> Settings:
    """A quantiser as a file holds it: its configuration, or text such as "quantized_bits(4, 1)"."""
    kind, values, named = (
        _parse_call(saved) if isinstance(saved, str) else (saved["class_name"], (), saved["config"])
    )
    kind = kind.removeprefix(REGISTERED)
    if kind not in _PARAMETERS or len(values) > len(_PARAMETERS[kind]):
        raise TwnccError(
            f"the quantiser {kind if isinstance(saved, dict) else saved!r} is not supported; "
            f"those that are: {', '.join(_PARAMETERS)}"
        )
    settings = _PARAMETERS[kind] | dict(zip(_PARAMETERS[kind], values, strict=False)) | named
    for key, value in settings.items():
        plain = key in _PARAMETERS[kind] and isinstance(value, int | float | str | None)
        if not (value == _FIXED[key] if key in _FIXED else plain):
            raise TwnccError(f"{kind} with {key}={value!r} is not supported")
    if not 1 <= settings.get("bits", 1) <= 32 or settings.get("number_of_unrolls", 0) > 100:
        raise TwnccError(f"{kind} needs from 1 to 32 bits, and at most 100 unrolls")
    return {"use_01": False, **settings, "kind": kind.removeprefix("stochastic_")}


def _parse_call(text: str) -> tuple[str, Sequence[Any], Settings]:
    """The text is never evaluated: it must be a name, or a call with literal arguments."""
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Name(kind):
                return kind, [], {}
            case ast.Call(ast.Name(kind), values, keywords):
                named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
                return kind, list(map(ast.literal_eval, values)), named
    except (SyntaxError, ValueError):
        pass
    return text, [], {}


def activation_layers(settings: Settings, name: str) -> list[Layer]:
    """The real-valued layers that apply a quantiser to activations."""
    q = SimpleNamespace(**settings)
    alpha = settings.get("alpha")
    if isinstance(alpha, str) or q.kind.endswith("po2"):
        what = f"alpha={alpha!r}, a scale that depends on the batch," if alpha else q.kind
        raise TwnccError(f"{what} is supported only for weights; use quantized_bits(alpha=1)")
    gain, offset = 1.0 if alpha is None else float(alpha), 0.0
    before: list[Layer] = []

    def rounded(low: int, high: int, step: float, **options: Any) -> Quantizer:
        return Quantizer(name, low, high, step, dtype=np.float32, **options)

    if q.kind == "binary" or (q.kind == "quantized_bits" and q.bits == q.keep_negative):
        rounding = Quantizer.bipolar(name, 1.0, dtype=np.float32)
        gain, offset = (gain / 2, gain / 2) if q.use_01 else (gain, 0.0)
    elif q.kind == "ternary":
        step = 2 * float(np.float32(0.33 if q.threshold is None else q.threshold))
        rounding, gain = rounded(-1, 1, step, rounding="away"), gain / step
    elif q.kind == "quantized_bits":
        top = 2 ** (q.bits - q.keep_negative)
        rounding = rounded(q.keep_negative * (q.symmetric - top), top - 1, 2.0**q.integer / top)
    elif q.kind == "quantized_relu":
        rounding = rounded(0, 2**q.bits - 1, 2.0 ** (q.integer - q.bits))
    elif q.kind == "quantized_tanh":
        before = [Function(f"{name}_tanh", np.tanh)] if q.use_real_tanh else []
        top = 2 ** (q.bits - 1)
        rounding = rounded(q.symmetric - top, top - 1, 1 / top)
    else:
        hard = Scale(f"{name}_sigmoid", 0.5, 0.5)
        before = [Function(hard.name, expit) if q.use_real_sigmoid else hard]
        rounding = rounded(int(q.symmetric), 2**q.bits - 1, 2.0**-q.bits)
    after = [] if (gain, offset) == (1, 0) else [Scale(f"{name}_scale", gain, offset)]
    return [*before, rounding, *after]


def quantize(settings: Settings, x: Array, *, kernel: bool = False) -> tuple[Array, Array]:
    """Constants `x` as whole numbers, and their step: a number, or one for each of the last axis.

    QKeras gives a `kernel` a power-of-two scale per filter unless `alpha` is set.
    """
    if kernel and settings.get("alpha", 1) is None:
        settings = settings | {"alpha": "auto_po2", "symmetric": True}
    q, x = SimpleNamespace(**settings), np.asarray(x, np.float32)
    if q.kind.endswith("po2"):
        powers = _powers_of_two(q, x)
        step = np.abs(powers).min()
        return powers / step, step
    if not isinstance(alpha := settings.get("alpha"), str):
        values = x.astype(float).reshape(1, -1)
        for layer in activation_layers(settings, "constant"):
            values = layer.real(values)
        step = np.abs(values[values != 0]).min(initial=np.inf) if "bits" not in settings else None
        if step is None:
            sign = q.kind == "quantized_tanh" or settings.get("keep_negative", 0)
            fine = 2.0 ** (settings.get("integer", 0) - q.bits + sign) if q.bits > sign else 1.0
            step = fine * (1 if alpha is None else alpha)
        step = np.asarray(step if 0 < abs(step) < np.inf else 1.0)
        return np.rint(values.reshape(x.shape) / step), step
    if alpha not in ("auto", "auto_po2"):
        raise TwnccError(f"{q.kind} with alpha={alpha!r} is not supported")
    with np.errstate(all="ignore"):
        return _with_found_scale(q, x)


def _with_found_scale(q: SimpleNamespace, x: Array) -> tuple[Array, Array]:
    axes = tuple(range(x.ndim - 1))

    def snapped(scale: Array) -> Array:
        return np.exp2(np.rint(_log2(scale + _EPSILON))) if q.alpha == "auto_po2" else scale

    def least_squares(x: Array, levels: Array) -> Array:
        return snapped(np.mean(x * levels, axes) / (np.mean(levels * levels, axes) + _EPSILON))

    if q.kind == "binary":
        levels = np.where(x < 0, 0 if q.use_01 else -1, 1).astype(np.float32)
        return levels, least_squares(x, levels)
    if q.kind == "ternary":
        levels, scale = np.zeros_like(x), snapped(2 * np.abs(x).max(axes or None) / 3)
        for _ in range(q.number_of_unrolls):
            levels = np.sign(x) * (np.abs(np.rint(x / scale)) >= 1)
            scale = least_squares(x, levels)
        return levels, scale
    unit, top = np.float32(2.0**q.integer), 2 ** (q.bits - 1) - 1
    x = x / unit
    scale = snapped(np.abs(x).max(axes or None) / top)
    for _ in range(5 if q.alpha == "auto_po2" else 1):
        levels = np.sign(x) * np.fmin(np.floor(np.abs(x) / scale + 0.5), top)
        scale = least_squares(x, levels) if q.alpha == "auto_po2" else scale
    return levels, scale * unit


def _powers_of_two(q: SimpleNamespace, x: Array) -> Array:
    signed = q.kind == "quantized_po2"
    size = np.abs(x) if signed else np.maximum(x, 0)
    reach = 2 ** (q.bits - signed - (q.max_value is None or q.max_value > 1))
    factor = 2 if q.quadratic_approximation else 1
    bounded = size.clip(_EPSILON, q.max_value)
    exponent = _log2(np.sqrt(bounded) if q.quadratic_approximation else bounded)
    exponent = np.floor(exponent) if q.log2_rounding == "floor" else np.rint(exponent)
    exponent = factor * exponent.clip(-reach, (reach - 1) // factor * factor)
    powers = np.exp2(np.where(size < _EPSILON, -reach, exponent).astype(float))
    return np.asarray(np.where(signed & (x < 0), -powers, powers))


def _log2(x: Array) -> Array:
    return np.asarray(np.log(x) / np.float32(np.log(2)))
