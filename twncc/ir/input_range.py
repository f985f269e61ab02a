"""Bringing data to a network's inputs, and refusing frames that are in other units."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from math import prod

import numpy as np

from twncc.datasets.bundle import Shape, bundle_shape
from twncc.datasets.several import by_input, with_frames
from twncc.datasets.split import Array, Dataset, DataSplit, StoredFrames, frames_for
from twncc.errors import TwnccError
from twncc.fixed import Format, Ints, Reals
from twncc.ir.comparison import Comparison, InputGrid
from twncc.ir.frame_layout import arranged, data_shape
from twncc.ir.graph import Input
from twncc.progress import log

_SAMPLED_VALUES = 1 << 20
_ENOUGH_VALUES = 16
_OUTLIERS = 0.05


def stored_shape(inputs: Sequence[Input]) -> Shape:
    """Of a frame of data for `inputs`, where nothing else gives one."""
    return bundle_shape([data_shape(input.shape, input.layout) for input in inputs])


def for_inputs(
    dataset: Dataset, inputs: Sequence[Input], grids: Sequence[InputGrid | None]
) -> Dataset:
    """`dataset` with each input's frames in the network's own order, and on any grid."""
    given = [data_shape(input.shape, input.layout) for input in inputs]
    trains = by_input(dataset.train, given) if dataset.train else [None] * len(inputs)
    along = zip_longest(inputs, grids, trains, by_input(dataset.test, given))
    parts = [
        arranged(on_grid(replace(dataset, train=train, test=test), grid), input.layout)
        for input, grid, train, test in along
    ]
    shapes = [input.shape for input in inputs]
    train = dataset.train and with_frames(
        dataset.train, [p.train for p in parts if p.train], shapes
    )
    return replace(
        dataset, train=train, test=with_frames(dataset.test, [p.test for p in parts], shapes)
    )


def check_units(
    input: Input, imported: Comparison | None, split: DataSplit, *, shape: Shape
) -> None:
    """Refuse frames of `shape` that `input` would saturate or flatten."""
    real = np.asarray(frames_for(split, shape, _sampled(split)), np.float64)
    real = real.reshape(-1, input.shape[-1])
    real = real[:, ::-1] if input.channel_order == "bgr" else real
    steps, span = _steps(input, real), input.format.interval
    excess = np.maximum(span.low - steps, steps - span.high)
    # A few outliers saturate by design. So do many in a format that training or the model chose.
    if (
        imported
        and not imported.own_input
        and np.mean(excess > (span.high - span.low) / 4) > _OUTLIERS
    ):
        fault = "it would not give the model's answers"
    elif _saturate(real, excess > max(span.high - span.low, 16)):
        fault = "they would saturate"
    elif _vanish(real, steps, input.format):
        fault = "it would hardly tell them apart"
    else:
        return
    raise TwnccError(
        f"{split.source}: {_ranges(input, real)}, so {fault}; give frames in the units that it "
        "was made for, or pass --any-units if these are"
    )


def on_grid(dataset: Dataset, grid: InputGrid | None) -> Dataset:
    """`dataset` as a model's own integers. Frames that cannot be those are what they stand for."""
    if grid is None:
        return dataset
    train, test = dataset.train, dataset.test
    x = np.concatenate([split.x[_sampled(split)] for split in (train, test) if split]).astype(float)
    whole, steps = not (x % 1).any(), np.rint(x / grid.scale) + grid.zero
    if whole and grid.low <= x.min() and x.max() <= grid.high:
        return dataset
    low, high = ((end - grid.zero) * grid.scale for end in (grid.low, grid.high))
    takes = f"the model takes integers from {grid.low} to {grid.high}, for {low:.4g} to {high:.4g}"
    outside = np.mean((steps < grid.low) | (steps > grid.high))
    if outside > (0 if whole else _OUTLIERS) and not dataset.spec.any_units:
        raise TwnccError(
            f"{test.source}: values run from {x.min():.4g} to {x.max():.4g}, and {takes}; give "
            "frames in either of those units, or import it with --mean and --scale"
        )
    log.info(f"{test.source}: {takes}, so these real values are quantised first")

    def quantized(split: DataSplit) -> DataSplit:
        def read(rows: Ints) -> Array:
            steps = np.rint(split.x[rows] / np.float32(grid.scale)) + grid.zero
            return np.asarray(steps.clip(grid.low, grid.high))

        return replace(split, x=StoredFrames(read, np.arange(len(split)), split.x.shape[1:]))

    return replace(dataset, train=train and quantized(train), test=quantized(test))


def _sampled(split: DataSplit) -> Ints:
    count = min(max(_SAMPLED_VALUES // prod(split.x.shape[1:]), 1), len(split))
    return np.linspace(0, len(split) - 1, count).astype(np.int64)


def _saturate(real: Reals, far: np.ndarray) -> bool:
    """Whether most values lie `far` out, overall or in a channel. Zero is zero in any units."""
    in_a_channel = len(real) >= _ENOUGH_VALUES and far.mean(axis=0).max() > 0.5
    return bool(in_a_channel or 2 * far[real != 0].sum() > np.count_nonzero(real))


@np.errstate(all="ignore")
def _vanish(real: Reals, steps: Reals, format: Format) -> bool:
    if format.bits < 6 or np.array_equal(real, np.rint(real)) or real.size < _ENOUGH_VALUES:
        return False
    spread = np.ptp(steps, axis=0).max()
    # Standardised pixels reach about three steps of a format that takes 0 to 255.
    pixels = not format.signed and np.abs(steps).max() <= min(2 ** (format.bits - 5), 8)
    return bool(spread > 0 and (pixels or (spread <= 1 and len(real) >= _ENOUGH_VALUES)))


@np.errstate(all="ignore")
def _steps(input: Input, real: Reals) -> Reals:
    """The input's integers for `real`, before rounding and saturation."""
    return np.asarray((real - input.mean) * np.ldexp(input.scale, input.format.frac))


@np.errstate(all="ignore")
def _ranges(input: Input, real: Reals) -> str:
    span, gain = input.format.interval, np.ldexp(input.scale, input.format.frac)
    ends = [np.add(input.mean, bound / gain) for bound in (span.low, span.high)]
    return (
        f"values run from {real.min():.4g} to {real.max():.4g}, and the network "
        f"takes {np.min(ends):.4g} to {np.max(ends):.4g}"
    )
