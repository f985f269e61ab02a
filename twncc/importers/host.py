"""The host's side of an imported network: how raw frames become the model's input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from twncc.datasets.bundle import bundled
from twncc.datasets.split import Array, DataSplit
from twncc.errors import TwnccError
from twncc.fixed import Format, Reals
from twncc.importers.frames import frame_layout
from twncc.importers.options import FrameOptions
from twncc.importers.source import SourceModel
from twncc.importers.values import is_counted
from twncc.ir.check import check_input
from twncc.ir.comparison import InputGrid
from twncc.ir.graph import Graph, Input, Network, Output
from twncc.ir.model import evaluate, quantize_frames, real_outputs
from twncc.ir.tensor import Tensor
from twncc.passes.draft import Draft
from twncc.passes.real import Scale
from twncc.train.batches import in_order


@dataclass(frozen=True, eq=False)
class RawModel:
    """A `source` behind the conversions that the user has `given`, so that it takes raw frames."""

    source: SourceModel
    given: tuple[Input, ...]

    @staticmethod
    def of(source: SourceModel, options: FrameOptions) -> "RawModel":
        graph, any_format, given = source.outline.graph, Format(8, 0, signed=True), []
        means = _by_input(options.mean, graph, flag="--mean")
        scales = _by_input(1 if options.scale is None else options.scale, graph, flag="--scale")
        # Of several inputs, only colour images have an order of channels.
        colours = [n for n, shape in graph.inputs.items() if shape[2:] == (3,)] or graph.inputs
        for number, (name, shape) in enumerate(graph.inputs.items()):
            order = options.channel_order if name in colours else "rgb"
            layout = frame_layout(source.outline.inputs[number], options.layout)
            given.append(
                Input(shape, any_format, means[number], scales[number], order, layout, name)
            )
            check_input(given[-1])
            if np.min(scales[number]) <= 0:
                raise TwnccError("scale must be above zero")
        return RawModel(source, tuple(given))

    @cached_property
    def graph(self) -> Graph:
        """The graph for raw frames, once their channels are in the model's order."""
        graph = self.source.outline.graph
        for number, input in enumerate(self.given):
            name, scale = Draft.after(graph).fresh("conversion"), np.asarray(input.scale, float)
            first = Scale(name, scale, -scale * np.asarray(input.mean))
            graph = replace(graph, layers=graph.layers_behind(first, number))
        return graph

    @property
    def labelled(self) -> int:
        """The number of the output that labels are for, as `Network.labelled` will find it."""
        along = enumerate(self.source.outline.outputs)
        return next((n for n, output in along if output.softmax or output.argmax), 0)

    @property
    def softmax(self) -> bool:
        """Of the labelled output."""
        return self.source.outline.outputs[self.labelled].softmax

    @property
    def scores(self) -> Tensor:
        """The labelled output."""
        return self.graph.output_tensors[self.labelled]

    @property
    def input_grids(self) -> tuple[InputGrid | None, ...]:
        """The source's, unless a conversion makes its integers from other frames."""
        along = zip_longest(self.given, self.source.input_grids)
        return tuple(grid if (input.mean, input.scale) == (0, 1) else None for input, grid in along)

    def in_model_order(self, frames: Array) -> Reals:
        """Raw `frames` with their channels in the model's order."""
        along = zip(self.given, self.graph.split_inputs(frames), strict=True)
        parts = [x[..., ::-1] if input.channel_order == "bgr" else x for input, x in along]
        return np.asarray(bundled(parts), float)

    def converted(self, frames: Array) -> Reals:
        """What the source takes for raw `frames`, channels last."""
        along = zip(self.given, self.graph.split_inputs(self.in_model_order(frames)), strict=True)
        return bundled([(x - input.mean) * input.scale for input, x in along])

    def source_outputs(self, data: DataSplit) -> Reals:
        """What the source gives in its own framework, with any softmax."""
        return _over(data, self.graph.input_shape, lambda x: self.source.outputs(self.converted(x)))

    def graph_outputs(self, graph: Graph, data: DataSplit) -> Reals:
        return _over(data, graph.input_shape, lambda x: graph.real(self.in_model_order(x)))

    def with_ports(self, network: Network) -> Network:
        """`network`, made from `graph`, with what the host and the source make of its ports."""
        inputs = tuple(
            replace(own, channel_order=given.channel_order, layout=given.layout)
            for own, given in zip(network.inputs, self.given, strict=True)
        )
        outputs = tuple(
            Output(own.layer, output.name, not is_counted(output.held.order), output.softmax)
            for own, output in zip(network.outputs, self.source.outline.outputs, strict=True)
        )
        if len(outputs) == 1:
            (only,) = outputs
            outputs = (Output(only.layer, channels_first=True),) if only.channels_first else ()
        return replace(network, inputs=inputs, named_outputs=outputs)

    def with_argmax(self, network: Network) -> Network:
        """`network` with an argmax wherever the source has one."""
        outputs = self.source.outline.outputs
        return network.with_argmax([n for n, output in enumerate(outputs) if output.argmax])


def network_outputs(network: Network, data: DataSplit) -> Reals:
    """The integer model's outputs, in the source's units."""

    def run(frames: Array) -> Reals:
        return bundled(real_outputs(network, evaluate(network, quantize_frames(network, frames))))

    return _over(data, network.input_shape, run)


def _over(data: DataSplit, shape: tuple[int, ...], model: Callable[[Array], Reals]) -> Reals:
    return np.concatenate([model(frames) for frames in in_order(data, shape=shape)])


def _by_input(values: ArrayLike, graph: Graph, *, flag: str) -> list[float | tuple[float, ...]]:
    """`values` is a number for all inputs, one for each, or one for each channel of each."""
    numbers, channels = np.ravel(values), graph.input_channels
    if len(channels) == 1 or len(numbers) == 1:
        return [_numbers(numbers)] * len(channels)
    if len(numbers) not in (len(channels), channels[-1].stop):
        raise TwnccError(
            f"{flag} has {len(numbers)} numbers; give one, or {len(channels)} with one for each "
            f"input, or {channels[-1].stop} with one for each channel of each input in turn"
        )
    parts = numbers if len(numbers) == len(channels) else [numbers[part] for part in channels]
    return list(map(_numbers, parts))


def _numbers(values: ArrayLike) -> float | tuple[float, ...]:
    numbers = np.ravel(values).astype(float).tolist()
    return float(numbers[0]) if len(numbers) == 1 else tuple(numbers)


def representable(input: Input) -> tuple[float, float]:
    """The least and greatest raw values that the input format stands for."""
    ends = np.ldexp([[input.format.interval.low], [input.format.interval.high]], -input.format.frac)
    raw = ends / input.scale + input.mean
    return float(raw.min()), float(raw.max())
