"""How well a model's classes agree with a set's labels."""

import numpy as np

from twncc.datasets.split import Array
from twncc.fixed import Ints


def classes_of(outputs: Array) -> Ints:
    """The place of each frame's first largest output."""
    classes: Ints = outputs.reshape(len(outputs), -1).argmax(axis=1)
    return classes


def labels_within(labels: Ints | None, *, outputs: int) -> Ints | None:
    """`labels`, unless one names a class that a model with so many outputs cannot give."""
    return None if labels is None or labels.max() >= outputs else labels


def share_right(classes: Ints, labels: Ints | None) -> float | None:
    return None if labels is None else float(np.mean(classes == labels))
