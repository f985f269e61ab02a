"""Whether the file that a design was made from still holds what was compiled."""

import os
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import numpy as np

from twncc.emit.manifest import CoreManifest, Manifest
from twncc.errors import CheckFailed, TwnccError
from twncc.io.matrix_file import read_matrix
from twncc.ir.graph import Input, Network
from twncc.ir.layer import Layer
from twncc.ir.load import load_network
from twncc.ir.saved import are_ours, number_files


def refuse_stale(folder: Path, manifest: Manifest) -> None:
    """A design whose source is unknown or gone stands alone, and is never stale."""
    if manifest.source is None:
        return
    source = Path(os.path.normpath(folder.resolve() / manifest.source))
    if not os.path.isfile(source):  # noqa: PTH113, since `is_file` raises where it may not look.
        return
    if isinstance(manifest, CoreManifest):
        current = _holds_matrix(source, folder / manifest.matrix, bits=manifest.weight_bits)
    else:
        copy = folder / manifest.network
        # If the copy is what was edited, the simulation says better where it differs.
        edited = not are_ours(copy.parent, number_files(copy.parent))
        current = edited or holds_network(source, load_network(copy))
    if not current:
        raise CheckFailed(
            f"the design in {folder} is stale: {source} has changed since it was generated; "
            "run `twncc gen` again"
        )


def holds_network(path: Path, network: Network) -> bool:
    with suppress(TwnccError):
        other = load_network(path)
        # `gen --argmax` adds layers.
        other = other.with_argmax() if len(other.layers) < len(network.layers) else other
        ours: tuple[Input | Layer, ...] = (*network.inputs, *network.layers)
        theirs = (*other.inputs, *other.layers)
        return (
            network.data.classes == other.data.classes
            and network.sources == other.sources
            and network.output_sources == other.output_sources
            and list(map(type, ours)) == list(map(type, theirs))
            and all(
                np.array_equal(getattr(a, field.name), getattr(b, field.name))
                for a, b in zip(ours, theirs, strict=True)
                for field in fields(a)
                if field.name not in ("source", "inputs")
            )
        )
    return False


def _holds_matrix(path: Path, copy: Path, *, bits: int | None) -> bool:
    compiled = read_matrix(copy, bits=bits, header=False)
    # The manifest does not say whether `gen` was told of a header.
    for header in (None, True, False):
        with suppress(TwnccError):
            if np.array_equal(read_matrix(path, bits=bits, header=header), compiled):
                return True
    return False
