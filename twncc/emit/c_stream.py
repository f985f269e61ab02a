"""How the C model of a stream keeps its history, so that each layer runs as on a short frame.

Each call adds one hop to every tensor. A tensor whose layer looks ahead is late by some positions,
its `delay`, and its first values lie before the start of the signal. They are never used.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from twncc.ir.layer import Layer
from twncc.ir.model import value_ranges
from twncc.ir.ops import Conv, MaxPool, Pool, Recurrent, SumPool
from twncc.ir.streaming import Lag, Replay, StreamingNetwork
from twncc.ir.tensor import Ranges, Tensor
from twncc.ir.windows import Axis, Endless


@dataclass(frozen=True)
class History:
    """A reader's copy of a tensor: `kept` positions from earlier calls, then the `new` ones."""

    kept: int
    new: int
    delay: int
    fill: tuple[int, ...]
    """For each channel, what stands for the positions before the signal."""


class LayerCall(NamedTuple):
    """`layer`, on inputs of the shapes `tensors`. Each begins `skipped` positions into its history,
    or into what this call added if it has none."""

    layer: Layer
    tensors: list[Tensor]
    histories: list[History | None]
    skipped: int = 0
    delay: int = 0
    """Of its output."""


class StreamPlan(NamedTuple):
    calls: list[LayerCall]
    silent_calls: int
    """How many calls give no answer."""


def plan_stream(network: StreamingNetwork) -> StreamPlan:
    ranges, delays, calls = value_ranges(network), [0], []
    for number, layer in enumerate(network.layers):
        sources, tensors = network.sources[number], network.inputs_of(number)
        layer, delay = layer.lower(*tensors), max(delays[n] for n in sources)
        axis = _time_axis(layer, tensors[0])
        late = max(-(-(delay + axis.extent - axis.stride - axis.before) // axis.stride), 0)
        start = late * axis.stride + axis.before
        histories = [
            History(
                max(start - delays[n], 0),
                tensor.positions,
                delays[n],
                _fill(layer, axis, ranges[n]),
            )
            if start > delays[n] or axis.before
            else None
            for n, tensor in zip(sources, tensors, strict=True)
        ]
        delays.append(late * network.tensors[number + 1].positions // axis.outputs)
        skipped = max(delay - start, 0)
        calls.append(LayerCall(*_on_a_frame(layer, axis, tensors), histories, skipped, delays[-1]))
    return StreamPlan(calls, delays[-1])


def _slides(layer: Layer) -> bool:
    return isinstance(layer, Conv | Pool) and isinstance(layer.padding, Endless)


def _time_axis(layer: Layer, tensor: Tensor) -> Axis:
    """A layer that neither slides nor works by position takes each call's positions as a whole."""
    if _slides(layer) or isinstance(layer, Replay | Lag):
        return layer.axes(tensor)[0]
    stepwise = layer.positionwise or (isinstance(layer, Recurrent) and layer.endless)
    step = 1 if stepwise else tensor.positions
    return Axis.of(tensor.positions, step, step, Endless())


def _fill(layer: Layer, axis: Axis, ranges: Ranges) -> tuple[int, ...]:
    """Padding, or else any value in range, on which no layer can overflow."""
    if not axis.before:
        return tuple(min(max(0, interval.low), interval.high) for interval in ranges)
    return tuple(interval.low if isinstance(layer, MaxPool) else 0 for interval in ranges)


def _on_a_frame(layer: Layer, axis: Axis, tensors: Sequence[Tensor]) -> tuple[Layer, list[Tensor]]:
    """The layer with no padding, and the frame that holds one call's windows."""
    if isinstance(layer, Lag):
        return SumPool(layer.name, (1,), (1,)), list(tensors)
    if isinstance(layer, Replay):
        layer = SumPool(layer.name, (1,), (axis.dilation,))
    elif isinstance(layer, Conv | Pool) and _slides(layer):
        layer = replace(layer, padding="valid")
    else:
        return layer, list(tensors)
    length = (axis.outputs - 1) * axis.stride + axis.extent
    return layer, [replace(tensors[0], shape=(length, tensors[0].channels))]
