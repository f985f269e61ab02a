"""The additions of a sum-pool, or of several streams."""

from dataclasses import dataclass

from amaranth.hdl import Value

from twncc.blocks.block import Inventory, Pipelined
from twncc.blocks.parts.adders import add_words
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.parts.reduction import levels
from twncc.blocks.stream import unpack
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class SumTree(Pipelined):
    """Output lane `n` is the sum of input lanes `sources[n]`."""

    sources: tuple[tuple[int, ...], ...]
    operands: int
    """How many an adder takes."""

    @property
    def latency(self) -> int:
        return levels(len(self.sources[0]), self.operands)

    @property
    def _levels(self) -> list[tuple[int, int]]:
        """For each level, its adders, and the words that pass it with no other to meet."""
        counts = (-(-len(self.sources[0]) // self.operands**n) for n in range(self.latency))
        return [
            (n // self.operands + (n % self.operands > 1), n % self.operands == 1) for n in counts
        ]

    def resources(self, family: Family) -> Resources:
        lane = Resources()
        for adders, passing in self._levels:
            bits = self.output.interval.bits - (adders + passing - 1).bit_length()
            lane += Resources(family.adder(bits), bits) * adders + registers(passing * (bits - 1))
        enable = Resources(0.7 * family.enable(self.output.bits))
        return lane * self.output.lanes + handshake_resources(self.latency) + enable

    def inventory(self) -> Inventory:
        adders, cells = len(self.sources[0]) - 1, sum(adders for adders, _ in self._levels)
        return Inventory(adders, adders, cells) * self.output.lanes

    def summary(self) -> str:
        return f"adds up {len(self.sources[0])}"

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """A balanced tree per output lane, a level a clock."""
        words = unpack(payload, self.input)
        return self.output.pack(
            self._sum(pipeline, f"lane{lane}", [words[n] for n in sources])
            for lane, sources in enumerate(self.sources)
        )

    def _sum(self, pipeline: Pipeline, name: str, words: list[Value]) -> Value:
        bits = self.output.interval.bits
        for level in range(self.latency):
            sums: list[Value] = []
            for start in range(0, len(words), self.operands):
                adder = f"{name}_level{level}_{len(sums)}"
                terms = [(word, 1) for word in words[start : start + self.operands]]
                total = add_words(pipeline.m, adder, terms, bits=bits, family=pipeline.family)
                sums.append(pipeline.register(adder, total if len(total) < bits else total[:bits]))
            words = sums
        return words[0]
