"""Streaming frames through a board, and checking every answer against the integer model."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import numpy as np

from twncc.datasets.split import DataSplit, frames_for
from twncc.errors import CheckFailed
from twncc.fixed import Ints
from twncc.io.files import PathLike
from twncc.ir.graph import Network
from twncc.ir.model import quantize_input
from twncc.ir.streaming import StreamingNetwork
from twncc.link import sizing
from twncc.link.host import Host, open_port
from twncc.link.protocol import Description, identity
from twncc.progress import Progress
from twncc.tools.virtual_board import virtual_board

# A netlist runs thousands of times slower than a board.
_SIMULATED_PATIENCE = 3600.0
_Answers = Iterator[tuple[int, list[int]]]
"""Each answer's number and values, as they arrive."""


@dataclass(frozen=True)
class BoardRun:
    """Answers a second: as measured, of the network alone, and the most that the link carries."""

    port: str
    simulated: bool
    baud: int
    fps: float
    network_fps: float
    link_fps: float
    limit: Literal["link", "network"]
    resent: int
    """How many times a frame or its answer was lost, and the frame was sent again."""


def check_on_port(
    name: str, network: Network, split: DataSplit, expected: Ints, *, baud: int, progress: Progress
) -> BoardRun:
    sizing.check_baud(baud)
    with open_port(name, baud=baud) as port:
        return _check(Host(port), network, split, expected, simulated=None, progress=progress)


def check_in_simulation(
    folder: PathLike, network: Network, split: DataSplit, expected: Ints, *, progress: Progress
) -> BoardRun:
    with (
        virtual_board(Path(folder), frames=len(expected), progress=progress) as board,
        open_port(board.port, baud=board.build.baud) as port,
    ):
        host = Host(port, patience=_SIMULATED_PATIENCE)
        return _check(host, network, split, expected, simulated=board.seconds, progress=progress)


def _check(
    host: Host,
    network: Network,
    split: DataSplit,
    expected: Ints,
    *,
    simulated: Callable[[], float] | None,
    progress: Progress,
) -> BoardRun:
    """`simulated` tells a simulated board's own time."""
    board, seconds = host.description, simulated or time.perf_counter
    _check_design(board, network)
    answers = (
        _of_signal(host, network, split, expected.shape)
        if isinstance(network, StreamingNetwork)
        else _of_frames(host, network, split, expected.shape)
    )
    task, start = "Streaming frames through the board", seconds()
    progress(task, 0, len(expected))
    for done, (number, values) in enumerate(answers, 1):
        _compare(number, values, expected[number])
        progress(task, done, len(expected))
    fps, baud = len(expected) / (seconds() - start), host.port.baudrate
    link_fps = sizing.link_fps(network, baud)
    return BoardRun(
        port=str(host.port.name),
        simulated=simulated is not None,
        baud=baud,
        fps=round(fps, 2),
        network_fps=round(board.fps, 2),
        link_fps=round(link_fps, 2),
        limit="link" if link_fps < board.fps else "network",
        resent=host.resent,
    )


def _check_design(board: Description, network: Network) -> None:
    is_stream = isinstance(network, StreamingNetwork)
    if board.identity != identity(network):
        raise CheckFailed(
            f"the board holds another network ({board.identity.hex()}, and this one is "
            f"{identity(network).hex()}); run `twncc build` again and load the new bitstream"
        )
    if is_stream and not board.hops:
        raise CheckFailed("the board takes separate frames; leave out --stream, or build with it")
    if board.hops and not (is_stream and board.hops.samples == network.input.shape[0]):
        options = f"--stream --hop {board.hops.samples}"
        raise CheckFailed(f"the board takes an endless signal; run it with {options}")


def _of_frames(host: Host, network: Network, split: DataSplit, shape: tuple[int, ...]) -> _Answers:
    board, size = host.description, network.tensors[0].shape
    frames = [
        board.encode_input(quantize_input(network.input, frames_for(split, size, slice(n, n + 1))))
        for n in range(len(split))
    ]
    answers = host.stream(frames, answer_bytes=shape[1] * board.output_bytes)
    return ((number, board.decode_output(body)) for number, body in answers)


def _of_signal(
    host: Host, form: StreamingNetwork, split: DataSplit, shape: tuple[int, ...]
) -> _Answers:
    board, (count, size) = host.description, shape
    assert board.hops
    hop, in_packet, blank = board.hops
    # Zeros fill up the last packet, and the answers to them are dropped.
    signal = np.zeros((-(-(blank + count) // in_packet), in_packet * hop, split.x.shape[-1]), int)
    samples = signal.reshape(-1, signal.shape[-1])[: len(split)]
    samples[:] = quantize_input(form.input, split.x[: len(samples)])
    history = len(split) if form.keeps_state else form.history
    bodies = host.signal(
        [board.encode_input(part) for part in signal],
        answer_bytes=in_packet * size * board.output_bytes,
        overlap=-(-(blank * hop + history) // (in_packet * hop)),
    )
    values = chain.from_iterable(map(board.decode_output, bodies))
    answers = map(list, zip(*[values] * size, strict=True))
    return enumerate(islice(answers, blank, blank + count))


def _compare(frame: int, found: list[int], expected: Ints) -> None:
    if len(found) != len(expected):
        raise CheckFailed(
            f"frame {frame}: the board gives {len(found):,} outputs, and the integer model "
            f"{len(expected):,}"
        )
    for index in np.flatnonzero(found != expected)[:1]:
        raise CheckFailed(
            f"frame {frame}, output {index}: the board gives {found[index]}, and the integer "
            f"model {expected[index]}"
        )
