"""`affine`: `a*x + b` per channel, rounded and saturated. No other kind rounds its sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ldexp
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from twncc.errors import TwnccError
from twncc.fixed import Format, Interval, Ints, Reals
from twncc.io.matrix_file import read_coefficients
from twncc.ir.c_code import CCode, c_bounds, loop
from twncc.ir.formats import FormatKeys, check_format, check_frac, format_keys
from twncc.ir.layer import FileKeys, Saturating, named_file
from twncc.ir.tensor import Ranges, Tensor

Rounding = Literal["floor", "nearest", "even", "away"]
"""All but "floor" round to the nearest. Halves go up, to the even neighbour, or away from zero."""


class AffineKeys(FormatKeys, FileKeys):
    coefficients: str
    coefficient_frac: int
    rounding: Rounding = "floor"


@dataclass(frozen=True, eq=False)
class Affine(Saturating):
    kind: ClassVar = "affine"
    positionwise: ClassVar = True
    schema: ClassVar = AffineKeys
    file_key: ClassVar = "coefficients"
    a: Reals
    b: Reals
    coefficient_frac: int
    format: Format
    rounding: Rounding = "floor"

    @classmethod
    def read(cls, keys: AffineKeys, tensors: Sequence[Tensor], folder: Path) -> Self:
        path = named_file(folder, keys.coefficients)
        a, b = read_coefficients(path, channels=tensors[0].channels, header=keys.header)
        return cls(keys.name, a, b, keys.coefficient_frac, keys.number_format, keys.rounding)

    def keys(self) -> dict[str, Any]:
        own = {"coefficient_frac": self.coefficient_frac, "rounding": self.rounding}
        return own | format_keys(self.format)

    def numbers(self) -> Reals:
        return np.stack([self.a, self.b])

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        check_format(self.format, channels=tensor.channels)
        check_frac(self.coefficient_frac, key="coefficient_frac")
        for key, values in (("a", self.a), ("b", self.b)):
            if values.shape != (tensor.channels,):
                raise TwnccError(
                    f"{key} has shape {list(values.shape)}; "
                    f"it needs {tensor.channels:,} values, one per channel"
                )
            for n in np.flatnonzero(~np.isfinite(values))[:1]:
                raise TwnccError(f"{key} is {values[n]} in channel {n}; it must be finite")

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        return Tensor(tensor.shape, self.format.frac)

    def terms(self, input_frac: int) -> tuple[list[int], list[int], int]:
        """Multipliers `m`, offsets `o` and a `shift` for which the layer is `(m*x + o) >> shift`.

        The half that rounding adds, and any left shift, are in `m` and `o`, so `shift` is at
        least 0. `shifted` then settles exact halves, and saturation follows.
        """
        product_frac = self.coefficient_frac + input_frac
        shift = product_frac - self.format.frac
        left = max(-shift, 0)
        half = 1 << (shift - 1) if self.rounding != "floor" and shift > 0 else 0
        try:
            multipliers = [round(ldexp(a, self.coefficient_frac)) << left for a in self.a.tolist()]
            offsets = [(round(ldexp(b, product_frac)) << left) + half for b in self.b.tolist()]
        except OverflowError:
            raise TwnccError(f"layer {self.name!r}: a coefficient is too large") from None
        return multipliers, offsets, max(shift, 0)

    def shifted(self, sums: Any, shift: int) -> Any:
        """The rounded results for `m*x + o`, an integer or an array of them."""
        results = sums >> min(shift, 63)
        if shift and self.rounding in ("even", "away"):
            halves = (sums if shift > 63 else sums & ((1 << shift) - 1)) == 0
            results -= halves & (results & 1 if self.rounding == "even" else results <= 0)
        return results

    def least_sum(self, result: int, shift: int) -> int:
        """The least `m*x + o` that rounds to `result`."""
        return (result << shift) + int(self.shifted(result << shift, shift) < result)

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        multipliers, offsets, shift = self.terms(tensors[0].frac)
        products = [word * m for word, m in zip(ranges[0], multipliers, strict=True)]
        sums = [product + Interval(o, o) for product, o in zip(products, offsets, strict=True)]
        constants = Interval(min(multipliers + offsets), max(multipliers + offsets))
        self._check_width(
            [constants, *products, *sums], advice="lower coefficient_frac or narrow its input"
        )
        return tuple(
            Interval(*(bounds.clip(self.shifted(end, shift)) for end in (total.low, total.high)))
            for total, bounds in zip(sums, self.format.ranges(len(sums)), strict=True)
        )

    def before_saturation(
        self, arrays: Sequence[Ints], tensors: Sequence[Tensor]
    ) -> tuple[Ints, None]:
        multipliers, offsets, shift = self.terms(tensors[0].frac)
        sums = arrays[0] * np.array(multipliers, np.int64)
        sums += np.array(offsets, np.int64)
        return self.shifted(sums, shift), None

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        y, _ = self.before_saturation(arrays, tensors)
        return np.clip(y, *self.format.bounds, out=y)

    def real(self, x: Reals, *others: Reals) -> Reals:
        return x * self.a + self.b

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        multipliers, offsets, shift = self.terms(tensor.frac)
        settling = ""
        if shift and self.rounding in ("even", "away"):
            half = "sum == 0" if shift > 63 else f"(sum & {(1 << shift) - 1:#x}) == 0"
            down = "rounded % 2 != 0" if self.rounding == "even" else "rounded <= 0"
            settling = f"if ({half} && {down})\n    rounded--; /* An exact half went up. */"
        bounds, limits = c_bounds(self.format, "k")
        channel = loop(
            "k",
            tensor.channels,
            "const int64_t sum = (int64_t)*x++ * multipliers[k] + offsets[k];",
            f"int64_t rounded = shift_right(sum, {min(shift, 63)});",
            settling,
            f"*y++ = (value)saturate(rounded, {bounds});",
        )
        constants: dict[str, Any] = {"multipliers": multipliers, "offsets": offsets, **limits}
        return CCode(loop("position", tensor.positions, channel), constants)

    def describe(self) -> str:
        return f"to {self.format}"
