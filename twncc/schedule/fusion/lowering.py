"""What each kind of layer makes of the values of one position."""

from collections.abc import Sequence

import numpy as np

from twncc.adders.digits import unshared_adders
from twncc.adders.graph import AdderGraph
from twncc.blocks.datapath.block import OutputLane
from twncc.blocks.datapath.words import Rounded, Saturated, Word
from twncc.fixed import Interval, Ints, low_zeros
from twncc.ir.ops import Add, Affine, Concat, Conv, Dense, Relu, Table
from twncc.ir.ops.select import Select
from twncc.schedule.context import LayerContext
from twncc.schedule.fusion.linear import Linear, is_signed_digit
from twncc.schedule.fusion.scales import ChannelScale, input_bits, staircase, truth_table
from twncc.schedule.fusion.sums import SumBuilder
from twncc.schedule.order import Operation

Values = list[Linear]
# Comparators are weighed against a multiplier for results of up to this many steps.
_MOST_THRESHOLDS = 15
# A truth table may have this many more inputs than a LUT.
_EXTRA_TABLE_BITS = 2


def is_pointwise(operation: Operation, lut_inputs: int) -> bool:
    """Whether it can be lowered, and reads only the position that it writes."""
    match layer := operation.layer:
        case Dense():
            return operation.input.positions == 1
        case Conv():
            return all(
                axis.kernel == axis.stride == 1 and not axis.padded for axis in operation.axes
            )
        case Table():
            return (len(layer.values) - 1).bit_length() < lut_inputs + _EXTRA_TABLE_BITS
    return isinstance(layer, Affine | Relu | Add | Concat | Select)


