"""What the blocks with several input streams share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from amaranth.hdl import Value
from amaranth.lib import stream, wiring

from twncc.blocks.block import Pipelined
from twncc.blocks.stream import Beat, unpack
from twncc.targets.family import Family


@dataclass(frozen=True, eq=False)
class Join(Pipelined):
    """Opens a layer of several inputs, each of which waits in a FIFO. `input` is the first.

    Unless a subclass says otherwise, each output beat takes one beat from every input.
    """

    inputs: tuple[Beat, ...]
    shifts: tuple[int, ...]
    """How far left each input's words go."""

    @property
    def turns(self) -> list[range]:
        """For each input, the output beats that read it, in a round that repeats."""
        return [range(1)] * len(self.inputs)

    @property
    def round_beats(self) -> int:
        return max(turn.stop for turn in self.turns)

    @property
    def is_paced(self) -> bool:
        """Whether operands that are there may have to wait. Its `timing` counts output beats."""
        return False

    def beats_out(self, beats_in: int) -> int:
        return beats_in // len(self.turns[0]) * self.round_beats


def input_port(number: int) -> str:
    return f"i{number}"


def input_ports(count: int) -> list[str]:
    """The names of a component's input streams: `i` alone, or `i0`, `i1` and so on."""
    return ["i"] if count == 1 else [input_port(number) for number in range(count)]


def stream_ports(inputs: Sequence[Beat], output: Beat) -> dict[str, Any]:
    """The members of a component with these input streams, and the output `o`."""
    along = zip(input_ports(len(inputs)), inputs, strict=True)
    ports = {name: wiring.In(stream.Signature(beat.bits)) for name, beat in along}
    return ports | {"o": wiring.Out(stream.Signature(output.bits))}


J = TypeVar("J", bound=Join)


class JoinComponent(wiring.Component, Generic[J]):
    """The hardware of a join. Its `Pipeline` sees the inputs as one stream `i`, with no payload."""

    o: stream.Interface

    def __init__(self, block: J, family: Family) -> None:
        super().__init__(stream_ports(block.inputs, block.output))
        self.block, self.family = block, family
        self.i = stream.Signature(0).create(path=("operands",))
        self.streams: list[stream.Interface] = [
            getattr(self, input_port(n)) for n in range(len(block.inputs))
        ]

    def words(self) -> list[list[Value]]:
        """Each input's lanes, shifted."""
        return [
            [word.shift_left(shift) for word in unpack(Value.cast(port.payload), beat)]
            for port, beat, shift in zip(
                self.streams, self.block.inputs, self.block.shifts, strict=True
            )
        ]
