"""Frames and their labels, and how a set is divided and fitted to a network's input."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twncc.errors import TwnccError
from twncc.fixed import Ints

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class StoredFrames:
    """Frames that stay on disk. A number, a slice or an array of indices reads them."""

    read: Callable[[Ints], Array]
    rows: Ints
    frame_shape: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.frame_shape)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int | slice | Ints) -> Array:
        rows = self.rows[index]
        return self.read(np.ravel(rows)).reshape(*np.shape(rows), *self.frame_shape)


@dataclass(frozen=True, eq=False)
class Split:
    """Frames `x`, with values as they are stored, and a class number `y` for each if known."""

    x: Array | StoredFrames
    y: Ints | None
    source: str = "the data"

    def __len__(self) -> int:
        return len(self.x)

    def take(self, indices: Ints) -> "Split":
        """The frames at `indices`. Those on disk stay there."""
        x = self.x
        return Split(
            StoredFrames(x.read, x.rows[indices], x.frame_shape)
            if isinstance(x, StoredFrames)
            else x[indices],
            None if self.y is None else self.y[indices],
            self.source,
        )


Parts = dict[str, Callable[[], Split]]
"""What a source offers, as "train", "test" or an undivided "all". Each is read when called."""


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Split | None
    test: Split
    synthetic: bool = False


def hold_out(split: Split, *, fraction: float = 0.2) -> tuple[Split, Split]:
    """The frames kept and the frames held out, with `fraction` of each class held out.

    Both are shuffled with their classes interleaved, so any first few frames are a fair sample.
    """
    # The legacy generator's stream is frozen, so a split survives an upgrade of NumPy.
    order = np.random.RandomState(0).permutation(len(split))
    labels = np.zeros(len(split), np.int64) if split.y is None else split.y[order]
    by_class = np.argsort(labels, kind="stable")
    order, labels = order[by_class], labels[by_class]
    counts = np.bincount(labels)
    rank = np.arange(len(split)) - (np.cumsum(counts) - counts)[labels]
    order = order[np.argsort((rank + 0.5) / counts[labels], kind="stable")]
    held = max(round(len(split) * fraction), 1)
    if held >= len(split):
        raise TwnccError(f"{split.source}: too few frames ({len(split)}) to hold some out")
    return split.take(order[held:]), split.take(order[:held])


def frames_for(split: Split, shape: tuple[int, ...], select: slice | Ints = slice(None)) -> Array:
    """The frames that `select` picks, as an array of shape `(frames, *shape)`."""
    check_fit(split.x.shape, shape, source=split.source)
    return split.x[select].reshape(-1, *shape)


def check_fit(frames: tuple[int, ...], shape: tuple[int, ...], *, source: str) -> None:
    """Refuse an array of shape `frames` for an input of `shape`.

    Axes of one may be left off or added, a flat input takes frames of any shape with its size,
    and flat frames fit an input with one channel. Nothing is ever transposed.
    """
    stored = frames[1:]
    found, wanted = ([size for size in each if size > 1] for each in (stored, shape))
    flat = len(shape) == 1 or (len(found) == 1 and shape[-1] == 1)
    if found == wanted or (flat and prod(stored) == prod(shape)):
        return
    hint = ""
    if found[1:] + found[:1] == wanted:
        hint = "; their channels come first, so move them last: numpy.moveaxis(x, 1, -1)"
    elif [size for size in frames if size > 1] == wanted:
        hint = "; a single frame needs a first axis of 1: x[None]"
    raise TwnccError(
        f"{source}: frames have shape {list(stored)}, and the network takes {list(shape)}{hint}"
    )
