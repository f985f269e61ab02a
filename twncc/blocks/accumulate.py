"""A dense layer that accumulates from a weight memory."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, ResetSignal, Signal, Value

from twncc.blocks.block import (
    BlockComponent,
    Inventory,
    Pipelined,
)
from twncc.blocks.engine.dot import DotProduct, add_terms
from twncc.blocks.parts.counters import count, counter_resources, within, within_resources
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources, rom_bits
from twncc.blocks.stream import Beat, StreamComponent, pack, pack_constants, unpack
from twncc.fixed import Ints
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Accumulate(Pipelined):
    """A dense layer that reads its weights from a memory.

    The outputs are cut into `groups`, which take turns on the accumulators, a clock each per
    input beat, and leave as a beat each. Unlike a folded engine, it starts on a vector's first
    beat, and keeps the sums and not the inputs.
    """

    weights: Ints
    dot: DotProduct
    """An exact one, for each accumulator."""

    def beats_out(self, beats_in: int) -> int:
        return self.groups

    @property
    def weight_bits(self) -> int:
        return self.dot.weight_bits

    @property
    def word_bits(self) -> int:
        return self.input.lanes * self.output.lanes * self.weight_bits

    @property
    def beats_joined(self) -> int:
        return int(self.weights.shape[0]) // self.input.lanes

    @property
    def groups(self) -> int:
        return int(self.weights.shape[1]) // self.output.lanes

    @property
    def hold(self) -> int:
        return self.groups

    @property
    def latency(self) -> int:
        # Read the weights, register them, add up the products, accumulate.
        return 3 + self.dot.latency

    @property
    def delay(self) -> int:
        return self.latency

    def resources(self, family: Family) -> Resources:
        word, groups = self.output.interval.bits, self.groups
        # With one group, the adder feeds two registers, and so shares a cell with neither.
        first = Resources(0, word) if groups > 1 else registers(word)
        ring = first + registers(word) + family.delay_line(word, max(groups - 2, 0))
        turns = self.beats_joined * groups
        memory = family.rom(self.word_bits, turns).resources if turns > 1 else Resources()
        held = registers(2 * self.input.bits + self.word_bits * (turns > 1) + 2 * self.latency - 2)
        control = within_resources(family, turns, range(1, turns)) * 2
        control += Resources(5 + family.enable(word)) + counter_resources(family, turns)
        control += counter_resources(family, groups) + handshake_resources(self.latency)
        lane = self.dot.resources(family, sum_bits=word) + ring
        return lane * self.output.lanes + memory + held + control

    def inventory(self) -> Inventory:
        terms = self.input.lanes * self.output.lanes
        return Inventory(
            adders=terms,
            unshared_adders=terms,
            cells=(self.dot.cells + 1) * self.output.lanes,
            multipliers=terms * self.dot.multipliers,
            memory_bits=rom_bits(self.word_bits, depth=self.beats_joined * self.groups),
        )

    def summary(self) -> str:
        return f"{self.output.lanes} sum(s) at a time, from {self.input.lanes} input(s) a clock"

    def component(self, family: Family) -> StreamComponent:
        return Accumulators(self, family)


class Accumulators(BlockComponent[Accumulate]):
    """Accumulates inputs times weights from a memory, a group of outputs a clock.

    It takes a beat every `groups` clocks, and a group leaves with its last terms. Ternary weights
    need only adders. Other weights use multipliers.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        block = self.block
        groups, turns = block.groups, block.beats_joined * block.groups
        pipeline = Pipeline(m, self)
        group = pipeline.take("group", clocks=groups)
        address = count(m, "address", turns, step=group.step)
        final = within(m, "last_beat", address, range(turns - groups, turns))
        # A sum is cleared as it comes round, one turn before its first terms.
        restart = ~within(m, "continues", address, range(groups - 1, turns - 1))

        weights = self._weights(pipeline, address.value)
        early = pipeline.register("inputs_early", Value.cast(self.i.payload))
        inputs = unpack(pipeline.register("inputs", early), block.input)
        multiples = block.dot.multiples(pipeline, inputs)
        adding = Signal()
        m.d.comb += adding.eq(
            pipeline.flag("pending", self.i.valid, clocks=block.latency - 1) & pipeline.advance
        )
        # As one signal, the reset and the restart share the flip-flops' own clear input.
        clear = Signal()
        restart = pipeline.flag("restart", restart, clocks=block.latency - 1)
        m.d.comb += clear.eq(ResetSignal() | (adding & restart))

        bits = block.output.interval.bits
        sums = []
        for lane in range(block.output.lanes):
            name = f"sum{lane}"
            own = weights[lane :: block.output.lanes]
            terms = block.dot.build(pipeline, name, multiples, own, sum_bits=bits)
            running = Signal(bits, name=f"{name}_running", reset_less=True)
            ring = [add_terms(pipeline, name, running, terms, bits=bits)]
            for turn in range(max(groups - 1, 1)):
                ring.append(pipeline.register(f"{name}_turn{turn}", ring[-1], enable=adding))
            with m.If(clear):
                m.d.sync += running.eq(0)
            with m.Elif(adding):
                m.d.sync += running.eq(ring[groups - 1])
            sums.append(ring[1])
        pipeline.give(pack(sums, bits), after=block.latency, when=self.i.valid & final)
        return m

    def _weights(self, pipeline: Pipeline, address: Value) -> list[Value]:
        """This turn's weights, over input lane, then output lane."""
        block = self.block
        blocks = block.weights.reshape(block.beats_joined, block.input.lanes, block.groups, -1)
        rows = blocks.transpose(0, 2, 1, 3).reshape(block.beats_joined * block.groups, -1)
        words = [pack_constants(row, block.weight_bits) for row in rows.tolist()]
        word = pipeline.read("weights", words, bits=block.word_bits, address=address)
        if len(words) > 1:
            # A block RAM takes most of a clock to read.
            word = pipeline.register("weights_held", word)
        return unpack(word, Beat(rows.shape[1], block.dot.weights))
