"""`twncc train`."""

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from twncc.cli.console import Outcome, reported, table
from twncc.cli.options import budget_options, count_options, raw_input_option, training_options
from twncc.cli.scores import baselines, quantity, score_table

if TYPE_CHECKING:
    from twncc.ir.graph import Network


@click.command("train")
@click.option(
    "--nu",
    type=float,
    help="Weights below nu * mean|w| become zero, so a larger nu gives fewer adders. The first "
    "and last layers keep 0.7.  [default: 1.3]",
)
@click.option(
    "--act-bits",
    type=int,
    metavar="1..8",
    help="Train activations at this width.  [default: 8 bits, calibrated after training]",
)
@budget_options
@count_options
@training_options
@raw_input_option
@click.option("-o", "--output", default=".", metavar="DIR", help="Where to write the network.")
@click.option("--force", is_flag=True, help="Replace a network that is already there.")
@reported
def command(**options: Any) -> Outcome:
    """Train a ternary network, and write network.toml and its CSV files.

    With --device, --max-luts or --max-adders, training keeps the weights, channels and bits that
    are worth most for their cost, until the design fits.

    If it is interrupted, the same command resumes from the last whole epoch.
    """
    from twncc.api.train import train_network

    result = train_network(**options)
    lines = [
        table(
            ("layer", "weights", "nu", "zeros", "activation"),
            (
                (
                    layer.name,
                    f"{layer.inputs} x {layer.outputs}",
                    layer.nu,
                    f"{layer.sparsity:.1%}",
                    layer.format,
                )
                for layer in result.layers
            ),
        )
    ]
    if result.accuracy is not None:
        frames = "synthetic frames" if result.synthetic else "frames"
        iou = result.scores.mean_iou
        lines.append(
            f"Accuracy on {result.frames:,} held-out {frames}: "
            f"float {result.float_accuracy:.2%}, integer {result.accuracy:.2%}"
            + ("" if iou is None else f" of the pixels; mean IoU {iou:.2%}")
        )
    if (scores := result.scores).rmse is not None:
        lines += filter(None, [score_table(scores)])
        lines.append(
            f"RMSE on {result.frames:,} held-out frames: float {quantity(result.float_rmse)}, "
            f"integer {quantity(scores.rmse)}; "
            + ", and ".join(f"{name} gives {rmse}" for name, rmse in baselines(scores).items())
        )
    if result.usage:
        options |= {"stream": result.stream, "sample_rate": result.sample_rate}
        has_rate = options["fps"] or result.sample_rate
        slowest = " at its slowest rate" if options["device"] and not has_rate else ""
        dsps = f", with {result.usage.dsps:,} DSP(s)" if options["max_luts"] else ""
        lines.append(f"The input's format is {result.network.input.format}")
        lines.append(f"It fits `{_gen_command(options)}`, in about {result.usage}{dsps}{slowest}")
    lines += filter(None, [_how_to_stream(result.network), f"Wrote {result.path}"])
    data = {
        "network": result.path,
        **asdict(result.scores),
        "float_rmse": result.float_rmse,
        "float_accuracy": result.float_accuracy,
        "frames": result.frames,
        "hop": result.network.data.hop,
        "synthetic": result.synthetic,
        "usage": result.usage and asdict(result.usage),
        "layers": [asdict(layer) for layer in result.layers],
    }
    return Outcome(data, "\n".join(lines))


def _how_to_stream(network: "Network") -> str | None:
    frame, hop = network.input.shape[0], network.data.hop
    if len(network.input.shape) == 2 and network.tensors[-1].positions > 1:
        return (
            "`twncc gen --stream` builds hardware for an endless signal; a plain `gen` forgets "
            f"its history every {frame:,} samples"
        )
    if not (hop or network.data.window):
        return None
    option, every = ("", f"{hop:,} samples") if hop else (" --hop N", "N samples")
    every = "sample" if hop == 1 else every
    return (
        f"`twncc gen --stream{option}` builds hardware that answers every {every}; a plain `gen` "
        f"answers once for each frame of {frame:,}"
    )


def _gen_command(options: dict[str, Any]) -> str:
    """The command whose design was held to the budget."""
    words = ["twncc", "gen", "--stream"] if options["stream"] else ["twncc", "gen"]
    if options["max_luts"]:
        words += ["--serial", "--target", "xilinx"]
    if options["device"]:
        words += ["--device", options["device"]]
    for key in ("clock", "fps", "sample_rate"):
        words += [f"--{key.replace('_', '-')}", f"{options[key]:.10g}"] if options[key] else []
    return shlex.join(words)
