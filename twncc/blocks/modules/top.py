"""The top module: the layers' modules, and the adapters between them and the ports."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from amaranth.hdl import Cat, ClockDomain, ClockSignal, Instance, Module, ResetSignal, Signal, Value
from amaranth.lib import stream, wiring

from twncc.blocks.ends.adapters import Adapter, Adapters
from twncc.blocks.ends.buses import REGISTERS
from twncc.blocks.ends.framing import FrameGuard, output_marks, place
from twncc.blocks.ends.gearbox import Gearbox
from twncc.blocks.ends.pins import pins, vivado_attributes
from twncc.blocks.ends.port import StreamPort
from twncc.blocks.join import input_ports
from twncc.blocks.modules.graph import Fork, StreamGraph
from twncc.blocks.parts.fifo import Fifo
from twncc.blocks.stream import Beat


class _Wires(NamedTuple):
    payload: Value
    valid: Value
    ready: Value

    @staticmethod
    def of(source: stream.Interface) -> "_Wires":
        return _Wires(Value.cast(source.payload), source.valid, source.ready)

    def feed(self, m: Module, sink: stream.Interface) -> None:
        m.d.comb += [
            sink.payload.eq(self.payload),
            sink.valid.eq(self.valid),
            self.ready.eq(sink.ready),
        ]


class Top(wiring.Component):
    """Its ports are `pins(adapters)`."""

    aclk: Signal
    aresetn: Signal

    def __init__(self, graph: StreamGraph, adapters: Adapters, *, name: str, identity: int) -> None:
        """Each of the graph's modules is in a file of its own, as `<name>_<module>`.

        A CPU reads `identity` from a register, if there is a bus.
        """
        self.graph, self.adapters, self.name, self.identity = graph, adapters, name, identity
        members = pins(adapters)
        super().__init__(members)
        for pin, attributes in vivado_attributes(members).items():
            getattr(self, pin).attrs.update(attributes)

    def elaborate(self, platform: Any) -> Module:
        m, adapters = Module(), self.adapters
        m.domains.sync = ClockDomain()
        m.d.comb += [ResetSignal().eq(~self.aresetn), ClockSignal().eq(self.aclk)]
        if adapters.ends.bus:
            registers = self._registers(m, adapters.ends.bus)
            (results,) = self._body(m, [_Wires.of(registers.input)])
            results.feed(m, registers.output)
            return m
        verdicts: dict[StreamPort, stream.Interface] = {}
        words = [self._receive(m, side.port, verdicts) for side in adapters.inputs]
        for side, results in zip(adapters.outputs, self._body(m, words), strict=True):
            self._send(m, side.port, results, verdicts.get(side.port))
        return m

    def _registers(self, m: Module, bus: str) -> Any:
        m.submodules.bus_registers = registers = REGISTERS[bus](self.identity)
        m.domains.bus = ClockDomain()
        m.d.comb += [
            ClockSignal("bus").eq(self.aclk),
            ResetSignal("bus").eq(~self.aresetn),
            ResetSignal().eq(~self.aresetn | registers.restart),
        ]
        for name in (*registers.pins, "irq"):
            outer, inner = getattr(self, name), getattr(registers, name)
            given = self.signature.members[name].flow == wiring.In
            m.d.comb += inner.eq(outer) if given else outer.eq(inner)
        return registers

    def _pin(self, port: StreamPort, name: str) -> Signal:
        pin: Signal = getattr(self, f"{port.name}_{name}")
        return pin

    def _receive(
        self, m: Module, port: StreamPort, verdicts: dict[StreamPort, stream.Interface]
    ) -> _Wires:
        """The words of an input. If it is framed, each output gets `verdicts` on its frames."""
        words = _Wires(*(self._pin(port, name) for name in ("tdata", "tvalid", "tready")))
        if port.follows_keep:
            keep = self._pin(port, "tkeep")
            return _Wires(Cat(words.payload, keep), words.valid & keep[0], words.ready)
        if not port.ends.framed:
            return words
        m.submodules[f"{port.name}_guard"] = guard = FrameGuard(port)
        words.feed(m, guard.i)
        m.d.comb += [getattr(guard, name).eq(self._pin(port, name)) for name in port.marks]
        rooms = []
        for side in self.adapters.outputs:
            fifo = Fifo(1, depth=side.verdicts, family=self.adapters.family)
            m.submodules[f"{side.port.name}_verdicts"] = fifo
            # The guard gives a verdict only when all have room for it.
            m.d.comb += [
                fifo.i.payload.eq(guard.verdict.payload),
                fifo.i.valid.eq(guard.verdict.valid),
            ]
            rooms.append(fifo.i.ready)
            verdicts[side.port] = fifo.o
        m.d.comb += guard.verdict.ready.eq(Cat(rooms).all())
        return _Wires.of(guard.o)

    def _send(
        self, m: Module, port: StreamPort, words: _Wires, verdicts: stream.Interface | None
    ) -> None:
        valid, ready = words.valid, Value.cast(self._pin(port, "tready"))
        moves = Signal(name=f"{port.name}_moves")
        at = place(m, port, step=moves)
        if verdicts:
            judged = verdicts.valid | ~at.ends_frame
            valid, ready = valid & judged, ready & judged
            marked = self._pin(port, "tvalid") & at.ends_frame & verdicts.payload
            m.d.comb += [
                verdicts.ready.eq(moves & at.ends_frame),
                getattr(self, port.error_pin).eq(marked),
            ]
        m.d.comb += [
            self._pin(port, "tdata").eq(words.payload),
            # AXI4-Stream wants it low throughout a reset, before any register has seen that.
            self._pin(port, "tvalid").eq(valid & self.aresetn),
            *(self._pin(port, name).eq(value) for name, value in output_marks(port, at).items()),
            words.ready.eq(ready),
            moves.eq(words.valid & ready),
        ]

    def _body(self, m: Module, words: Sequence[_Wires]) -> list[_Wires]:
        """From the inputs' words to the outputs'."""
        graph, adapted = self.graph, partial(self._adapted, m)
        wires = dict(zip(graph.inputs, map(adapted, self.adapters.inputs, words), strict=True))
        for part in graph.parts:
            if isinstance(part, Fork):
                wires |= zip(part.outputs, _fork(m, part, *wires[part.input]), strict=True)
                continue
            name, ports = part.name, dict[str, Any](i_clk=self.aclk, i_rst=ResetSignal())
            for port, edge in zip(input_ports(len(part.inputs)), part.inputs, strict=True):
                names = (f"i_{port}_payload", f"i_{port}_valid", f"o_{port}_ready")
                ports |= zip(names, wires[edge], strict=True)
            handshake = Signal(name=f"{name}_valid"), Signal(name=f"{name}_ready")
            wires[part.output] = _Wires(_data_wire(m, name, part.output.beat), *handshake)
            ports |= zip(("o_o_payload", "o_o_valid", "i_o_ready"), wires[part.output], strict=True)
            m.submodules[f"u_{name}"] = Instance(f"{self.name}_{name}", **ports)
        return list(map(adapted, self.adapters.outputs, (wires[edge] for edge in graph.outputs)))

    def _adapted(self, m: Module, adapter: Adapter, wires: _Wires) -> _Wires:
        """With no gearbox, a word is a beat whose lanes are extended to whole bytes."""
        port = adapter.port
        wired = not any(isinstance(block, Gearbox) for block in adapter.blocks)
        if wired and port.is_input:
            wires = wires._replace(payload=port.narrowed(wires.payload))
        for block in adapter.blocks:
            component: Any = block.component(self.adapters.family)
            m.submodules[block.name] = component
            wires.feed(m, component.i)
            wires = _Wires.of(component.o)
        if wired and not port.is_input:
            wires = wires._replace(payload=port.extended(wires.payload))
        return wires


def _data_wire(m: Module, name: str, beat: Beat) -> Signal:
    """A layer's payload. Benches and waveforms read `<name>_data`, whose lanes have one width."""
    data = Signal(beat.lanes * beat.interval.bits, name=f"{name}_data")
    if not beat.pattern:
        return data
    payload = Signal(beat.bits, name=f"{name}_packed")
    m.d.comb += data.eq(beat.widened(payload))
    return payload


def _fork(m: Module, fork: Fork, data: Value, valid: Value, ready: Value) -> list[_Wires]:
    name = fork.input.name
    rooms = [Signal(name=f"{name}_ready{reader}") for reader in range(len(fork.outputs))]
    moves = Signal(name=f"{name}_moves")
    m.d.comb += [ready.eq(Cat(rooms).all()), moves.eq(valid & ready)]
    return [_Wires(data, moves, room) for room in rooms]
