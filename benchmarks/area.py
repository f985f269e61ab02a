"""The area of twncc's matrix cores beside that of twn_generator's and alkaid's, under Yosys.

Designs and their areas are cached by content, so a second run only repeats what has changed.
"""

import argparse
import logging
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import joblib
from peers import PEERS, peer_python

import twncc
from twncc.cli.console import table
from twncc.tools.build_cache import cached_build
from twncc.tools.yosys import TARGETS, Area, count_cells, yosys_version

COMMAND = "synth_xilinx -family xcup -flatten -noiopad -nodsp"
MATRICES = ("vgg7/conv1", "radio/conv2", "vgg7/conv2")
PEER_SCRIPT = Path(__file__).with_name("area_peer.py")


class Core(NamedTuple):
    options: dict[str, Any]
    peer: str
    peer_options: tuple[str, ...]


CORES = {
    "s16-wrapped": Core({"bw": 16, "bw_out": 16}, "twn_generator", ("16", "parallel")),
    "s16-exact": Core({"bw": 16}, "alkaid", ("16", "signed")),
    "u4-exact": Core({"bw": 4, "unsigned": True}, "alkaid", ("4", "unsigned")),
    "serial-4": Core({"bw": 4, "serial": True}, "twn_generator", ("4", "serial")),
}


def area_of(sources: list[Path]) -> Area:
    return TARGETS["xilinx"].area(count_cells(sources, top="core", command=COMMAND))


def our_area(matrix: Path, core: Core) -> Area:
    # The 16-bit cores wrap on purpose.
    logging.getLogger("twncc").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        twncc.generate_core(matrix, folder, name="core", **core.options)
        return area_of([Path(folder, "core.v")])


def peer_step(step: str, source: Path, *options: str) -> Path:
    def build(folder: Path) -> None:
        command = [peer_python(), PEER_SCRIPT, step, source, folder, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    return cached_build([repr(PEERS), PEER_SCRIPT, step, source, *options], build)


def peer_area(matrix: Path, core: Core, *, minimum_depth: bool) -> Area:
    if core.peer == "alkaid":
        depth = "minimum" if minimum_depth else "default"
        folder = peer_step("alkaid", matrix, *core.peer_options, depth)
    else:
        folder = peer_step("twn", peer_step("twn-ops", matrix) / "ops.csv", *core.peer_options)
    return area_of(sorted(folder.glob("*.*v")))


def compare(corpus: Path, name: str, kind: str) -> list[object]:
    matrix, core = corpus / f"{name}.csv", CORES[kind]
    ours = our_area(matrix, core)
    theirs = peer_area(matrix, core, minimum_depth=name == MATRICES[-1])
    held = [each.flip_flops + each.shift_registers for each in (ours, theirs)]
    luts = [ours.luts, theirs.luts, f"{ours.luts / theirs.luts:.3f}"]
    return [name, kind, core.peer, *luts, *held, f"{held[0] / held[1]:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, default=Path("../shared/corpus"))
    parser.add_argument("--matrix", nargs="+", choices=MATRICES, default=MATRICES)
    parser.add_argument("--core", nargs="+", choices=CORES, default=CORES)
    parser.add_argument("--jobs", type=int, default=2, help="cells at a time, up to 2 GB each")
    arguments = parser.parse_args()
    if not arguments.corpus.is_dir():
        parser.error(f"{arguments.corpus} is not a folder")

    print(f"{yosys_version()}, {COMMAND}\n", flush=True)
    peer_python()
    rows = joblib.Parallel(arguments.jobs)(
        joblib.delayed(compare)(arguments.corpus, name, kind)
        for name in arguments.matrix
        for kind in arguments.core
    )
    header = ["matrix", "core", "peer", "LUTs", "peer's", "ratio", "FFs+SRLs", "peer's", "ratio"]
    print(table(header, rows, left=3))


if __name__ == "__main__":
    main()