class Lowering:
    """Values stay `Linear` for as long as they can, and get adders only where they are rounded."""

    def __init__(self, context: LayerContext, operands: int, *, heaps: bool) -> None:
        self._context, self._operands = context, operands
        self._family = context.settings.family
        self.sums = SumBuilder(operands, self._search, heaps=heaps)
        self.matrices: list[tuple[Ints, int]] = []

    def lower(self, name: str, operation: Operation, inputs: Sequence[Values]) -> Values:
        values = inputs[0]
        match layer := operation.layer:
            case Conv():
                return self.product(name, values, layer.matrix())
            case Dense():
                return self.product(name, values, layer.weights)
            case Affine():
                return self._affine(name, operation, layer, values)
            case Relu():
                limits = [Interval(0, max(value.interval.high, 0)) for value in values]
                return self._clipped(name, values, [0] * len(values), limits)
            case Table():
                return self._table(name, layer, values)
            case Select():
                return [values[channel] for channel in layer.channels]
        assert isinstance(layer, Add | Concat)
        along = zip(inputs, layer.shifts(operation.inputs), strict=True)
        aligned = [[value.scaled(1 << shift) for value in values] for values, shift in along]
        if isinstance(layer, Concat):
            return [value for values in aligned for value in values]
        return [Linear.total((term, 1) for term in terms) for terms in zip(*aligned, strict=True)]

    def product(self, name: str, values: Values, matrix: Ints) -> Values:
        """The inputs' shifts join the matrix, and their constants the outputs' biases."""
        values = self._wired(f"{name}_in", values, [not value.is_wiring for value in values])
        return [
            Linear.total((values[row], int(column[row])) for row in np.flatnonzero(column))
            for column in matrix.T
        ]

    def results(self, name: str, values: Values) -> list[OutputLane]:
        # The bits of a constant that lie below the sum are only wired on.
        lows = [value.constant % (1 << value.low_zeros) if value.terms else 0 for value in values]
        highs = [value.scaled(1, -low) for value, low in zip(values, lows, strict=True)]
        results = []
        for value, low in zip(self.sums.build(name, highs, [0] * len(values)), lows, strict=True):
            word, factor = next(iter(value.terms.items()), (None, 1))
            results.append(OutputLane(word, low_zeros(factor), value.constant + low))
        return results

    def _search(self, matrix: Ints) -> AdderGraph:
        self.matrices.append((matrix, self._operands))
        return self._context.graphs.graph(self._context.operation.layer, matrix, self._operands)

    def _wired(self, name: str, values: Values, wanted: Sequence[bool]) -> Values:
        """`values`, with adders for all but the constants of those that are `wanted`."""
        sums = [Linear(value.terms) for value, wants in zip(values, wanted, strict=True) if wants]
        built = iter(self.sums.build(name, sums, [0] * len(sums)))
        return [
            next(built).scaled(1, value.constant) if wants else value
            for value, wants in zip(values, wanted, strict=True)
        ]

    def _affine(self, name: str, operation: Operation, layer: Affine, values: Values) -> Values:
        multipliers, offsets, shift = layer.terms(operation.input.frac)
        scales = []
        for value, m, offset, limits in zip(
            values, multipliers, offsets, layer.format.ranges(len(values)), strict=True
        ):
            total = value.scaled(m, offset)
            meets_halves = not total.constant % (1 << min(total.low_zeros, shift)) and shift > 0
            settles = meets_halves and layer.rounding in ("even", "away")
            limits = Interval(0, limits.high) if operation.relu else limits
            scales.append(ChannelScale(layer, m, offset, shift, limits, settles))

        done: dict[int, Linear] = {}

        def finish_early(*, comparators: bool) -> None:
            for n, (value, scale) in enumerate(zip(values, scales, strict=True)):
                if n not in done and (
                    found := self._direct(f"{name}_y{n}", value, scale, comparators)
                ):
                    done[n] = found

        finish_early(comparators=False)
        # A multiplier of several digits is cheaper once, behind the sum, than in every weight.
        multiplied = [
            n not in done and (scale.settles_halves or not is_signed_digit(scale.multiplier))
            for n, scale in enumerate(scales)
        ]
        if any(multiplied):
            values = self._wired(f"{name}_in", values, [n not in done for n in range(len(values))])
        for n in np.flatnonzero(multiplied).tolist():
            for word, factor in values[n].terms.items():
                scales[n] = scales[n].of_word(factor, values[n].constant).shortest(word.interval)
                values[n] = Linear({word: 1})
        finish_early(comparators=True)
        rest = [n for n in range(len(values)) if n not in done]
        rounded = self._rounded(name, [values[n] for n in rest], [scales[n] for n in rest])
        done |= zip(rest, rounded, strict=True)
        return [done[n] for n in range(len(values))]

    def _direct(
        self, name: str, value: Linear, scale: ChannelScale, comparators: bool
    ) -> Linear | None:
        """A constant, a truth table or comparators, if that is cheaper than adders and a clip."""
        results, family = scale.results(value.interval), self._family
        if results.low == results.high:
            return Linear({}, results.low)
        ways: list[Word] = []
        if input_bits(value) <= family.lut_inputs + _EXTRA_TABLE_BITS:
            ways.append(truth_table(name, value, scale))
        if comparators and value.is_wiring and results.high - results.low <= _MOST_THRESHOLDS:
            ((word, factor),) = value.terms.items()
            ways.append(staircase(name, word, scale.of_word(factor, value.constant)))
        if not ways:
            return None
        total = value.scaled(scale.multiplier, scale.offset)
        clips = any(
            scale(x) != scale.unclipped(x) for x in (value.interval.low, value.interval.high)
        )
        if (
            not clips
            and not scale.settles_halves
            and total.low_zeros >= scale.shift
            and total.is_wiring
        ):
            return None
        adders = unshared_adders(np.array([*total.terms.values()])[:, None])
        adders += bool(total.constant >> total.low_zeros) + scale.settles_halves
        widest = max(word.interval.bits for word in value.terms)
        arithmetic = family.adder(widest + 2) * adders + results.bits * clips
        best = min(ways, key=lambda way: way.luts(family, registered=False))
        return Linear.of(best) if best.luts(family, registered=False) < arithmetic else None

    def _rounded(self, name: str, values: Values, scales: Sequence[ChannelScale]) -> Values:
        totals, shifts = [], []
        for value, scale in zip(values, scales, strict=True):
            total = value.scaled(scale.multiplier, scale.offset)
            exact = 0 if scale.settles_halves else min(total.low_zeros, scale.shift)
            totals.append(total.shifted(exact))
            shifts.append(scale.shift - exact)
        ties = [n for n, scale in enumerate(scales) if scale.settles_halves]
        sums = self.sums.build(f"{name}_tie", [totals[n] for n in ties], [0] * len(ties))
        for n, total in zip(ties, sums, strict=True):
            ((word, factor),), scale = total.terms.items(), scales[n]
            shift = shifts[n] - low_zeros(factor)
            ends = (scale.unclipped(x) for x in (values[n].interval.low, values[n].interval.high))
            span, rounding = Interval(*sorted(ends)), scale.layer.rounding
            word = Rounded(f"{name}_rounded{n}", span, (word,), shift=shift, rounding=rounding)
            totals[n], shifts[n] = Linear.of(word), 0
        return self._clipped(name, totals, shifts, [scale.limits for scale in scales])

    def _clipped(
        self, name: str, totals: Values, shifts: Sequence[int], limits: Sequence[Interval]
    ) -> Values:
        """Each total shifted right and clipped. A clip that its range cannot reach is not built."""
        results, spans = list(totals), {}
        for n, (total, shift, limit) in enumerate(zip(totals, shifts, limits, strict=True)):
            span = Interval(total.interval.low >> shift, total.interval.high >> shift)
            kept = Interval(limit.clip(span.low), limit.clip(span.high))
            if kept.low == kept.high:
                results[n] = Linear({}, kept.low)
            elif shift or kept != span:
                spans[n] = span, kept
        built = self.sums.build(name, [totals[n] for n in spans], [shifts[n] for n in spans])
        for (n, (span, kept)), total in zip(spans.items(), built, strict=True):
            results[n] = total
            if kept != span:
                ((word, factor),) = total.terms.items()
                shift = low_zeros(factor)
                clip = Saturated(f"{name}_y{n}", kept, (word,), limits=limits[n], shift=shift)
                results[n] = Linear.of(clip)
        return results

    def _table(self, name: str, layer: Table, values: Values) -> Values:
        places, most = (
            Interval(0, len(layer.values) - 1),
            self._family.lut_inputs + _EXTRA_TABLE_BITS,
        )
        indices = [value.scaled(1, -layer.first) for value in values]
        wide = [n for n, index in enumerate(indices) if input_bits(index) > most]
        narrow = self.sums.build(f"{name}_in", [indices[n] for n in wide], [0] * len(wide))
        narrow = self._clipped(f"{name}_index", narrow, [0] * len(wide), [places] * len(wide))
        for n, index in zip(wide, narrow, strict=True):
            indices[n] = index
        return [
            Linear.of(
                truth_table(f"{name}_y{n}", index, lambda x: int(layer.values[places.clip(x)]))
            )
            for n, index in enumerate(indices)
        ]
