"""The way out of the accumulators: a few sums a clock, corrected or scaled, and pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from amaranth.hdl import Cat, Const, Mux, Signal, Value

from twncc.blocks.engine.fold import Fold
from twncc.blocks.engine.loops import LoopNest, follower_luts, nest_resources
from twncc.blocks.parts.channels import ChannelTable
from twncc.blocks.parts.counters import within
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.parts.reduction import winner_luts
from twncc.blocks.requantize import Requantize, requantize
from twncc.blocks.stream import Beat, unpack
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True)
class Drain:
    """Shifts each set of sums out, a beat of `sums` a clock, while the next set accumulates.

    It adds each filter's correction, or else applies `scale`. With a pool, it then keeps each
    filter's largest value over the window's positions, or for filters in `minimum` the least.
    """

    fold: Fold
    sums: Beat
    corrections: tuple[int, ...]
    minimum: frozenset[int]
    scale: Requantize | None = None

    def scaled(self, scale: Requantize) -> "Drain":
        """With `scale` ahead of the pool, whose words it makes narrower."""
        falling = {channel for channel, factor in enumerate(scale.multipliers) if factor < 0}
        minimum = self.minimum ^ falling if self.pooled else frozenset()
        return replace(self, scale=scale, minimum=minimum)

    @property
    def output(self) -> Beat:
        return self.scale.output if self.scale else self.sums

    @property
    def parts(self) -> int:
        """The beats of one set of sums."""
        return self.fold.accumulators // self.sums.lanes

    @property
    def beats(self) -> int:
        """The beats of one position."""
        return len(self.corrections) // self.sums.lanes

    @property
    def pooled(self) -> bool:
        return self.fold.shape.pool_positions > 1

    @property
    def latency(self) -> int:
        """From finished sums to their first beat."""
        return (self.parts > 1) + self._arithmetic_clocks + self.pooled

    def resources(self, family: Family) -> Resources:
        bits, result, lanes = self.sums.bits, self.output.bits, self.sums.lanes
        total = nest_resources(family, self._loops) + handshake_resources(self.latency)
        if self.parts > 1:
            shifted = bits * (self.parts - 1)
            total += Resources(shifted + 2, shifted + 1) + registers(bits)
        if self.scale:
            total += self.scale.arithmetic_resources(family)
        elif any(self.corrections):
            total += self._corrections.resources(family)
            total += Resources(family.adder(bits // lanes) * lanes, bits)
        if self.pooled:
            total += Resources((winner_luts(family, result // lanes) + 1) * lanes, result)
            total += registers(result * (self.parts - 1) + 2 * (1 + self._arithmetic_clocks))
        if self._has_tables:
            width = self._beat_bits
            total += Resources(follower_luts(family, self._loops, self._strides, bits=width), width)
        return total

    def build(self, pipeline: Pipeline, sums: Sequence[Value], *, finishing: Value) -> None:
        """Give the results. `finishing` is high on the clock before `sums` are complete."""
        m, word = pipeline.m, Cat(sums)
        # The counters run a clock ahead of the words, so that tables can be read in time.
        coming = Signal(name="draining")
        nest = LoopNest(m, self._loops, step=coming & pipeline.advance)
        if self.parts > 1:
            finished = pipeline.flag("finished", finishing, clocks=1)
            shifting = pipeline.flag("shifting", coming & ~nest.last(["part"]), clocks=1)
            m.d.comb += coming.eq(finished | shifting)
            words = unpack(self._queue(pipeline, word, load=finished), self.sums)
        else:
            m.d.comb += coming.eq(finishing)
            words = unpack(word, self.sums)

        beat: Value = Const(0)
        if self._has_tables:
            beat = nest.follow("beat", self._strides, bits=self._beat_bits)
        words = self._arithmetic(pipeline, words, beat)
        if self.pooled:
            words = self._pool(pipeline, nest, words, beat, coming=coming)
        giving = coming & nest.last(["position"])
        if idle := self.fold.idle_accumulators // self.sums.lanes:
            used = within(m, "used", nest.counters["part"], range(self.parts - idle))
            giving &= used | ~nest.last(["turn"])
        pipeline.give(Cat(words), after=1 + self._arithmetic_clocks + self.pooled, when=giving)

    def _queue(self, pipeline: Pipeline, word: Value, *, load: Value) -> Value:
        m, bits = pipeline.m, self.sums.bits
        queue = Signal(len(word), name="queue", reset_less=True)
        with m.If(pipeline.advance):
            m.d.sync += queue.eq(Cat(Mux(load, word[:-bits], queue[bits:]), word[-bits:]))
        return queue[:bits]

    def _arithmetic(self, pipeline: Pipeline, words: list[Value], beat: Value) -> list[Value]:
        if self.scale:
            return requantize(pipeline, self.scale, words, beat)
        if not any(self.corrections):
            return words
        corrections = self._corrections.read(pipeline, "corrections", beat)
        return [
            pipeline.register(f"corrected{lane}", total + correction, shape=total.shape())
            for lane, (total, correction) in enumerate(zip(words, corrections, strict=True))
        ]

    def _pool(
        self, pipeline: Pipeline, nest: LoopNest, words: list[Value], beat: Value, *, coming: Value
    ) -> list[Value]:
        behind = 1 + self._arithmetic_clocks
        first = pipeline.flag("first_position", nest.counters["position"].value == 0, clocks=behind)
        enable = pipeline.flag("pooling", coming, clocks=behind) & pipeline.advance
        least = self._minima.read(pipeline, "minimum", beat)
        results: list[Value] = []
        for lane, word in enumerate(words):
            names = (f"best{lane}_{part}" for part in range(self.parts))
            best = [Signal(word.shape(), name=name, reset_less=True) for name in names]
            flip = pipeline.flag(f"least{lane}", least[lane], clocks=behind - 1)
            with pipeline.m.If(enable):
                winner = Mux(first | _wins(word, best[-1], flip), word, best[-1])
                pipeline.m.d.sync += [a.eq(b) for a, b in zip(best, [winner, *best], strict=False)]
            results.append(best[0])
        return results

    @cached_property
    def _corrections(self) -> ChannelTable:
        return ChannelTable(self.corrections, self.sums.lanes)

    @cached_property
    def _minima(self) -> ChannelTable:
        flags = [int(n in self.minimum) for n in range(len(self.corrections))]
        return ChannelTable(flags, self.sums.lanes)

    @property
    def _arithmetic_clocks(self) -> int:
        return self.scale.stages if self.scale else int(any(self.corrections))

    @property
    def _has_tables(self) -> bool:
        arithmetic = self.scale.looks_up if self.scale else self._corrections.varies
        return arithmetic or (bool(self.minimum) and self._minima.varies)

    @property
    def _loops(self) -> dict[str, int]:
        turns = self.fold.turns if self._has_tables or self.fold.idle_accumulators else 1
        return {"turn": turns, "position": self.fold.shape.pool_positions, "part": self.parts}

    @property
    def _beat_bits(self) -> int:
        return (self.beats - 1).bit_length()

    @property
    def _strides(self) -> dict[str, int]:
        return {"turn": self.parts, "part": 1}


def _wins(word: Value, best: Value, least: Value) -> Value:
    return (best < word) ^ least
