"""twncc sim"""

from typing import TYPE_CHECKING, Any

import click

from twncc.cli.console import Outcome, reported, table
from twncc.cli.options import data_options
from twncc.cli.scores import rmse_line
from twncc.cli.text import printable
from twncc.errors import CheckFailed

if TYPE_CHECKING:
    from twncc.tools.results import Simulation


@click.command("sim")
@click.argument("folder", default="rtl", metavar="[DIR]", type=click.Path())
@click.option(
    "--data",
    metavar="NAME|PATH",
    help="Stream this data set's test frames, such as mnist5k's, instead of random ones.",
)
@data_options
@click.option(
    "--frames",
    type=int,
    metavar="N",
    help="How many.  [default: 100 of --data; else 12 random, or 200 for a matrix core]",
)
@click.option(
    "--pauses",
    default=["none,random"],
    multiple=True,
    metavar="NAMES",
    show_default=True,
    help="all, or any of none, random, slow-source, one-idle, slow-sink, stopped-sink, "
    "waiting-sink and reset, parted by commas. With framing also mid-frame, lost-beat, extra-beat, "
    "lost-row, lost-byte, lost-mark and two-damaged. With several inputs also one-late, and with "
    "several outputs one-stopped.",
)
@click.option(
    "--simulator",
    type=click.Choice(["verilator", "icarus"]),
    default="verilator",
    show_default=True,
    help="Icarus starts at once, but is much slower.",
)
@click.option(
    "--driver",
    type=click.Choice(["cocotb", "compiled"]),
    default="cocotb",
    show_default=True,
    help="The compiled driver makes the same checks, and is for long runs on Verilator.",
)
@click.option("--seed", default=0, show_default=True, help="For random frames and pauses.")
@click.option("--waves", is_flag=True, help="Keep a trace as DIR/waves.vcd.")
@click.option(
    "--allow-constant", is_flag=True, help="Pass even if no frame moves some output channel."
)
@reported
def command(folder: str, **options: Any) -> Outcome:
    """Check the Verilog in DIR (default: rtl) against the integer model."""
    from twncc.api.sim import simulate

    try:
        result = simulate(folder, **options)
    except CheckFailed as failure:
        if failure.result is None:
            raise
        result = failure.result
    return Outcome(result.to_json(), describe(result), passed=result.passed)


def describe(result: "Simulation") -> str:
    unit = "frame" if result.samples is None else "answer"
    frames = f"frames of {result.data}" if result.data else "random frames"
    if result.samples is not None:
        frames = f"answers to {result.samples:,} samples of {result.data or 'a random signal'}"
    if result.added_frames:
        frames += f" and {result.added_frames:,} more to move every output"
    driver = "cocotb" if result.driver == "cocotb" else "the compiled driver"
    rows = [
        (run.pauses, run.frames, run.clocks, "pass" if run.passed else "FAIL")
        for run in result.runs
    ]
    lines = [
        f"{result.top}: {result.frames:,} {frames}, under {driver} and {result.simulator.title()}",
        "",
        table(["pauses", f"{unit}s", "clocks", "result"], rows),
        "",
        f"FAILED: {printable(result.failure)}"
        if result.failure
        else "Every output equals the integer model's.",
    ]
    if result.passed and result.constant_channels:
        lines.append(f"Output channels that never moved: {len(result.constant_channels):,}")
    if result.mean_iou is not None:
        lines.append(
            f"Accuracy: {result.accuracy:.2%} of the positions; mean IoU: {result.mean_iou:.2%}"
        )
    elif result.accuracy is not None:
        right = round(result.accuracy * result.frames)
        scored = f"{right:,} of {result.frames:,}"
        scored = scored if result.samples is None else "of the windows that have one label"
        lines.append(f"Accuracy: {result.accuracy:.2%} ({scored})")
    if result.rmse is not None:
        lines.append(rmse_line(result.rmse, result.baseline_rmse, result.input_rmse))
    if result.latency is not None:
        lines.append(f"Cycles per {unit}: {result.cycles_per_frame:,}")
        lines.append(f"Latency: {result.latency:,} cycles")
    if result.passed and result.data is None and result.outputs is not None:
        lines.append(
            "Pass --data, such as mnist5k, to stream real frames and measure accuracy."
            if result.samples is None
            else "Pass --data to stream a recording and score the answers."
        )
    if result.waves:
        lines.append(f"Wrote {result.waves}")
    return "\n".join(lines)
