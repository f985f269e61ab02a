"""Registers that all advance together, and stop together while a result waits."""

from collections.abc import Callable, Sequence
from typing import Protocol

from amaranth.hdl import Cat, Const, Module, Shape, Signal, Value
from amaranth.lib import stream
from amaranth.lib.memory import Memory

from twncc.blocks.parts.counters import Count, count
from twncc.blocks.parts.outlet import Outlet
from twncc.blocks.stream import StreamComponent
from twncc.targets.family import Family
from twncc.targets.resources import Resources, registers


class Streaming(Protocol):
    """The component of a block, or of a join."""

    i: stream.Interface
    o: stream.Interface
    family: Family


class Pipeline:
    """The control of a fixed-latency block, and a maker of its registers.

    With an `outlet`, results leave through that, and its `ready` alone is the clock enable. `wired`
    makes the block's payload of the outlet's. `source` stands in for the block's input.
    `accepts` equals `advance`, and is the one to use for the input's `ready`.
    """

    def __init__(
        self,
        m: Module,
        component: Streaming,
        *,
        source: stream.Interface | None = None,
        outlet: StreamComponent | None = None,
        wired: Callable[[Value], Value] = Value.cast,
    ) -> None:
        self.m, self._i, self._o = m, source or component.i, outlet.i if outlet else component.o
        self.family = component.family
        self.advance = Signal(name="advance")
        if outlet:
            m.submodules.outlet = outlet
            m.d.comb += [
                component.o.payload.eq(wired(outlet.o.payload)),
                component.o.valid.eq(outlet.o.valid),
                outlet.o.ready.eq(component.o.ready),
            ]
        m.d.comb += self.advance.eq(self._o.ready if outlet else self._o.ready | ~self._o.valid)
        self.accepts = (
            ~outlet.stopped if isinstance(outlet, Outlet) and outlet.twin else self.advance
        )

    @property
    def step(self) -> Value:
        """High on each clock on which an input beat is at work."""
        return self._i.valid & self.advance

    def take(self, name: str = "turn", *, clocks: int = 1) -> Count:
        """Keep each input beat for `clocks` clocks, and count them."""
        turn = count(self.m, name, clocks, step=self.step)
        self.m.d.comb += self._i.ready.eq(self.accepts if clocks == 1 else self.accepts & turn.last)
        return turn

    def give(self, payload: Value, *, after: int, when: Value | None = None) -> None:
        """Offer `payload`, `after` clocks behind each input beat or each clock with `when`."""
        valid = self.flag("valid", self._i.valid if when is None else when, clocks=after)
        self.m.d.comb += [self._o.valid.eq(valid), self._o.payload.eq(payload)]

    def register(
        self, name: str, value: Value, *, shape: Shape | None = None, enable: Value | None = None
    ) -> Signal:
        """`value` a clock later. Data needs no reset, and without one it packs better."""
        held = Signal(shape or value.shape(), name=name, reset_less=True)
        with self.m.If(self.advance if enable is None else enable):
            self.m.d.sync += held.eq(value)
        return held

    def flag(self, name: str, value: Value, *, clocks: int, init: int = 0) -> Value:
        """One control bit, `clocks` clocks later."""
        if clocks == 0 or isinstance(value, Const):
            return value
        line = Signal(clocks, name=name, init=-init % (1 << clocks))
        with self.m.If(self.advance):
            self.m.d.sync += line.eq(Cat(value, line[:-1]))
        return line[-1]

    def read(self, name: str, words: Sequence[int], *, bits: int, address: Value) -> Value:
        """The word at `address` of a constant memory, a clock later."""
        if len(words) == 1:
            return Const(words[0], bits)
        attrs = self.family.rom(bits, len(words)).attrs
        memory: Memory = Memory(shape=bits, depth=len(words), init=words, attrs=attrs)
        self.m.submodules[name] = memory
        port = memory.read_port()
        word = Signal(bits, name=f"{name}_word")
        self.m.d.comb += [port.addr.eq(address), port.en.eq(self.advance), word.eq(port.data)]
        return word


def handshake_resources(latency: int) -> Resources:
    """A `Pipeline`'s clock enable, and the `valid` of each stage."""
    return Resources(1) + registers(latency)


def rom_bits(bits: int, *, depth: int) -> int:
    """What `Pipeline.read` stores."""
    return bits * depth if depth > 1 else 0
