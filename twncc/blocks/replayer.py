"""Overlapping windows of an endless signal, read one after another from a ring."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module

from twncc.blocks.block import (
    Block,
    BlockComponent,
    Inventory,
    Offer,
    Rhythm,
    Take,
    without_waiting,
)
from twncc.blocks.engine.fold import Fold, LayerShape, PooledAxis
from twncc.blocks.engine.ring import Ring
from twncc.blocks.engine.timing import RingTiming
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import Beat, StreamComponent
from twncc.ir.windows import SINGLE_ROW, Axis
from twncc.targets.family import Family
from twncc.targets.resources import Resources


@dataclass(frozen=True, eq=False)
class Replayer(Block):
    """Gives the cells under each window in turn. It is an engine's ring, with no arithmetic."""

    ring: Ring

    @staticmethod
    def of(beat: Beat, axis: Axis, *, cell_beats: int, pace: int = 1) -> "Replayer":
        """One that gives a beat every `pace` clocks, and holds a window and the next hop."""
        axes = (PooledAxis.unpooled(axis), PooledAxis.unpooled(SINGLE_ROW))
        fold = Fold(LayerShape(*axes, groups=1, channels=cell_beats, filters=1), 1, 1)
        depth = 1 << ((axis.extent + axis.stride) * cell_beats - 1).bit_length()
        return Replayer("ring", beat, beat, Ring(fold, beat.bits, depth, pace=pace))

    def beats_out(self, beats_in: int) -> int:
        return self.ring.fold.frame_steps

    @property
    def frames_ahead(self) -> int:
        return self.ring.fold.shape.rows.hops_ahead

    @property
    def rhythm(self) -> Rhythm:
        return Rhythm(self.ring.fold.frame_words, memory=self.ring.depth)

    def timing(self, downstream: Offer) -> Take:
        reads = [self.ring.clocks(step) + 1 for step in range(self.ring.fold.row_steps)]
        return RingTiming(self.ring, reads, without_waiting(downstream)).take

    def resources(self, family: Family) -> Resources:
        return self.ring.resources(family) + handshake_resources(1)

    def inventory(self) -> Inventory:
        return Inventory(memory_bits=self.ring.depth * self.ring.bits)

    def summary(self) -> str:
        beats = self.ring.fold.row_steps
        return f"replays each window's {beats} beats from a ring of {self.ring.depth}"

    def component(self, family: Family) -> StreamComponent:
        return WindowReader(self, family)


class WindowReader(BlockComponent[Replayer]):
    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = Pipeline(m, self)
        nest, word = self.block.ring.build(pipeline, self.i)
        pipeline.give(word, after=1, when=nest.step)
        return m
