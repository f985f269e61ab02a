"""Whether an integer network scores clearly below the float model that it was made from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twncc.datasets.accuracy import classes_of
from twncc.datasets.split import DataSplit
from twncc.fixed import Ints, Reals

_ACCURACY_POINTS = 0.01
# An RMSE may rise by the larger of these shares: of itself, and of the target's spread.
_OF_RMSE, _OF_SPREAD = 0.05, 0.01


@dataclass(frozen=True)
class Shortfall:
    """One score on which the integer network is worse. `excess` is in units of what is allowed."""

    score: str
    floats: str
    integers: str
    excess: float

    def __str__(self) -> str:
        return f"its {self.score} is {self.integers}, and the float model's {self.floats}"


def shortfall(
    floats: Reals, integers: Reals, data: DataSplit, *, sigmas: float
) -> Shortfall | None:
    """The worst one, given both models' real outputs for the labelled frames of `data`.

    Rounding moves answers both ways, so a loss counts only above `sigmas` standard errors.
    """
    if (labels := data.class_numbers) is not None:
        right = [classes_of(x.reshape(len(labels), -1)) == labels for x in (floats, integers)]
        found = [
            _of_accuracy("accuracy", *right, weights=np.ones(len(labels)), sigmas=sigmas),
            # A rare class can be lost whole within a point of accuracy.
            _of_accuracy("mean recall", *right, weights=_by_class(labels), sigmas=sigmas),
        ]
    else:
        assert data.targets is not None
        count = data.targets.shape[-1]
        names = data.target_names if len(data.target_names) == count else range(count)
        values = (data.scored_rows(outputs).T for outputs in (floats, integers, data.targets))
        columns = zip(names, *values, strict=True)
        found = [_of_rmse(f"RMSE for target {n}", *rest, sigmas=sigmas) for n, *rest in columns]
    return max((loss for loss in found if loss.excess > 1), key=lambda x: x.excess, default=None)


def _by_class(labels: Ints) -> Reals:
    return np.asarray(1 / np.bincount(labels)[labels])


def _of_accuracy(
    score: str,
    floats: NDArray[np.bool_],
    integers: NDArray[np.bool_],
    *,
    weights: Reals,
    sigmas: float,
) -> Shortfall:
    shares = weights / weights.sum()
    losses = shares * floats - shares * integers
    allowed = max(_ACCURACY_POINTS, sigmas * float(np.linalg.norm(losses)))
    return Shortfall(
        score, f"{shares @ floats:.2%}", f"{shares @ integers:.2%}", losses.sum() / allowed
    )


def _of_rmse(
    score: str, floats: Reals, integers: Reals, targets: Reals, *, sigmas: float
) -> Shortfall:
    squares = np.square([floats - targets, integers - targets])
    before, after = np.sqrt(squares.mean(axis=1))
    # Saturation puts the whole loss in a few frames, where a standard error would excuse it.
    # So only the part that chance decides is allowed for: how rounding meets the model's error.
    chance = 2 * (integers - floats).std() * before / np.sqrt(len(targets))
    by_chance = np.sqrt(before**2 + sigmas * chance) - before
    spread = targets.std() if np.ptp(targets) else 1.0
    allowed = max(_OF_RMSE * before, _OF_SPREAD * spread, by_chance)
    return Shortfall(score, f"{before:.4g}", f"{after:.4g}", (after - before) / allowed)
