"""The search for a small adder graph: a greedy pass, annealing, mapping and a proof."""

from functools import partial
from itertools import count

import numpy as np

from twncc import limits
from twncc.adders.digits import Digits, signed_digits
from twncc.adders.graph import AdderGraph
from twncc.adders.mapping import map_sums
from twncc.errors import CheckFailed, TwnccError
from twncc.fixed import Ints
from twncc.progress import Progress, silent

EFFORTS = ("fast", "default", "high")
METHOD = 6
"""Counts the changes to the search that give other graphs. Cached graphs are filed under it."""

_LEVEL_SWEEPS = {"fast": 16, "default": 160, "high": 640}
# More levels than this above the fewest possible save next to no adders, and cost registers.
_SPARE_LEVELS = 1
_MOST_SPARE = 6


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C during a search at high effort, with the best graph so far."""

    def __init__(self, graph: AdderGraph) -> None:
        super().__init__(graph)
        self.graph = graph


def check_effort(effort: str) -> None:
    if effort not in EFFORTS:
        raise TwnccError(f"effort is {effort!r}; it must be one of {', '.join(EFFORTS)}")


def least_depth(matrix: Ints, *, operands: int = 2) -> int:
    """The fewest levels of adders with so many operands that `x @ matrix` can take."""
    return _least_depth(signed_digits(matrix), operands)


def most_depth(matrix: Ints) -> int:
    """The most levels that a search with no `max_depth` gives, with adders of any kind."""
    return max(least_depth(matrix, operands=operands) for operands in (2, 3)) + _SPARE_LEVELS


def _least_depth(digits: Digits, operands: int) -> int:
    terms, negated = digits.per_column(), digits.subtracting()
    # A negation takes the place of a delay, which any tree of two-input adders has unless it is
    # full. A tree of three-input adders may have none, so there it gets a level of its own.
    loads = np.where(negated, terms + 1 if operands == 2 else 3 * terms, terms)
    # A shift takes a row, even where there is nothing to add.
    longest = max(loads.max(), 2 * digits.shifts.any())
    return next(depth for depth in count() if operands**depth >= longest)


def find_graph(
    matrix: Ints,
    *,
    operands: int = 2,
    effort: str = "default",
    max_depth: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> AdderGraph:
    """A graph of adders with at most `operands` operands, proved to compute `x @ matrix`.

    Effort is a count of moves and all arithmetic is in integers, so the result depends on the
    arguments alone.
    """
    check_effort(effort)
    if not matrix.size:
        raise TwnccError("the adder search takes a matrix with at least one entry")
    digits = signed_digits(matrix)
    limits.check(len(digits.rows), limits.MATRIX_ENTRIES, what="the count of a matrix's digits")
    least = _least_depth(digits, operands)
    if max_depth is not None and max_depth < least:
        raise TwnccError(
            f"a depth of {max_depth} is too small: the longest sum takes {least} levels, "
            f"so --max-depth must be at least {least}"
        )
    depth = least + _SPARE_LEVELS if max_depth is None else min(max_depth, least + _MOST_SPARE)

    # Numba takes a while to load, and a run whose graphs are all cached does without it.
    from twncc.adders.cooling import Cooling
    from twncc.adders.replica import Replica

    sharing = partial(progress, "Sharing pairs")
    start = Replica.greedy(digits, operands=operands, depth=depth, progress=sharing)
    search = Cooling(start, digits, effort=effort, seed=seed)

    def finish(effort: str) -> AdderGraph:
        best = search.best()
        if max_depth is None:
            best = best.shallower(depth=least, moves=20 * len(digits.rows))
        graph = map_sums(best.to_sums(sweeps=_LEVEL_SWEEPS[effort]), operands=operands)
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
