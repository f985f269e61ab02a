"""Counting the thresholds that a value has reached, by binary search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Value

from twncc.blocks.block import Inventory
from twncc.blocks.parts.arithmetic import saturate
from twncc.blocks.parts.channels import PerChannel
from twncc.blocks.parts.counters import counter_resources
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources, rom_bits
from twncc.blocks.stream import pack_constants, shape_of, unpack
from twncc.fixed import Interval, Ints
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class ThresholdSearch(PerChannel):
    """`least`, plus one for each `x >= threshold` in the rising column of its channel."""

    thresholds: Ints
    least: int

    @property
    def stages(self) -> int:
        """Each finds one bit of the count."""
        return len(self.thresholds).bit_length()

    @property
    def latency(self) -> int:
        return 2 * self.stages + 2

    @cached_property
    def domain(self) -> Interval:
        """Inputs beyond this give the result of its nearer end, so they are clipped to it."""
        words, steps = self.input.interval, self.thresholds
        inside = steps[(words.low < steps) & (steps <= words.high)]
        if not inside.size:
            return Interval(words.low, words.low)
        return Interval(int(inside.min()) - 1, int(inside.max()))

    @property
    def stored(self) -> Interval:
        """The thresholds in the memories. The highest is never reached."""
        return Interval(self.domain.low, self.domain.high + 1)

    def candidates(self, stage: int, lane: int) -> list[int]:
        """The threshold that `stage` tries, for each turn and each value of the bits before."""
        stride, stored = 1 << (self.stages - stage), self.stored
        rows = np.arange(stride // 2 - 1, 1 << self.stages, stride)
        steps = np.full((len(rows), self.turns), stored.high)
        present = rows < len(self.thresholds)
        steps[present] = self.thresholds[rows[present]][:, self.channels_of(lane)]
        return list(map(int, steps.clip(stored.low, stored.high).T.ravel()))

    def resources(self, family: Family) -> Resources:
        bits, stages, level = self.stored.bits, self.stages, self.output.interval.bits
        depths = [self.turns << stage for stage in range(stages)]
        memories = (family.rom(bits, depth).resources for depth in depths if depth > 1)
        clip = bits + 2 * family.comparator(self.input.interval.bits, constant=True)
        logic = Resources(clip + stages * family.comparator(bits) + level, bits + stages + level)
        lane = sum(memories, logic + registers((2 * stages - 1) * bits + stages * (stages - 1)))
        turns = registers((self.turns - 1).bit_length() * (2 * stages - 1))
        control = counter_resources(family, self.turns) + handshake_resources(self.latency)
        return lane * self.input.lanes + turns + control

    def inventory(self) -> Inventory:
        depths = (self.turns << stage for stage in range(self.stages))
        lane = sum(rom_bits(self.stored.bits, depth=depth) for depth in depths)
        return Inventory(memory_bits=lane * self.input.lanes)

    def summary(self) -> str:
        return f"{self.stages} comparison(s) per value"

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """A clip, a read and a comparison for each bit of the count, and a sum."""
        stored, turns = self.stored, [self.turn(pipeline)]
        for clock in range(1, 2 * self.stages if self.turns > 1 else 0):
            turns.append(pipeline.register(f"turn{clock}", turns[-1]))
        results = []
        for lane, word in enumerate(unpack(payload, self.input)):
            clipped = saturate(word, self.input.words[lane], self.domain)
            x = pipeline.register(f"x{lane}", clipped, shape=shape_of(self.domain))
            found: list[Value] = []  # The count's bits so far, lowest first.
            for stage in range(self.stages):
                name = f"{lane}_stage{stage}"
                entries = [pack_constants([n], stored.bits) for n in self.candidates(stage, lane)]
                address = Cat(*found, *turns[2 * stage + 1 : 2 * stage + 2])
                step = pipeline.read(
                    f"thresholds{name}", entries, bits=stored.bits, address=address
                )
                x = pipeline.register(f"x{name}", x)
                found = [pipeline.register(f"held{name}", Cat(found))] if found else []
                reached = x >= (step.as_signed() if stored.signed else step)
                found = [pipeline.register(f"count{name}", Cat(reached, *found))]
                if stage + 1 < self.stages:
                    x = pipeline.register(f"x{name}_on", x)
            level, shape = found[0] + self.least, shape_of(self.output.words[lane])
            results.append(pipeline.register(f"level{lane}", level, shape=shape))
        return self.output.pack(results)
