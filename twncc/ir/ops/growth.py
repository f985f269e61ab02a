"""What `upsample` and `depth_to_space` share: each position becomes a block of positions."""

from dataclasses import dataclass
from typing import Any

from twncc import limits
from twncc.errors import TwnccError
from twncc.ir.layer import Layer, LayerKeys
from twncc.ir.tensor import Tensor


class GrowthKeys(LayerKeys):
    factor: list[int]


@dataclass(frozen=True, eq=False)
class Growth(Layer):
    factor: tuple[int, ...]
    """The size of the block along each axis."""

    def keys(self) -> dict[str, Any]:
        return {"factor": self.factor}

    def sizes(self, tensor: Tensor) -> tuple[int, ...]:
        """Of the axes of its input. A vector is a frame of one position."""
        return tensor.shape[:-1] or (1,) * len(self.factor)

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        rank = len(tensor.shape) - 1
        if len(self.factor) not in ([rank] if rank else [1, 2]) or min(self.factor) < 1:
            entries = ("one or two entries", "one entry", "two entries")[rank]
            raise TwnccError(
                f"factor is {list(self.factor)}; for an input of shape {list(tensor.shape)} "
                f"it needs {entries} of at least 1"
            )
        limits.check(max(self.factor), limits.KERNEL_SIZE, what="factor")

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        along = zip(self.sizes(tensor), self.factor, strict=True)
        return Tensor((*(size * factor for size, factor in along), tensor.channels), tensor.frac)

    def describe(self) -> str:
        return f"by {'x'.join(map(str, self.factor))}"
