"""The adapters that a scheduled design needs at its ports, and the rate that the ports allow."""

from dataclasses import replace

import numpy as np

from twncc.blocks.block import Block
from twncc.blocks.ends.adapters import Adapter, Adapters, OutputAdapter
from twncc.blocks.ends.gearbox import frame_clocks, gearboxes
from twncc.blocks.ends.port import StreamPort
from twncc.blocks.register import Register
from twncc.errors import TwnccError
from twncc.ir.graph import Network
from twncc.schedule.binding import LayerPlan
from twncc.schedule.context import Settings
from twncc.schedule.feedback import Feedback
from twncc.schedule.operation_graph import OperationGraph
from twncc.schedule.schedule import Schedule
from twncc.schedule.timing import buffered


def paced(network: Network, settings: Settings, *, exact: bool = False) -> Settings:
    """`settings` with an input interval that cells and packed ports keep up with.

    An `exact` one must do.
    """
    graph = OperationGraph(network, settings)
    port, beats = max(graph.sources, key=_packed_clocks), graph.beats
    loop = Feedback.slowest(graph.operations, settings)
    if loop and (least := -(-loop.frame_clocks // beats)) > settings.input_interval:
        if exact:
            raise TwnccError(
                f"--input-interval is {settings.input_interval}, but it must be at least {least} "
                f"for {loop}"
            )
        return paced(network, replace(settings, input_interval=least, serial=True))
    if not settings.ends.word_bits:
        return settings
    least = -(-_packed_clocks(port) // beats)
    if exact and settings.input_interval < least:
        raise TwnccError(
            f"--input-interval is {settings.input_interval}, but a beat of {port.beat_bits} bits "
            f"takes {least} clocks to come in words of {port.word_bits}"
        )
    if not exact:
        # Layers that know of a slow output port are smaller. A pause after each row does the rest.
        least = max(least, graph.least_output_clocks // beats)
    interval = max(settings.input_interval, least)
    return replace(settings, input_interval=interval, serial=settings.serial or interval > 1)


def _packed_clocks(port: StreamPort) -> int:
    """For a frame whose beats come evenly."""
    return port.beats * max(port.beat_words, -(-frame_clocks(port) // port.beats))


def adapt(schedule: Schedule) -> Adapters:
    """The layers keep their timing: the inputs' beats only come later, and no result waits."""
    graph = OperationGraph(schedule.network, schedule.settings)
    outputs = (_behind(graph, number, last) for number, last in enumerate(schedule.outputs))
    return Adapters(tuple(map(_ahead, graph.sources)), tuple(outputs), graph.settings.family)


def _ahead(source: StreamPort) -> Adapter:
    ahead: tuple[Block, ...] = gearboxes(source)
    # A guard holds a word itself. A write to a bus's register is not held by the CPU.
    if not source.ends.framed and (ahead or source.ends.bus):
        word = ahead[0].input if ahead else source.beat
        ahead = (Register(f"{source.name}_register", word, word), *ahead)
    return Adapter(source, ahead)


def _behind(graph: OperationGraph, number: int, last: LayerPlan) -> OutputAdapter:
    ends, sink, period = graph.settings.ends, graph.sink(number, last.output), graph.period
    behind: tuple[Block, ...] = gearboxes(sink)
    times = last.times
    if ends.bus:
        # The layers wait for the CPU anyway, so they need no FIFO, and the figures are bounds.
        times = times.delayed(1 + (sink.beat_words - 1) * ends.word_clocks)
    elif behind or ends.framed:
        # The last word waits here for its verdict, while the layers take the rest of the frame.
        word = behind[0].output if behind else sink.beat
        register = Register(f"{sink.name}_register", word, word)
        if behind:
            timed = buffered((*behind, register), times, lead=False)
            assert timed, "the period leaves time for the port's words"
            behind, times = timed
        else:
            behind, times = (register,), times.delayed(1)

    # A frame's verdict is known when its last beat enters the layers.
    known = graph.last_input_clock
    frames = np.arange(times.warmup_frames + 1)
    latest = int((times.at((frames + 1) * times.beats - 1) - frames * period).max())
    verdicts = max(latest - known, 1) // period + 2
    read = known + (1 if verdicts == 2 else 2) if ends.framed else 0
    latency = min(source.delay for source in graph.sources) + max(times.first_frame_ends, read)
    return OutputAdapter(sink, behind, verdicts, latency, times.warmup_frames)
