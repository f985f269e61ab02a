"""The integer layers for a quantiser, and for the element-wise layers that wait before it."""

from dataclasses import replace

import numpy as np

from twncc import limits
from twncc.fixed import Format, Interval
from twncc.ir.ops import Add
from twncc.passes.formats import exact_format, holding
from twncc.passes.integers import IntegerDraft, IntegerValue, magnitudes
from twncc.passes.real import Function, Quantizer, is_power_of_two
from twncc.passes.staircase import Stage, Stages, Staircase
from twncc.passes.stepped import quantized, stepped, tabulate

# A calibrated `affine` is right to half a step of this many bits, or of its own if it has more.
_LIKELY_BITS = 8
# These round towards zero or away from it, so an `affine` can do only one side of zero.
_MIRRORED = ("up", "down", "half_down")


def requantize(draft: IntegerDraft, value: IntegerValue, quantizer: Quantizer) -> IntegerValue:
    """The result of `quantizer` for `value`."""
    pending = value.pending
    if pending.curved:
        *before, last = pending.layers
        if isinstance(last, Function) and not (quantizer.exact and quantizer.has_few_levels):
            index = replace(value, pending=replace(pending, layers=tuple(before)))
            return _look_up(draft, index, last, quantizer)
        return stepped(draft, value, quantizer)
    low, high = quantizer.levels(np.stack([pending.low, pending.high]))
    if np.ptp(low) or np.ptp(high):
        return requantize(draft, draft.linear(value), quantizer)
    levels = Interval(int(low[0]), int(high[0]))
    stairs = Staircase(pending, draft.ranges[value.tensor], quantizer, levels)
    if not quantizer.widths and _changes_nothing(value, stairs):
        return draft.linear(value)
    if not quantizer.exact:
        bits = (quantizer.high - quantizer.low).bit_length()
        tolerance = 0.5 ** (max(_LIKELY_BITS - bits + 1, 1) + quantizer.finer_bits)
        return in_stages(draft, value, stairs, stairs.likely(tolerance))
    if stages := stairs.exact():
        return in_stages(draft, value, stairs, stages)
    if quantizer.rounding in _MIRRORED and levels.low < 0 < levels.high:
        return _by_halves(draft, value, quantizer)
    # What remains is float32's own error. In a sum it depends on the order of the additions, but
    # after another quantiser the model gives one result for each integer.
    if value.format and quantizer.has_few_levels:
        return stepped(draft, value, quantizer)
    return in_stages(draft, value, stairs, stairs.closest())


def _look_up(
    draft: IntegerDraft, value: IntegerValue, function: Function, quantizer: Quantizer
) -> IntegerValue:
    """The result of `function` and then `quantizer`, for a `value` alike in all channels."""
    value = draft.linear(value)
    step = value.pending.step
    if np.ptp(step) or np.ptp(value.pending.offset):
        # The values are alike, but a concat may have stored its inputs with unequal offsets.
        unit = np.full_like(step, magnitudes(step).min())
        value = draft.rescale(value, unit, tolerance=unit.min() * 2.0**-_LIKELY_BITS)
    span = Interval.hull(draft.ranges[value.tensor])
    if shift := ((span.high - span.low) // limits.TABLE_ENTRIES).bit_length():
        # A change of scale has added fraction bits that no table could hold.
        stage = Stage(np.ones_like(step), np.zeros_like(step), shift + 1, "nearest")
        span = _reached(draft, stage, value.tensor)
        format = holding(span, frac=draft.tensors[value.tensor].frac - stage.shift)
        tensor = draft.affine(draft.fresh(f"{function.name}_index"), stage, value.tensor, format)
        value = value.at(tensor, np.ldexp(value.pending.step, stage.shift), value.pending.offset)
    n = np.arange(span.low, span.high + 1)
    x = quantizer.dtype(value.pending.step[0] * n + value.pending.offset[0])
    levels = quantizer.levels(function.finite(np.asarray(x, float)))
    return tabulate(draft, function.name, value, levels, quantizer, first=span.low)


def _changes_nothing(value: IntegerValue, stairs: Staircase) -> bool:
    """Whether all that `value` can be is a level already, as when one quantiser repeats another."""
    slope, intercept = stairs.slope, stairs.intercept
    if not (value.format and value.pending.simple and is_power_of_two(slope) and slope[0] >= 1):
        return False
    n = np.stack([stairs.low, stairs.high])
    whole = np.ptp(intercept) == 0 and intercept[0] % 1 == 0
    unchanged = (
        np.array_equal(stairs(n), slope * n + intercept) and stairs.quantizer.rounding != "sign"
    )
    # With any other step, float32's error could move a value down from its level.
    nearest = stairs.quantizer.rounding in ("nearest", "even", "away", "half_down")
    return bool(whole and unchanged and (nearest or is_power_of_two(stairs.quantizer.gain)))


def in_stages(
    draft: IntegerDraft, value: IntegerValue, stairs: Staircase, stages: Stages
) -> IntegerValue:
    quantizer, levels, tensor = stairs.quantizer, stairs.levels, value.tensor
    name, frac, last = draft.name_for(value, quantizer.name), quantizer.frac, stages[-1]
    if len(stages) > 1:
        fine = holding((levels + Interval(-1, 1)) * (1 << last.shift), frac=frac + last.shift)
        tensor, name = draft.affine(name, stages[0], tensor, fine), quantizer.name
    reached = _reached(draft, last, tensor)
    even = last.rounding == "even"
    found = exact_format(levels, frac=frac, shifts=quantizer.shifts, even=even, reached=reached)
    found = (quantizer.widths, 0) if quantizer.widths else found
    if found is None or (found[1] and last.rounding == "away"):
        if last.rounding in ("even", "away"):
            tensor = draft.affine(name, last, tensor, holding(levels, frac=frac))
            last, name = _adding(0, like=last), quantizer.name
        else:
            # No format has just these levels, so one saturates above them and another below.
            wide = Format((levels.high - levels.low).bit_length() or 1, frac, False)
            shift = levels.high - wide.interval.high
            tensor = draft.affine(name, last, tensor, wide, shift)
            last, name = _adding(shift, like=last), quantizer.name
        source = replace(value, tensor=tensor, pending=replace(value.pending, layers=()))
        return in_stages(draft, source, stairs, (last,))
    format, shift = found
    tensor = draft.affine(name, last, tensor, format, shift)
    return quantized(draft, value, tensor, quantizer, format, shift)


def _adding(offset: int, *, like: Stage) -> Stage:
    ones = np.ones_like(like.multipliers)
    return Stage(ones, offset * ones, 0)


def _reached(draft: IntegerDraft, stage: Stage, tensor: int) -> Interval:
    results = stage(np.array([(word.low, word.high) for word in draft.ranges[tensor]]).T)
    return Interval(int(results.min()), int(results.max()))


def _by_halves(draft: IntegerDraft, value: IntegerValue, quantizer: Quantizer) -> IntegerValue:
    """The levels from zero up, plus those from zero down."""
    unpooled = replace(value, pending=replace(value.pending, pools=()))
    halves = [
        requantize(draft, unpooled, half)
        for half in (replace(quantizer, low=0), replace(quantizer, high=0))
    ]
    tensor = draft.add(Add(draft.fresh(f"{quantizer.name}_sum")), *(x.tensor for x in halves))
    offset = halves[0].pending.offset + halves[1].pending.offset - quantizer.value(0)
    format = holding(Interval.hull(draft.ranges[tensor]), frac=quantizer.frac)
    return draft.pooled(replace(value.at(tensor, halves[0].pending.step, offset), format=format))
