"""The options that several commands share."""

from collections.abc import Callable
from functools import reduce

import click

Command = Callable[..., None]
Option = Callable[[Command], Command]


def _together(*options: Option) -> Option:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


stream_options = _together(
    click.option(
        "--stream", is_flag=True, help="Take an endless signal, and answer at every hop of it."
    ),
    click.option(
        "--hop",
        type=int,
        metavar="N",
        help="With --stream: the samples from one answer to the next.  "
        "[default: as trained, or else a window]",
    ),
    click.option(
        "--sample-rate",
        type=float,
        metavar="HZ",
        help="With --stream: so many samples a second, in the least area.",
    ),
)

data_options = _together(
    click.option(
        "--label",
        multiple=True,
        metavar="COLUMN",
        help="CSV: the column to predict. Repeat it for a regression with several targets. "
        "WAV: the subfolder of targets.",
    ),
    click.option(
        "--inputs",
        multiple=True,
        metavar="COLUMNS",
        help="CSV: the input columns, in order. WAV: the channels, from 1.  "
        "[default: the others, but counters and clocks]",
    ),
    click.option(
        "--window", type=int, metavar="N", help="Cut a recording into frames of N samples."
    ),
    click.option(
        "--hop",
        type=int,
        metavar="N",
        help="Samples from one window to the next, also in a stream.  [default: a window]",
    ),
    click.option(
        "--per-sample/--per-frame",
        default=None,
        help="Whether each sample has a target, as for a filter.  [default: as the labels look]",
    ),
    click.option(
        "--group",
        metavar="COLUMN",
        help="CSV: a subject or session, whose frames are all trained on or all held out.",
    ),
    click.option(
        "--ignore", multiple=True, metavar="COLUMN", help="CSV: a column that is no input."
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="CSV: whether the first row names the columns.  [default: as it looks]",
    ),
    click.option(
        "--drop-missing/--no-drop-missing",
        default=None,
        help="CSV: leave out rows with an empty or NA cell.  [default: refuse them]",
    ),
    click.option(
        "--regression/--classification",
        default=None,
        help="Whether labels are quantities or classes.  [default: as they look]",
    ),
    click.option(
        "--any-units/--no-any-units",
        default=None,
        help="Take frames that the network's input saturates or flattens.  [default: refuse them]",
    ),
)

training_options = _together(
    click.option(
        "--data",
        default="mnist5k",
        metavar="NAME|PATH",
        help="A data set's name, a CSV, npz or HDF5 file, or a folder of IDX files, or of "
        "images or WAV files by class.  [default: 5,000 MNIST digits]",
    ),
    data_options,
    click.option(
        "--arch",
        metavar="NAME|FILE",
        help="An architecture file, or a preset: default, mlp, table, deep, lenet, residual, "
        "separable, dilated, causal, gru, unet, vgg7 or radio.",
    ),
    click.option("--epochs", type=int, help="Passes over the data.  [default: the arch's]"),
    click.option("--seed", type=int, default=0, help="The same seed gives the same files."),
)

budget_options = _together(
    click.option("--device", metavar="NAME|FILE", help="Fit this part, such as up5k or xc7z020."),
    click.option("--clock", type=float, metavar="MHZ", help="The design's clock."),
    click.option("--fps", type=float, metavar="N", help="The design's frames a second."),
    click.option(
        "--sample-rate",
        type=float,
        metavar="HZ",
        help="In place of --fps, for `gen --stream`.  [default: that of WAV files]",
    ),
)

count_options = _together(
    click.option(
        "--max-luts", type=int, metavar="N", help="Fit N LUTs under `gen --serial --target xilinx`."
    ),
    click.option(
        "--max-adders", type=int, metavar="N", help="Fit N two-input adders under a plain `gen`."
    ),
)

raw_input_option = click.option(
    "--raw-input",
    metavar="FORMAT",
    help="Take a sensor's own integers, such as s16 or u12, and apply mean and scale in hardware.",
)


force_option = click.option(
    "--force", is_flag=True, help="Let the result replace a file of another kind."
)


effort_option = click.option(
    "--effort",
    type=click.Choice(["fast", "default", "high"]),
    default="default",
    show_default=True,
    help="How long to search for shared adders.",
)
