"""The stream graph before it is bound to hardware: its operations, their wiring and their rate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twncc.blocks.block import Block
from twncc.blocks.ends.gearbox import frame_clocks
from twncc.blocks.ends.port import StreamPort
from twncc.blocks.stream import Beat
from twncc.blocks.throttle import Throttle
from twncc.errors import TwnccError
from twncc.ir.graph import Network
from twncc.ir.ops.growth import Growth
from twncc.ir.streaming import Replay
from twncc.ir.tensor import Tensor
from twncc.ir.windows import Axis, window_axes
from twncc.schedule.context import GraphSource, LayerContext, Link, Settings, divisors, regroup
from twncc.schedule.geometry import geometries
from twncc.schedule.order import Operation, hardware_order
from twncc.schedule.timeline import BeatRun, Timeline
from twncc.targets.family import Family

# Padding and upsampling can make a layer's frame larger than the input's. Beats up to this many
# times as wide then keep the input's rate.
_MOST_WIDENING = 4


@dataclass(frozen=True, eq=False)
class OperationGraph:
    network: Network
    settings: Settings

    def __post_init__(self) -> None:
        count = self.settings.parallel_inputs
        if reason := self._obstacle(count):
            widths = divisors(_row(self.network.input_tensor))
            usable = ", ".join(str(width) for width in widths if not self._obstacle(width))
            raise TwnccError(
                f"--parallel-inputs {count} cannot work: {reason}. These values can: {usable}"
            )

    @cached_property
    def operations(self) -> list[Operation]:
        return hardware_order(self.network, engines=self.settings.offers_engines)

    @cached_property
    def port(self) -> Beat:
        lanes = self.settings.parallel_inputs * self.network.input_tensor.channels
        return Beat.of(lanes, self.network.input.ranges)

    @property
    def row_beats(self) -> int:
        return _row(self.network.input_tensor) // self.settings.parallel_inputs

    @property
    def rows(self) -> int:
        return self.network.input_tensor.positions // _row(self.network.input_tensor)

    @cached_property
    def row_period(self) -> int:
        """The clocks from one input row to the next. A layer or the output may need a pause."""
        needs = [self.least_output_clocks] if self._grows or self.settings.ends.word_bits else []
        needs += [_least_clocks(axes, self._most_positions) for _, axes in self._windows()]
        needs += self._replayed
        least = -(-max(needs, default=0) // self.rows)
        return max(self.row_beats * self.settings.input_interval, least)

    @property
    def period(self) -> int:
        """Clocks per frame."""
        return self.rows * self.row_period

    @cached_property
    def arrivals(self) -> Timeline:
        """When the input's beats come."""
        beats, interval = self.row_beats, self.settings.input_interval
        run = BeatRun(np.arange(1), beats, interval)
        if self.rows > 1:
            run = BeatRun(np.arange(beats) * interval, self.rows, self.row_period)
        return Timeline([run], self.rows * beats, self.period)

    @property
    def last_input_clock(self) -> int:
        """When the first frame's last beat comes, which is the least that the latency can be."""
        return self.arrivals.first_frame_ends

    def throttles(self) -> tuple[Block, ...]:
        """The blocks that hold the input to its rate."""
        port, interval = self.port, self.settings.input_interval
        throttles = []
        if interval > 1:
            throttles.append(Throttle("beat_throttle", port, port, interval))
        if self.row_period > self.row_beats * interval:
            throttles.append(Throttle("row_throttle", port, port, self.row_period, self.row_beats))
        return tuple(throttles)

    def to_port(self, beat: Beat) -> tuple[Block, ...]:
        """What makes beats of the output port, whole positions, from the last layer's."""
        channels = self.network.tensors[-1].channels
        counts = [count for count, clocks in self._output_clocks.items() if clocks <= self.period]
        if beat.lanes // channels in counts:
            return ()
        return regroup(beat, counts[0] * channels, prefix="port_")

    @property
    def source(self) -> StreamPort:
        return StreamPort("s_axis", True, self.port, self.network.input.shape, self.settings.ends)

    def sink(self, beat: Beat) -> StreamPort:
        return StreamPort("m_axis", False, beat, self.network.tensors[-1].shape, self.settings.ends)

    @property
    def least_output_clocks(self) -> int:
        return min(self._output_clocks.values())

    def context(
        self, number: int, links: Sequence[Link], family: Family, graphs: GraphSource
    ) -> LayerContext:
        """The place of operation `number`, if its inputs arrive as `links`."""
        return LayerContext(
            self.operations,
            number,
            tuple(link.beat for link in links),
            links[0].negated,
            period=self.period,
            most_positions=self._most_positions,
            settings=replace(self.settings, family=family),
            graphs=graphs,
        )

    @cached_property
    def _output_clocks(self) -> dict[int, int]:
        """The clocks that a frame takes to leave, by the positions that an output beat may hold."""
        ranges = self.operations[-1].output_ranges
        return {
            count: frame_clocks(self.sink(Beat.of(count * len(ranges), ranges)))
            for count in divisors(_row(self.network.tensors[-1]))
            if count <= self.settings.parallel_inputs
        }

    @cached_property
    def _grows(self) -> bool:
        """Whether some layer takes more steps than its input has positions."""
        if self._replayed or any(isinstance(step.layer, Growth) for step in self.operations):
            return True
        narrowest = (next(geometries(axes, most=1)) for _, axes in self._windows())
        return any(
            shape.clocks > shape.rows.axis.size * shape.columns.axis.size for shape in narrowest
        )

    @property
    def _replayed(self) -> list[int]:
        """The positions of each window that a stream replays, at one a clock."""
        return [layer.length for layer in self.network.layers if isinstance(layer, Replay)]

    @property
    def _most_positions(self) -> int:
        return self.settings.parallel_inputs * (_MOST_WIDENING if self._grows else 1)

    def _windows(self) -> Iterator[tuple[str, tuple[Axis, ...]]]:
        for operation in self.operations:
            if isinstance(operation.layer, Growth):
                # It keeps up with whatever a window of one cell over its output does.
                ones = (1,) * len(operation.layer.factor)
                yield operation.layer.name, window_axes(operation.output, ones, ones, "valid")
            elif operation.axes:
                yield operation.layer.name, operation.axes

    def _obstacle(self, count: int) -> str | None:
        frame = self.network.input_tensor
        if _row(frame) % count:
            return f"a row of {_row(frame)} position(s) is not a whole number of beats"
        period = frame.positions // count * self.settings.input_interval
        for name, axes in () if self._grows else self._windows():
            if _least_clocks(axes, count) > period:
                return (
                    f"layer {name!r} turns rows of {axes[-1].size} into rows of "
                    f"{axes[-1].outputs}, which are not both whole beats at that rate"
                )
        return None


def _row(tensor: Tensor) -> int:
    return tensor.shape[-2] if len(tensor.shape) > 1 else 1


def _least_clocks(axes: tuple[Axis, ...], most: int) -> int:
    return min(shape.clocks for shape in geometries(axes, most=most))
