"""Data for several inputs: the arrays `x0`, `x1` and so on, as one bundle of frames."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count, takewhile
from math import prod

import numpy as np

from twncc.datasets.bundle import Shape, bundle_shape, bundled, slices
from twncc.datasets.split import Array, DataSplit, StoredFrames, check_fit
from twncc.errors import TwnccError
from twncc.fixed import Ints


def frame_keys(keys: Collection[str], suffix: str) -> list[str]:
    """Those of `keys` that hold the frames of the split whose names end in `suffix`."""
    numbered = list(takewhile(keys.__contains__, (f"x{n}{suffix}" for n in count())))
    return [f"x{suffix}"] if f"x{suffix}" in keys else numbered


def joined(splits: Sequence[DataSplit]) -> DataSplit:
    """Arrays in memory, one for each input, with the first one's labels."""
    first, *others = splits
    if len({len(split) for split in splits}) > 1:
        counts = " and ".join(f"{split.source} has {len(split):,}" for split in splits)
        raise TwnccError(f"each input needs as many frames as the others; {counts}")
    if not others:
        return first
    shapes = tuple(split.x.shape[1:] for split in splits)
    return replace(first, x=bundled([split.x[:] for split in splits]), input_shapes=shapes)


def by_input(split: DataSplit, shapes: Sequence[Shape]) -> list[DataSplit]:
    """Each input's frames, as they are stored. Flat rows are cut into the inputs' `shapes`."""
    stored, sizes = split.input_shapes, sum(map(prod, shapes))
    if len(shapes) == 1 and not stored:
        return [split]
    if len(stored or shapes) != len(shapes) or not (stored or split.x.shape[1:] == (sizes,)):
        takes = " and ".join(f"x{n} of shape {list(shape)}" for n, shape in enumerate(shapes))
        raise TwnccError(
            f"{split.source} has frames for {len(stored) or 1} input(s), and the network takes "
            f"{takes if shapes[1:] else 'only x'}"
        )
    stored, rows = stored or tuple(shapes), np.arange(len(split))

    def part(number: int, place: slice) -> DataSplit:
        x = StoredFrames(lambda rows: split.x[rows][:, place], rows, stored[number])
        return replace(split, x=x, input_shapes=(), source=f"{split.source}, x{number}")

    return [part(*along) for along in enumerate(slices([prod(shape) for shape in stored]))]


def with_frames(split: DataSplit, parts: Sequence[DataSplit], shapes: Sequence[Shape]) -> DataSplit:
    """The inverse of `by_input`, for `parts` that have been brought to the inputs' `shapes`."""
    if len(parts) == 1:
        return parts[0]
    for part, shape in zip(parts, shapes, strict=True):
        check_fit(part.x.shape, shape, source=part.source)

    def read(rows: Ints) -> Array:
        return bundled([part.x[rows] for part in parts])

    x = StoredFrames(read, np.arange(len(split)), bundle_shape(shapes))
    return replace(split, x=x, input_shapes=tuple(shapes))
