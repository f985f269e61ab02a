"""A network as an immutable graph of named layers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, TypeVar

from numpy.typing import NDArray

from twncc.datasets.bundle import Shape, bundle_shape, bundled, slices, unbundled
from twncc.datasets.spec import DataSpec
from twncc.errors import TwnccError
from twncc.fixed import Format, Reals
from twncc.ir.comparison import Comparison
from twncc.ir.frame_layout import FrameLayout
from twncc.ir.layer import Layer
from twncc.ir.ops import Argmax
from twncc.ir.tensor import Ranges, Tensor
from twncc.ir.wiring import INPUT, Sources, resolve_inputs

_Value = TypeVar("_Value")
_Step = Callable[[Layer, Sequence[_Value], Sequence[Tensor]], _Value]


class Dataflow:
    """Layers in an order in which they can be computed, between some inputs and some outputs.

    Tensors are numbered: the inputs first, and then each layer's result. One array holds the frames
    of all the inputs, and one those of all the outputs, as `datasets.bundle` lays them out.
    """

    layers: tuple[Layer, ...]

    @property
    def named_inputs(self) -> Mapping[str, Tensor]:
        raise NotImplementedError

    @property
    def output_layers(self) -> tuple[str, ...]:
        """The layers whose results are the outputs. If none is named, it is the last."""
        raise NotImplementedError

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of each tensor."""
        return (*self.named_inputs, *(layer.name for layer in self.layers))

    @cached_property
    def sources(self) -> Sources:
        """The numbers of the tensors that each layer reads."""
        wiring = [(layer.name, layer.inputs) for layer in self.layers]
        return resolve_inputs(wiring, list(self.named_inputs))

    @cached_property
    def output_sources(self) -> tuple[int, ...]:
        """The number of the tensor that each output gives."""
        numbers = {name: number for number, name in enumerate(self.names)}
        return tuple(numbers[name] for name in self.output_layers or self.names[-1:])

    @cached_property
    def readers(self) -> tuple[tuple[int, ...], ...]:
        """The layers that read each tensor, once for each time that they do."""
        readers: list[list[int]] = [[] for _ in self.names]
        for number, sources in enumerate(self.sources):
            for source in sources:
                readers[source].append(number)
        return tuple(map(tuple, readers))

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        tensors = list(self.input_tensors)
        for layer, sources in zip(self.layers, self.sources, strict=True):
            tensors.append(layer.output(*(tensors[source] for source in sources)))
        return tuple(tensors)

    @cached_property
    def input_tensors(self) -> tuple[Tensor, ...]:
        return tuple(self.named_inputs.values())

    @property
    def layer_tensors(self) -> tuple[Tensor, ...]:
        """Each layer's result."""
        return self.tensors[self.result_of(0) :]

    @property
    def output_tensors(self) -> tuple[Tensor, ...]:
        return tuple(self.tensors[source] for source in self.output_sources)

    @property
    def has_several_ports(self) -> bool:
        return len(self.input_tensors) > 1 or len(self.output_layers) > 1

    @property
    def input_tensor(self) -> Tensor:
        """The only one, for work that has refused several."""
        (tensor,) = self.input_tensors
        return tensor

    @property
    def input_shape(self) -> Shape:
        """Of a frame of all the inputs."""
        return bundle_shape([tensor.shape for tensor in self.input_tensors])

    @property
    def output_shape(self) -> Shape:
        return bundle_shape([tensor.shape for tensor in self.output_tensors])

    @property
    def input_channels(self) -> list[slice]:
        """Where each input's channels lie among those of all."""
        return slices([tensor.channels for tensor in self.input_tensors])

    def split_inputs(self, x: NDArray[Any]) -> list[NDArray[Any]]:
        return unbundled(x, [tensor.shape for tensor in self.input_tensors])

    def split_outputs(self, y: NDArray[Any]) -> list[NDArray[Any]]:
        return unbundled(y, [tensor.shape for tensor in self.output_tensors])

    def result_of(self, number: int) -> int:
        """The number of the tensor that layer `number` gives."""
        return len(self.input_tensors) + number

    def giver(self, tensor: int) -> Layer | None:
        """The layer whose result that is, unless it is an input."""
        number = tensor - self.result_of(0)
        return self.layers[number] if number >= 0 else None

    def sole_reader(self, tensor: int) -> int | None:
        """The layer that reads that tensor, if it is read once and is no output."""
        readers = self.readers[tensor]
        return readers[0] if len(readers) == 1 and tensor not in self.output_sources else None

    def fresh_name(self, name: str) -> str:
        """One that no tensor has, even where case is ignored."""
        taken = {known.casefold() for known in self.names}
        while name.casefold() in taken:
            name += "_"
        return name

    def inputs_of(self, number: int) -> list[Tensor]:
        return [self.tensors[source] for source in self.sources[number]]

    def layers_behind(self, first: Layer, input: int = 0) -> tuple[Layer, ...]:
        """`first`, and then the layers, which read it in place of that input."""
        layers = [replace(first, inputs=(self.names[input],) * (len(self.input_tensors) > 1))]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            along = zip(layer.inputs, sources, strict=False)
            names = (first.name if source == input else name for name, source in along)
            layers.append(replace(layer, inputs=tuple(names)))
        return tuple(layers)

    def walk(self, inputs: Sequence[_Value], step: _Step[_Value]) -> Iterator[_Value]:
        """Each layer's value in turn, given each input's. A value is dropped after its last use."""
        assert len(inputs) == len(self.input_tensors)
        live = dict(enumerate(inputs))
        for number, (layer, sources) in enumerate(zip(self.layers, self.sources, strict=True)):
            value = step(layer, [live[n] for n in sources], self.inputs_of(number))
            live[self.result_of(number)] = value
            for source in set(sources):
                if self.readers[source][-1] == number:
                    del live[source]
            yield value

    def output_values(self, inputs: Sequence[_Value], step: _Step[_Value]) -> list[_Value]:
        """Those of a `walk` that are the outputs'."""
        values = enumerate(chain(inputs, self.walk(inputs, step)))
        kept = {number: value for number, value in values if number in self.output_sources}
        return [kept[source] for source in self.output_sources]

    def real(self, x: Reals) -> Reals:
        """The outputs in real numbers, for frames `x`."""
        inputs = self.split_inputs(x)
        return bundled(self.output_values(inputs, lambda layer, arrays, _: layer.real(*arrays)))

    def __str__(self) -> str:
        lines = [
            f"{layer.name} = {type(layer).__name__}({', '.join(self.names[n] for n in sources)}) "
            f"{list(tensor.shape)} {layer.describe()}".rstrip()
            for layer, sources, tensor in zip(
                self.layers, self.sources, self.layer_tensors, strict=True
            )
        ]
        if self.output_layers:
            lines.append(f"outputs: {', '.join(self.output_layers)}")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class Graph(Dataflow):
    """A graph of real-valued layers, as training and import make it."""

    layers: tuple[Layer, ...]
    inputs: Mapping[str, Shape]
    outputs: tuple[str, ...] = ()

    @property
    def named_inputs(self) -> Mapping[str, Tensor]:
        return {name: Tensor(shape) for name, shape in self.inputs.items()}

    @property
    def output_layers(self) -> tuple[str, ...]:
        return self.outputs


