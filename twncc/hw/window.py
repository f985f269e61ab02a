"""A sliding window along one axis."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from twncc.hw.counters import Count, count, within
from twncc.hw.fifo import Fifo
from twncc.hw.pipeline import Pipeline
from twncc.hw.stream import StageComponent, pack_constants
from twncc.schedule.stages import Window


@dataclass(frozen=True)
class _Tap:
    """The oldest beat that has reached one place in the kernel."""

    payload: Value
    valid: Value
    leaves: Value
    room: Value | None
    """Whether a line buffer can take a beat; None for a register, which can if it is emptied."""


class SlidingWindow(StageComponent[Window]):
    """Every beat passes through a chain of taps, one per place in the kernel, a cell apart.

    Each tap counts for itself. A beat that no output needs at that tap moves on at once; the others
    wait until all the taps of their output are there. Taps that lie over padding take no part, so
    the end of one frame drains while the next one fills, and neither waits for the other.

    Throughput is a beat a clock, and an output follows its last beat by one clock.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        axis = self.stage.axis
        pipeline = Pipeline(m, self)
        taps = self._chain(m)
        complete = Signal()
        fire = Signal()
        m.d.comb += fire.eq(complete & pipeline.advance)
        padded = axis.before or axis.after
        output = self._cells(m, "output", axis.outputs, step=fire) if padded else None
        fill = pack_constants(self.stage.fill, self.stage.input.interval.bits)

        words, present = [], []
        # Whether the next tap has room, on a clock with an output and on one without.
        room_if_fired: Value = Const(1)
        room_if_idle: Value = Const(1)
        for place, tap in enumerate(reversed(taps)):
            name = f"tap{place}"
            first_cell = place - axis.before
            outputs = range(
                max(-(first_cell // axis.stride), 0),
                min((axis.size - 1 - first_cell) // axis.stride + 1, axis.outputs),
            )
            cells = range(
                first_cell + outputs.start * axis.stride,
                first_cell + outputs.stop * axis.stride,
                axis.stride,
            )
            needed = within(m, f"{name}_needed", output, outputs) if output else Const(1)
            wanted: Value = Const(1)
            if len(cells) < axis.size:
                cell = self._cells(m, name, axis.size, step=tap.leaves)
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
            padding = Const(fill, len(tap.payload))
            if len(outputs) == axis.outputs:
                words.append(pipeline.register(f"{name}_word", tap.payload))
            else:
                words.append(pipeline.register(f"{name}_word", Mux(needed, tap.payload, padding)))

        m.d.comb += complete.eq(Cat(present).all())
        pipeline.give(Cat(words), after=1, when=complete)
        return m

    def _cells(self, m: Module, name: str, length: int, *, step: Value) -> Count:
        beat = count(m, f"{name}_beat", self.stage.cell_beats, step=step)
        return count(m, f"{name}_cell", length, step=beat.wraps)

    def _chain(self, m: Module) -> list[_Tap]:
        """The taps from the newest, which is the input itself, to the oldest."""
        bits, cell_beats = self.stage.input.bits, self.stage.cell_beats
        taps = [_Tap(Value.cast(self.i.payload), self.i.valid, self.i.ready, None)]
        for place in reversed(range(self.stage.axis.kernel - 1)):
            newer, name = taps[-1], f"tap{place}"
            leaves = Signal(name=f"{name}_leaves")
            if cell_beats == 1:
                held = Signal(bits, name=f"{name}_held", reset_less=True)
                valid = Signal(name=f"{name}_valid")
                m.d.sync += valid.eq(newer.leaves | (valid & ~leaves))
                with m.If(newer.leaves):
                    m.d.sync += held.eq(newer.payload)
                taps.append(_Tap(held, valid, leaves, None))
            else:
                m.submodules[f"line{place}"] = line = Fifo(bits, depth=cell_beats + 1)
                m.d.comb += [
                    line.i.payload.eq(newer.payload),
                    line.i.valid.eq(newer.leaves),
                    line.o.ready.eq(leaves),
                ]
                taps.append(_Tap(Value.cast(line.o.payload), line.o.valid, leaves, line.i.ready))
        return taps
