"""`gru`, `lstm` and `rnn`: the part of a recurrent layer that depends on its state.

The input's share of each gate comes from the layers before: usually a 1x1 `conv` and an `affine`.
Channels of that input, and columns of the matrix, run over units and then gates (fastest).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from twncc import limits
from twncc.errors import TwnccError
from twncc.fixed import Format, Interval, Ints, Reals
from twncc.io.matrix_file import read_weights
from twncc.ir.c_code import CCode, loop
from twncc.ir.cell import (
    Arithmetic,
    CellActivation,
    CellInput,
    CellNode,
    Curve,
    FixedPoint,
    GateActivation,
    Pass,
)
from twncc.ir.formats import FormatKeys, check_format, check_frac, format_keys
from twncc.ir.layer import FileKeys, named_file
from twncc.ir.ops.affine import Affine
from twncc.ir.ops.dense import Dense
from twncc.ir.ops.weighted import Weighted
from twncc.ir.tensor import Ranges, Tensor

MOST_STATE_BITS = 24
MOST_MEMORY_BITS = 32
FINEST_SUM = 12
"""With so many fraction bits in a sum, a table has `limits.TABLE_ENTRIES` entries."""

State = tuple[Any, Any]
"""What a step leaves for the next: the output, and the memory that only an LSTM has."""
Project = Callable[[Any], Sequence[Any]]
"""From a value for each unit to the matrix's share of each gate."""


class RecurrentKeys(FormatKeys, FileKeys):
    weights: str
    weight_frac: int | None = None
    gain: float | list[float] = 1.0
    coefficient_frac: int = 0
    activation: CellActivation = "tanh"
    output: Literal["last", "all"] = "last"


class GruKeys(RecurrentKeys):
    gate_activation: GateActivation = "sigmoid"
    reset_after: bool = True
    bias: float | list[float] = 0.0


