"""The annealing search: peel a term out of a subexpression, then merge it with another.

The search visits one sum at a time, the focus. For each sum and each ratio of scales it notes a
term that the two have in common, so that a new term of the focus finds its partners with one
look-up per user. Notes go stale as the circuit changes, and are checked before they are acted on.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twncc.adders.circuit import (
    TERMS,
    USERS,
    Circuit,
    find,
    has_room,
    levels_for,
    link,
    load_of,
    lower,
    neighbour,
    new_pair,
    normalise,
    over,
    pair_span,
    pair_waste,
    random_below,
    set_scale,
    shorten,
    times,
    unlink,
    update_depth,
)
from twncc.adders.jit import NONE, ONE, ZERO, compiled, inlined, inner, unsigned, wide
from twncc.adders.prices import is_copied, merge_price, peel_price

NOTE = np.dtype([("visit", "i4"), ("term", "u4")])
"""One per sum and scale: a term that the sum takes at that ratio to the focus. The term's low byte
is its scale in the focus, and the rest its node."""

CERTAIN = 1 << 20
"""Chances are integers out of this."""

# Going through a long list of users counts as several moves, so that no matrix takes for ever.
_USERS_PER_MOVE = 32

Notes = NDArray[Any]


class Rule(NamedTuple):
    """Which moves are made."""

    uphill: int
    """The chance of keeping a peel that finds no partner."""
    wider: int
    """The chance, for each bit, of making a pair wider than the subexpression that it replaces."""
    warmth: int
    """The chance, for each unit of its price, of a move that costs three-input adders."""
    tidy: bool
    """Make only moves that leave the focus no deeper, which saves delay registers."""


class Match(NamedTuple):
    """`user` takes a term of the focus at `scale`, and both have `partner` at `ratio` to it."""

    partner: int
    ratio: int
    user: int
    scale: int


class Peel(NamedTuple):
    """What taking a term out of `source` adds to the focus's load, its terms and the price."""

    source: int
    growth: int
    terms: int
    price: int


@inner
def _is_paid(circuit: Circuit, price: int, chance: int) -> bool:
    """Metropolis's rule in integers: each unit of the price is accepted with this chance."""
    while price > 0 and random_below(circuit, wide(CERTAIN)) < chance:
        price -= 1
    return price <= 0


@inlined
def _slot(circuit: Circuit, place: int, scale: int) -> int:
    """The note for the user at `place`, about a term that the focus takes at `scale`."""
    user, scales = circuit.links[unsigned(place)], circuit.state.scales
    return unsigned(scales * user.node + ((user.scale - scale) & (scales - 1)))


@inlined
def _note(circuit: Circuit, notes: Notes, term: int, scale: int) -> None:
    entry = circuit.nodes[unsigned(term)]
    for place in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
        note = notes[_slot(circuit, place, scale)]
        note.visit, note.term = circuit.state.visit, term << 8 | scale


@inlined
def _is_noted(circuit: Circuit, notes: Notes, term: int, scale: int) -> bool:
    """Whether `_find_partner` is worth calling. Nineteen moves in twenty end here."""
    entry = circuit.nodes[unsigned(term)]
    visit, own = circuit.state.visit, circuit.state.focus * circuit.state.scales
    found = False
    place, end = wide(entry.start[USERS]), entry.start[USERS] + entry.count[USERS]
    while place < end:
        slot = _slot(circuit, place, scale)
        found |= (notes[slot].visit == visit) & (slot != own)
        place += 1
    return found


