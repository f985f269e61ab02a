"""Finding what a folder holds: a design, a matrix core, or only a network."""

from dataclasses import dataclass
from pathlib import Path

from twncc.emit import manifest as manifests
from twncc.emit.manifest import CoreManifest, NetworkManifest
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.io.files import recover
from twncc.io.matrix_file import read_matrix
from twncc.ir import schema
from twncc.ir.graph import Network
from twncc.ir.load import load_network
from twncc.tools.folder import read_manifest
from twncc.tools.results import Simulation, Synthesis, read_result
from twncc.tools.stale import holds_network


@dataclass(frozen=True, eq=False)
class Subject:
    """An emitted folder and the results saved in it, or a network that has none."""

    folder: Path
    model: Network | Ints
    manifest: NetworkManifest | CoreManifest | None = None
    simulated: Simulation | None = None
    synthesised: Synthesis | None = None
    stale: bool = False
    """Whether the network beside the design is no longer the one that it was made from."""


def find_subject(path: Path) -> Subject:
    """The design in `path` or in its rtl/, or else the network there."""
    if path.is_file() and path.suffix.lower() == ".toml":
        return Subject(path.parent, load_network(path))
    if not path.is_dir():
        problem = "is a file" if path.exists() else "does not exist"
        raise TwnccError(f"{path} {problem}; name a folder that `twncc gen` or `twncc train` wrote")
    source = path / schema.FILE_NAME
    for folder in (path, path / "rtl"):
        recover(folder)
        # `gen --lang c` leaves a manifest too, and then the network is all there is to show.
        if (folder / manifests.FILE_NAME).is_file() and (
            any(folder.glob("*.v")) or not source.is_file()
        ):
            return _design(folder, source=source)
    if not source.is_file():
        raise TwnccError(
            f"{path.resolve()} has no {schema.FILE_NAME}, {manifests.FILE_NAME} or "
            f"rtl/{manifests.FILE_NAME}; name a folder that `twncc gen` or `twncc train` wrote"
        )
    return Subject(path, load_network(source))


def _design(folder: Path, *, source: Path) -> Subject:
    manifest = read_manifest(folder)
    model: Network | Ints
    if isinstance(manifest, CoreManifest):
        copy = folder / manifest.matrix
        model = read_matrix(copy, bits=manifest.weight_bits, header=False)
        fits = model.shape == (manifest.input.lanes, manifest.output.lanes)
        stale = False
    else:
        copy = folder / manifest.network
        model = load_network(copy)
        covered = {
            name
            for entry in manifest.layers
            if entry.covers
            for name in (entry.name, *entry.covers)
        }
        fits = covered <= {layer.name for layer in manifest.form_of(model).layers}
        fits &= len(manifest.input_ports) == len(model.inputs)
        stale = source.is_file() and not holds_network(source, model)
    if not fits:
        raise TwnccError(f"{copy} does not fit the manifest; run `twncc gen` again")
    simulated = read_result(folder, "sim", Simulation)
    synthesised = read_result(folder, "synth", Synthesis)
    return Subject(folder, model, manifest, simulated, synthesised, stale)
