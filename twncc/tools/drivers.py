"""Playing runs on a built design, through the cocotb bench or the compiled driver."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import find_libpython
from cocotb_tools import config

from twncc.errors import TwnccError
from twncc.progress import Progress
from twncc.sim.check import Failure, Record, check
from twncc.sim.design import SIGNALS, Design, Stream
from twncc.sim.pauses import Run, beats_to_send
from twncc.tools.programs import complaint, run_program

_BEATS_PER_MARK = 1024
"""Both drivers add a byte to the file `progress` after this many input beats."""


def play(
    command: Sequence[str | Path],
    design: Design,
    runs: Sequence[Run],
    *,
    top: str,
    cocotb: bool,
    task: str,
    progress: Progress,
) -> tuple[list[Record], Failure | None]:
    """Play `runs` in one launch, in the design's folder, and check them.

    Returns the records up to that of the first run that fails, and its failure.
    """
    job = design.folder
    marks, records = job / "progress", job / "records.jsonl"
    marks.write_bytes(b"")
    records.write_bytes(b"")
    if cocotb:
        (job / "runs.json").write_text(json.dumps([vars(run) for run in runs]), encoding="utf-8")
    else:
        (job / "runs.txt").write_text(_script(top, design, runs), encoding="utf-8")
    total = sum(sum(beats_to_send(design, run)) for run in runs)

    def tick() -> None:
        progress(task, marks.stat().st_size * _BEATS_PER_MARK, total)

    tick()
    env = {"TWNCC_FOLDER": ".", "TWNCC_JOB": "."}
    if cocotb:
        env |= cocotb_environment(top, module="twncc.sim.bench")
    output = run_program(command, cwd=job, env=env, check=False, tick=tick)
    progress(task, total, total)
    expected = [design.vectors(stream) for stream in design.outputs]
    checked = []
    for run, line in zip(runs, records.read_bytes().split(b"\n")[:-1], strict=False):
        checked.append(Record(**json.loads(line)))
        try:
            check(design, run, checked[-1], expected)
        except Failure as failure:
            return checked, failure
    if len(checked) < len(runs):
        raise TwnccError(f"the simulator stopped early{complaint(output)}")
    return checked, None


def cocotb_environment(top: str, *, module: str) -> dict[str, str]:
    """What makes a simulator run the cocotb tests of `module` in this Python."""
    library = find_libpython.find_libpython()
    if library is None:
        raise TwnccError(
            f"cocotb needs a Python with a shared libpython, and {sys.executable} has none; "
            "install one, or use --driver compiled"
        )
    return {
        "GPI_USERS": f"{library};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": module,
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "COCOTB_RESULTS_FILE": "results.xml",
    }


def _script(top: str, design: Design, runs: Sequence[Run]) -> str:
    """The runs as the words that driver.cpp reads, each list after its length."""

    def port(stream: Stream) -> list[object]:
        return [*(stream.pins.get(signal, "-") for signal in SIGNALS), stream.beats]

    def listed(numbers: Sequence[int]) -> list[int]:
        return [len(numbers), *numbers]

    words: list[object] = [top + ".dut" * design.behind_bus, design.kind, *design.clock_and_reset]
    words.append(len(design.inputs))
    for input in design.inputs:
        words += [*port(input), input.bits, input.packet_beats]
        words += [input.kept_bytes(input.packet_beats - 1), input.vectors]
    words += [len(design.outputs), *(word for output in design.outputs for word in port(output))]
    words += [len(design.probes), *(word for probe in design.probes.items() for word in probe)]
    for run in runs:
        words += [run.frames, int(run.waits), run.cut, run.patience, run.tail, *run.watch]
        words += listed(beats_to_send(design, run))
        words += listed([word for piece in run.pieces for word in piece])
        for lists in (run.gaps, run.sinks):
            words += [len(lists), *(word for numbers in lists for word in listed(numbers))]
    return " ".join(map(str, words)) + "\n"
