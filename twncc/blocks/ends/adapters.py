"""All the hardware at the ends of one design."""

from dataclasses import dataclass

from twncc.blocks.block import Block, resources_of
from twncc.blocks.ends.buses import register_resources
from twncc.blocks.ends.framing import guard_resources
from twncc.blocks.ends.options import BUS_BITS, Ends
from twncc.blocks.ends.port import StreamPort
from twncc.blocks.parts.fifo import fifo_resources
from twncc.targets.family import Family
from twncc.targets.resources import Resources


@dataclass(frozen=True, eq=False)
class Adapter:
    """A port, and the row of blocks between it and the layers. A framed input also has a guard."""

    port: StreamPort
    blocks: tuple[Block, ...]


@dataclass(frozen=True, eq=False)
class OutputAdapter(Adapter):
    verdicts: int
    """With framing, how many frames can be under way. A FIFO holds whether each was damaged."""
    latency: int
    """From the input ports to this one."""
    warmup_frames: int


@dataclass(frozen=True, eq=False)
class Adapters:
    """With framing there is one input, and with a bus one output too."""

    inputs: tuple[Adapter, ...]
    outputs: tuple[OutputAdapter, ...]
    family: Family

    @property
    def ends(self) -> Ends:
        return self.inputs[0].port.ends

    @property
    def latency(self) -> int:
        return max(output.latency for output in self.outputs)

    @property
    def resources(self) -> Resources:
        """What the options add to a design with plain ports."""
        family, sides = self.family, (*self.inputs, *self.outputs)
        total = resources_of([block for side in sides for block in side.blocks], family)
        if self.ends.framed:
            total += guard_resources(self.inputs[0].port, family)
            for output in self.outputs:
                total += Resources(3 + 2 * output.port.is_video)
                total += fifo_resources(family, 1, output.verdicts)
        if self.ends.bus:
            port = self.outputs[0].port
            bits = min(port.beat.interval.bits * port.packet_bits // port.lane_bits, BUS_BITS)
            total += register_resources(family, output_bits=bits)
        return total
