"""`sumpool`: the exact sum of each window, zero padded. An average is this and an `affine`."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import ClassVar

import numpy as np

from twncc.fixed import Interval, Ints, Reals
from twncc.ir.c_code import CCode
from twncc.ir.ops.pool import Pool
from twncc.ir.tensor import Ranges, Tensor


@dataclass(frozen=True, eq=False)
class SumPool(Pool):
    kind: ClassVar = "sumpool"

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        axes = self.axes(tensors[0])
        cells = prod(axis.most_cells for axis in axes)
        zero = [Interval(0, 0)] if any(axis.padded for axis in axes) else []
        sums = tuple(Interval.hull([word, *zero]) * cells for word in ranges[0])
        self._check_width(sums, advice="narrow its input with an affine layer")
        return sums

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        return self._reduce(arrays[0], np.add, fill=0)

    def real(self, x: Reals, *others: Reals) -> Reals:
        return self._reduce(x, np.add, fill=0)

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        return self._reduce_in_c(tensor, "add_shifted(y[k], cell[k], 0)", start="0")
