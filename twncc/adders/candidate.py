"""One circuit under search: the Python side of the compiled passes."""

from collections.abc import Callable

import numpy as np

from twncc.adders.anneal import NOTE, anneal
from twncc.adders.circuit import LINK, NODE, STATE, TERMS, Circuit
from twncc.adders.graph import AdderGraph
from twncc.adders.greedy import share_pairs
from twncc.adders.pipeline import Sum, pipeline
from twncc.adders.retime import Timing, retime
from twncc.fixed import Ints


class Candidate:
    def __init__(self, *, nodes: int, links: int) -> None:
        """Room for a circuit. Most is never touched, and so takes no memory."""
        self._states = np.zeros(1, STATE)
        self._state = self._states.view(np.recarray)[0]
        self._notes = np.zeros(2 * nodes, NOTE)
        self._circuit = Circuit(
            self._state,
            np.zeros(nodes, NODE),
            np.zeros(links, LINK),
            np.zeros(2 * nodes + 2, np.int64),
        )

    @staticmethod
    def greedy(
        matrix: Ints, *, depth: int, progress: Callable[[float, float], None]
    ) -> "Candidate":
        """The result of the greedy pass. No later change takes an output past `depth` either."""
        weights = int(np.count_nonzero(matrix))
        # Each subexpression takes an adder and saves another.
        nodes = sum(matrix.shape) + weights // 2 + 8
        self = Candidate(nodes=nodes, links=16 * weights + 8 * nodes)
        state = self._state
        state.inputs = state.focus = len(matrix)
        state.first_shared = state.nodes_used = sum(matrix.shape)
        state.load_limit = 1 << depth
        state.free_node = state.free_block[:] = -1
        share_pairs(self._circuit, matrix, progress=progress)
        return self

    @property
    def adders(self) -> int:
        return int(self._state.adders)

    def branch(self, *, seed: int) -> "Candidate":
        """A copy that goes its own way. `seed` has 64 bits."""
        circuit, state = self._circuit, self._state
        copy = Candidate(nodes=len(circuit.nodes), links=len(circuit.links))
        copy._states[:] = self._states
        copy._state.random = seed
        copy._circuit.nodes[: state.nodes_used] = circuit.nodes[: state.nodes_used]
        copy._circuit.links[: state.links_used] = circuit.links[: state.links_used]
        return copy

    def anneal(self, *, moves: int, uphill: int, tidy: bool = False) -> None:
        anneal(self._circuit, self._notes, moves, uphill, tidy)

    def to_graph(self, *, sweeps: int) -> AdderGraph:
        """The pipelined graph, after so many passes over its timing."""
        state = self._state
        nodes = self._circuit.nodes[: state.nodes_used]
        links = self._circuit.links[: state.links_used]
        outputs = slice(int(state.inputs), int(state.first_shared))
        depth = (int(nodes["load"][outputs].max(initial=1)) - 1).bit_length()
        stages, slack = np.zeros((2, len(nodes)), np.int64)
        timing = Timing(stages, slack, np.zeros(len(links), np.int8))
        retime(self._circuit, timing, depth, sweeps)

        counts = nodes["count"][:, TERMS]
        ends = np.cumsum(counts)
        offsets = nodes["start"][:, TERMS] - (ends - counts)
        used = links[np.arange(ends[-1]) + np.repeat(offsets, counts)]
        columns = used["node"], used["sign"], timing.reads[used["twin"]]
        terms = list(zip(*(column.tolist() for column in columns), strict=True))
        spans = zip(stages.tolist(), (ends - counts).tolist(), ends.tolist(), strict=True)
        sums = [Sum(stage, terms[start:end]) for stage, start, end in spans]
        order = np.argsort(stages, kind="stable").tolist()
        shared = {node: sums[node] for node in order if node >= outputs.stop and sums[node].terms}
        return pipeline(outputs.start, shared, sums[outputs])
