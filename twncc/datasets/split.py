"""Frames and their labels, and how they are fitted to a network's input."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twncc.datasets.spec import DataSpec
from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.progress import log

Array = NDArray[Any]

_FINGERPRINT_FRAMES = 64
DIGEST_LENGTH = 16
# A fingerprint is a digest and then these marks, where gaps in time or repeated frames changed
# what is held out. A stored network that lacks the mark was trained on other frames of that set.
GAPS_MARK, REPEATS_MARK = "g", "r"


@dataclass(frozen=True, eq=False)
class StoredFrames:
    """Frames that are read or cut only when a number, a slice or indices pick them."""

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
class DataSplit:
    """Frames `x`, with values as they are stored, each with a class `y` or its `targets`."""

    x: Array | StoredFrames
    y: Ints | None
    source: str = "the data"
    targets: Reals | None = None
    """Of shape `(frames, targets)`, or `(frames, *positions, targets)`."""
    classes: tuple[str, ...] = ()
    """The name of each class number, if they have names."""
    target_names: tuple[str, ...] = ()
    groups: Ints | None = None
    starts: Ints | None = None
    """The first row of each frame, where they are windows of one recording."""
    origins: Ints | None = None
    """For each such window, where the recording first holds its values: see `window_origins`."""
    runs: Ints | None = None
    """Where each frame is one sample of a recording: the number of its run between gaps."""
    sample_rate: int | None = None
    scored: tuple[int, int | None] = (0, None)
    """The positions along a frame whose targets count, as the ends of a slice."""
    stored_labels: Array | None = None
    """A row per frame, from a reader that leaves their meaning to `load_dataset`."""
    masks: bool = False
    """Whether `targets` are no quantities, but a class number for each pixel."""
    input_shapes: tuple[tuple[int, ...], ...] = ()
    """Where `x` bundles the frames of several inputs, the shape of each one's."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def labels(self) -> Array | None:
        """What a network should learn: `y` or `targets`."""
        return self.targets if self.y is None else self.y

    @property
    def is_regression(self) -> bool:
        return self.targets is not None and not self.masks

    @property
    def class_numbers(self) -> Ints | None:
        """Of each frame, or of each pixel of each."""
        if self.targets is not None and self.masks:
            return self.targets.astype(np.int64).ravel()
        return self.y

    @property
    def per_position(self) -> bool:
        return self.targets is not None and self.targets.ndim > 2

    @property
    def per_sample(self) -> bool:
        return self.targets is not None and self.targets.ndim == 3

    def scored_rows(self, values: Array) -> Array:
        """`values`, one for each of `targets`, as a row for each frame or scored position."""
        assert self.targets is not None
        shaped = values.reshape(self.targets.shape)
        return shaped[:, slice(*self.scored)].reshape(-1, self.targets.shape[-1])

    def take(self, indices: Ints) -> "DataSplit":
        """The frames at `indices`. Those on disk stay there."""
        x = self.x
        names = ("y", "targets", "groups", "starts", "origins", "runs")
        columns = {name: getattr(self, name) for name in names}
        return replace(
            self,
            x=replace(x, rows=x.rows[indices]) if isinstance(x, StoredFrames) else x[indices],
            **{name: cells[indices] for name, cells in columns.items() if cells is not None},
        )


Parts = dict[str, Callable[[], DataSplit]]
"""What a source offers, as "train", "test" or an undivided "all". Each is read when called."""


@dataclass(frozen=True, eq=False)
class Dataset:
    train: DataSplit | None
    test: DataSplit
    synthetic: bool = False
    spec: DataSpec = field(default_factory=DataSpec)
    """How it was read, which a network that is trained on it should keep."""
    seen: bool = False
    """Whether `test` includes frames that the network was trained on."""
    held_out: Ints | None = None
    """If so, the frames of `test` that it was not trained on, where those can be told."""

    def without_repeats(self) -> "Dataset":
        """With no labelled test frame that is a training frame too."""
        test, held = self.test, self.held_out
        if held is None:
            return self
        log.info(
            f"{test.source}: {len(test) - len(held):,} of the {len(test):,} test frames repeat or "
            "overlap training frames, so they are not scored"
        )
        test = test.take(held) if len(held) else replace(test, y=None, targets=None)
        return replace(self, test=test, seen=False, held_out=None)

    def scored_on(self, chosen: Ints) -> "Dataset":
        """With only the `chosen` test frames, in order. Warns if any is a training frame."""
        test = self.test.take(chosen) if len(chosen) < len(self.test) else self.test
        held = None if self.held_out is None else np.flatnonzero(np.isin(chosen, self.held_out))
        if seen := self.seen and (held is None or len(held) < len(test)):
            log.warning(
                f"{test.source} includes frames that this network was trained on, so it scores "
                "better here than on new data"
            )
        return replace(self, test=test, seen=seen, held_out=held)


def sampled_digest(split: DataSplit) -> str:
    """Tells one set from another by some of its frames, whatever the type of their values."""
    chosen = np.unique(np.linspace(0, len(split) - 1, _FINGERPRINT_FRAMES).astype(np.int64))
    digest = hashlib.sha256(str(len(split)).encode())
    with np.errstate(over="ignore"):
        for frame in chosen:
            digest.update(np.asarray(split.x[frame], "<f4").tobytes())
        if split.labels is not None:
            digest.update(split.labels[chosen].astype("<f4").tobytes())
    return digest.hexdigest()[:DIGEST_LENGTH]


def frames_for(
    split: DataSplit, shape: tuple[int, ...], select: slice | Ints = slice(None)
) -> Array:
    """The frames that `select` picks, as an array of shape `(frames, *shape)`."""
    check_fit(split.x.shape, shape, source=split.source)
    return split.x[select].reshape(-1, *shape)


def check_fit(frames: tuple[int, ...], shape: tuple[int, ...], *, source: str) -> None:
    """Refuse an array of shape `frames` for an input of `shape`.

    Axes of one may be left off or added, a flat input takes frames of any shape with its size,
    and flat frames fit an input with one channel. Nothing is ever transposed.
    """
    stored = frames[1:]
    found, wanted = ([size for size in sizes if size > 1] for sizes in (stored, shape))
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