@dataclass(frozen=True, eq=False)
class Input:
    """The frame's shape and format. The host computes `round((x - mean) * scale * 2**frac)`."""

    shape: tuple[int, ...]
    format: Format
    mean: float | tuple[float, ...] = 0.0
    scale: float | tuple[float, ...] = 1.0
    channel_order: Literal["rgb", "bgr"] = "rgb"
    """With "bgr" the host reverses each frame's channels before `mean` and `scale` apply."""
    layout: FrameLayout | None = None
    """How the host first brings a frame to `shape`, if users give it another."""
    name: str = INPUT

    @property
    def ranges(self) -> Ranges:
        return self.format.ranges(self.shape[-1])


@dataclass(frozen=True)
class Output:
    """The result of `layer`, and what the model that it was imported from made of it."""

    layer: str
    name: str | None = None
    channels_first: bool = False
    """Whether the model gives the channels as its first axis."""
    softmax: bool = False
    """Whether the model goes on to a softmax, which shows which of several outputs are scores."""

    @property
    def title(self) -> str:
        return self.name or self.layer


@dataclass(frozen=True, eq=False)
class Network(Dataflow):
    """A graph of integer layers, as network.toml holds it."""

    name: str
    inputs: tuple[Input, ...]
    layers: tuple[Layer, ...]
    named_outputs: tuple[Output, ...] = ()
    """None stands for the last layer."""
    data: DataSpec = field(default_factory=DataSpec, kw_only=True)
    comparison: Comparison | None = field(default=None, init=False)
    """With the model that it was imported from. `replace` drops it, since it may no longer hold."""

    @property
    def written(self) -> "Network":
        """The network as its file has it. That is itself, unless this is its streaming form."""
        return self

    def compared(self, comparison: Comparison | None) -> "Network":
        network = replace(self)
        object.__setattr__(network, "comparison", comparison)
        return network

    @property
    def named_inputs(self) -> Mapping[str, Tensor]:
        return {input.name: Tensor(input.shape, input.format.frac) for input in self.inputs}

    @property
    def output_layers(self) -> tuple[str, ...]:
        return tuple(output.layer for output in self.named_outputs)

    @property
    def outputs(self) -> tuple[Output, ...]:
        return self.named_outputs or (Output(self.names[-1]),)

    @property
    def input(self) -> Input:
        """The only one, for work that has refused several."""
        (input,) = self.inputs
        return input

    @property
    def classifiers(self) -> list[int]:
        """The numbers of the outputs that are marked `softmax`, or are an argmax."""
        return [n for n, output in enumerate(self.outputs) if output.softmax or self._is_argmax(n)]

    @property
    def labelled(self) -> int:
        """The number of the output that labels and classes are for: the first classifier, or 0."""
        return min(self.classifiers, default=0)

    @property
    def labelled_tensor(self) -> Tensor:
        return self.output_tensors[self.labelled]

    @property
    def ends_in_argmax(self) -> bool:
        """Of the labelled output."""
        return self._is_argmax(self.labelled)

    @property
    def scores(self) -> Tensor:
        """The labelled output or, if that only numbers the largest score, the scores' tensor."""
        number = self.output_sources[self.labelled] - self.result_of(0)
        return self.inputs_of(number)[0] if self.ends_in_argmax else self.labelled_tensor

    def _is_argmax(self, output: int) -> bool:
        return isinstance(self.giver(self.output_sources[output]), Argmax)

    def with_argmax(self, chosen: Sequence[int] | None = None) -> "Network":
        """The network that numbers the first largest score of the `chosen` outputs.

        By default those are the `classifiers` or, if there is none, all.
        """
        layers, outputs = list(self.layers), list(self.outputs)
        if chosen is None:
            chosen = self.classifiers or range(len(outputs))
        for number in chosen:
            if self._is_argmax(number):
                continue
            name = self.fresh_name(f"argmax{number}" if len(outputs) > 1 else "argmax")
            scores = outputs[number].layer
            # Ties go to the first score, as they do when answers are compared with the model's.
            layers.append(Argmax(name, inputs=(scores,) * (scores != layers[-1].name)))
            outputs[number] = replace(outputs[number], layer=name, channels_first=False)
        if len(layers) == len(self.layers):
            return self
        named = tuple(outputs) if len(outputs) > 1 else ()
        return replace(self, layers=tuple(layers), named_outputs=named).compared(self.comparison)

    def refuse_several_ports(self, what: str) -> None:
        if self.has_several_ports:
            raise TwnccError(
                f"{what} is for a network with one input and one output, and {self.name!r} has "
                f"{len(self.inputs)} and {len(self.outputs)}"
            )
