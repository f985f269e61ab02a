"""Linear interpolation along one axis, with weights that follow from the position."""

from dataclasses import dataclass
from functools import cached_property

from amaranth.hdl import Cat, Const, Mux, Signal, Value

from twncc.blocks.block import Inventory, Pipelined
from twncc.blocks.parts.counters import count, counter_resources
from twncc.blocks.parts.multiplier import Multiplier, multiply
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources, rom_bits
from twncc.blocks.stream import pack_constants, shape_of, unpack
from twncc.fixed import Interval
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers

Offsets = tuple[tuple[tuple[int, ...], ...], ...]


@dataclass(frozen=True, eq=False)
class Interpolate(Pipelined):
    """`own * divisor + (neighbour - own) * abs(offset)` in each lane.

    An input beat is the `own` lanes and then their neighbours. If it has two sets of those, an
    offset above zero takes the second. `offsets` has one for each cell of a line, each pass over
    that cell, and each position in a beat. A pass is `cell_beats` beats long.
    """

    offsets: Offsets
    divisor: int
    cell_beats: int
    multiplier_clocks: int = 1

    @property
    def latency(self) -> int:
        return 3 + self.multiplier_clocks

    @property
    def two_sided(self) -> bool:
        return self.input.lanes == 3 * self.output.lanes

    @cached_property
    def weights(self) -> Interval:
        passes = (positions for cell in self.offsets for positions in cell)
        return Interval(0, max(abs(offset) for positions in passes for offset in positions))

    @property
    def multipliers(self) -> tuple[Multiplier, Multiplier]:
        words, divisor = self.input.interval, Interval(self.divisor, self.divisor)
        return Multiplier(words + -words, self.weights), Multiplier(words, divisor, constant=True)

    @cached_property
    def _periodic(self) -> bool:
        """Whether only the cells at the two ends of a line differ from the rest."""
        return len(self.offsets) > 3 and len(set(self.offsets[1:-1])) == 1

    @property
    def _entry_bits(self) -> int:
        return (self.weights.bits + self.two_sided) * len(self.offsets[0][0])

    @cached_property
    def _table(self) -> list[int]:
        """By cell and then pass: each position's weight, with its side above that."""
        cells, bits = self.offsets, self.weights.bits
        if self._periodic:
            cells = (cells[1], cells[0], cells[-1])
        spare = [0] * ((1 << (len(cells[0]) - 1).bit_length()) - len(cells[0]))

        def entry(offsets: tuple[int, ...]) -> int:
            fields = (abs(offset) | (self.two_sided and offset > 0) << bits for offset in offsets)
            return pack_constants(fields, bits + self.two_sided)

        return [word for cell in cells for word in (*map(entry, cell), *spare)]

    def resources(self, family: Family) -> Resources:
        bits, wide, clocks = self.input.interval.bits, self.output.interval.bits, self.latency - 3
        lane = Resources(family.adder(bits + 1) + bits * self.two_sided + family.adder(wide))
        lane += registers(2 * bits + self.weights.bits + 2 + bits + 2 * wide)
        # A weight of 0 or 1 only clears a register.
        parts = self.multipliers if self.weights.high > 1 else self.multipliers[1:]
        lane = sum((part.resources(family, clocks=clocks) for part in parts), lane)
        total = registers(self.input.bits) + handshake_resources(self.latency)
        for length in (self.cell_beats, len(self.offsets[0]), len(self.offsets)):
            total += counter_resources(family, length)
        table = family.rom(self._entry_bits, len(self._table)).resources
        return total + table + lane * self.output.lanes

    def inventory(self) -> Inventory:
        lane = Inventory(2, 2, 2, multipliers=int(self.weights.high > 1))
        table = rom_bits(self._entry_bits, depth=len(self._table))
        return lane * self.output.lanes + Inventory(memory_bits=table)

    def summary(self) -> str:
        return f"interpolates {self.output.lanes} value(s) a clock, in steps of 1/{self.divisor}"

    def compute(self, pipeline: Pipeline, payload: Value) -> Value:
        """Its clocks read the weights from a table, subtract, multiply and add."""
        entry, lanes, positions = self._entry(pipeline), self.output.lanes, len(self.offsets[0][0])
        words = unpack(pipeline.register("operands", payload), self.input)
        results, width = [], self._entry_bits // positions
        for position in range(positions):
            field = entry[position * width : (position + 1) * width]
            weight = pipeline.register(f"weight{position}", field[: self.weights.bits])
            for lane in range(position * lanes // positions, (position + 1) * lanes // positions):
                own, *sides = words[lane::lanes]
                neighbour = Mux(field[-1], sides[1], sides[0]) if self.two_sided else sides[0]
                results.append(self._between(pipeline, lane, own, neighbour, weight))
        return self.output.pack(results)

    def _entry(self, pipeline: Pipeline) -> Value:
        m = pipeline.m
        beat = count(m, "beat", self.cell_beats, step=pipeline.step)
        number = count(m, "pass_number", len(self.offsets[0]), step=beat.wraps)
        cell = count(m, "cell_number", len(self.offsets), step=number.wraps)
        row = cell.value
        if self._periodic:
            first = Signal(init=1, name="cell_first")
            with m.If(cell.step):
                m.d.sync += first.eq(cell.last)
            row = Cat(first, cell.last)
        address = Cat(number.value[: (number.length - 1).bit_length()], row)
        return pipeline.read("weights", self._table, bits=self._entry_bits, address=address)

    def _between(
        self, pipeline: Pipeline, lane: int, own: Value, neighbour: Value, weight: Value
    ) -> Value:
        name, register = f"lane{lane}", pipeline.register
        rise = register(f"{name}_rise", neighbour - own, shape=shape_of(self.multipliers[0].left))
        factors = {
            "step": (rise, weight),
            "base": (register(f"{name}_own", own), Const(self.divisor)),
        }
        step, base = (
            multiply(
                pipeline.m,
                pipeline.family,
                *operands,
                register=register,
                name=f"{name}_{term}",
                clocks=self.multiplier_clocks,
            )
            for term, operands in factors.items()
        )
        return register(f"{name}_sum", base + step, shape=shape_of(self.output.words[lane]))
