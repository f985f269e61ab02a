"""ONNX's quantisers of activations: QONNX's one node, and QuantizeLinear to DequantizeLinear."""

from dataclasses import dataclass, field, replace

import numpy as np

from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.builder import GraphBuilder
from twncc.importers.onnx_nodes import OnnxNode, quantizer_settings
from twncc.importers.values import SourceValue
from twncc.passes.real import QONNX_ROUNDINGS, Quantizer

_WIDEST = 32


def qonnx_quantizer(node: OnnxNode, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    name, (signed, _, mode) = node.name, quantizer_settings(node.kind, node.attributes)
    constants = [np.asarray(operand, float) for operand in node.operands[1:]]
    if not (constants[0] > 0).all():
        raise TwnccError("it needs a scale above zero")
    if node.kind == "Trunc":
        return _truncation(node, x, constants, builder)
    scale, zero_point, width = [*constants, np.zeros(()), np.ones(())][:3]
    low, high = _levels(node, width)
    x, (step, zero) = builder.per_channel(name, x, scale, zero_point)
    if node.kind == "BipolarQuant" or (width == 1 and signed):
        return builder.apply(Quantizer.bipolar(name, step, zero, np.float32), x)
    quantizer = Quantizer(name, low, high, step, zero, QONNX_ROUNDINGS[mode], np.float32)
    return builder.apply(quantizer, x)


def _levels(node: OnnxNode, width: Reals) -> tuple[int, int]:
    if width.size > 1 or width.item() not in range(1, _WIDEST + 1):
        raise TwnccError(f"it needs one whole bit width of up to {_WIDEST}")
    signed, narrow, _ = quantizer_settings(node.kind, node.attributes)
    half = 1 << (int(width.item()) - 1)
    return (narrow - half, half - 1) if signed else (0, 2 * half - 1 - narrow)


def _truncation(
    node: OnnxNode, x: SourceValue, constants: list[Reals], builder: GraphBuilder
) -> SourceValue:
    """Round to whole steps, then drop low bits. Only the second version of it saturates."""
    name, (*_, mode) = node.name, quantizer_settings(node.kind, node.attributes)
    step, zero, width, *outputs = constants
    wide = -(1 << _WIDEST), (1 << _WIDEST) - 1
    if len(outputs) == 1:
        dropped, levels = np.exp2(width - outputs[0]), wide
        a, b = step / dropped, -zero * step
    else:
        dropped, levels = np.exp2(np.rint(np.log2(outputs[0] / step))), _levels(node, outputs[1])
        a, b = outputs[0] / dropped, -zero * outputs[0] / dropped
    x = builder.scale(f"{name}_steps", x, 1 / step, zero)
    x = builder.apply(Quantizer(f"{name}_whole", *wide, dtype=np.float32), x)
    x, (coarse,) = builder.per_channel(name, x, dropped)
    x = builder.apply(Quantizer(name, *levels, coarse, rounding=QONNX_ROUNDINGS[mode]), x)
    return builder.scale(f"{name}_scale", x, a, b)


@dataclass(frozen=True, eq=False)
class QuantizedValue:
    """The integers `round(x / step) + zero`, held to `low..high`, that QuantizeLinear gives.

    They join the graph only once they are real values again, since a Clip may yet narrow them.
    """

    name: str
    x: SourceValue
    step: Reals
    zero: Reals
    low: float
    high: float
    made: dict[tuple[float, float], str] = field(default_factory=dict)
    """By its bounds, each layer that holds them already. All readers share it."""

    def moved(self, x: SourceValue) -> "QuantizedValue":
        """The same integers, where `x` is the reshaped or transposed input."""

        def along(constant: Reals) -> Reals:
            if not np.ptp(constant):
                return constant.ravel()[:1]
            by_cell = np.empty(x.cells.size)
            by_cell[self.x.cells] = np.broadcast_to(constant, (1, *self.x.shape))[0]
            return by_cell[x.cells]

        return replace(self, x=x, step=along(self.step), zero=along(self.zero))

    def picked(self, x: SourceValue) -> "QuantizedValue":
        """Some of the integers, whose real values `x` holds."""
        step, zero, made = self.step.ravel(), self.zero.ravel(), {(self.low, self.high): x.layer}
        return replace(self, x=x, step=step, zero=zero, made=made)

    def reals(self, builder: GraphBuilder) -> SourceValue:
        if np.ptp(self.zero) or not (self.step > 0).all():
            raise TwnccError("activations need one zero point, and a scale above zero")
        bounds = self.low, self.high
        if bounds in self.made:
            return replace(self.x, layer=self.made[bounds])
        x, (step,) = builder.per_channel(self.name, self.x, self.step)
        low, high = (int(end - self.zero.flat[0]) for end in bounds)
        y = builder.apply(Quantizer(self.name, low, high, step, 0.0, "even", np.float32), x)
        if y.layout is self.x.layout:
            self.made[bounds] = y.layer
        return y

    def integers(self, builder: GraphBuilder) -> SourceValue:
        return builder.scale(f"{self.name}_levels", self.reals(builder), 1 / self.step, self.zero)


def on_levels(
    node: OnnxNode, given: SourceValue | QuantizedValue, builder: GraphBuilder
) -> SourceValue | QuantizedValue:
    """A node that makes or takes quantised integers."""
    if node.carriers != (0,):
        raise integers_error()
    if isinstance(given, SourceValue):
        if node.dtype.kind not in "iu":
            raise TwnccError("only integer types are supported")
        whole = np.iinfo(node.dtype)
        return QuantizedValue(node.name, given, *grid(node), whole.min, whole.max)
    if node.kind == "Clip":
        low, high = np.clip([given.low, given.high], *clip_bounds(node))
        return replace(given, low=low, high=high)
    if node.kind != "DequantizeLinear":
        raise integers_error()
    step, zero = grid(node)
    if np.all(step == given.step) and np.all(zero == given.zero):
        return given.reals(builder)
    offset = step * (given.zero - zero)
    return builder.scale(node.name, given.reals(builder), step / given.step, offset)


def grid(node: OnnxNode) -> tuple[Reals, Reals]:
    """The step and zero point of either node, shaped to broadcast against the frames."""
    step, zero = node.constant(1), node.constant(2)
    if step is None or node.attributes.get("block_size"):
        raise TwnccError("it needs one scale, or one for each channel")
    shape = [1] * len(node.shape)
    if step.size > 1:
        shape[node.attributes.get("axis", 1)] = -1
    return step.reshape(shape), np.zeros(1) if zero is None else zero.reshape(shape)


def clip_bounds(node: OnnxNode) -> tuple[float, float]:
    bounds = (node.setting("min", 1), -np.inf), (node.setting("max", 2), np.inf)
    low, high = (end if given is None else float(np.ravel(given)[0]) for given, end in bounds)
    return min(low, high), high


def integers_error() -> TwnccError:
    return TwnccError(
        "it computes on integers; only Clip, MaxPool, slices and changes of shape may stand "
        "between QuantizeLinear and DequantizeLinear"
    )
