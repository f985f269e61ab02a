"""The nodes of the pipeline diagram, and where each goes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from twncc.emit.manifest import CoreManifest, LayerEntry, NetworkManifest, Port
from twncc.ir.graph import Network
from twncc.ir.layer import Layer
from twncc.ir.ops import Pool, Weighted
from twncc.report.tracks import TrackRow, lay_out
from twncc.report.values import word_formats


@dataclass(frozen=True)
class DiagramNode:
    """A layer: what it `does`, how it is `built`, and the stream that leaves it."""

    name: str
    role: str
    """What picks its colour."""
    does: str
    built: str | None
    shape: tuple[int, ...]
    bits: int
    clocks: float | None = None
    """The average distance between output positions."""
    inputs: tuple[int, ...] = ()
    fifo_depths: tuple[int, ...] = ()
    """For a join, one for each input."""


class Line(NamedTuple):
    node: DiagramNode
    row: TrackRow
    reads: list[tuple[str, int]]
    """Each input's name and FIFO depth, unless the only one is the node above."""


def design_diagram(network: Network, manifest: NetworkManifest) -> list[Line]:
    """A line per module, in the hardware's order."""
    nodes, kind = [], manifest.bus or "AXI4-Stream"
    for port, input, frame in zip(
        manifest.input_ports, network.inputs, network.input_tensors, strict=True
    ):
        beats = f"{port.beats:,} beat{'s' * (port.beats != 1)} of {port.lanes:,}"
        clocks = manifest.cycles_per_frame / frame.positions
        nodes.append(
            DiagramNode(input.name, "port", kind, beats, frame.shape, input.format.bits, clocks)
        )
    layers = {layer.name: layer for layer in network.layers}
    nodes += (
        DiagramNode(
            entry.name,
            _role(layers[entry.name]) if entry.covers else "other",
            " + ".join(_does(layers[name]) for name in entry.covers) or "copy",
            _built(entry),
            entry.shape,
            entry.probe.lane_bits,
            entry.clocks_per_position,
            inputs,
            entry.input_fifo_depths,
        )
        for entry, inputs in zip(manifest.layers, manifest.layer_inputs, strict=True)
    )
    outputs = [
        (port.name, port.prefix, len(network.inputs) + port.layer) for port in manifest.output_ports
    ]
    return _lines(_with_outputs(nodes, outputs))


def network_diagram(network: Network) -> list[Line]:
    """A line per layer, for a network that has no design."""
    labels = [(input.name, "port", "frame") for input in network.inputs]
    sources = [*[()] * len(labels), *network.sources]
    labels += [(layer.name, _role(layer), _does(layer)) for layer in network.layers]
    along = zip(labels, network.tensors, word_formats(network), sources, strict=True)
    nodes = [
        DiagramNode(*label, None, tensor.shape, format.bits, inputs=inputs)
        for label, tensor, format, inputs in along
    ]
    given = enumerate(zip(network.outputs, network.output_sources, strict=True))
    return _lines(
        _with_outputs(nodes, [(out.title, f"output {n}", source) for n, (out, source) in given])
    )


def _with_outputs(
    nodes: list[DiagramNode], outputs: Sequence[tuple[str, str, int]]
) -> list[DiagramNode]:
    """Each of several outputs gets a line: its name, its port, and the node that gives it."""
    return nodes + [
        replace(
            nodes[source],
            name=name,
            role="port",
            does=port,
            built="",
            inputs=(source,),
            fifo_depths=(),
        )
        for name, port, source in outputs
        if len(outputs) > 1
    ]


def core_diagram(manifest: CoreManifest) -> list[Line]:
    def sign(port: Port) -> str:
        return f"{'signed' if port.signed else 'unsigned'} {unit}"

    i, o, unit = manifest.input, manifest.output, "digits" if manifest.serial else "words"
    built = _digits(i.lane_bits if manifest.serial else None)
    return _lines(
        [
            DiagramNode("in", "port", "port", sign(i), (i.lanes,), i.lane_bits, 1),
            DiagramNode(
                manifest.top, "weighted", "adder tree", built, (o.lanes,), o.lane_bits, 1, (0,)
            ),
            DiagramNode("out", "port", "port", sign(o), (o.lanes,), o.lane_bits, 1, (1,)),
        ]
    )


def by(sizes: Iterable[int]) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, sizes))


def _lines(nodes: Sequence[DiagramNode]) -> list[Line]:
    lines = []
    for number, row in enumerate(lay_out([node.inputs for node in nodes])):
        node = nodes[number]
        depths = node.fifo_depths or [0] * len(node.inputs)
        reads = [(nodes[n].name, depth) for n, depth in zip(node.inputs, depths, strict=True)]
        lines.append(Line(node, row, [] if node.inputs == (number - 1,) else reads))
    return lines


def _role(layer: Layer) -> str:
    if isinstance(layer, Weighted):
        return "weighted"
    return "join" if layer.joins else "pool" if isinstance(layer, Pool) else "other"


def _does(layer: Layer) -> str:
    return f"{layer.kind} {layer.describe()}".rstrip()


def _built(entry: LayerEntry) -> str:
    if entry.has_tree:
        return _digits(entry.digit_width)
    if entry.form == "multipliers":
        return f"{entry.multipliers:,} multiplier{'s' * (entry.multipliers != 1)}"
    return entry.form


def _digits(width: int | None) -> str:
    return f"{width}-bit digits" if width else "whole words"
