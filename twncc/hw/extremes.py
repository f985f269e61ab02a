"""The comparisons of a pool."""

from typing import Any

from amaranth.hdl import Module, Mux, Value

from twncc.hw.pipeline import Pipeline
from twncc.hw.stream import StageComponent, pack, unpack
from twncc.schedule.stages import Extremes


class Comparators(StageComponent[Extremes]):
    """A knock-out tournament per output lane, a round a clock. Throughput is a beat a clock."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stage = self.stage
        pipeline = Pipeline(m, self)
        pipeline.take()
        words = unpack(Value.cast(self.i.payload), stage.input)
        winners = []
        for lane, (sources, smallest) in enumerate(zip(stage.sources, stage.smallest, strict=True)):
            players = [words[source] for source in sources]
            for level in range(stage.latency):
                players = [
                    pipeline.register(
                        f"{'min' if smallest else 'max'}{lane}_round{level}_{start // 2}",
                        _winner(*players[start : start + 2], smallest=smallest),
                    )
                    for start in range(0, len(players), 2)
                ]
            winners += players
        pipeline.give(pack(winners, stage.output.interval.bits), after=stage.latency)
        return m


def _winner(a: Value, b: Value | None = None, *, smallest: bool) -> Value:
    if b is None:
        return a
    return Mux(a < b, a, b) if smallest else Mux(a < b, b, a)
