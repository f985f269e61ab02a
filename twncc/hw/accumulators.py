"""A dense layer that accumulates from a weight memory."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Const, Module, Mux, ResetSignal, Signal, Value

from twncc.hw.adders import add_gated
from twncc.hw.counters import count, within
from twncc.hw.pipeline import Pipeline
from twncc.hw.stream import StageComponent, pack, pack_constants, resize, unpack
from twncc.schedule.stages import Accumulate, Beat


@dataclass(frozen=True)
class _Term:
    """A word, and for ternary weights the bit that says to subtract it."""

    word: Value
    minus: Value | None = None


class Accumulators(StageComponent[Accumulate]):
    """Accumulates inputs times weights from a memory, a group of outputs a clock.

    It takes a beat every `groups` clocks, and a group leaves with its last terms. A ternary weight
    is stored in two's complement: its low bit keeps the input or clears it, and its high bit
    turns an addition into a subtraction. Other weights use multipliers.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stage = self.stage
        groups, turns = stage.groups, stage.beats * stage.groups
        pipeline = Pipeline(m, self)
        group = pipeline.take("group", clocks=groups)
        address = count(m, "address", turns, step=group.step)
        final = within(m, "last_beat", address, range(turns - groups, turns))
        # A sum is cleared as it comes round, one turn before its first terms.
        restart = ~within(m, "continues", address, range(groups - 1, turns - 1))

        weights = self._weights(pipeline, address.value)
        early = pipeline.register("inputs_early", Value.cast(self.i.payload))
        inputs = unpack(pipeline.register("inputs", early), stage.input)
        adding = Signal()
        m.d.comb += adding.eq(
            pipeline.flag("pending", self.i.valid, clocks=stage.latency - 1) & pipeline.advance
        )
        # As one signal, the reset and the restart share the flip-flops' own clear input.
        clear = Signal()
        restart = pipeline.flag("restart", restart, clocks=stage.latency - 1)
        m.d.comb += clear.eq(ResetSignal() | (adding & restart))

        bits = stage.output.interval.bits
        sums = []
        for lane in range(stage.output.lanes):
            name = f"sum{lane}"
            own = weights[lane :: stage.output.lanes]
            term = self._dot(pipeline, name, inputs, own)
            running = Signal(bits, name=f"{name}_running", reset_less=True)
            ring = [_add(running, term.word, term.minus, bits=bits)]
            for turn in range(max(groups - 1, 1)):
                ring.append(pipeline.register(f"{name}_turn{turn}", ring[-1], enable=adding))
            with m.If(clear):
                m.d.sync += running.eq(0)
            with m.Elif(adding):
                m.d.sync += running.eq(ring[groups - 1])
            sums.append(ring[1])
        pipeline.give(pack(sums, bits), after=stage.latency, when=self.i.valid & final)
        return m

    def _weights(self, pipeline: Pipeline, address: Value) -> list[Value]:
        """This turn's weights, over input lane, then output lane."""
        stage = self.stage
        blocks = stage.weights.reshape(stage.beats, stage.input.lanes, stage.groups, -1)
        rows = blocks.transpose(0, 2, 1, 3).reshape(stage.beats * stage.groups, -1)
        words = [pack_constants(row, stage.weight_bits) for row in rows.tolist()]
        word = pipeline.read("weights", words, bits=stage.word_bits, address=address)
        if len(words) > 1:
            # A block RAM takes most of a clock to read.
            word = pipeline.register("weights_held", word)
        return unpack(word, Beat(rows.shape[1], stage.weight_interval))

    def _dot(
        self, pipeline: Pipeline, name: str, inputs: list[Value], weights: list[Value]
    ) -> _Term:
        def register(label: str, term: _Term) -> _Term:
            word = pipeline.register(label, term.word)
            if term.minus is None:
                return _Term(word)
            return _Term(word, pipeline.register(f"{label}_minus", term.minus))

        terms = [
            register(
                f"{name}_term{lane}",
                _Term(Mux(weight[0], x, Const(0, x.shape())), weight[1])
                if self.stage.ternary
                else _Term(x * weight),
            )
            for lane, (x, weight) in enumerate(zip(inputs, weights, strict=True))
        ]
        level = 0
        while len(terms) > 1:
            level += 1
            pairs = [terms[start : start + 2] for start in range(0, len(terms), 2)]
            terms = [
                register(f"{name}_level{level}_{n}", self._join(*pair))
                for n, pair in enumerate(pairs)
            ]
        return terms[0]

    def _join(self, left: _Term, right: _Term | None = None) -> _Term:
        """Add two terms. The sum keeps the left one's sign, so only the right is ever inverted."""
        if right is None:
            return left
        differ = None if left.minus is None or right.minus is None else left.minus ^ right.minus
        # Beyond the output's width, sums may wrap.
        wide = max(len(term.word) + (not term.word.shape().signed) for term in (left, right)) + 1
        bits = min(wide, self.stage.output.interval.bits)
        return _Term(_add(left.word, right.word, differ, bits=bits).as_signed(), left.minus)


def _add(left: Value, right: Value, minus: Value | None, *, bits: int) -> Value:
    """`left + right`, or `left - right` when `minus` is high, in one adder of `bits` bits."""
    left, right = resize(left, bits), resize(right, bits)
    if minus is None:
        return (left + right)[:bits]
    return add_gated(left, right ^ minus.replicate(bits), minus)[:bits]
