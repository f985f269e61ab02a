"""`relu`: `max(x, 0)`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from twncc.fixed import Interval, Ints, Reals
from twncc.ir.c_code import CCode, loop
from twncc.ir.layer import Layer
from twncc.ir.tensor import Ranges, Tensor


@dataclass(frozen=True, eq=False)
class Relu(Layer):
    kind: ClassVar = "relu"
    positionwise: ClassVar = True

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        return tuple(Interval(max(word.low, 0), max(word.high, 0)) for word in ranges[0])

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        return np.maximum(arrays[0], 0)

    def real(self, x: Reals, *others: Reals) -> Reals:
        return np.maximum(x, 0)

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        return CCode(loop("k", tensor.size, "y[k] = x[k] > 0 ? x[k] : 0;"))
