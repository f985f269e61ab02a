"""`upsample`: a frame at several times the resolution, from the nearest cell or between two."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.ir.c_code import CCode, loop
from twncc.ir.ops.growth import Growth, GrowthKeys
from twncc.ir.tensor import Ranges, Tensor

Mode = Literal["nearest", "linear"]
Coordinates = Literal["half_pixel", "asymmetric", "align_corners", "tf_half_pixel_for_nn"]
NearestMode = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


class UpsampleKeys(GrowthKeys):
    mode: Mode = "nearest"
    coordinates: Coordinates = "half_pixel"
    nearest_mode: NearestMode | None = None


class Sampling(NamedTuple):
    """Along one axis, output `n` lies at the input's cell `n // factor + offsets[n] / divisor`.

    That is within the frame, and no further than the next cell on either side.
    """

    factor: int
    offsets: Ints
    divisor: int

    @property
    def cells(self) -> Ints:
        return np.arange(len(self.offsets)) // self.factor

    @property
    def neighbours(self) -> Ints:
        return self.cells + np.sign(self.offsets)


@dataclass(frozen=True, eq=False)
class Upsample(Growth):
    """It never rounds: a linear one gives `gain` times the value, which an `affine` can undo."""

    kind: ClassVar = "upsample"
    schema: ClassVar = UpsampleKeys
    mode: Mode = "nearest"
    coordinates: Coordinates = "half_pixel"
    nearest_mode: NearestMode | None = None

    @classmethod
    def read(cls, keys: UpsampleKeys, tensors: Sequence[Tensor], folder: Path) -> Self:
        return cls(keys.name, tuple(keys.factor), keys.mode, keys.coordinates, keys.nearest_mode)

    def keys(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in ("mode", "coordinates", "nearest_mode")}
        return super().keys() | own

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        super().check(tensor)
        if self.nearest_mode and self.mode != "nearest":
            raise TwnccError(f'nearest_mode has no meaning with mode = "{self.mode}"')

    def samples(self, tensor: Tensor) -> list[Sampling]:
        return list(map(self._along, self.sizes(tensor), self.factor))

    def gain(self, tensor: Tensor) -> int:
        return prod(samples.divisor for samples in self.samples(tensor))

    def _along(self, size: int, factor: int) -> Sampling:
        n = np.arange(size * factor, dtype=np.int64)
        place, divisor = {
            "half_pixel": (2 * n + 1 - factor, 2 * factor),
            "asymmetric": (n, factor),
            "align_corners": (n * (size - 1), max(len(n) - 1, 1)),
            "tf_half_pixel_for_nn": (2 * n + 1, 2 * factor),
        }[self.coordinates]
        if self.mode == "nearest":
            lift = {"floor": 0, "ceil": divisor - 1, "round_prefer_ceil": divisor // 2}
            place, divisor = (
                (place + lift.get(self.nearest_mode or "", divisor - 1 >> 1)) // divisor,
                1,
            )
        offsets = place.clip(0, (size - 1) * divisor) - n // factor * divisor
        common = int(np.gcd.reduce(offsets, initial=divisor))
        return Sampling(factor, offsets // common, divisor // common)

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        gain = self.gain(tensors[0])
        sums = tuple(words * gain for words in ranges[0])
        self._check_width(sums, advice="narrow its input with an affine layer")
        return sums

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        return self._interpolated(arrays[0])

    def real(self, x: Reals, *others: Reals) -> Reals:
        return self._interpolated(x)

    def _interpolated(self, x: NDArray[Any]) -> NDArray[Any]:
        tensor = Tensor(x.shape[1:])
        x = x.reshape(len(x), *self.sizes(tensor), tensor.channels)
        for axis, samples in enumerate(self.samples(tensor), 1):
            weights = np.abs(samples.offsets).reshape(-1, *[1] * (x.ndim - 1 - axis))
            own, other = x.take(samples.cells, axis), x.take(samples.neighbours, axis)
            x = own * (samples.divisor - weights) + other * weights
        return x

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        down, across = (self._along(1, 1), *self.samples(tensor))[-2:]
        width, channels = len(across.offsets) // across.factor, tensor.channels
        cell = f"const value *cell = &x[(r * {width} + c) * {channels}];"
        product = "y[k] = add_product(y[k], cell[k], (value)r_weight * (value)c_weight);"
        tap = *_c_tap("c", "column", "j", across), cell, loop("k", channels, product)
        taps = loop("i", 2, *_c_tap("r", "row", "i", down), loop("j", 2, *tap))
        position = loop("k", channels, "y[k] = 0;"), taps, f"y += {channels};"
        body = loop("row", len(down.offsets), loop("column", len(across.offsets), *position))
        return CCode(body, {"row_offsets": down.offsets, "column_offsets": across.offsets})

    def describe(self) -> str:
        return f"{super().describe()}, {self.mode}"


def _c_tap(cell: str, output: str, tap: str, samples: Sampling) -> list[str]:
    """The `cell` and the weight of an output's own cell if `tap` is 0, or else of its neighbour."""
    offset, side = f"{cell}_offset", f"{cell}_side"
    return [
        f"const long {offset} = (long){output}_offsets[{output}];",
        f"const long {side} = ({offset} > 0) - ({offset} < 0);",
        f"const long {cell} = {output} / {samples.factor} + {tap} * {side};",
        f"const long {cell}_weight =\n"
        f"    {tap} ? {offset} * {side} : {samples.divisor} - {offset} * {side};",
    ]
