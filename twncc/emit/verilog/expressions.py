"""Amaranth values as Verilog expressions in which every operand has exactly the right width.

Verilog widens operands to suit their context and Amaranth does not. Spelling out each extension
makes the two agree, and leaves a linter nothing to warn of.
"""

# amaranth-stubs does not describe the fields of Amaranth's syntax tree.
# mypy: disable-error-code="attr-defined"

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from amaranth.hdl import Const, Shape, Signal, Value

from twncc.emit.verilog import syntax
from twncc.emit.verilog.hierarchy import Module, operands_of
from twncc.emit.verilog.internals import Concat, Operator, Part, Slice, SwitchValue
from twncc.emit.verilog.statements import Patterns, cases_of
from twncc.emit.verilog.syntax import FALSE, TRUE, Text, binary, concatenation, literal, unary

_WIRE_NAMES = {"+": "sum", "-": "difference", "*": "product", "<<": "shifted", ">>": "shifted"}
_REDUCTIONS = {"b": "|", "r|": "|", "r&": "&", "r^": "^"}
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "<": int.__lt__,
    "<=": int.__le__,
    ">": int.__gt__,
    ">=": int.__ge__,
}
_REFERENCE = re.compile(r"(?<![\w'$])([A-Za-z_]\w*)(?:\[(\d+)(?::(\d+))?\])?")


