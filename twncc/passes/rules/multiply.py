"""The product of two tensors."""

from collections.abc import Sequence

import numpy as np

from twncc.ir.ops import Multiply
from twncc.passes.calibration import Activation, Calibration, Outlook, Site
from twncc.passes.integers import PRECISION, IntegerDraft, IntegerValue, magnitudes
from twncc.passes.pending import Pending
from twncc.passes.rules.rule import LayerRule


class MultiplyRule(LayerRule[Multiply]):
    kinds = (Multiply,)

    def outlook(self, layer: Multiply, after: Outlook) -> Outlook:
        return Outlook(after.guarded)

    def calibrate(
        self, calibration: Calibration, layer: Multiply, inputs: Sequence[Activation], site: Site
    ) -> Activation:
        left, right = (
            calibration.settled(x, site)
            if x.summed or not x.pending.simple or x.pending.offset.any()
            else x
            for x in inputs
        )
        corners = np.concatenate([left.bounds * end for end in right.bounds])
        bounds = np.stack([corners.min(axis=0), corners.max(axis=0)])
        return calibration.apply(layer, [left, right], bounds, summed=True)

    def fuse(
        self, draft: IntegerDraft, layer: Multiply, inputs: Sequence[IntegerValue]
    ) -> IntegerValue:
        """The steps multiply, once each operand's integers have taken in its offset."""
        left, right = (
            draft.rescale(x, magnitudes(x.pending.step), tolerance=PRECISION * draft.reach(x))
            if x.pending.offset.any()
            else x
            for x in map(draft.linear, inputs)
        )
        step = left.pending.step * right.pending.step
        tensor = draft.add(layer, left.tensor, right.tensor)
        return IntegerValue(tensor, Pending.linear(step, 0.0, channels=len(step)), None)
