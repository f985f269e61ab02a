"""The circuit that the search edits: sums of signed terms, in flat arrays for Numba.

The nodes are the inputs, then the outputs, then the subexpressions. Each has a list of its terms
and a list of its users, and each entry knows where its twin in the opposite list is. The cost is
the total of `len(sum) - 1`.

Joining the earliest operands first, a sum is ready after `ceil(log2(load))` stages, where its load
is the total of `2**depth` over its terms. The search keeps every output's load within a limit.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twncc.adders.jit import ONE, ZERO, inlined, inner, unsigned, wide

TERMS, USERS = ZERO, ONE

NODE = np.dtype(
    [("start", "i4", 2), ("count", "i4", 2), ("order", "i2", 2), ("depth", "i4"), ("load", "i8")]
)
LINK = np.dtype([("node", "i4"), ("twin", "i4"), ("sign", "i4")])
STATE = np.dtype(
    [
        ("inputs", "i8"),
        ("first_shared", "i8"),
        ("load_limit", "i8"),
        ("adders", "i8"),
        ("nodes_used", "i8"),
        ("free_node", "i8"),
        ("links_used", "i8"),
        ("free_block", "i8", 32),  # By order. A free block keeps the next in its first link.
        ("random", "u8"),
        ("focus", "i8"),  # The sum that annealing is visiting, and the count of visits.
        ("visit", "i8"),
    ]
)


class Circuit(NamedTuple):
    state: Any
    nodes: NDArray[Any]
    """Each list is `count` links from `start`, in a block of `2**order`, or none if that is 0."""
    links: NDArray[Any]
    stack: NDArray[np.int64]


@inlined
def random_below(circuit: Circuit, bound: int) -> int:
    """From Knuth's 64-bit linear congruential generator, so the same on every machine."""
    state = circuit.state
    state.random = state.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return wide(state.random >> np.uint64(33)) * bound >> 31


@inner
def stages_for(load: int) -> int:
    stages = 0
    while 1 << stages < load:
        stages += 1
    return stages


@inner
def _release(circuit: Circuit, node: int, side: int) -> None:
    entry = circuit.nodes[node]
    circuit.links[entry.start[side]].node = circuit.state.free_block[entry.order[side]]
    circuit.state.free_block[entry.order[side]] = entry.start[side]
    entry.order[side] = 0


@inner
def _grow(circuit: Circuit, node: int, side: int) -> None:
    state, links, entry = circuit.state, circuit.links, circuit.nodes[node]
    order = max(entry.order[side] + 1, 2)
    start = state.free_block[order]
    if start >= 0:
        state.free_block[order] = links[start].node
    else:
        start = state.links_used
        state.links_used += 1 << order
        if state.links_used > len(links):
            raise MemoryError
    for index in range(entry.count[side]):
        links[start + index] = links[entry.start[side] + index]
        links[links[start + index].twin].twin = start + index
    if entry.order[side]:
        _release(circuit, node, side)
    entry.start[side], entry.order[side] = start, order


@inner
def link(circuit: Circuit, term: int, user: int, sign: int) -> None:
    """Add `sign * term` to the sum `user`."""
    low, high = circuit.nodes[term], circuit.nodes[user]
    if low.count[USERS] == (1 << low.order[USERS]) & ~1:
        _grow(circuit, term, USERS)
    if high.count[TERMS] == (1 << high.order[TERMS]) & ~1:
        _grow(circuit, user, TERMS)
    up, down = low.start[USERS] + low.count[USERS], high.start[TERMS] + high.count[TERMS]
    first, second = circuit.links[up], circuit.links[down]
    first.node, first.twin, first.sign = user, down, sign
    second.node, second.twin, second.sign = term, up, sign
    circuit.state.adders += high.count[TERMS] > 0
    low.count[USERS] += 1
    high.count[TERMS] += 1
    high.load += 1 << low.depth


@inner
def find(circuit: Circuit, term: int, user: int) -> int:
    """The place of `user` among the users of `term`, or -1."""
    low, high = circuit.nodes[unsigned(term)], circuit.nodes[unsigned(user)]
    upwards = low.count[USERS] <= high.count[TERMS]
    start, wanted = (low.start[USERS], user) if upwards else (high.start[TERMS], term)
    for place in range(start, start + min(low.count[USERS], high.count[TERMS])):
        entry = circuit.links[unsigned(place)]
        if entry.node == wanted:
            return place if upwards else wide(entry.twin)
    return -1


