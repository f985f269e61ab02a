"""The product of two streams, of which one may serve for many beats of the other."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from amaranth.hdl import Const, Module, Mux, Signal, Value

from twncc.blocks.block import Inventory, Offer, Rhythm, Take
from twncc.blocks.join import Join, JoinComponent
from twncc.blocks.parts.counters import count, counter_resources, within, within_resources
from twncc.blocks.parts.delay import SteppedDelay
from twncc.blocks.parts.multiplexer import choice_luts
from twncc.blocks.parts.multiplier import Multiplier, multiply
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import unpack
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Gating(Join):
    """Each lane of one input, times lane `partners[lane]` of the input numbered `gate`.

    A round of `beats` beats begins with `gate_beats` that read the gate. The rest use those again.
    """

    gate: int
    partners: tuple[int, ...]
    beats: int = 1
    gate_beats: int = 1
    rest: int = 0
    """Idle clocks after every `gate_beats` beats. They spread a frame that has waited for its gate
    over the frame's time, so that the next layer need not store it again."""
    product_clocks: int = 1

    def for_clock(self, family: Family, clock_mhz: float | None) -> "Gating":
        """With the registers that its multipliers need."""
        clocks = max(multiplier.clocks(family, clock_mhz) for multiplier in self._multipliers)
        return replace(self, product_clocks=clocks)

    @property
    def turns(self) -> list[range]:
        return [range(self.gate_beats if n == self.gate else self.beats) for n in range(2)]

    @property
    def latency(self) -> int:
        return 1 + self.product_clocks

    @property
    def is_paced(self) -> bool:
        return self.rest > 0

    @property
    def rhythm(self) -> Rhythm:
        return Rhythm(self.gate_beats)

    def timing(self, downstream: Offer) -> Take:
        rested = 0

        def take(beat: int, clock: int) -> int:
            nonlocal rested
            clock = max(clock, rested)
            if (beat + 1) % self.gate_beats == 0:
                rested = clock + 1 + self.rest
            downstream(clock + self.latency)
            return clock

        return take

    @property
    def store(self) -> SteppedDelay | None:
        """Where the gate's beats circulate, if they are used more than once."""
        reused = self.gate_beats < self.beats
        return SteppedDelay(self.inputs[self.gate].bits, self.gate_beats) if reused else None

    @property
    def _multipliers(self) -> Counter[Multiplier]:
        gates = self.inputs[self.gate].words
        lanes = zip(self.inputs[1 - self.gate].words, self.partners, strict=True)
        return Counter(Multiplier(word, gates[partner]) for word, partner in lanes)

    def resources(self, family: Family) -> Resources:
        total = handshake_resources(self.latency) + Resources(3)
        for multiplier, lanes in self._multipliers.items():
            total += multiplier.resources(family, clocks=self.product_clocks) * lanes
        hard = all(multiplier.resources(family).dsps for multiplier in self._multipliers)
        if not (hard and family.fabric.dsp.registers):
            total += registers(sum(beat.bits for beat in self.inputs))
            total += Resources(0, self.output.bits)
        if store := self.store:
            total += store.resources(family) + Resources(choice_luts(family, 2, store.bits))
        for length in (self.beats, self.gate_beats + self.rest):
            if length > self.gate_beats:
                total += counter_resources(family, length)
                total += within_resources(family, length, range(self.gate_beats))
        return total

    def inventory(self) -> Inventory:
        stored = self.store.memory_bits if self.store else 0
        return Inventory(multipliers=self.output.lanes, memory_bits=stored)

    def summary(self) -> str:
        reuse = f"; {self.gate_beats} beat(s) of input {self.gate} serve for {self.beats}"
        return f"{self.output.lanes} multiplier(s){reuse if self.store else ''}"

    def component(self, family: Family) -> JoinComponent:
        return StreamMultiplier(self, family)


class StreamMultiplier(JoinComponent[Gating]):
    """Registers both operands, and multiplies them lane by lane. The product is exact."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        block, pipeline = self.block, Pipeline(m, self)
        data, gate = self.streams[1 - block.gate], self.streams[block.gate]
        step, first_beats = Signal(), range(block.gate_beats)
        factors: Value = Value.cast(gate.payload)
        reads_gate: Value = Const(1)
        if store := block.store:
            beat = count(m, "beat", block.beats, step=step)
            reads_gate = within(m, "reads_gate", beat, first_beats)
            factors = Signal(store.bits, name="factors")
            stored = store.build(m, "stored", factors, step=step, family=self.family)
            m.d.comb += factors.eq(Mux(reads_gate, Value.cast(gate.payload), stored))
        awake: Value = Const(1)
        if block.rest:
            tick = Signal()
            timer = count(m, "timer", block.gate_beats + block.rest, step=tick)
            awake = within(m, "awake", timer, first_beats)
            m.d.comb += tick.eq(step | ~awake)
        m.d.comb += [
            self.i.valid.eq(awake & data.valid & (gate.valid | ~reads_gate)),
            step.eq(pipeline.step),
            data.ready.eq(step),
            gate.ready.eq(step & reads_gate),
        ]
        values = pipeline.register("values", Value.cast(data.payload))
        gates = unpack(pipeline.register("gates", factors), block.inputs[block.gate])
        products = (
            multiply(
                m,
                self.family,
                word,
                gates[block.partners[lane]],
                register=pipeline.register,
                name=f"product{lane}",
                clocks=block.product_clocks,
            )
            for lane, word in enumerate(unpack(values, block.inputs[1 - block.gate]))
        )
        pipeline.give(block.output.pack(products), after=block.latency)
        return m
