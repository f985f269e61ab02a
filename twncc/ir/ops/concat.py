"""`concat`: the channels of several tensors, in the order given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from twncc.fixed import Ints, Reals
from twncc.ir.c_code import CCode, loop
from twncc.ir.ops.join import JoinLayer
from twncc.ir.tensor import Ranges, Tensor


@dataclass(frozen=True, eq=False)
class Concat(JoinLayer):
    kind: ClassVar = "concat"

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        if any(other.shape[:-1] != tensor.shape[:-1] for other in others):
            rule = "the inputs of a concat may differ only in their channels"
            self._refuse_shapes([tensor, *others], rule=rule)

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        tensors = (tensor, *others)
        shape = (*tensor.shape[:-1], sum(part.channels for part in tensors))
        return Tensor(shape, max(part.frac for part in tensors))

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        return tuple(word for words in self._aligned_ranges(ranges, tensors) for word in words)

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        return np.concatenate(self._aligned(arrays, tensors), axis=-1)

    def real(self, x: Reals, *others: Reals) -> Reals:
        return np.concatenate([x, *others], axis=-1)

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        tensors = (tensor, *others)
        copies = (
            loop("k", tensors[n].channels, f"*y++ = add_shifted(0, *x{n}++, {shift});")
            for n, shift in enumerate(self.shifts(tensors))
        )
        return CCode(loop("position", tensor.positions, *copies))
