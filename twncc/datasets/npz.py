"""Data in an .npz file: `x` and `y`, or the same with `_train` and `_test`."""

from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

from twncc.datasets.checks import check_frame_shape, checked_split
from twncc.datasets.several import frame_keys, joined
from twncc.datasets.split import DataSplit, Parts, check_fit
from twncc.errors import TwnccError
from twncc.io.arrays import npz_names, read_npz
from twncc.progress import log


def npz_parts(path: Path, *, fits: tuple[int, ...] | None = None) -> Parts:
    """The splits in a file. Frames of another size than `fits` has are never unpacked."""
    stored = npz_names(path)
    # scikit-learn's habit is X and y.
    names = {name.lower(): name for name in sorted(stored)}

    def split(suffix: str) -> DataSplit:
        frames, y = [names[key] for key in frame_keys(names, suffix)], names.get(f"y{suffix}")
        sources = {x: f"{path} ({x})" if suffix or frames[1:] else str(path) for x in frames}

        def check(name: str, shape: tuple[int, ...]) -> None:
            if name in sources:
                check_frame_shape(shape, source=sources[name])
                if fits is not None and not frames[1:] and prod(shape[1:]) != prod(fits):
                    check_fit(shape, fits, source=sources[name])

        arrays = read_npz(path, frames if y is None else [*frames, y], check=check)
        labels = None if y is None else arrays[y]
        whole = joined([checked_split(arrays[x], labels, source=sources[x]) for x in frames])
        return replace(whole, source=f"{path} (x*{suffix})") if frames[1:] else whole

    found = [suffix for suffix in ("", "_train", "_test") if frame_keys(names, suffix)]
    if not found or ("" in found and len(found) > 1):
        raise TwnccError(
            f"{path} holds {', '.join(map(repr, stored[:8])) or 'no arrays'}; it needs either x "
            "and optionally y, or x_train, y_train, x_test and y_test. Several inputs are x0, x1..."
        )
    known = {key for suffix in found for key in (*frame_keys(names, suffix), f"y{suffix}")}
    if unused := [name for name in stored if name.lower() not in known]:
        log.info(f"{path}: skipped the arrays {', '.join(map(repr, unused[:8]))}")
    return {suffix.lstrip("_") or "all": partial(split, suffix) for suffix in found}
