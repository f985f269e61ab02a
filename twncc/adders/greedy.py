"""The greedy pass: extract the most frequent pair of terms, until no pair occurs twice."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twncc.adders.circuit import (
    TERMS,
    USERS,
    Circuit,
    find,
    link,
    neighbour,
    new_pair,
    normalise,
    over,
    pair_span,
    pair_waste,
    times,
    unlink,
)
from twncc.adders.digits import Digits
from twncc.adders.jit import ZERO, compiled, inner, unsigned, wide
from twncc.fixed import Ints

# The greedy pass is quadratic in the length of a sum, so it takes the rows in blocks that give each
# output about this many terms at most. Annealing then shares across the blocks.
_BLOCK_TERMS = 1024


class _Tally(NamedTuple):
    bounds: NDArray[np.int64]
    """No pair of a node occurs more often than this, so no table of pairs is needed."""
    counts: NDArray[np.int32]
    """Scratch: a counter per node and scale, zero between uses."""
    seen: NDArray[np.int64]
    """Scratch: the counters in use."""
    settled: NDArray[np.int32]
    """How many of a sum's first terms are left from earlier blocks of rows, and not looked at."""


def share_pairs(
    circuit: Circuit, digits: Digits, *, progress: Callable[[float, float], None]
) -> None:
    """Fill an empty circuit with the digits of a matrix, and run the greedy pass on it."""
    nodes, scales = len(circuit.nodes), int(circuit.state.scales)
    tally = _Tally(
        bounds=np.zeros(nodes, np.int64),
        counts=np.zeros(scales * nodes, np.int32),
        seen=np.zeros(scales * nodes + 1, np.int64),
        settled=np.zeros(nodes, np.int32),
    )
    rows, columns = digits.shape
    outputs = slice(rows, rows + columns)
    scale = digits.shifts + scales // 2 * digits.negative
    table = np.stack([digits.rows, rows + digits.columns, scale], axis=1)
    uses = np.bincount(digits.rows, minlength=rows)
    blocks = len(table) // (_BLOCK_TERMS * columns) + 1
    progress(0, blocks)
    for block in range(blocks):
        start, stop = (rows * edge // blocks for edge in (block, block + 1))
        tally.settled[outputs] = circuit.nodes["count"][outputs, TERMS]
        _link_all(circuit, table[slice(*np.searchsorted(digits.rows, [start, stop]))])
        tally.bounds[start:stop] = uses[start:stop]
        first = int(tally.bounds.max())
        while (most := int(tally.bounds.max())) > 1:
            progress(block + 1 - most / first, blocks)
            # Counts that are nearly as high are as good, and taking them saves recounting.
            _extract_pairs(circuit, tally, most - most // 16)
    _normalise_all(circuit)
    progress(blocks, blocks)


@compiled
def _link_all(circuit: Circuit, table: Ints) -> None:
    for index in range(len(table)):
        link(circuit, table[index, 0], table[index, 1], table[index, 2])


@inner
def _best_partner(circuit: Circuit, tally: _Tally, term: int) -> tuple[int, int, int]:
    """The partner that outputs most often add to `term`, its ratio to `term`, and how often."""
    nodes, links, seen, counts = circuit.nodes, circuit.links, tally.seen, tally.counts
    entry, scales = nodes[term], circuit.state.scales
    distinct = 0
    for up in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
        if links[up].node >= circuit.state.first_shared:
            continue
        user, scale = nodes[links[up].node], links[up].scale
        room = circuit.state.load_limit - user.load
        first = user.start[TERMS] + tally.settled[links[up].node]
        for down in range(first, user.start[TERMS] + user.count[TERMS]):
            other = wide(links[unsigned(down)].node)
            if pair_waste(circuit, term, other) <= room:
                key = scales * other + ((links[unsigned(down)].scale - scale) & (scales - 1))
                seen[unsigned(distinct)] = key
                distinct += counts[key] == 0
                counts[key] += 1
    best, best_count, best_rank = ZERO, 1, 0
    for index in range(distinct):
        key = seen[index]
        count, counts[key] = wide(counts[key]), 0
        if count >= max(best_count, 2) and key != scales * term:
            # A narrow pair is cheaper to use, and a rare partner spoils the fewest other pairs.
            other = key // scales
            span = pair_span(circuit, term, other, key & (scales - 1))
            rank = (span << 32) + nodes[other].count[USERS]
            if count > best_count or rank < best_rank:
                best, best_count, best_rank = key, count, rank
    return best // scales, best & (scales - 1), best_count


@inner
def _extract(circuit: Circuit, term: int, partner: int, ratio: int) -> int:
    nodes = circuit.nodes
    pair, inside = new_pair(circuit, term, partner, ratio)
    growth = pair_waste(circuit, term, partner)
    left = wide(nodes[term].count[USERS])
    while left:
        user, scale = neighbour(circuit, term, USERS, left - 1)
        if (
            user < circuit.state.first_shared
            and nodes[user].load + growth <= circuit.state.load_limit
            and find(circuit, partner, user, times(circuit, scale, ratio)) >= 0
        ):
            unlink(circuit, partner, user, times(circuit, scale, ratio))
            unlink(circuit, term, user, scale)
            link(circuit, pair, user, over(circuit, scale, inside))
        left = min(left - 1, nodes[term].count[USERS])
    return pair


@compiled
def _extract_pairs(circuit: Circuit, tally: _Tally, level: int) -> None:
    """Extract pairs until none occurs `level` times."""
    term, bounds = ZERO, tally.bounds
    while term < circuit.state.nodes_used:
        while bounds[term] >= level:
            partner, ratio, bounds[term] = _best_partner(circuit, tally, term)
            if bounds[term] >= level:
                bounds[_extract(circuit, term, partner, ratio)] = bounds[term]
        term += 1


@compiled
def _normalise_all(circuit: Circuit) -> None:
    for node in range(circuit.state.nodes_used):
        normalise(circuit, node)
