"""A schedule as Verilog files and a manifest."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from math import prod
from pathlib import Path
from typing import Any

from twncc.blocks.buffer import Buffer
from twncc.blocks.ends.adapters import Adapters
from twncc.blocks.ends.options import Ends
from twncc.blocks.ends.pins import pins
from twncc.blocks.ends.port import StreamPort
from twncc.blocks.modules.graph import StreamGraph, Subgraph
from twncc.blocks.modules.layer import LayerModule
from twncc.blocks.modules.top import Top
from twncc.emit.bus import identity
from twncc.emit.manifest import (
    FramePort,
    LayerEntry,
    NamedPort,
    NetworkManifest,
    OutputPort,
    Probe,
    StreamEntry,
)
from twncc.emit.names import KEYWORDS, identifier
from twncc.emit.summaries import layer_summary, top_summary
from twncc.emit.verilog import verilog_files
from twncc.ir.graph import Network
from twncc.ir.streaming import StreamingNetwork
from twncc.schedule.binding import LayerPlan
from twncc.schedule.schedule import Schedule
from twncc.targets.resources import TITLES

# A layer's file is named after the network and the layer, and file names have a limit.
_NAME_LENGTH = 64
# How the names of the adapters' modules begin.
_ADAPTERS = re.compile(r"[sm]\d*_axis_|bus_")


def describe(schedule: Schedule, adapters: Adapters) -> tuple[StreamGraph, NetworkManifest]:
    """The design's graph, under the names that its modules have in Verilog, and its manifest."""
    network, layers = schedule.network, schedule.layers
    top = identifier(network.name)[:_NAME_LENGTH]
    if top in pins(adapters):
        top += "_top"  # Verilator refuses a top module with the name of one of its ports.
    graph = schedule.stream_graph(labels := _labels(layers, top=top, ends=adapters.ends))
    entries = tuple(_entry(schedule, n, top=top, label=label) for n, label in enumerate(labels))
    clock, adapting = schedule.settings.clock_mhz, adapters.resources.counts()
    inputs, outputs = _named_ports(schedule, adapters) if network.has_several_ports else ((), ())
    return graph, NetworkManifest(
        top=top,
        sources=(f"{top}.v", *(source for entry in entries for source in entry.sources)),
        network="network/network.toml",
        input=_port(adapters.inputs[0].port, network.input_tensors[0].frac),
        output=_port(adapters.outputs[0].port, network.output_tensors[0].frac),
        inputs=inputs,
        outputs=outputs,
        cycles_per_frame=schedule.cycles_per_frame,
        latency=adapters.latency,
        warmup_frames=max(side.warmup_frames for side in adapters.outputs),
        parallel_inputs=schedule.settings.parallel_inputs,
        input_interval=schedule.settings.input_interval,
        **asdict(adapters.ends),
        target=schedule.settings.family.name,
        clock_mhz=clock,
        device=schedule.device,
        frames_per_second=clock * 1e6 / schedule.cycles_per_frame if clock else None,
        stream=_stream(schedule),
        estimated_luts=schedule.estimated_luts + adapting["luts"],
        estimated={
            key: adapting[key] + sum(entry.estimated[key] for entry in entries) for key in TITLES
        },
        layers=entries,
    )


def layer_verilog(module: Subgraph, layer: LayerPlan, entry: LayerEntry) -> dict[str, str]:
    return verilog_files(
        LayerModule(module), name=entry.module, summary=layer_summary(layer, entry)
    )


def top_verilog(
    graph: StreamGraph, adapters: Adapters, network: Network, manifest: NetworkManifest
) -> dict[str, str]:
    top = Top(graph, adapters, name=manifest.top, identity=identity(network, manifest))
    return verilog_files(top, name=manifest.top, summary=top_summary(network, manifest))


def write_sources(
    folder: Path, manifest: NetworkManifest, top: dict[str, str], layers: Sequence[dict[str, str]]
) -> NetworkManifest:
    """Write the Verilog files of the top and of each layer. Returns `manifest`, listing them."""
    files = [file for part in (top, *layers) for file in part.items()]
    assert len({name.lower() for name, _ in files}) == len(files)
    for name, text in files:
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
    entries = tuple(
        entry.model_copy(update={"sources": tuple(part)})
        for entry, part in zip(manifest.layers, layers, strict=True)
    )
    return manifest.model_copy(update={"sources": tuple(dict(files)), "layers": entries})


