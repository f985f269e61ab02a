"""The files of a network that is already in a folder, and whether twncc wrote them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from twncc.errors import TwnccError
from twncc.io.toml_file import read_toml
from twncc.ir.ops import kinds
from twncc.ir.schema import FILE_NAME


def number_files(folder: Path) -> list[str]:
    """The files that the folder's network.toml names and that exist; none if it is unreadable."""
    try:
        layers = read_toml(folder / FILE_NAME).get("layer")
    except TwnccError:
        return []
    tables = (
        (layer for layer in layers if isinstance(layer, dict)) if isinstance(layers, list) else ()
    )
    keys = sorted({kind.file_key for kind in kinds().values() if kind.file_key})
    names = (table.get(key) for table in tables for key in keys)
    return [name for name in names if isinstance(name, str) and (folder / name).is_file()]


def checksum(folder: Path, names: Iterable[str]) -> str:
    total = hashlib.sha256()
    for name in names:
        with (folder / name).open("rb") as file:
            total.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:16]


def stamp(folder: Path, names: Iterable[str]) -> str:
    """The comment in network.toml by which twncc knows the files `names` as its own."""
    return f"# Checksum of the CSV files as twncc wrote them: {checksum(folder, names)}"


def are_ours(folder: Path, names: Iterable[str]) -> bool:
    """Whether the network's `number_files` are all as twncc wrote them."""
    return stamp(folder, names).encode() in (folder / FILE_NAME).read_bytes()
