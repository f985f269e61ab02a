"""Components that change a stream's pace or the width of its beats."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value

from twncc.hw.counters import count
from twncc.hw.pipeline import Pipeline
from twncc.hw.stream import StageComponent, select
from twncc.schedule.stages import Gather, Register, Split, Throttle


class Throttler(StageComponent[Throttle]):
    """Passes a beat, then none until the input interval is over. No latency."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        step = Signal()
        interval = self.stage.interval
        due = count(m, "timer", interval, step=step, first=interval - 1).last
        m.d.comb += [
            step.eq(~due | (self.i.valid & self.o.ready)),
            self.o.payload.eq(self.i.payload),
            self.o.valid.eq(self.i.valid & due),
            self.i.ready.eq(self.o.ready & due),
        ]
        return m


class Holder(StageComponent[Register]):
    """Keeps a beat until it is taken, so that its source can move on. Latency 1."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = Pipeline(m, self)
        pipeline.take()
        pipeline.give(pipeline.register("held", Value.cast(self.i.payload)), after=1)
        return m


class Splitter(StageComponent[Split]):
    """Gives each beat as several narrower ones, low lanes first, one a clock. Latency 1."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = Pipeline(m, self)
        part = pipeline.take("part", clocks=self.stage.parts)
        bits, payload = self.stage.output.bits, Value.cast(self.i.payload)
        parts = [payload[start : start + bits] for start in range(0, len(payload), bits)]
        pipeline.give(pipeline.register("held", select(part.value, parts)), after=1)
        return m


class Gatherer(StageComponent[Gather]):
    """Gives several beats as one, the first in the low lanes, a clock after the last."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = Pipeline(m, self)
        part = count(m, "part", self.stage.parts, step=pipeline.take().step)
        held = Signal(self.stage.output.bits, reset_less=True)
        with m.If(part.step):
            m.d.sync += held.eq(Cat(held[self.stage.input.bits :], self.i.payload))
        pipeline.give(held, after=1, when=self.i.valid & part.last)
        return m
