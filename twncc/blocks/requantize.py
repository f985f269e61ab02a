"""Requantisation with multipliers: folded batch-norm, rounding and saturation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from amaranth.hdl import Mux, Value

from twncc.blocks.block import Inventory
from twncc.blocks.parts.arithmetic import saturate, settled
from twncc.blocks.parts.channels import ChannelTable, WithTables
from twncc.blocks.parts.counters import counter_resources
from twncc.blocks.parts.multiplier import Multiplier, multiply
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.stream import shape_of
from twncc.fixed import Interval
from twncc.ir.ops.affine import Rounding
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Requantize(WithTables):
    """`(multiplier * x + offset) >> shift`, saturated to its channel's `limits`."""

    multipliers: tuple[int, ...]
    offsets: tuple[int, ...]
    shift: int
    limits: tuple[Interval, ...]
    sums: tuple[Interval, ...]
    """The range of `multiplier * x + offset` for each channel."""
    rounding: Rounding = "floor"
    product_clocks: int = 1

    def for_clock(self, family: Family, clock_mhz: float | None) -> "Requantize":
        """With the registers that multipliers made of LUTs need."""
        clocks = max(multiplier.clocks(family, clock_mhz) for multiplier in self._multipliers)
        return replace(self, product_clocks=clocks) if clocks > 1 else self

    @property
    def settles_halves(self) -> bool:
        """The offset rounds halves up. Two roundings then take some of those back down."""
        return self.shift > 0 and self.rounding in ("even", "away")

    @property
    def stages(self) -> int:
        return 2 + self.product_clocks + self.settles_halves

    @property
    def latency(self) -> int:
        return self.stages + self.looks_up

    @cached_property
    def tables(self) -> list[ChannelTable]:
        """The multipliers, the offsets, and the lower and upper limits."""
        lows, highs = zip(*((bounds.low, bounds.high) for bounds in self.limits), strict=True)
        constants = (self.multipliers, self.offsets, lows, highs)
        return [ChannelTable(values, self.input.lanes) for values in constants]

    @cached_property
    def _multipliers(self) -> Counter[Multiplier]:
        words, factors = self.input.words, self.tables[0]
        if factors.varies:
            return Counter(Multiplier(word, factors.word.interval) for word in words)
        lanes = zip(words, factors.first_turn, strict=True)
        return Counter(Multiplier(word, Interval(n, n), constant=True) for word, n in lanes)

    def resources(self, family: Family) -> Resources:
        total = self.arithmetic_resources(family) + handshake_resources(self.latency)
        if self.looks_up and self.in_dsp_registers(family):
            return total + counter_resources(family, self.turns)
        return total + self.take_resources(family)

    def in_dsp_registers(self, family: Family) -> bool:
        """Whether the registers on both sides of the multipliers move into DSPs."""
        hard = all(multiplier.resources(family).dsps for multiplier in self._multipliers)
        return hard and family.fabric.dsp.registers

    def arithmetic_resources(self, family: Family) -> Resources:
        """What `requantize` builds."""
        _, offsets, *limits = self.tables
        word, result = Interval.hull(self.sums).bits, self.output.interval.bits
        scaled = max(word - self.shift, 1)
        lane = Resources(family.adder(word), scaled)
        if self.settles_halves:
            lane += Resources(family.gate(self.shift) + 1, 1)
            lane += registers(scaled) if self.rounding == "even" else Resources(2 * scaled, scaled)
        lane += Resources(result + family.gate(scaled - result + 3), result)
        lane += Resources(family.comparator(scaled)) * sum(table.varies for table in limits)
        total = lane * self.input.lanes
        # Among few channels, some bits of the factor never change, and need less logic.
        changing = 1 - 2.0 ** (1 - self.turns) * self.tables[0].varies
        for multiplier, lanes in self._multipliers.items():
            product = multiplier.resources(family, clocks=self.product_clocks)
            total += (product if product.dsps else product * changing) * lanes
        total += Resources(0, word * self.input.lanes * (not self.in_dsp_registers(family)))
        total += registers((self.turns - 1).bit_length() * self.product_clocks * offsets.varies)
        return sum((table.resources(family) for table in self.tables), total)

    def inventory(self) -> Inventory:
        return Inventory(multipliers=self.input.lanes, memory_bits=self.memory_bits)

    def summary(self) -> str:
        return f"{self.input.lanes} multiplier(s), each for {self.turns} channel(s)"

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """Multiplies, adds an offset that also rounds, drops fraction bits and saturates."""
        return self.output.pack(requantize(pipeline, self, *self.take(pipeline, payload)))


def requantize(
    pipeline: Pipeline, block: Requantize, inputs: Sequence[Value], turn: Value
) -> list[Value]:
    """The results, `block.stages` clocks after `inputs`, which come a clock after their `turn`."""
    multipliers = block.tables[0].read(pipeline, "multipliers", turn)
    offsets = block.tables[1].read(pipeline, "offsets", turn, later=block.product_clocks)
    lows, highs = (
        table.read(pipeline, name, turn, later=block.stages - 1)
        for name, table in zip(("lows", "highs"), block.tables[2:], strict=True)
    )
    results: list[Value] = []
    for lane, x in enumerate(inputs):
        sums = Interval.hull(block.sums[channel] for channel in block.channels_of(lane))
        shifted = Interval(sums.low >> block.shift, sums.high >> block.shift)
        product = multiply(
            pipeline.m,
            pipeline.family,
            x,
            multipliers[lane],
            register=pipeline.register,
            name=f"product{lane}",
            clocks=block.product_clocks,
        )
        total = product + offsets[lane]
        scaled: Value = pipeline.register(
            f"scaled{lane}", total.shift_right(block.shift), shape=shape_of(shifted)
        )
        if block.settles_halves:
            half = pipeline.register(f"half{lane}", ~total[: block.shift].any())
            shifted = Interval(shifted.low - 1, shifted.high)
            scaled = pipeline.register(
                f"rounded{lane}", settled(scaled, half, block.rounding), shape=shape_of(shifted)
            )
        limits = {block.limits[channel] for channel in block.channels_of(lane)}
        if len(limits) == 1:
            clipped = saturate(scaled, shifted, *limits)
        else:
            low, high = lows[lane], highs[lane]
            clipped = Mux(scaled > high, high, Mux(scaled < low, low, scaled))
        shape = shape_of(block.output.words[lane])
        results.append(pipeline.register(f"saturated{lane}", clipped, shape=shape))
    return results
