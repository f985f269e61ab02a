"""One unit of a recurrent cell, as a graph of integer operations.

The integer model evaluates this graph, the C model prints it, and the hardware pipelines it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from twncc.fixed import Format, Interval, Ints, Reals

GateActivation = Literal["sigmoid", "hard_sigmoid", "steep_hard_sigmoid"]
CellActivation = Literal["tanh", "relu", "linear", GateActivation]

CURVES: dict[str, Callable[[Reals], Reals]] = {
    "tanh": np.tanh,
    "sigmoid": expit,
    "hard_sigmoid": lambda x: (x / 6 + 0.5).clip(0, 1),
    "steep_hard_sigmoid": lambda x: (x / 5 + 0.5).clip(0, 1),
}
"""The activations that are tables."""
_TABLE_REACH = 8


@dataclass(frozen=True, eq=False)
class CellNode:
    interval: Interval
    operands: tuple["CellNode", ...]

    def __add__(self, other: "CellNode") -> "CellNode":
        return Addition(self.interval + other.interval, (self, other), "+")

    def __sub__(self, other: "CellNode") -> "CellNode":
        return Addition(self.interval + -other.interval, (self, other), "-")

    def evaluate(self, *operands: Any) -> Any:
        raise NotImplementedError

    def c_text(self, *operands: str) -> str:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class CellInput(CellNode):
    """A value from outside the unit. `gate` picks one of those that the `source` has for it."""

    source: Literal["x", "sums", "reset_sums", "state", "memory", "bias"]
    gate: int = 0


@dataclass(frozen=True, eq=False)
class Addition(CellNode):
    sign: Literal["+", "-"]

    def evaluate(self, *operands: Any) -> Any:
        return operands[0] + operands[1] if self.sign == "+" else operands[0] - operands[1]

    def c_text(self, *operands: str) -> str:
        return f" {self.sign} ".join(operands)


@dataclass(frozen=True, eq=False)
class Multiplication(CellNode):
    def evaluate(self, *operands: Any) -> Any:
        return operands[0] * operands[1]

    def c_text(self, *operands: str) -> str:
        return " * ".join(operands)


@dataclass(frozen=True, eq=False)
class Rescale(CellNode):
    """Its operand over `2**shift`, to the nearest with halves going up, saturated to `interval`."""

    shift: int

    @property
    def unsaturated(self) -> Interval:
        span = self.operands[0].interval
        return Interval(self.shifted(span.low), self.shifted(span.high))

    def shifted(self, x: Any) -> Any:
        return (x + (1 << self.shift - 1)) >> self.shift if self.shift > 0 else x << -self.shift

    def evaluate(self, *operands: Any) -> Any:
        return np.minimum(
            np.maximum(self.shifted(*operands), self.interval.low), self.interval.high
        )

    def c_text(self, *operands: str) -> str:
        (text,) = operands
        if self.shift > 0:
            text = f"shift_right({text} + {1 << self.shift - 1}, {self.shift})"
        elif self.shift:
            text = f"{text} * {1 << -self.shift}"
        ends = self.interval.low, self.interval.high
        return (
            text
            if self.interval == self.unsaturated
            else "saturate({}, {}, {})".format(text, *ends)
        )


@dataclass(frozen=True, eq=False)
class Curve(CellNode):
    """An entry of the table `name`, which has as many for negative operands as for the others."""

    name: str
    values: Ints

    @property
    def domain(self) -> Interval:
        return Interval(-len(self.values) // 2, len(self.values) // 2 - 1)

    def evaluate(self, *operands: Any) -> Any:
        return self.values.take(operands[0] + len(self.values) // 2, mode="clip")

    def c_text(self, *operands: str) -> str:
        low, high = self.domain.low, self.domain.high
        return f"{self.name}[saturate({operands[0]}, {low}, {high}) + {-low}]"


class Arithmetic:
    """What a cell's equations are written in. As it stands, that is real numbers."""

    def __init__(self, activation: CellActivation, gate_activation: GateActivation) -> None:
        self.activation, self.gate_activation = activation, gate_activation

    def curve(self, name: CellActivation, x: Any) -> Any:
        return CURVES[name](x) if name in CURVES else x.clip(min=0) if name == "relu" else x

    def gate(self, x: Any) -> Any:
        return self.curve(self.gate_activation, x)

    def activate(self, x: Any) -> Any:
        return self.curve(self.activation, x)

    def gated(self, gate: Any, x: Any) -> Any:
        return gate * x

    def mix(self, gate: Any, first: Any, second: Any) -> Any:
        """`first` where the gate is 1, and `second` where it is 0."""
        return second + self.gated(gate, first - second)

    def remember(self, x: Any, limit: float) -> Any:
        """`x` as an LSTM's memory holds it."""
        return x.clip(-limit, limit)

    def recall(self, memory: Any) -> Any:
        """The memory in the form of a sum, for an activation."""
        return memory


