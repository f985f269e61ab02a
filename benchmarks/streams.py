"""Designs for endless signals: what sharing costs, and two trained networks on a UP5K."""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np
import signals
import soundfile
from tables import write_table

import twncc
from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.ops import Affine, Conv, Dense, MaxPool, Relu, SumPool

WINDOW, HOP, MOST_RATIO = 160, 16, 1.6
HEADS = {"sum": "A global sum", "max": "A global maximum", "flat": "A flattened frame"}
SAMPLES = 100_000
CELLS = {"ICESTORM_LC": "Logic cells", "ICESTORM_RAM": "Block RAMs", "ICESTORM_DSP": "DSPs"}


def classifier(head: str) -> Network:
    """Three unpadded blocks for an accelerometer, with random weights of which half are zero."""
    random, layers, channels, length = np.random.default_rng(0), [], 3, WINDOW

    def ternary(*shape: int) -> np.ndarray:
        return random.choice([-1, 0, 0, 1], shape)

    def activation(name: str, count: int) -> list:
        a, b = random.uniform(0.05, 0.2, count), random.normal(0, 2, count)
        return [Affine(f"bn{name}", a, b, 8, Format(7, 0, True)), Relu(f"relu{name}")]

    for block, filters in enumerate((16, 16, 32), 1):
        layers.append(Conv(f"conv{block}", ternary(3 * channels, filters), (3,), (1,)))
        layers += [*activation(str(block), filters), MaxPool(f"pool{block}", (2,), (2,))]
        channels, length = filters, (length - 2) // 2
    if head != "flat":
        layers.append({"sum": SumPool, "max": MaxPool}[head]("whole", (length,), (length,)))
        length = 1
    layers.append(Dense("scores", ternary(length * channels, 4)))
    return Network("motor", (Input((WINDOW, 3), Format(8, 0, True)),), tuple(layers))


def sharing(options: argparse.Namespace) -> bool:
    """The LUTs of each classifier as a stream, against those for separate frames."""
    ratios = []
    for head, serial in product(HEADS, (False, True)):
        luts = []
        for stream in ({}, {"stream": True, "hop": HOP}):
            folder = options.output / "sharing"
            twncc.generate(classifier(head), folder, target="xilinx", serial=serial, **stream)
            area = twncc.synthesize(folder).total
            luts.append(area.luts + area.shift_registers + area.lut_ram)
        ratios.append(luts[1] / luts[0])
        title = HEADS[head] + ", `--serial`" * serial
        header = ["Ends in", "Separate frames", "Stream", "Ratio"]
        write_table("streams.md", "sharing", header, [[title, *luts, f"{ratios[-1]:.2f}"]])
    return max(ratios) <= MOST_RATIO


def on_a_up5k(name: str, options: argparse.Namespace) -> bool:
    """A network of signals.py, which is trained unless it is there. A wrong answer raises."""
    folder = options.networks / name
    if name == "digits":
        title, rate = "Spoken digits", 10_000
        frames = np.load(options.corpus / "spoken_digits.npz")
        data = np.concatenate([frames["x_test"], frames["x_train"]]).reshape(-1, 16)
        folder = folder if folder.exists() else signals.digits(folder, options.corpus)
    else:
        title, rate = "Denoiser", signals.RATE
        folder = folder if folder.exists() else signals.denoiser(folder)
        noisy = sorted((folder / "audio/test/noisy").glob("*.wav"))
        data = np.concatenate([soundfile.read(path)[0] for path in noisy])[:, None]
    design = twncc.generate(
        folder, options.output / name, stream=True, sample_rate=rate, **signals.UP5K
    )
    signal = np.resize(data, (SAMPLES + design.manifest.stream.first_answer, data.shape[1]))
    exact = twncc.simulate(
        design.folder, data=signal, frames=SAMPLES, driver="compiled", pauses="all"
    )
    placed = twncc.synthesize(design.folder, place=True).placement
    used = [placed.utilization[cell][0] for cell in CELLS]
    row = [f"{title}, {rate:,} a second", exact.frames, *used, f"{placed.clock_mhz:.1f} MHz"]
    write_table(
        "streams.md", "up5k", ["Design", "Exact answers", *CELLS.values(), "Routed at"], [row]
    )
    return design.manifest.stream.samples_per_second >= rate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("sharing", "digits", "denoiser")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--corpus", type=Path, default=Path("../shared/corpus"))
    parser.add_argument("--networks", type=Path, default=Path("build/signals"))
    parser.add_argument("-o", "--output", type=Path, default=Path("build/streams"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    reached = [
        sharing(options) if part == "sharing" else on_a_up5k(part, options) for part in options.only
    ]
    return 0 if all(reached) else 1


if __name__ == "__main__":
    sys.exit(main())
