"""Labels for each pixel: the targets of a regression, or the classes of a segmentation."""

from dataclasses import replace

import numpy as np

from twncc.datasets.checks import is_class_number, is_one_hot
from twncc.datasets.labels import are_numbers, named_classes, number_names
from twncc.datasets.spec import DataSpec
from twncc.datasets.split import DataSplit
from twncc.errors import TwnccError
from twncc.progress import log

_MOST_GUESSED_CLASSES = 32


def by_pixel(split: DataSplit, spec: DataSpec, *, images: bool, learning: bool) -> DataSplit:
    """`split`, marked as `masks` if its targets are classes. `images` says that its frames are."""
    targets, source = split.targets, split.source
    if targets is None or not (images or len(split.x.shape) == 4):
        return split
    if targets.ndim == 3 and _spans(targets.shape[1:], split.x.shape[1:]):
        split = replace(split, targets=(targets := targets[..., np.newaxis]))
    if targets.ndim < 4 or spec.regression or (spec.regression is None and not learning):
        return split
    if targets.shape[-1] > 1 and is_one_hot(targets.reshape(-1, targets.shape[-1])).all():
        return replace(split, targets=targets.argmax(axis=-1, keepdims=True) * 1.0, masks=True)
    if targets.shape[-1] > 1:
        if learning and spec.regression is False:
            raise TwnccError(
                f"{source}: each pixel has {targets.shape[-1]} labels; "
                "a class for each pixel is one number, or a one-hot row"
            )
        return split
    values = np.unique(targets)
    numbered = np.array_equal(values, range(len(values)))
    if spec.regression is None:
        if not (numbered and len(values) <= _MOST_GUESSED_CLASSES):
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


def _spans(labels: tuple[int, ...], frame: tuple[int, ...]) -> bool:
    """Whether `labels` are the frame's rows and columns, or one multiple of both."""
    return len(frame) > 1 and labels[0] * frame[1] == labels[1] * frame[0]
