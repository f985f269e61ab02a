"""Requantisation with thresholds, for outputs of few levels."""

from dataclasses import dataclass
from functools import cached_property

from amaranth.hdl import Const, Mux, Value

from twncc.blocks.block import Inventory
from twncc.blocks.parts.channels import ChannelTable, WithTables
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import shape_of
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Threshold(WithTables):
    """Counts up from the lowest output, once for each `x >= step`, or `x < step` if falling."""

    steps: tuple[tuple[int, ...], ...]
    """For each output above the lowest, a step per channel."""
    falling: tuple[bool, ...]

    @property
    def latency(self) -> int:
        return 2 + self.looks_up

    @cached_property
    def tables(self) -> list[ChannelTable]:
        """The steps, and last the directions."""
        return [ChannelTable(row, self.input.lanes) for row in (*self.steps, self.falling)]

    def resources(self, family: Family) -> Resources:
        total = self.take_resources(family) + handshake_resources(self.latency)
        for table in self.tables[:-1]:
            constant = not table.varies
            luts = sum(family.comparator(x.bits, constant=constant) for x in self.input.words)
            total += Resources(luts, self.input.lanes)
        bits = self.output.bits
        total += Resources(bits, bits) if len(self.steps) > 1 else registers(bits)
        total += self._table_resources(family)
        return total + Resources(family.enable(round(total.flip_flops)) / 2)

    def _table_resources(self, family: Family) -> Resources:
        """The tables share their address, so in logic they also share their equal columns."""
        apart = sum((table.resources(family) for table in self.tables), Resources())
        if apart.block_ram or not self.looks_up:
            return apart
        # The steps of a lane lie close together, so their top bit says nothing new.
        bits = sum(max(table.word.bits - table.lanes, 1) for table in self.tables if table.varies)
        together = family.rom(bits, self.turns).resources
        return apart if together.block_ram else together

    def inventory(self) -> Inventory:
        return Inventory(memory_bits=self.memory_bits)

    def summary(self) -> str:
        return f"{len(self.steps)} comparison(s) per value"

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """The lowest output, plus one for each threshold that the input is past."""
        inputs, turn = self.take(pipeline, payload)
        steps = [
            table.read(pipeline, f"steps{n}", turn) for n, table in enumerate(self.tables[:-1])
        ]
        falling = self.tables[-1].read(pipeline, "falling", turn)
        interval = self.output.interval
        results = []
        for lane, x in enumerate(inputs):
            level: Value = Const(interval.low)
            for n, step in enumerate(steps):
                past = pipeline.register(
                    f"past{lane}_step{n}", (x >= step[lane]) ^ falling[lane][0]
                )
                level = Mux(past, interval.low + n + 1, level)
            results.append(pipeline.register(f"level{lane}", level, shape=shape_of(interval)))
        return self.output.pack(results)
