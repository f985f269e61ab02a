"""A matrix in, a verified op list out."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from twncc.adders.digits import unshared_adders
from twncc.adders.graph import AdderGraph
from twncc.adders.oplist import OP_LIST, ops_path, read_ops, write_ops
from twncc.adders.search import SearchInterrupted, find_graph
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.io.destination import check_destination
from twncc.io.files import PathLike
from twncc.io.matrix_file import read_matrix
from twncc.progress import Progress, log, silent
from twncc.targets.families import family_named

if TYPE_CHECKING:
    import networkx


@dataclass(frozen=True)
class OpList:
    """The op list at `path`, and its figures.

    `unshared` is the adders that the matrix takes with no sharing. `registers` counts those that
    only delay or negate a value, and `depth` is the latency in clocks. `interrupted` says that
    Ctrl-C cut the search short. A row of three operands is two `adders`, and one of the `cells`.
    """

    path: Path
    inputs: int
    outputs: int
    unshared: int
    adders: int
    registers: int
    depth: int
    interrupted: bool
    cells: int = 0

    def to_networkx(self) -> "networkx.MultiDiGraph":
        """A DAG: nodes have a `stage` and a list of `outputs`, edges a `sign` and `shift`."""
        return read_ops(self.path).to_networkx()


def cse(
    matrix: PathLike,
    output: PathLike | None = None,
    *,
    effort: str = "default",
    max_depth: int | None = None,
    seed: int = 0,
    weight_bits: int | None = None,
    target: str = "generic",
    draw: PathLike | None = None,
    header: bool | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> OpList:
    """Find a pipelined adder graph for `x @ W`, with the ternary `W` in the file `matrix`.

    The graph is proved equal to `W` and written to `output`, by default `conv1.ops.csv` for
    `conv1.csv`. `effort` is "fast", "default" or "high"; at "high", Ctrl-C ends the search and
    keeps the best graph so far. `max_depth` bounds the latency. The same arguments give the same
    graph on any machine.

    With `weight_bits`, `W` holds signed integers of that width. For the `target` "xilinx", a row
    may add three operands.

    `draw` is where to save a picture of a small graph, as .svg, .png or .pdf. `header` says whether
    the file's first row of numbers is a header, where the file leaves that open. `force` lets
    either result replace a file of another kind.
    """
    source = Path(matrix)
    operands = family_named(target).adders.most_operands
    weights = read_matrix(source, bits=weight_bits, header=header)
    path = ops_path(source) if output is None else Path(output)
    picture = None if draw is None else Path(draw)
    inputs = [("the matrix", source)]
    check_destination(path, OP_LIST, force=force, inputs=inputs)
    if picture is not None:
        from twncc.report import graph_picture

        if picture.resolve() == path.resolve():
            raise TwnccError(f"{path} is named for both the op list and the picture")
        graph_picture.check_drawable(picture, weights)
        check_destination(picture, graph_picture.PICTURE, force=force, inputs=inputs)

    interrupted = False
    try:
        graph = find_graph(
            weights,
            operands=operands,
            effort=effort,
            max_depth=max_depth,
            seed=seed,
            progress=progress,
        )
    except SearchInterrupted as stop:
        interrupted = True
        graph = _best_so_far(stop.graph, path, weights, operands=operands, max_depth=max_depth)
    write_ops(path, graph)
    if picture is not None:
        graph_picture.draw_graph(picture, graph, title=source.name)
    return OpList(
        path=path,
        inputs=graph.inputs,
        outputs=len(graph.outputs),
        unshared=unshared_adders(weights),
        adders=graph.adders,
        registers=graph.registers,
        depth=graph.depth,
        interrupted=interrupted,
        cells=graph.cells,
    )


def _best_so_far(
    found: AdderGraph, path: Path, weights: Ints, *, operands: int, max_depth: int | None
) -> AdderGraph:
    """`found`, unless an earlier run left a better graph at `path`."""
    with suppress(TwnccError):
        earlier = read_ops(path)
        shallow = max_depth is None or earlier.depth <= max_depth
        narrow = earlier.operand_counts.max(initial=0) <= operands
        if shallow and narrow and earlier.cells <= found.cells and earlier.computes(weights):
            log.warning("interrupted before the search had improved on %s; keeping that", path)
            return earlier
    log.warning("interrupted; keeping the best graph so far")
    return found
