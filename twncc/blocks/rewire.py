"""Some lanes of each beat, in another order."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, Value

from twncc.blocks.block import Block, BlockComponent, Offer, Take
from twncc.blocks.stream import StreamComponent, unpack
from twncc.targets.family import Family
from twncc.targets.resources import Resources


@dataclass(frozen=True, eq=False)
class Rewire(Block):
    """Output lane `n` is input lane `sources[n]`."""

    sources: tuple[int, ...]

    def timing(self, downstream: Offer) -> Take:
        return lambda _, clock: downstream(clock)

    def resources(self, family: Family) -> Resources:
        return Resources()

    def summary(self) -> str:
        return f"wires {self.output.lanes} lane(s) to its {self.input.lanes}"

    def component(self, family: Family) -> StreamComponent:
        return Wires(self, family)


class Wires(BlockComponent[Rewire]):
    """Only wires."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        words = unpack(Value.cast(self.i.payload), self.block.input)
        m.d.comb += [
            self.o.payload.eq(self.block.output.pack(words[n] for n in self.block.sources)),
            self.o.valid.eq(self.i.valid),
            self.i.ready.eq(self.o.ready),
        ]
        return m
