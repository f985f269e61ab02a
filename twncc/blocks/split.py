"""A width converter from wide beats to narrow ones."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, Value

from twncc.blocks.block import Block, BlockComponent, Offer, Take, through_register
from twncc.blocks.parts.counters import counter_resources
from twncc.blocks.parts.multiplexer import choice_luts, choose
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import StreamComponent, unpack
from twncc.targets.family import Family
from twncc.targets.resources import Resources


@dataclass(frozen=True, eq=False)
class Split(Block):
    """Cuts each beat into narrower ones."""

    @property
    def parts(self) -> int:
        return self.input.lanes // self.output.lanes

    def beats_out(self, beats_in: int) -> int:
        return beats_in * self.parts

    def timing(self, downstream: Offer) -> Take:
        return through_register(downstream, lambda _: self.parts)

    def resources(self, family: Family) -> Resources:
        bits = self.output.bits
        choice = Resources(choice_luts(family, self.parts, bits) + family.enable(bits), bits)
        return (
            choice + Resources(1) + counter_resources(family, self.parts) + handshake_resources(1)
        )

    def summary(self) -> str:
        return f"cuts each beat in {self.parts}"

    def component(self, family: Family) -> StreamComponent:
        return Splitter(self, family)


class Splitter(BlockComponent[Split]):
    """Gives each beat as several narrower ones, low lanes first, one a clock. Latency 1."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = Pipeline(m, self)
        part = pipeline.take("part", clocks=self.block.parts)
        output, words = self.block.output, unpack(Value.cast(self.i.payload), self.block.input)
        starts = range(0, len(words), output.lanes)
        parts = [output.pack(words[start : start + output.lanes]) for start in starts]
        pipeline.give(
            pipeline.register("held", choose(m, self.family, "chosen", part.value, parts)), after=1
        )
        return m
