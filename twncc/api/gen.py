"""A network in, a folder of Verilog out."""

from dataclasses import dataclass
from pathlib import Path

from twncc import limits
from twncc.api.goal import Goal
from twncc.api.jobs import run_by_size
from twncc.api.planning import SearchOptions, plan_design
from twncc.blocks.ends.options import Ends
from twncc.blocks.modules.graph import StreamGraph
from twncc.emit.design import describe, layer_verilog, top_verilog, write_sources
from twncc.emit.manifest import NetworkManifest
from twncc.emit.ownership import emitting
from twncc.emit.project import with_source, write_project
from twncc.io.files import PathLike
from twncc.ir.graph import Network
from twncc.ir.load import load_network, network_file
from twncc.progress import Progress, log, silent
from twncc.schedule.ends import adapt
from twncc.schedule.schedule import Schedule
from twncc.targets.devices import Device, load_device

# Below this many adders, starting processes takes longer than converting.
_ADDERS_FOR_WORKERS = 20_000


@dataclass(frozen=True)
class Design:
    """An emitted folder. `manifest` has the keys of its manifest.json as attributes."""

    folder: Path
    manifest: NetworkManifest


def generate(
    network: Network | PathLike = "network.toml",
    output: PathLike = "rtl",
    *,
    serial: bool = False,
    bw: int | None = None,
    parallel_inputs: int | None = None,
    input_interval: int | None = None,
    target: str | None = None,
    device: Device | PathLike | None = None,
    clock: float | None = None,
    fps: float | None = None,
    latency: int | None = None,
    stream: bool = False,
    hop: int | None = None,
    sample_rate: float | None = None,
    framing: str = "count",
    argmax: bool = False,
    port_bits: int | None = None,
    bus: str | None = None,
    effort: str = "default",
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Design:
    """Write a streaming design for `network` into the folder `output`.

    With `serial`, each adder tree gets the narrowest digit that keeps up, but none below `bw`.
    The design takes `parallel_inputs` positions in a beat, and a beat every `input_interval`
    clocks; both are 1 unless a device or a rate decides. Layers without a matching op list are
    searched at `effort`, in `jobs` processes or on the Dask scheduler at `cluster`.

    `target` is the FPGA family, and `device` a part's name or file. With `fps`, the design is the
    smallest that takes so many frames a second at `clock` MHz. With only a device it is the fastest
    that fits. With `latency`, it is the smallest with at most so many clocks of it. If there is no
    such design, `CheckFailed` says why.

    With `stream`, the input is an endless signal, and there is an answer every `hop` samples.
    `sample_rate`, in Hz, then takes the place of `fps`.

    With `argmax`, the output is the number of the first largest score. `framing` is "count", "last"
    or "video". `port_bits` packs both streams into words of that width, and `bus`, "axi-lite" or
    "wishbone", puts registers in their place.
    """
    source = None
    if not isinstance(network, Network):
        source, network = network_file(network), load_network(network)
    goal = Goal(
        serial=serial,
        bw=bw,
        parallel_inputs=parallel_inputs,
        input_interval=input_interval,
        target=target,
        device=None if device is None else load_device(device),
        clock=clock,
        fps=fps,
        latency=latency,
        stream=stream,
        hop=hop,
        sample_rate=sample_rate,
        argmax=argmax,
        ends=Ends(framing=framing, port_bits=port_bits, bus=bus),
    )
    if not stream:
        _note_frame_edges(network)
    folder = Path(output)
    with emitting(folder) as scratch:
        schedule = plan_design(
            network, goal, SearchOptions(effort, jobs, cluster), progress=progress
        )
        adapters = adapt(schedule)
        graph, manifest = describe(schedule, adapters)
        ports = manifest.input_ports
        what = f"the width in bits of {' and '.join(f'{port.prefix}_tdata' for port in ports)}"
        limits.check(sum(port.bits for port in ports), limits.PORT_BITS, what=what)
        top = top_verilog(graph, adapters, schedule.network, manifest)
        layers = _layer_verilog(schedule, graph, manifest, jobs=jobs, progress=progress)
        (scratch / "stream_graph.txt").write_text(f"{graph}\n", encoding="ascii", newline="\n")
        manifest = write_sources(scratch, manifest, top, layers)
        written = write_project(
            scratch, with_source(manifest, source, folder=folder), schedule.network
        )
    assert isinstance(written, NetworkManifest)
    return Design(folder, written)


def _note_frame_edges(network: Network) -> None:
    """What a network that was trained on a recording loses by taking separate frames."""
    window, hop = network.data.window, network.data.hop
    if window and network.output_tensors[0].positions > 1:
        log.info(f"without --stream, the design forgets its history every {window:,} samples")
    elif window and hop and hop != window:
        log.info(
            f"without --stream, the design answers once for each frame of {window:,} samples, and "
            f"not at the hop of {hop:,} that the network was trained with"
        )


def _layer_verilog(
    schedule: Schedule,
    graph: StreamGraph,
    manifest: NetworkManifest,
    *,
    jobs: int | None,
    progress: Progress,
) -> list[dict[str, str]]:
    return run_by_size(
        layer_verilog,
        list(zip(graph.modules, schedule.layers, manifest.layers, strict=True)),
        sizes=[100 + entry.adders for entry in manifest.layers],
        jobs=jobs if schedule.adders > _ADDERS_FOR_WORKERS else 1,
        task="Writing Verilog",
        progress=progress,
    )
