"""A matrix in, a Verilog core out."""

from dataclasses import dataclass
from operator import index
from pathlib import Path

from twncc import limits
from twncc.adders import oplist
from twncc.adders.cache import cached_graph
from twncc.adders.graph import AdderGraph
from twncc.adders.signs import push_signs
from twncc.api.listed import listed_graph, note_use
from twncc.blocks.parts.tree_plan import TreePlan
from twncc.emit.core import core_name, core_verilog, describe_core
from twncc.emit.manifest import CoreManifest
from twncc.emit.ownership import emitting
from twncc.emit.project import with_source, write_project
from twncc.errors import TwnccError
from twncc.fixed import Format, Ints
from twncc.io.destination import check_destination
from twncc.io.files import PathLike
from twncc.io.matrix_file import read_matrix
from twncc.ir.ops.weighted import result_range
from twncc.progress import Progress, log, silent
from twncc.targets.families import family_named


@dataclass(frozen=True)
class Core:
    """An emitted folder. `manifest` has the keys of its manifest.json as attributes."""

    folder: Path
    manifest: CoreManifest


def generate_core(
    matrix: PathLike,
    output: PathLike = "rtl",
    *,
    bw: int,
    serial: bool = False,
    bw_out: int | None = None,
    unsigned: bool = False,
    name: str | None = None,
    ops: PathLike | None = None,
    write_ops: PathLike | None = None,
    effort: str = "default",
    weight_bits: int | None = None,
    target: str = "generic",
    clock: float | None = None,
    header: bool | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Core:
    """Write a core for `x @ W`, with the ternary `W` in the file `matrix`, as `output/name.v`.

    Inputs are `bw`-bit words, signed unless `unsigned`. Outputs are exact, or wrap to `bw_out`
    bits. With `serial`, inputs and outputs are `bw`-bit digits. `name` defaults to the file's.
    With `weight_bits`, `W` holds signed integers of that width.

    `target` is the family whose cells the core may use. With `clock`, in MHz, it has only the
    registers that this needs, and without it has them after every level of adders.

    The adder graph is the op list `ops`, or else a matching one beside the matrix, or else the
    result of a search at `effort`. `write_ops` is where to save it, and `force` lets it replace a
    file that is no op list. `header` says whether the file's first row of numbers is a header,
    where the file leaves that open.
    """
    source, folder = Path(matrix), Path(output)
    # NumPy's integers would overflow in the ranges of wide results.
    bw, bw_out = index(bw), None if bw_out is None else index(bw_out)
    _check_widths(bw=bw, bw_out=bw_out, serial=serial)
    family, digit_width = family_named(target), bw if serial else None
    limits.check_clock(clock)
    weights = read_matrix(source, bits=weight_bits, header=header)
    if write_ops is not None:
        inputs = [("the matrix", source)]
        check_destination(Path(write_ops), oplist.OP_LIST, force=force, inputs=inputs)

    lane = Format(bw, 0, not unsigned)
    exact_bits = bw if serial else result_range(weights, lane).bits
    output_bits = bw_out or exact_bits
    for port, width in (("in", weights.shape[0] * bw), ("out", weights.shape[1] * output_bits)):
        what = f"{source}: the width in bits of the port `{port}`"
        limits.check(width, limits.CORE_PORT_BITS, what=what)
        if width > limits.VARIABLE_BITS:
            log.warning(f"{what} is {width:,}, and Vivado takes {limits.VARIABLE_BITS:,} at most")
    wraps = output_bits < exact_bits
    if wraps:
        log.warning("outputs can wrap at %d bits; exact ones need %d", output_bits, exact_bits)
    top = core_name(source.stem if name is None else name)
    if name not in (None, top):
        log.warning("%r cannot name a Verilog module; using %s", name, top)

    with emitting(folder) as scratch:
        graph = _given_graph(Path(ops), source, weights) if ops else listed_graph(source, weights)
        if graph and not ops:
            note_use(source)
        operands = family.adders.most_operands
        graph = graph or cached_graph(weights, operands=operands, effort=effort, progress=progress)
        if graph.negations:
            graph, _ = push_signs(graph)
        progress("Writing Verilog", 0, 1)
        intervals = [lane.interval] * graph.inputs
        tree = TreePlan(graph.aligned(), intervals, digit_width, family, clock, output_bits)
        manifest = describe_core(
            weights, tree, name=top, lane=lane, output_bits=output_bits, weight_bits=weight_bits
        )
        text = core_verilog(tree, manifest, wraps=wraps)
        (scratch / manifest.sources[0]).write_text(text, encoding="utf-8", newline="\n")
        written = write_project(scratch, with_source(manifest, source, folder=folder), weights)
        progress("Writing Verilog", 1, 1)
        if write_ops is not None:
            oplist.write_ops(write_ops, graph)
    assert isinstance(written, CoreManifest)
    return Core(folder, written)


def _check_widths(*, bw: int, bw_out: int | None, serial: bool) -> None:
    for option, bits, most in (
        ("--bw", bw, limits.FORMAT_BITS),
        ("--bw-out", bw if bw_out is None else bw_out, 2 * limits.FORMAT_BITS),
    ):
        limits.check_count(bits, what=option)
        limits.check(bits, most, what=option)
    if serial and bw_out not in (None, bw):
        raise TwnccError(
            f"--bw-out is {bw_out}, but a serial core's outputs are digits of --bw {bw} bits; "
            "send longer words for wider results"
        )


def _given_graph(path: Path, source: Path, weights: Ints) -> AdderGraph:
    graph = oplist.read_ops(path)
    if not graph.computes(weights):
        shape = (graph.inputs, len(graph.outputs))
        sizes = ": it has {} inputs and {} outputs, not {} and {}".format(*shape, *weights.shape)
        raise TwnccError(
            f"{path} does not compute {source}{sizes if shape != weights.shape else ''}; "
            "leave out --ops, or write it again with `twncc cse`"
        )
    return graph
