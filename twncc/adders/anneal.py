"""The annealing search: peel a term out of a subexpression, then merge it with another.

The search visits one sum at a time, the focus. For each other sum it notes a term that the two
have in common, so that a new term of the focus finds its partners with one look-up per user. Notes
go stale as the circuit changes, and are checked before they are acted on.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from twncc.adders.circuit import (
    TERMS,
    USERS,
    Circuit,
    find,
    has_room,
    link,
    neighbour,
    new_pair,
    normalise,
    random_below,
    stages_for,
    unlink,
    update_depth,
)
from twncc.adders.jit import ZERO, compiled, inlined, inner, unsigned, wide

NOTE = np.dtype([("visit", "i4"), ("term", "i4")])
"""Two per sum: for a term that it takes with the same sign as the focus, and with the other."""

CERTAIN = 1 << 20
"""Chances are integers out of this."""

# Going through a long list of users counts as several moves, so that no matrix takes for ever.
_USERS_PER_MOVE = 32

Notes = NDArray[Any]


@inlined
def _note(circuit: Circuit, notes: Notes, term: int, sign: int) -> None:
    entry = circuit.nodes[unsigned(term)]
    for place in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
        user = circuit.links[unsigned(place)]
        note = notes[unsigned(2 * user.node + (user.sign != sign))]
        note.visit, note.term = circuit.state.visit, term


@inlined
def _is_noted(circuit: Circuit, notes: Notes, term: int, sign: int) -> bool:
    """Whether `_find_partner` is worth calling. Nineteen moves in twenty end here."""
    entry = circuit.nodes[unsigned(term)]
    visit, focus = circuit.state.visit, circuit.state.focus
    found = False
    place, end = entry.start[USERS], entry.start[USERS] + entry.count[USERS]
    while place < end:
        user = circuit.links[unsigned(place)]
        note = notes[unsigned(2 * user.node + (user.sign != sign))]
        found |= (note.visit == visit) & (user.node != focus)
        place += 1
    return found


@inner
def _find_partner(
    circuit: Circuit, notes: Notes, term: int, sign: int, source: int, growth: int
) -> tuple[int, int]:
    """A term of the focus and a sum other than `source` that pairs it with `sign * term`, or -1.

    `growth` is what the load of the focus gains besides.
    """
    links, entry, focus = circuit.links, circuit.nodes[term], circuit.state.focus
    start, count = entry.start[USERS], entry.count[USERS]
    index = random_below(circuit, wide(count))
    for _ in range(count):
        index = index + 1 if index + 1 < count else 0
        user, agreement = wide(links[start + index].node), links[start + index].sign * sign
        note = notes[2 * user + (agreement < 0)]
        if note.visit != circuit.state.visit or user in (source, focus):
            continue
        partner = wide(note.term)
        here, there = find(circuit, partner, focus), find(circuit, partner, user)
        if partner == term or min(here, there) < 0:
            continue
        waste = abs((1 << entry.depth) - (1 << circuit.nodes[partner].depth))
        if (
            links[here].sign * links[there].sign == agreement
            and has_room(circuit, focus, growth + waste)
            and has_room(circuit, user, waste)
        ):
            return partner, user
    return -1, -1


@inner
def _is_pair(circuit: Circuit, node: int) -> bool:
    return bool(node >= circuit.state.first_shared and circuit.nodes[node].count[TERMS] == 2)


@inner
def _merge(circuit: Circuit, term: int, partner: int, other: int) -> int:
    """Share the pair between the focus and `other`, which saves an adder. Returns the pair."""
    links, focus = circuit.links, wide(circuit.state.focus)
    if _is_pair(circuit, focus):
        pair = focus
    elif _is_pair(circuit, other):
        pair = other
    else:
        sign = links[find(circuit, term, focus)].sign * links[find(circuit, partner, focus)].sign
        pair = new_pair(circuit, term, partner, sign)
    sign = links[find(circuit, term, pair)].sign
    for user in (focus, other):
        if user != pair:
            unlink(circuit, partner, user)
            link(circuit, pair, user, sign * unlink(circuit, term, user))
            update_depth(circuit, user)
    for node in (other, term, partner):
        normalise(circuit, node)
    return pair


@inner
def _absorb(circuit: Circuit, notes: Notes, term: int) -> None:
    """Merge around a term of the focus until nothing more is found."""
    while True:
        place = find(circuit, term, circuit.state.focus)
        if place < 0:
            return
        sign = wide(circuit.links[place].sign)
        partner, other = _find_partner(circuit, notes, term, sign, circuit.state.focus, ZERO)
        if partner < 0:
            _note(circuit, notes, term, sign)
            return
        term = _merge(circuit, term, partner, other)


@inner
def _peel(circuit: Circuit, source: int, term: int, rest: int) -> None:
    """In the focus, replace `source` by `term` and the rest of it, which costs an adder."""
    links, focus = circuit.links, circuit.state.focus
    outer = unlink(circuit, source, focus)
    sign = wide(links[find(circuit, term, source)].sign)
    link(circuit, term, focus, outer * sign)
    if rest != source:
        link(circuit, rest, focus, outer * links[find(circuit, rest, source)].sign)
        normalise(circuit, source)
    else:
        # A long sum stays in place as the rest, and its other users get it back with the term.
        whole = new_pair(circuit, source, term, sign)
        for index in range(circuit.nodes[source].count[USERS] - 2, -1, -1):
            user = neighbour(circuit, source, USERS, index)
            link(circuit, whole, user, unlink(circuit, source, user))
            update_depth(circuit, user)
        unlink(circuit, term, source)
        link(circuit, source, focus, outer)
        update_depth(circuit, source)
        normalise(circuit, whole)
    update_depth(circuit, focus)


@inner
def _move(
    circuit: Circuit, notes: Notes, source: int, index: int, sign: int, keep: bool, tidy: bool
) -> bool:
    """Peel term `index` out of `source` and merge it again; with `keep`, even if it cannot be."""
    nodes, focus = circuit.nodes, circuit.state.focus
    entry, term = nodes[source], neighbour(circuit, source, TERMS, index)
    rest = neighbour(circuit, source, TERMS, 1 - index) if entry.count[TERMS] == 2 else source
    load = 1 << nodes[term].depth
    load += 1 << stages_for(entry.load - load)
    growth = load - (1 << entry.depth)
    if growth > 0 and not has_room(circuit, source, load - entry.load):
        return False

    partner, other = _find_partner(circuit, notes, term, sign, source, growth)
    if partner >= 0:
        if tidy and growth + abs((1 << nodes[term].depth) - (1 << nodes[partner].depth)) > 0:
            return False
        _peel(circuit, source, term, rest)
        _absorb(circuit, notes, _merge(circuit, term, partner, other))
        _absorb(circuit, notes, rest)
        return True
    if keep and has_room(circuit, focus, growth):
        # The two stay apart, for other moves to use, until one of their sums is next visited.
        _peel(circuit, source, term, rest)
        _note(circuit, notes, term, sign)
        _note(circuit, notes, rest, wide(circuit.links[find(circuit, rest, focus)].sign))
        return True
    return False


@compiled
def anneal(circuit: Circuit, notes: Notes, moves: int, uphill: int, tidy: bool) -> None:
    """Try about `moves` peels, keeping one that finds no partner with the chance `uphill`.

    With `tidy`, only moves that leave the focus no deeper are made, which saves delay registers.
    """
    state, nodes, links = circuit.state, circuit.nodes, circuit.links
    while moves > 0:
        moves -= 1
        state.focus = state.focus + 1 if state.focus + 1 < state.nodes_used else state.inputs
        # Short sums seldom have a move, so they get half the visits.
        if uphill and state.focus >= state.first_shared and random_below(circuit, wide(2)):
            continue
        state.visit = (state.visit + 1) & 0x7FFFFFFF
        entry = nodes[state.focus]

        # Both loops run backwards, since a changed sum has its new terms at the end.
        left = wide(entry.count[TERMS])
        while left:
            term = links[unsigned(entry.start[TERMS] + left - 1)]
            moves -= nodes[unsigned(term.node)].count[USERS] // _USERS_PER_MOVE
            if _is_noted(circuit, notes, wide(term.node), wide(term.sign)):
                _absorb(circuit, notes, wide(term.node))
            else:
                _note(circuit, notes, wide(term.node), wide(term.sign))
            left = min(left - 1, entry.count[TERMS])

        left = wide(entry.count[TERMS])
        while left:
            term = links[unsigned(entry.start[TERMS] + left - 1)]
            source = nodes[unsigned(term.node)]
            for index in range(source.count[TERMS]):
                peeled = links[unsigned(source.start[TERMS] + index)]
                moves -= 1 + nodes[unsigned(peeled.node)].count[USERS] // _USERS_PER_MOVE
                sign = wide(peeled.sign * term.sign)
                keep = random_below(circuit, wide(CERTAIN)) < uphill
                likely = keep or _is_noted(circuit, notes, wide(peeled.node), sign)
                if likely and _move(circuit, notes, wide(term.node), index, sign, keep, tidy):
                    break
            left = min(left - 1, entry.count[TERMS])
