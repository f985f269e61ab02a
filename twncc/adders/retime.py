"""Choosing the stage of every sum, and of every read of a term, for the fewest delay registers.

There are delays in two places. A node has one chain of them, shared by its users, up to its latest
read. And a sum at stage `s` that reads its terms at stages `r` has one for each bit set in
`2**s - sum(2**r)`: one wherever a stage has an odd number of values to pair up. The second kind
is not linear, so the stages are annealed too.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twncc.adders.circuit import TERMS, USERS, Circuit, random_below
from twncc.adders.jit import ONE, compiled, inner, wide

# A delay costs the bits of a typical input, and one more for each level of adders before it.
_INPUT_BITS = 8
_IMPOSSIBLE = 1 << 30
# A node with more users than this stays where it is, and its delays are taken to be free.
_CROWD = 256


class Timing(NamedTuple):
    stages: NDArray[np.int64]
    slack: NDArray[np.int64]
    """For each sum, `2**stage - sum(2**read)`."""
    reads: NDArray[Any]
    """For each link in a list of users, the stage at which that user reads the node."""


@inner
def _chain_cost(circuit: Circuit, timing: Timing, node: int) -> int:
    entry, stage = circuit.nodes[node], timing.stages[node]
    if entry.count[USERS] > _CROWD:
        return 0
    first, last = stage, stage
    for place in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
        first, last = min(first, timing.reads[place]), max(last, timing.reads[place])
    return wide((last - stage) * (_INPUT_BITS + entry.depth) + (stage - first) * _IMPOSSIBLE)


@inner
def _slack_cost(slack: int) -> int:
    cost, bits = _IMPOSSIBLE * (slack < 0), _INPUT_BITS
    while slack > 0:
        cost, bits, slack = cost + bits * (slack & 1), bits + 1, slack >> 1
    return cost


@inner
def _shift_read(circuit: Circuit, timing: Timing, place: int, step: int) -> int:
    """Move one read by `step` stages, and return what that costs."""
    user, term = circuit.links[place].node, wide(circuit.links[circuit.links[place].twin].node)
    before = _chain_cost(circuit, timing, term) + _slack_cost(timing.slack[user])
    timing.slack[user] += (1 << timing.reads[place]) - (1 << timing.reads[place] + step)
    timing.reads[place] += step
    return _chain_cost(circuit, timing, term) + _slack_cost(timing.slack[user]) - before


@inner
def _shift_stage(circuit: Circuit, timing: Timing, node: int, step: int) -> int:
    before = _chain_cost(circuit, timing, node) + _slack_cost(timing.slack[node])
    timing.slack[node] += (1 << timing.stages[node] + step) - (1 << timing.stages[node])
    timing.stages[node] += step
    return _chain_cost(circuit, timing, node) + _slack_cost(timing.slack[node]) - before


@inner
def _accepts(circuit: Circuit, cost: int, chance: int) -> bool:
    """Metropolis's rule in integers: each bit of cost is accepted with `chance` in 256."""
    while 0 < cost < _IMPOSSIBLE // 2 and random_below(circuit, wide(256)) < chance:
        cost -= 1
    return cost <= 0


@inner
def _try_sum(circuit: Circuit, timing: Timing, node: int, step: int, chance: int) -> None:
    """Move a subexpression, with the reads of its terms and the reads that do not wait for it."""
    entry, places, count = circuit.nodes[node], circuit.stack, 0
    for place in range(entry.start[TERMS], entry.start[TERMS] + entry.count[TERMS]):
        places[count] = circuit.links[place].twin
        if timing.reads[places[count]] + step < timing.stages[circuit.links[place].node]:
            return
        count += 1
    for place in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
        if timing.reads[place] == timing.stages[node] and (
            step > 0 or random_below(circuit, wide(2))
        ):
            places[count] = place
            count += 1
    for _ in range(2):
        cost = _shift_stage(circuit, timing, node, step)
        for index in range(count):
            cost += _shift_read(circuit, timing, places[index], step)
        if _accepts(circuit, cost, chance):
            return
        step = -step


@compiled
def retime(circuit: Circuit, timing: Timing, depth: int, sweeps: int) -> None:
    """Fill in `timing`, with every output at stage `depth`."""
    state, nodes = circuit.state, circuit.nodes
    for node in range(state.nodes_used):
        entry = nodes[node]
        timing.stages[node] = depth if state.inputs <= node < state.first_shared else entry.depth
        timing.slack[node] = (1 << timing.stages[node]) - entry.load
        for place in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
            timing.reads[place] = entry.depth

    for sweep in range(sweeps):
        chance = 200 - 70 * sweep // sweeps if 8 * sweep < 7 * sweeps else 0
        for node in range(state.nodes_used):
            entry = nodes[node]
            if node >= state.first_shared and 0 < entry.count[USERS] <= _CROWD:
                _try_sum(circuit, timing, node, 2 * random_below(circuit, wide(2)) - 1, chance)
            for place in range(entry.start[USERS], entry.start[USERS] + entry.count[USERS]):
                step = ONE
                if timing.reads[place] > timing.stages[node] and random_below(circuit, wide(2)):
                    step = -step
                elif timing.slack[circuit.links[place].node] < 1 << timing.reads[place]:
                    continue
                if not _accepts(circuit, _shift_read(circuit, timing, place, step), chance):
                    _shift_read(circuit, timing, place, -step)
