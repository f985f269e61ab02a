"""The integer network that fusing is writing, and changes of scale that lose nothing of note."""

from dataclasses import dataclass, replace

import numpy as np

from twncc.fixed import Format, Interval, Reals
from twncc.ir.graph import Input
from twncc.ir.layer import Layer
from twncc.ir.ops import Relu
from twncc.ir.tensor import Ranges, Tensor
from twncc.ir.wiring import INPUT
from twncc.passes.draft import Draft
from twncc.passes.formats import holding, round_coefficients
from twncc.passes.pending import Pending
from twncc.passes.real import Scale
from twncc.passes.staircase import Stage

PRECISION = 2.0**-23
"""A change of scale may err by this share of a value's range, as the model's float32 does."""
_WIDE = 1 << 28


@dataclass(frozen=True, eq=False)
class IntegerValue:
    """A real layer's result: `pending`, applied to the integers of the tensor numbered `tensor`.

    `format` is what they were last rounded to, and None for sums.
    """

    tensor: int
    pending: Pending
    format: Format | None

    def at(self, tensor: int, step: Reals, offset: Reals | float) -> "IntegerValue":
        """The same real value in other integers, with any pools still to come."""
        pending = Pending.linear(step, offset, channels=len(step))
        return IntegerValue(tensor, replace(pending, pools=self.pending.pools), self.format)


