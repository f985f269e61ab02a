"""Checking an emitted design against the integer model."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from twncc import limits
from twncc.api.stream_run import labelled_answers
from twncc.datasets.scores import Scores
from twncc.datasets.spec import Data, DataOptions, with_options
from twncc.emit.manifest import Manifest, NetworkManifest
from twncc.errors import CheckFailed, TwnccError
from twncc.fixed import Ints
from twncc.io.files import PathLike, replacing
from twncc.io.scratch import work_folder
from twncc.ir.answers import score
from twncc.ir.streaming import StreamingNetwork
from twncc.progress import Progress, log, silent
from twncc.sim.check import Failure, Record, WrongValue, timing
from twncc.sim.damage import DAMAGE
from twncc.sim.design import Design
from twncc.sim.pauses import PATTERNS, UNEVEN, Run, patterns_of, plan
from twncc.tools.drivers import play
from twncc.tools.folder import read_manifest
from twncc.tools.icarus import build_icarus
from twncc.tools.locate import Mismatch, at_output, in_layers, watching
from twncc.tools.results import Played, Simulation, write_result
from twncc.tools.stale import refuse_stale
from twncc.tools.stimulus import Stimulus, write_stimulus
from twncc.tools.verilator import build_verilator

_CLOCKS_WORTH_OPTIMISING = 400_000
# On a design so small that the simulator's own time does not count.
_COCOTB_CLOCKS_A_MINUTE = 1_800_000


def simulate(
    folder: PathLike = "rtl",
    *,
    data: Data = None,
    frames: int | None = None,
    simulator: Literal["verilator", "icarus"] = "verilator",
    driver: Literal["cocotb", "compiled"] = "cocotb",
    pauses: str | Sequence[str] = ("none", "random"),
    seed: int = 0,
    waves: bool = False,
    allow_constant: bool = False,
    progress: Progress = silent,
    **reading: Unpack[DataOptions],
) -> Simulation:
    """Stream frames through the design in `folder`, and compare it with the integer model.

    The frames are `frames` of `data`'s test split (100 by default), or else random ones from
    `seed`. They are the first ones, unless those miss a class. If they leave an output constant,
    frames that move it are searched for and added. If none is found the design does not pass,
    unless `allow_constant` is set. For a stream, `data` is one signal, and `frames` counts answers.

    `pauses` is `"all"`, or some of `none`, `random`, `slow-source`, `one-idle`,
    `slow-sink`, `stopped-sink`, `waiting-sink` and `reset`. The first pattern streams every frame,
    and the others as many as they need to fill the pipeline. A design with framing also has
    `mid-frame`, `lost-beat`, `extra-beat`, `lost-row`, `lost-byte`, `lost-mark` and `two-damaged`,
    which send damaged frames. Several inputs add `one-late`, and several outputs `one-stopped`.
    The `compiled` driver makes the same checks as the cocotb bench and is for long runs. `waves`
    keeps a trace as waves.vcd.

    The result is also saved as sim.json. If a value, a handshake or the timing is wrong, this
    raises `CheckFailed`, which has the result as its `result`. It is raised with no result if the
    file that the design was generated from has changed since.
    """
    _check_options(frames=frames, simulator=simulator, driver=driver, seed=seed)
    folder, data = Path(folder), with_options(data, reading)
    manifest = read_manifest(folder)
    refuse_stale(folder, manifest)
    cocotb = driver == "cocotb"
    with work_folder() as job:
        manifest.write(job)
        stimulus = write_stimulus(
            folder,
            manifest,
            job,
            data=data,
            frames=frames,
            seed=seed,
            thorough=not allow_constant,
            progress=progress,
        )
        design = Design.read(job)
        patterns, played_frames = _patterns(pauses, design), len(stimulus.x) - stimulus.spare
        runs = plan(design, patterns, frames=played_frames, seed=seed, least=stimulus.needed)
        clocks = sum(run.frames for run in runs) * design.cycles_per_frame
        if cocotb and (minutes := round(clocks / _COCOTB_CLOCKS_A_MINUTE)) > 1:
            log.info(
                f"cocotb will take about {minutes:,} minutes or more for these {clocks:,} clocks; "
                "--driver compiled makes the same checks on Verilator, for most designs in seconds"
            )
        if simulator == "icarus":
            command = build_icarus(folder, manifest, waves=waves)
        else:
            optimise = clocks > _CLOCKS_WORTH_OPTIMISING
            command = build_verilator(
                folder, manifest, cocotb=cocotb, optimise=optimise, waves=waves, progress=progress
            )
        launch = partial(
            play, command, design, top=manifest.bench_top, cocotb=cocotb, progress=progress
        )
        records, failure = launch(runs, task="Simulating")
        runs = runs[: len(records)]
        if waves:
            waves = _keep_waves(job, folder)
        mismatch = None
        if isinstance(failure, WrongValue):
            mismatch = _locate(manifest, design, stimulus, runs, failure, launch)

    # Of a pattern with several runs, the last is shown. That of `reset` streams the whole frames.
    last = {run.pattern: (run, record) for run, record in zip(runs, records, strict=True)}
    played = {
        pattern: Played(pattern, run.frames, record.clocks, not (failure and run is runs[-1]))
        for pattern, (run, record) in last.items()
    }
    cycles_per_frame = latency = outputs = None
    form = stimulus.network
    scores, asked = Scores(), played_frames - stimulus.added
    if "none" in played and played["none"].passed and not design.behind_bus:
        cycles_per_frame, latency = timing(design, last["none"][1])
    if stimulus.network and not failure and not runs[0].pieces:
        outputs = _outputs(design, last[runs[0].pattern][1])[:asked]
        if stimulus.sample is not None:
            scores = score(stimulus.network, outputs, stimulus.sample)
        elif stimulus.recording and isinstance(form, StreamingNetwork):
            scored, labelled = labelled_answers(form, stimulus.recording, asked)
            scores = score(form, outputs[scored], labelled.test) if scored.size else scores
    verdict = None
    if failure:
        verdict = f"{mismatch or failure} (pauses: {runs[-1].pattern})"
    elif stimulus.idle_channels and not allow_constant:
        verdict = _unexercised(stimulus.idle_channels)
    result = Simulation(
        top=manifest.top,
        simulator=simulator,
        driver=driver,
        data=None if data is None else str(data),
        seed=seed,
        frames=asked,
        passed=verdict is None,
        accuracy=scores.accuracy,
        cycles_per_frame=cycles_per_frame,
        latency=latency,
        runs=tuple(played.values()),
        failure=verdict,
        mismatch=mismatch,
        waves=str(folder / "waves.vcd") if waves else None,
        outputs=outputs,
        rmse=scores.rmse,
        indices=stimulus.indices,
        baseline_rmse=scores.baseline_rmse,
        input_rmse=scores.input_rmse,
        mean_iou=scores.mean_iou,
        added_frames=stimulus.added,
        constant_channels=stimulus.idle_channels,
        samples=form.samples_for(asked) if isinstance(form, StreamingNetwork) else None,
    )
    write_result(folder, "sim", result)
    if result.failure:
        raise CheckFailed(result.failure, result)
    return result


def _unexercised(channels: Sequence[int]) -> str:
    listed = ", ".join(map(str, channels[:8])) + ", ..." * (len(channels) > 8)
    return (
        f"no frame was found that moves output channel{'s' * (len(channels) > 1)} {listed}, so a "
        "stuck lane would go unseen. Give such frames with --data, or pass --allow-constant if "
        "the network is meant to be constant there"
    )


def _check_options(*, frames: int | None, simulator: str, driver: str, seed: int) -> None:
    if simulator not in ("verilator", "icarus"):
        raise TwnccError(f"the simulator is {simulator!r}; choose verilator or icarus")
    if driver not in ("cocotb", "compiled"):
        raise TwnccError(f"the driver is {driver!r}; choose cocotb or compiled")
    if (simulator, driver) == ("icarus", "compiled"):
        raise TwnccError("the compiled driver needs Verilator; with Icarus, use the cocotb driver")
    limits.check_count(frames, what="--frames")
    if seed < 0:
        raise TwnccError(f"--seed is {seed}; it must not be negative")


def _keep_waves(job: Path, folder: Path) -> bool:
    try:
        with replacing(folder / "waves.vcd") as draft:
            shutil.move(job / "waves.vcd", draft)
    except OSError as error:
        log.warning(f"the trace was not saved as {folder / 'waves.vcd'}: {error.strerror}")
        return False
    return True


def _patterns(pauses: str | Sequence[str], design: Design) -> Sequence[str]:
    known = patterns_of(design)
    listed = [pauses] if isinstance(pauses, str) else pauses
    names = [name.strip() for entry in listed for name in entry.split(",")]
    for name in names or [""]:
        if name not in (*known, "all"):
            problem = "is unknown"
            if name in (*PATTERNS, *DAMAGE):
                what = "this design's framing" if design.kind == "network" else "a matrix core"
                problem = f"does not apply to {what}"
            elif name in UNEVEN:
                problem = f"is for a design with several {'in' if name == UNEVEN[0] else 'out'}puts"
            raise TwnccError(
                f"--pauses: {name!r} {problem}; choose all, or from {', '.join(known)}"
            )
    # The first pattern streams every frame, which one with damage does not.
    return known if "all" in names else sorted(dict.fromkeys(names), key=DAMAGE.__contains__)


def _locate(
    manifest: Manifest,
    design: Design,
    stimulus: Stimulus,
    runs: Sequence[Run],
    wrong: WrongValue,
    launch: Callable[..., tuple[list[Record], Failure | None]],
) -> Mismatch:
    if not (isinstance(manifest, NetworkManifest) and stimulus.network):
        (output,) = design.outputs
        digits = [output.beats] if design.kind == "serial" else []
        return at_output(wrong, shapes=[[*digits, output.lanes]])
    shapes = [tensor.shape for tensor in stimulus.network.output_tensors]
    if runs[-1].pieces:
        return at_output(wrong, shapes=shapes)
    # Recording layers is slow, so it waits for a failure. Earlier runs may have left its cause.
    run = watching(design, runs[-1], wrong)
    records, _ = launch([*runs[:-1], run], task="Looking for the first wrong layer")
    inside = in_layers(stimulus.network, manifest, stimulus.x, run, records[-1])
    return inside or at_output(wrong, shapes=shapes)


def _outputs(design: Design, record: Record) -> Ints:
    parts = []
    for output, samples in zip(design.outputs, record.samples, strict=True):
        beats = [int(data, 16) for _, _, ready, _, _, data in samples if ready]
        values = np.array(list(output.unpack(beats)), dtype=np.int64)
        parts.append(values.reshape(len(beats) // output.beats, -1))
    return np.hstack(parts)
