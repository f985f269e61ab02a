"""From sums of many terms to two-input adders and delay registers, each at its stage.

A value has one chain of delay registers, which all its readers share. An output that reads its
terms at stages `s` needs one delay for each bit set in `2**depth - sum(2**s)`, since a delay is
needed wherever a stage has an odd number of values to pair up.
"""

import heapq
from dataclasses import dataclass, field

from twncc.adders.graph import AdderGraph, Row
from twncc.adders.signs import push_signs

Terms = list[tuple[int, int]]
"""The node and the sign of each term of a sum."""


@dataclass(frozen=True)
class Sums:
    """A circuit with no registers. Nodes `0 .. inputs-1` are the inputs."""

    inputs: int
    shared: dict[int, Terms]
    """The subexpressions by node, each after those that it uses."""
    outputs: list[Terms]


@dataclass
class _Values:
    """The inputs, then the two-input adders of the subexpressions."""

    operands: list[Terms]
    stages: list[int]
    sizes: list[int]
    """How many inputs each value sums, which sets its width."""
    outputs: list[Terms] = field(default_factory=list)

    def room(self, terms: Terms) -> int:
        return sum(1 << self.stages[value] for value, _ in terms)


def pipeline(sums: Sums) -> AdderGraph:
    values = _split(sums)
    depth = max((values.room(terms) - 1).bit_length() for terms in values.outputs if terms or [0])
    return push_signs(_Builder(values, sums.inputs, depth).build())[0]


def _split(sums: Sums) -> _Values:
    """Split each subexpression into adders, joining the two earliest operands first."""
    values = _Values([[] for _ in range(sums.inputs)], [0] * sums.inputs, [1] * sums.inputs)
    value_of = {node: node for node in range(sums.inputs)}
    for node, terms in sums.shared.items():
        named = [(value_of[term], sign) for term, sign in terms]
        heap = sorted((values.stages[each], values.sizes[each], each, sign) for each, sign in named)
        while len(heap) > 1:
            first, second = heapq.heappop(heap), heapq.heappop(heap)
            stage, size = second[0] + 1, first[1] + second[1]
            heapq.heappush(heap, (stage, size, len(values.stages), 1))
            values.operands.append([first[2:], second[2:]])
            values.stages.append(stage)
            values.sizes.append(size)
        value_of[node] = heap[0][2]
    values.outputs = [[(value_of[term], sign) for term, sign in terms] for terms in sums.outputs]
    return values


class _Builder:
    def __init__(self, values: _Values, inputs: int, depth: int) -> None:
        self.values, self.inputs, self.depth = values, inputs, depth
        self.rows: list[Row] = []
        self.chains = [[node] for node in range(inputs)]

    def build(self) -> AdderGraph:
        for value in range(self.inputs, len(self.values.stages)):
            self.chains.append([self._add(self.values.operands[value], self.values.stages[value])])
        outputs = [self._output(terms) for terms in self.values.outputs]
        return AdderGraph.from_rows(self.inputs, self.rows, outputs)

    def _row(self, row: Row) -> int:
        self.rows.append(row)
        return self.inputs + len(self.rows) - 1

    def _read(self, value: int, stage: int) -> int:
        chain, delay = self.chains[value], stage - self.values.stages[value]
        while len(chain) <= delay:
            chain.append(self._row([(chain[-1], 1)]))
        return chain[delay]

    def _add(self, operands: Terms, stage: int) -> int:
        return self._row([(self._read(value, stage - 1), sign) for value, sign in operands])

    def _output(self, terms: Terms) -> int:
        if not terms:
            return -1
        stages, sizes = self.values.stages, self.values.sizes
        heap = sorted((stages[value], sizes[value], value, sign) for value, sign in terms)
        while len(heap) > 1:
            first, second = heapq.heappop(heap), heapq.heappop(heap)
            stage, size = second[0] + 1, first[1] + second[1]
            heapq.heappush(heap, (stage, size, len(stages), 1))
            self.chains.append([self._add([first[2:], second[2:]], stage)])
            stages.append(stage)
            sizes.append(size)
        node = self.chains[heap[0][2]][0]
        return node if heap[0][3] > 0 else self._row([(node, -1)])
