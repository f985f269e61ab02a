"""Folded batch-norm: with multipliers, or with thresholds where the output has few levels."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Const, Module, Mux, Value

from twncc.fixed import Interval
from twncc.hw.counters import count
from twncc.hw.pipeline import Pipeline
from twncc.hw.stream import StageComponent, pack, pack_constants, unpack
from twncc.hw.tree import shape_of
from twncc.schedule.stages import Beat, PerChannel, Scale, Threshold


class _Channels:
    """Each lane's input, and beside it the constants of the channel that it holds."""

    def __init__(self, pipeline: Pipeline, stage: PerChannel, payload: Value) -> None:
        self._pipeline, self._stage = pipeline, stage
        self._turn = count(pipeline.m, "turn", stage.turns, step=pipeline.take().step)
        if stage.turns > 1:
            payload = pipeline.register("inputs", payload)
        self.inputs = unpack(payload, stage.input)

    def constants(self, name: str, values: Sequence[int], *, later: bool = False) -> list[Value]:
        """A value per lane, in step with `inputs` or, if `later`, a clock behind."""
        stage, lanes = self._stage, self._stage.input.lanes
        if stage.turns == 1:
            return [Const(int(values[lane % stage.channels])) for lane in range(lanes)]
        beat = Beat(lanes, Interval(min(values), max(values)))
        words = [
            pack_constants(values[start : start + lanes], beat.interval.bits)
            for start in range(0, stage.channels, lanes)
        ]
        word = self._pipeline.read(name, words, bits=beat.bits, address=self._turn.value)
        return unpack(self._pipeline.register(f"{name}_late", word) if later else word, beat)


class Scaler(StageComponent[Scale]):
    """Multiplies, adds an offset that also rounds, drops fraction bits and saturates."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stage = self.stage
        pipeline = Pipeline(m, self)
        channels = _Channels(pipeline, stage, Value.cast(self.i.payload))
        multipliers = channels.constants("multipliers", stage.multipliers)
        offsets = channels.constants("offsets", stage.offsets, later=True)
        results = []
        for lane, x in enumerate(channels.inputs):
            sums = Interval.hull(stage.sums[channel] for channel in stage.channels_of(lane))
            shifted = Interval(sums.low >> stage.shift, sums.high >> stage.shift)
            product = pipeline.register(f"product{lane}", x * multipliers[lane])
            total = (product + offsets[lane]).shift_right(stage.shift)
            scaled = pipeline.register(f"scaled{lane}", total, shape=shape_of(shifted))
            clipped = saturate(scaled, shifted, stage.limits)
            shape = shape_of(stage.output.interval)
            results.append(pipeline.register(f"saturated{lane}", clipped, shape=shape))
        pipeline.give(pack(results, stage.output.interval.bits), after=stage.latency)
        return m


class Thresholds(StageComponent[Threshold]):
    """The lowest output, plus one for each threshold that the input is past. A beat a clock."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stage = self.stage
        pipeline = Pipeline(m, self)
        channels = _Channels(pipeline, stage, Value.cast(self.i.payload))
        steps = [channels.constants(f"steps{n}", each) for n, each in enumerate(stage.steps)]
        falling = channels.constants("falling", stage.falling)
        interval = stage.output.interval
        results = []
        for lane, x in enumerate(channels.inputs):
            level: Value = Const(interval.low)
            for n, step in enumerate(steps):
                past = pipeline.register(
                    f"past{lane}_step{n}", (x >= step[lane]) ^ falling[lane][0]
                )
                level = Mux(past, interval.low + n + 1, level)
            results.append(pipeline.register(f"level{lane}", level, shape=shape_of(interval)))
        pipeline.give(pack(results, interval.bits), after=stage.latency)
        return m


def saturate(word: Value, values: Interval, limits: Interval) -> Value:
    """`word`, known to lie in `values`, clipped to `limits`."""
    negative = word[-1] if values.signed else Const(0)
    result = word
    # At a power of two, a look at the high bits replaces a comparison.
    if values.high > limits.high:
        bits = limits.high.bit_length()
        over = (
            ~negative & word[bits:].any() if limits.high == (1 << bits) - 1 else word > limits.high
        )
        result = Mux(over, limits.high, result)
    if values.low < limits.low:
        bits = (~limits.low).bit_length()
        if limits.low == 0:
            under = negative
        elif limits.low == -(1 << bits):
            under = negative & ~word[bits:].all()
        else:
            under = word < limits.low
        result = Mux(under, limits.low, result)
    return result
