"""The rate that a recurrent cell allows: a step begins when the last has been round its loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from twncc.adders.search import most_depth
from twncc.blocks.gates import Gates
from twncc.blocks.parts.multiplier import Multiplier
from twncc.fixed import Interval
from twncc.ir.ops import Recurrent
from twncc.ir.tensor import Tensor
from twncc.schedule.context import Settings
from twncc.schedule.order import Operation
from twncc.targets.family import Family

# A level for the tree's signs, the tree's outlet, and the scale's offset and saturation.
_AROUND_THE_TREE = 4


@dataclass(frozen=True)
class Feedback:
    """The loop of the cell `name`, which has so many `steps` in a frame and `passes` in a step."""

    name: str
    gates: Gates
    steps: int
    passes: int
    pass_clocks: int
    """The least: with gates for every unit, and the deepest adder tree that a search may find."""

    @staticmethod
    def of(operation: Operation, settings: Settings) -> "Feedback":
        inputs = Interval.hull(operation.input_ranges)
        return _feedback(
            operation.layer, operation.input, inputs, settings.family, settings.clock_mhz
        )

    @staticmethod
    def slowest(operations: Sequence[Operation], settings: Settings) -> "Feedback | None":
        cells = (operation for operation in operations if isinstance(operation.layer, Recurrent))
        loops = (Feedback.of(cell, settings) for cell in cells)
        return max(loops, key=lambda loop: loop.frame_clocks, default=None)

    @property
    def frame_clocks(self) -> int:
        return self.steps * self.passes * self.pass_clocks

    def __str__(self) -> str:
        clocks = self.passes * self.pass_clocks
        return f"the loop of layer {self.name!r}, which takes {clocks} clocks a step"


@lru_cache(maxsize=64)
def _feedback(
    layer: Recurrent, tensor: Tensor, inputs: Interval, family: Family, clock_mhz: float | None
) -> Feedback:
    passes = layer.passes(tensor.frac, inputs)
    results = {name: node for trip in passes for name, node in trip.results.items()}
    gates = Gates.for_clock(results, family, clock_mhz)
    matrix, scale = layer.projection(tensor.frac)
    state = Tensor((layer.units,), layer.format.frac)
    sums = matrix.ranges([(layer.format.interval,) * layer.units], [state])
    factors, _, _ = scale.terms(matrix.output(state).frac)
    scaling = max(
        Multiplier(words, Interval(factor, factor), constant=True).clocks(family, clock_mhz)
        for span, factor in zip(sums, factors, strict=True)
        for words in (span, Interval.hull(sums))
    )
    clocks = gates.latency + most_depth(layer.weights) + scaling + _AROUND_THE_TREE
    return Feedback(layer.name, gates, tensor.positions, len(passes), clocks)
