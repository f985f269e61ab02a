"""From sums of many terms, each read at a given stage, to two-input adders and delay registers."""

from collections import defaultdict
from typing import NamedTuple

from twncc.adders.graph import AdderGraph, Row
from twncc.adders.signs import push_signs


class Sum(NamedTuple):
    stage: int
    terms: list[tuple[int, int, int]]
    """The node of each term, its sign, and the stage at which it is read."""


class _Value(NamedTuple):
    size: int
    """How many inputs it sums, which sets its width."""
    node: int
    sign: int


def pipeline(inputs: int, shared: dict[int, Sum], outputs: list[Sum]) -> AdderGraph:
    """The graph of these sums. `shared` has the subexpressions by node, in order of stage."""
    builder = _Builder(inputs)
    named = {node: (0, _Value(1, node, 1)) for node in range(inputs)}

    def build(total: Sum) -> _Value:
        arriving = defaultdict(list)
        for term, sign, read in total.terms:
            stage, value = named[term]
            node = builder.delay(value.node, read - stage)
            arriving[read].append(_Value(value.size, node, sign * value.sign))
        values: list[_Value] = []
        for stage in range(min(arriving), total.stage):
            values = builder.add_pairs(values + arriving[stage])
        (value,) = values + arriving[total.stage]
        return value

    for node, total in shared.items():
        named[node] = total.stage, build(total)
    nodes = [builder.signed(build(total)) if total.terms else -1 for total in outputs]
    graph, _ = push_signs(AdderGraph.from_rows(inputs, builder.rows, nodes))
    return graph.aligned().pruned()


class _Builder:
    def __init__(self, inputs: int) -> None:
        self.inputs = inputs
        self.rows: list[Row] = []
        self.delayed: dict[int, int] = {}

    def delay(self, node: int, stages: int) -> int:
        for _ in range(stages):
            if node not in self.delayed:
                self.delayed[node] = self._append([(node, 1)])
            node = self.delayed[node]
        return node

    def add_pairs(self, values: list[_Value]) -> list[_Value]:
        """The next stage. An adder is as wide as its wider operand, so like joins like."""
        values.sort()
        sums = [
            _Value(first.size + second.size, self._append([first[1:], second[1:]]), 1)
            for first, second in zip(values[::2], values[1::2], strict=False)
        ]
        if len(values) % 2:
            sums.append(values[-1]._replace(node=self.delay(values[-1].node, 1)))
        return sums

    def signed(self, value: _Value) -> int:
        return value.node if value.sign > 0 else self._append([(value.node, -1)])

    def _append(self, row: Row) -> int:
        self.rows.append(row)
        return self.inputs + len(self.rows) - 1
