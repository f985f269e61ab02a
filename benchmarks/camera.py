"""The time and memory of `gen` on camera frames, beside those on a frame of 64 rows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tables import write_table

import twncc
from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.ops import Affine, Conv

SIZES = [(64, 1920), (1080, 1920), (2160, 4096)]
FILTERS = 32


def network(rows: int, columns: int) -> Network:
    """Three 3x3 convolutions on colour pixels, with half of their weights zero."""
    random, layers, pixel = np.random.default_rng(0), [], Format(8, 0, signed=False)
    for number, channels in enumerate((3, FILTERS, FILTERS)):
        weights = random.choice([-1, 0, 0, 1], (9 * channels, FILTERS))
        a, b = random.uniform(0.05, 0.2, FILTERS), random.uniform(-9, 9, FILTERS)
        layers += [
            Conv(f"conv{number}", weights, (3, 3), (1, 1), "same"),
            Affine(f"bn{number}", a, b, 10, pixel),
        ]
    return Network("camera", (Input((rows, columns, 3), pixel),), tuple(layers))


def measure(rows: int, columns: int) -> tuple[float, float]:
    """CPU seconds and the largest process's megabytes, with no search in the cache."""
    with tempfile.TemporaryDirectory() as folder:
        twncc.save_network(network(rows, columns), folder)
        command = [sys.executable, "-m", "twncc", "gen", "--json"]
        cache = {"TWNCC_CACHE": str(Path(folder) / "cache")}
        run = subprocess.Popen(
            command, cwd=folder, env=os.environ | cache, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(run.pid, 0)
        if status:
            raise SystemExit(f"gen failed on {columns}x{rows}")
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    results = [measure(*size) for size in SIZES]
    rows = [
        (f"{columns}x{rows}", round(cpu), round(peak), f"{cpu / results[0][0]:.2f}")
        for (rows, columns), (cpu, peak) in zip(SIZES, results, strict=True)
    ]
    header = "Frame", "CPU seconds", "MB", "Time over the first's"
    write_table("benchmarks.md", "camera", header, rows)


if __name__ == "__main__":
    main()
