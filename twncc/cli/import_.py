"""twncc import"""

import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from twncc.cli.console import Outcome, formatted, reported, table
from twncc.cli.options import budget_options, count_options, data_options, raw_input_option
from twncc.cli.scores import quantity
from twncc.cli.text import printable
from twncc.errors import TwnccError

if TYPE_CHECKING:
    from twncc.api.import_ import ImportResult


@click.command("import")
@click.argument("model", type=click.Path())
@click.option(
    "--data",
    metavar="NAME|PATH",
    help="Raw frames to choose widths on and to judge by: a CSV, npz or HDF5 file, a folder of IDX "
    "files or images, or a name such as mnist5k.",
)
@data_options
@click.option(
    "--mean",
    default="0",
    metavar="X[,X...]",
    help="The model takes (frame - mean) * scale. One number, or one per channel or input.",
)
@click.option("--scale", metavar="X[,X...]", help="As --mean; 1/255 is a number too.")
@click.option(
    "--channel-order",
    type=click.Choice(["rgb", "bgr"], case_sensitive=False),
    default="rgb",
    help="The model's order. With bgr, the host reverses each RGB frame's channels first.",
)
@click.option(
    "--layout",
    type=click.Choice(["model", "channels-last"]),
    help="How your frames are laid out, if a channels-first model's input has the same shape with "
    "its channels last.",
)
@click.option(
    "--input-range",
    type=(float, float),
    metavar="LOW HIGH",
    help="The values of raw frames, where there is no --data to show them.",
)
@click.option(
    "--input-shape",
    multiple=True,
    metavar="H,W,C",
    help="A frame's size, where the model leaves it open. May be given once for each input.  "
    "[default: that of --data]",
)
@click.option(
    "--classes",
    default="",
    metavar="NAME,NAME...",
    help="Each output's class, in the model's order.  [default: as its answers on --data show]",
)
@click.option(
    "--nu",
    type=float,
    help="Ternarise and fine-tune float weights, whatever it costs. Those below nu times their "
    "filter's mean|w| become zero: 0.7 is usual, and more gives fewer adders.",
)
@click.option(
    "--weight-bits",
    type=int,
    metavar="2..16",
    help="Round float weights to this many bits, whatever it costs.  "
    "[default: for each layer, the fewest that keep the answers]",
)
@click.option(
    "--keep-float",
    multiple=True,
    metavar="LAYER",
    help="Give this layer's weights at least 8 bits. May be repeated.",
)
@click.option(
    "--act-bits",
    type=int,
    metavar="2..16",
    help="The width of activations that the model leaves open.  "
    "[default: 8, or more to keep the answers; 16 without --data]",
)
@raw_input_option
@budget_options
@count_options
@click.option(
    "--epochs",
    type=int,
    help="Passes of fine-tuning. Without --nu, the ternary result is used only if it keeps the "
    "answers.  [default: 10 with --nu, as the data needs with a budget, else none]",
)
@click.option("--seed", default=0, help="The same seed gives the same files.")
@click.option("-o", "--output", default=".", metavar="DIR", help="Where to write the network.")
@click.option("--force", is_flag=True, help="Replace a network that is already there.")
@reported
def command(
    mean: str, scale: str | None, classes: str, input_shape: tuple[str, ...], **options: Any
) -> Outcome:
    """Turn a Keras, QKeras, ONNX, TFLite or simd_neuralnet model into a network.

    MODEL is a .keras, .h5, .onnx, .tflite or .npz file. Ternary and quantised weights are kept,
    and float ones get the fewest bits that keep the model's answers on --data. The result is
    checked against the model's own framework. No code in the file is run.
    """
    from twncc.api.import_ import import_model

    result = import_model(
        mean=_numbers(mean, "--mean"),
        scale=None if scale is None else _numbers(scale, "--scale"),
        classes=classes or (),
        input_shape=list(map(_shape, input_shape)) or None,
        **options,
    )
    data = {key: value for key, value in vars(result).items() if key != "path"} | {
        "network": result.path,
        "input": asdict(result.network.inputs[0]),
        "inputs": [asdict(input) for input in result.network.inputs],
        "outputs": [asdict(output) for output in result.outputs],
        "layers": [asdict(layer) for layer in result.layers],
    }
    lines = [_layers(result), *_inputs(result), *_scores(result), f"Wrote {result.path}"]
    return Outcome(data, "\n".join(lines))


