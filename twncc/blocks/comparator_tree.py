"""The comparisons of a pool."""

from dataclasses import dataclass

from amaranth.hdl import Value

from twncc.blocks.parts.channels import PerChannel
from twncc.blocks.parts.multiplexer import choose
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.parts.reduction import (
    byes,
    is_less,
    least_summary,
    levels,
    takes_least,
    winner_luts,
)
from twncc.blocks.stream import unpack
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class ComparatorTree(PerChannel):
    """Output lane `n` is the largest of input lanes `sources[n]`, or in `minimum` the least."""

    sources: tuple[tuple[int, ...], ...]
    minimum: frozenset[int]

    @property
    def latency(self) -> int:
        return levels(len(self.sources[0]))

    def resources(self, family: Family) -> Resources:
        words, bits = len(self.sources[0]), self.input.interval.bits
        pairs = Resources(winner_luts(family, bits), bits) * (words - 1)
        lane = pairs + registers(bits * byes(words))
        return lane * self.output.lanes + handshake_resources(self.latency)

    def summary(self) -> str:
        return f"keeps the greatest of {len(self.sources[0])}{least_summary(self.minimum)}"

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """A knock-out tournament per output lane, a round a clock."""
        words, turn = unpack(payload, self.input), self.turn(pipeline)
        winners = []
        for lane, sources in enumerate(self.sources):
            least = takes_least(self, self.minimum, lane, turn)
            players = [words[source] for source in sources]
            for level in range(self.latency):
                if level and not isinstance(least, bool):
                    least = pipeline.register(f"least{lane}_round{level}", least)
                names = (f"lane{lane}_round{level}_{n}" for n in range(len(players)))
                players = [
                    pipeline.register(
                        name, _winner(pipeline, name, *players[n : n + 2], least=least)
                    )
                    for name, n in zip(names, range(0, len(players), 2), strict=False)
                ]
            winners += players
        return self.output.pack(winners)


def _winner(
    pipeline: Pipeline, name: str, a: Value, b: Value | None = None, *, least: Value | bool
) -> Value:
    if b is None:
        return a
    less = is_less(pipeline, a, b)
    index = less if isinstance(least, bool) else less ^ least
    words = [b, a] if least is True else [a, b]
    return choose(pipeline.m, pipeline.family, f"{name}_winner", index, words)
