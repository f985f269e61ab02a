"""What convolutions and dense layers share: a matrix of weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from twncc import limits
from twncc.errors import TwnccError
from twncc.fixed import Format, Interval, Ints, Reals
from twncc.io.matrix_file import read_weights
from twncc.ir.formats import check_frac
from twncc.ir.layer import FileKeys, Layer, named_file
from twncc.ir.tensor import Ranges, Tensor


class WeightKeys(FileKeys):
    weights: str
    weight_frac: int | None = None
    digit_width: int | None = None

    def read_fields(self, folder: Path, *, rows: int) -> dict[str, Any]:
        """The fields of a `Weighted` whose matrix has that many `rows`."""
        check_frac(self.weight_frac or 0, key="weight_frac")
        path = named_file(folder, self.weights)
        return {
            "name": self.name,
            "weights": read_weights(path, rows=rows, frac=self.weight_frac, header=self.header),
            "weight_frac": self.weight_frac,
            "digit_width": self.digit_width,
            "source": path,
        }


@dataclass(frozen=True, eq=False)
class Weighted(Layer):
    """A matrix product, which never rounds or overflows."""

    file_key: ClassVar = "weights"
    weights: NDArray[Any]
    """A row per input and a column per output: integers in a network, reals before calibration."""
    weight_frac: int | None = field(default=None, kw_only=True)
    digit_width: int | None = field(default=None, kw_only=True)
    source: Path | None = field(default=None, kw_only=True)
    """The file that the weights were read from, beside which an op list may lie."""

    def multiply(self, x: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        """The layer's output with these `weights`, in the type of the arguments."""
        raise NotImplementedError

    def products(self, tensor: Tensor) -> int:
        """How many a frame takes."""
        return self.weights.size * self.output(tensor).positions

    def keys(self) -> dict[str, Any]:
        return {"weight_frac": self.weight_frac, "digit_width": self.digit_width}

    def numbers(self) -> NDArray[Any]:
        return self.weights * 2.0**-self.weight_frac if self.weight_frac else self.weights

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        # Take the fastest type that holds every partial sum exactly: only floats have BLAS.
        bound = magnitude(arrays[0]) * magnitude(self.weights) * len(self.weights)
        kind = np.float32 if bound <= 1 << 24 else np.float64 if bound <= 1 << 53 else np.int64
        sums = self.multiply(arrays[0].astype(kind), self.weights.astype(kind))
        return sums.astype(np.int64, copy=False)

    def real(self, x: Reals, *others: Reals) -> Reals:
        return self.multiply(x, self.numbers().astype(np.float64))

    def _sums(self, ranges: Ranges, *, groups: int = 1) -> Ranges:
        sums = sum_ranges(self.weights, ranges, groups=groups)
        self._check_width(sums, advice="narrow its input with an affine layer")
        return sums

    def _check_weights(self, *, rows: int) -> None:
        weights = self.weights
        if weights.ndim != 2 or len(weights) != rows or not weights.size:
            raise TwnccError(
                f"the weights have shape {list(weights.shape)}; they need {rows:,} "
                f"row{'s' * (rows > 1)}, one per input, and a column per output"
            )
        limits.check(weights.size, limits.MATRIX_ENTRIES, what="the number of weights")
        if weights.dtype.kind != "i":
            raise TwnccError(f"the weights are {weights.dtype}; they must be signed integers")
        if self.weight_frac is None:
            for row, column in np.argwhere((weights < -1) | (weights > 1))[:1]:
                raise TwnccError(
                    f"the weight at row {row + 1}, column {column + 1} is {weights[row, column]}; "
                    "without weight_frac it must be -1, 0 or 1"
                )
        else:
            check_frac(self.weight_frac, key="weight_frac")
            bits = magnitude(weights).bit_length()
            limits.check(bits, limits.CONSTANT_BITS, what="the number of bits in a weight")
        if self.digit_width is not None:
            limits.check_count(self.digit_width, what="digit_width")
            limits.check(self.digit_width, limits.ARITHMETIC_BITS, what="digit_width")


def magnitude(x: NDArray[Any]) -> int:
    return max(-int(x.min(initial=0)), int(x.max(initial=0)))


def result_range(matrix: Ints, lane: Format) -> Interval:
    """Every value that an element of `x @ matrix` can take."""
    return Interval.hull(sum_ranges(matrix, [lane.interval]))


def sum_ranges(weights: Ints, ranges: Sequence[Interval], *, groups: int = 1) -> Ranges:
    """Each column's range, where the rows cycle through one group's share of `ranges`.

    The bounds are reached if the inputs vary independently.
    """
    whole = Interval.hull(ranges)
    largest = max(-whole.low, whole.high, 1) * max(magnitude(weights), 1) * len(weights)
    kind = np.int64 if largest < 1 << 63 else object
    taps = weights.reshape(-1, len(ranges) // groups, groups, weights.shape[1] // groups)
    added = np.maximum(taps, 0).sum(axis=0, dtype=kind).swapaxes(0, 1)
    subtracted = np.minimum(taps, 0).sum(axis=0, dtype=kind).swapaxes(0, 1)
    low = np.array([word.low for word in ranges], kind).reshape(groups, 1, -1)
    high = np.array([word.high for word in ranges], kind).reshape(groups, 1, -1)
    lows, highs = low @ added + high @ subtracted, high @ added + low @ subtracted
    return tuple(map(Interval, lows.ravel().tolist(), highs.ravel().tolist()))
