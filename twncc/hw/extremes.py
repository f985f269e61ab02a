"""The comparisons of a pool."""

from typing import Any

from amaranth.hdl import Const, Module, Mux, Value

from twncc.hw.counters import count
from twncc.hw.pipeline import Pipeline
from twncc.hw.stream import StageComponent, pack, select, unpack
from twncc.schedule.stages import Extremes


class Comparators(StageComponent[Extremes]):
    """A knock-out tournament per output lane, a round a clock. Throughput is a beat a clock."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stage = self.stage
        pipeline = Pipeline(m, self)
        turn = count(m, "turn", stage.turns, step=pipeline.take().step)
        words = unpack(Value.cast(self.i.payload), stage.input)
        winners = []
        for lane, sources in enumerate(stage.sources):
            flags = [channel in stage.minimum for channel in stage.channels_of(lane)]
            least: Value | bool = flags[0]
            if len(set(flags)) > 1:
                least = select(turn.value, [Const(flag) for flag in flags])
            players = [words[source] for source in sources]
            for level in range(stage.latency):
                if level and not isinstance(least, bool):
                    least = pipeline.register(f"least{lane}_round{level}", least)
                players = [
                    pipeline.register(
                        f"lane{lane}_round{level}_{start // 2}",
                        _winner(*players[start : start + 2], least=least),
                    )
                    for start in range(0, len(players), 2)
                ]
            winners += players
        pipeline.give(pack(winners, stage.output.interval.bits), after=stage.latency)
        return m


def _winner(a: Value, b: Value | None = None, *, least: Value | bool) -> Value:
    if b is None:
        return a
    # The sign of a difference uses the carry chain. For `a < b`, ECP5 spends four times the LUTs.
    less = (a - b)[-1]
    if isinstance(least, bool):
        return Mux(less, a, b) if least else Mux(less, b, a)
    return Mux(less ^ least, b, a)
