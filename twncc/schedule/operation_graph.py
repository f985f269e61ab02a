"""The stream graph before it is bound to hardware: its operations, their wiring and their rate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from twncc.blocks.block import Block
from twncc.blocks.ends.gearbox import frame_clocks
from twncc.blocks.ends.port import StreamPort, port_names
from twncc.blocks.stream import Beat
from twncc.errors import TwnccError
from twncc.ir.graph import Network
from twncc.ir.ops.growth import Growth
from twncc.ir.streaming import Replay
from twncc.ir.tensor import Tensor
from twncc.ir.windows import Axis, window_axes
from twncc.schedule.context import GraphSource, LayerContext, Link, Settings, divisors, regroup
from twncc.schedule.geometry import geometries
from twncc.schedule.order import Operation, hardware_order
from twncc.schedule.pace import Pace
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
            widths = divisors(_row(self._largest))
            usable = ", ".join(str(width) for width in widths if not self._obstacle(width))
            raise TwnccError(
                f"--parallel-inputs {count} cannot work: {reason}. These values can: {usable}"
            )

    @cached_property
    def operations(self) -> list[Operation]:
        return hardware_order(self.network, engines=self.settings.offers_engines)

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        """The stream that each output gives."""
        ports = {operation.port: n for n, operation in enumerate(self.operations, 1)}
        return tuple(ports[port] for port in range(len(self.network.outputs)))

    @cached_property
    def sources(self) -> tuple[StreamPort, ...]:
        """The input ports. The largest frame comes `parallel_inputs` positions at a time, and any
        other in the narrowest beats that keep up with it."""
        inputs, most, ports = self.network.inputs, self.settings.parallel_inputs, []
        names, beats = port_names(len(inputs), is_input=True), self._largest.positions // most
        for name, input, tensor in zip(names, inputs, self.network.input_tensors, strict=True):
            counts = [count for count in divisors(_row(tensor)) if count <= most]
            count = next((n for n in counts if tensor.positions // n <= beats), counts[-1])
            beat = Beat.of(count * tensor.channels, input.ranges)
            ports.append(StreamPort(name, True, beat, input.shape, self.settings.ends))
        return tuple(ports)

    @property
    def beats(self) -> int:
        """In a frame of the busiest input, which `input_interval`, `rows` and so on are for."""
        return self.rows * self.row_beats

    @property
    def row_beats(self) -> int:
        return self._busiest.beats // self.rows

    @property
    def rows(self) -> int:
        return _rows(Tensor(self._busiest.shape))

    @cached_property
    def row_period(self) -> int:
        """The clocks from one input row to the next. A layer or the output may need a pause."""
        needs = [self.least_output_clocks]
        needs += [_least_clocks(axes, self._most_positions) for _, axes in self._windows()]
        needs += self._replayed
        least = -(-max(needs) // self.rows)
        return max(self.row_beats * self.settings.input_interval, least)

    @property
    def period(self) -> int:
        """Clocks per frame."""
        return self.rows * self.row_period

    @cached_property
    def paces(self) -> tuple[Pace, ...]:
        """Each input's beats are spread over the time that those of the busiest take."""
        busy, paces = self.beats * self.settings.input_interval, []
        for port in self.sources:
            rows = _rows(Tensor(port.shape))
            row_beats, row_period = port.beats // rows, self.period // rows
            interval = min(busy // port.beats, row_period // row_beats)
            start = port.delay - min(source.delay for source in self.sources)
            paces.append(Pace(port.beat, rows, row_beats, interval, row_period, self.period, start))
        return tuple(paces)

    @property
    def last_input_clock(self) -> int:
        """When the first frame's last beat comes, which is the least that the latency can be."""
        return max(pace.arrivals.first_frame_ends for pace in self.paces)

    def throttles(self, number: int, operand: int) -> tuple[Block, ...]:
        """What holds an input to its rate, if this operand of that operation is its first reader.

        A beat leaves an input for all its readers at once, so to slow one is to slow them all.
        """
        sources = self.operations[number].sources
        stream, earlier = sources[operand], self.operations[:number]
        if stream > 0 or sources.index(stream) < operand:
            return ()
        is_first = not any(stream in operation.sources for operation in earlier)
        return self.paces[-stream].throttles if is_first else ()

    def to_port(self, stream: int, beat: Beat) -> tuple[Block, ...]:
        """If that stream is an output, what makes its port's beats, which are whole positions."""
        operation = self.operations[stream - 1]
        if operation.port is None:
            return ()
        channels, clocks = operation.output.channels, self._output_clocks[operation.port]
        counts = [count for count in clocks if clocks[count] <= self.period]
        if beat.lanes // channels in counts:
            return ()
        return regroup(beat, counts[0] * channels, prefix="port_")

    def sink(self, port: int, beat: Beat) -> StreamPort:
        name = port_names(len(self.outputs), is_input=False)[port]
        shape = self.network.output_tensors[port].shape
        return StreamPort(name, False, beat, shape, self.settings.ends)

    @property
    def least_output_clocks(self) -> int:
        return max(min(clocks.values()) for clocks in self._output_clocks)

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

    @property
    def _largest(self) -> Tensor:
        return max(self.network.input_tensors, key=lambda tensor: tensor.positions)

    @cached_property
    def _busiest(self) -> StreamPort:
        return max(self.sources, key=lambda port: port.beats)

    @cached_property
    def _output_clocks(self) -> list[dict[int, int]]:
        """The clocks that each output's frame takes to leave, by the positions in a beat."""
        return [
            {
                count: frame_clocks(self.sink(port, Beat.of(count * len(ranges), ranges)))
                for count in divisors(_row(self.network.output_tensors[port]))
                if count <= self.settings.parallel_inputs
            }
            for port, ranges in enumerate(
                self.operations[n - 1].output_ranges for n in self.outputs
            )
        ]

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
        frame = self._largest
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


def _rows(tensor: Tensor) -> int:
    return tensor.positions // _row(tensor)


def _least_clocks(axes: tuple[Axis, ...], most: int) -> int:
    return min(shape.clocks for shape in geometries(axes, most=most))
