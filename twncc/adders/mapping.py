"""Mapping sums of many terms to adders of two or three operands."""

from collections import defaultdict
from typing import NamedTuple

from twncc.adders.graph import AdderGraph, Row
from twncc.adders.signs import push_signs


class Sum(NamedTuple):
    level: int
    terms: list[tuple[int, int, int]]
    """The node of each term, its factor, and the level at which it is read."""


class Sums(NamedTuple):
    """What the search finds: a combinational graph of sums of any length."""

    inputs: int
    shared: dict[int, Sum]
    """The subexpressions by node, in order of level."""
    outputs: list[Sum]


class _Value(NamedTuple):
    """`sign * unit * node`, where `unit` is a power of two."""

    size: int
    """The total of its coefficients' magnitudes, which sets its top bit."""
    unit: int
    node: int
    sign: int


def map_sums(sums: Sums, *, operands: int) -> AdderGraph:
    """The graph of these sums, with the fewest adders of so many operands."""
    builder = _Builder(sums.inputs, operands)
    named = {node: (0, _Value(1, 1, node, 1)) for node in range(sums.inputs)}

    def build(total: Sum) -> _Value:
        arriving = defaultdict(list)
        for term, factor, read in total.terms:
            level, (size, unit, node, sign) = named[term]
            node, sign = builder.delay(node, read - level), sign if factor > 0 else -sign
            arriving[read].append(_Value(size * abs(factor), unit * abs(factor), node, sign))
        values: list[_Value] = []
        # Adders of three leave one of two in a sum of an even number of terms.
        builder.pairs_left = len(total.terms) if operands == 2 else 1 - len(total.terms) % 2
        for level in range(min(arriving), total.level):
            values = builder.add_level(values + arriving[level])
        (value,) = values + arriving[total.level]
        return value

    for node, total in sums.shared.items():
        named[node] = total.level, build(total)
    nodes = [builder.output(build(total)) if total.terms else -1 for total in sums.outputs]
    graph, _ = push_signs(AdderGraph.from_rows(sums.inputs, builder.rows, nodes))
    return graph.aligned().pruned()


class _Builder:
    def __init__(self, inputs: int, operands: int) -> None:
        self.inputs, self.operands = inputs, operands
        self.pairs_left = 0
        self.rows: list[Row] = []
        self.delayed: dict[int, int] = {}
        self.shifted: dict[tuple[int, int], int] = {}

    def delay(self, node: int, levels: int) -> int:
        for _ in range(levels):
            if node not in self.delayed:
                self.delayed[node] = self._append([(node, 1)])
            node = self.delayed[node]
        return node

    def add_level(self, values: list[_Value]) -> list[_Value]:
        """The next level. An adder is as wide as its operands span, so like joins like."""
        values.sort()
        step = self.operands
        full = len(values) - len(values) % step
        groups = [values[start : start + step] for start in range(0, full, step)]
        left = values[full:]
        if len(left) == 2 and self.pairs_left:
            self.pairs_left -= 1
            groups, left = [*groups, left], []
        waiting = [waiter._replace(node=self.delay(waiter.node, 1)) for waiter in left]
        return [*map(self._add, groups), *waiting]

    def output(self, value: _Value) -> int:
        """A node for `value`. Only rows have shifts, so its own goes into a copy of its row."""
        node, unit = value.node, value.unit
        if unit > 1 and node < self.inputs:
            return self._append([(node, unit * value.sign)])
        if unit > 1:
            if (node, unit) not in self.shifted:
                row = [
                    (operand, factor * unit) for operand, factor in self.rows[node - self.inputs]
                ]
                self.shifted[node, unit] = self._append(row)
            node = self.shifted[node, unit]
        return node if value.sign > 0 else self._append([(node, -1)])

    def _add(self, group: list[_Value]) -> _Value:
        unit = min(term.unit for term in group)
        node = self._append([(term.node, term.sign * term.unit // unit) for term in group])
        return _Value(sum(term.size for term in group), unit, node, 1)

    def _append(self, row: Row) -> int:
        self.rows.append(row)
        return self.inputs + len(self.rows) - 1