@inner
def unlink(circuit: Circuit, term: int, user: int) -> int:
    """Take `term` out of the sum `user`, and return the sign that it had."""
    links, low, high = circuit.links, circuit.nodes[term], circuit.nodes[user]
    up = find(circuit, term, user)
    down, sign = links[up].twin, wide(links[up].sign)
    low.count[USERS] -= 1
    high.count[TERMS] -= 1
    last = low.start[USERS] + low.count[USERS]
    if up != last:
        links[up] = links[last]
        links[links[up].twin].twin = up
    last = high.start[TERMS] + high.count[TERMS]
    if down != last:
        links[down] = links[last]
        links[links[down].twin].twin = down
    circuit.state.adders -= high.count[TERMS] > 0
    high.load -= 1 << low.depth
    return sign


@inlined
def neighbour(circuit: Circuit, node: int, side: int, index: int) -> int:
    return wide(circuit.links[circuit.nodes[node].start[side] + index].node)


@inner
def new_sum(circuit: Circuit) -> int:
    state = circuit.state
    node: int = state.free_node
    if node < 0:
        state.nodes_used += 1
        return wide(state.nodes_used - 1)
    # A free node keeps the next one where its load would be.
    state.free_node, circuit.nodes[node].load = circuit.nodes[node].load, 0
    return node


@inner
def update_depth(circuit: Circuit, node: int) -> None:
    """Bring the depths of `node` and of all that follows it up to date with its load."""
    circuit.stack[0], height = node, 1
    while height:
        height -= 1
        entry = circuit.nodes[circuit.stack[height]]
        before = 1 << entry.depth
        if not entry.count[USERS] or before >> 1 < entry.load <= before:
            continue
        entry.depth = stages_for(entry.load)
        for place in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
            user = circuit.links[place].node
            circuit.nodes[user].load += (1 << entry.depth) - before
            circuit.stack[height] = user
            height += 1


@inner
def has_room(circuit: Circuit, node: int, growth: int) -> bool:
    """Whether every output stays within the limit if the load of `node` grows so much.

    No output reaches a node by two paths, so each path can be followed on its own.
    """
    stack = circuit.stack
    stack[0], stack[1], height = node, growth, 2
    while height:
        height -= 2
        entry = circuit.nodes[stack[height]]
        load = entry.load + stack[height + 1]
        if stack[height] < circuit.state.first_shared:
            if load > circuit.state.load_limit:
                return False
        elif load > 1 << entry.depth:
            growth = (1 << stages_for(load)) - (1 << entry.depth)
            for place in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
                stack[height], stack[height + 1] = circuit.links[place].node, growth
                height += 2
    return True


@inner
def normalise(circuit: Circuit, node: int) -> None:
    """Inline `node` if it is a subexpression with one user or one term, which is free."""
    entry = circuit.nodes[node]
    if node < circuit.state.first_shared or min(entry.count[TERMS], entry.count[USERS]) != 1:
        return
    while entry.count[USERS]:
        user = neighbour(circuit, node, USERS, ZERO)
        sign = unlink(circuit, node, user)
        for place in range(entry.start[TERMS], entry.start[TERMS] + entry.count[TERMS]):
            term = circuit.links[place]
            link(circuit, wide(term.node), user, sign * term.sign)
        update_depth(circuit, user)
    while entry.count[TERMS]:
        unlink(circuit, neighbour(circuit, node, TERMS, ZERO), node)
    for side in range(2):
        if entry.order[side] > 2:
            _release(circuit, node, side)
    entry.load, circuit.state.free_node = circuit.state.free_node, node


@inner
def new_pair(circuit: Circuit, first: int, second: int, sign: int) -> int:
    """A new subexpression, `first + sign * second`."""
    pair = new_sum(circuit)
    link(circuit, first, pair, ONE)
    link(circuit, second, pair, sign)
    circuit.nodes[pair].depth = stages_for(circuit.nodes[pair].load)
    return pair
