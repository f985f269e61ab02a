"""Pools: along each row first, so that the line buffers hold only what is left, and then down."""

from dataclasses import dataclass, replace
from itertools import product
from math import gcd

from twncc.blocks.block import Block, Blocks
from twncc.blocks.comparator_tree import ComparatorTree
from twncc.blocks.endless import SlidingSum
from twncc.blocks.replayer import Replayer
from twncc.blocks.running_pool import RunningPool
from twncc.blocks.stream import Beat
from twncc.blocks.sum_tree import SumTree
from twncc.fixed import Interval
from twncc.ir.ops import MaxPool, Pool
from twncc.ir.windows import Axis, Endless
from twncc.schedule.breaks import with_breaks
from twncc.schedule.context import Candidate, LayerContext, divisors, regroup
from twncc.schedule.geometry import Geometry, Sweep, geometry

# A window of more beats than this is not held where a running result can do. It would be far
# larger, and costing it would take time for each cell of a global pool.
_MOST_TAPS = 64


def candidates(context: LayerContext) -> list[Candidate]:
    """Whole positions, or any share of the channels at a time that keeps up."""
    layer, tensor = context.operation.layer, context.operation.input
    if not isinstance(layer, Pool):
        return []
    shape = geometry(context, layer)
    minimum = context.operation.minimum ^ context.negated if isinstance(layer, MaxPool) else None
    # Padding is one constant per lane, which cannot lose to both a maximum and a minimum.
    shareable = shape.columns.taken == shape.columns.given == 1 and not (minimum and shape.padded)
    zeros, family = shape.padded and minimum is None, context.settings.family
    found = []
    for lanes in divisors(tensor.channels):
        turns = tensor.channels // lanes
        if turns == 1 or (shareable and turns * shape.clocks <= context.period):
            operands = family.adders.most_operands
            pool = _Pool(tensor.channels, lanes, minimum, zeros, operands, context.period)
            beat = context.input.with_lanes(shape.columns.taken * lanes)
            for blocks in pool.ways(shape, beat):
                form = "comparators" if minimum is not None else "adders"
                if any(isinstance(block, RunningPool | SlidingSum) for block in blocks):
                    form = "running"
                chain = with_breaks((*regroup(context.input, beat.lanes), *blocks), family)
                found.append(Candidate(form, chain, context.negated))
    return found


