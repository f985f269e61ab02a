"""Layers that make a frame larger: its rows first, and then the positions in each."""

from dataclasses import dataclass, replace
from math import gcd

import numpy as np

from twncc.blocks.block import Blocks
from twncc.blocks.interpolate import Interpolate
from twncc.blocks.parts.taps import Taps
from twncc.blocks.repeat import Repeat
from twncc.blocks.rewire import Rewire
from twncc.blocks.stream import Beat
from twncc.blocks.window import Window
from twncc.fixed import Interval, Ints
from twncc.ir.ops.depth_to_space import DepthToSpace
from twncc.ir.ops.growth import Growth
from twncc.ir.ops.upsample import Sampling, Upsample
from twncc.schedule.breaks import with_breaks
from twncc.schedule.context import Candidate, LayerContext, divisors, output_beat, regroup


def candidates(context: LayerContext) -> list[Candidate]:
    """The fewest positions in a beat that keep up or, if that is one, any share of its channels."""
    operation, layer, period = context.operation, context.operation.layer, context.period
    if not isinstance(layer, Growth):
        return []
    output, across = operation.output, layer.factor[-1]
    given = next(n for n in divisors(output.shape[-2]) if output.positions <= n * period)
    taken, found = given // gcd(given, across), []
    row_beats = layer.sizes(operation.input)[-1] // taken
    for lanes in divisors(output.channels) if given == 1 else [output.channels]:
        turns = output.channels // lanes
        if (beats := output.positions // given * turns) > period:
            continue
        # Beats that leave evenly spare the later layers a FIFO, of several times this one's size.
        pace = 1 if context.settings.latency else period // beats
        rows = _Stage(context, "rows", row_beats * turns, pace * taken * across // given)
        columns = _Stage(context, "columns", turns, pace, taken, given)
        beat = context.input.with_lanes(taken * operation.input.channels // turns)
        wires = Rewire("wires", beat, beat, tuple(range(beat.lanes)))
        blocks = _blocks(layer, rows, columns, beat) or (wires,)
        last = replace(blocks[-1], output=output_beat(operation, given * lanes))
        chain = (*regroup(context.input, beat.lanes), *blocks[:-1], last)
        form = "linear" if any(isinstance(block, Interpolate) for block in chain) else "repeat"
        found.append(Candidate(form, with_breaks(chain, context.settings.family)))
    return found


@dataclass(frozen=True)
class _Stage:
    """Growth along one axis, from beats of `taken` cells to beats of `given` outputs."""

    context: LayerContext
    name: str
    cell_beats: int
    pace: int
    taken: int = 1
    given: int = 1

    def repeat(self, beat: Beat, passes: Ints) -> Blocks:
        """`passes` has a row of the lanes of `beat` for each beat that it makes."""
        if np.array_equal(passes, [range(beat.lanes)]):
            return ()
        lanes = tuple(map(tuple, passes.tolist()))
        words = [Interval.hull(beat.words[n] for n in set(lane)) for lane in passes.T.tolist()]
        ends = self.name, beat, Beat.of(len(words), words)
        if len(lanes) == 1:
            return (Rewire(*ends, lanes[0]),)
        return (Repeat(*ends, lanes, self.cell_beats, self.pace),)

    def upsample(self, beat: Beat, samples: Sampling) -> Blocks:
        """A window brings in any neighbours that the outputs need, and each pass picks its own."""
        passes = self.taken * samples.factor // self.given
        offsets = samples.offsets.reshape(-1, passes, self.given)
        own = samples.cells[: passes * self.given].reshape(passes, self.given)
        before, after = (offsets < 0).any(axis=0), (offsets > 0).any(axis=0)
        reads = [own]
        if (before & after).any():
            reads += [own - before, own + after]
        elif offsets.any():
            reads += [own - before + after]
        cells = np.stack(reads, axis=1)
        first, last = int(cells.min()) // self.taken, int(cells.max()) // self.taken
        blocks: Blocks = ()
        taps = beat.with_lanes(beat.lanes * (last - first + 1))
        if first < last:
            size = len(offsets)
            line = Taps(size, 1, size, tuple(range(first, last + 1)), self.cell_beats)
            blocks = (Window(f"{self.name}_window", beat, taps, line, (0,) * beat.lanes),)
        lanes = np.arange(taps.lanes).reshape(-1, beat.lanes // self.taken)
        blocks += self.repeat(taps, lanes[cells - first * self.taken].reshape(passes, -1))
        if not offsets.any():
            return blocks
        operands, settings = blocks[-1].output, self.context.settings
        words = [word * samples.divisor for word in operands.words[: operands.lanes // len(reads)]]
        table = tuple(tuple(map(tuple, cell)) for cell in offsets.tolist())
        ends = f"{self.name}_linear", operands, Beat.of(len(words), words)
        block = Interpolate(*ends, table, samples.divisor, self.cell_beats)
        clocks = max(part.clocks(settings.family, settings.clock_mhz) for part in block.multipliers)
        return (*blocks, replace(block, multiplier_clocks=clocks))


def _blocks(layer: Growth, rows: _Stage, columns: _Stage, beat: Beat) -> Blocks:
    blocks: Blocks = ()
    down, across = (1, *layer.factor)[-2:]
    if isinstance(layer, DepthToSpace):
        lanes = np.arange(beat.lanes).reshape(-1, down, across)
        blocks = rows.repeat(beat, lanes.swapaxes(0, 1).reshape(down, -1))
    else:
        assert isinstance(layer, Upsample)
        *vertical, horizontal = layer.samples(rows.context.operation.input)
        blocks = rows.upsample(beat, *vertical) if vertical else ()
    beat = blocks[-1].output if blocks else beat
    # Once the rows are paced, the columns have to make up for the clocks that a window costs.
    columns = replace(columns, pace=1) if down > 1 else columns
    if isinstance(layer, Upsample):
        return blocks + columns.upsample(beat, horizontal)
    lanes = np.arange(beat.lanes).reshape(columns.taken, -1, across).swapaxes(1, 2)
    return blocks + columns.repeat(beat, lanes.reshape(columns.taken * across // columns.given, -1))
