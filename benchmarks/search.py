"""The adder search beside alkaid and twn_generator.

Every run is a whole process, and times are CPU seconds. `make bench` runs the parts that take about
ten minutes together; name `high` and `large` to run those.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matrices import MULTIBIT, matrix_path, weight_bits
from peers import peer_python
from tables import write_table

from twncc.adders.oplist import read_ops
from twncc.adders.search import least_depth
from twncc.cli.console import table
from twncc.fixed import Ints
from twncc.io.matrix_file import read_ternary, write_matrix

HERE = Path(__file__).resolve().parent
VGG7 = [f"vgg7/conv{layer}" for layer in range(1, 7)]
SMALL = ["vgg7/conv1", "radio/conv2", "vgg7/conv2"]
# alkaid's defaults try several decompositions. On the larger matrices it gets one pass, and on the
# largest it is stopped once it has clearly taken longer.
ALKAID_ONE_PASS = VGG7[3:]
ALKAID_STOPPED = VGG7[4:]

# The adders in the op lists of the networks' authors.
PUBLISHED = dict(zip(VGG7, (295, 3686, 8492, 17309, 33026, 63832), strict=True)) | {
    "radio/conv2": 1690
}
# The table of docs/adder-search.md that each part writes. The other parts are only printed.
TABLES = {"others": "default"} | {
    name: name for name in ("default", "multibit", "cells", "depth", "high", "large")
}

Rows = Iterator[dict[str, object]]


@dataclass(frozen=True)
class Run:
    result: dict[str, Any] | None
    """What the process printed last, or None if it was stopped."""
    seconds: float
    megabytes: int

    def __getitem__(self, key: str) -> Any:
        return self.result and self.result[key]


def measure(*command: object, stop_after: int | None = None) -> Run:
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=printed, stderr=errors)
        if stop_after:
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (stop_after, stop_after))
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds = usage.ru_utime + usage.ru_stime
        stopped = stop_after is not None and process.returncode < 0 and seconds > stop_after - 1
        printed.seek(0)
        errors.seek(0)
        if process.returncode and not stopped:
            sys.exit(f"{process.args} failed:\n{errors.read()}")
        result = None if stopped else json.loads(printed.read().splitlines()[-1])
    return Run(result, seconds, usage.ru_maxrss // 1024)


def title(name: str) -> str:
    return name.replace("/", " ")


def ratio(ours: float, theirs: float | None) -> str | None:
    return f"{ours / theirs:.3f}" if theirs else None


def random_matrix(shape: tuple[int, int], density: float) -> Ints:
    chances = [density / 2, 1 - density, density / 2]
    return np.random.default_rng(0).choice([-1, 0, 1], size=shape, p=chances)


class Benchmark:
    def __init__(self, corpus: Path, scratch: Path, only: list[str] | None) -> None:
        self.corpus, self.scratch, self.only = corpus, scratch, only
        self.cse = cache(self._cse)
        self.alkaid = cache(self._alkaid)

    def default(self) -> Rows:
        """Default effort"""
        for name, matrix in self._matrices([*VGG7, "radio/conv2"]):
            ours = self.cse(matrix)
            mode = "one-pass" if name in ALKAID_ONE_PASS else "defaults"
            patience = round(2 * ours.seconds) if name in ALKAID_STOPPED else None
            yield self._row(name, ours, self.alkaid(matrix, mode, patience))

    def fast(self) -> Rows:
        """--effort fast"""
        for name, matrix in self._matrices(["vgg7/conv4"]):
            ours, theirs = self.cse(matrix, "--effort=fast"), self.alkaid(matrix, "one-pass", None)
            yield {"matrix": name} | self._beside(ours, theirs)

    def depth(self) -> Rows:
        """--max-depth at the least possible depth"""
        for name, matrix in self._matrices(SMALL):
            ours = self.cse(matrix, f"--max-depth={least_depth(read_ternary(matrix))}")
            yield {
                "Matrix": title(name),
                "`--max-depth`": ours["depth"],
                "Adders": ours["adders"],
                "alkaid at its least depth": self.alkaid(matrix, "least-depth", None)["adders"],
            }

    def others(self) -> Rows:
        """Default effort on random matrices, and on the network that `twncc train` makes"""
        matrices = {
            f"Random, {rows} x {columns}, {density:.0%} nonzero": self._saved(
                f"random{rows}", random_matrix((rows, columns), density)
            )
            for rows, columns, density in [(64, 64, 0.67), (256, 64, 0.25), (128, 256, 0.1)]
        }
        for path in sorted((HERE.parent / "data" / "mnist").glob("conv[23].csv")):
            matrices[f"Demo {path.stem}"] = path
        for name, matrix in matrices.items():
            theirs = self.alkaid(matrix, "defaults", None)
            yield self._row(name, self.cse(matrix), theirs)

    def multibit(self) -> Rows:
        """Default effort on random weights of several bits"""
        for name in (*MULTIBIT, "144x16-8bit"):
            matrix = matrix_path(name, corpus=self.corpus, scratch=self.scratch)
            ours = self.cse(matrix, f"--weight-bits={weight_bits(name)}")
            cells = self.cse(matrix, f"--weight-bits={weight_bits(name)}", "--target=xilinx")
            theirs = self.alkaid(matrix, "defaults", None)["adders"]
            yield {
                "Matrix": f"{name.partition('-')[0].replace('x', ' x ')}, {weight_bits(name)} bits",
                "Unshared": ours["unshared"],
                "Adders": ours["adders"],
                "alkaid": theirs,
                "Ratio": ratio(ours["adders"], theirs),
                "Cells for `xilinx`": cells["cells"],
            }

    def cells(self) -> Rows:
        """--target xilinx: cells of up to three operands"""
        for name, matrix in self._matrices([*SMALL, "vgg7/conv3"]):
            ours, pairs = self.cse(matrix, "--target=xilinx"), self.cse(matrix)["adders"]
            yield {
                "Matrix": title(name),
                "Two-input adders": pairs,
                "Cells": ours["cells"],
                "Ratio": ratio(ours["cells"], pairs),
                "Depth": ours["depth"],
            }

    def columns(self) -> Rows:
        """Default effort, on the whole window and shared across kernel columns"""
        for name, matrix in self._matrices([*VGG7, "radio/conv2"]):
            reshaped, joining = self._across_columns(name, matrix)
            whole, across = self.cse(matrix)["adders"], self.cse(reshaped)["adders"] + joining
            yield {"matrix": name, "whole": whole, "across": across, "ratio": ratio(across, whole)}

    def high(self) -> Rows:
        """--effort high, on the whole window and shared across kernel columns"""
        for name, matrix in self._matrices([*VGG7, "radio/conv2"]):
            reshaped, joining = self._across_columns(name, matrix)
            whole, across = (self.cse(path, "--effort=high") for path in (matrix, reshaped))
            yield {
                "Matrix": title(name),
                "Whole window": whole["adders"],
                "Its CPU seconds": round(whole.seconds),
                "Across columns": across["adders"] + joining,
                "Their CPU seconds": round(across.seconds),
            }

    def large(self) -> Rows:
        """A random matrix with ten times the entries and weights of vgg7/conv6"""
        matrix = self._saved("large", random_matrix((7_290, 810), 0.246))
        for effort in ("fast", "default"):
            ours = self.cse(matrix, f"--effort={effort}")
            yield {
                "Effort": f"`{effort}`",
                "Adders": ours["adders"],
                "Depth": ours["depth"],
                "CPU seconds": round(ours.seconds),
                "Memory": f"{ours.megabytes / 1024:.1f} GB",
            }

    def twn_generator(self) -> Rows:
        """twn_generator's search, and its verifier and Verilog on twncc's op lists"""
        for name, matrix in self._matrices(SMALL):
            ours, ops = self.cse(matrix), self.scratch / "theirs.csv"
            theirs, graph = self._peer("twn-search", matrix, ops), read_ops(ops)
            yield {
                "matrix": name,
                "adders": ours["adders"],
                "theirs": graph.adders,
                "ratio": ratio(ours["adders"], graph.adders),
                "with delays": ours["adders"] + ours["registers"],
                "theirs with delays": graph.adders + graph.registers,
                "faster": f"{theirs.seconds / ours.seconds:.1f}x",
                "verified": str(self._peer("twn-accept", matrix, ours["path"])["verified"]),
                "their Verilog exact": str(_simulates(Path(ours["path"]), read_ternary(matrix))),
            }

    def _matrices(self, names: list[str]) -> list[tuple[str, Path]]:
        chosen = [name for name in names if not self.only or name in self.only]
        return [(name, self.corpus / f"{name}.csv") for name in chosen]

    def _saved(self, name: str, matrix: Ints) -> Path:
        path = self.scratch / f"{name}.csv"
        write_matrix(path, matrix)
        return path

    def _across_columns(self, name: str, path: Path) -> tuple[Path, int]:
        """The matrix of a kernel three wide with a sum per column, and the adders to join those."""
        matrix = read_ternary(path)
        kernel = matrix.reshape(3 if name in VGG7 else 1, 3, -1, matrix.shape[1])
        reshaped = kernel.transpose(0, 2, 1, 3).reshape(len(matrix) // 3, -1)
        joining = np.count_nonzero(reshaped.any(axis=0)) - np.count_nonzero(matrix.any(axis=0))
        return self._saved(name.replace("/", "-"), reshaped), int(joining)

    def _cse(self, matrix: Path, *options: str) -> Run:
        ops = Path(tempfile.mkdtemp(dir=self.scratch)) / "ops.csv"
        return measure(sys.executable, "-m", "twncc", "cse", matrix, "-o", ops, "--json", *options)

    def _alkaid(self, matrix: Path, mode: str, stop_after: int | None) -> Run:
        return self._peer("alkaid", matrix, mode, stop_after=stop_after)

    def _peer(self, *arguments: object, stop_after: int | None = None) -> Run:
        return measure(peer_python(), HERE / "search_peer.py", *arguments, stop_after=stop_after)

    def _figures(self, ours: Run) -> dict[str, object]:
        return {
            "unshared": ours["unshared"],
            "adders": ours["adders"],
            "with delays": ours["adders"] + ours["registers"],
            "depth": ours["depth"],
            "seconds": f"{ours.seconds:.1f}",
            "MB": ours.megabytes,
        }

    def _row(self, name: str, ours: Run, alkaid: Run) -> dict[str, object]:
        return {
            "Matrix": title(name),
            "Unshared": ours["unshared"],
            "Adders": ours["adders"],
            "With delays": ours["adders"] + ours["registers"],
            "Depth": ours["depth"],
            "Seconds": f"{ours.seconds:.1f}",
            "Published": PUBLISHED.get(name, ""),
            "alkaid": alkaid["adders"] or "",
            "alkaid's seconds": f"{'' if alkaid.result else 'over '}{alkaid.seconds:.1f}",
        }

    def _beside(self, ours: Run, alkaid: Run) -> dict[str, object]:
        bound = "" if alkaid.result else ">"
        return self._figures(ours) | {
            "alkaid adders": alkaid["adders"],
            "ratio": ratio(ours["adders"], alkaid["adders"]),
            "alkaid seconds": f"{bound}{alkaid.seconds:.1f}",
            "faster": f"{bound}{alkaid.seconds / ours.seconds:.1f}x",
        }


def _simulates(ops: Path, matrix: Ints) -> bool:
    """Whether twn_generator's 24-bit core beside `ops` gives `x @ matrix` in Icarus."""
    x = np.random.default_rng(0).integers(-2048, 2048, len(matrix))
    given, wanted = (
        "".join(f"{value % 2**24:06x}" for value in vector[::-1]) for vector in (x, x @ matrix)
    )
    bench, program = ops.with_name("bench.sv"), ops.with_name("bench.vvp")
    bench.write_text(
        f"module bench; reg clock = 0; wire [{4 * len(wanted) - 1}:0] out;\n"
        f"core core(.clock(clock), .reset(1'b0), .vld_in(1'b1),\n"
        f"  .in({4 * len(given)}'h{given}), .out(out));\n"
        'initial begin repeat (64) #1 clock = !clock; $display("%h", out); end endmodule\n'
    )
    subprocess.run(["iverilog", "-g2012", "-o", program, bench, ops.with_suffix(".sv")], check=True)
    return subprocess.check_output(["vvp", program], text=True).strip() == wanted


def main() -> None:
    usual = ["default", "fast", "depth", "others", "multibit", "cells", "columns", "twn_generator"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=Path("../shared/corpus"))
    parser.add_argument("--parts", nargs="+", choices=[*usual, "high", "large"], default=usual)
    parser.add_argument("--only", nargs="+", metavar="MATRIX", help="such as vgg7/conv2")
    options = parser.parse_args()
    if not (options.corpus / "vgg7").is_dir():
        parser.error(f"{options.corpus} does not hold the published networks")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options.corpus, Path(scratch), options.only)
        # Numba compiles on the first run after installation, which is not what is measured.
        benchmark.cse(HERE.parent / "data" / "mnist" / "conv1.csv", "--seed=1")
        for name in options.parts:
            rows = list((part := getattr(benchmark, name))())
            if rows and name in TABLES:
                cells = (list(row.values()) for row in rows)
                write_table("adder-search.md", TABLES[name], list(rows[0]), cells)
            elif rows:
                figures = table(list(rows[0]), [list(row.values()) for row in rows])
                print(f"{part.__doc__}\n{figures}\n", flush=True)


if __name__ == "__main__":
    main()
