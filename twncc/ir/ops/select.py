"""`select`: some of the channels, in any order. It splits, slices and shuffles them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.ir.c_code import CCode, loop
from twncc.ir.layer import Layer, LayerKeys
from twncc.ir.tensor import Ranges, Tensor


class SelectKeys(LayerKeys):
    channels: list[int]


@dataclass(frozen=True, eq=False)
class Select(Layer):
    kind: ClassVar = "select"
    schema: ClassVar = SelectKeys
    positionwise: ClassVar = True
    channels: tuple[int, ...]
    """For each channel of the output, the one of the input that it copies."""

    @classmethod
    def read(cls, keys: SelectKeys, tensors: Sequence[Tensor], folder: Path) -> Self:
        return cls(keys.name, tuple(keys.channels))

    def keys(self) -> dict[str, Any]:
        return {"channels": self.channels}

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        rule = f"its input has the channels 0 to {tensor.channels - 1}"
        if not self.channels:
            raise TwnccError(f"channels is empty; {rule}")
        for channel in self.channels:
            if not 0 <= channel < tensor.channels:
                raise TwnccError(f"channels holds {channel}; {rule}")

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        return Tensor((*tensor.shape[:-1], len(self.channels)), tensor.frac)

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        return tuple(ranges[0][channel] for channel in self.channels)

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        return arrays[0].take(self.channels, axis=-1)

    def real(self, x: Reals, *others: Reals) -> Reals:
        return x.take(self.channels, axis=-1)

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        copy = loop("k", len(self.channels), "*y++ = x[channels[k]];")
        body = loop("position", tensor.positions, copy, f"x += {tensor.channels};")
        return CCode(body, {"channels": self.channels})

    def describe(self) -> str:
        return f"{len(self.channels)} channel(s)"
