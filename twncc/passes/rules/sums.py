"""What products and window sums need of the values that they add up."""

import numpy as np

from twncc.fixed import Reals
from twncc.ir.layer import Layer
from twncc.ir.ops import Weighted
from twncc.passes.calibration import Activation, Calibration, Site
from twncc.passes.integers import PRECISION, IntegerDraft, IntegerValue, magnitudes
from twncc.passes.pending import groups_of, pads

# Taking in an offset may make a tensor's largest integer this many times as large.
_OFFSET_ROOM = 1 << 8


def rounded_operand(
    calibration: Calibration, layer: Layer, x: Activation, site: Site, *, per_channel: bool = False
) -> tuple[Activation, Reals]:
    """`x`, rounded unless `layer` can take it as it is, and its bounds with any padding."""
    pending, tensor = x.pending, calibration.draft.tensors[x.tensor]
    # A model's own levels take in their offset with no further rounding.
    uneven = pending.mixes_steps(layer) or (pending.misses_offset(layer, tensor) and not x.own)
    if x.summed or uneven or not pending.simple:
        x = calibration.settled(x, site, per_channel=per_channel)
    if pads(layer, tensor):
        return x, np.stack([np.minimum(x.bounds[0], 0), np.maximum(x.bounds[1], 0)])
    return x, x.bounds


def integer_operand(draft: IntegerDraft, layer: Layer, value: IntegerValue) -> IntegerValue:
    """`value` in integers that `layer` can add up as they are."""
    value = draft.linear(value)
    pending, reach, tensor = value.pending, draft.reach(value), draft.tensors[value.tensor]
    if not (pending.misses_offset(layer, tensor) or pending.mixes_steps(layer)):
        return value
    groups = groups_of(layer) if isinstance(layer, Weighted) else tensor.channels

    def largest_in_group(values: Reals) -> Reals:
        return np.repeat(values.reshape(groups, -1).max(axis=1), tensor.channels // groups)

    # A dead channel's offset would be a vast multiple of its own step.
    most = _OFFSET_ROOM * np.abs(draft.ends(value)).max(initial=1)
    unit = largest_in_group(np.maximum(magnitudes(pending.step), reach / most))
    tolerance = PRECISION * largest_in_group(reach)
    return draft.rescale(value, unit, tolerance=tolerance, keep_offset=not pads(layer, tensor))
