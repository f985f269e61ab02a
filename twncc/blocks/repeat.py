"""Each row or position of a frame several times over, which is how a frame grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from amaranth.hdl import Module, Signal, Value
from amaranth.lib.memory import Memory

from twncc.blocks.block import Block, BlockComponent, Inventory, Offer, Rhythm, Take
from twncc.blocks.parts.counters import Count, count, counter_resources
from twncc.blocks.parts.multiplexer import choice_luts, choose
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import Beat, StreamComponent, unpack
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers

Lanes = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Repeat(Block):
    """Gives each cell of `cell_beats` beats once for each of two or more `passes`.

    A pass lists the lanes of the input that make its beats. Each beat takes `pace` clocks.
    """

    passes: tuple[Lanes, ...]
    cell_beats: int
    pace: int = 1

    @cached_property
    def stored_lanes(self) -> Lanes:
        """Those that the passes after the first read."""
        return tuple(sorted({lane for lanes in self.passes[1:] for lane in lanes}))

    @cached_property
    def stored(self) -> Beat:
        return Beat.of(len(self.stored_lanes), [self.input.words[n] for n in self.stored_lanes])

    def beats_out(self, beats_in: int) -> int:
        return beats_in * len(self.passes)

    @property
    def rhythm(self) -> Rhythm:
        return Rhythm(self.cell_beats, range(self.cell_beats - 1))

    def timing(self, downstream: Offer) -> Take:
        beats, waits, vacant = self.cell_beats, self.pace - 1, 0
        repeats = beats * (len(self.passes) - 1)

        def give(clock: int) -> int:
            nonlocal vacant
            clock = max(clock, vacant) + waits
            vacant = downstream(clock + 1)
            return clock

        def take(beat: int, clock: int) -> int:
            taken = clock = give(clock)
            for _ in range(repeats * (beat % beats == beats - 1)):
                clock = give(clock)
            return taken if beats > 1 else clock

        return take

    def resources(self, family: Family) -> Resources:
        bits, counts = self.output.bits, (self.pace, self.cell_beats, len(self.passes))
        total = registers(bits) + handshake_resources(1) + Resources(3)
        total = sum((counter_resources(family, length) for length in counts), total)
        if self.cell_beats == 1:
            chosen = self._chosen_bits(self.passes)
            choices = choice_luts(family, len(self.passes), chosen)
            return total + Resources(choices + family.enable(bits - chosen))
        later = self.passes[1:]
        choices = choice_luts(family, len(later), self._chosen_bits(later))
        choices += choice_luts(family, 2, bits)
        memory = family.ram(self.stored.bits, self.cell_beats).resources
        return total + memory + Resources(choices, 1 + (len(self.passes) - 1).bit_length())

    def _chosen_bits(self, passes: Sequence[Lanes]) -> int:
        """Of the output's lanes whose source is not the same on all of these passes."""
        along = zip(self.output.words, *passes, strict=True)
        return sum(word.bits for word, *sources in along if len(set(sources)) > 1)

    def inventory(self) -> Inventory:
        return Inventory(memory_bits=self.stored.bits * self.cell_beats * (self.cell_beats > 1))

    def summary(self) -> str:
        return f"makes {len(self.passes)} passes over every {self.cell_beats} beat(s)"

    def component(self, family: Family) -> StreamComponent:
        return Repeater(self, family)


class Repeater(BlockComponent[Repeat]):
    """A cell's first pass is the input itself. The rest come from a memory, as the input waits.

    A cell of one beat needs no memory: it stays at the input for all its passes. Latency 1.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        block, pipeline = self.block, Pipeline(m, self)
        words = dict(enumerate(unpack(Value.cast(self.i.payload), block.input)))
        offered = Signal()
        paced = count(m, "pace", block.pace, step=offered & pipeline.advance)
        beat = count(m, "beat", block.cell_beats, step=paced.wraps)
        number = count(m, "pass_number", len(block.passes), step=beat.wraps)
        if block.cell_beats == 1:
            takes = number.last
            m.d.comb += offered.eq(self.i.valid)
            chosen = self._chosen(m, number.value, block.passes, words)
            payload: Value = pipeline.register("held", chosen)
        else:
            takes = first_pass = Signal(init=1)
            with m.If(number.step):
                m.d.sync += first_pass.eq(number.last)
            m.d.comb += offered.eq(self.i.valid | ~first_pass)
            fresh = pipeline.register("held", block.output.pack(words[n] for n in block.passes[0]))
            stored = self._stored(pipeline, words, beat, writes=first_pass)
            later = pipeline.register("later_pass", (number.value - 1)[: len(number.value)])
            repeated = self._chosen(m, later, block.passes[1:], stored)
            is_fresh = pipeline.register("is_fresh", first_pass)
            payload = choose(m, self.family, "payload", is_fresh, [repeated, fresh])
        m.d.comb += self.i.ready.eq(pipeline.advance & paced.last & takes)
        pipeline.give(payload, after=1, when=offered & paced.last)
        return m

    def _chosen(
        self, m: Module, index: Value, passes: Sequence[Lanes], words: dict[int, Value]
    ) -> Value:
        if len(set(passes)) == 1:
            return self.block.output.pack(words[n] for n in passes[0])
        beats = [self.block.output.pack(words[n] for n in lanes) for lanes in passes]
        return choose(m, self.family, "chosen", index, beats)

    def _stored(
        self, pipeline: Pipeline, words: dict[int, Value], beat: Count, *, writes: Value
    ) -> dict[int, Value]:
        """The lanes of that `beat` of the cell, a clock later, on a pass that does not write."""
        m, block = pipeline.m, self.block
        attrs = self.family.ram(block.stored.bits, block.cell_beats).attrs
        memory: Memory = Memory(shape=block.stored.bits, depth=beat.length, init=[], attrs=attrs)
        m.submodules.memory = memory
        write, read = memory.write_port(), memory.read_port()
        m.d.comb += [
            write.en.eq(beat.step & writes),
            write.addr.eq(beat.value),
            write.data.eq(block.stored.pack(words[n] for n in block.stored_lanes)),
            read.en.eq(beat.step & ~writes),
            read.addr.eq(beat.value),
        ]
        lanes = unpack(Value.cast(read.data), block.stored)
        return dict(zip(block.stored_lanes, lanes, strict=True))
