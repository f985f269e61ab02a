"""Moving minus signs to where they cost nothing.

`a - b` and `b - a` cost the same, but `-a - b` and `-a` need a negation. So a row may hold
minus its value, and its readers make up for it. It then needs no negation as long as it adds at
least one operand. An output comes out the right way up if a path of such additions leads from it
to an input, and the paths of two outputs may only meet where they agree.

Adding the operand with the least shift is cheaper too: its lowest bits then pass by the adder.
"""

from twncc.adders.graph import AdderGraph

_ATTEMPTS = 8


def push_signs(
    graph: AdderGraph, *, free_outputs: bool = False
) -> tuple[AdderGraph, tuple[int, ...]]:
    """An equal graph with no `-a - b` row, and a negation only for an output with no free path.

    With `free_outputs` no negation remains, and the second result lists the outputs that come
    out as minus their value. Without, it is empty, and the graph grows one level deeper only if
    an output subtracts all of `2**depth` terms.
    """
    signs = _Polarities(graph)
    wanted = [signs.before_delays(node) for node in graph.outputs.tolist()]
    nodes = [node for node, _ in wanted]

    stuck = signs.hold_outputs(wanted)
    if not free_outputs:
        depth = max((graph.levels[node] for node in nodes if node >= 0), default=0)
        for index in stuck:
            nodes[index] = signs.pay_for(*wanted[index], depth=depth)

    rows = signs.settle()
    negated = tuple(index for index in stuck if signs.held[nodes[index]] != wanted[index][1])
    return AdderGraph.from_rows(graph.inputs, rows, nodes).pruned(), negated


def _sign(factor: int) -> int:
    return 1 if factor > 0 else -1


class _Polarities:
    """Which nodes hold their value (1) and which hold minus it (-1)."""

    def __init__(self, graph: AdderGraph) -> None:
        self.graph = graph
        self.rows: list[list[tuple[int, int]]] = [[] for _ in range(graph.inputs)] + graph.to_rows()
        self.held: dict[int, int] = {}
        self.paid: dict[tuple[int, int], int] = {}

    def before_delays(self, node: int) -> tuple[int, int]:
        """The node that `node` only repeats, and with which sign."""
        sign = 1
        while node >= 0 and len(self.rows[node]) == 1 and abs(self.rows[node][0][1]) == 1:
            node, sign = self.rows[node][0][0], sign * self.rows[node][0][1]
        return node, sign

    def hold_outputs(self, wanted: list[tuple[int, int]]) -> list[int]:
        """Hold a path for as many outputs as can be, and list the others.

        An output may be stuck only because another took its path, so it goes first next time.
        """
        order = [index for index, (node, _) in enumerate(wanted) if node >= 0]
        attempts = []
        for _ in range(_ATTEMPTS):
            self.held = dict.fromkeys(range(self.graph.inputs), 1)
            dead_ends: set[tuple[int, int]] = set()
            stuck = {
                output for output in order if self.hold_path(*wanted[output], dead_ends) is None
            }
            attempts.append((sorted(stuck), self.held))
            if stuck == set(order[: len(stuck)]):
                break
            order.sort(key=stuck.__contains__, reverse=True)
        fewest, self.held = min(attempts, key=lambda attempt: len(attempt[0]))
        return fewest

    def pay_for(self, node: int, polarity: int, *, depth: int) -> int:
        """A node with the value of `node` and this polarity, at the price of a negation or so."""
        if (node, polarity) not in self.paid:
            found = self.hold_path(node, polarity, set(), negate=True)
            if found is None and self.graph.levels[node] == depth:
                found = self.hold_path(node, polarity, set(), negate=True, copy=True)
            if found is None:
                found = self._append([(node, 1)], polarity)
            self.paid[node, polarity] = found
        return self.paid[node, polarity]

    def hold_path(
        self,
        node: int,
        polarity: int,
        dead_ends: set[tuple[int, int]],
        *,
        negate: bool = False,
        copy: bool = False,
    ) -> int | None:
        """Hold the polarities on a path that gives `node` this one; return the path's first node.

        With `negate` the path may end at a delay register, which becomes a negation. With `copy`
        it may pass through copies of adders that are held the other way up.
        """
        path = [(node, polarity)]
        while path:
            node, polarity = path[-1]
            if self.held.get(node) == polarity or (negate and len(self.rows[node]) == 1):
                return self._hold(path)
            row = self.rows[node] if copy or node not in self.held else []
            by_shift = sorted(row, key=lambda pair: abs(pair[1]))
            steps = [(operand, _sign(factor) * polarity) for operand, factor in by_shift]
            steps = [step for step in steps if step not in dead_ends]
            if steps:
                path.append(max(steps, key=lambda step: self.held.get(step[0], 0) * step[1]))
            else:
                dead_ends.add(path.pop())
        return None

    def settle(self) -> list[list[tuple[int, int]]]:
        """The rows, once each node that no path holds adds an operand of least shift."""
        for node in range(self.graph.inputs, len(self.graph.levels)):
            if node not in self.held:
                factors = [factor * self.held[operand] for operand, factor in self.rows[node]]
                self.held[node] = 1 if min(map(abs, factors)) in factors else -1
        rows = (
            [(operand, factor * self.held[operand] * self.held[node]) for operand, factor in row]
            for node, row in enumerate(self.rows[self.graph.inputs :], self.graph.inputs)
        )
        # Added operands come first, so that a row reads `a - b`.
        return [sorted(row, key=lambda pair: pair[1] < 0) for row in rows]

    def _hold(self, path: list[tuple[int, int]]) -> int:
        step = replacement = -1
        step_polarity = 0
        for node, polarity in reversed(path):
            holder = node
            if self.held.setdefault(node, polarity) != polarity:
                holder = self._append(list(self.rows[node]), polarity)
            if step != replacement:
                row, sign = self.rows[holder], step_polarity * polarity
                index = [(operand, _sign(factor)) for operand, factor in row].index((step, sign))
                row[index] = (replacement, row[index][1])
            step, replacement, step_polarity = node, holder, polarity
        return replacement

    def _append(self, row: list[tuple[int, int]], polarity: int) -> int:
        self.held[len(self.rows)] = polarity
        self.rows.append(row)
        return len(self.rows) - 1
