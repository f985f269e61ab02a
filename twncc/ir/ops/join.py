"""What the layers of several inputs share. `add` and `concat` bring theirs to one `frac`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from twncc.errors import TwnccError
from twncc.fixed import Interval, Ints
from twncc.ir.layer import Layer
from twncc.ir.tensor import Ranges, Tensor


@dataclass(frozen=True, eq=False)
class JoinLayer(Layer):
    joins: ClassVar = True
    positionwise: ClassVar = True

    @staticmethod
    def shifts(tensors: Sequence[Tensor]) -> list[int]:
        """How far left each input goes, to the largest `frac` among them."""
        frac = max(tensor.frac for tensor in tensors)
        return [frac - tensor.frac for tensor in tensors]

    def _aligned(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> list[Ints]:
        return [x << shift for x, shift in zip(arrays, self.shifts(tensors), strict=True)]

    def _aligned_ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> list[Ranges]:
        along = zip(ranges, self.shifts(tensors), strict=True)
        aligned = [tuple(word * (1 << shift) for word in words) for words, shift in along]
        self._check_joined([word for words in aligned for word in words])
        return aligned

    def _check_joined(self, ranges: Sequence[Interval]) -> None:
        self._check_width(ranges, advice="narrow its inputs, or bring their frac closer together")

    def _refuse_shapes(self, tensors: Sequence[Tensor], *, rule: str) -> None:
        along = zip(self.inputs, tensors, strict=True)
        shapes = " and ".join(f"{name!r} has shape {list(input.shape)}" for name, input in along)
        raise TwnccError(f"{shapes}; {rule}")