def _labels(layers: Sequence[LayerPlan], *, top: str, ends: Ends) -> list[str]:
    """The layers' names in Verilog, numbered if a module, file or wire would otherwise clash."""
    labels = [identifier(layer.name)[:_NAME_LENGTH] for layer in layers]
    folded = [label.lower() for label in labels]
    inner = tuple(
        f"{label}_{block.name}"
        for label, layer in zip(folded, layers, strict=True)
        for block in layer.all_blocks
    )
    wires = {f"{label}_{wire}" for label in labels for wire in ("data", "valid", "ready")}
    if (
        len(set(folded)) == len(folded)
        and not any(label.startswith(inner) for label in folded)
        and top not in wires
        and (ends == Ends() or not any(map(_ADAPTERS.match, folded)))
        and not any(f"{top}_{label}" in KEYWORDS for label in labels)
    ):
        return labels
    return [f"layer{number}_{label}" for number, label in enumerate(labels, 1)]


def _stream(schedule: Schedule) -> StreamEntry | None:
    form, clock = schedule.network, schedule.settings.clock_mhz
    if not isinstance(form, StreamingNetwork):
        return None
    return StreamEntry(
        hop=form.hop,
        window=form.window,
        first_answer=form.first_answer,
        history=form.history,
        samples_per_second=clock and form.hop * clock * 1e6 / schedule.cycles_per_frame,
        advice=form.advice,
    )


def _port(port: StreamPort, frac: int) -> FramePort:
    return FramePort(
        beats=port.words,
        lanes=max(port.word_bits // port.lane_bits, 1),
        lane_bits=port.lane_bits,
        signed=port.beat.interval.signed,
        frac=frac,
        values=prod(port.shape),
        bits=port.word_bits,
        packet_beats=port.packet_words,
        marks=tuple(port.marks),
    )


def _named_ports(
    schedule: Schedule, adapters: Adapters
) -> tuple[tuple[NamedPort, ...], tuple[OutputPort, ...]]:
    def keys(port: StreamPort, name: str, frac: int) -> dict[str, Any]:
        file = f"{'input' if port.is_input else 'output'}{port.number}.hex"
        return dict(_port(port, frac), name=name, prefix=port.name, vectors=file)

    network = schedule.network
    inputs = tuple(
        NamedPort(**keys(side.port, input.name, input.format.frac))
        for side, input in zip(adapters.inputs, network.inputs, strict=True)
    )
    along = adapters.outputs, network.outputs, network.output_tensors, schedule.outputs
    return inputs, tuple(
        OutputPort(
            **keys(side.port, output.title, tensor.frac),
            layer=schedule.layers.index(last),
            latency=side.latency,
            frame_error=side.port.error_pin if side.port.ends.framed else None,
        )
        for side, output, tensor, last in zip(*along, strict=True)
    )


def _entry(schedule: Schedule, number: int, *, top: str, label: str) -> LayerEntry:
    layer, period = schedule.layers[number], schedule.cycles_per_frame
    streams = [-port for port in range(len(schedule.network.inputs))]
    streams += (earlier.build.operations.stop for earlier in schedule.layers[:number])
    sources = tuple(streams.index(link.stream) for link in layer.build.links)
    operation, inventory, words = layer.operation, layer.inventory, layer.output.interval
    output = layer.operations[-1].output
    waiting = (branch[-1] for branch in layer.branches)
    return LayerEntry(
        name=operation.layer.name,
        kind=operation.kind,
        covers=tuple(name for done in layer.operations for name in done.covers),
        inputs=() if sources == (len(streams) - 1,) else sources,
        input_fifo_depths=tuple(fifo.depth for fifo in waiting if isinstance(fifo, Buffer)),
        minimum=tuple(sorted(channel for done in layer.operations for channel in done.minimum)),
        module=f"{top}_{label}",
        sources=(f"{top}_{label}.v",),
        shape=output.shape,
        probe=Probe(
            prefix=label,
            lanes=layer.output.lanes,
            lane_bits=words.bits,
            signed=words.signed,
            negated=tuple(sorted(layer.build.candidate.negated)),
        ),
        clocks_per_position=period / output.positions,
        form=layer.form,
        digit_width=layer.tree.digit_width if layer.tree else None,
        unshared_adders=inventory.unshared_adders,
        adders=inventory.adders,
        cells=inventory.cells if layer.family.adders.most_operands == 3 else None,
        registers=inventory.delay_registers,
        multipliers=inventory.multipliers,
        memory_bits=inventory.memory_bits,
        fifo_depths=tuple(block.depth for block in layer.all_blocks if isinstance(block, Buffer)),
        estimated_luts=round(layer.resources.luts),
        estimated=layer.resources.counts(),
    )
