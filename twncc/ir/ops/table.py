"""`table`: any function of one value, by lookup."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from twncc import limits
from twncc.errors import TwnccError
from twncc.fixed import Format, Interval, Ints, Reals
from twncc.io.matrix_file import read_values
from twncc.ir.c_code import CCode, loop
from twncc.ir.formats import FormatKeys, check_format, format_keys
from twncc.ir.layer import FileKeys, Saturating, named_file
from twncc.ir.tensor import Ranges, Tensor


class TableKeys(FormatKeys, FileKeys):
    values: str
    first: int


@dataclass(frozen=True, eq=False)
class Table(Saturating):
    """`values[x - first]`, where inputs beyond either end take the entry at that end.

    `first` is an integer in the input's format, and `values` are integers in `format`.
    """

    kind: ClassVar = "table"
    positionwise: ClassVar = True
    schema: ClassVar = TableKeys
    file_key: ClassVar = "values"
    values: Ints
    first: int
    format: Format

    @classmethod
    def read(cls, keys: TableKeys, tensors: Sequence[Tensor], folder: Path) -> Self:
        check_format(keys.number_format)
        values = read_values(named_file(folder, keys.values), frac=keys.frac, header=keys.header)
        return cls(keys.name, values, keys.first, keys.number_format)

    def keys(self) -> dict[str, Any]:
        return {"first": self.first, **format_keys(self.format)}

    def numbers(self) -> Reals:
        return np.ldexp(self.values[:, np.newaxis].astype(np.float64), -self.format.frac)

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        check_format(self.format)
        values = self.values
        if values.ndim != 1 or not values.size or values.dtype.kind != "i":
            raise TwnccError("the values must be one row of signed integers")
        limits.check(values.size, limits.TABLE_ENTRIES, what="the number of values")
        limits.check(
            abs(self.first).bit_length(), limits.FORMAT_BITS, what="the number of bits in first"
        )
        allowed = self.format.interval
        for index in np.flatnonzero((values < allowed.low) | (values > allowed.high))[:1]:
            unit = 2.0**-self.format.frac
            raise TwnccError(
                f"value {index + 1} is {values[index] * unit:g}; with these bits, frac and signed "
                f"it must lie from {allowed.low * unit:g} to {allowed.high * unit:g}"
            )
        bits = int(np.abs(values).max()).bit_length()
        limits.check(bits, limits.CONSTANT_BITS, what="the number of bits in a value")

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        return Tensor(tensor.shape, self.format.frac)

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        entries = {word: self._entries(word) for word in set(ranges[0])}
        return tuple(entries[word] for word in ranges[0])

    def _entries(self, inputs: Interval) -> Interval:
        index = Interval(0, len(self.values) - 1).clip
        reached = self.values[index(inputs.low - self.first) : index(inputs.high - self.first) + 1]
        return Interval(int(reached.min()), int(reached.max()))

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        last = self.first + len(self.values) - 1
        entries: Ints = self.values[arrays[0].clip(self.first, last) - self.first]
        return entries

    def before_saturation(
        self, arrays: Sequence[Ints], tensors: Sequence[Tensor]
    ) -> tuple[Ints, NDArray[np.bool_]]:
        past_ends = (arrays[0] < self.first) | (arrays[0] >= self.first + len(self.values))
        return self.integer(arrays, tensors), past_ends

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        entry = f"saturate(x[k], first, first + {len(self.values) - 1}) - first"
        lookups = loop("k", tensor.size, f"y[k] = (value)values[{entry}];")
        return CCode(f"const int64_t first = {self.first};\n{lookups}", {"values": self.values})

    def describe(self) -> str:
        return f"{len(self.values):,} entries"
