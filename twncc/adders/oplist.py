"""Op lists: adder graphs in twn_generator's CSV format.

The first row holds the node of each output. Every other row is `id,a,b,c,signs,0,0,0`.
"""

from collections.abc import Iterator
from pathlib import Path

from twncc import limits
from twncc.adders.graph import AdderGraph, Row
from twncc.errors import TwnccError
from twncc.files import PathLike, replacing
from twncc.progress import log
from twncc.rows import number, read_rows

_ADDED = (4, 2, 1)
_FIELDS = "id,a,b,c,signs,0,0,0"


def ops_path(matrix_path: PathLike) -> Path:
    """Where the op list of a matrix is kept: `conv1.ops.csv` for `conv1.csv`."""
    return Path(matrix_path).with_suffix(".ops.csv")


def write_ops(path: PathLike, graph: AdderGraph) -> None:
    """Write `graph` with its outputs aligned: twn_generator's verifier takes no input as one."""
    graph = graph.aligned()
    lines: list[list[int]] = [graph.outputs.tolist()]
    # Only the first row's id tells the number of inputs, so a graph of wires gets an unused row.
    for node, row in enumerate(graph.to_rows() or [[(0, 1)]], graph.inputs):
        operands = [operand for operand, _ in row] + [-1] * (3 - len(row))
        signs = sum(bit for bit, (_, sign) in zip(_ADDED, row, strict=False) if sign > 0)
        lines.append([node, *operands, signs, 0, 0, 0])
    with replacing(Path(path)) as draft:
        draft.write_bytes("".join(",".join(map(str, line)) + "\n" for line in lines).encode())


def read_ops(path: PathLike) -> AdderGraph:
    """The graph in an op list, without any rows that no output depends on."""
    lines = _integer_lines(Path(path))
    outputs_place, outputs = next(lines, ("", []))
    if not outputs:
        raise TwnccError(f"{path}: no op list here; its first row must name the output nodes")
    inputs = max(*outputs, 0) + 1
    rows: list[Row] = []
    stages: dict[int, int] = {}
    for place, cells in lines:
        if len(cells) != 8:
            raise TwnccError(f"{place}: {len(cells)} values, but an op has 8: {_FIELDS}")
        node, *operands, signs = cells[:5]
        if not rows:
            inputs = node
        if node != inputs + len(rows):
            raise TwnccError(
                f"{place}: id {node} follows id {inputs + len(rows) - 1}; ids count up"
            )
        if any(cells[5:]):
            raise TwnccError(f"{place}: the last three values are shifts, and must be 0")
        if not 0 <= signs <= 7:
            raise TwnccError(f"{place}: signs is {signs}, but must be from 0 to 7")
        for operand in operands:
            if not -1 <= operand < node:
                raise TwnccError(f"{place}: operand {operand} is not -1 or a node before {node}")
        row = [
            (operand, 1 if signs & bit else -1)
            for operand, bit in zip(operands, _ADDED, strict=True)
            if operand >= 0
        ]
        found = sorted({stages.get(operand, 0) for operand, _ in row})
        if not found:
            raise TwnccError(f"{place}: node {node} has no operand")
        if len(found) > 1:
            raise TwnccError(
                f"{place}: node {node} has operands at depths {found[0]} and {found[-1]}; "
                "they must be at the same depth"
            )
        stages[node] = found[0] + 1
        limits.check(stages[node], limits.GRAPH_DEPTH, what=f"{place}: the depth of node {node}")
        rows.append(row)
    limits.check(inputs * len(outputs), limits.MATRIX_ENTRIES, what=f"{path}: inputs x outputs")
    for output, node in enumerate(outputs):
        if not -1 <= node < inputs + len(rows):
            raise TwnccError(
                f"{outputs_place}: output {output} is node {node}, but the nodes run from 0 to "
                f"{inputs + len(rows) - 1}; is the file cut short?"
            )
    return AdderGraph.from_rows(inputs, rows, outputs).pruned()


def _integer_lines(path: Path) -> Iterator[tuple[str, list[int]]]:
    """Each row of numbers, with its place for messages. Titles and headers are skipped."""
    started = False
    for line, cells in read_rows(path, max_cells=8 * limits.OP_ROWS, max_rows=limits.OP_ROWS):
        place = f"{path}, row {line}"
        try:
            integers = list(map(int, cells))
        except ValueError:
            numbers = list(map(number, cells))
            # A header of the ops may also stand between the outputs and the first op.
            if (not started or len(cells) == 8) and not any(each is not None for each in numbers):
                log.info("%s: skipped, as a title or header", place)
                continue
            integers = []
            for column, (cell, value) in enumerate(zip(cells, numbers, strict=True), 1):
                if value is None or not value.is_integer():
                    found = repr(cell[:40]) if cell else "empty"
                    raise TwnccError(
                        f"{place}, column {column} is {found}; an op list holds only integers"
                    ) from None
                integers.append(int(value))
        started = True
        yield place, integers
