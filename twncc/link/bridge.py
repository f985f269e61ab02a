"""The board's end of the link: a UART on one side, and a network's two streams on the other."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from twncc.blocks.parts.counters import count, due
from twncc.blocks.parts.fifo import Fifo
from twncc.blocks.stream import select
from twncc.link.framing import Deframer, Framer
from twncc.link.protocol import Description
from twncc.link.slots import QUERY_BIT, Slots
from twncc.link.uart import Receiver, Transmitter


@dataclass(frozen=True)
class SerialLink:
    """The parameters of a `Bridge`."""

    description: Description
    clocks_per_bit: float
    frame_bytes: int
    input_beat_bytes: int
    output_beat_bytes: int
    frames_in_flight: float
    """How many the network must hold at once to keep up."""
    memory_attrs: dict[str, str]


class Bridge(wiring.Component):
    """Feeds each frame that arrives whole to the network, and sends back its answer.

    `restart` resets a streaming network while a query is answered, between one packet and the next.
    """

    rx: Signal
    tx: Signal
    frames: stream.Interface
    answers: stream.Interface
    answer_ends: Signal
    restart: Signal

    def __init__(self, link: SerialLink) -> None:
        self._link = link
        super().__init__(
            {
                "rx": In(1),
                "tx": Out(1),
                "frames": Out(stream.Signature(8 * link.input_beat_bytes)),
                "answers": In(stream.Signature(8 * link.output_beat_bytes)),
                "answer_ends": In(1),
                "restart": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, link = Module(), self._link
        m.submodules.receiver = receiver = Receiver(link.clocks_per_bit)
        m.submodules.deframer = deframer = Deframer()
        m.submodules.slots = slots = Slots(
            frame_bytes=link.frame_bytes, slots=link.description.window, attrs=link.memory_attrs
        )
        m.submodules.framer = framer = Framer()
        m.submodules.transmitter = transmitter = Transmitter(link.clocks_per_bit)
        m.d.comb += [
            receiver.rx.eq(self.rx),
            deframer.i_data.eq(receiver.data),
            deframer.i_valid.eq(receiver.valid),
            slots.data.eq(deframer.data),
            slots.valid.eq(deframer.valid),
            slots.end.eq(deframer.end),
            slots.intact.eq(deframer.intact),
            self.tx.eq(transmitter.tx),
        ]
        wiring.connect(m, framer.o, transmitter.i)

        # Tags pass beside the network, in a row of registers.
        tags = [Fifo(8, depth=1) for _ in range(ceil(link.frames_in_flight))]
        for index, register in enumerate(tags):
            m.submodules[f"tag{index}"] = register
            if index:
                wiring.connect(m, tags[index - 1].o, register.i)
        self._feed(m, slots, tags[0].i)
        self._answer(m, tags[-1].o, framer)
        return m

    def _feed(self, m: Module, slots: Slots, tags: stream.Interface) -> None:
        size, source = self._link.input_beat_bytes, slots.o
        body = source.valid & ~slots.first
        byte = count(m, "input_byte", size, step=body & source.ready)
        earlier = Signal(8 * (size - 1), reset_less=True)
        beat = Cat(earlier, source.payload)
        with m.If(byte.step):
            m.d.sync += earlier.eq(beat[8:])
        is_query = Value.cast(source.payload)[QUERY_BIT]
        held: Value = Const(0)
        if self._link.description.hops:
            # The packet after a query waits until the network's reset is over.
            queried = Signal()
            m.d.sync += queried.eq((queried & ~self.restart) | (tags.valid & tags.ready & is_query))
            held = queried | self.restart
        m.d.comb += [
            tags.payload.eq(source.payload),
            tags.valid.eq(source.valid & slots.first & ~held),
            self.frames.payload.eq(beat),
            self.frames.valid.eq(body & byte.last),
            source.ready.eq(Mux(slots.first, tags.ready & ~held, self.frames.ready | ~byte.last)),
        ]

    def _answer(self, m: Module, tags: stream.Interface, framer: Framer) -> None:
        sink, beat = framer.i, Value.cast(self.answers.payload)
        description = [Const(byte, 8) for byte in self._link.description.pack()]
        outputs = [beat[start : start + 8] for start in range(0, len(beat), 8)]
        describing = Signal()
        answering = Signal()
        described = count(m, "description_byte", len(description), step=describing & sink.ready)
        byte = count(m, "output_byte", len(outputs), step=answering & sink.valid & sink.ready)
        blank, ends = self._in_packets(m, step=byte.wraps, describing=describing)
        with m.If(describing):
            m.d.comb += [
                sink.valid.eq(1),
                sink.payload.eq(select(described.value, description)),
                framer.last.eq(described.last),
            ]
        with m.Elif(answering):
            m.d.comb += [
                sink.valid.eq(self.answers.valid | blank),
                sink.payload.eq(Mux(blank, 0, select(byte.value, outputs))),
                framer.last.eq(byte.last & ends),
            ]
        with m.Else():
            m.d.comb += [sink.valid.eq(tags.valid), sink.payload.eq(tags.payload)]
            m.d.comb += tags.ready.eq(sink.ready)
        m.d.comb += self.answers.ready.eq(answering & sink.ready & byte.last & ~blank)
        with m.If(tags.valid & tags.ready):
            query = Value.cast(tags.payload)[QUERY_BIT]
            m.d.sync += [describing.eq(query), answering.eq(~query)]
        with m.Elif(sink.valid & sink.ready & framer.last):
            m.d.sync += [describing.eq(0), answering.eq(0)]

    def _in_packets(self, m: Module, *, step: Value, describing: Value) -> tuple[Value, Value]:
        """Whether the next beat to send is a blank one, and whether it ends a packet."""
        hops = self._link.description.hops
        if not hops:
            return Const(0), self.answer_ends
        # An answer of a stream is one beat.
        start_up = Module()
        begun = due(start_up, "answers", step=step, first=hops.blank)
        m.submodules.start_up = ResetInserter(describing)(start_up)
        m.d.comb += self.restart.eq(describing)
        return ~begun, count(m, "answer", hops.in_packet, step=step).last
