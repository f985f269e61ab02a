"""All that makes an emitted folder stand alone, around its Verilog."""

import os
import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

import numpy as np

from twncc import __version__
from twncc.emit import vectors
from twncc.emit.bus import write_bus_files
from twncc.emit.c_model import write_c_model
from twncc.emit.exercise import QUICK, Coverage
from twncc.emit.manifest import CoreManifest, Manifest, NetworkManifest
from twncc.emit.ownership import list_files
from twncc.emit.signal_vectors import random_hops, signal_vectors, usual_answers
from twncc.emit.templates import render
from twncc.fixed import Ints
from twncc.io.matrix_file import write_matrix
from twncc.ir.graph import Network
from twncc.ir.model import evaluate
from twncc.ir.save import write_network
from twncc.ir.streaming import StreamingNetwork

_Manifest = TypeVar("_Manifest", NetworkManifest, CoreManifest)

_BENCH = ("__init__.py", "bench.py", "check.py", "damage.py", "design.py", "pauses.py")
_NETWORK_FRAMES = 4
_CORE_VECTORS = 48
# Past this many values in a layer's output, vectors would take most of the time and the disk.
_MOST_VECTOR_VALUES = 1 << 20


def write_project(scratch: Path, manifest: Manifest, model: Network | Ints) -> Manifest:
    """Complete the design in `scratch`, and return its manifest as written, with `files` filled.

    A stream's `model` is its streaming form.
    """
    if isinstance(manifest, NetworkManifest):
        assert isinstance(model, Network)
        _write_network(scratch, manifest, model)
    else:
        assert not isinstance(model, Network)
        _write_matrix(scratch, manifest, model)
    _copy_bench(scratch, _BENCH)
    parallel_core = isinstance(manifest, CoreManifest) and not manifest.serial
    word = manifest.output if parallel_core else None
    write_c_model(scratch / "c", model, name=manifest.top, word=word)
    _write_templates(scratch, manifest, model)
    # Vectors that `make` writes later are the design's too, so that the next one replaces them.
    ports = (
        manifest.input_ports + manifest.output_ports
        if isinstance(manifest, NetworkManifest)
        else ()
    )
    later = (f"{vectors.FOLDER}/{port.vectors}" for port in ports)
    manifest = manifest.model_copy(update={"files": tuple(sorted({*list_files(scratch), *later}))})
    manifest.write(scratch)
    return manifest


def with_source(manifest: _Manifest, source: Path | None, *, folder: Path) -> _Manifest:
    """`manifest` for `folder`, naming the file by which `sim` tells that the design is stale."""
    if source is None or source.resolve().anchor != folder.resolve().anchor:
        return manifest
    # A link to the newest network stays a link, so that pointing it elsewhere is noticed.
    relative = os.path.relpath(source.parent.resolve() / source.name, folder.resolve())
    return manifest.model_copy(update={"source": Path(relative).as_posix()})


def _copy_bench(scratch: Path, names: Iterable[str]) -> None:
    (scratch / "sim").mkdir(exist_ok=True)
    for name in names:
        (scratch / "sim" / name).write_bytes((files("twncc.sim") / name).read_bytes())


def _has_vectors(network: Network) -> bool:
    largest = max(tensor.size for tensor in network.tensors)
    return largest <= _MOST_VECTOR_VALUES or isinstance(network, StreamingNetwork)


def _write_network(scratch: Path, manifest: NetworkManifest, network: Network) -> None:
    write_network(network.written, (scratch / manifest.network).parent)
    if manifest.bus:
        write_bus_files(scratch, manifest, network)
    if not _has_vectors(network):
        _copy_bench(scratch, ["vectors.py"])
        return
    if isinstance(network, StreamingNetwork):
        hops = random_hops(network, count=usual_answers(network), seed=0)
        signal = signal_vectors(network, manifest, hops, seed=0, batches=QUICK)
        vectors.write_network_vectors(scratch, manifest, signal.hops, signal.answers)
        return
    x = vectors.network_frames(network, count=_NETWORK_FRAMES, seed=0)
    coverage = Coverage(network, evaluate(network, x), lanes=manifest.output_lanes)
    x = np.concatenate([x, coverage.search(seed=0, batches=QUICK)])
    vectors.write_network_vectors(scratch, manifest, x, evaluate(network, x))


def _write_matrix(scratch: Path, manifest: CoreManifest, matrix: Ints) -> None:
    path = scratch / manifest.matrix
    path.parent.mkdir(parents=True, exist_ok=True)
    write_matrix(path, matrix)
    x = vectors.core_frames(manifest, matrix, count=_CORE_VECTORS, seed=0)
    vectors.write_core_vectors(scratch, manifest, matrix, x)


def _write_templates(scratch: Path, manifest: Manifest, model: Network | Ints) -> None:
    top = manifest.top
    # Make, Tcl and YAML get these names unquoted.
    assert all(re.fullmatch(r"\w[\w./-]*", name) for name in (top, *manifest.sources))
    network = model if isinstance(model, Network) else None
    templates = {
        "README.md": "network_readme.md" if network else "core_readme.md",
        "Makefile": "Makefile",
        "sim/ports.vlt": "ports.vlt",
        f"{top}.core": "fusesoc.core",
        "synth/clock.sdc": "clock.sdc",
        "synth/clock.xdc": "clock.xdc",
        "synth/yosys.ys": "yosys_standalone.ys",
        "synth/vivado.tcl": "vivado.tcl",
        "synth/quartus.tcl": "quartus.tcl",
    }
    values = {
        "manifest": manifest,
        "network": network,
        "has_vectors": not network or _has_vectors(network),
        "clock": "aclk" if network else "clock",
        "digits": vectors.word_digits(manifest) if isinstance(manifest, CoreManifest) else None,
        "notice": f"Written by twncc gen {__version__}, which replaces this file when run again.",
    }
    (scratch / "synth").mkdir(exist_ok=True)
    for name, template in templates.items():
        (scratch / name).write_text(render(template, **values), encoding="utf-8", newline="\n")
