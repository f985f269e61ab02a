"""The greedy pass: extract the most frequent signed pair, until no pair occurs twice."""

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
    unlink,
)
from twncc.adders.jit import ZERO, compiled, inner, unsigned, wide
from twncc.fixed import Ints

# The greedy pass is quadratic in the length of a sum, so it takes the rows in blocks that give each
# output about this many terms at most. Annealing then shares across the blocks.
_BLOCK_TERMS = 1024


class _Tally(NamedTuple):
    bounds: NDArray[np.int64]
    """No pair of a node occurs more often than this, so no table of pairs is needed."""
    counts: NDArray[np.int32]
    """Scratch: two counters per node, zero between uses."""
    settled: NDArray[np.int32]
    """How many of a sum's first terms are left from earlier blocks of rows, and not looked at."""


def share_pairs(
    circuit: Circuit, matrix: Ints, *, progress: Callable[[float, float], None]
) -> None:
    """Fill an empty circuit with the columns of `matrix`, and run the greedy pass on it."""
    entries, nodes = np.array(matrix, np.int8, order="C"), len(circuit.nodes)
    tally = _Tally(
        np.zeros(nodes, np.int64), np.zeros(2 * nodes, np.int32), np.zeros(nodes, np.int32)
    )
    outputs = slice(len(matrix), sum(matrix.shape))
    blocks = int(np.count_nonzero(entries)) // (_BLOCK_TERMS * matrix.shape[1]) + 1
    progress(0, blocks)
    for block in range(blocks):
        start, stop = (len(matrix) * each // blocks for each in (block, block + 1))
        tally.settled[outputs] = circuit.nodes["count"][outputs, TERMS]
        _link_rows(circuit, entries, start, stop)
        tally.bounds[start:stop] = np.count_nonzero(entries[start:stop], axis=1)
        first = int(tally.bounds.max())
        while (most := int(tally.bounds.max())) > 1:
            progress(block + 1 - most / first, blocks)
            # Counts that are nearly as high are as good, and taking them saves recounting.
            _extract_pairs(circuit, tally, most - most // 16)
    _normalise_all(circuit)
    progress(blocks, blocks)


@compiled
def _link_rows(circuit: Circuit, matrix: NDArray[np.int8], start: int, stop: int) -> None:
    for row in range(start, stop):
        for column in range(matrix.shape[1]):
            if matrix[row, column]:
                link(circuit, row, len(matrix) + column, wide(matrix[row, column]))


@inner
def _best_partner(circuit: Circuit, tally: _Tally, term: int) -> tuple[int, int]:
    """The partner that most outputs add to `term`, as twice its node plus 1 if subtracted."""
    nodes, links, seen, counts = circuit.nodes, circuit.links, circuit.stack, tally.counts
    entry = nodes[term]
    load = 1 << entry.depth
    distinct = 0
    for up in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
        if links[up].node >= circuit.state.first_shared:
            continue
        user, sign = nodes[links[up].node], links[up].sign
        room = circuit.state.load_limit - user.load
        first = user.start[TERMS] + tally.settled[links[up].node]
        for down in range(first, user.start[TERMS] + user.count[TERMS]):
            other = links[unsigned(down)].node
            if abs((1 << nodes[unsigned(other)].depth) - load) <= room:
                key = 2 * other + (links[unsigned(down)].sign != sign)
                seen[unsigned(distinct)] = key
                distinct += counts[unsigned(key)] == 0
                counts[unsigned(key)] += 1
    best, best_count, best_rank = -1, 1, 0
    for index in range(distinct):
        key = seen[index]
        count, counts[key] = wide(counts[key]), 0
        if count >= max(best_count, 2) and key >> 1 != term:
            # A rare partner spoils the fewest other pairs.
            rank = nodes[key >> 1].count[USERS]
            if count > best_count or rank < best_rank:
                best, best_count, best_rank = key, count, rank
    return best, best_count


@inner
def _extract(circuit: Circuit, term: int, partner: int, sign: int) -> int:
    nodes, links = circuit.nodes, circuit.links
    pair = new_pair(circuit, term, partner, sign)
    growth = abs((1 << nodes[term].depth) - (1 << nodes[partner].depth))
    for index in range(nodes[term].count[USERS] - 1, -1, -1):
        user = neighbour(circuit, term, USERS, index)
        place = find(circuit, partner, user)
        if (
            place >= 0
            and user < circuit.state.first_shared
            and links[place].sign == sign * links[nodes[term].start[USERS] + index].sign
            and nodes[user].load + growth <= circuit.state.load_limit
        ):
            unlink(circuit, partner, user)
            link(circuit, pair, user, unlink(circuit, term, user))
    return pair


@compiled
def _extract_pairs(circuit: Circuit, tally: _Tally, level: int) -> None:
    """Extract pairs until none occurs in `level` outputs."""
    term, bounds = ZERO, tally.bounds
    while term < circuit.state.nodes_used:
        while bounds[term] >= level:
            key, bounds[term] = _best_partner(circuit, tally, term)
            if bounds[term] >= level:
                bounds[_extract(circuit, term, key >> 1, 1 - 2 * (key & 1))] = bounds[term]
        term += 1


@compiled
def _normalise_all(circuit: Circuit) -> None:
    for node in range(circuit.state.nodes_used):
        normalise(circuit, node)
