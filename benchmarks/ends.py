"""What the options for a design's ports add to its area, by Yosys, beside the estimate."""

import sys
import tempfile

import numpy as np
from tables import write_table

import twncc
from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.ops import Conv, Dense
from twncc.tools.yosys import count_cells

TARGETS = ("xilinx", "ecp5", "ice40")
PIXEL = Format(8, 0, signed=False)


def _weights(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).choice([-1, 0, 0, 1], (rows, columns))


# Only their ports matter. The second has the widest counters, and the third most frames in flight.
NETWORKS = {
    "28x28 to 10 scores": Network(
        "digits",
        (Input((28, 28, 1), PIXEL),),
        (Conv("conv", _weights(1, 2), (1, 1), (7, 7)), Dense("dense", _weights(32, 10))),
    ),
    "4096x2160 RGB to an image": Network(
        "camera", (Input((2160, 4096, 3), PIXEL),), (Conv("conv", _weights(27, 3), (3, 3), (1, 1)),)
    ),
    "16 values a clock to 5": Network(
        "vector", (Input((16,), PIXEL),), (Dense("dense", _weights(16, 5)),)
    ),
}
CASES = [
    ("28x28 to 10 scores", "framing", "last"),
    ("28x28 to 10 scores", "framing", "video"),
    ("4096x2160 RGB to an image", "framing", "last"),
    ("4096x2160 RGB to an image", "framing", "video"),
    ("16 values a clock to 5", "framing", "last"),
    ("28x28 to 10 scores", "port_bits", 32),
    ("28x28 to 10 scores", "bus", "axi-lite"),
    ("28x28 to 10 scores", "bus", "wishbone"),
]


def measure(network: Network, **options) -> tuple[int, int]:
    """The LUTs outside the layers, those that hold a memory included, and their estimate."""
    with tempfile.TemporaryDirectory() as folder:
        design = twncc.generate(network, folder, effort="fast", **options)
        manifest, flow = design.manifest, design.manifest.family.flow
        inner = [design.folder / name for layer in manifest.layers for name in layer.sources]
        outer = [path for name in manifest.sources if (path := design.folder / name) not in inner]
        area = flow.area(count_cells(outer, top=manifest.top, flow=flow, black_boxes=inner))
    memories = manifest.estimated["lut_ram"] - sum(n.estimated["lut_ram"] for n in manifest.layers)
    return int(area.resources.luts + area.resources.lut_ram), manifest.adapter_luts + memories


def main(numbers: list[int]) -> None:
    """Measures the cases with those numbers, or all."""
    for name, option, value in [CASES[number] for number in numbers] or CASES:
        cells = []
        for target in TARGETS:
            luts, estimate = measure(NETWORKS[name], target=target, **{option: value})
            cells.append(f"{luts - measure(NETWORKS[name], target=target)[0]} ({estimate})")
        title = f"`--{option.replace('_', '-')} {value}`, {name}"
        write_table("connecting.md", "ends", ("Design", *TARGETS), [(title, *cells)])


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]])
