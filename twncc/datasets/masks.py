"""Labels for each pixel: the targets of a regression, or the classes of a segmentation."""

from dataclasses import replace

import numpy as np

from twncc.datasets.checks import is_class_number, is_one_hot
from twncc.datasets.labels import are_numbers, named_classes, number_names
from twncc.datasets.spec import DataSpec
from twncc.datasets.split import Dataset, DataSplit
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.progress import log

_MOST_GUESSED_CLASSES = 32
_BYTE_MASK = (0, 255)


def by_pixel(
    split: DataSplit, spec: DataSpec, *, shape: tuple[int, ...] | None, images: bool, learning: bool
) -> DataSplit:
    """`split` with its targets' channels last, and marked as `masks` if they are classes.

    `shape` is that of a network's input. `images` says that frames of two axes are images.
    """
    source, frame = split.source, split.x.shape[1:]
    if split.targets is None or not (images or 3 in (len(frame), len(shape or ()))):
        return split
    targets = _channels_last(split.targets, frame, shape)
    split = replace(split, targets=targets)
    if targets.ndim < 4 or spec.regression:
        return split
    if (count := targets.shape[-1]) > 1:
        if is_one_hot(targets.reshape(-1, count)).all():
            return replace(split, targets=targets.argmax(axis=-1, keepdims=True) * 1.0, masks=True)
        if learning and spec.regression is False:
            raise TwnccError(
                f"{source}: each pixel has {count} labels; "
                "a class for each pixel is one number, or a one-hot row"
            )
        return split
    values = np.unique(targets)
    numbered = np.array_equal(values, range(len(values)))
    if spec.regression is None and not spec.classes:
        if not learning:
            if np.array_equal(values, _BYTE_MASK):
                return replace(split, targets=np.sign(targets), masks=True)
            # A test split need not show every class.
            few = np.isin(values, range(_MOST_GUESSED_CLASSES)).all()
            return replace(split, masks=bool(few))
        if len(values) != 2 and not (numbered and len(values) <= _MOST_GUESSED_CLASSES):
            other = "; --classification reads them as classes" * bool(len(values) < 256)
            log.info(f"{source}: the labels are read as a target for each pixel{other}")
            return split
        log.info(
            f"{source}: the labels are read as one of {len(values)} classes for each pixel; "
            "--regression reads them as quantities"
        )
    if not (are_numbers(spec.classes) or (learning and not numbered)):
        return replace(split, masks=bool(is_class_number(values).all()), classes=spec.classes)
    # Such as 0 and 255, as image files hold a mask.
    numbers, classes = named_classes(
        number_names(values), spec.classes, place=lambda _: f"{source}: a label", source=source
    )
    targets = numbers.astype(np.float64)[np.searchsorted(values, targets)]
    return replace(split, targets=targets, masks=True, classes=classes)


def for_output(dataset: Dataset, shape: tuple[int, ...]) -> Dataset:
    """`dataset` with its targets' channels last, if they are first beside an output of `shape`."""

    def moved(split: DataSplit) -> DataSplit:
        if (
            split.targets is None
            or not split.targets.shape[1:] == (shape[-1], *shape[:-1]) != shape
        ):
            return split
        return replace(split, targets=np.moveaxis(split.targets, 1, -1))

    return replace(dataset, train=dataset.train and moved(dataset.train), test=moved(dataset.test))


def _channels_last(targets: Reals, frame: tuple[int, ...], shape: tuple[int, ...] | None) -> Reals:
    """Targets may leave a single channel off, and have their channels first if the frames do."""
    first = len(frame) == 3 and (
        frame == (shape[-1], *shape[:-1]) != shape if shape else frame[0] == 1 and frame[2] > 4
    )
    sizes = frame[1:] if first else frame[:2]

    def spans(axes: tuple[int, ...]) -> bool:
        """Whether these are the frame's rows and columns, or one multiple of both."""
        return len(sizes) == 2 and axes[0] * sizes[1] == axes[1] * sizes[0]

    if targets.ndim == 3 and spans(targets.shape[1:]):
        return targets[..., np.newaxis]
    if first and targets.ndim == 4 and spans(targets.shape[2:]):
        return np.moveaxis(targets, 1, -1)
    return targets
