"""`depth_to_space`: each run of channels is laid out as a block of positions in one channel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from twncc.errors import TwnccError
from twncc.fixed import Interval, Ints, Reals
from twncc.ir.c_code import CCode, loop
from twncc.ir.ops.growth import Growth, GrowthKeys
from twncc.ir.tensor import Ranges, Tensor


@dataclass(frozen=True, eq=False)
class DepthToSpace(Growth):
    """The input's channels run over the output's, then a block's rows, then its columns.

    So the fewest that fill a block are neighbours, and hardware can take few channels at a time.
    """

    kind: ClassVar = "depth_to_space"
    schema: ClassVar = GrowthKeys

    @classmethod
    def read(cls, keys: GrowthKeys, tensors: Sequence[Tensor], folder: Path) -> Self:
        return cls(keys.name, tuple(keys.factor))

    @property
    def depth(self) -> int:
        """The channels of the input that make one of the output."""
        return prod(self.factor)

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        super().check(tensor)
        if tensor.channels % self.depth:
            raise TwnccError(
                f"factor {list(self.factor)} makes blocks of {self.depth} positions, "
                f"which does not divide the {tensor.channels} channels of its input"
            )

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        grown = super().output(tensor)
        return replace(grown, shape=(*grown.shape[:-1], tensor.channels // self.depth))

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        starts = range(0, len(ranges[0]), self.depth)
        return tuple(Interval.hull(ranges[0][start : start + self.depth]) for start in starts)

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        return self.arranged(arrays[0])

    def real(self, x: Reals, *others: Reals) -> Reals:
        return self.arranged(x)

    def arranged(self, x: NDArray[Any]) -> NDArray[Any]:
        tensor = Tensor(x.shape[1:])
        shape = self.output(tensor).shape
        blocks = x.reshape(len(x), *(1, *self.sizes(tensor))[-2:], shape[-1], *self._block)
        return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(len(x), *shape)

    @property
    def _block(self) -> tuple[int, ...]:
        return (1, *self.factor)[-2:]

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        (rows, columns), (down, across) = (1, *self.sizes(tensor))[-2:], self._block
        cell = f"(row / {down} * {columns} + column / {across}) * {tensor.channels}"
        place = f"const value *cell = &x[{cell} + row % {down} * {across} + column % {across}];"
        copy = loop("k", tensor.channels // self.depth, f"*y++ = cell[k * {self.depth}];")
        return CCode(loop("row", rows * down, loop("column", columns * across, place, copy)))
