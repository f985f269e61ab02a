"""The picture of a small adder graph: a column per stage, from the inputs to the outputs."""

from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib
import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from twncc import limits
from twncc.adders.graph import AdderGraph
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.io.destination import marked
from twncc.io.files import replacing

_TITLE = "Adder graph by twncc"
PICTURE = marked("a picture from twncc cse", _TITLE)
# With no date and no random ids, the same graph gives the same file.
_METADATA: dict[str, dict[str, None]] = {
    ".svg": {"Date": None},
    ".png": {},
    ".pdf": {"CreationDate": None},
}
_SVG: Any = {"svg.hashsalt": "twncc", "svg.fonttype": "none"}
_ROW_INCHES, _STAGE_INCHES = 0.26, 1.5
_INK = "#22303c"
_Styles = dict[int, tuple[str, dict[str, Any]]]
_WIRES: _Styles = {
    1: ("added", {"color": "#5f7f9c", "linestyle": "solid"}),
    -1: ("subtracted", {"color": "#d1492e", "linestyle": "dashed"}),
}
_NODES: _Styles = {
    0: ("input", {"marker": ">", "markersize": 7, "markerfacecolor": _INK}),
    2: ("adder and register", {"marker": "o", "markersize": 11, "markerfacecolor": "#ffe3a3"}),
    1: ("register", {"marker": "s", "markersize": 6, "markerfacecolor": "white"}),
}

Places = dict[int, tuple[float, float]]


def check_drawable(path: Path, matrix: Ints) -> None:
    """Refuse a picture that could not be saved or read."""
    if path.suffix.lower() not in _METADATA:
        raise TwnccError(f"{path}: a picture's name must end in .svg, .png or .pdf")
    small = f"{path}: only small graphs are drawn, and"
    limits.check(max(matrix.shape), limits.DRAWN_PORTS, what=f"{small} the matrix's longer side")
    weights = int(np.count_nonzero(matrix))
    limits.check(weights, limits.DRAWN_WEIGHTS, what=f"{small} the count of weights other than 0")


def draw_graph(path: Path, graph: AdderGraph, *, title: str) -> None:
    dag = graph.aligned().to_networkx()
    places = _places(dag)
    reach = max(abs(height) for _, height in places.values()) + 1
    width = max(_STAGE_INCHES, reach * _ROW_INCHES / 4) * graph.depth + 2
    figure = Figure(figsize=(max(width, 7), 2 * reach * _ROW_INCHES + 1.5), layout="constrained")
    axes = figure.add_subplot()
    _draw_wires(axes, dag, places)
    _draw_nodes(axes, dag, places)
    axes.set(xlim=(-0.35, graph.depth + 0.45), ylim=(reach, -reach), yticks=[])
    axes.set_xticks(
        range(graph.depth + 1), ["inputs", *(f"clock {n + 1}" for n in range(graph.depth))]
    )
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=8, labelcolor="0.4")
    axes.spines[:].set_visible(False)
    if zeros := np.flatnonzero(graph.outputs < 0).tolist():
        names = ", ".join(f"y{output}" for output in zeros)
        axes.set_xlabel(f"Always zero: {names}", fontsize=8, wrap=True)

    figures = f"adders {graph.adders:,}, delay registers {graph.registers:,}, depth {graph.depth}"
    axes.set_title(f"{title}: {figures}", fontsize=11, pad=12, parse_math=False)
    keys = [Line2D([], [], label=label, **style) for label, style in _WIRES.values()]
    keys += [
        Line2D([], [], label=label, lw=0, color=_INK, **style) for label, style in _NODES.values()
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False, fontsize=8)
    with replacing(path) as draft, matplotlib.rc_context(_SVG):
        figure.savefig(draft, dpi=110, metadata={"Title": _TITLE, **_METADATA[path.suffix.lower()]})


def _places(dag: networkx.MultiDiGraph) -> Places:
    """Each node's stage and height. Nodes drift towards their neighbours, to uncross wires."""
    columns = [sorted(column) for column in networkx.topological_generations(dag)]
    heights: dict[int, float] = {}

    def spread(column: list[int]) -> None:
        step = (max(map(len, columns)) / len(column)) ** 0.7
        heights.update(
            (node, step * (row - (len(column) - 1) / 2)) for row, node in enumerate(column)
        )

    for column in columns:
        spread(column)
    for neighbours, order in [(dag.pred, columns), (dag.succ, columns[::-1])] * 8 + [
        (dag.pred, columns)
    ]:
        for column in order:
            wanted = {
                node: fmean(map(heights.__getitem__, neighbours[node] or [node])) for node in column
            }
            column.sort(key=wanted.__getitem__)
            spread(column)
    return {node: (stage, heights[node]) for node, stage in dag.nodes(data="stage")}


def _draw_wires(axes: Axes, dag: networkx.MultiDiGraph, places: Places) -> None:
    for sign, (_, style) in _WIRES.items():
        wires = [(places[a], places[b]) for a, b, own in dag.edges(data="sign") if own == sign]
        axes.add_collection(LineCollection(wires, linewidth=0.9, zorder=1, **style))
    for source, reader, shift in dag.edges(data="shift"):
        if shift:
            x, y = np.average([places[source], places[reader]], axis=0, weights=[1, 3])
            axes.text(x, y, f"<<{shift}", size=6, ha="center", va="bottom")


def _draw_nodes(axes: Axes, dag: networkx.MultiDiGraph, places: Places) -> None:
    def write(text: str, node: int, *, offset: int, align: str) -> None:
        axes.annotate(
            text,
            places[node],
            (offset, 0),
            textcoords="offset points",
            ha=align,
            va="center_baseline",
            size=8,
        )

    for operands, (_, style) in _NODES.items():
        nodes = [node for node, degree in dag.in_degree if min(degree, 2) == operands]
        stages, heights = np.array([places[node] for node in nodes]).reshape(-1, 2).T
        axes.plot(stages, heights, lw=0, color=_INK, markeredgewidth=0.7, **style)
    for node, outputs in dag.nodes(data="outputs"):
        if not dag.in_degree(node):
            write(f"x{node}", node, offset=-8, align="right")
        elif dag.in_degree(node) > 1:
            subtracts = any(sign < 0 for *_, sign in dag.in_edges(node, data="sign"))
            write("\N{MINUS SIGN}" if subtracts else "+", node, offset=0, align="center")
        if outputs:
            write(", ".join(f"y{output}" for output in outputs), node, offset=10, align="left")
