"""Recurrent cells: the formats of their sums, their state and their memory."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, log2

import numpy as np

from twncc.fixed import Format, Reals
from twncc.ir.cell import CURVES, Arithmetic
from twncc.ir.ops.recurrent import FINEST_SUM, MOST_MEMORY_BITS, MOST_STATE_BITS, Recurrent
from twncc.passes.calibration import Activation, Calibration, Outlook, Site
from twncc.passes.formats import covering_format
from twncc.passes.integers import PRECISION, IntegerDraft, IntegerValue
from twncc.passes.pending import Pending
from twncc.passes.rules.rule import LayerRule
from twncc.passes.weights import find_grid

_LEAST_BITS = 4
# A table with this many fraction bits in its address has 4,096 entries.
_FINEST_TABLE = 8
# Formats hold this many times the largest value seen, since an error in a state lasts.
_ROOM = 1.5


class RecurrentRule(LayerRule[Recurrent]):
    kinds = (Recurrent,)

    def outlook(self, layer: Recurrent, after: Outlook) -> Outlook:
        return Outlook(after.guarded)

    def calibrate(
        self, calibration: Calibration, layer: Recurrent, inputs: Sequence[Activation], site: Site
    ) -> Activation:
        (x,), room = inputs, calibration.headroom or _ROOM
        bits = min(max(calibration.bits, _LEAST_BITS), MOST_STATE_BITS)
        layer.unroll(x.x, seen := _Peaks(layer.activation, layer.gate_activation))
        format, frac = Format(bits, bits - 1, True, narrow=True), min(bits - 2, _FINEST_TABLE)
        if layer.activation not in CURVES:
            ends = [-seen.activations * (layer.activation == "linear"), seen.activations]
            format = covering_format(np.array(ends) * room, bits=bits)
            format = replace(format, frac=int(np.clip(format.frac, -MOST_STATE_BITS, bits + 4)))
            frac = min(max(frac, format.frac), FINEST_SUM)
        memory_bits = min(_bits_for(seen.memory * room, format.frac), MOST_MEMORY_BITS)
        limit = min(layer.memory_limit, 2.0 ** (memory_bits - 1 - format.frac))
        layer = replace(layer, format=format, memory_limit=limit)
        peak = np.abs(calibration.seen(x)).max() * _ROOM
        x = calibration.round(x, Format(_bits_for(peak, frac), frac, signed=True))
        bounds = np.ldexp(np.array(format.bounds, float), -format.frac) + np.zeros(layer.units)
        return calibration.apply(layer, [x], bounds)

    def fuse(
        self, draft: IntegerDraft, layer: Recurrent, inputs: Sequence[IntegerValue]
    ) -> IntegerValue:
        x = draft.linear(inputs[0])
        unit = np.full_like(x.pending.step, 2.0 ** -draft.tensors[x.tensor].frac)
        x = draft.rescale(x, unit, tolerance=PRECISION * draft.reach(x))
        grid = find_grid(layer.numbers())
        assert grid is not None
        gains = np.ldexp(grid.step, grid.frac or 0) * layer.gain
        # The largest gain gets a bit more than the state has.
        frac = layer.format.bits + 1 - int(np.frexp(np.abs(gains).max())[1])
        cell = replace(
            layer,
            weights=grid.integers,
            weight_frac=grid.frac,
            gain=_on_grid(gains, frac),
            coefficient_frac=frac,
            bias=_on_grid(layer.bias, draft.tensors[x.tensor].frac),
        )
        pending = Pending.linear(2.0**-layer.format.frac, 0.0, channels=layer.units)
        return IntegerValue(draft.add(cell, x.tensor), pending, layer.format)


class _Peaks(Arithmetic):
    """Notes the largest size of an activation's result, and of an LSTM's memory."""

    activations = memory = 0.0

    def activate(self, x: Reals) -> Reals:
        y: Reals = super().activate(x)
        self.activations = max(self.activations, float(np.abs(y).max()))
        return y

    def remember(self, x: Reals, limit: float) -> Reals:
        y: Reals = super().remember(x, limit)
        self.memory = max(self.memory, float(np.abs(y).max()))
        return y


def _bits_for(peak: float, frac: int) -> int:
    """Of a signed word."""
    return max(ceil(log2(peak * 2.0**frac + 1)) + 1, 2)


def _on_grid(values: Reals | float, frac: int) -> Reals | float:
    """One number, if they are all alike."""
    rounded = np.ldexp(np.rint(np.ldexp(values, frac)), -frac) + 0.0
    return np.asarray(rounded) if np.ptp(rounded) else float(np.max(rounded))
