"""Finding the first layer whose hardware differs from the integer model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from twncc.emit.manifest import LayerEntry, NetworkManifest
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.ir.graph import Network
from twncc.ir.model import trace
from twncc.ir.ops import MaxPool
from twncc.ir.streaming import StreamingNetwork
from twncc.sim.check import Record, WrongValue
from twncc.sim.design import Design, Stream
from twncc.sim.pauses import Run

_WATCHED_FRAMES = 4


@dataclass(frozen=True)
class Mismatch:
    """A wrong value, in a `layer` or else at the output. `found` is None for unknown bits.

    The `position` in the output of a serial matrix core is the digit. If the module of `layer`
    computes later layers too, the value is one of `last_layer`.
    """

    layer: str | None
    frame: int
    position: tuple[int, ...]
    channel: int
    found: int | None
    expected: int
    last_layer: str | None = None
    output: int | None = None
    """The number of the output, if it is at one of several."""

    def __str__(self) -> str:
        port = "the output" if self.output is None else f"output {self.output}"
        layer = f"layer {self.layer}, " if self.layer else f"{port}, "
        position = f"position {list(self.position)}, " if self.position else ""
        after = f", at its module's output after {self.last_layer}" if self.last_layer else ""
        return (
            f"{layer}frame {self.frame}, {position}channel {self.channel}{after}: "
            "the Verilog gives "
            f"{'unknown bits' if self.found is None else self.found} "
            f"and the integer model {self.expected}"
        )


def watching(design: Design, run: Run, wrong: WrongValue) -> Run:
    """`run` again, ending soon after the wrong frame and recording every layer up to there."""
    end = wrong.frame + 1
    enough = end + design.latency // design.cycles_per_frame + 2
    frames = run.frames if run.cut else min(run.frames, enough)
    # An answer of a stream also depends on earlier and later hops of each layer.
    first = max(end - _WATCHED_FRAMES - design.padded_answers, 0)
    return replace(
        run, frames=frames, watch=(first, end - min(-design.lead // design.inputs[0].beats, 0))
    )


def in_layers(
    network: Network, manifest: NetworkManifest, x: Ints, run: Run, record: Record
) -> Mismatch | None:
    """The first difference in what a `watching` run recorded for the input frames `x`."""
    (first, stop), reach = run.watch, 0
    if isinstance(network, StreamingNetwork):
        reach = 2 * network.padded_answers + max(network.first_answer, 0) // network.hop + 1
    keeps_state = isinstance(network, StreamingNetwork) and network.keeps_state
    start = 0 if keeps_state else max(first - reach, 0)
    for entry, traced in _hardware_trace(
        network, manifest, x[np.arange(start, stop + reach) % len(x)]
    ):
        expected = traced[first - start : stop - start]
        probe = entry.probe
        stream = Stream(0, probe.lanes, probe.lane_bits, probe.signed)
        values = (value for beat in record.probes[probe.prefix] for value in stream.parse(beat))
        for index, (found, right) in enumerate(
            zip(values, expected.ravel().tolist(), strict=False)
        ):
            if found != right:
                frame, *position, channel = map(int, np.unravel_index(index, expected.shape))
                frame += run.watch[0]
                last = entry.covers[-1] if len(entry.covers) > 1 else None
                return Mismatch(entry.name, frame, tuple(position), channel, found, right, last)
    return None


def at_output(wrong: WrongValue, *, shapes: Sequence[Sequence[int]]) -> Mismatch:
    """`wrong` as a place in a frame of its output. The outputs have these `shapes`."""
    *position, channel = map(int, np.unravel_index(wrong.index, shapes[wrong.port]))
    place, output = (wrong.frame, tuple(position), channel), wrong.port if shapes[1:] else None
    return Mismatch(None, *place, wrong.found, wrong.expected, output=output)


def _hardware_trace(
    network: Network, manifest: NetworkManifest, x: Ints
) -> Iterator[tuple[LayerEntry, Ints]]:
    """What each module should give, where the hardware has reordered layers or flipped signs."""
    layers = {layer.name: layer for layer in network.layers}
    computed = [*network.split_inputs(x), *trace(network, x).values()]
    true = list(zip(computed, network.tensors, strict=True))
    sources = dict(zip(layers, network.sources, strict=True))
    streams = true[: len(network.inputs)]
    for entry, inputs in zip(manifest.layers, manifest.layer_inputs, strict=True):
        operands = [streams[number] for number in inputs]
        for name in entry.covers:
            if name not in layers:
                raise TwnccError(f"{manifest.network} has no layer {name!r}; run `twncc gen` again")
            first, *others = sources[name]
            if name != entry.covers[0] and (others or network.sole_reader(first) is None):
                # A fork or a join inside a fused module. Layers change places only between those.
                operands = [true[source] for source in sources[name]]
            # A minimum is minus the maximum of the negations.
            lowest = entry.minimum if isinstance(layers[name], MaxPool) else ()
            arrays = [_negate(values, lowest) for values, _ in operands]
            layer, tensors = layers[name], [tensor for _, tensor in operands]
            operands = [(_negate(layer.integer(arrays, tensors), lowest), layer.output(*tensors))]
        streams.append(operands[0])
        yield entry, _negate(operands[0][0], entry.probe.negated)


def _negate(x: Ints, channels: Sequence[int]) -> Ints:
    return np.where(np.isin(np.arange(x.shape[-1]), channels), -x, x)
