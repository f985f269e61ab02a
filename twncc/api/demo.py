"""The whole path, from training to simulated Verilog, in one folder."""

import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from twncc.api.cse import OpList, cse
from twncc.api.gen import Design, generate
from twncc.api.report import FILE_NAME as REPORT
from twncc.api.report import refuse_to_lose, write_report
from twncc.api.sim import Simulation, simulate
from twncc.api.train import TrainResult, train_network
from twncc.datasets.load import DEFAULT
from twncc.errors import TwnccError
from twncc.files import PathLike, recover, staging
from twncc.network.save import refuse_overwrite
from twncc.network.schema import FILE_NAME
from twncc.progress import Progress, silent
from twncc.tools.programs import find_program

NU = 1.3
DIGIT_WIDTH = 4
_RECORD = ".twncc_demo"
"""A digest of each network file that the demo wrote, and so may replace."""


@dataclass(frozen=True)
class Demo:
    trained: TrainResult
    ops: OpList
    design: Design
    simulation: Simulation
    report: Path


def run_demo(output: PathLike = "demo", *, progress: Progress = silent) -> Demo:
    """Train, search, generate, simulate and report, into the folder `output`."""
    folder = Path(output)
    find_program("verilator")
    refuse_overwrite(folder, force=True)
    recover(folder)
    # The packaged network is the default run's, so it tells which files training will write.
    _refuse_others(folder, [each.name for each in (files("twncc.data") / "mnist").iterdir()])
    refuse_to_lose(folder / REPORT)

    trained = _train(folder, progress)
    # An op list ties its layer to the whole-window form, so the other layers are left to gen.
    ops = cse(folder / "conv1.csv", progress=progress)
    design = generate(trained.path, folder / "rtl", serial=True, bw=DIGIT_WIDTH, progress=progress)
    simulation = simulate(design.folder, data=DEFAULT, progress=progress)
    report = write_report(folder, progress=progress)
    return Demo(trained, ops, design, simulation, report.path)


def _train(folder: Path, progress: Progress) -> TrainResult:
    """Train elsewhere, so that the network and its record arrive in `folder` together."""
    with tempfile.TemporaryDirectory(prefix="twncc-") as work:
        trained = train_network(work, nu=NU, progress=progress)
        paths = sorted(Path(work).iterdir())
        _refuse_others(folder, [path.name for path in paths])
        with staging(folder, last=FILE_NAME) as scratch:
            for path in paths:
                shutil.copyfile(path, scratch / path.name)
            (scratch / _RECORD).write_bytes(b"\n".join(map(_digest, paths)) + b"\n")
    return replace(trained, path=folder / FILE_NAME)


def _refuse_others(folder: Path, names: list[str]) -> None:
    record = folder / _RECORD
    ours = record.read_bytes().splitlines() if record.is_file() else []
    for name in sorted(names, key=lambda name: (name != FILE_NAME, name)):
        path = folder / name
        if os.path.lexists(path) and not (path.is_file() and _digest(path) in ours):
            problem = "has changed since the demo wrote it" if ours else "is not the demo's own"
            raise TwnccError(f"{path} {problem}; move it, or choose another folder with -o")


def _digest(path: Path) -> bytes:
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}".encode()
