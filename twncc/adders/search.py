"""The search for a small adder graph: a greedy pass, annealing, pipelining and a proof."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from math import isqrt
from typing import TYPE_CHECKING

import numpy as np

from twncc.adders.graph import AdderGraph
from twncc.errors import CheckFailed, TwnccError
from twncc.fixed import Ints
from twncc.progress import Progress, silent

if TYPE_CHECKING:
    from twncc.adders.candidate import Candidate

EFFORTS = ("fast", "default", "high")
METHOD = 2
"""Counts the changes to the search that give other graphs. Cached graphs are filed under it."""

_HIGH_CANDIDATES = 8
_ROUNDS = 200
_TIMING_SWEEPS = {"fast": 16, "default": 160, "high": 640}
# More stages than this above the fewest possible save next to no adders, and cost registers.
_SPARE_STAGES = 1
_MOST_SPARE = 6


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C during a search at high effort, with the best graph so far."""

    def __init__(self, graph: AdderGraph) -> None:
        super().__init__(graph)
        self.graph = graph


def check_effort(effort: str) -> None:
    if effort not in EFFORTS:
        raise TwnccError(f"effort is {effort!r}; it must be one of {', '.join(EFFORTS)}")


def least_depth(matrix: Ints) -> int:
    """The fewest stages that `x @ matrix` can take."""
    # A column that adds nothing subtracts its terms from zero, which is one term more.
    terms = np.count_nonzero(matrix, axis=0) + (matrix.max(axis=0) <= 0)
    return (int(terms.max()) - 1).bit_length()


def find_graph(
    matrix: Ints,
    *,
    effort: str = "default",
    max_depth: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> AdderGraph:
    """A pipelined adder graph that is proved to compute `x @ matrix`.

    Effort is a count of moves and all arithmetic is in integers, so the result depends on the
    arguments alone.
    """
    check_effort(effort)
    if not matrix.size or matrix.min() < -1 or matrix.max() > 1:
        raise TwnccError("the adder search takes a matrix of -1, 0 and 1, with at least one entry")
    least = least_depth(matrix)
    if max_depth is not None and max_depth < least:
        raise TwnccError(
            f"no adder graph of depth {max_depth} exists: the longest sum takes {least} stages, "
            f"so --max-depth must be at least {least}"
        )
    depth = least + _SPARE_STAGES if max_depth is None else min(max_depth, least + _MOST_SPARE)

    # Numba takes a while to load, and a run whose graphs are all cached does without it.
    from twncc.adders.candidate import Candidate

    start = Candidate.greedy(matrix, depth=depth, progress=partial(progress, "Sharing pairs"))
    search = _Annealing(start, weights=int(np.count_nonzero(matrix)), effort=effort, seed=seed)

    def finish(effort: str) -> AdderGraph:
        graph = search.best().to_graph(sweeps=_TIMING_SWEEPS[effort])
        if not graph.computes(matrix) or graph.depth > depth:
            raise CheckFailed("the adder graph failed its proof; this is a bug in twncc")
        return graph

    try:
        search.run(progress)
        return finish(effort)
    except KeyboardInterrupt:
        if effort != "high":
            raise
        search.quench()
        raise SearchInterrupted(finish("fast")) from None


def _moves(weights: int, effort: str) -> int:
    """The moves that one candidate gets, for a matrix with so many weights other than zero."""
    default = min(8 * weights**2, max(250_000 * isqrt(weights), 200 * weights))
    high = max(2 * default, min(8 * default, 80_000_000))
    return {"fast": 0, "default": default, "high": high}[effort]


class _Annealing:
    """Candidates that cool side by side. After each round the better half replaces the worse."""

    def __init__(self, start: "Candidate", *, weights: int, effort: str, seed: int) -> None:
        self._weights = weights
        self._moves = _moves(weights, effort)
        self._seeds = (
            int.from_bytes(hashlib.sha256(f"{seed} {index}".encode()).digest()[:8])
            for index in count()
        )
        self._start = start.branch(seed=next(self._seeds))
        size = {"fast": 0, "default": 1, "high": _HIGH_CANDIDATES}[effort]
        self._candidates = [start.branch(seed=next(self._seeds)) for _ in range(size)]

    def best(self) -> "Candidate":
        return min([*self._candidates, self._start], key=lambda candidate: candidate.adders)

    def run(self, progress: Progress) -> None:
        from twncc.adders.anneal import CERTAIN

        if not self._moves:
            return
        rounds = min(max(self._moves // 20_000, 8), _ROUNDS)
        # The chance falls to a fifth. Then come cold rounds, and as many that tidy.
        cold = max(rounds // 40, 1)
        # A peel stays apart for a pass over all the sums, so larger matrices need a lower chance.
        hottest = CERTAIN * 7 // (10 * isqrt(self._weights) + 20)
        if len(self._candidates) > 1:
            # Keeping the better half cools too, and the smaller the matrix the more.
            hottest += hottest * 40_000 // (self._weights + 40_000)
        for done in range(rounds):
            progress("Annealing", done, rounds)
            left = rounds - done - 2 * cold
            uphill = hottest * (rounds + 4 * left) // (5 * rounds) if left > 0 else 0
            self._round(self._moves // rounds, uphill=uphill, tidy=left <= -cold)
        progress("Annealing", rounds, rounds)

    def quench(self) -> None:
        """Merge again what the best candidate has peeled apart, in a second or so."""
        self._candidates.sort(key=lambda candidate: candidate.adders)
        self._candidates[0].anneal(moves=min(20 * self._weights, 5_000_000), uphill=0)

    def _round(self, moves: int, *, uphill: int, tidy: bool) -> None:
        def advance(candidate: "Candidate") -> None:
            candidate.anneal(moves=moves, uphill=uphill, tidy=tidy)

        if len(self._candidates) == 1:
            advance(self._candidates[0])
            return
        import joblib

        # Compiled code releases the GIL. joblib's count of cores heeds a container's limit.
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            list(pool.map(advance, self._candidates))
        ranked = sorted(self._candidates, key=lambda candidate: candidate.adders)
        better = ranked[: len(ranked) // 2]
        self._candidates = better + [each.branch(seed=next(self._seeds)) for each in better]
