"""A ReLU that no requantisation absorbs."""

from dataclasses import dataclass

from amaranth.hdl import Value

from twncc.blocks.block import Pipelined
from twncc.blocks.parts.arithmetic import saturate
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import unpack
from twncc.fixed import Interval
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Rectify(Pipelined):
    """`max(x, 0)`."""

    @property
    def latency(self) -> int:
        return 1

    def resources(self, family: Family) -> Resources:
        # A LUT for each lane resets its register while the sign is set.
        resets = Resources(self.input.lanes)
        return resets + registers(self.output.bits) + handshake_resources(1)

    def summary(self) -> str:
        return f"{self.input.lanes} value(s) a clock"

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """Clears each lane whose sign is set."""
        positive = Interval(0, max(self.input.interval.high, 0))
        lanes = zip(unpack(payload, self.input), self.input.words, strict=True)
        words = (saturate(word, values, positive) for word, values in lanes)
        return pipeline.register("rectified", self.output.pack(words))
