"""`add`: the exact sum of tensors of one shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import ClassVar

from twncc.fixed import Ints, Reals
from twncc.ir.c_code import CCode, loop
from twncc.ir.ops.join import JoinLayer
from twncc.ir.tensor import Ranges, Tensor


@dataclass(frozen=True, eq=False)
class Add(JoinLayer):
    kind: ClassVar = "add"

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        if any(other.shape != tensor.shape for other in others):
            self._refuse_shapes([tensor, *others], rule="the inputs of an add need one shape")

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        return Tensor(tensor.shape, max(term.frac for term in (tensor, *others)))

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        channels = zip(*self._aligned_ranges(ranges, tensors), strict=True)
        sums = tuple(reduce(add, terms) for terms in channels)
        self._check_joined(sums)
        return sums

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        first, *others = self._aligned(arrays, tensors)
        return sum(others, first)

    def real(self, x: Reals, *others: Reals) -> Reals:
        return sum(others, x)

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        shifts = self.shifts([tensor, *others])
        terms = (f"y[k] = add_shifted(y[k], x{n}[k], {shift});" for n, shift in enumerate(shifts))
        return CCode(loop("k", tensor.size, "y[k] = 0;", *terms))
