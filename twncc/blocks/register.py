"""A pipeline register on a stream."""

from dataclasses import dataclass

from amaranth.hdl import Value

from twncc.blocks.block import Offer, Pipelined, Take, through_register
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Register(Pipelined):
    """Holds one beat, and takes the next on the clock that it leaves. It passes `ready` on."""

    @property
    def latency(self) -> int:
        return 1

    def timing(self, downstream: Offer) -> Take:
        return through_register(downstream, lambda _: 1)

    def resources(self, family: Family) -> Resources:
        return registers(self.input.bits) + handshake_resources(1)

    def summary(self) -> str:
        return "holds 1 beat"

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """Keeps a beat until it is taken, so that its source can move on."""
        return pipeline.register("held", payload)
