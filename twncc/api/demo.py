"""The whole path, from training to simulated Verilog, in one folder."""

import hashlib
import os
import shutil
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from twncc.api.cse import OpList, cse
from twncc.api.gen import Design, generate
from twncc.api.report import FILE_NAME as PAGE
from twncc.api.report import write_report
from twncc.api.sim import simulate
from twncc.api.train import TrainResult, train_network
from twncc.datasets.load import DEFAULT
from twncc.emit.ownership import REPORT
from twncc.errors import TwnccError
from twncc.io.files import PathLike, recover, staging
from twncc.io.scratch import work_folder
from twncc.ir.save import refuse_overwrite
from twncc.ir.schema import FILE_NAME
from twncc.progress import Progress, silent
from twncc.tools.results import Simulation
from twncc.tools.verilator import check_verilator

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
    check_verilator()
    refuse_overwrite(folder, force=True)
    recover(folder)
    # The packaged network is the default run's, so it tells which files training will write.
    names = [file.name for file in (files("twncc.data") / "mnist").iterdir()]
    # A design holds a copy of its network, which may be the only one.
    names += [f"rtl/network/{name}" for name in names]
    _refuse_others(folder, names if _recorded(folder) else [*names, "conv1.ops.csv", "rtl"])
    if not ((folder / PAGE).is_file() and REPORT.matches(folder / PAGE)):
        _refuse_others(folder, [PAGE])

    trained = _train(folder, progress)
    # An op list ties its layer to the whole-window form, so the other layers are left to gen.
    ops = cse(folder / "conv1.csv", progress=progress)
    design = generate(trained.path, folder / "rtl", serial=True, bw=DIGIT_WIDTH, progress=progress)
    simulation = simulate(design.folder, data=DEFAULT, progress=progress)
    report = write_report(folder, progress=progress)
    return Demo(trained, ops, design, simulation, report.path)


def _train(folder: Path, progress: Progress) -> TrainResult:
    """Train elsewhere, so that the network and its record arrive in `folder` together."""
    with work_folder() as work:
        trained = train_network(work, nu=NU, progress=progress)
        paths = sorted(work.iterdir())
        _refuse_others(folder, [path.name for path in paths])
        with staging(folder, last=FILE_NAME) as scratch:
            for path in paths:
                shutil.copyfile(path, scratch / path.name)
            # Earlier digests stay, since the earlier design does until gen replaces it.
            digests = sorted({*_recorded(folder), *map(_digest, paths)})
            (scratch / _RECORD).write_bytes(b"\n".join(digests) + b"\n")
    return replace(trained, path=folder / FILE_NAME)


def _refuse_others(folder: Path, names: list[str]) -> None:
    ours = _recorded(folder)
    for name in sorted(names, key=lambda name: (name != FILE_NAME, name)):
        path = folder / name
        if os.path.lexists(path) and not (path.is_file() and _digest(path) in ours):
            problem = (
                "has changed since the demo wrote it" if ours else "was not written by the demo"
            )
            raise TwnccError(f"{path} {problem}; move it, or choose another folder with -o")


def _recorded(folder: Path) -> list[bytes]:
    record = folder / _RECORD
    return record.read_bytes().splitlines() if record.is_file() else []


def _digest(path: Path) -> bytes:
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}".encode()
