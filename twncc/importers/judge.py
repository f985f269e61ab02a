"""Whether a network keeps the answers of its source, from the outputs of both on the same frames.

A judge knows only arrays, so it serves any reader, any way of making a network, and each of
several outputs. `keeps` is the verdict on held-out frames. `risk` guides a search on other frames:
it is smooth, and allows for chance, so that what it passes is likely to pass the verdict.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from twncc.datasets.accuracy import classes_of, labels_within
from twncc.datasets.split import DataSplit
from twncc.fixed import Ints, Reals

ACCURACY_BOUND = 0.01
ERROR_BOUND = 0.05
_RMSE_BOUND = 0.01
_ERROR_AIM = 0.02
_FINEST_AIM = 0.002
_NEW_SPREAD = 1.75
_FLOAT_ERROR = 1e-6
_CLOSEST_FRAMES = 5
_FRAMES_TO_SHOW_A_CLASS = 5
# The rule of three: fewer frames may all keep their class, though over 1% of new ones would not.
_FRAMES_TO_SHOW_THE_BOUND = round(3 / ACCURACY_BOUND)
# A channel that hardly varies is measured against this share of the others' spread.
_LEAST_SPREAD = 0.01


@dataclass(frozen=True, eq=False)
class Judge:
    """`expected` holds the source's outputs, before any softmax, and `answers` its classes.

    `softmax` says that the source ends in one. A single output above `threshold` is class 1.
    Random frames say nothing of classes, so with `random` only the outputs' values count.
    """

    expected: Reals
    answers: Ints
    softmax: bool
    threshold: float
    random: bool
    labels: Ints | None
    targets: Reals | None

    @staticmethod
    def on(
        data: DataSplit,
        expected: Reals,
        *,
        softmax: bool,
        random: bool,
        threshold: float | None = None,
        probabilities: Reals | None = None,
    ) -> "Judge":
        """Labels count only if they suit the outputs. The `probabilities` are the softmax's."""
        threshold = likely_threshold(expected) if threshold is None else threshold
        scores = _score_rows(expected if probabilities is None else probabilities)
        targets = None if data.targets is None else data.targets.reshape(len(data), -1)
        suit = targets is not None and targets.shape[1] == expected[0].size and not data.masks
        return Judge(
            expected,
            classes_of(scores, threshold=threshold),
            softmax,
            threshold,
            random,
            class_labels(data, expected.shape[1:], softmax=softmax),
            targets if suit and not softmax else None,
        )

    @property
    def classifier(self) -> bool:
        return self.softmax or self.labels is not None

    @property
    def has_labels(self) -> bool:
        return self.labels is not None or self.targets is not None

    def classes(self, outputs: Reals) -> Ints:
        """A class for each frame, or for each position of an output that has positions."""
        return classes_of(_score_rows(outputs), threshold=self.threshold)

    def agreement(self, outputs: Reals) -> float:
        return float(np.mean(self.classes(outputs) == self.answers))

    def accuracy(self, classes: Ints) -> float | None:
        return None if self.labels is None else float(np.mean(classes == self.labels))

    def rmse(self, outputs: Reals) -> float | None:
        if self.targets is None:
            return None
        return _rms(outputs.reshape(self.targets.shape) - self.targets)

    def error(self, outputs: Reals) -> float:
        """The rms difference from the source, with each channel in units of its own spread."""
        return _rms((outputs - self.expected) / self._spread)

    def keeps(self, outputs: Reals) -> bool:
        if self._truth is not None:
            lost = np.sum(self.answers == self._truth) - np.sum(
                self.classes(outputs) == self._truth
            )
            return bool(lost < ACCURACY_BOUND * len(self._truth))
        return self._as_near_the_targets(outputs) or self.error(outputs) <= ERROR_BOUND

    def risk(self, outputs: Reals) -> float:
        """The share of its allowance that a network uses. Up to 1 is safe."""
        values = self.error(outputs) / self._error_aim
        if self._truth is None:
            return values
        counts = np.bincount(self.answers, minlength=max(_score_rows(self.expected).shape[1], 2))
        classes = self._class_risk(outputs, self._truth)
        # Few frames cannot vouch for the classes, so the scores themselves must then be kept.
        if counts.min() < _FRAMES_TO_SHOW_A_CLASS or counts.sum() < _FRAMES_TO_SHOW_THE_BOUND:
            return max(classes, values)
        return classes

    @cached_property
    def _truth(self) -> Ints | None:
        """The classes that count as right, or None if the outputs are judged as values."""
        if self.random:
            return None
        # Accuracy protects nothing where the source itself is mostly wrong.
        if (self.accuracy(self.answers) or 0) > 0.6:
            return self.labels
        return self.answers if self.softmax else None

    @cached_property
    def _spread(self) -> Reals:
        spread = self.expected.reshape(-1, self.expected.shape[-1]).std(axis=0)
        usual = max(_rms(spread), _LEAST_SPREAD * _rms(self.expected)) or 1.0
        return np.asarray(np.maximum(spread, _LEAST_SPREAD * usual))

    @cached_property
    def _error_aim(self) -> float:
        if self.targets is None:
            return _ERROR_AIM
        # Independent errors add as squares, so this much raises the RMSE by its bound.
        harmless = self.error(self.targets.reshape(self.expected.shape)) * np.sqrt(2 * _RMSE_BOUND)
        return float(np.clip(harmless, _FINEST_AIM, _ERROR_AIM))

    def _as_near_the_targets(self, outputs: Reals) -> bool:
        ours, theirs = self.rmse(outputs), self.rmse(self.expected)
        if ours is None or theirs is None or self.targets is None:
            return False
        # Targets that the source itself misses, such as bytes for its fractions, excuse nothing.
        return ours <= theirs * (1 + _RMSE_BOUND) and theirs < self.targets.std()

    def _class_risk(self, outputs: Reals, truth: Ints) -> float:
        """Counts of changed answers are noisy, so their chance is also estimated from margins."""
        before, after = self._margins(self.expected, truth), self._margins(outputs, truth)
        if (gain := after @ before / (before @ before or 1.0)) <= 0:
            return 1 / ACCURACY_BOUND
        if (noise := _rms(after / gain - before)) <= _FLOAT_ERROR * _rms(before):
            return 0.0
        counted = (self.answers == truth).astype(float) - (self.classes(outputs) == truth)
        frames, losses, changes = np.bincount(truth), [0.0], [np.abs(counted).mean()]
        # A model keeps its own training frames clear of its boundaries. On new frames, its margins
        # spread wider, and some lie between the closest of these and the boundary.
        middle = np.median(before)
        for margins in (before, middle + _NEW_SPREAD * (before - middle)):
            chances = ndtr(-np.abs(margins) / noise)
            losses.append(np.mean(chances * np.sign(margins)))
            changes.append(chances.mean())
        closest = before[np.argsort(np.abs(before))[:_CLOSEST_FRAMES]]
        chance = min(noise / np.sqrt(2 * np.pi) / (abs(closest[-1]) or 1.0), 0.5)
        losses.append(chance * np.sign(closest).sum() / len(truth))
        changes.append(chance * len(closest) / len(truth))
        standard_error = np.sqrt(max(changes) / len(self.expected))
        # A rare class may be lost at little cost in accuracy, so the classes also count equally.
        # One frame in each is put down to chance.
        lost = np.maximum(np.bincount(truth, counted) - 1, 0)
        by_class = np.mean(lost[frames > 0] / frames[frames > 0])
        return float(max(max(losses) + standard_error, counted.mean(), by_class) / ACCURACY_BOUND)

    def _margins(self, outputs: Reals, truth: Ints) -> Reals:
        """By how much the right class leads the best of the others."""
        rows = _score_rows(outputs)
        if rows.shape[1] == 1:
            return np.asarray((rows[:, 0] - self.threshold) * (2 * truth - 1))
        right = truth[:, None] == np.arange(rows.shape[1])
        return np.asarray(rows[right] - np.where(right, -np.inf, rows).max(axis=1))


def class_labels(data: DataSplit, shape: tuple[int, ...], *, softmax: bool) -> Ints | None:
    """The labels of `data`, if outputs of that `shape` can be scores for them."""
    size = int(np.prod(shape))
    one_position = size == (max(shape) if softmax else shape[-1])
    return labels_within(data.y, outputs=size) if one_position else None


def likely_threshold(outputs: Reals) -> float:
    """Where a single output changes class: a half for a probability, and zero for a logit."""
    return 0.5 if outputs.min() >= 0 else 0.0


def _score_rows(outputs: Reals) -> Reals:
    channels = outputs.shape[-1]
    return outputs.reshape(-1, channels if channels > 1 else outputs[0].size)


def _rms(values: Reals) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
