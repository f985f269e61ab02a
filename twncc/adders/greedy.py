"""The greedy pass: extract the most frequent signed pair, until no pair occurs twice."""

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
from twncc.adders.jit import ZERO, compiled, inner, wide


@compiled
def link_outputs(circuit: Circuit, matrix: NDArray[np.int8]) -> None:
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            if matrix[row, column]:
                link(circuit, row, len(matrix) + column, wide(matrix[row, column]))


@inner
def _best_partner(circuit: Circuit, term: int, counts: NDArray[np.int32]) -> tuple[int, int]:
    """The partner that most outputs add to `term`, as twice its node plus 1 if subtracted."""
    nodes, links, seen = circuit.nodes, circuit.links, circuit.stack
    entry = nodes[term]
    load = 1 << entry.depth
    distinct = 0
    for up in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
        if links[up].node >= circuit.state.first_shared:
            continue
        user, sign = nodes[links[up].node], links[up].sign
        room = circuit.state.load_limit - user.load
        for down in range(user.start[TERMS], user.start[TERMS] + user.count[TERMS]):
            other = links[down].node
            if abs((1 << nodes[other].depth) - load) <= room:
                key = 2 * other + (links[down].sign != sign)
                seen[distinct] = key
                distinct += counts[key] == 0
                counts[key] += 1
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
def extract_pairs(
    circuit: Circuit, bounds: NDArray[np.int64], counts: NDArray[np.int32], level: int
) -> None:
    """Extract every pair that occurs in `level` outputs.

    No pair of a term occurs more often than its entry in `bounds`, so no table of pairs is kept.
    """
    term = ZERO
    while term < circuit.state.nodes_used:
        while bounds[term] >= level:
            key, bounds[term] = _best_partner(circuit, term, counts)
            if bounds[term] >= level:
                bounds[_extract(circuit, term, key >> 1, 1 - 2 * (key & 1))] = bounds[term]
        term += 1
    if level == 2:
        for node in range(circuit.state.nodes_used):
            normalise(circuit, node)
