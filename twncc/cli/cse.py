"""twncc cse"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from twncc.cli.console import Outcome, reported, table
from twncc.cli.options import force_option
from twncc.targets.families import family_names

_BESIDE_OP_LIST = "\0"


@contextmanager
def _without_collector() -> Iterator[None]:
    """The search makes no cycles, and looking for them takes a third of a run at fast effort."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@click.command("cse")
@click.argument("matrix", metavar="MATRIX.csv", required=False)
@click.option("-o", "--output", metavar="OPS.csv", help="The op list.  [default: MATRIX.ops.csv]")
@click.option(
    "--effort",
    type=click.Choice(["fast", "default", "high"]),
    default="default",
    help="fast is the greedy pass. high searches longer, on several cores, and Ctrl-C keeps "
    "its best graph so far.",
)
@click.option(
    "--max-depth",
    type=click.IntRange(min=0),
    metavar="N",
    help="The most levels of adders.  [default: one more than the fewest possible]",
)
@click.option("--seed", default=0, metavar="N", help="A seed gives the same graph on any machine.")
@click.option(
    "--weight-bits", type=int, metavar="N", help="The weights are signed integers of N bits."
)
@click.option(
    "--target",
    type=click.Choice(family_names()),
    default="generic",
    help="The FPGA family, whose adders may take up to three operands.",
)
@click.option(
    "--draw",
    is_flag=False,
    flag_value=_BESIDE_OP_LIST,
    metavar="[PICTURE]",
    help="Draw a small graph as .svg, .png or .pdf.  [default: MATRIX.ops.svg]",
)
@click.option("--header/--no-header", default=None, help="Whether the first row is a header.")
@force_option
@reported
@_without_collector()
def command(matrix: str | None, output: str | None, draw: str | None, **options: Any) -> Outcome:
    """Find a pipelined adder graph for a constant matrix."""
    from twncc.adders.oplist import ops_path
    from twncc.api.cse import cse

    if matrix is None:
        if draw in (None, _BESIDE_OP_LIST):
            raise click.UsageError("Missing argument 'MATRIX.csv'.")
        # In `twncc cse --draw conv1.csv` the option has taken the argument.
        matrix, draw = str(draw), _BESIDE_OP_LIST
    if draw == _BESIDE_OP_LIST:
        ops = Path(output or ops_path(matrix))
        draw = str(ops.parent / f"{ops.stem}.svg")

    result = cse(matrix, output, draw=draw, **options)
    rows = [
        ("inputs", result.inputs),
        ("outputs", result.outputs),
        ("adders before sharing", result.unshared),
        ("adders after sharing", result.adders),
        *[("cells of up to three operands", result.cells)] * (result.cells < result.adders),
        ("delay registers", result.registers),
        ("depth", result.depth),
    ]
    lines = [table([matrix, ""], rows), f"Wrote {result.path}, proved equal to the matrix."]
    if draw is not None:
        lines.append(f"Drew {draw}")
    return Outcome({**asdict(result), "picture": draw}, "\n".join(lines))