class LstmKeys(RecurrentKeys):
    gate_activation: GateActivation = "sigmoid"
    memory_limit: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Recurrent(Weighted):
    """Each position is a step, and each frame starts from a state of zeros."""

    gates: ClassVar[int]
    own_keys: ClassVar[tuple[str, ...]] = ()
    all_steps: bool = False
    activation: CellActivation = "tanh"
    gate_activation: GateActivation = "sigmoid"
    gain: Reals | float = 1.0
    """Of each column of the matrix."""
    bias: Reals | float = 0.0
    """For each unit of a GRU, what its reset gate multiplies besides the matrix's sum."""
    coefficient_frac: int = 0
    format: Format = Format(8, 7, signed=True, narrow=True)  # noqa: RUF009 (frozen)
    """Of the state."""
    memory_limit: float = inf
    """At plus or minus which an LSTM's memory saturates."""
    endless: bool = False
    """Whether frames are the hops of one signal, and hand their state on. No file says so."""

    def update(self, math: Arithmetic, project: Project, x: Any, state: State, bias: Any) -> State:
        """The cell's equations. `x` has the input's share of each gate."""
        raise NotImplementedError

    @classmethod
    def read(cls, keys: RecurrentKeys, tensors: Sequence[Tensor], folder: Path) -> Self:
        cls._check_input(tensors[0])
        check_frac(keys.weight_frac or 0, key="weight_frac")
        path, units = named_file(folder, keys.weights), tensors[0].channels // cls.gates
        own: dict[str, Any] = {key: getattr(keys, key) for key in ("gain", *cls.own_keys)}
        own |= {key: np.array(value) for key, value in own.items() if isinstance(value, list)}
        return cls(
            keys.name,
            read_weights(path, rows=units, frac=keys.weight_frac, header=keys.header),
            weight_frac=keys.weight_frac,
            all_steps=keys.output == "all",
            activation=keys.activation,
            coefficient_frac=keys.coefficient_frac,
            format=keys.number_format,
            **own,
        )

    def keys(self) -> dict[str, Any]:
        own = "activation", *self.own_keys, "coefficient_frac", "gain"
        return {
            "weight_frac": self.weight_frac,
            "output": "all" if self.all_steps else "last",
            **format_keys(self.format),
            **{key: np.asarray(getattr(self, key)).tolist() for key in own},
        }

    @property
    def units(self) -> int:
        return len(self.weights)

    @classmethod
    def _check_input(cls, tensor: Tensor) -> None:
        if len(tensor.shape) == 1 or tensor.channels % cls.gates:
            raise TwnccError(
                f"its input has shape {list(tensor.shape)}; it must be [steps, channels], with "
                f"{cls.gates} channel(s) for each unit, as a conv with kernel = [1] gives"
            )
        if not 0 <= tensor.frac <= FINEST_SUM:
            raise TwnccError(
                f"its input has {tensor.frac} fraction bits, and needs 0 to {FINEST_SUM}; "
                "put an affine before it"
            )

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        self._check_input(tensor)
        self._check_weights(rows=tensor.channels // self.gates)
        if (columns := self.weights.shape[1]) != tensor.channels:
            raise TwnccError(
                f"the weights have {columns:,} columns; they need {tensor.channels:,}, "
                "one for each channel of its input"
            )
        check_format(self.format)
        check_frac(self.coefficient_frac, key="coefficient_frac")
        limits.check(self.format.bits, MOST_STATE_BITS, what="bits")
        limits.check(abs(self.format.frac), MOST_STATE_BITS, what="the magnitude of frac")
        for key, count, noun in (("gain", columns, "column"), ("bias", self.units, "unit")):
            if np.shape(values := getattr(self, key)) not in ((), (count,)):
                raise TwnccError(
                    f"{key} has {np.size(values):,} entries; "
                    f"give one number, or a list of {count:,} with one per {noun}"
                )
            if not (np.abs(values) < 2**MOST_MEMORY_BITS).all():
                raise TwnccError(f"{key} must be finite, and under 2^{MOST_MEMORY_BITS} in size")

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        sizes = (size if self.all_steps else 1 for size in tensor.shape[:-1])
        return Tensor((*sizes, self.units), self.format.frac)

    def products(self, tensor: Tensor) -> int:
        return self.weights.size * tensor.positions

    def projection(self, frac: int) -> tuple[Dense, Affine]:
        """From a value for each unit to sums with `frac` fraction bits, which never saturate."""
        zeros, wide = np.zeros(self.weights.shape[1]), Format(limits.FORMAT_BITS, frac, signed=True)
        scale = Affine(self.name, zeros + self.gain, zeros, self.coefficient_frac, wide, "nearest")
        return Dense(self.name, self.weights, weight_frac=self.weight_frac), scale

    def biases(self, frac: int) -> Ints:
        return np.rint(np.ldexp(self.bias + np.zeros(self.units), frac)).astype(np.int64)

    def passes(self, frac: int, inputs: Interval) -> list[Pass]:
        """A step in integers, for inputs in that interval with `frac` fraction bits."""
        dense, scale = self.projection(frac)
        words, vector = self.format.interval, Tensor((self.units,), self.format.frac)
        products = dense.ranges([(words,) * self.units], [vector])
        sums, biases = scale.ranges([products], [dense.output(vector)]), self.biases(frac)
        factors: list[CellNode] = []

        def project(factor: CellNode) -> list[CellNode]:
            source: Literal["sums", "reset_sums"] = "reset_sums" if factors else "sums"
            factors.append(factor)
            spans = (Interval.hull(sums[gate :: self.gates]) for gate in range(self.gates))
            return [CellInput(span, (), source, gate) for gate, span in enumerate(spans)]

        math = FixedPoint(self.activation, self.gate_activation, frac=frac, state=self.format)
        memory = math.memory(self.memory_limit) if self.memory_limit < inf else words
        x = [CellInput(inputs, (), "x", gate) for gate in range(self.gates)]
        before = CellInput(words, (), "state"), CellInput(memory, (), "memory")
        bias = CellInput(Interval(int(biases.min()), int(biases.max())), (), "bias")
        state, kept = self.update(math, project, x, before, bias)
        results = {"state": state} | ({} if kept is before[1] else {"memory": kept})
        if len(factors) == 1:
            return [Pass("state", "sums", results)]
        return [Pass("state", "sums", {"reset": factors[1]}), Pass("reset", "reset_sums", results)]

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        passes = self.passes(tensors[0].frac, Interval.hull(ranges[0]))
        nodes = [node for trip in passes for node in trip.nodes]
        # Twice the values leaves room for the half that rounding adds.
        self._check_width([node.interval * 2 for node in nodes], advice="narrow its input or state")
        return (self.format.interval,) * self.units

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        x, frac = arrays[0], tensors[0].frac
        steps = x.reshape(1 if self.endless else len(x), -1, x.shape[-1]) if len(x) else x
        passes = self.passes(frac, Interval(int(x.min(initial=0)), int(x.max(initial=0))))
        dense, scale = self.projection(frac)
        multipliers, offsets, shift = scale.terms(self.format.frac + (self.weight_frac or 0))
        factors, halves = np.array(multipliers), np.array(offsets)
        zeros, orders = np.zeros((len(steps), self.units), np.int64), [p.nodes for p in passes]
        arrays_of = {"state": zeros, "memory": zeros, "bias": zeros + self.biases(frac)}
        states = np.empty((*steps.shape[:-1], self.units), np.int64)
        for step in range(steps.shape[1] if len(x) else 0):
            arrays_of["x"], values = steps[:, step], dict[CellNode, Ints]()
            for trip, nodes in zip(passes, orders, strict=True):
                sums = dense.integer([arrays_of[trip.factor]], ())
                arrays_of[trip.sums] = scale.shifted(sums * factors + halves, shift)
                for node in nodes:
                    if isinstance(node, CellInput):
                        source = arrays_of[node.source]
                        values[node] = source[:, node.gate :: source.shape[1] // self.units]
                    else:
                        values[node] = node.evaluate(*map(values.__getitem__, node.operands))
                arrays_of |= {name: values[node] for name, node in trip.results.items()}
            states[:, step] = arrays_of["state"]
        return self._given(states, x)

    def unroll(self, x: Reals, math: Arithmetic | None = None) -> Reals:
        """The state after each step, in real numbers, with the shape `(frames, steps, units)`."""
        math = math or Arithmetic(self.activation, self.gate_activation)
        project = partial(self.project, self.numbers() * self.gain)
        steps = x.reshape(len(x), Tensor(x.shape[1:]).positions, x.shape[-1])
        states, zeros = np.empty((*steps.shape[:-1], self.units)), np.zeros((len(x), self.units))
        state = zeros, zeros
        for step in range(steps.shape[1]):
            state = self.update(math, project, self.by_gate(steps[:, step]), state, self.bias)
            states[:, step] = state[0]
        return states

    def project(self, matrix: Any, factor: Any) -> list[Any]:
        return self.by_gate(factor @ matrix)

    def by_gate(self, columns: Any) -> list[Any]:
        return [columns[:, gate :: self.gates] for gate in range(self.gates)]

    def real(self, x: Reals, *others: Reals) -> Reals:
        return self._given(self.unroll(x), x)

    def _given(self, states: NDArray[Any], x: NDArray[Any]) -> NDArray[Any]:
        states = states.reshape(len(x), Tensor(x.shape[1:]).positions, self.units)
        shape = self.output(Tensor(x.shape[1:])).shape
        return (states if self.all_steps else states[:, -1]).reshape(len(x), *shape)

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        units, columns = self.weights.shape
        # Saturation is left out only where no input of any width could need it.
        passes = self.passes(tensor.frac, Format(limits.ARITHMETIC_BITS, 0, signed=True).interval)
        _, scale = self.projection(tensor.frac)
        multipliers, offsets, shift = scale.terms(self.format.frac + (self.weight_frac or 0))
        constants: dict[str, Any] = {"weights": self.weights, "multipliers": multipliers}
        for node in (node for trip in passes for node in trip.nodes):
            if isinstance(node, Curve):
                constants[node.name] = node.values
            elif isinstance(node, CellInput) and node.source == "bias":
                constants["bias"] = self.biases(tensor.frac)
        size = units * len(passes[-1].results)
        clear = loop("k", size, "state[k] = 0;").replace("\n", "\n    ")
        body = [f"if (step == start)\n    {clear}"]
        for trip in passes:
            body.append(
                loop(
                    "f",
                    columns,
                    "int64_t sum = 0;",
                    loop("k", units, f"sum += {trip.factor}[k] * weights[k * {columns} + f];"),
                    f"{trip.sums}[f] = shift_right(sum * multipliers[f] + {offsets[0]}, "
                    f"{min(shift, 63)});",
                )
            )
            body.append(loop("k", units, *self._c_unit(trip)))
        body += [loop("k", units, "y[k] = (value)state[k];"), f"x += {columns};"]
        body += [f"y += {units};"] * self.all_steps
        arrays = [f"{trip.sums}[{columns}]" for trip in passes]
        arrays += [f"{trip.factor}[{units}]" for trip in passes[1:]]
        arrays += [f"state[{size}]"] * (not self.endless)
        arrays += [f"*const memory = state + {units}"] * (size > units)
        head = [f"int64_t {', '.join(arrays)};", *["const long start = 0;"] * (not self.endless)]
        text = "\n".join([*head, loop("step", tensor.positions, *body)])
        return CCode(text, constants, state=size * self.endless)

    def _c_unit(self, trip: Pass) -> Iterator[str]:
        names = {node: f"v{number}" for number, node in enumerate(trip.nodes)}
        for node, name in names.items():
            if not isinstance(node, CellInput):
                text = node.c_text(*(names[operand] for operand in node.operands))
            elif node.source in ("x", "sums", "reset_sums"):
                text = f"{node.source}[k * {self.gates} + {node.gate}]"
            else:
                text = f"{node.source}[k]"
            yield f"const int64_t {name} = {text};"
        yield from (f"{result}[k] = {names[node]};" for result, node in trip.results.items())

    def describe(self) -> str:
        return f"{self.units} units, {'every step' if self.all_steps else 'the last step'}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Rnn(Recurrent):
    kind: ClassVar = "rnn"
    schema: ClassVar = RecurrentKeys
    gates: ClassVar = 1

    def update(self, math: Arithmetic, project: Project, x: Any, state: State, bias: Any) -> State:
        return math.activate(x[0] + project(state[0])[0]), state[1]


@dataclass(frozen=True, eq=False, kw_only=True)
class Gru(Recurrent):
    """Its gates are update, reset and candidate."""

    kind: ClassVar = "gru"
    schema: ClassVar = GruKeys
    gates: ClassVar = 3
    own_keys: ClassVar = ("gate_activation", "reset_after", "bias")
    reset_after: bool = True

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        super().check(tensor)
        if np.any(self.bias) and not self.reset_after:
            raise TwnccError("bias needs reset_after = true; add it in the affine before the layer")

    def update(self, math: Arithmetic, project: Project, x: Any, state: State, bias: Any) -> State:
        sums = project(state[0])
        update, reset = math.gate(x[0] + sums[0]), math.gate(x[1] + sums[1])
        if self.reset_after:
            recalled = math.gated(reset, sums[2] + bias)
        else:
            recalled = project(math.gated(reset, state[0]))[2]
        return math.mix(update, state[0], math.activate(x[2] + recalled)), state[1]


@dataclass(frozen=True, eq=False, kw_only=True)
class Lstm(Recurrent):
    """Its gates are input, forget, candidate and output."""

    kind: ClassVar = "lstm"
    schema: ClassVar = LstmKeys
    gates: ClassVar = 4
    own_keys: ClassVar = ("gate_activation", "memory_limit")

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        super().check(tensor)
        if not 1 <= self.memory_limit * 2.0**self.format.frac <= 1 << MOST_MEMORY_BITS - 1:
            raise TwnccError(
                f"memory_limit is {self.memory_limit:g}; it must be from 1 to "
                f"2^{MOST_MEMORY_BITS - 1} steps of the state's format"
            )

    def update(self, math: Arithmetic, project: Project, x: Any, state: State, bias: Any) -> State:
        enter, forget, candidate, leave = (a + b for a, b in zip(x, project(state[0]), strict=True))
        kept = math.gated(math.gate(forget), state[1])
        entered = math.gated(math.gate(enter), math.activate(candidate))
        memory = math.remember(kept + entered, self.memory_limit)
        return math.gated(math.gate(leave), math.activate(math.recall(memory))), memory
