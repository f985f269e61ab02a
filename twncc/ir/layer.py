"""What every kind of layer provides. The kinds are in `ops/`, a file each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from twncc import limits
from twncc.errors import TwnccError
from twncc.fixed import Format, Interval, Ints, Reals
from twncc.io.toml_file import Keys
from twncc.ir.c_code import CCode
from twncc.ir.tensor import Ranges, Tensor
from twncc.ir.windows import Axis


class LayerKeys(Keys):
    kind: str
    name: str
    inputs: list[str] | None = None


class FileKeys(LayerKeys):
    header: bool | None = None


@dataclass(frozen=True, eq=False)
class Layer:
    """One operation of a graph. Its methods take one tensor, array or range per input."""

    name: str
    inputs: tuple[str, ...] = field(default=(), kw_only=True)
    """The earlier layers that it reads. None stands for the layer before."""

    kind: ClassVar[str]
    """Its name in network.toml."""
    schema: ClassVar[type[LayerKeys]] = LayerKeys
    file_key: ClassVar[str | None] = None
    """The key that names its file of numbers, if it has one."""
    joins: ClassVar[bool] = False
    """Whether it reads two or more tensors, and not exactly one."""
    positionwise: ClassVar[bool] = False
    """Whether each position of its output follows from that position of its inputs alone."""

    @classmethod
    def read(cls, keys: Any, tensors: Sequence[Tensor], folder: Path) -> Self:
        """The layer that `keys`, an instance of `schema`, describe in a network in `folder`."""
        return cls(keys.name)

    def keys(self) -> dict[str, Any]:
        """What to write of `schema`, besides the common keys and `file_key`. None is left out."""
        return {}

    def numbers(self) -> NDArray[Any]:
        """The contents of the file under `file_key`."""
        raise NotImplementedError

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        """Refuse inputs that do not fit, and settings that break a rule."""

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        return tensor

    def axes(self, tensor: Tensor) -> tuple[Axis, ...]:
        """The window that it slides along each axis of `tensor`, if any. Rates follow from it."""
        return ()

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        """An interval per output channel. Refuses arithmetic that could pass 64 bits."""
        raise NotImplementedError

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        """The exact output for arrays of shape `(frames, *shape)`, within accepted `ranges`."""
        raise NotImplementedError

    def real(self, x: Reals, *others: Reals) -> Reals:
        """The output in real numbers, with no rounding or saturation."""
        raise NotImplementedError

    def lower(self, tensor: Tensor, *others: Tensor) -> "Layer":
        """The layer that hardware and C are built from."""
        return self

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        """`integer` for one frame, in C. A kind that lowers to another needs none."""
        raise NotImplementedError

    def describe(self) -> str:
        """Its settings in a few words."""
        return ""

    def _check_width(self, ranges: Sequence[Interval], *, advice: str) -> None:
        bits = Interval.hull(ranges).signed_bits
        if bits > limits.ARITHMETIC_BITS:
            raise TwnccError(
                f"layer {self.name!r}: its arithmetic needs {bits} bits, sign included, and the "
                f"limit is {limits.ARITHMETIC_BITS}; {advice}"
            )


@dataclass(frozen=True, eq=False)
class Derived(Layer):
    """A kind that is a special case of another. It defines `lower`, and all else follows."""

    def lower(self, tensor: Tensor, *others: Tensor) -> Layer:
        raise NotImplementedError

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        self.lower(tensor, *others).check(tensor, *others)

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        return self.lower(tensor, *others).output(tensor, *others)

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        return self.lower(*tensors).ranges(ranges, tensors)

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        return self.lower(*tensors).integer(arrays, tensors)

    def real(self, x: Reals, *others: Reals) -> Reals:
        return self.lower(*(Tensor(input.shape[1:]) for input in (x, *others))).real(x, *others)


class Saturating(Layer):
    """A kind whose results are held to a `format` of the user's choice."""

    format: Format

    def before_saturation(
        self, arrays: Sequence[Ints], tensors: Sequence[Tensor]
    ) -> tuple[Ints, NDArray[np.bool_] | None]:
        """The unclipped results and, if it is the input that saturates, a mask of where."""
        raise NotImplementedError


def named_file(folder: Path, name: str) -> Path:
    # A network written on Windows must load elsewhere.
    return folder / name.replace("\\", "/")
