"""How well a network's outputs agree with a set's labels or targets."""

from dataclasses import dataclass, replace
from math import prod
from statistics import fmean

import numpy as np

from twncc.datasets.split import DataSplit
from twncc.fixed import Ints, Reals

_CONFUSION_CLASSES = 1024


@dataclass(frozen=True)
class ClassScore:
    """`frames` have this label and `answers` are given it; `right` are both."""

    name: str
    frames: int
    answers: int
    right: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class TargetScore:
    """In the target's units. `baseline_rmse` is the error of always answering its mean.

    `input_rmse` is that of doing nothing, where each of the input's values has a target.
    """

    name: str
    rmse: float
    baseline_rmse: float
    input_rmse: float | None = None


@dataclass(frozen=True)
class Scores:
    """A classifier has the first three and a regression the others. Without labels, all are empty.

    `confusion[i][j]` counts the frames of class `i` that are answered as `j`, for up to 1,024
    classes. The three RMSEs are over all targets. With a class for each position, the counts are
    of positions, and `mean_iou` is the mean of each class's intersection over union.
    """

    accuracy: float | None = None
    classes: tuple[ClassScore, ...] = ()
    confusion: tuple[tuple[int, ...], ...] = ()
    rmse: float | None = None
    baseline_rmse: float | None = None
    targets: tuple[TargetScore, ...] = ()
    input_rmse: float | None = None
    mean_iou: float | None = None


def class_scores(answers: Ints, labels: Ints, *, count: int, names: tuple[str, ...]) -> Scores:
    hits = answers == labels
    tallies = (
        np.bincount(numbers, minlength=count).tolist()
        for numbers in (labels, answers, labels[hits])
    )
    classes = tuple(
        ClassScore(
            names[n] if n < len(names) else str(n),
            frames,
            given,
            right,
            right / frames if frames else None,
            right / given if given else None,
        )
        for n, (frames, given, right) in enumerate(zip(*tallies, strict=True))
        if frames or count <= _CONFUSION_CLASSES
    )
    if count > _CONFUSION_CLASSES:
        return Scores(float(hits.mean()), classes)
    cells = np.bincount(labels * count + answers, minlength=count**2).reshape(count, count)
    return Scores(float(hits.mean()), classes, tuple(map(tuple, cells.tolist())))


def position_scores(answers: Ints, labels: Ints, *, count: int, names: tuple[str, ...]) -> Scores:
    """A class that is neither a label nor an answer does not count towards `mean_iou`."""
    scores = class_scores(answers, labels, count=count, names=names)
    unions = [(own.right, own.frames + own.answers - own.right) for own in scores.classes]
    return replace(scores, mean_iou=fmean(right / union for right, union in unions if union))


def regression_scores(answers: Reals, split: DataSplit) -> Scores:
    """Of `answers`, one for each of the targets of `split`."""
    assert split.targets is not None
    is_filter = split.per_position and prod(split.x.shape) == split.targets.size
    answers, targets = split.scored_rows(answers), split.scored_rows(split.targets)
    inputs = split.scored_rows(split.x[:]) if is_filter else None
    return target_scores(answers, targets, names=split.target_names, inputs=inputs)


def target_scores(
    answers: Reals, targets: Reals, *, names: tuple[str, ...], inputs: Reals | None = None
) -> Scores:
    """The arrays have a column for each target."""
    guesses = [answers, targets.mean(axis=0)] + ([] if inputs is None else [inputs])
    squares = np.array([np.mean((guess - targets) ** 2, axis=0) for guess in guesses])
    by_target = tuple(
        TargetScore(names[n] if len(names) == targets.shape[1] else str(n), *errors)
        for n, errors in enumerate(np.sqrt(squares).T.tolist())
    )
    rmse, baseline, *others = np.sqrt(squares.mean(axis=1)).tolist()
    unchanged = others[0] if others else None
    return Scores(rmse=rmse, baseline_rmse=baseline, targets=by_target, input_rmse=unchanged)
