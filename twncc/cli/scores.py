"""Scores as text."""

from typing import TYPE_CHECKING

from twncc.cli.console import formatted, table

if TYPE_CHECKING:
    from twncc.datasets.scores import Scores, TargetScore

_LISTED_CLASSES = 40
_CONFUSION_CLASSES = 16


def quantity(value: float | None) -> str:
    """Four digits, or all those before the point: a price is not read as 9.6e+04."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.4g}"


def headline(scores: "Scores") -> str | None:
    if scores.accuracy is not None:
        frames = sum(score.frames for score in scores.classes)
        right = sum(score.right for score in scores.classes)
        overlap = "" if scores.mean_iou is None else f" positions; mean IoU: {scores.mean_iou:.2%}"
        return f"Accuracy: {scores.accuracy:.2%} ({right:,} of {frames:,}{overlap})"
    if scores.rmse is not None:
        return rmse_line(scores.rmse, scores.baseline_rmse, scores.input_rmse)
    return None


def rmse_line(rmse: float, baseline: float | None, unchanged: float | None = None) -> str:
    nothing = "" if unchanged is None else f"doing nothing: {quantity(unchanged)}; "
    return f"RMSE: {quantity(rmse)} ({nothing}predicting the mean: {quantity(baseline)})"


def baselines(score: "Scores | TargetScore") -> dict[str, str]:
    """The errors that a regression must beat."""
    errors = {"doing nothing": score.input_rmse, "predicting the mean": score.baseline_rmse}
    return {name: quantity(rmse) for name, rmse in errors.items() if rmse is not None}


def score_table(scores: "Scores") -> str | None:
    """A row per target, or per class, with the confusion matrix beside it where that fits."""
    if len(scores.targets) > 1:
        targets = ((t.name, quantity(t.rmse), *baselines(t).values()) for t in scores.targets)
        return table(("target", "RMSE", *baselines(scores)), targets)
    if not scores.classes:
        return None
    if len(scores.classes) > _LISTED_CLASSES:
        return "Pass --json for each class's results."
    header = ["class", "frames" if scores.mean_iou is None else "positions", "recall", "precision"]
    rows: list[list[object]] = [
        [
            score.name,
            score.frames,
            formatted(score.recall, ".1%"),
            formatted(score.precision, ".1%"),
        ]
        for score in scores.classes
    ]
    if not 0 < len(scores.confusion) <= _CONFUSION_CLASSES:
        return table(header, rows)
    header += ["|", *(score.name for score in scores.classes)]
    rows = [[*row, "|", *counts] for row, counts in zip(rows, scores.confusion, strict=True)]
    return f"{table(header, rows)}\nOn the right is the confusion matrix, a column per answer."