class IntegerDraft(Draft):
    """Integer layers so far, with the range of each tensor."""

    def __init__(self, beside: Draft) -> None:
        """New names differ from all that the draft `beside` has, or will have."""
        super().__init__(dict(zip(beside.inputs, beside.tensors, strict=False)), reserved=())
        self._reserved = beside._reserved
        self.ranges: list[Ranges] = [()] * len(self.inputs)
        self._used.update((INPUT, *self.inputs))
        self._linear: dict[IntegerValue, IntegerValue] = {}

    def take(self, number: int, input: Input) -> None:
        """Give that input its format, before any layer reads it."""
        self.tensors[number] = Tensor(input.shape, input.format.frac)
        self.ranges[number] = input.ranges

    def add(self, layer: Layer, *sources: int) -> int:
        ranges, tensors = [self.ranges[n] for n in sources], [self.tensors[n] for n in sources]
        self.ranges.append(layer.ranges(ranges, tensors))
        return super().add(layer, *sources)

    def ends(self, value: IntegerValue) -> Reals:
        """The least integer of each channel, then the greatest."""
        return np.array([(word.low, word.high) for word in self.ranges[value.tensor]], float).T

    def reach(self, value: IntegerValue) -> Reals:
        """The largest magnitude that each channel of a linear `value` can have."""
        pending = value.pending
        return np.asarray(np.abs(pending.step * self.ends(value) + pending.offset).max(axis=0))

    def scale(self, value: IntegerValue) -> Reals:
        """What the fixed-point numbers of its tensor have to be multiplied by."""
        return np.ldexp(value.pending.step, self.tensors[value.tensor].frac)

    def name_for(self, value: IntegerValue, otherwise: str | None = None) -> str:
        """An `affine` is named after the last scale that it applies."""
        scales = [layer.name for layer in value.pending.layers if isinstance(layer, Scale)]
        return scales[-1] if scales else otherwise or self.fresh("scale", numbered=True)

    def affine(self, name: str, stage: Stage, source: int, format: Format, less: int = 0) -> int:
        frac = self.tensors[source].frac
        return self.add(stage.affine(name, input_frac=frac, format=format, less=less), source)

    def rescale(
        self,
        value: IntegerValue,
        unit: Reals,
        *,
        tolerance: Reals | float,
        keep_offset: bool = False,
    ) -> IntegerValue:
        """`value` as multiples of `unit`, with as many more fraction bits as `tolerance` needs.

        With `keep_offset` the result may have an offset, even if `value` has none.
        """
        pending, (low, high) = value.pending, self.ends(value)
        ratio = pending.step / unit
        if np.all(ratio == 1) and (keep_offset or not pending.offset.any()):
            return value.at(value.tensor, unit, pending.offset)
        # The integer nearest to zero stays exact: zeros are common, and a floor switches on them.
        zero = np.rint(-pending.offset / np.where(pending.step, pending.step, np.inf)).clip(
            low, high
        )
        rest = pending.step * zero + pending.offset
        kept, reach = rest * keep_offset, np.maximum(high - zero, zero - low)
        a, b, bits = round_coefficients(
            ratio, (rest - kept) / unit, low=-reach, high=reach, tolerance=tolerance / np.abs(unit)
        )
        b = b - a * zero
        if np.all(a == 1) and (keep_offset or not b.any()):
            return value.at(value.tensor, unit, kept + b * unit)
        terms = np.ldexp([a, b], bits)
        ends = np.sort(terms[0] * np.stack([low, high]) + terms[1], axis=0)
        # Bits below the tolerance would pile up over several changes of scale.
        spare = int(np.log2(np.min(np.ldexp(tolerance / np.abs(unit), bits)).clip(min=2))) - 1
        shift = spare if np.abs(ends).max() > _WIDE else 0
        span = Interval(int(ends.min()) >> shift, (int(ends.max()) >> shift) + bool(shift))
        format = holding(span, frac=self.tensors[value.tensor].frac + bits - shift)
        stage = Stage(terms[0], terms[1], shift, "nearest")
        tensor = self.affine(self.name_for(value), stage, value.tensor, format)
        return value.at(tensor, np.ldexp(unit, shift - bits), kept)

    def linear(self, value: IntegerValue) -> IntegerValue:
        """`value` with nothing pending but `step * n + offset`."""
        pending = value.pending
        if not (pending.clipped or pending.pools):
            return value
        if value not in self._linear:
            self._linear[value] = self._flushed(value)
        return self._linear[value]

    def _flushed(self, value: IntegerValue) -> IntegerValue:
        pending = value.pending
        relus = (layer.name for layer in pending.layers if isinstance(layer, Relu))
        name = next(relus, None) or self.fresh("clip", numbered=True)
        # The bound that is applied last is exact, and the lower one is usually zero.
        value = _negated(self._at_least(_negated(value), -pending.high, name))
        value = self._at_least(value, pending.low, name)
        if pending.pools:
            step = value.pending.step
            value = self.rescale(value, magnitudes(step), tolerance=0.0, keep_offset=True)
        return self.pooled(value)

    def pooled(self, value: IntegerValue) -> IntegerValue:
        """`value`, whose steps are above zero, with its pools applied to its integers."""
        tensor = value.tensor
        for pool in value.pending.pools:
            tensor = self.add(pool, tensor)
        return replace(value, tensor=tensor, pending=replace(value.pending, pools=()))

    def _at_least(self, value: IntegerValue, bound: Reals, name: str) -> IntegerValue:
        """`max(value, bound)`, as `bound + relu(value - bound)`."""
        step, offset = value.pending.step, value.pending.offset
        least, greatest = np.sort(step * self.ends(value) + offset, axis=0)
        if np.all(least >= bound):
            return value.at(value.tensor, step, offset)
        # A bound out of reach moves to the edge of the range, where it takes no more bits.
        near = np.where(bound == offset, bound, bound.clip(least, greatest))
        above = value.at(value.tensor, step, offset - near)
        above = self.rescale(above, magnitudes(step), tolerance=PRECISION * self.reach(above))
        rectified = self.add(Relu(name), above.tensor)
        return value.at(rectified, above.pending.step, np.maximum(near, bound))


def _negated(value: IntegerValue) -> IntegerValue:
    return value.at(value.tensor, -value.pending.step, 0.0 - value.pending.offset)


def magnitudes(steps: Reals) -> Reals:
    """Units above zero for channels with these `steps`. A constant channel can take any."""
    return np.where(steps, np.abs(steps), np.abs(steps).max() or 1.0)
