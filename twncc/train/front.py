"""The plot of a sweep: accuracy against area, with the front of the best trades."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from twncc.io.destination import marked
from twncc.io.files import replacing
from twncc.train.points import SweepPoint

_TITLE = "Sweep by twncc"
PLOT = marked("a plot from twncc sweep", _TITLE)
_MARKERS = "osD^vP<>X"


def draw_front(
    path: Path, points: Sequence[SweepPoint], *, best: SweepPoint | None, max_luts: int | None
) -> None:
    with replacing(path) as draft:
        figure = front_figure(points, best=best, max_luts=max_luts)
        figure.savefig(draft, dpi=120, metadata={"Title": _TITLE})


def front_figure(
    points: Sequence[SweepPoint], *, best: SweepPoint | None, max_luts: int | None
) -> Figure:
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.add_subplot()
    front = sorted((point for point in points if point.on_front), key=lambda point: point.size)
    axes.step(*_places(front), where="post", color="0.55", linewidth=1, label="front")
    kinds = dict.fromkeys(_series(point) for point in points)
    for marker, label in zip(cycle(_MARKERS), kinds):
        axes.plot(
            *_places([point for point in points if _series(point) == label]), marker, label=label
        )
    for point in points:
        axes.annotate(
            f"{point.share:.0%}" if point.share else f"{point.nu:g}",
            (point.size, _score(point)),
            xytext=(0, 9),
            textcoords="offset points",
            ha="center",
            fontsize=8,
        )
    budgeted, regression = points[0].resource is not None, points[0].validation_accuracy is None
    if budgeted:
        axes.axvline(1, color="0.3", linestyle=":", label="the budget")
    elif max_luts is not None:
        axes.axvline(max_luts, color="0.3", linestyle=":", label=f"limit: {max_luts:,} LUTs")
    if best is not None and (budgeted or max_luts is not None):
        ring = f"best that fits: {best.network}"
        axes.plot(*_places([best]), "ko", markersize=13, fillstyle="none", label=ring)
    score, above = "RMSE" if regression else "accuracy", "its share" if points[0].share else "nu"
    axes.set_title(f"Validation {score} against area, with {above} above each point", fontsize=11)
    axes.set_xlabel("Estimated use of the tightest resource" if budgeted else "Estimated LUTs")
    axes.set_ylabel(f"Validation {score} of the integer model")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:.0%}" if budgeted else "{x:,.0f}"))
    if not regression:
        axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))
    axes.margins(0.06, 0.12)
    axes.grid(color="0.92")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _series(point: SweepPoint) -> str:
    bits = "default" if point.act_bits is None else f"{point.act_bits}-bit"
    if point.resource is None:
        return f"{bits} activations"
    return point.resource if point.act_bits is None else f"{point.resource}, {bits} activations"


def _score(point: SweepPoint) -> float:
    return point.validation_accuracy or point.validation_rmse or 0.0


def _places(points: Sequence[SweepPoint]) -> tuple[list[float], list[float]]:
    return [point.size for point in points], [_score(point) for point in points]
