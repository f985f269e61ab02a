"""A width converter from narrow beats to wide ones."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Module, Signal

from twncc.blocks.block import (
    Block,
    BlockComponent,
    Offer,
    Rhythm,
    Take,
    through_register,
)
from twncc.blocks.parts.counters import count, counter_resources
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import StreamComponent
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Gather(Block):
    """Joins beats into a wider one."""

    @property
    def parts(self) -> int:
        return self.output.lanes // self.input.lanes

    def beats_out(self, beats_in: int) -> int:
        return beats_in // self.parts

    @property
    def rhythm(self) -> Rhythm:
        return Rhythm(self.parts)

    def timing(self, downstream: Offer) -> Take:
        parts = self.parts
        return through_register(downstream, lambda beat: beat % parts == parts - 1)

    def resources(self, family: Family) -> Resources:
        control = counter_resources(family, self.parts) + handshake_resources(1)
        return registers(self.output.bits) + control + Resources(1)

    def summary(self) -> str:
        return f"joins {self.parts} beats"

    def component(self, family: Family) -> StreamComponent:
        return Gatherer(self, family)


class Gatherer(BlockComponent[Gather]):
    """Gives several beats as one, the first in the low lanes, a clock after the last."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = Pipeline(m, self)
        part = count(m, "part", self.block.parts, step=pipeline.take().step)
        held = Signal(self.block.output.bits, reset_less=True)
        with m.If(part.step):
            m.d.sync += held.eq(Cat(held[self.block.input.bits :], self.i.payload))
        pipeline.give(held, after=1, when=self.i.valid & part.last)
        return m
