"""The stream graph: a design's blocks, and the streams between them. Verilog is made from this."""

from collections.abc import Iterator
from dataclasses import dataclass

from twncc.blocks.block import Block
from twncc.blocks.ends.port import port_names
from twncc.blocks.stream import Beat
from twncc.targets.family import Family


@dataclass(frozen=True, eq=False)
class Edge:
    """A stream, which one node gives and one reads. Values pass in row-major order."""

    name: str
    beat: Beat
    beats: int
    """In a frame."""

    def __str__(self) -> str:
        widths = sorted(word.bits for word in self.beat.pattern or [self.beat.interval])
        bits = f"{widths[0]}-{widths[-1]}" if widths[0] < widths[-1] else widths[0]
        return f"{self.beats} x [{self.beat.lanes} x {'us'[self.beat.interval.signed]}{bits}]"


@dataclass(frozen=True, eq=False)
class Node:
    block: Block
    inputs: tuple[Edge, ...]
    output: Edge


@dataclass(frozen=True, eq=False)
class Fork:
    """Gives each beat to all its outputs, on one clock."""

    input: Edge
    outputs: tuple[Edge, ...]


@dataclass(frozen=True, eq=False)
class Subgraph:
    """The nodes of one Verilog module. The last gives its output."""

    name: str
    inputs: tuple[Edge, ...]
    nodes: tuple[Node, ...]
    family: Family

    @property
    def output(self) -> Edge:
        return self.nodes[-1].output


@dataclass(frozen=True, eq=False)
class StreamGraph:
    """Each of `parts` comes after those that it reads. A frame passes every `period` clocks."""

    inputs: tuple[Edge, ...]
    parts: tuple[Subgraph | Fork, ...]
    outputs: tuple[Edge, ...]
    period: int

    @property
    def modules(self) -> list[Subgraph]:
        return [part for part in self.parts if isinstance(part, Subgraph)]

    def __str__(self) -> str:
        """A line for each edge: its name, the node that gives it, and `beats x [lanes x word]`."""
        rows = list(self._rows())
        names, nodes = max(len(row[0]) for row in rows), max(len(row[1]) for row in rows)
        lines = (f"{name:{names}} = {node:{nodes}}  {edge}" for name, node, edge in rows)
        return "\n".join([f"A frame every {self.period} clocks", *lines])

    def _rows(self) -> Iterator[tuple[str, str, Edge]]:
        ports = port_names(len(self.inputs), is_input=True)
        yield from ((edge.name, port, edge) for port, edge in zip(ports, self.inputs, strict=True))
        before = self.inputs[-1]
        for part in self.parts:
            if isinstance(part, Fork):
                yield from ((edge.name, f"Fork({part.input.name})", edge) for edge in part.outputs)
                continue
            for node in part.nodes:
                reads = ", ".join(edge.name for edge in node.inputs)
                kind = type(node.block).__name__
                yield (
                    node.output.name,
                    kind + f"({reads})" * (node.inputs != (before,)),
                    node.output,
                )
                before = node.output
        if len(self.outputs) > 1:
            ports = port_names(len(self.outputs), is_input=False)
            yield from zip(ports, (edge.name for edge in self.outputs), self.outputs, strict=True)
