"""Test vectors: seeded frames, and beats as lines of hexadecimal that `$readmemh` also reads."""

import binascii
from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np

from twncc.datasets.bundle import bundled, unbundled
from twncc.emit.manifest import CoreManifest, FramePort, NamedPort, NetworkManifest
from twncc.fixed import Format, Interval, Ints
from twncc.ir.graph import Network
from twncc.ir.ops import Conv, Dense

FOLDER = "vectors"
_SERIAL_WORD_BITS = 16


def network_frames(network: Network, *, count: int, seed: int) -> Ints:
    """Random frames, among them ones that drive the first weighted layers to their extremes."""
    ports = range(len(network.inputs))
    return bundled([_input_frames(network, n, count=count, seed=seed + (n << 32)) for n in ports])


def _input_frames(network: Network, port: int, *, count: int, seed: int) -> Ints:
    shape, format = network.inputs[port].shape, network.inputs[port].format
    readers = (network.layers[number] for number in network.readers[port])
    first = next((layer for layer in readers if isinstance(layer, Conv | Dense)), None)
    signs = first.weights if first else np.ones((prod(shape), 1), dtype=np.int64)
    if isinstance(first, Conv):
        kernel = first.matrix().reshape(*first.kernel, shape[-1], -1)
        axes = first.axes(network.tensors[port])
        cells = (np.arange(axis.size) // axis.dilation % axis.kernel for axis in axes)
        signs = np.sign(kernel[..., :8]).astype(np.int8)[np.ix_(*cells)].reshape(prod(shape), -1)
    rows = _random_rows(format.interval, signs, count=count, seed=seed)
    return rows.reshape(count, *shape).clip(*format.bounds)


def core_frames(manifest: CoreManifest, matrix: Ints, *, count: int, seed: int) -> Ints:
    """Random input vectors, among them ones that drive each output in turn to its extremes."""
    return _random_rows(core_interval(manifest), matrix, count=count, seed=seed)


def word_digits(manifest: CoreManifest) -> int:
    """The beats that a vector takes. A serial core leaves the word length to its caller."""
    return max(2, -(-_SERIAL_WORD_BITS // manifest.input.lane_bits)) if manifest.serial else 1


def core_interval(manifest: CoreManifest) -> Interval:
    """The values that an input of the core takes in simulation."""
    bits = min(manifest.input.lane_bits * word_digits(manifest), 63)
    return Format(bits, 0, manifest.input.signed).interval


def write_network_vectors(folder: Path, manifest: NetworkManifest, x: Ints, y: Ints) -> None:
    """Write input frames `x` and their outputs `y`."""
    write_frames(folder, manifest.input_ports, x)
    write_frames(folder, manifest.output_ports, y)


def write_frames(folder: Path, ports: Sequence[NamedPort], frames: Ints) -> None:
    parts = unbundled(frames, [(port.values,) for port in ports])
    for port, values in zip(ports, parts, strict=True):
        _write(folder, port.vectors, _whole_bytes(values, port))


def write_core_vectors(folder: Path, manifest: CoreManifest, matrix: Ints, x: Ints) -> None:
    """Write input vectors `x` and their products, which wrap as the core's outputs do."""
    y = exact_product(x, matrix)
    digits = word_digits(manifest)
    _write(folder, "input.hex", _digits(x.tolist(), bits=manifest.input.lane_bits, digits=digits))
    _write(folder, "output.hex", _digits(y, bits=manifest.output.lane_bits, digits=digits))
    _write(folder, "digits.txt", b"%d\n" % digits)


def exact_product(x: Ints, matrix: Ints) -> list[list[int]]:
    """`x @ matrix`, in thirds because a sum may pass 64 bits."""
    thirds = {0: x & 0x1F_FFFF, 21: x >> 21 & 0x1F_FFFF, 42: x >> 42}
    parts = [(third @ matrix).astype(object) << shift for shift, third in thirds.items()]
    product: list[list[int]] = np.sum(parts, axis=0).tolist()
    return product


def _random_rows(interval: Interval, signs: Ints, *, count: int, seed: int) -> Ints:
    random = np.random.default_rng(seed)
    low, high = interval.low, interval.high
    rows = random.integers(low, high, (count, len(signs)), endpoint=True)
    for index, row in enumerate(rows):
        turn, kind = divmod(index, 6)
        column = signs[:, turn % signs.shape[1]]
        if kind == 1:
            row[:] = random.choice([low, high], len(row))
        elif kind in (2, 3):
            row[column > 0], row[column < 0] = (high, low) if kind == 2 else (low, high)
        elif kind == 4:
            # Small values, since large ones leave most activations saturated.
            row >>= int(random.integers(interval.bits))
        elif kind == 5 and turn < 3:
            row[:] = (low, high, 0)[turn]
    return rows


def _whole_bytes(values: Ints, port: FramePort) -> bytes:
    size = port.lane_bits // 8
    octets = values.astype("<i8", order="C").reshape(-1, 1).view(np.uint8)[..., :size]
    if size > 8:
        extension = (octets[..., 7:].view(np.int8) >> 7).view(np.uint8)
        octets = np.concatenate([octets, extension.repeat(size - 8, axis=-1)], axis=-1)
    packets = octets.reshape(len(values) * port.beats // port.packet_beats, -1)
    filled = np.pad(packets, [(0, 0), (0, port.packet_beats * port.bits // 8 - packets.shape[1])])
    beats = filled.reshape(-1, port.bits // 8)[:, ::-1]
    return binascii.hexlify(beats.tobytes(), b"\n", beats.shape[1]) + b"\n"


def _digits(rows: Sequence[Sequence[int]], *, bits: int, digits: int) -> bytes:
    mask = (1 << bits) - 1
    lines = []
    for row in rows:
        for shift in range(0, digits * bits, bits):
            beat = sum((value >> shift & mask) << lane * bits for lane, value in enumerate(row))
            lines.append(b"%0*x\n" % (-(-len(row) * bits // 4), beat))
    return b"".join(lines)


def _write(folder: Path, name: str, lines: bytes) -> None:
    (folder / FOLDER).mkdir(exist_ok=True)
    (folder / FOLDER / name).write_bytes(lines)
