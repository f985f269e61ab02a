"""Layers that move values or copy them: upsampling, depth-to-space and a choice of channels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from twncc.fixed import Interval, Reals
from twncc.ir.ops.depth_to_space import DepthToSpace
from twncc.ir.ops.select import Select
from twncc.ir.ops.upsample import Upsample
from twncc.passes.calibration import OUTPUT_BITS, Activation, Calibration, Site
from twncc.passes.formats import holding
from twncc.passes.integers import PRECISION, IntegerDraft, IntegerValue, magnitudes
from twncc.passes.rules.rule import LayerRule
from twncc.passes.rules.sums import rounded_operand


class SelectRule(LayerRule[Select]):
    kinds = (Select,)

    def calibrate(
        self, calibration: Calibration, layer: Select, inputs: Sequence[Activation], site: Site
    ) -> Activation:
        # Wires cost nothing at any width, so sums stay whole for the layers that follow.
        (x,) = inputs
        x = x if x.pending.simple and not x.rounded else calibration.settled(x, site)
        return calibration.apply(layer, [x], layer.real(x.bounds), summed=x.summed, own=x.own)

    def fuse(
        self, draft: IntegerDraft, layer: Select, inputs: Sequence[IntegerValue]
    ) -> IntegerValue:
        value = draft.linear(inputs[0])
        step, offset = map(layer.real, (value.pending.step, value.pending.offset))
        return _moved(draft, value.at(draft.add(layer, value.tensor), step, offset))


class UpsampleRule(LayerRule[Upsample]):
    kinds = (Upsample,)

    def calibrate(
        self, calibration: Calibration, layer: Upsample, inputs: Sequence[Activation], site: Site
    ) -> Activation:
        x = _stored(calibration, layer, inputs[0], site)
        gain = layer.gain(calibration.draft.tensors[x.tensor])
        return calibration.apply(
            layer, [x], x.bounds * gain, summed=x.summed or gain > 1, own=x.own
        )

    def fuse(
        self, draft: IntegerDraft, layer: Upsample, inputs: Sequence[IntegerValue]
    ) -> IntegerValue:
        value = draft.linear(inputs[0])
        pending, gain = value.pending, layer.gain(draft.tensors[value.tensor])
        grown = value.at(draft.add(layer, value.tensor), pending.step, pending.offset * gain)
        return grown if gain == 1 else replace(grown, format=None)


class DepthToSpaceRule(LayerRule[DepthToSpace]):
    kinds = (DepthToSpace,)

    def calibrate(
        self,
        calibration: Calibration,
        layer: DepthToSpace,
        inputs: Sequence[Activation],
        site: Site,
    ) -> Activation:
        x = _stored(calibration, layer, inputs[0], site)
        if not _alike(layer, x.pending.step, x.pending.offset):
            x = calibration.settled(x, site)
        low, high = x.bounds.reshape(2, -1, layer.depth)
        bounds = np.stack([low.min(axis=1), high.max(axis=1)])
        return calibration.apply(layer, [x], bounds, summed=x.summed, own=x.own)

    def fuse(
        self, draft: IntegerDraft, layer: DepthToSpace, inputs: Sequence[IntegerValue]
    ) -> IntegerValue:
        """The channels that become one need one step and one offset."""
        value, depth = draft.linear(inputs[0]), layer.depth
        if not _alike(layer, value.pending.step, value.pending.offset):
            unit, reach = (
                values.reshape(-1, depth).max(axis=1).repeat(depth)
                for values in (magnitudes(value.pending.step), draft.reach(value))
            )
            value = draft.rescale(value, unit, tolerance=PRECISION * reach)
        step, offset = value.pending.step[::depth], value.pending.offset[::depth]
        return _moved(draft, value.at(draft.add(layer, value.tensor), step, offset))


def _stored(
    calibration: Calibration, layer: Upsample | DepthToSpace, x: Activation, site: Site
) -> Activation:
    """`x` as narrow as a line buffer should hold it, or in the output's width if it ends there."""
    if not site.readers and (x.summed or not x.pending.simple):
        return calibration.settled(x, site, extra=OUTPUT_BITS)
    return rounded_operand(calibration, layer, x, site)[0]


def _alike(layer: DepthToSpace, *per_channel: Reals) -> bool:
    return not np.ptp(np.reshape(per_channel, (-1, layer.depth)), axis=1).any()


def _moved(draft: IntegerDraft, value: IntegerValue) -> IntegerValue:
    """`value` with a format for its channels as they now are."""
    if value.format is None or not value.format.channel_bits:
        return value
    ranges, frac = draft.ranges[value.tensor], draft.tensors[value.tensor].frac
    return replace(value, format=holding(Interval.hull(ranges), frac=frac))