class FixedPoint(Arithmetic):
    """Makes `CellNode`s. Sums have `frac` fraction bits, and gates `state.bits - 1`."""

    def __init__(
        self,
        activation: CellActivation,
        gate_activation: GateActivation,
        *,
        frac: int,
        state: Format,
    ) -> None:
        super().__init__(activation, gate_activation)
        self._frac, self._state = frac, state
        self._gate = Format(state.bits, state.bits - 1, signed=False)

    def gate(self, x: CellNode) -> CellNode:
        return self._curve("gate", self.gate_activation, x, self._gate)

    def activate(self, x: CellNode) -> CellNode:
        if self.activation in CURVES:
            return self._curve("activation", self.activation, x, self._state)
        limits = self._state.interval
        limits = replace(limits, low=0) if self.activation == "relu" else limits
        return _rounded(x, self._frac - self._state.frac, limits)

    def gated(self, gate: CellNode, x: CellNode) -> CellNode:
        span = Interval.hull(x.interval * end for end in (gate.interval.low, gate.interval.high))
        return _rounded(Multiplication(span, (gate, x)), self._gate.frac)

    def mix(self, gate: CellNode, first: CellNode, second: CellNode) -> CellNode:
        total: CellNode = super().mix(gate, first, second)
        return replace(total, interval=Interval.hull([first.interval, second.interval]))

    def remember(self, x: CellNode, limit: float) -> CellNode:
        return _rounded(x, 0, self.memory(limit))

    def memory(self, limit: float) -> Interval:
        steps = round(limit * 2.0**self._state.frac)
        return Interval(-steps, steps - 1)

    def recall(self, memory: CellNode) -> CellNode:
        return _rounded(memory, self._state.frac - self._frac)

    def _curve(self, role: str, name: CellActivation, x: CellNode, format: Format) -> CellNode:
        reach = _TABLE_REACH << self._frac
        heights = CURVES[name](np.ldexp(np.arange(-reach, reach), -self._frac))
        values = np.floor(np.ldexp(heights, format.frac) + 0.5).clip(*format.bounds)
        # Ends that are level need no entries.
        while (quarter := len(values) // 4) and (
            values[0] == values[quarter] and values[-1] == values[-1 - quarter]
        ):
            values = values[quarter:-quarter]
        span = Interval(int(values[0]), int(values[-1]))
        return Curve(span, (x,), role, values.astype(np.int64))


def _rounded(x: CellNode, shift: int, limits: Interval | None = None) -> CellNode:
    node = Rescale(x.interval, (x,), shift)
    span = node.unsaturated
    if limits:
        span = Interval(limits.clip(span.low), limits.clip(span.high))
    return replace(node, interval=span) if shift or span != x.interval else x


def in_order(results: Iterable[CellNode]) -> list[CellNode]:
    """All that `results` are made from, each after its operands."""

    def walk(node: CellNode) -> Iterator[CellNode]:
        for operand in node.operands:
            yield from walk(operand)
        yield node

    return list(dict.fromkeys(node for result in results for node in walk(result)))


@dataclass(frozen=True, eq=False)
class Pass:
    """One trip round the loop: the matrix multiplies `factor` to give `sums`, and then each unit
    works out its `results`. Both are named as an `CellInput`'s source is."""

    factor: str
    sums: str
    results: Mapping[str, CellNode]

    @property
    def nodes(self) -> list[CellNode]:
        return in_order(self.results.values())
