"""How large a link a network needs, and what that takes from the device."""

from dataclasses import replace
from math import ceil

import numpy as np

from twncc.errors import CheckFailed, TwnccError
from twncc.fixed import Interval
from twncc.ir.graph import Network
from twncc.ir.model import value_ranges
from twncc.ir.ops import Dense
from twncc.ir.streaming import StreamingNetwork
from twncc.link.protocol import BITS_PER_BYTE, Hops, packet_bytes
from twncc.link.slots import slot_bytes
from twncc.link.uart import LEAST_CLOCKS_PER_BIT
from twncc.targets.devices import Device
from twncc.targets.family import Storage
from twncc.targets.resources import Resources, registers

_BAUD_RATES = range(300, 12_000_001)
# Half of the tags, so that none is used again while it is unanswered.
_LARGEST_WINDOW = 64
_SPRAM_BYTES = 16_384
_BLOCK_RAMS = 2
# Short hops share a packet of up to this many bytes, which with its overhead just fills a slot.
_SHARED_BYTES = 60


def check_baud(baud: int) -> None:
    if baud not in _BAUD_RATES:
        raise TwnccError(
            f"--baud is {baud:,}; it must be from {_BAUD_RATES[0]} to {_BAUD_RATES[-1]:,}"
        )


def clocks_per_bit(clock_mhz: float, baud: int) -> float:
    clocks = clock_mhz * 1e6 / baud
    if clocks < LEAST_CLOCKS_PER_BIT:
        raise TwnccError(
            f"--baud is {baud:,}; at {clock_mhz:g} MHz it can be "
            f"{clock_mhz * 1e6 / LEAST_CLOCKS_PER_BIT:,.0f} at most"
        )
    return clocks


def narrowed(network: Network) -> Network:
    """The same function, taking a long vector a value at a time where it can.

    The link brings a byte at a time, and a port for the whole vector would need registers for it.
    """
    input, readers = network.input, (network.layers[n] for n in network.readers[0])
    alike = np.isscalar(input.mean) and np.isscalar(input.scale) and not network.data.columns
    alike = alike and input.channel_order == "rgb"
    if len(input.shape) == 1 and alike and all(isinstance(layer, Dense) for layer in readers):
        shape = (*input.shape, 1)
        layout = replace(input.layout, shape=shape) if input.layout else None
        return replace(network, inputs=(replace(input, shape=shape, layout=layout),))
    return network


def hops(network: Network) -> Hops | None:
    """None for separate frames."""
    if not isinstance(network, StreamingNetwork):
        return None
    for number, layer in enumerate(network.layers):
        if any(
            axis.endless and axis.lookahead < 0 for axis in layer.axes(network.inputs_of(number)[0])
        ):
            raise TwnccError(
                f"layer {layer.name!r} gives outputs of padding alone, ahead of the signal, which "
                "the serial link cannot carry; make that padding part of a convolution"
            )
    count = max(_SHARED_BYTES // max(input_bytes(network), output_bytes(network)), 1)
    return Hops(network.hop, count, (network.first_answer - 1) // network.hop)


def frames_in_packet(network: Network) -> int:
    return shared.in_packet if (shared := hops(network)) else 1


def link_fps(network: Network, baud: int) -> float:
    """The most frames a second that the busier direction carries. A stream's frame is a hop."""
    count = frames_in_packet(network)
    longer = count * max(input_bytes(network), output_bytes(network))
    return count * baud / BITS_PER_BYTE / packet_bytes(longer)


def input_bytes(network: Network) -> int:
    """The bytes in a frame."""
    return network.tensors[0].size * ceil(network.input.format.bits / 8)


def output_bytes(network: Network) -> int:
    """The bytes in an answer."""
    return network.tensors[-1].size * _bytes_per_output(network)


def _bytes_per_output(network: Network) -> int:
    return ceil(Interval.hull(value_ranges(network)[-1]).bits / 8)


def queue(device: Device, frame_bytes: int) -> tuple[int, Storage]:
    """How many packets the board holds, and the memory that they take."""
    size = slot_bytes(frame_bytes)
    block = device.family.fabric.block_ram[0]
    room = _SPRAM_BYTES if device.spram else _BLOCK_RAMS * block.bits * block.depth // 8
    window = min(max(room // size, 1), _LARGEST_WINDOW)
    # Weights cannot go in an SPRAM, so the link leaves them the block RAMs.
    family = device.family.repriced(spram=0) if device.spram else device.family
    storage = family.ram(8, window * size, single_port=True)
    if not device.fits(storage.resources):
        raise CheckFailed(
            f"the serial link holds a whole frame, and {device.name} has no room for one of "
            f"{frame_bytes:,} bytes"
        )
    return window, storage


def reserved(network: Network, storage: Storage) -> Resources:
    """An estimate of all that is on a board besides the network, fitted to Yosys's counts.

    The link gathers a beat of the input in registers, and chooses each byte of an output beat.
    """
    taken = narrowed(network).input.shape[-1] * ceil(network.input.format.bits / 8)
    given = network.tensors[-1].channels * _bytes_per_output(network)
    logic = Resources(luts=330 + 2 * taken + 10 * given, flip_flops=135)
    if hops(network):
        logic += Resources(luts=60, flip_flops=25)
    return storage.resources + logic + registers(50 + 8 * taken)
