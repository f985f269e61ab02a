"""Taking a .keras or .h5 file apart, without Keras: its configuration, and checked weights."""

import json
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from twncc import limits
from twncc.errors import TwnccError

Entry = dict[str, Any]
"""A layer as Keras saves it: its `class_name`, its `config` and, in a graph, `inbound_nodes`."""

MODELS = ("Sequential", "Functional", "Model")
_WEIGHTS = "model.weights.h5"


@dataclass(frozen=True)
class Unpacked:
    """The model's `config`, the major `version` of the Keras that saved it, and its weights."""

    config: Entry
    version: int
    weights: Path

    @property
    def legacy(self) -> bool:
        """Whether it is an .h5 file, whose layers take their weights in order."""
        return self.weights.name != _WEIGHTS

    def repack(self, config: Entry) -> Path:
        """A file of the same kind, beside the weights, with `config` in place of its own."""
        if self.legacy:
            with h5py.File(self.weights, "r+", locking=False) as file:
                file.attrs["model_config"] = json.dumps(config)
            return self.weights
        path = self.weights.with_name("model.keras")
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("config.json", json.dumps(config))
            archive.writestr("metadata.json", "{}")
            archive.write(self.weights, _WEIGHTS)
        return path


def entries(entry: Entry) -> Iterator[Entry]:
    """`entry`, then every layer within it in order, at any depth."""
    yield entry
    if entry["class_name"] in MODELS:
        for inner in entry["config"]["layers"]:
            yield from entries(inner)


def is_link(value: Any) -> bool:
    """Whether `value` names a tensor, as `[layer, call, output, ...]`."""
    return isinstance(value, list) and [type(item) for item in value[:2]] == [str, int]


def links(value: Any) -> Iterator[list[Any]]:
    if is_link(value):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from links(item)


def layer_name(entry: Entry) -> Any:
    settings = entry["config"]
    return settings.get("name", entry.get("name")) if isinstance(settings, dict) else settings


def describe(entry: Entry) -> str:
    return f"layer {layer_name(entry)!r} ({entry['class_name'].rpartition('>')[2]})"


def unpack(path: Path, scratch: Path) -> Unpacked:
    """Read `path`. The weights go into `scratch`, under a name that tells Keras their kind."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in ("config.json", "metadata.json", _WEIGHTS):
                limit = limits.MODEL_BYTES if name == _WEIGHTS else limits.TOML_BYTES
                size = archive.getinfo(name).file_size
                limits.check(size, limit, what=f"the unpacked size in bytes of {name}")
            config = archive.read("config.json")
            version = json.loads(archive.read("metadata.json"))["keras_version"]
            weights = Path(archive.extract(_WEIGHTS, scratch))
    elif h5py.is_hdf5(path):
        weights = Path(shutil.copyfile(path, scratch / "model.h5"))
        with h5py.File(weights, locking=False) as file:
            config, version = file.attrs.get("model_config"), file.attrs.get("keras_version", "3")
        if config is None:
            raise TwnccError("it holds no model; save one with model.save(), not save_weights()")
    else:
        raise ValueError("it is neither a whole zip archive nor HDF5, so it may be cut short")
    _check_weights(weights)
    version = version.decode() if isinstance(version, bytes) else version
    return Unpacked(json.loads(config), int(version.partition(".")[0]), weights)


def _check_weights(path: Path) -> None:
    """HDF5 can point at other files, and declare far more than it stores."""
    with h5py.File(path, locking=False) as file:
        names: list[str] = []
        file.visit_links(names.append)
        total = 0
        for name in names:
            if not isinstance(file.get(name, getlink=True), h5py.HardLink):
                raise TwnccError(f"{name!r} is a link, which is never followed")
            if isinstance(array := file[name], h5py.Dataset):
                if array.external or array.is_virtual:
                    raise TwnccError(f"{name!r} is stored in another file, which is never read")
                total += array.nbytes
        limits.check(total, limits.MODEL_BYTES, what="the unpacked size in bytes of the weights")
