"""Quantisers that a model computes in integer arithmetic, as TFLite's kernels do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from twncc.fixed import Interval, Ints, Reals
from twncc.passes.integers import IntegerDraft, IntegerValue
from twncc.passes.real import Quantizer
from twncc.passes.requantize import in_stages
from twncc.passes.rules.quantizer import QuantizerRule
from twncc.passes.staircase import Staircase
from twncc.passes.stepped import stepped

# Every function has saturated by here, and none overflows yet.
_SATURATED = 2.0**38


@dataclass(frozen=True, eq=False)
class IntegerQuantizer(Quantizer):
    """`function` of whole numbers, clipped. The result is the level itself.

    In each channel the function only rises or only falls, by about a level for each `step`.
    """

    function: Callable[[Ints], Ints] = field(kw_only=True)
    guard_bits: Ints = field(kw_only=True)
    """If it rounds twice, the fraction bits that the first rounding leaves."""

    @property
    def gain(self) -> Reals:
        return np.ones(())

    def value(self, levels: Ints | int) -> Reals:
        return np.asarray(levels, float)

    def levels(self, x: Reals) -> Ints:
        whole = np.rint(x).clip(-_SATURATED, _SATURATED).astype(np.int64)
        return self.function(whole).clip(self.low, self.high)


class IntegerQuantizerRule(QuantizerRule):
    kinds = (IntegerQuantizer,)  # type: ignore[assignment]

    def fuse(
        self, draft: IntegerDraft, layer: Quantizer, inputs: Sequence[IntegerValue]
    ) -> IntegerValue:
        assert isinstance(layer, IntegerQuantizer)
        if inputs[0].pending.curved:
            return stepped(draft, inputs[0], layer)
        value, levels = draft.linear(inputs[0]), Interval(layer.low, layer.high)
        stairs = Staircase(value.pending, draft.ranges[value.tensor], layer, levels)
        stages = stairs.rounded_twice(layer.guard_bits)
        if not (stages or np.allclose(value.pending.step, np.rint(value.pending.step))):
            stages = stairs.closest()  # Weights were rounded anew, so these are not its own sums.
        return in_stages(draft, value, stairs, stages) if stages else stepped(draft, value, layer)
