"""Products, in DSPs or as a tree of adders in LUTs, whichever the family finds cheaper."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from twncc.adders.digits import signed_digits
from twncc.blocks.parts.adders import add_words
from twncc.blocks.parts.reduction import levels
from twncc.blocks.stream import values_of
from twncc.fixed import Interval, low_zeros
from twncc.targets.bitwise import resize
from twncc.targets.family import Dsp, Family
from twncc.targets.resources import Resources

Register = Callable[[str, Value], Signal]
"""Gives a value a clock later, in a register of that name."""


@dataclass(frozen=True)
class Multiplier:
    """The cost and delay of `multiply` for words in these intervals."""

    left: Interval
    right: Interval
    constant: bool = False
    """Whether `right` is a constant, its one member."""

    def resources(self, family: Family, *, clocks: int = 1) -> Resources:
        """All but the last of the registers."""
        total, bits = self._logic(family), self.left.signed_bits + self.right.signed_bits
        if total.dsps and _is_cut(family, self, clocks):
            lefts, rights = _cut_widths(family.fabric.dsp, self)
            dsps = len(lefts) * len(rights)
            total = Resources((dsps - 1) * (bits - min(lefts[0], rights[0])), dsps=dsps)
        if total.dsps:
            return total + Resources(flip_flops=bits * (clocks - 1))
        wide = self.left.bits if self.constant else max(self.left.bits, self.right.bits)
        operands = family.adders.most_operands
        merged = (operands**level for level in _cuts(self._rows, clocks, operands))
        held = sum(ceil(self._rows / rows) * min(wide + rows, bits) for rows in merged)
        return total + Resources(flip_flops=held)

    def clocks(self, family: Family, clock_mhz: float | None) -> int:
        """How many it takes to meet the clock."""
        if clock_mhz is None or family.portable:
            return 1
        model, bits = family.adders, self.left.bits + self.right.bits
        if self._logic(family).dsps:
            if not _is_cut(family, self, clocks=2):
                dsp, narrow = family.fabric.dsp, min(self.left.signed_bits, self.right.signed_bits)
                return 2 if narrow > max(dsp.operand_bits) and clock_mhz > dsp.wide_mhz else 1
            ns = model.stage + (family.fabric.dsp.ns or 0) + model.level + model.carry * bits / 2
            return 1 if ns <= 1000 / clock_mhz else 2
        level = model.level + model.third_operand * (model.most_operands == 3)
        at_once = max((1000 / clock_mhz - model.stage - model.carry * bits) // level, 1)
        depth = levels(self._rows, model.most_operands) + (not self.constant)
        return max(ceil(depth / at_once), 1)

    @property
    def _rows(self) -> int:
        if self.constant:
            return len(_signed_digits(self.right.low))
        return min(self.left.bits, self.right.bits)

    def _logic(self, family: Family) -> Resources:
        if not self.constant:
            return family.multiplier(self.left.signed_bits, self.right.signed_bits)
        odd = self.right.low >> low_zeros(self.right.low)
        bits, terms = Interval(odd, odd).signed_bits, len(_signed_digits(odd))
        return family.multiplier(self.left.signed_bits, bits, terms=terms)


def multiply(
    m: Module,
    family: Family,
    left: Value,
    right: Value,
    *,
    register: Register,
    name: str,
    clocks: int = 1,
) -> Value:
    """`left * right`, `clocks` clocks later. `right` may be a constant."""
    multiplier = Multiplier(_values(left), _values(right), isinstance(right, Const))
    if family.portable or multiplier.resources(family).dsps:
        return _in_dsps(family, multiplier, left, right, register, name, clocks)
    rows = _partial_products(left, right)
    operands = family.adders.most_operands
    cuts = _cuts(len(rows), clocks, operands)
    for level in range(levels(len(rows), operands) + 1):
        if level:
            groups = (rows[start : start + operands] for start in range(0, len(rows), operands))
            registered = level in cuts or len(rows) <= operands
            rows = [
                _sum(*group)
                if len(group) < 3
                else _sum3(m, family, f"{name}_{level}_{n}", group, registered=registered)
                for n, group in enumerate(groups)
            ]
        for cut in (n for n, after in enumerate(cuts) if after == level):
            rows = [
                row._replace(word=register(f"{name}_part{cut}_{n}", row.word))
                for n, row in enumerate(rows)
            ]
    word, shift, minus = rows[0]
    return register(name, -word if minus else word).shift_left(shift)


def _in_dsps(
    family: Family,
    multiplier: Multiplier,
    left: Value,
    right: Value,
    register: Register,
    name: str,
    clocks: int,
) -> Value:
    dsp, names = family.fabric.dsp, [*(f"{name}_early{n}" for n in range(clocks - 1)), name]

    def registered(name: str, left: Value, right: Value) -> Value:
        if not dsp.registers:
            return register(name, left * right)
        # Yosys moves a register into a DSP only if it holds the DSP's own bits. So a constant's
        # trailing zeros come after it, and `keep` saves the top bits that nothing reads.
        zeros = 0
        if isinstance(right, Const):
            zeros = low_zeros(right.value)
            right = Const(right.value >> zeros)
        held = register(name, left * right)
        held.attrs["keep"] = 1
        return held.shift_left(zeros) if zeros else held

    if _is_cut(family, multiplier, clocks):
        lefts, rights = map(_pieces, (left, right), _cut_widths(dsp, multiplier))
        rows = [
            _Row(registered(f"{name}_part{n}", a.word, b.word), a.shift + b.shift, False)
            for n, (a, b) in enumerate(product(lefts, rights))
        ]
        while len(rows) > 1:
            rows.sort(key=lambda row: row.shift)
            rows = [_sum(*rows[start : start + 2]) for start in range(0, len(rows), 2)]
        result = rows[0].word
    else:
        if clocks > 1 and not dsp.registers:
            # An operand may come from a block RAM, whose output is late.
            left, names = register(f"{name}_left", left), names[1:]
            right = right if multiplier.constant else register(f"{name}_right", right)
        result = registered(names[0], left, right)
    for later in names[1:]:
        result = register(later, result)
    return result


def _cut_widths(dsp: Dsp, multiplier: Multiplier) -> tuple[list[int], list[int]]:
    """Each operand's bits in near-equal pieces, low first, that leave a DSP room for a sign."""

    def widths(word: Interval) -> list[int]:
        count = max(ceil((word.signed_bits - 1) / (min(dsp.operand_bits) - 1)), 1)
        edges = [word.bits * piece // count for piece in range(count + 1)]
        return [stop - start for start, stop in pairwise(edges)]

    return widths(multiplier.left), widths(multiplier.right)


def _is_cut(family: Family, multiplier: Multiplier, clocks: int) -> bool:
    """Whether a product is built in pieces, so that each of its DSPs ends in a register."""
    dsp = family.fabric.dsp
    if clocks == 1 or dsp.ns is None:
        return False
    lefts, rights = _cut_widths(dsp, multiplier)
    return len(lefts) * len(rights) > 1 and dsp.takes(min(lefts), min(rights))


def _pieces(word: Value, widths: list[int]) -> list["_Row"]:
    """Only the top piece has the word's sign."""
    pieces, shift = [], 0
    for width in widths:
        signed = word.shape().signed and shift + width == len(word)
        piece = word[shift : shift + width]
        piece = piece.as_signed() if signed else piece
        if isinstance(word, Const):
            piece = Const(word.value >> shift, piece.shape())
        pieces.append(_Row(piece, shift, False))
        shift += width
    return pieces


class _Row(NamedTuple):
    """A partial product: `word << shift`, or minus that."""

    word: Value
    shift: int
    minus: bool


def _partial_products(left: Value, right: Value) -> list[_Row]:
    if isinstance(right, Const):
        rows = [_Row(left, shift, minus) for shift, minus in _signed_digits(right.value)]
        return rows or [_Row(Const(0, 1), 0, False)]
    narrow, wide = sorted((left, right), key=len)
    sign, zero = len(narrow) - 1 if narrow.shape().signed else None, Const(0, wide.shape())
    return [_Row(Mux(narrow[n], wide, zero), n, n == sign) for n in range(len(narrow))]


def _cuts(rows: int, clocks: int, operands: int) -> list[int]:
    """The levels of adders that registers follow. Level 0 is the partial products."""
    depth = levels(rows, operands) + 1
    return [max(ceil(clock * depth / clocks) - 1, 0) for clock in range(1, clocks)]


def _sum(low: _Row, high: _Row | None = None) -> _Row:
    if high is None:
        return low
    gap = high.shift - low.shift
    if low.minus and not high.minus:
        return _Row(high.word.shift_left(gap) - low.word, low.shift, False)
    # The bits below the gap go round the adder, which also keeps Yosys from merging the adders.
    word = resize(low.word, max(len(low.word), gap + 1))
    upper = word[gap:].as_signed() if low.word.shape().signed else word[gap:]
    total = upper + high.word if low.minus == high.minus else upper - high.word
    joined = Cat(word[:gap], total)
    return _Row(joined.as_signed() if total.shape().signed else joined, low.shift, low.minus)


def _sum3(m: Module, family: Family, name: str, rows: list[_Row], *, registered: bool) -> _Row:
    shift, minus = rows[0].shift, all(row.minus for row in rows)
    terms = [(row.word, (1 if row.minus == minus else -1) << row.shift - shift) for row in rows]
    total = sum((_values(word) * factor for word, factor in terms), Interval(0, 0))
    word = add_words(m, name, terms, bits=total.bits, family=family, registered=registered)
    word = resize(word, total.bits)
    return _Row(word.as_signed() if total.signed else word, shift, minus)


@lru_cache(maxsize=1 << 12)
def _signed_digits(constant: int) -> list[tuple[int, bool]]:
    """The place of each non-zero canonical signed digit, and whether it is negative."""
    digits = signed_digits(np.array([[constant]]))
    return list(zip(digits.shifts.tolist(), digits.negative.tolist(), strict=True))


def _values(word: Value) -> Interval:
    if isinstance(word, Const):
        return Interval(word.value, word.value)
    return values_of(word.shape())
