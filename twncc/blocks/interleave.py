"""The channels of several narrow streams, one stream after another."""

from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from typing import Any

from amaranth.hdl import Const, Module, Signal

from twncc.blocks.join import Join, JoinComponent
from twncc.blocks.parts.counters import count, counter_resources
from twncc.blocks.parts.pipeline import Pipeline
from twncc.blocks.stream import select
from twncc.targets.family import Family
from twncc.targets.resources import Resources


@dataclass(frozen=True, eq=False)
class Interleave(Join):
    """For each position, passes on `runs[n]` beats of input `n`. All beats have equal lanes."""

    runs: tuple[int, ...]

    @property
    def latency(self) -> int:
        return 1

    @property
    def turns(self) -> list[range]:
        return list(starmap(range, pairwise([0, *accumulate(self.runs)])))

    def resources(self, family: Family) -> Resources:
        ways, bits = len(self.inputs), self.output.bits
        choice = Resources(bits * family.mux(ways) + family.enable(bits) + 4 * ways + 1, bits + 1)
        return choice + counter_resources(family, ways) + counter_resources(family, sum(self.runs))

    def summary(self) -> str:
        return f"takes {', then '.join(map(str, self.runs))} beat(s) from its inputs in turn"

    def component(self, family: Family) -> JoinComponent:
        return Interleaver(self, family)


class Interleaver(JoinComponent[Interleave]):
    """A multiplexer that follows a counter. Throughput is a beat a clock, and latency is 1."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        block, pipeline = self.block, Pipeline(m, self)
        step = pipeline.take().step
        beat = count(m, "beat", sum(block.runs), step=step)
        moves_on = Signal()
        source = count(m, "source", len(block.runs), step=moves_on).value
        ends = [Const(turn[-1]) for turn in block.turns]
        m.d.comb += [
            moves_on.eq(step & (beat.value == select(source, ends))),
            self.i.valid.eq(select(source, [port.valid for port in self.streams])),
            *(port.ready.eq(self.i.ready & (source == n)) for n, port in enumerate(self.streams)),
        ]
        payloads = [block.output.pack(words) for words in self.words()]
        pipeline.give(pipeline.register("held", select(source, payloads)), after=1)
        return m
