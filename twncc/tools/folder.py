"""Reading an emitted folder."""

import json
import re
from pathlib import Path

from pydantic import ValidationError

from twncc.emit.manifest import FILE_NAME, CoreManifest, Manifest, NetworkManifest, Port
from twncc.errors import TwnccError
from twncc.io.files import PathLike, is_inside, recover


def read_manifest(folder: PathLike) -> Manifest:
    """The manifest of `folder`. Its sources exist there, and its names are safe in scripts."""
    folder = Path(folder)
    recover(folder)
    path = folder / FILE_NAME
    if not path.is_file():
        raise TwnccError(f"{folder} is not a folder with a {FILE_NAME}; `twncc gen` writes one")
    manifest = _parse(path)
    names, sources = [manifest.top], list(manifest.sources)
    if isinstance(manifest, NetworkManifest):
        model, sources = manifest.network, list(manifest.bench_sources)
        names += [pin for pins in manifest.bench_pins for pin in pins]
        for port in (*manifest.inputs, *manifest.outputs):
            if not re.fullmatch(r"(in|out)put\d*\.hex", port.vectors):
                raise TwnccError(f"{path}: {port.vectors!r} is not the name of a port's vectors")
        for layer in manifest.layers:
            names += [layer.module, layer.probe.prefix]
            sources += layer.sources
    else:
        model = manifest.matrix
    _check_numbers(path, manifest)
    for name in names:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise TwnccError(f"{path}: {name!r} is not a Verilog name")
    for name in (*sources, model):
        if not re.fullmatch(r"\w[\w./-]*", name) or not is_inside(folder, name):
            raise TwnccError(f"{path}: {name!r} is not a plain path inside the folder")
        if not (folder / name).is_file():
            raise TwnccError(f"{folder / name} is missing; run `twncc gen` again")
    return manifest


def first_problem(error: ValidationError) -> str:
    """What is wrong with a JSON file of the folder, after the key if one is to blame."""
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    return f"{key}: {first['msg']}" if key else first["msg"]


def _check_numbers(path: Path, manifest: Manifest) -> None:
    ports: dict[str, Port] = {"input": manifest.input, "output": manifest.output}
    numbers = {"latency": (manifest.latency, 0)}
    if isinstance(manifest, NetworkManifest):
        ports |= {f"{layer.name}.probe": layer.probe for layer in manifest.layers}
        numbers["cycles_per_frame"] = manifest.cycles_per_frame, 1
        sides = {side.name: side for side in (*manifest.input_ports, *manifest.output_ports)}
        ports |= sides
        for name, side in sides.items():
            numbers[f"{name}.packet_beats"] = side.packet_beats, 1
        numbers["warmup_frames"] = manifest.warmup_frames, 0
    for name, port in ports.items():
        numbers |= {f"{name}.lanes": (port.lanes, 1), f"{name}.lane_bits": (port.lane_bits, 1)}
    for name, (value, least) in numbers.items():
        if value < least:
            raise TwnccError(f"{path}: {name} is {value}; it must be at least {least}")


def _parse(path: Path) -> Manifest:
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise TwnccError(f"{path} is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise TwnccError(f"{path} does not hold a JSON object")
    if fields.get("format", 1) != 1:
        raise TwnccError(f"{path} has format {fields['format']!r}; this twncc reads format 1")
    if fields.get("kind") == "c":
        raise TwnccError(f"{path.parent} holds only the C model; run `twncc gen` without --lang c")
    try:
        if fields.get("kind") == "matrix":
            return CoreManifest.model_validate(fields)
        return NetworkManifest.model_validate(fields)
    except ValidationError as error:
        raise TwnccError(f"{path}: {first_problem(error)}; run `twncc gen` again") from None
