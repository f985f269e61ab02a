"""The order in which the hardware computes the layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from twncc.ir.graph import Network
from twncc.ir.layer import Layer
from twncc.ir.ops import Affine, MaxPool, Relu
from twncc.ir.tensor import Ranges, Tensor
from twncc.ir.windows import Axis


@dataclass(frozen=True, eq=False)
class OutputCopy(Layer):
    """Takes a tensor to its port, if layers or another port read it too. No file holds one."""

    kind: ClassVar = "output"


@dataclass(frozen=True, eq=False)
class Operation:
    """A node of the graph before it has hardware: `layer`, and any ReLU that its clip does."""

    layer: Layer
    """Lowered to a kind that has hardware."""
    kind: str
    """The kind in network.toml."""
    sources: tuple[int, ...]
    """The streams that it reads: `-k` is input `k`, and `n + 1` the output of operation `n`."""
    inputs: tuple[Tensor, ...]
    input_ranges: Ranges
    """Of the first input."""
    output_ranges: Ranges
    relu: Relu | None = None
    minimum: frozenset[int] = frozenset()
    """Channels where a pool takes the minimum, because it changed places with a negative scale."""
    port: int | None = None
    """The output that it gives. No other operation reads it then."""

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @cached_property
    def output(self) -> Tensor:
        return self.layer.output(*self.inputs)

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return self.layer.axes(self.input)

    @property
    def covers(self) -> tuple[str, ...]:
        if isinstance(self.layer, OutputCopy):
            return ()
        return (self.layer.name, self.relu.name) if self.relu else (self.layer.name,)


def uses_thresholds(layer: Layer) -> bool:
    """Up to three comparators cost less than a multiplier."""
    return isinstance(layer, Affine) and layer.format.bits <= 2


def hardware_order(network: Network, *, engines: bool) -> list[Operation]:
    """The operations of each chain of layers together, and chains after those that they read.

    Where folded `engines` are an option, a pool stays next to the product that may take it in.
    """
    streams = {number: -number for number in range(len(network.inputs))}
    tensors = {stream: network.tensors[number] for number, stream in streams.items()}
    ranges = {stream: network.inputs[number].ranges for number, stream in streams.items()}
    operations: list[Operation] = []
    for chain in _chains(network):
        sources = tuple(streams[tensor] for tensor in network.sources[chain[0]])
        layers, minimum = _pools_first(network, chain)
        if not engines:
            _thresholds_first(layers, minimum)
        for place, written in enumerate(layers):
            inputs = tuple(tensors[source] for source in sources)
            layer = written.lower(*inputs)
            after = layer.ranges([ranges[source] for source in sources], inputs)
            if isinstance(layer, Relu) and place and _can_absorb_relu(operations[-1]):
                operations[-1] = replace(operations[-1], relu=layer, output_ranges=after)
                ranges[len(operations)] = after
                continue
            operation = Operation(layer, written.kind, sources, inputs, ranges[sources[0]], after)
            operations.append(replace(operation, minimum=minimum.get(written, frozenset())))
            tensors[len(operations)], ranges[len(operations)] = operation.output, after
            sources = (len(operations),)
        streams[network.result_of(chain[-1])] = len(operations)
    for port, source in enumerate(network.output_sources):
        stream = streams[source]
        if network.readers[source] or network.output_sources.count(source) > 1:
            copy, words = OutputCopy(network.fresh_name(f"output{port}")), ranges[stream]
            operations.append(
                Operation(copy, copy.kind, (stream,), (tensors[stream],), words, words)
            )
            stream = len(operations)
        operations[stream - 1] = replace(operations[stream - 1], port=port)
    return operations


def _chains(network: Network) -> list[list[int]]:
    """The longest runs of layers in which each is the only reader, and input, of its neighbours."""
    chains: list[list[int]] = []
    ending_in: dict[int, list[int]] = {}
    for number, (source, *others) in enumerate(network.sources):
        if others or not network.giver(source) or network.sole_reader(source) is None:
            chains.append(chain := [])
        else:
            chain = ending_in.pop(source)
        chain.append(number)
        ending_in[network.result_of(number)] = chain
    return chains


def _can_absorb_relu(operation: Operation) -> bool:
    return isinstance(operation.layer, Affine) and operation.relu is None


def _pools_first(
    network: Network, chain: Sequence[int]
) -> tuple[list[Layer], dict[Layer, frozenset[int]]]:
    """Move each pool ahead of the multipliers before it, which then have fewer positions to do.

    That is exact because rounding, saturation and ReLU never reverse an order. A negative scale
    does, so the pool takes the minimum of those channels.
    """
    layers: list[Layer] = []
    minimum: dict[Layer, frozenset[int]] = {}
    for number in chain:
        layer, tensor = network.layers[number], network.inputs_of(number)[0]
        place = len(layers)
        if isinstance(layer, MaxPool) and layer.output(tensor).size < tensor.size:
            falling: frozenset[int] = frozenset()
            while place and isinstance(earlier := layers[place - 1], Affine | Relu):
                if uses_thresholds(earlier):
                    # A ReLU that the thresholds can absorb stays with them.
                    place += place < len(layers) and isinstance(layers[place], Relu)
                    break
                if isinstance(earlier, Affine):
                    falling ^= _falling(earlier)
                place -= 1
            minimum[layer] = falling
        layers.insert(place, layer)
    return layers, minimum


def _thresholds_first(layers: list[Layer], minimum: dict[Layer, frozenset[int]]) -> None:
    """Move thresholds ahead of the pool before them, which then compares and holds a bit or two."""
    for place in range(1, len(layers)):
        pool, affine = layers[place - 1 : place + 1]
        if isinstance(pool, MaxPool) and isinstance(affine, Affine) and uses_thresholds(affine):
            relu = [after for after in layers[place + 1 : place + 2] if isinstance(after, Relu)]
            layers[place - 1 : place + 1 + len(relu)] = [affine, *relu, pool]
            minimum[pool] = minimum.get(pool, frozenset()) ^ _falling(affine)


def _falling(layer: Affine) -> frozenset[int]:
    multipliers, _, _ = layer.terms(0)
    return frozenset(channel for channel, a in enumerate(multipliers) if a < 0)
