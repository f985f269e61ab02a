"""`multiply`: the exact product of two tensors, value by value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.ir.c_code import CCode, loop
from twncc.ir.ops.join import JoinLayer
from twncc.ir.tensor import Ranges, Tensor


@dataclass(frozen=True, eq=False)
class Multiply(JoinLayer):
    """One input, the gate, may have a single position or a single channel, which serves for all."""

    kind: ClassVar = "multiply"

    @staticmethod
    def gate(tensors: Sequence[Tensor]) -> int:
        """Which input is the gate. The output has the shape of the other."""
        return int(tensors[1].size <= tensors[0].size)

    @classmethod
    def fits(cls, tensors: Sequence[Tensor]) -> bool:
        gate, other = tensors[cls.gate(tensors)], tensors[1 - cls.gate(tensors)]
        positions_fit = gate.positions == 1 or gate.shape[:-1] == other.shape[:-1]
        return positions_fit and gate.channels in (1, other.channels)

    @classmethod
    def shapes(cls, tensors: Sequence[Tensor]) -> list[tuple[int, ...]]:
        """The inputs' shapes, with as many axes as the output has, so that they broadcast."""
        sizes = tensors[1 - cls.gate(tensors)].shape[:-1]
        return [(*(sizes if x.positions > 1 else [1] * len(sizes)), x.channels) for x in tensors]

    def check(self, tensor: Tensor, *others: Tensor) -> None:
        if len(others) > 1:
            raise TwnccError(f"inputs names {len(others) + 1} layers, and multiply reads two")
        if not self.fits(tensors := (tensor, *others)):
            rule = (
                "the inputs of a multiply need one shape, "
                "except that the smaller may have a single position or a single channel"
            )
            self._refuse_shapes(tensors, rule=rule)

    def output(self, tensor: Tensor, *others: Tensor) -> Tensor:
        tensors = (tensor, *others)
        return Tensor(tensors[1 - self.gate(tensors)].shape, tensor.frac + others[0].frac)

    def ranges(self, ranges: Sequence[Ranges], tensors: Sequence[Tensor]) -> Ranges:
        channels = self.output(*tensors).channels
        lefts, rights = (spans * (channels // len(spans)) for spans in ranges)
        products = tuple(left.times(right) for left, right in zip(lefts, rights, strict=True))
        self._check_width(products, advice="narrow its inputs")
        return products

    def integer(self, arrays: Sequence[Ints], tensors: Sequence[Tensor]) -> Ints:
        products: Ints = self._broadcast(arrays)
        return products

    def real(self, x: Reals, *others: Reals) -> Reals:
        products: Reals = self._broadcast([x, *others])
        return products

    def _broadcast(self, arrays: Sequence[Any]) -> Any:
        shapes = self.shapes([Tensor(x.shape[1:]) for x in arrays])
        left, right = (x.reshape(len(x), *shape) for x, shape in zip(arrays, shapes, strict=True))
        return left * right

    def c_code(self, tensor: Tensor, *others: Tensor) -> CCode:
        output = self.output(tensor, *others)

        def operand(number: int, x: Tensor) -> str:
            terms = [f"position * {x.channels}"] * (x.positions > 1) + ["k"] * (x.channels > 1)
            return f"x{number}[{' + '.join(terms) or 0}]"

        product = f"*y++ = (value)((int64_t){operand(0, tensor)} * {operand(1, others[0])});"
        return CCode(loop("position", output.positions, loop("k", output.channels, product)))
