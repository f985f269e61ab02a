"""The adder graph: combinational adders with shifts, in levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from twncc.errors import TwnccError
from twncc.fixed import Interval, Ints

if TYPE_CHECKING:
    import networkx

Row = Sequence[tuple[int, int]]
"""The node and the factor of each operand of one row."""

_COEFFICIENT_BITS = 62


@dataclass(frozen=True, eq=False)
class AdderGraph:
    """Rows that each add up to three shifted, signed nodes of the level before.

    Nodes `0 .. inputs-1` are the inputs, and row `r` of `operands` and `factors` is node
    `inputs + r`. Rows are in dependency order. An unused operand is -1 and has factor 0.

    A row of one operand carries a value across a level, so registers can follow any level.
    `pipeline` chooses which; an op list has them after every one.
    """

    inputs: int
    operands: NDArray[np.int32]
    """Shape `(rows, 3)`."""
    factors: Ints
    """Shape `(rows, 3)`: plus or minus a power of two."""
    outputs: NDArray[np.int32]
    """The node of each output, or -1 for constant zero. They may end at different levels."""

    @staticmethod
    def from_rows(inputs: int, rows: Sequence[Row], outputs: Sequence[int]) -> "AdderGraph":
        unused = ((-1, 0),) * 3
        cells = [cell for row in rows for pair in (*row, *unused)[:3] for cell in pair]
        table = np.array(cells, np.int64).reshape(-1, 3, 2)
        return AdderGraph(
            inputs,
            table[..., 0].astype(np.int32),
            table[..., 1].copy(),
            np.array(outputs, np.int32),
        )

    def to_rows(self) -> list[list[tuple[int, int]]]:
        return [
            [(node, factor) for node, factor in zip(nodes, factors, strict=True) if factor]
            for nodes, factors in zip(self.operands.tolist(), self.factors.tolist(), strict=True)
        ]

    @property
    def shifts(self) -> Ints:
        """The left shift of each operand."""
        return np.asarray(np.bitwise_count(np.maximum(np.abs(self.factors), 1) - 1), np.int64)

    @cached_property
    def operand_counts(self) -> Ints:
        return np.asarray(np.count_nonzero(self.factors, axis=1))

    @cached_property
    def levels(self) -> NDArray[np.int32]:
        """The rows on a path from the inputs to each node."""
        ancestor = np.concatenate([np.arange(self.inputs), self.operands.max(axis=1)])
        levels = (np.arange(len(ancestor)) >= self.inputs).astype(np.int32)
        while (step := levels[ancestor]).any():
            levels += step
            ancestor = ancestor[ancestor]
        return levels

    @cached_property
    def depth(self) -> int:
        """The level of the latest output."""
        return int(self.levels[self.outputs[self.outputs >= 0]].max(initial=0))

    @property
    def adders(self) -> int:
        """Two-input adders and subtractors. A row of three operands counts as two."""
        return int(np.sum(self.operand_counts - 1))

    @property
    def cells(self) -> int:
        """Rows of two or three operands."""
        return int(np.sum(self.operand_counts > 1))

    @property
    def registers(self) -> int:
        """Rows of one operand, delays and negations, once the outputs are aligned."""
        return int(np.sum(self.aligned().operand_counts == 1))

    @property
    def negations(self) -> int:
        """Rows that add none of their operands, and so need a negation of their own."""
        return int(np.sum(self.factors.max(axis=1) <= 0))

    def evaluate(self, x: Ints) -> Ints:
        """The outputs for `x` of shape `(..., inputs)`, modulo 2**64."""
        vectors = x.reshape(-1, self.inputs)
        # The spare last row is the zero that -1 refers to.
        values = np.zeros((len(self.levels) + 1, len(vectors)), np.int64)
        values[: self.inputs] = vectors.T
        for rows in self._rows_by_level():
            terms = values[self.operands[rows]] * self.factors[rows, :, None]
            values[self.inputs + rows] = terms.sum(axis=1)
        return values[self.outputs].T.reshape(*x.shape[:-1], len(self.outputs))

    def computes(self, matrix: Ints) -> bool:
        """Whether the outputs equal `x @ matrix` for every `x`: a proof, not a sample."""
        if matrix.shape != (self.inputs, len(self.outputs)):
            return False
        used = self.outputs >= 0
        found = self._coefficients()[self.outputs[used]].toarray()
        return not matrix[:, ~used].any() and np.array_equal(found, matrix.T[used])

    def intervals(self, input_intervals: Sequence[Interval]) -> list[Interval]:
        """The exact range of each node when the inputs range independently."""
        coefficients = self._coefficients()
        bounds = [(interval.low, interval.high) for interval in input_intervals]
        largest = max(abs(bound) for pair in bounds for bound in pair)
        fits = largest * int(np.abs(coefficients.data).sum(dtype=float) + 1) < 1 << 62
        ends = np.array(bounds, np.int64 if fits else object)[coefficients.indices]
        ends = np.sort(ends * coefficients.data[:, None], axis=1)
        running = np.concatenate([np.zeros((1, 2), ends.dtype), ends.cumsum(axis=0)])
        totals = np.diff(running[coefficients.indptr], axis=0)
        return [Interval(low, high) for low, high in totals.tolist()]

    def aligned(self) -> "AdderGraph":
        """This graph with delays appended, so that every output is at `depth`."""
        plain = (self.operand_counts == 1) & (self.factors.max(axis=1) == 1)
        sources = self.operands[plain].max(axis=1).tolist()
        delayed = dict(zip(sources, (self.inputs + np.flatnonzero(plain)).tolist(), strict=True))
        rows: list[Row] = []
        outputs = []
        for node in self.outputs.tolist():
            for _ in range(self.depth - self.levels[node] if node >= 0 else 0):
                if node not in delayed:
                    delayed[node] = len(self.levels) + len(rows)
                    rows.append([(node, 1)])
                node = delayed[node]
            outputs.append(node)
        added = AdderGraph.from_rows(self.inputs, rows, outputs)
        return AdderGraph(
            self.inputs,
            np.concatenate([self.operands, added.operands]),
            np.concatenate([self.factors, added.factors]),
            added.outputs,
        )

    def pruned(self) -> "AdderGraph":
        """This graph in order of level, without the rows that no output depends on."""
        by_level = list(self._rows_by_level())
        live = np.zeros(len(self.levels) + 1, bool)
        live[self.outputs] = True
        for rows in reversed(by_level):
            live[self.operands[rows[live[self.inputs + rows]]]] = True
        kept = np.concatenate([np.zeros(0, int), *by_level])
        kept = kept[live[self.inputs + kept]]
        number = np.full(len(live), -1, np.int32)
        number[: self.inputs] = np.arange(self.inputs)
        number[self.inputs + kept] = self.inputs + np.arange(len(kept))
        return AdderGraph(
            self.inputs, number[self.operands[kept]], self.factors[kept], number[self.outputs]
        )

    def to_networkx(self) -> "networkx.MultiDiGraph":
        """A DAG. Nodes have a `stage` and a list of `outputs`, and edges a `sign` and a `shift`."""
        import networkx

        dag = networkx.MultiDiGraph()
        for node, stage in enumerate(self.levels.tolist()):
            dag.add_node(node, stage=stage, outputs=[])
        for node, row in enumerate(self.to_rows(), self.inputs):
            for operand, factor in row:
                shift = factor.bit_length() - 1
                dag.add_edge(operand, node, sign=factor >> shift, shift=shift)
        for output, node in enumerate(self.outputs.tolist()):
            if node >= 0:
                dag.nodes[node]["outputs"].append(output)
        return dag

    def _rows_by_level(self) -> Iterator[Ints]:
        levels = self.levels[self.inputs :]
        order = np.argsort(levels, kind="stable")
        if len(order):
            yield from np.split(order, np.flatnonzero(np.diff(levels[order])) + 1)

    def _coefficients(self) -> Any:
        """A sparse array with a row per node: how often the node adds each input."""
        from scipy.sparse import csr_array, eye_array, vstack

        blocks = [eye_array(self.inputs, dtype=np.int64, format="csr")]
        place = np.arange(len(self.levels))
        order = [np.arange(self.inputs)]
        for rows in self._rows_by_level():
            step = csr_array(
                (
                    self.factors[rows].ravel(),
                    place[np.maximum(self.operands[rows], 0)].ravel(),
                    np.arange(0, 3 * len(rows) + 1, 3),
                ),
                shape=(len(rows), blocks[-1].shape[0]),
            )
            step.eliminate_zeros()
            if _may_overflow(step, blocks[-1]):
                raise TwnccError(
                    f"level {len(order)} of the adder graph multiplies an input by more than "
                    f"2**{_COEFFICIENT_BITS}, which no matrix needs"
                )
            blocks.append(step @ blocks[-1])
            place[self.inputs + rows] = np.arange(len(rows))
            order.append(self.inputs + rows)
        return vstack(blocks, format="csr")[np.argsort(np.concatenate(order))]


def _may_overflow(first: Any, second: Any) -> bool:
    """Whether the product of two sparse arrays, the first with rows of three, can be inexact."""
    largest = [float(np.abs(factors.data).max(initial=0)) for factors in (first, second)]
    if 3 * largest[0] * largest[1] < 1 << _COEFFICIENT_BITS:
        return False
    bounds = abs(first).astype(float) @ abs(second).astype(float)
    return bool(bounds.data.max(initial=0) > 1 << _COEFFICIENT_BITS)