@inner
def _find_partner(
    circuit: Circuit, notes: Notes, term: int, scale: int, peel: Peel, rule: Rule
) -> Match:
    """A term of the focus that a sum also pairs with `term` at `scale`.

    The sum may be the focus, at another shift. Neither is the source of `peel`, which is first.
    """
    source = peel.source
    entry, focus = circuit.nodes[term], wide(circuit.state.focus)
    count = entry.count[USERS]
    index = random_below(circuit, wide(count))
    for _ in range(count):
        index = index + 1 if index + 1 < count else 0
        note = notes[_slot(circuit, entry.start[USERS] + index, scale)]
        user, there = neighbour(circuit, term, USERS, index)
        if note.visit != circuit.state.visit or user == source:
            continue
        partner, here = wide(note.term >> 8), wide(note.term & 255)
        ratio = over(circuit, there, scale)
        beside = times(circuit, here, ratio)
        if partner == source or (partner == term and here == scale):
            continue
        if user == focus and (
            not ratio or (partner == term and (here == there or beside == scale))
        ):
            continue
        if find(circuit, partner, focus, here) < 0 or find(circuit, partner, user, beside) < 0:
            continue
        if circuit.state.operands == 3:
            price = peel.price + merge_price(circuit, term, partner, user, peel.terms, rule.tidy)
            if not _is_paid(circuit, price, rule.warmth):
                continue
        waste = pair_waste(circuit, term, partner)
        if has_room(circuit, focus, peel.growth + waste, user, waste):
            return Match(partner, over(circuit, here, scale), user, there)
    return Match(NONE, NONE, NONE, NONE)


@inner
def _is_pair(circuit: Circuit, node: int) -> bool:
    return bool(node >= circuit.state.first_shared and circuit.nodes[node].count[TERMS] == 2)


@inner
def _merge(circuit: Circuit, term: int, scale: int, match: Match) -> tuple[int, int]:
    """Share a pair with another sum, which saves an adder. Returns it as a term of the focus."""
    focus = wide(circuit.state.focus)
    if _is_pair(circuit, focus):
        pair, inside = focus, scale
    elif _is_pair(circuit, match.user):
        pair, inside = match.user, match.scale
    else:
        pair, inside = new_pair(circuit, term, match.partner, match.ratio)
    for user, outside in ((focus, scale), (match.user, match.scale)):
        if user != pair:
            unlink(circuit, match.partner, user, times(circuit, outside, match.ratio))
            unlink(circuit, term, user, outside)
            link(circuit, pair, user, over(circuit, outside, inside))
            update_depth(circuit, user)
    for node in (match.user, term, match.partner):
        normalise(circuit, node)
    return pair, over(circuit, scale, inside)


@inner
def _absorb(circuit: Circuit, notes: Notes, term: int, scale: int, rule: Rule) -> None:
    """Merge around a term of the focus until nothing more is found."""
    while find(circuit, term, circuit.state.focus, scale) >= 0:
        match = _find_partner(circuit, notes, term, scale, Peel(NONE, ZERO, ZERO, ZERO), rule)
        if match.partner < 0:
            _note(circuit, notes, term, scale)
            return
        term, scale = _merge(circuit, term, scale, match)


@inner
def _peel(circuit: Circuit, source: int, outer: int, index: int) -> tuple[int, int]:
    """In the focus, replace `source` by its term `index` and the rest, which costs an adder.

    Returns the rest, or a term of it, as a term of the focus.
    """
    focus, count = wide(circuit.state.focus), wide(circuit.nodes[source].count[TERMS])
    copied = is_copied(circuit, source)
    rest, inside = term, scale = neighbour(circuit, source, TERMS, index)
    unlink(circuit, source, focus, outer)
    link(circuit, term, focus, times(circuit, outer, scale))
    if copied or count == 2:
        for step in range(1, count):
            rest, inside = neighbour(circuit, source, TERMS, (index + step) % count)
            link(circuit, rest, focus, times(circuit, outer, inside))
        normalise(circuit, source)
    else:
        # A long sum stays in place as the rest, and its other users get it back with the term.
        whole, _ = new_pair(circuit, source, term, scale)
        for slot in range(circuit.nodes[source].count[USERS] - 2, -1, -1):
            user, there = neighbour(circuit, source, USERS, slot)
            unlink(circuit, source, user, there)
            link(circuit, whole, user, there)
            update_depth(circuit, user)
        unlink(circuit, term, source, scale)
        link(circuit, source, focus, outer)
        rest, inside = source, lower(circuit, source)
        update_depth(circuit, source)
        normalise(circuit, whole)
    update_depth(circuit, focus)
    return rest, times(circuit, outer, inside)


