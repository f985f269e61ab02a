"""A whole design: a bound module for each run of operations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from twncc.blocks.block import Blocks
from twncc.blocks.modules.graph import Edge, Fork, Node, StreamGraph, Subgraph
from twncc.ir.graph import Network
from twncc.schedule.binding import LayerPlan
from twncc.schedule.context import Settings
from twncc.schedule.operation_graph import OperationGraph
from twncc.targets.devices import Device
from twncc.targets.resources import Resources


@dataclass(frozen=True, eq=False)
class Schedule:
    network: Network
    settings: Settings
    layers: tuple[LayerPlan, ...]
    cycles_per_frame: int
    device: Device | None = None

    @property
    def resources(self) -> Resources:
        return sum((layer.resources for layer in self.layers), Resources())

    @property
    def price(self) -> float:
        return self.settings.family.price(self.resources)

    @property
    def latency(self) -> int:
        return max(layer.times.first_frame_ends for layer in self.outputs)

    @property
    def outputs(self) -> list[LayerPlan]:
        """The module that gives each output."""
        ports = {layer.operations[-1].port: layer for layer in self.layers}
        return [ports[port] for port in range(len(self.network.outputs))]

    @property
    def adders(self) -> int:
        return sum(layer.inventory.adders for layer in self.layers)

    @property
    def estimated_luts(self) -> int:
        return sum(round(layer.resources.luts) for layer in self.layers)

    def stream_graph(self, names: Sequence[str] | None = None) -> StreamGraph:
        """With these names for the layers' modules, or else the layers' own."""
        ports = OperationGraph(self.network, self.settings).sources
        labels = [f"input{n}" for n in range(len(ports))] if len(ports) > 1 else ["input"]
        first = tuple(Edge(n, port.beat, port.beats) for n, port in zip(labels, ports, strict=True))
        readers = Counter(link.stream for layer in self.layers for link in layer.build.links)
        parts: list[Subgraph | Fork] = []
        unread: dict[int, list[Edge]] = {}

        def offer(stream: int, edge: Edge) -> None:
            unread[stream] = [edge]
            if readers[stream] > 1:
                copies = (f"{edge.name}[{number}]" for number in range(readers[stream]))
                unread[stream] = [Edge(name, edge.beat, edge.beats) for name in copies]
                parts.append(Fork(edge, tuple(unread[stream])))

        for number, edge in enumerate(first):
            offer(-number, edge)
        for number, layer in enumerate(self.layers):
            inputs = tuple(unread[link.stream].pop(0) for link in layer.build.links)
            parts.append(module := _subgraph(layer, names[number] if names else layer.name, inputs))
            offer(layer.build.operations.stop, module.output)
        last = tuple(unread[layer.build.operations.stop][0] for layer in self.outputs)
        return StreamGraph(first, tuple(parts), last, self.cycles_per_frame)


def _subgraph(layer: LayerPlan, name: str, inputs: tuple[Edge, ...]) -> Subgraph:
    nodes: list[Node] = []

    def chain(blocks: Blocks, edges: tuple[Edge, ...]) -> Edge:
        for block in blocks:
            label = name if block is layer.blocks[-1] else f"{name}.{block.name}"
            nodes.append(
                Node(block, edges, Edge(label, block.output, block.beats_out(edges[0].beats)))
            )
            edges = (nodes[-1].output,)
        return edges[0]

    branches = tuple(chain(row, (edge,)) for row, edge in zip(layer.branches, inputs, strict=False))
    chain(layer.blocks, branches or inputs)
    return Subgraph(name, inputs, tuple(nodes), layer.family)
