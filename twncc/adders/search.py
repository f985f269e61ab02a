"""The search for a small adder graph."""

import numpy as np

from twncc.adders.graph import AdderGraph
from twncc.adders.pipeline import Sums, pipeline
from twncc.errors import CheckFailed
from twncc.fixed import Ints
from twncc.progress import Progress, silent

EFFORTS = ("fast", "default", "high")
METHOD = 0
"""Counts the changes to the search that give other graphs. Cached graphs are filed under it."""


def find_graph(
    matrix: Ints,
    *,
    effort: str = "default",
    max_depth: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> AdderGraph:
    """A pipelined adder graph that is proved to compute `x @ matrix`."""
    outputs = [
        [(int(row), int(column[row])) for row in np.flatnonzero(column)] for column in matrix.T
    ]
    graph = pipeline(Sums(len(matrix), {}, outputs))
    if not graph.computes(matrix):
        raise CheckFailed("the adder graph does not compute its matrix; this is a bug in twncc")
    return graph
