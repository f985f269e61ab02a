"""A pool that keeps a running result, in place of its whole window."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from twncc.blocks.block import (
    BlockComponent,
    Inventory,
    Offer,
    Rhythm,
    Take,
    through_register,
)
from twncc.blocks.parts.channels import PerChannel
from twncc.blocks.parts.counters import count, counter_resources, within, within_resources
from twncc.blocks.parts.delay import circulate
from twncc.blocks.parts.multiplexer import choose
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.parts.reduction import is_less, least_summary, less_luts, takes_least, winner_luts
from twncc.blocks.stream import StreamComponent, shape_of, unpack
from twncc.ir.windows import Axis
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers

# Up to this many results wait in registers, and more in a memory.
_MOST_REGISTERS = 3


@dataclass(frozen=True, eq=False)
class RunningPool(PerChannel):
    """Reduces each window along one axis whose cells are `cell_beats` beats long.

    Windows do not overlap, and each holds at least one cell of the frame.
    """

    axis: Axis
    cell_beats: int
    minimum: frozenset[int] | None
    """None to add the cells up. Else the greatest is kept, but in these channels the least."""

    @property
    def latency(self) -> int:
        return 1

    @property
    def first_cells(self) -> range:
        """Where windows start, besides cell 0."""
        stride, before = self.axis.stride, self.axis.before
        return range(stride - before, self.axis.outputs * stride - before, stride)

    @property
    def last_cells(self) -> range:
        """Where windows end, besides one that the end of the line cuts short."""
        axis = self.axis
        first = axis.kernel - 1 - axis.before
        return range(first, min(first + axis.outputs * axis.stride, axis.size), axis.stride)

    def reads_slowly(self, family: Family) -> bool:
        """Whether results wait in block RAM, whose output is too late for a carry chain."""
        waiting = self.cell_beats
        storage = family.ram(self.output.bits, waiting - 1) if waiting > _MOST_REGISTERS else None
        return bool(storage and storage.resources.block_ram)

    def beats_out(self, beats_in: int) -> int:
        return beats_in // self.axis.size * self.axis.outputs

    @property
    def rhythm(self) -> Rhythm:
        axis, beats = self.axis, self.cell_beats
        last = self.last_cells[-1] if self.last_cells else axis.size - 1
        step = axis.stride * beats if axis.outputs > 1 else 1
        return Rhythm(axis.size * beats, range(0, last * beats, step))

    def timing(self, downstream: Offer) -> Take:
        size, beats, last_cells = self.axis.size, self.cell_beats, self.last_cells
        cut_short = size - 1 if self.axis.after else -1

        def ends(beat: int) -> bool:
            return (cell := beat // beats % size) in last_cells or cell == cut_short

        return through_register(downstream, ends)

    def resources(self, family: Family) -> Resources:
        size, waiting = self.axis.size, self.cell_beats
        flags = (range(1), self.first_cells, self.last_cells)
        total = sum((within_resources(family, size, hits) for hits in flags), Resources(4))
        total += counter_resources(family, size) + counter_resources(family, waiting)
        total += handshake_resources(self.latency)
        for word, result in zip(self.input.words, self.output.words, strict=True):
            total += self._lane_resources(family, word.bits, result.bits)
        bits = self.output.bits
        if waiting > 1 or self.minimum is None:
            # The registers that wait have the same clock enable as the results.
            sharing = min(waiting, _MOST_REGISTERS)
            total += Resources(family.enable(bits * sharing) / sharing)
        if waiting <= _MOST_REGISTERS:
            return total + registers(bits * (waiting - 1))
        total += registers(bits * self.reads_slowly(family) + (waiting - 2).bit_length())
        total += counter_resources(family, waiting - 1)
        return total + family.ram(bits, waiting - 1).resources

    def _lane_resources(self, family: Family, input_bits: int, bits: int) -> Resources:
        if self.minimum is None:
            # Only a LUT that comes after its carry has room to start the sum afresh.
            return Resources(family.adder(bits) + input_bits * family.adders.gates, bits)
        if self.cell_beats > 1 or bits == 1:
            return Resources(winner_luts(family, bits), bits)
        # A lone result is kept by its clock enable.
        return Resources(less_luts(family, bits) + family.gate(5) / 2) + registers(bits)

    def inventory(self) -> Inventory:
        adders = self.output.lanes if self.minimum is None else 0
        words = self.cell_beats - 1 if self.cell_beats > _MOST_REGISTERS else 0
        return Inventory(adders, adders, adders, memory_bits=words * self.output.bits)

    def summary(self) -> str:
        least = least_summary(self.minimum)
        result = "sum" if self.minimum is None else "greatest"
        return f"the running {result} of {self.axis.kernel} beats, {self.cell_beats} apart{least}"

    def component(self, family: Family) -> StreamComponent:
        return RunningResults(self, family)


class RunningResults(BlockComponent[RunningPool]):
    """Combines each beat with the result of the beat one cell earlier.

    A window's first cell starts afresh, and the results of its last are the output. Cells between
    windows are combined too, to no effect. Throughput is a beat a clock, and latency is 1.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        block, axis = self.block, self.block.axis
        pipeline = Pipeline(m, self)
        step = pipeline.take().step
        beat = count(m, "beat", block.cell_beats, step=step)
        cell = count(m, "cell", axis.size, step=beat.wraps)
        first = within(m, "line_starts", cell, range(1))
        first |= within(m, "window_starts", cell, block.first_cells)
        last = within(m, "window_ends", cell, block.last_cells)
        if axis.after:
            last |= cell.last
        mixed = bool(block.minimum) and block.turns > 1
        turn = count(m, "turn", block.turns if mixed else 1, step=step).value

        results = [
            Signal(shape_of(values), name=f"result{lane}", reset_less=True)
            for lane, values in enumerate(block.output.words)
        ]
        earlier = unpack(self._delayed(pipeline, Cat(results), step), block.output)
        words = unpack(Value.cast(self.i.payload), block.input)
        for lane, (result, old, new) in enumerate(zip(results, earlier, words, strict=True)):
            if block.minimum is None:
                with m.If(step):
                    m.d.sync += result.eq(Mux(first, new, old + new))
                continue
            least = takes_least(block, block.minimum, lane, turn)
            wins = first | (is_less(pipeline, old, new) ^ least)
            enable = step
            if len(result) == 1:
                # As gates it is one LUT. Synthesis would make a multiplexer a clock enable.
                new = old ^ (old ^ new) & wins
            elif block.cell_beats > 1:
                new = choose(m, self.family, f"winner{lane}", wins, [old, new])
            else:
                enable = step & wins
            with m.If(enable):
                m.d.sync += result.eq(new)
        pipeline.give(Cat(results), after=1, when=self.i.valid & last)
        return m

    def _delayed(self, pipeline: Pipeline, results: Value, step: Value) -> Value:
        """The `results` of the beat one cell before the one that is waiting."""
        m, places = pipeline.m, self.block.cell_beats - 1
        if places < _MOST_REGISTERS:
            for place in range(places):
                results = pipeline.register(f"waiting{place}", results, enable=step)
            return results
        attrs = self.family.ram(len(results), places).attrs
        slow = self.block.reads_slowly(self.family)
        word, _ = circulate(m, "waiting", results, places=places - slow, attrs=attrs, step=step)
        return pipeline.register("waited", word, enable=step) if slow else word
