"""One adder of up to three whole words, in the best form for a family."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from twncc.blocks.parts.arithmetic import add_with_carry
from twncc.targets.bitwise import ALWAYS, flip_top, majority, masked, resize
from twncc.targets.cells import Addend
from twncc.targets.family import Family


class Held(NamedTuple):
    """A word straight from a register or an adder, with no logic for an adder's LUTs to take in.

    A carry chain gives the complement of a sign. A register can keep it so, with `flipped`, and the
    LUTs of the adders that read it invert it for nothing.
    """

    stored: Value
    flipped: bool = False

    @property
    def value(self) -> Value:
        return flip_top(self.stored) if self.flipped else self.stored

    @property
    def inverted(self) -> int:
        """A mask of the bits that are stored inverted, copies of the sign included."""
        return self.flipped * (-1 if self.stored.shape().signed else 1) << len(self.stored) - 1


def add_words(
    m: Module,
    name: str,
    terms: Sequence[tuple[Value | Held, int]],
    *,
    bits: int,
    family: Family,
    chained: bool = False,
    registered: bool = True,
) -> Value:
    """A value whose low `bits` bits, extended by its sign, are those of the sum of `terms`.

    A term is a word and its factor, which is plus or minus a power of two. The sum is
    combinational, and `family.adders.most_operands` is the number of terms that costs least.
    `registered` says that the sum goes straight to a register and nowhere else, and `chained` that
    another adder alone reads it, with no register between.
    """
    terms = sorted(terms, key=lambda term: (abs(term[1]), term[1] < 0))
    held = [word if isinstance(word, Held) else Held(word) for word, _ in terms]
    shifts = [factor.bit_length() - 1 for _, factor in terms]
    # Bits below the other operands need no adder, unless they are subtracted.
    start = min(shifts[1] if terms[0][1] > 0 and len(terms) > 1 else shifts[0], bits)
    skipped = max(start - shifts[0], 0)
    below = [Const(0, start - skipped), resize(held[0].value, skipped)] if start else []
    if start == bits:
        return Cat(below)
    words = [_shifted(word.value, shift - start) for word, shift in zip(held, shifts, strict=True)]
    plus = [word for word, (_, factor) in zip(words, terms, strict=True) if factor > 0]
    minus = [word for word, (_, factor) in zip(words, terms, strict=True) if factor < 0]
    total = sum(plus[1:], plus[0]) if plus else -minus[0]
    for word in minus[not plus :]:
        total -= word
    is_cell = len(terms) == 3 or (len(terms) == 2 and isinstance(terms[0][0], Held))
    if len(terms) == 2 and plus and chained and not family.adders.merges_well:
        total = _unmergeable(plus + minus, subtract=bool(minus))
    elif is_cell and plus:
        addends = [
            Addend(
                _shifted(word.stored, shift - start), word.inverted << shift >> start, factor < 0
            )
            for word, shift, (_, factor) in zip(held, shifts, terms, strict=True)
        ]
        addends.sort(key=lambda addend: (addend.minus, addend.flipped))
        carries = [Const(1)] * len(minus)
        total = family.cells.add_words(
            m, name, addends, total, bits=bits - start, carries=carries, registered=registered
        )
    if not below:
        return total
    return Cat(*below, total).as_signed() if total.shape().signed else Cat(*below, total)


def _shifted(word: Value, amount: int) -> Value:
    if amount < 0 and len(word) <= -amount:
        return word[-1].as_signed() if word.shape().signed else Const(0, 1)
    return word.shift_left(amount) if amount else word


def _unmergeable(words: list[Value], *, subtract: bool) -> Value:
    """A sum with a low bit that carries nothing, and is dropped.

    Yosys makes full adders in LUTs of two sums in a row, unless the second reads only a part of
    the first. It removes the bit afterwards.
    """
    first, second = (
        Cat(Const(low, 1), word).as_signed() if word.shape().signed else Cat(Const(low, 1), word)
        for low, word in zip((1, 0), words, strict=True)
    )
    return (first - second if subtract else first + second).shift_right(1)


def add_gated(
    m: Module,
    name: str,
    words: Sequence[Value],
    *,
    bits: int,
    family: Family,
    keep: Value = ALWAYS,
    invert: Value | None = None,
    carries: Sequence[Value] = (),
) -> Value:
    """The low `bits` bits of the sum of two or three `words` and of fewer `carries`.

    The last word reads as zero while `keep` is low. The last of two can then be inverted.
    """
    *plain, last = words
    if len(words) == 3:
        model = sum([plain[1], masked(last, keep), *carries], plain[0])
        addends = [Addend(word) for word in words]
        total = family.cells.add_words(
            m, name, addends, model, bits=bits, carries=carries, keep=keep
        )
        return resize(total, bits)
    a, b, (carry,) = resize(plain[0], bits), resize(last, bits), carries or [Const(0)]
    gated = masked(b, keep) if invert is None else masked(b, keep) ^ invert.replicate(bits)
    if gated is b and not carries:
        return (a + b)[:bits]
    model = add_with_carry(a, gated, carry)[:bits]
    if gated is b:
        return model
    invert = Const(0) if invert is None else invert
    return family.cells.add_gated(m, name, [a, b], model, keep=keep, invert=invert, carry=carry)


def accumulated(
    m: Module, name: str, total: Value, term: Value, continues: Value, family: Family
) -> Value:
    """`term`, plus `total` if the sum `continues`, in one LUT a bit."""
    if not family.adders.gates:
        # LUTs that come after the carries can still choose behind the adder.
        return Mux(continues, total + term, term)
    return add_gated(m, name, [term, total], bits=len(total), family=family, keep=continues)


def weighted(word: Value, weight: Value) -> Value:
    """`word` under a ternary weight, in the same shape: kept, cleared, or for -1 only inverted."""
    # As a `Mux`, the zero would become a register's reset, and cost an inverter.
    term = (word.as_unsigned() ^ weight[1].replicate(len(word))) & weight[0].replicate(len(word))
    return term.as_signed() if word.shape().signed else term


def add_weighted(
    m: Module,
    name: str,
    words: Sequence[Value],
    weights: Sequence[Value],
    *,
    carry: Value,
    family: Family,
) -> Value:
    """The sum of two `weighted` words of one shape and a carry, one bit wider than they are."""
    a, b = map(weighted, words, weights)
    return family.cells.add_weighted(m, name, words, a + b + carry, weights=weights, carry=carry)


def full_adders(
    m: Module,
    name: str,
    triples: Sequence[Sequence[Value]],
    *,
    inverted: tuple[bool, ...],
    family: Family,
) -> tuple[Value, Value]:
    """The sum and the carry of each of `triples`, whose members are `inverted` or not."""
    rows = [Signal(len(triples), name=f"{name}_{port}") for port in "abc"]
    for row, bits in zip(rows, zip(*triples, strict=True), strict=True):
        m.d.comb += row.eq(Cat(bits))
    a, b, c = (~row if flip else row for row, flip in zip(rows, inverted, strict=True))
    plain = a ^ b ^ c, majority(a, b, c)
    return family.cells.full_adders(m, name, rows, plain, inverted=inverted)