@dataclass(frozen=True)
class _Pool:
    """A pool in which a position has `lanes` of its channels in each beat."""

    channels: int
    lanes: int
    minimum: frozenset[int] | None
    """As in `RunningPool`: None for a sum."""
    zeros: bool
    """Whether padding adds zeros to the sums."""
    operands: int
    """How many an adder takes."""
    period: int

    def ways(self, shape: Geometry, beat: Beat) -> list[Blocks]:
        turns, rows, columns = self.channels // self.lanes, shape.rows.axis, shape.columns.axis
        across = self._along("across", "columns", shape.columns, beat, turns)
        row_beats = columns.outputs // shape.columns.given * turns
        down: list[Blocks] = [()]
        if rows.kernel > 1 or shape.rows.window("rows", beat):
            down = self._along("down", "rows", shape.rows, across[0][-1].output, row_beats)
        ways = [(*first, *second) for first, second in product(across, down)]
        whole_rows = columns.outputs == 1 and columns.kernel - columns.before >= columns.size > 1
        if whole_rows and not columns.endless:
            # Each window is whole rows, which follow each other in the stream like one long row.
            size, kernel, stride, before = (
                cells * columns.size for cells in (rows.size, rows.kernel, rows.stride, rows.before)
            )
            line = replace(shape.columns, axis=Axis(size, kernel, stride, before, rows.outputs))
            if _apart(line.axis):
                ways += self._running("frame", "rows", line, beat, turns)
        return ways

    def _along(
        self, name: str, window: str, sweep: Sweep, beat: Beat, cell_beats: int
    ) -> list[Blocks]:
        running = self._running(name, window, sweep, beat, cell_beats)
        if running and _apart(sweep.axis) and sweep.axis.kernel > _MOST_TAPS * sweep.taken:
            return running
        return [
            self._windowed(name, window, sweep, beat, cell_beats),
            *running,
            *self._sliding(name, sweep.axis, beat, cell_beats),
        ]

    def _windowed(
        self, name: str, window: str, sweep: Sweep, beat: Beat, cell_beats: int
    ) -> Blocks:
        """Hold each window, and reduce it at once."""
        cell_lanes = beat.lanes // sweep.taken
        sources = tuple(
            tuple(
                tap * beat.lanes + cell * cell_lanes + lane
                for tap, cell in (sweep.place(output, n) for n in sweep.live)
            )
            for output in range(sweep.given)
            for lane in range(cell_lanes)
        )
        return (
            *sweep.window(window, beat, cell_beats=cell_beats, fill=self._padding(beat)),
            self._tree(name, sweep.gathered(beat), sources, cells=sweep.axis.most_cells),
        )

    def _running(
        self, name: str, window: str, sweep: Sweep, beat: Beat, cell_beats: int
    ) -> list[Blocks]:
        """Keep running results: of whole windows, or of the runs that overlapping ones share."""
        axis, taken = sweep.axis, sweep.taken
        stride = axis.stride if axis.outputs > 1 or axis.endless else axis.kernel
        run = gcd(axis.kernel, stride, axis.before)
        too_short = (axis.kernel if _apart(axis) else run) <= taken
        if sweep.given > 1 or axis.dilation > 1 or run % taken or too_short:
            return []
        blocks: Blocks = ()
        if taken > 1:
            lanes = beat.lanes // taken
            sources = tuple(tuple(range(lane, beat.lanes, lanes)) for lane in range(lanes))
            blocks = (self._tree(f"{name}_beat", beat, sources, cells=taken),)
            beat = blocks[0].output
        size = axis.size // taken
        if _apart(axis):
            cells = (axis.kernel // taken, stride // taken, axis.before // taken)
            return [
                (*blocks, self._results(name, beat, Axis(size, *cells, axis.outputs), cell_beats))
            ]
        runs = Axis(size, run // taken, run // taken, 0, -(-axis.size // run))
        results = self._results(f"{name}_runs", beat, runs, cell_beats)
        in_runs = (axis.kernel // run, stride // run, axis.before // run)
        rest = Axis(runs.outputs, *in_runs, axis.outputs, endless=axis.endless)
        tails = self._along(name, window, Sweep(rest), results.output, cell_beats)
        return [(*blocks, results, *tail) for tail in tails]

    def _sliding(self, name: str, axis: Axis, beat: Beat, cell_beats: int) -> list[Blocks]:
        """On an endless axis, the ways whose logic hardly grows with the length of a window."""
        if not axis.endless or axis.kernel < 4:
            return []
        ways: list[Blocks] = []
        if self.minimum is None:
            sums = self._reduced(beat, beat.lanes, axis.kernel)
            ways.append((SlidingSum(name, beat, sums, axis, cell_beats),))
        else:
            ways.append(self._doubling(name, axis, beat, cell_beats))
        if not axis.before and axis.outputs * axis.kernel * cell_beats <= self.period:
            whole = Axis.of(axis.kernel, axis.kernel, 1, "valid")
            ring = Replayer.of(beat, axis, cell_beats=cell_beats)
            ways.append((ring, self._results(name, beat, whole, cell_beats)))
        return ways

    def _doubling(self, name: str, axis: Axis, beat: Beat, cell_beats: int) -> Blocks:
        """The greatest of 2 cells, then of 4 and so on. The last two runs may overlap."""
        blocks: Blocks = ()
        covered, before = 1, axis.before
        while covered < axis.kernel:
            apart = min(covered, axis.kernel - covered) * axis.dilation
            covered = min(2 * covered, axis.kernel)
            stride = axis.stride if covered == axis.kernel else 1
            pair = Axis.of(axis.size, 2, stride, Endless(min(before, apart)), apart)
            names = f"{name}{covered}", f"pairs{covered}"
            blocks += self._windowed(*names, Sweep(pair), beat, cell_beats)
            before -= pair.before
        return blocks

    def _results(self, name: str, beat: Beat, axis: Axis, cell_beats: int) -> Block:
        output = self._reduced(beat, beat.lanes, axis.most_cells)
        return RunningPool(name, beat, output, self.channels, axis, cell_beats, self.minimum)

    def _tree(
        self, name: str, beat: Beat, sources: tuple[tuple[int, ...], ...], *, cells: int
    ) -> Block:
        output = self._reduced(beat, len(sources), cells)
        if self.minimum is None:
            return SumTree(name, beat, output, sources, self.operands)
        return ComparatorTree(name, beat, output, self.channels, sources, self.minimum)

    def _reduced(self, beat: Beat, lanes: int, cells: int) -> Beat:
        """Beats of `lanes` results, each of so many `cells` of the stream of `beat`."""
        if self.minimum is not None:
            return beat.with_lanes(lanes)
        zero = [Interval(0, 0)] * self.zeros
        return Beat.of(lanes, [Interval.hull([word * cells, *zero]) for word in beat.words])

    def _padding(self, beat: Beat) -> tuple[int, ...]:
        if self.minimum is None:
            return (0,) * beat.lanes
        lanes = enumerate(beat.words)
        return tuple(word.high if n % self.lanes in self.minimum else word.low for n, word in lanes)


def _apart(axis: Axis) -> bool:
    """Whether windows do not overlap, and each holds a cell of the frame."""
    overlap = axis.endless or (axis.outputs > 1 and axis.stride < axis.kernel)
    return not overlap and max(axis.before, axis.after) < axis.kernel
