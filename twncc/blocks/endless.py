"""Windows along an endless axis. With no frame edge to drain at, each is a plain delay line."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from twncc.blocks.block import (
    Block,
    BlockComponent,
    Inventory,
    Offer,
    Rhythm,
    Take,
    through_register,
    without_waiting,
)
from twncc.blocks.parts.counters import count, counter_resources, due, due_resources
from twncc.blocks.parts.delay import SteppedDelay
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import StreamComponent, unpack
from twncc.ir.windows import Axis
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Sliding(Block):
    """Gives a result for each beat of a cell that ends a window. A cell is `cell_beats` beats."""

    axis: Axis
    cell_beats: int

    def beats_out(self, beats_in: int) -> int:
        return beats_in // self.axis.stride

    @property
    def frames_ahead(self) -> int:
        return self.axis.hops_ahead

    @property
    def rhythm(self) -> Rhythm:
        start_up = (self.axis.lookahead + 2) * self.cell_beats
        return Rhythm(self.axis.stride * self.cell_beats, memory=start_up)

    def ends_window(self, beat: int) -> bool:
        cells = beat // self.cell_beats - self.axis.lookahead
        return cells >= 0 and cells % self.axis.stride == 0

    def window_ends(self, m: Module, step: Value) -> Value:
        """`ends_window`, of the beat that is waiting."""
        beat = count(m, "beat", self.cell_beats, step=step)
        return due(m, "window", step=beat.wraps, first=self.axis.lookahead, stride=self.axis.stride)

    @property
    def delays(self) -> tuple[SteppedDelay, SteppedDelay]:
        raise NotImplementedError

    def resources(self, family: Family) -> Resources:
        total = due_resources(family, first=self.axis.lookahead, stride=self.axis.stride)
        total += counter_resources(family, self.cell_beats) + handshake_resources(1)
        return sum((delay.resources(family) for delay in self.delays), total)

    def inventory(self) -> Inventory:
        return Inventory(memory_bits=sum(delay.memory_bits for delay in self.delays))


@dataclass(frozen=True, eq=False)
class DelayLine(Sliding):
    """As `Window`, for an endless axis: the beats under the taps, earliest first.

    It gives as many of them as its output holds.
    """

    fill: tuple[int, ...]

    @property
    def delays(self) -> tuple[SteppedDelay, SteppedDelay]:
        """Into the newest tap, and from each tap into the next, for all of them side by side."""
        bits, older = self.input.bits, self.axis.kernel - 1
        fill = self.input.constant(self.fill).value
        fills = [fill, sum(fill << bits * tap for tap in range(older))]
        newest, others = fills if self.axis.before else (None, None)
        return SteppedDelay(bits, 1, newest), SteppedDelay(bits * older, self._apart, others)

    @property
    def _apart(self) -> int:
        return self.axis.dilation * self.cell_beats

    def timing(self, downstream: Offer) -> Take:
        return through_register(downstream, self.ends_window)

    def summary(self) -> str:
        return f"a delay line with {self.axis.kernel} taps, {self._apart} beat(s) apart"

    def component(self, family: Family) -> StreamComponent:
        return TappedDelayLine(self, family)


class TappedDelayLine(BlockComponent[DelayLine]):
    """The taps are the output, so they stand still while that waits. Latency is 1."""

    def elaborate(self, platform: Any) -> Module:
        m, block, family = Module(), self.block, self.family
        pipeline = Pipeline(m, self)
        step = pipeline.take().step
        first, others = block.delays
        taps = Signal(first.bits + others.bits)
        newest = first.build(m, "newest", Value.cast(self.i.payload), step=step, family=family)
        older = others.build(m, "older", taps[first.bits :], step=step, family=family)
        m.d.comb += taps.eq(Cat(older, newest))
        ends = self.i.valid & block.window_ends(m, step)
        pipeline.give(taps[: block.output.bits], after=1, when=ends)
        return m


@dataclass(frozen=True, eq=False)
class SlidingSum(Sliding):
    """The sum of each window, in two adders a lane however long that is."""

    @property
    def delays(self) -> tuple[SteppedDelay, SteppedDelay]:
        """Of each beat until it leaves the window, and of each sum until it is next added to."""
        apart = self.axis.dilation * self.cell_beats
        history = SteppedDelay(self.input.bits, self.axis.kernel * apart, 0)
        return history, SteppedDelay(self.output.bits, apart - 1, 0)

    @property
    def slack(self) -> int:
        return 1

    def timing(self, downstream: Offer) -> Take:
        deliver = without_waiting(downstream)

        def take(beat: int, clock: int) -> int:
            if self.ends_window(beat):
                deliver(clock + 2)
            return clock

        return take

    def resources(self, family: Family) -> Resources:
        widths = [
            *(word.bits + 1 for word in self.input.words),
            *(w.bits for w in self.output.words),
        ]
        adders = Resources(sum(map(family.adder, widths)), sum(widths))
        return super().resources(family) + adders + registers(2)

    def inventory(self) -> Inventory:
        return super().inventory() + Inventory(2, 2, 2) * self.output.lanes

    def summary(self) -> str:
        return f"the sum of the last {self.axis.kernel} beats, {self.delays[1].steps + 1} apart"

    def component(self, family: Family) -> StreamComponent:
        return MovingTotal(self, family)


class MovingTotal(BlockComponent[SlidingSum]):
    """`sum[n] = sum[n - 1] + x[n] - x[n - kernel]`, from zeros. Latency is 2.

    It takes off exactly what it once added, so a sum as wide as one window's is right for ever.
    """

    def elaborate(self, platform: Any) -> Module:
        m, block, family = Module(), self.block, self.family
        pipeline = Pipeline(m, self)
        step, payload = pipeline.take().step, Value.cast(self.i.payload)
        history, waiting = block.delays
        leaving = history.build(m, "leaving", payload, step=step, family=family)
        pairs = zip(unpack(payload, block.input), unpack(leaving, block.input), strict=True)
        changes = [pipeline.register(f"change{n}", new - old) for n, (new, old) in enumerate(pairs)]

        adding = Signal()
        sums = Signal(block.output.bits)
        m.d.comb += adding.eq(pipeline.flag("changed", self.i.valid, clocks=1) & pipeline.advance)
        earlier = unpack(
            waiting.build(m, "earlier", sums, step=adding, family=family), block.output
        )
        with m.If(adding):
            along = zip(earlier, changes, strict=True)
            m.d.sync += sums.eq(block.output.pack(total + change for total, change in along))
        pipeline.give(sums, after=2, when=self.i.valid & block.window_ends(m, step))
        return m


@dataclass(frozen=True, eq=False)
class LeadingZeros(Block):
    """Pads the start of a signal with so many `beats`, once its first beat is there."""

    beats: int

    def timing(self, downstream: Offer) -> Take:
        return through_register(downstream, lambda beat: 1 if beat else self.beats + 1)

    def resources(self, family: Family) -> Resources:
        control = due_resources(family, first=self.beats) + handshake_resources(1)
        return control + registers(self.input.bits)

    def summary(self) -> str:
        return f"puts {self.beats} beat(s) of zeros ahead of the signal"

    def component(self, family: Family) -> StreamComponent:
        return ZeroPrefix(self, family)


class ZeroPrefix(BlockComponent[LeadingZeros]):
    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = Pipeline(m, self)
        padded = due(m, "padded", step=self.i.valid & pipeline.advance, first=self.block.beats)
        m.d.comb += self.i.ready.eq(pipeline.advance & padded)
        pipeline.give(pipeline.register("word", Mux(padded, self.i.payload, 0)), after=1)
        return m