@inner
def _move(
    circuit: Circuit, notes: Notes, source: int, outer: int, index: int, keep: bool, rule: Rule
) -> bool:
    """Peel term `index` out of `source` and merge it again; with `keep`, even if it cannot be."""
    entry, focus = circuit.nodes[source], wide(circuit.state.focus)
    term, scale = neighbour(circuit, source, TERMS, index)
    scale = times(circuit, outer, scale)
    price, terms = ZERO, ONE
    if circuit.state.operands == 3:
        price, terms = peel_price(circuit, source, rule.tidy)
    load = load_of(circuit, term)
    load = (
        entry.load
        if terms > 1
        else load + circuit.state.loads[levels_for(circuit, entry.load - load)]
    )
    growth = load - load_of(circuit, source)
    if growth > 0 and not has_room(circuit, source, load - entry.load, focus, ZERO):
        return False

    match = _find_partner(circuit, notes, term, scale, Peel(source, growth, terms, price), rule)
    if match.partner >= 0:
        if rule.tidy and growth + pair_waste(circuit, term, match.partner) > 0:
            return False
        wider = pair_span(circuit, term, match.partner, match.ratio) - entry.span
        if not _is_paid(circuit, wider, rule.wider):
            return False
        rest, rest_scale = _peel(circuit, source, outer, index)
        pair, pair_scale = _merge(circuit, term, scale, match)
        _absorb(circuit, notes, pair, pair_scale, rule)
        _absorb(circuit, notes, rest, rest_scale, rule)
        return True
    if (
        keep
        and _is_paid(circuit, price, rule.warmth)
        and has_room(circuit, focus, growth, focus, ZERO)
    ):
        # The two stay apart, for other moves to use, until one of their sums is next visited.
        rest, rest_scale = _peel(circuit, source, outer, index)
        _note(circuit, notes, term, scale)
        _note(circuit, notes, rest, rest_scale)
        return True
    return False


@inner
def recode(circuit: Circuit, node: int) -> None:
    """Turn some `2t + t` in a sum into `4t - t`, and back, so that other pairs can form."""
    minus = wide(circuit.state.scales >> 1)
    for index in range(circuit.nodes[node].count[TERMS]):
        if random_below(circuit, wide(4)):
            continue
        term, scale = neighbour(circuit, node, TERMS, index)
        negated = times(circuit, scale, minus)
        for old, new in ((scale + 1, scale + 2), (negated + 2, negated + 1)):
            place = find(circuit, term, node, old)
            if place >= 0:
                set_scale(circuit, place, new)
                set_scale(circuit, circuit.nodes[node].start[TERMS] + index, negated)
                break


@compiled
def anneal(circuit: Circuit, notes: Notes, moves: int, rule: Rule) -> None:
    """Try about `moves` peels."""
    state, nodes = circuit.state, circuit.nodes
    while moves > 0:
        moves -= 1
        state.focus = state.focus + 1 if state.focus + 1 < state.nodes_used else state.inputs
        # Short sums seldom have a move, so they get half the visits.
        if rule.uphill and state.focus >= state.first_shared and random_below(circuit, wide(2)):
            continue
        state.visit = (state.visit + 1) & 0x7FFFFFFF
        focus = wide(state.focus)
        entry = nodes[focus]
        if state.recodable:
            recode(circuit, focus)
        if focus < state.first_shared:
            shorten(circuit, focus)

        # Both loops run backwards, since a changed sum has its new terms at the end.
        left = wide(entry.count[TERMS])
        while left:
            term, scale = neighbour(circuit, focus, TERMS, left - 1)
            moves -= nodes[unsigned(term)].count[USERS] // _USERS_PER_MOVE
            if _is_noted(circuit, notes, term, scale):
                _absorb(circuit, notes, term, scale, rule)
            else:
                _note(circuit, notes, term, scale)
            left = min(left - 1, entry.count[TERMS])

        left = wide(entry.count[TERMS])
        while left:
            source, outer = neighbour(circuit, focus, TERMS, left - 1)
            for index in range(nodes[unsigned(source)].count[TERMS]):
                term, scale = neighbour(circuit, source, TERMS, index)
                moves -= 1 + nodes[unsigned(term)].count[USERS] // _USERS_PER_MOVE
                keep = random_below(circuit, wide(CERTAIN)) < rule.uphill
                likely = keep or _is_noted(circuit, notes, term, outer + scale)
                if likely and _move(circuit, notes, source, outer, index, keep, rule):
                    break
            left = min(left - 1, entry.count[TERMS])
    for output in range(state.inputs, state.first_shared):
        shorten(circuit, output)
