"""A sliding window along one axis."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from twncc.blocks.block import Block, BlockComponent, Inventory, Offer, Rhythm, Take
from twncc.blocks.parts.counters import Count, count, counter_resources, within, within_resources
from twncc.blocks.parts.fifo import Fifo, fifo_memory_bits, fifo_resources
from twncc.blocks.parts.pipeline import Pipeline, handshake_resources
from twncc.blocks.parts.taps import Taps, TapTiming
from twncc.blocks.stream import StreamComponent
from twncc.targets.bitwise import resize
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


@dataclass(frozen=True, eq=False)
class Window(Block):
    """Slides along one axis.

    An output is the beats at the same place in the cells under its `taps`, earliest first. Padding
    reads as `fill`, a value per lane.
    """

    taps: Taps
    fill: tuple[int, ...]
    registered: bool = True
    """If not, the output is the taps themselves, for a reader that has registers of its own.

    Padding is then not filled in. One more lane for each tap is 1 where that tap is over padding.
    """

    def beats_out(self, beats_in: int) -> int:
        return beats_in // self.taps.size * self.taps.outputs

    @property
    def frames_ahead(self) -> int:
        return self.taps.lines_reached - 1

    @property
    def rhythm(self) -> Rhythm:
        return self.taps.rhythm

    def timing(self, downstream: Offer) -> Take:
        return TapTiming(self.taps, downstream, registered=self.registered).take

    def resources(self, family: Family) -> Resources:
        bits, line = self.input.bits, self.taps
        total = registers(self.output.bits * self.registered)
        total += handshake_resources(self.registered)
        for delay in line.delays:
            held = Resources(1, 1) + registers(bits)
            total += fifo_resources(family, bits, delay + 1) if delay > 1 else held
        beat = counter_resources(family, line.cell_beats)
        if line.padded:
            total += beat + counter_resources(family, line.outputs)
        for offset in line.offsets:
            total += Resources(family.gate(10))
            if line.padded:
                total += within_resources(family, line.outputs, line.outputs_reading(offset))
            if len(cells := line.cells_read(offset)) < line.size:
                total += beat + counter_resources(family, line.size)
                total += within_resources(family, line.size, cells)
        return total

    def inventory(self) -> Inventory:
        lines = (fifo_memory_bits(self.input.bits, delay + 1) for delay in self.taps.delays)
        return Inventory(memory_bits=sum(lines))

    def summary(self) -> str:
        delays = " or ".join(map(str, sorted(set(self.taps.delays))))
        return f"a window of {len(self.taps.offsets)} beat(s)" + f", {delays} apart" * bool(delays)

    def component(self, family: Family) -> StreamComponent:
        return SlidingWindow(self, family)


@dataclass(frozen=True)
class _Tap:
    """The oldest beat that has reached one place in the kernel."""

    payload: Value
    valid: Value
    leaves: Value
    room: Value | None
    """Whether a line buffer can take a beat; None for a register, which can if it is emptied."""


class SlidingWindow(BlockComponent[Window]):
    """Every beat passes through a chain of taps, with a delay line from each to the next.

    Each tap counts for itself. A beat that no output needs at that tap moves on at once; the others
    wait until all the taps of their output are there. Taps that lie over padding take no part, so
    the end of one frame drains while the next one fills, and neither waits for the other.

    Throughput is a beat a clock, and an output follows its last beat by one clock, if registered.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line = self.block.taps
        pipeline = Pipeline(m, self)
        complete = Signal()
        fire = Signal()
        registered = self.block.registered
        m.d.comb += fire.eq(complete & (pipeline.advance if registered else self.o.ready))
        offered, begun = self._gate(m, fire) if line.starts_in_padding else (self.i.valid, None)
        taps = self._chain(m, offered)
        output = self._cells(m, "output", line.outputs, step=fire) if line.padded else None
        padding = self.block.input.constant(self.block.fill)

        words: list[Value] = []
        flags: list[Value] = []
        present = [] if begun is None else [begun]
        # Whether the next tap has room, on a clock with an output and on one without.
        room_if_fired: Value = Const(1)
        room_if_idle: Value = Const(1)
        for place, (offset, tap) in enumerate(zip(line.offsets, reversed(taps), strict=True)):
            name = f"tap{place}"
            outputs, cells = line.outputs_reading(offset), line.cells_read(offset)
            needed = within(m, f"{name}_needed", output, outputs) if output else Const(1)
            wanted: Value = Const(1)
            if len(cells) < line.size:
                cell = self._cells(m, name, line.size, step=tap.leaves)
                wanted = within(m, f"{name}_wanted", cell, cells)

            moves, drifts = Signal(name=f"{name}_moves"), Signal(name=f"{name}_drifts")
            m.d.comb += [
                moves.eq(tap.valid & room_if_fired & (needed | ~wanted)),
                drifts.eq(tap.valid & room_if_idle & ~wanted),
                tap.leaves.eq(Mux(fire, moves, drifts)),
            ]
            room_if_fired = ~tap.valid | moves if tap.room is None else tap.room
            room_if_idle = ~tap.valid | drifts if tap.room is None else tap.room
            present.append(~needed | (moves & wanted))
            flags.append(~needed)
            if not registered:
                words.append(tap.payload)
            elif len(outputs) == line.outputs:
                words.append(pipeline.register(f"{name}_word", tap.payload))
            else:
                words.append(pipeline.register(f"{name}_word", Mux(needed, tap.payload, padding)))

        m.d.comb += complete.eq(Cat(present).all())
        if not registered:
            lanes = self.block.output.words[-len(flags) :]
            words += (resize(flag, lane.bits) for flag, lane in zip(flags, lanes, strict=True))
        pipeline.give(Cat(words), after=int(registered), when=complete)
        return m

    def _cells(self, m: Module, name: str, length: int, *, step: Value) -> Count:
        beat = count(m, f"{name}_beat", self.block.taps.cell_beats, step=step)
        return count(m, f"{name}_cell", length, step=beat.wraps)

    def _gate(self, m: Module, fire: Value) -> tuple[Value, Value]:
        """Keep a line's first output, which is all padding, waiting for that line's first beat.

        Returns the input's `valid`, and whether the next output may go.
        """
        line = self.block.taps
        inputs, outputs = (cells * line.cell_beats for cells in (line.size, line.outputs))
        first_in = count(m, "beat_in", inputs, step=self.i.ready, first=inputs - 1).last
        first_out = count(m, "beat_out", outputs, step=fire, first=outputs - 1).last
        # The lines whose first beat has been offered, and whose first output is still to come.
        most = line.lines_reached + 1
        ahead = Signal(range(most + 1))
        begins = Signal()
        counted = Signal()
        m.d.comb += begins.eq(self.i.valid & first_in & ~counted & (ahead != most))
        m.d.sync += [
            counted.eq((counted | begins) & ~self.i.ready),
            ahead.eq(ahead + begins - (fire & first_out)),
        ]
        return self.i.valid & (~first_in | counted | begins), ~first_out | ahead.any() | begins

    def _chain(self, m: Module, offered: Value) -> list[_Tap]:
        """The taps from the newest, which is the input itself, to the oldest."""
        bits = self.block.input.bits
        taps = [_Tap(Value.cast(self.i.payload), offered, self.i.ready, None)]
        for place, delay in reversed(list(enumerate(self.block.taps.delays))):
            newer, name = taps[-1], f"tap{place}"
            leaves = Signal(name=f"{name}_leaves")
            if delay == 1:
                held = Signal(bits, name=f"{name}_held", reset_less=True)
                valid = Signal(name=f"{name}_valid")
                m.d.sync += valid.eq(newer.leaves | (valid & ~leaves))
                with m.If(newer.leaves):
                    m.d.sync += held.eq(newer.payload)
                taps.append(_Tap(held, valid, leaves, None))
            else:
                m.submodules[f"line{place}"] = line = Fifo(
                    bits, depth=delay + 1, family=self.family
                )
                m.d.comb += [
                    line.i.payload.eq(newer.payload),
                    line.i.valid.eq(newer.leaves),
                    line.o.ready.eq(leaves),
                ]
                taps.append(_Tap(Value.cast(line.o.payload), line.o.valid, leaves, line.i.ready))
        return taps
