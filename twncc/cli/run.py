"""twncc run"""

from collections import Counter
from dataclasses import asdict
from itertools import groupby
from math import ceil, log10
from typing import TYPE_CHECKING, Any

import click

from twncc.cli.console import Outcome, reported, table
from twncc.cli.options import data_options, force_option
from twncc.cli.scores import headline, quantity, score_table
from twncc.cli.text import printable

if TYPE_CHECKING:
    from twncc.api.board_run import BoardRun
    from twncc.api.run import RunResult
    from twncc.api.stream_run import StreamRun

_LISTED_FRAMES = _LISTED_OUTPUTS = 10
_LISTED_TIMES = 30


@click.command("run")
@click.argument("network", default="network.toml", type=click.Path())
@click.option(
    "--data",
    required=True,
    metavar="NAME|PATH",
    help="A CSV, WAV, npz or HDF5 file, a folder of IDX files, images or WAV files, or a name "
    "such as mnist5k.",
)
@data_options
@click.option(
    "--stream", is_flag=True, help="Take the data as one signal, and answer at every hop."
)
@click.option(
    "--sample-rate", type=float, metavar="HZ", help="With --stream: give the times in seconds."
)
@click.option(
    "-o",
    "--output",
    metavar="OUT.npz",
    help="Save the integers as `output`, and each output's real numbers as `real0`, `real1`, ..., "
    "a row per frame. With --stream, also OUT.wav.",
)
@click.option(
    "--frames", type=int, metavar="N", help="Only the first N.  [default: all; 10 with --simulate]"
)
@click.option(
    "--port", metavar="PORT", help="Check the board on this serial port, such as /dev/ttyUSB1."
)
@click.option("--baud", default=2_000_000, show_default=True, help="As given to twncc build.")
@click.option(
    "--simulate",
    metavar="DIR",
    help="As --port, with the netlist that twncc build left in DIR for a board.",
)
@force_option
@reported
def command(network: str, data: str, output: str | None, **options: Any) -> Outcome:
    """Evaluate the exact integer model of a network, and check a board against it."""
    from twncc.api.run import run

    result = run(network, data, output=output, **options)
    frames, values = result.output.shape
    lines = [
        f"Ran {_what_ran(result)}: {_what_came(result)}.",
        *(["", _against_time(result, result.stream)] if result.stream else ()),
        *_scores(result),
        *(
            _describe_board(result.board, "answers" if result.stream else "frames")
            if result.board
            else ()
        ),
        f"Wrote {output}" if output else "Pass -o OUT.npz to save the outputs.",
    ]
    summary = {
        "frames": frames,
        "outputs": values,
        "frac": result.frac,
        "ports": [
            {"name": port.name, "values": port.real.shape[1], "frac": port.frac}
            for port in result.outputs
        ],
        **asdict(result.scores),
        "includes_training": result.includes_training,
        "held_out": result.held_out and asdict(result.held_out),
        "answers": result.answers,
        "synthetic": result.synthetic,
        "output": output,
        "board": result.board and asdict(result.board),
    }
    if stream := result.stream:
        reals = None if result.answers else _reals(result).tolist()
        summary["stream"] = {**vars(stream), "times": stream.times.tolist(), "values": reals}
    return Outcome(summary, "\n".join(lines))


def _what_ran(result: "RunResult") -> str:
    count, kind = len(result.output), "synthetic " * result.synthetic
    if not result.stream:
        return f"{count:,} {kind}frame{'s' * (count != 1)}"
    samples, hop = result.stream.samples, result.stream.hop
    return (
        f"{samples:,} {kind}samples, for {count:,} answer{'s' * (count != 1)} at a hop of {hop:,}"
    )


def _what_came(result: "RunResult") -> str:
    if len(result.outputs) == 1:
        values = result.output.shape[1]
        return f"{values:,} output{'s' * (values != 1)} each, in units of 2^{-result.frac}"
    return "; ".join(
        f"{printable(port.name)} has {port.real.shape[1]:,} value(s) in units of 2^{-port.frac}"
        for port in result.outputs
    )


def _reals(result: "RunResult") -> Any:
    import numpy as np

    return np.hstack([port.real for port in result.outputs])


def _against_time(result: "RunResult", stream: "StreamRun") -> str:
    """A row for each change of class, or else for answers that are spread over the signal."""
    unit, times = "seconds" if stream.sample_rate else "samples", stream.times
    digits = max(ceil(log10(stream.sample_rate or 1)), 0)
    if result.answers:
        rows, start = [], 0
        for name, run in groupby(result.answers):
            count = len([*run])
            rows.append(
                [*(f"{times[n]:,.{digits}f}" for n in (start, start + count - 1)), name, count]
            )
            start += count
        more = len(rows) - _LISTED_TIMES
        text = table((f"from ({unit})", "to", "answer", "answers"), rows[:_LISTED_TIMES])
        return text + f"\n... and {more:,} more changes; --json has every answer" * (more > 0)
    step = -(-len(times) // _LISTED_TIMES)
    reals = _reals(result)[::step, :_LISTED_OUTPUTS]
    header = [unit, *(f"output {n}" for n in range(reals.shape[1]))]
    along = zip(times[::step], reals.tolist(), strict=True)
    text = table(header, [[f"{time:,.{digits}f}", *map(quantity, row)] for time, row in along])
    return text + f"\nThat is one answer in {step:,}; --json has them all" * (step > 1)


def _scores(result: "RunResult") -> list[str]:
    lines = []
    if rows := score_table(result.scores):
        lines += ["", rows, ""]
    elif result.stream:
        lines.append("")
    elif result.answers:
        lines += ["", table(("answer", "frames"), Counter(result.answers).most_common()), ""]
    elif result.scores.rmse is None and result.output.shape[1] <= _LISTED_OUTPUTS:
        lines += ["", _first_outputs(result), ""]
    if whole := headline(result.scores):
        lines.append(f"{whole}, training frames included" if result.includes_training else whole)
    if held_out := result.held_out and headline(result.held_out):
        lines.append(f"{held_out} on the held-out frames alone")
    return lines


def _first_outputs(result: "RunResult") -> str:
    """With nothing to score, the outputs are the result: those of a regression, in its units."""
    reals = _reals(result)[:_LISTED_FRAMES]
    header = ["frame", *(f"output {n}" for n in range(reals.shape[1]))]
    rows = [[n, *map(quantity, row)] for n, row in enumerate(reals.tolist())]
    return table(header, rows) + "\n..." * (len(result.output) > _LISTED_FRAMES)


def _describe_board(board: "BoardRun", unit: str) -> list[str]:
    source = "the simulated board" if board.simulated else f"the board on {printable(board.port)}"
    link = f"carries {board.link_fps:,.1f} at {board.baud:,} baud"
    network = f"takes {board.network_fps:,.1f}"
    return [
        f"Every answer from {source} equals the integer model's.",
        f"Rate: {board.fps:,.1f} {unit} a second{' of simulated time' * board.simulated}.",
        f"The serial link is the limit: it {link}, and the network {network}."
        if board.limit == "link"
        else f"The network is the limit: it {network}, and the serial link {link}.",
        *[f"Frames sent again after a fault on the link: {board.resent:,}"] * (board.resent > 0),
    ]
