"""The pipelined adder graph."""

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
"""The node and the sign of each operand of one register."""

# Op lists can double a value at every stage. Below this bound the next stage is still exact.
_COEFFICIENT_LIMIT = 1 << 32


def unshared_adders(matrix: Ints) -> int:
    """The adders that `x @ matrix` takes when every column is summed on its own."""
    return int(np.count_nonzero(matrix) - np.count_nonzero(matrix.any(axis=0)))


@dataclass(frozen=True, eq=False)
class AdderGraph:
    """Registers that each hold a signed sum of up to three nodes of the stage before.

    Nodes `0 .. inputs-1` are the inputs, and row `r` of `operands` and `signs` is node
    `inputs + r`. Rows are in dependency order. An unused operand is -1 and has sign 0.
    """

    inputs: int
    operands: NDArray[np.int32]
    """Shape `(rows, 3)`."""
    signs: NDArray[np.int8]
    """Shape `(rows, 3)`: 1 adds the operand and -1 subtracts it."""
    outputs: NDArray[np.int32]
    """The node of each output, or -1 for constant zero. They may end at different stages."""

    @staticmethod
    def from_rows(inputs: int, rows: Sequence[Row], outputs: Sequence[int]) -> "AdderGraph":
        unused = ((-1, 0),) * 3
        cells = [cell for row in rows for pair in (*row, *unused)[:3] for cell in pair]
        table = np.array(cells, np.int32).reshape(-1, 3, 2)
        return AdderGraph(
            inputs,
            table[..., 0].copy(),
            table[..., 1].astype(np.int8),
            np.array(outputs, np.int32),
        )

    def to_rows(self) -> list[list[tuple[int, int]]]:
        return [
            [(node, sign) for node, sign in zip(nodes, signs, strict=True) if sign]
            for nodes, signs in zip(self.operands.tolist(), self.signs.tolist(), strict=True)
        ]

    @cached_property
    def stages(self) -> NDArray[np.int32]:
        """The clocks from the inputs to each node."""
        ancestor = np.concatenate([np.arange(self.inputs), self.operands.max(axis=1)])
        stages = (np.arange(len(ancestor)) >= self.inputs).astype(np.int32)
        while (step := stages[ancestor]).any():
            stages += step
            ancestor = ancestor[ancestor]
        return stages

    @cached_property
    def depth(self) -> int:
        """The stage of the latest output."""
        return int(self.stages[self.outputs[self.outputs >= 0]].max(initial=0))

    @property
    def adders(self) -> int:
        """Two-input adders and subtractors. A row of three operands counts as two."""
        return int(np.count_nonzero(self.signs)) - len(self.signs)

    @property
    def registers(self) -> int:
        """Rows of one operand, delays and negations, once the outputs are aligned."""
        return int(np.sum(np.count_nonzero(self.aligned().signs, axis=1) == 1))

    @property
    def negations(self) -> int:
        """Rows that add none of their operands, and so need a negation of their own."""
        return int(np.sum(self.signs.max(axis=1) <= 0))

    def evaluate(self, x: Ints) -> Ints:
        """The outputs for `x` of shape `(..., inputs)`, modulo 2**64."""
        vectors = x.reshape(-1, self.inputs)
        # The spare last row is the zero that -1 refers to.
        values = np.zeros((len(self.stages) + 1, len(vectors)), np.int64)
        values[: self.inputs] = vectors.T
        for rows in self._rows_by_stage():
            terms = values[self.operands[rows]] * self.signs[rows, :, None]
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
        bounds = [(each.low, each.high) for each in input_intervals]
        largest = max(abs(bound) for pair in bounds for bound in pair)
        fits = largest * int(np.abs(coefficients.data).sum() + 1) < 1 << 63
        ends = np.array(bounds, np.int64 if fits else object)[coefficients.indices]
        ends = np.sort(ends * coefficients.data[:, None], axis=1)
        running = np.concatenate([np.zeros((1, 2), ends.dtype), ends.cumsum(axis=0)])
        totals = np.diff(running[coefficients.indptr], axis=0)
        return [Interval(low, high) for low, high in totals.tolist()]

    def aligned(self) -> "AdderGraph":
        """This graph with delays appended, so that every output is at `depth`."""
        plain = (np.count_nonzero(self.signs, axis=1) == 1) & (self.signs.max(axis=1) > 0)
        sources = self.operands[plain].max(axis=1).tolist()
        delayed = dict(zip(sources, (self.inputs + np.flatnonzero(plain)).tolist(), strict=True))
        rows: list[Row] = []
        outputs = []
        for node in self.outputs.tolist():
            for _ in range(self.depth - self.stages[node] if node >= 0 else 0):
                if node not in delayed:
                    delayed[node] = len(self.stages) + len(rows)
                    rows.append([(node, 1)])
                node = delayed[node]
            outputs.append(node)
        added = AdderGraph.from_rows(self.inputs, rows, outputs)
        return AdderGraph(
            self.inputs,
            np.concatenate([self.operands, added.operands]),
            np.concatenate([self.signs, added.signs]),
            added.outputs,
        )

    def pruned(self) -> "AdderGraph":
        """This graph in stage order, without the rows that no output depends on."""
        by_stage = list(self._rows_by_stage())
        live = np.zeros(len(self.stages) + 1, bool)
        live[self.outputs] = True
        for rows in reversed(by_stage):
            live[self.operands[rows[live[self.inputs + rows]]]] = True
        kept = np.concatenate([np.zeros(0, int), *by_stage])
        kept = kept[live[self.inputs + kept]]
        number = np.full(len(live), -1, np.int32)
        number[: self.inputs] = np.arange(self.inputs)
        number[self.inputs + kept] = self.inputs + np.arange(len(kept))
        return AdderGraph(
            self.inputs, number[self.operands[kept]], self.signs[kept], number[self.outputs]
        )

    def to_networkx(self) -> "networkx.MultiDiGraph":
        """A DAG whose nodes have a `stage` and a list of `outputs`, and whose edges a `sign`."""
        import networkx

        dag = networkx.MultiDiGraph()
        for node, stage in enumerate(self.stages.tolist()):
            dag.add_node(node, stage=stage, outputs=[])
        for node, row in enumerate(self.to_rows(), self.inputs):
            dag.add_edges_from((operand, node, {"sign": sign}) for operand, sign in row)
        for output, node in enumerate(self.outputs.tolist()):
            if node >= 0:
                dag.nodes[node]["outputs"].append(output)
        return dag

    def _rows_by_stage(self) -> Iterator[Ints]:
        stages = self.stages[self.inputs :]
        order = np.argsort(stages, kind="stable")
        if len(order):
            yield from np.split(order, np.flatnonzero(np.diff(stages[order])) + 1)

    def _coefficients(self) -> Any:
        """A sparse array with a row per node: how often the node adds each input."""
        from scipy.sparse import csr_array, eye_array, vstack

        blocks = [eye_array(self.inputs, dtype=np.int64, format="csr")]
        place = np.arange(len(self.stages))
        order = [np.arange(self.inputs)]
        for rows in self._rows_by_stage():
            step = csr_array(
                (
                    self.signs[rows].ravel().astype(np.int64),
                    place[np.maximum(self.operands[rows], 0)].ravel(),
                    np.arange(0, 3 * len(rows) + 1, 3),
                ),
                shape=(len(rows), blocks[-1].shape[0]),
            )
            step.eliminate_zeros()
            blocks.append(step @ blocks[-1])
            if np.abs(blocks[-1].data).max(initial=0) > _COEFFICIENT_LIMIT:
                raise TwnccError(
                    f"stage {len(order)} of the adder graph multiplies an input by more than "
                    f"{_COEFFICIENT_LIMIT:,}, which no ternary matrix needs"
                )
            place[self.inputs + rows] = np.arange(len(rows))
            order.append(self.inputs + rows)
        return vstack(blocks, format="csr")[np.argsort(np.concatenate(order))]
