"""Labels as users store them, turned into class numbers or the targets of a regression."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from twncc import limits
from twncc.datasets.checks import class_numbers, is_class_number, is_one_hot
from twncc.datasets.spec import DataSpec
from twncc.datasets.split import Array, DataSplit
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.progress import log

_FEW_CLASSES = 20
_FEW_FRAMES = 5
_LISTED = 12
_FEWEST_SAMPLES = 16


def with_labels(
    split: DataSplit, spec: DataSpec, *, outputs: int | None, learning: bool
) -> DataSplit:
    """`split` with its stored labels as `y` or `targets`, and its classes numbered as in `spec`.

    `outputs` counts those of the network that will run. With `learning`, one is to be trained.
    """
    source, labels = split.source, split.stored_labels
    if labels is None and split.y is not None:
        if split.classes and spec.classes not in ((), split.classes):
            labels = np.array(split.classes)[split.y, np.newaxis]
        elif spec.regression or (are_numbers(spec.classes) and not split.classes):
            labels = split.y[:, np.newaxis]
    if labels is None:
        return split
    split = replace(split, y=None, stored_labels=None)

    def place(frame: int) -> str:
        return f"{source}: the label of frame {frame}"

    if labels.dtype.kind in "US":
        if spec.regression or labels[0].size > 1:
            raise TwnccError(f"{source}: the labels are text, which can only name one class each")
        names = (
            labels[:, 0]
            if labels.dtype.kind == "U"
            else np.char.decode(labels[:, 0], "utf-8", "replace")
        )
    elif (labels := _by_position(labels, split, spec)).ndim > 2 or is_regression(
        labels, spec, outputs=outputs, learning=learning, source=source
    ):
        targets = labels.astype(np.float64)
        for frame, *cell in np.argwhere(~np.isfinite(targets))[:1].tolist():
            value = labels[frame].squeeze() if labels.ndim == 2 else labels[frame, *cell]
            raise TwnccError(f"{place(frame)} is {value}; it must be finite")
        return replace(split, targets=targets)
    elif labels.shape[1] == 1 and (
        are_numbers(spec.classes) or (learning and _are_names(labels, spec))
    ):
        names = number_names(labels[:, 0])
    else:
        return replace(
            split, y=class_numbers(labels, len(split), source=source), classes=spec.classes
        )
    y, classes = named_classes(names, spec.classes, place=place, source=source)
    return replace(split, y=y, classes=classes)


def _by_position(labels: Array, split: DataSplit, spec: DataSpec) -> Array:
    """`labels` with the single channel that was left off, if they are a target for each sample."""
    if labels.ndim > 2 or labels.shape[1:] != split.x.shape[1:2]:
        return labels
    if spec.per_sample is None:
        is_signal = len(split.x.shape) > 2 and labels.shape[1] >= _FEWEST_SAMPLES
        return labels[..., np.newaxis] if is_signal and not is_one_hot(labels).all() else labels
    return labels[..., np.newaxis] if spec.per_sample else labels


def is_regression(
    labels: Array, spec: DataSpec, *, outputs: int | None, learning: bool, source: str
) -> bool:
    """Whether numeric `labels`, a row per frame, are quantities and not classes."""
    if spec.regression is not None or spec.classes:
        return bool(spec.regression)
    reason = regression_reason(labels, counted=learning)
    if not learning:
        return bool(reason) or (outputs == 1 and not np.isin(_values(labels), (0, 1)).all())
    if reason:
        other = "; --classification reads them as classes" * (labels.shape[1] == 1)
        log.info(
            f"{source}: the labels are read as the targets of a regression, since {reason}{other}"
        )
    return bool(reason)


def regression_reason(labels: Array, *, counted: bool = True) -> str | None:
    """Why `labels` look like quantities. With `counted`, many whole numbers do too."""
    values = _values(labels)
    if np.isin(values, (0, 1)).all():
        return None
    if labels.shape[1] > 1:
        return f"there are {labels.shape[1]} for each frame"
    if (values != np.rint(values)).any():
        return "they are not whole numbers"
    sparse = len(labels) < _FEW_FRAMES * len(values) or values[-1] > 1.1 * len(values)
    if counted and len(values) > _FEW_CLASSES and (sparse or values[0] < 0):
        return f"they take {len(values):,} values from {values[0]:g} to {values[-1]:g}"
    return None


def _values(labels: Array) -> Array:
    return np.unique(labels[np.isfinite(labels)].astype(np.float64))


def check_class_count(split: DataSplit) -> None:
    """Quantities with a unit, such as $12, are text, and would each be trained as a class."""
    if len(split.classes) > max(_FEW_CLASSES, len(split) / 2):
        raise TwnccError(
            f"{split.source}: {len(split):,} frames have {len(split.classes):,} different labels, "
            f"such as {split.classes[0][:30]!r}; write quantities as plain numbers, or pass "
            "--classification if these are classes"
        )


def _are_names(labels: Array, spec: DataSpec) -> bool:
    """Whether numbers such as -1 and 1 name classes. The user must say so: -1 may mean no label."""
    values = labels.astype(np.float64)
    said = spec.regression is False
    return bool(said and np.isfinite(values).all() and not is_class_number(values).all())


def number_names(labels: Array) -> Array:
    """Numbers as the names of classes, alike whether they were stored as 1 or as 1.0."""
    values, index = np.unique(labels.astype(np.float64), return_inverse=True)
    names: Array = np.array([repr(value + 0.0).removesuffix(".0") for value in values.tolist()])[
        index
    ]
    return names


def are_numbers(names: tuple[str, ...]) -> bool:
    try:
        return bool([float(name) for name in names])
    except ValueError:
        return False


def named_classes(
    names: Array, known: tuple[str, ...], *, place: Callable[[int], str], source: str
) -> tuple[Ints, tuple[str, ...]]:
    """The class number of each name, and the classes: `known`, or else all in sorted order."""
    unique, index = np.unique(names, return_inverse=True)
    # macOS spells the accents in a folder's name in another way than most editors do.
    found = tuple(unicodedata.normalize("NFC", name) for name in unique.tolist())
    if "" in found:
        raise TwnccError(f"{place(int(np.argmax(names == '')))} is empty; it must name a class")
    classes = known or tuple(sorted(set(found), key=float if are_numbers(found) else None))
    if not known:
        limits.check(len(classes), limits.CLASSES, what=f"{source}: the number of classes")
        log.info(f"{source}: the classes are {numbered(enumerate(classes))}")
    numbers = {unicodedata.normalize("NFC", name): number for number, name in enumerate(classes)}
    y = np.array([numbers.get(name, -1) for name in found], np.int64)[index]
    for frame in np.flatnonzero(y < 0)[:1]:
        raise TwnccError(
            f"{place(frame)} is {str(names[frame])[:40]!r}, an unknown class; "
            f"the classes are {numbered(enumerate(classes))}"
        )
    return y, classes


def check_spellings(split: DataSplit) -> None:
    """Two spellings of one label would be two classes, and shift the numbers of the others."""
    spellings: dict[str, str] = {}
    for name in split.classes:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(" .")
        if len(plain) > 1 and (first := spellings.setdefault(plain, name)) != name:
            raise TwnccError(
                f"{split.source}: the labels {first!r} and {name!r} differ only in spelling; spell "
                "them alike, or pass --classification if they are two classes"
            )


def numbered(classes: Iterable[tuple[int, str]]) -> str:
    listed = [f"{number} = {name}" for number, name in islice(classes, _LISTED + 1)]
    return ", ".join(listed[:_LISTED]) + ", ..." * (len(listed) > _LISTED)
