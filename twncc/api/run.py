"""Evaluating the integer model on a data set."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from twncc import limits
from twncc.api.stream_run import StreamRun, labelled_answers, sample_rate_of
from twncc.datasets.folders import SOUNDS
from twncc.datasets.holdout import sample_of
from twncc.datasets.scores import Scores
from twncc.datasets.spec import Data, DataOptions, is_path, with_options
from twncc.datasets.split import Dataset, DataSplit, frames_for
from twncc.datasets.wav import WRITTEN_SOUND, write_wav
from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.io.arrays import npz_names
from twncc.io.destination import FileKind, check_destination
from twncc.io.files import PathLike, replacing
from twncc.ir.answers import answers, dataset_for, recording_for, score
from twncc.ir.check import check_network, within
from twncc.ir.graph import Network
from twncc.ir.load import load_network
from twncc.ir.model import batch_size, evaluate, model_outputs, quantize_frames, quantize_input
from twncc.ir.streaming import StreamingNetwork
from twncc.link.protocol import DEFAULT_BAUD
from twncc.progress import Progress, log, silent

if TYPE_CHECKING:
    from twncc.api.board_run import BoardRun

_READ_VALUES = 1 << 20
_SIMULATED_FRAMES = 10
_TASK = "Running the integer model"
_BESIDES = {"time", *(f"real{number}" for number in range(limits.PORTS))}
_OUTPUT = FileKind(
    "an output of twncc run",
    lambda path: zipfile.is_zipfile(path) and {*npz_names(path)} - _BESIDES == {"output"},
)


@dataclass(frozen=True, eq=False)
class RunOutput:
    """One output's `integers`, as the hardware gives them, and the `real` numbers they stand for.

    Both have a flat row per frame. That of `real` is in the order of the source model, if any.
    """

    name: str
    integers: Ints
    frac: int
    real: Reals


@dataclass(frozen=True, eq=False)
class RunResult:
    """`output` has a row of integers per frame, each standing for a multiple of `2**-frac`.

    Several `outputs` lie end to end in it, and `frac` is then the first one's.

    `accuracy` is the share of frames whose answer is their label, or None
    without labels. `synthetic` says that the frames came from twncc's generator.

    `scores` has the results per class, or those of a regression. If the frames include those that
    the network was trained on, `held_out` scores only the others. `answers` names each frame's
    class, where the network's classes have names.
    """

    output: Ints
    frac: int
    accuracy: float | None
    synthetic: bool
    scores: Scores
    includes_training: bool
    held_out: Scores | None
    answers: tuple[str, ...] | None
    board: "BoardRun | None"
    """The rates, where the frames also went through a board."""
    stream: StreamRun | None = None
    """With `stream`, the time of each answer. A row of `output` is then an answer."""
    outputs: tuple[RunOutput, ...] = ()


def run(
    network: Network | PathLike,
    data: Data,
    output: PathLike | None = None,
    *,
    frames: int | None = None,
    stream: bool = False,
    sample_rate: float | None = None,
    port: str | None = None,
    baud: int = DEFAULT_BAUD,
    simulate: PathLike | None = None,
    force: bool = False,
    progress: Progress = silent,
    **reading: Unpack[DataOptions],
) -> RunResult:
    """Compute exactly the integers that the hardware gives.

    `network` is a network or its path. Of `data` the test split is used, and a set without one is
    used whole, in order. A table is read as it was for training, unless `label` and the like say
    otherwise. `output` is where to write the result, as an npz file that holds the array `output`,
    and each output's real numbers as `real0`, `real1` and so on.
    `force` lets that replace a file of another kind. `frames` keeps only the first frames.

    With `stream`, the data is one signal, and the answers are those of `gen` with `stream` and the
    same `hop`. `sample_rate` gives their times in seconds. `output` may then be a WAV file.

    The frames also go through the board on the serial port `port`, or through the netlist that
    `build` left in the folder `simulate`, by default 10 that span the classes. A wrong answer is
    `CheckFailed`.
    """
    limits.check_count(frames, what="--frames")
    if port is not None and simulate is not None:
        raise TwnccError("--port is for a real board and --simulate for a netlist; choose one")
    if isinstance(network, Network):
        check_network(network)
    else:
        network = load_network(network)
    if port is not None or simulate is not None:
        network.refuse_several_ports("a board's link")
    model = network
    if stream or sample_rate is not None:
        from twncc.api.goal import Goal  # It loads the scheduler.

        goal = Goal(stream=stream, hop=reading.pop("hop", None), sample_rate=sample_rate)
        model = goal.form_of(network)
        if reading.get("window") not in (None, length := network.input.shape[0]):
            raise TwnccError(
                f"--window does not cut a stream; this network's frames have {length:,} samples"
            )
    if output is not None:
        _check_output(Path(output), data, model, force=force)
    given, board, timing = with_options(data, reading), None, None
    if isinstance(model, StreamingNetwork):
        dataset = recording_for(network, given)
        rate = sample_rate_of(dataset, sample_rate, trained=network.data.sample_rate)
        most = frames or (simulate and _SIMULATED_FRAMES)
        samples = min(model.samples_for(most) if most else len(dataset.test), len(dataset.test))
        dataset = dataset.scored_on(np.arange(max(samples, 1)))
        split, rows = dataset.test, _evaluate_stream(model, dataset.test, progress)
        timing = StreamRun.of(model, samples=len(split), answers=len(rows), rate=rate)
        scored, dataset = labelled_answers(model, dataset, len(rows))
    else:
        dataset = _first_frames(dataset_for(network, given), frames, spanning=bool(simulate))
        split, rows = dataset.test, _evaluate(network, dataset.test, progress)
        scored = np.arange(len(rows))
        if split.starts is not None and (network.data.hop or dataset.spec.per_sample):
            log.info("each frame stands alone here; --stream gives the answers against time")
    if port is not None or simulate is not None:
        # This loads Amaranth and the simulators' libraries, which a plain run does without.
        from twncc.api import board_run

        if port is not None:
            board = board_run.check_on_port(port, model, split, rows, baud=baud, progress=progress)
        elif simulate is not None:
            board = board_run.check_in_simulation(simulate, model, split, rows, progress=progress)
    names, ports = network.data.classes, _by_output(model, rows)
    if output is not None:
        _write(Path(output), rows, ports, timing=timing)
    scores = score(model, rows[scored], dataset.test) if scored.size else Scores()
    held_out, held = None, dataset.held_out
    if dataset.seen and held is not None and held.size:
        held_out = score(model, rows[scored[held]], dataset.test.take(held))
    named = None
    if names or (timing and timing.window and _is_classifier(network, scores)):
        classes = answers(network, rows).tolist()
        named = tuple(names[n] if n < len(names) else str(n) for n in classes)
    seen, synthetic = dataset.seen, dataset.synthetic
    return RunResult(
        rows,
        ports[0].frac,
        scores.accuracy,
        synthetic,
        scores,
        seen,
        held_out,
        named,
        board,
        timing,
        ports,
    )


def _by_output(model: Network, rows: Ints) -> tuple[RunOutput, ...]:
    along = (
        model.written.outputs,
        model.split_outputs(rows),
        model.output_tensors,
        model_outputs(model, rows),
    )
    return tuple(
        RunOutput(output.title, integers.reshape(real.shape), tensor.frac, real)
        for output, integers, tensor, real in zip(*along, strict=True)
    )


def _first_frames(dataset: Dataset, count: int | None, *, spanning: bool) -> Dataset:
    """So many, or else all, or with `spanning` a few of different classes."""
    split = dataset.test
    if spanning and count is None:
        return dataset.scored_on(sample_of(split, min(_SIMULATED_FRAMES, len(split))))
    return dataset.scored_on(np.arange(min(count or len(split), len(split))))


def _is_classifier(network: Network, scores: Scores) -> bool:
    may_be = scores.rmse is None and not network.data.regression
    return scores.accuracy is not None or (may_be and network.labelled_tensor.size > 1)


def _check_output(path: Path, data: Data, model: Network, *, force: bool) -> None:
    if path.suffix.lower() in (".toml", ".csv", ".npy"):
        raise TwnccError(f"{path}: the output is an npz file; give it a name such as out.npz")
    is_sound = path.suffix.lower() in SOUNDS
    if is_sound and not isinstance(model, StreamingNetwork):
        model.refuse_several_ports(f"{path}: a WAV file")
        raise TwnccError(f"{path}: a WAV file holds a signal with no frame edges; pass --stream")
    inputs = [("the data", Path(data))] if is_path(data) else []
    check_destination(path, WRITTEN_SOUND if is_sound else _OUTPUT, force=force, inputs=inputs)


def _write(path: Path, rows: Ints, ports: Sequence[RunOutput], *, timing: StreamRun | None) -> None:
    arrays: dict[str, Any] = {"output": rows} | {f"real{n}": p.real for n, p in enumerate(ports)}
    if timing and path.suffix.lower() in SOUNDS:
        if not timing.sample_rate:
            raise TwnccError(f"{path}: a WAV file needs a rate; give --sample-rate")
        return write_wav(path, arrays["real0"], rate=timing.sample_rate / timing.hop)
    if timing:
        arrays["time"] = timing.times
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def _evaluate_stream(form: StreamingNetwork, signal: DataSplit, progress: Progress) -> Ints:
    size = 8 * form.answers_in(signal) * prod(form.output_shape)
    limits.check(size, limits.DATA_BYTES, what=f"{signal.source}: the size in bytes of the output")
    progress(_TASK, 0, 1)
    rows = form.answers(quantize_input(form.input, signal.x[:]))
    progress(_TASK, 1, 1)
    return rows.reshape(len(rows), -1)


def _evaluate(network: Network, split: DataSplit, progress: Progress) -> Ints:
    shape, size = network.input_shape, prod(network.output_shape)
    limits.check(
        8 * len(split) * size,
        limits.DATA_BYTES,
        what=f"{split.source}: the size in bytes of the output for {len(split):,} frames",
    )
    rows = np.empty((len(split), size), np.int64)
    step = min(max(_READ_VALUES // prod(shape), 1), 64 * batch_size(network))
    for start in range(0, len(split), step):
        frames = frames_for(split, shape, slice(start, start + step))
        with within(split.source):
            x = quantize_frames(network, frames)
        rows[start : start + step] = evaluate(network, x).reshape(-1, size)
        progress(_TASK, start + len(x), len(split))
    return rows