def _numbers(text: str, flag: str) -> list[float]:
    numbers = []
    for word in text.strip("[]() ").replace(",", " ").replace(" / ", "/").split() or [""]:
        top, slash, bottom = word.partition("/")
        try:
            numbers.append(float(top) / float(bottom if slash else 1))
        except (ValueError, ZeroDivisionError):
            raise TwnccError(
                f"{flag} is {text!r}; give a number such as 0.5 or 1/255, "
                "or one per channel with commas between"
            ) from None
    return numbers


def _shape(text: str) -> list[int]:
    sizes = re.split(r"\s*[,x ]\s*", text.lower().strip("[](), "))
    if not all(re.fullmatch(r"[0-9]{1,12}", size) for size in sizes):
        raise TwnccError(f"--input-shape is {text!r}; give a frame's sizes, as in 240,320,3")
    return list(map(int, sizes))


def _layers(result: "ImportResult") -> str:
    header = ["layer", "kind", "weights", "zeros", "format", "largest diff", "rms diff"]
    if any(layer.weights not in (None, "ternary", "integer") for layer in result.layers):
        header.append("from rounding")
    rows = (
        (
            layer.name,
            layer.kind,
            layer.weights,
            formatted(layer.sparsity, ".1%"),
            layer.format,
            formatted(layer.largest_difference, ".3g"),
            formatted(layer.error, ".2%"),
            formatted(layer.rounding_error, ".2%"),
        )[: len(header)]
        for layer in result.layers
    )
    return table(header, rows, left=3)


def _inputs(result: "ImportResult") -> Iterator[str]:
    from twncc.importers.host import representable

    inputs = result.network.inputs
    for number, input in enumerate(inputs):
        title, (low, high) = f" x{number}, {printable(input.name)}", representable(input)
        yield (
            f"Input{title * (len(inputs) > 1)}: {list(input.shape)} as {input.format}, "
            f"for values from {low:.4g} to {high:.4g}"
        )


def _scores(result: "ImportResult") -> list[str]:
    frames = f"{result.frames:,} {'random' if result.random_frames else 'held-out'} frames"
    lines = [f"Before rounding, every layer gives what it does in {result.checked_by}"]
    if result.weaker_check:
        lines.append(f"This check is weaker than usual: {result.weaker_check}")
    along = zip(result.outputs, result.network.output_tensors, strict=False)
    lines += [
        f"Output {number}, {printable(output.name)}: {list(tensor.shape)}, off by "
        f"{output.error:.2%} of its spread (rms) on {frames}"
        for number, (output, tensor) in enumerate(along)
    ] or [f"The outputs are off by {result.error:.2%} of their spread (rms) on {frames}"]
    if result.stream_error is not None:
        lines.append(f"As a stream, with frames laid end to end: off by {result.stream_error:.2%}")
    if result.classifier and not result.random_frames:
        lines.append(f"Same class as the source model on {result.agreement:.2%} of {frames}")
    if result.accuracy is not None:
        lines.append(
            f"Accuracy: source {result.source_accuracy:.2%}, integer {result.accuracy:.2%}"
            + (" after fine-tuning" if result.fine_tuned else "")
        )
    if result.rmse is not None:
        lines.append(
            f"RMSE on {frames}: source {quantity(result.source_rmse)}, "
            f"integer {quantity(result.rmse)}"
        )
    return lines