class Expressions:
    """Prints the values of one module, and collects the extra wires that they need."""

    def __init__(self, module: Module, names: dict[int, str], fresh: Callable[[str], str]) -> None:
        self.wires: list[str] = []
        self.subject = "wire"
        """What is being computed. Extra wires are named after it."""
        self._module = module
        self._names = dict(names)
        self._fresh = fresh
        # Each entry holds its value, so that the `id` is not used again.
        self._shapes: dict[int, tuple[Shape, Value]] = {}
        self._edges: dict[int, list[int]] = {}
        self._wire_widths: dict[str, int] = {}
        self._read_bits: dict[str, int] = {}

    def read(self, expression: Text) -> str:
        """The text of an expression that goes into the module, noting which bits it reads."""
        for name, high, low in _REFERENCE.findall(expression.text):
            mask = (2 << int(high)) - (1 << int(low or high)) if high else -1
            self._read_bits[name] = self._read_bits.get(name, 0) | mask
        return expression.text

    def unread(self, widths: dict[str, int]) -> Iterator[str]:
        """The parts of these signals, and of the extra wires, that no expression has read."""
        for name, width in (widths | self._wire_widths).items():
            spare = ((1 << width) - 1) & ~self._read_bits.get(name, 0)
            for run in re.finditer("1+", f"{spare:b}"[::-1]) if spare else ():
                yield _select(name, width, run.start(), len(run[0]))

    def whole(self, value: Value) -> Text:
        return self.bits(value, 0, max(self._shape(value).width, 1))

    def bits(self, value: Any, low: int, width: int) -> Text:
        """`width` bits of `value` from bit `low`, extended by its sign or by zeros."""
        value = self._module.resolve(value)
        if id(value) not in self._names:
            if isinstance(value, Const):
                return literal(value.value >> low, width)
            if isinstance(value, Signal):
                return literal(value.init >> low, width)
            if (amount := _shift(value)) is not None:
                zeros = min(max(-amount - low, 0), width)
                parts = [literal(0, zeros)] if zeros else []
                if zeros < width:
                    parts.append(self.bits(value.operands[0], low + amount + zeros, width - zeros))
                return concatenation(parts)
        shape = self._shape(value)
        if id(value) not in self._names and self._needs_wire(value, low, width):
            self._add_wire(value)
        inside = min(max(shape.width - low, 0), width)
        # Arithmetic is exact, so it can take one more bit by widening its operands.
        if inside == width or (self._is_sum(value) and width == shape.width + 1):
            return self._inside(value, low, width)
        fill = self.bits(value, shape.width - 1, 1) if shape.signed else FALSE
        parts = [self._inside(value, low, inside)] if inside else []
        return concatenation([*parts, syntax.replication(fill, width - inside)])

    def matches(self, test: Value, patterns: Patterns) -> Text:
        if patterns is None:
            return TRUE
        return syntax.disjunction(self._matches(test, pattern) for pattern in patterns)

    def _matches(self, test: Value, pattern: str) -> Text:
        if len(pattern) > 1 and "-" not in pattern:
            return binary(self.whole(test), "==", literal(int(pattern, 2), len(pattern)))
        return syntax.conjunction(
            self.bits(test, bit, 1) if wanted == "1" else syntax.negation(self.bits(test, bit, 1))
            for bit, wanted in enumerate(reversed(pattern))
            if wanted != "-"
        )

    def _shape(self, value: Value) -> Shape:
        if id(value) not in self._shapes:
            self._shapes[id(value)] = value.shape(), value
        return self._shapes[id(value)][0]

    def _is_sum(self, value: Any) -> bool:
        return getattr(value, "operator", "") in ("+", "-") and id(value) not in self._names

    def _needs_wire(self, value: Any, low: int, width: int) -> bool:
        operator, shape = getattr(value, "operator", ""), self._shape(value)
        if not shape.width or operator in ("u", "s") or isinstance(value, Slice | Concat):
            return False
        # Verilog cannot select the upper bits of an expression.
        if operator in _WIRE_NAMES and (low or (shape.signed and width > shape.width + 1)):
            return True
        if operator == ">>" or (operator in ("*", "<<") and shape.signed):
            return True
        if shape.signed and low + width > shape.width and not self._is_sum(value):
            return True
        if self._module.uses[id(value)] < 2:
            return False
        plain = all(isinstance(operand, Signal | Const | Slice) for operand in operands_of(value))
        return not (plain and (shape.width == 1 or operator == "~"))

    def _add_wire(self, value: Any) -> None:
        shape = self._shape(value)
        text = self.read(self._inside(value, 0, shape.width))
        kind = "condition" if shape.width == 1 else "value"
        name = self._fresh(
            f"{self.subject}_{_WIRE_NAMES.get(getattr(value, 'operator', ''), kind)}"
        )
        self.wires.append(f"wire {syntax.span(shape.width, signed=shape.signed)}{name} = {text};")
        self._names[id(value)] = name
        self._wire_widths[name] = shape.width

    def _inside(self, value: Any, low: int, width: int) -> Text:
        """Bits that all lie inside `value`."""
        if id(value) in self._names:
            name, shape = self._names[id(value)], self._shape(value)
            signed = shape.signed and width == shape.width
            return Text(_select(name, shape.width, low, width), signed=signed)
        if isinstance(value, Slice):
            return self.bits(value.value, value.start + low, width)
        if isinstance(value, Concat):
            return self._concatenation(value, low, width)
        if isinstance(value, SwitchValue):
            cases = [
                (patterns, self.bits(choice, low, width)) for patterns, choice in _live(value.cases)
            ]
            return self._selection(value.test, cases, literal(0, width))
        if _is_truth_table(value):
            return self._truth_table(value.value, value.offset)
        if isinstance(value, Part):
            test, slices = cases_of(value)
            cases = [
                (patterns, self.bits(value.value, index * value.stride + low, width))
                for index, (patterns, _) in enumerate(slices)
            ]
            beyond = self.bits(value.value, self._shape(value.value).width, width)
            return self._selection(test, cases, beyond)
        if isinstance(value, Operator):
            return self._operation(value, low, width)
        raise NotImplementedError(f"no Verilog for {value!r}")

    def _truth_table(self, table: Const, index: Value) -> Text:
        name, place = self._fresh(f"{self.subject}_table"), self.whole(index)
        contents = syntax.pattern(table.value % (1 << len(table)), len(table))
        self.wires.append(f"wire {syntax.span(len(table))}{name} = {contents.text};")
        return Text(f"{name}[{{{place.text}}}]" if place.signed else f"{name}[{place.text}]")

    def _concatenation(self, value: Any, low: int, width: int) -> Text:
        if id(value) not in self._edges:
            self._edges[id(value)] = [0, *accumulate(self._shape(p).width for p in value.parts)]
        edges, parts, high = self._edges[id(value)], [], low + width
        while low < high:
            index = bisect_right(edges, low) - 1
            stop = min(edges[index + 1], high)
            parts.append(self.bits(value.parts[index], low - edges[index], stop - low))
            low = stop
        return concatenation(parts)

    def _operation(self, value: Any, low: int, width: int) -> Text:
        operator, (first, *others) = value.operator, value.operands
        if operator in ("u", "s"):
            return self.bits(first, low, width)
        if operator in _REDUCTIONS:
            size = self._shape(first).width
            if not size:
                return TRUE if operator == "r&" else FALSE
            return (
                unary(_REDUCTIONS[operator], self.whole(first)) if size > 1 else self.whole(first)
            )
        if not others:
            return unary(operator, self.bits(first, low, width))
        (second,) = others
        signed = self._shape(value).signed
        if operator == "*" and signed:
            # Operands at their own widths let synthesis choose the smallest multiplier.
            factors = [
                self._signed(
                    operand, width if isinstance(operand, Const) else self._signed_width(operand)
                )
                for operand in (first, second)
            ]
            return binary(factors[0], "*", factors[1])
        if operator in ("+", "-", "*", "&", "|", "^"):
            return binary(self.bits(first, low, width), operator, self.bits(second, low, width))
        if operator == ">>" and signed:
            return binary(self._signed(first, width), ">>>", self.whole(second))
        if operator in ("<<", ">>"):
            return binary(self.bits(first, 0, width), operator, self.whole(second))
        if operator in ("==", "!=", *_COMPARISONS):
            return self._comparison(first, operator, second)
        raise NotImplementedError(f"no Verilog for the operator {operator}")

    def _comparison(self, first: Value, operator: str, second: Value) -> Text:
        sides = (first, second)
        signed = any(self._shape(side).signed for side in sides)
        width = max(1, *(self._signed_width(s) if signed else self._shape(s).width for s in sides))
        if operator not in _COMPARISONS:
            return binary(self.bits(first, 0, width), operator, self.bits(second, 0, width))
        # Linters reject a comparison that the widths alone decide.
        outcomes = {
            _COMPARISONS[operator](a, b) for a in self._ends(first) for b in self._ends(second)
        }
        if len(outcomes) == 1:
            return TRUE if outcomes.pop() else FALSE
        if signed:
            return binary(self._signed(first, width), operator, self._signed(second, width))
        left, right = (self.bits(side, 0, width) for side in sides)
        if left.signed and right.signed:
            left = Text(f"$unsigned({left.text})")
        return binary(left, operator, right)

    def _ends(self, value: Value) -> tuple[int, ...]:
        if isinstance(value, Const):
            return (value.value,)
        shape = self._shape(value)
        low = -(1 << (shape.width - 1)) if shape.signed else 0
        return low, low + (1 << shape.width) - 1

    def _signed_width(self, value: Value) -> int:
        shape = self._shape(value)
        return shape.width + (not shape.signed)

    def _signed(self, value: Value, width: int) -> Text:
        if isinstance(value, Const) and abs(value.value) < 1 << min(width - 1, 64):
            number = Text(f"{width}'sd{abs(value.value)}", signed=True)
            return unary("-", number) if value.value < 0 else number
        text = self.bits(value, 0, width)
        return (
            text if text.signed and not text.operator else Text(f"$signed({text.text})", "", True)
        )

    def _selection(self, test: Value, cases: list[tuple[Patterns, Text]], otherwise: Text) -> Text:
        if cases and cases[-1][0] is None:
            otherwise = cases.pop()[1]
        table = {p: text for patterns, text in reversed(cases) for p in patterns or ()}
        if len(table) > 2 and not any("-" in pattern for pattern in table):
            return self._multiplexer(test, table, otherwise)
        if len(cases) == 1 and list(table) == ["0" * self._shape(test).width]:
            return syntax.choice(self._any(test), otherwise, cases[0][1])
        for patterns, text in reversed(cases):
            otherwise = syntax.choice(self.matches(test, patterns), text, otherwise)
        return otherwise

    def _any(self, test: Value) -> Text:
        return unary("|", self.whole(test)) if self._shape(test).width > 1 else self.whole(test)

    def _multiplexer(self, test: Value, table: dict[str, Text], otherwise: Text) -> Text:
        """A tree on the bits of `test`, which is shallower than a chain of comparisons."""
        if not table or "" in table:
            return table.get("", otherwise)
        one, zero = (
            self._multiplexer(test, {p[1:]: t for p, t in table.items() if p[0] == bit}, otherwise)
            for bit in "10"
        )
        return syntax.choice(self.bits(test, len(next(iter(table))) - 1, 1), one, zero)


def _select(name: str, size: int, low: int, width: int) -> str:
    if width == size:
        return name
    return f"{name}[{low}]" if width == 1 else f"{name}[{low + width - 1}:{low}]"


def _shift(value: Any) -> int | None:
    """How far right a shift by a constant goes, or None for any other value."""
    if getattr(value, "operator", "") in ("<<", ">>") and isinstance(value.operands[1], Const):
        return value.operands[1].value * (1 if value.operator == ">>" else -1)
    return None


def _is_truth_table(value: Any) -> bool:
    """Whether it is one bit of a constant that has a bit for each value of the index."""
    one_bit = isinstance(value, Part) and value.width == value.stride == 1
    return (
        one_bit
        and isinstance(value.value, Const)
        and len(value.value) == 1 << len(value.offset) > 1
    )


def _live(cases: Sequence[tuple[Patterns, Value]]) -> Sequence[tuple[Patterns, Value]]:
    """The cases up to the first that matches everything."""
    return cases[: next((i for i, case in enumerate(cases) if case[0] is None), len(cases)) + 1]
