"""The frames of a simulation, and what the integer model makes of them."""

from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from twncc import limits
from twncc.datasets.holdout import sample_of
from twncc.datasets.load import load_dataset
from twncc.datasets.spec import GivenData
from twncc.datasets.split import Dataset, DataSplit, frames_for
from twncc.emit import vectors
from twncc.emit.exercise import QUICK, THOROUGH, Coverage
from twncc.emit.manifest import CoreManifest, FramePort, Manifest, NetworkManifest
from twncc.emit.signal_vectors import as_hops, random_hops, signal_vectors, usual_answers
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.io.matrix_file import read_matrix
from twncc.ir.answers import dataset_for, recording_for
from twncc.ir.check import within
from twncc.ir.graph import Network
from twncc.ir.load import load_network
from twncc.ir.model import batch_size, evaluate, quantize_frames, quantize_input
from twncc.ir.streaming import StreamingNetwork
from twncc.ir.tensor import Tensor
from twncc.progress import Progress, log

_DATA_FRAMES = 100
_RANDOM_FRAMES = 12
_RANDOM_VECTORS = 200
_SEARCHING = "Looking for frames that move every output"


@dataclass(frozen=True)
class Stimulus:
    """Integer input frames `x`, and for a network the `sample` of data at `indices`.

    The last `added` frames were not asked for, but move outputs that the others leave constant.
    The first `needed` move all that any does, and none moves the `idle_channels`.
    A stream's frames are hops of its `recording`. The last `spare` only complete earlier windows.
    """

    x: Ints
    added: int = 0
    needed: int = 1
    idle_channels: tuple[int, ...] = ()
    network: Network | None = None
    sample: DataSplit | None = None
    indices: Ints | None = None
    recording: Dataset | None = None
    spare: int = 0


def write_stimulus(
    folder: Path,
    manifest: Manifest,
    job: Path,
    *,
    data: GivenData | None,
    frames: int | None,
    seed: int,
    thorough: bool,
    progress: Progress,
) -> Stimulus:
    """Choose frames for the design in `folder`, and write their vectors into `job`.

    Without `thorough`, the search for frames that move a network's outputs gives up early.
    """
    if isinstance(manifest, CoreManifest):
        return _for_core(folder, manifest, job, data=data, frames=frames, seed=seed)
    network = _network_of(folder, manifest)
    size = max(prod(network.input_shape), prod(network.output_shape))
    if isinstance(network, StreamingNetwork):
        count = _checked(frames or usual_answers(network), size=size)
        batches = THOROUGH if thorough else QUICK
        return _for_stream(network, manifest, job, data, count=count, seed=seed, batches=batches)
    if data is None:
        count = _checked(frames or _affordable(_RANDOM_FRAMES, size=size), size=size)
        x, sample, chosen = vectors.network_frames(network, count=count, seed=seed), None, None
    else:
        dataset = dataset_for(network, data)
        chosen = _choose(dataset.test, frames=frames, size=size)
        sample = dataset.scored_on(chosen).test
        real = frames_for(sample, network.input_shape)
        with within(str(data)):
            x = quantize_frames(network, real)
    parts, step = [], batch_size(network)
    for start in range(0, len(x), step):
        parts.append(evaluate(network, x[start : start + step]))
        if len(x) > step:
            progress("Running the integer model", min(start + step, len(x)), len(x))
    y = np.concatenate(parts)
    coverage, asked = Coverage(network, y, lanes=manifest.output_lanes), len(x)
    if coverage.idle_channels:
        progress(_SEARCHING, 0, 1)
        found = coverage.search(seed=seed, batches=THOROUGH if thorough else QUICK)
        x, y = np.concatenate([x, found]), np.concatenate([y, evaluate(network, found)])
        progress(_SEARCHING, 1, 1)
    vectors.write_network_vectors(job, manifest, x, y)
    idle = tuple(coverage.idle_channels)
    return Stimulus(x, len(x) - asked, coverage.frames_needed, idle, network, sample, chosen)


def _for_stream(
    form: StreamingNetwork,
    manifest: NetworkManifest,
    job: Path,
    data: GivenData | None,
    *,
    count: int,
    seed: int,
    batches: int,
) -> Stimulus:
    """A signal with `count` answers, or as many as `data` has."""
    if data is None:
        hops, recording = random_hops(form, count=count, seed=seed), None
    else:
        recording = recording_for(form.original, data)
        if (available := form.answers_in(recording.test)) < count:
            log.info(f"{recording.test.source} has samples for only {available:,} answers")
            count = available
        samples = min(max(form.samples_for(count), count * form.hop), len(recording.test))
        recording = recording.scored_on(np.arange(samples))
        with within(str(data)):
            hops = as_hops(form, quantize_input(form.input, recording.test.x[:]))
        count = min(count, len(hops))
    signal = signal_vectors(form, manifest, hops, seed=seed, batches=batches)
    vectors.write_network_vectors(job, manifest, signal.hops, signal.answers)
    beyond = len(signal.hops) - count
    added, spare = (beyond, 0) if signal.added else (0, beyond)
    return Stimulus(
        signal.hops,
        added,
        signal.needed,
        signal.idle_channels,
        form,
        indices=None if data is None else np.arange(count),
        recording=recording,
        spare=spare,
    )


def _network_of(folder: Path, manifest: NetworkManifest) -> Network:
    def fits(port: FramePort, tensor: Tensor) -> bool:
        packets, rest = divmod(port.beats, port.packet_beats)
        room = port.packet_beats * port.bits - tensor.size * port.lane_bits // max(packets, 1)
        whole = not (rest or port.lane_bits % 8) and port.lanes == (
            port.bits // port.lane_bits or 1
        )
        return port.values == tensor.size and whole and 0 <= room < port.bits

    network = manifest.form_of(load_network(folder / manifest.network))
    sides = (
        (manifest.input_ports, network.input_tensors),
        (manifest.output_ports, network.output_tensors),
    )
    if not all(len(ports) == len(ends) and all(map(fits, ports, ends)) for ports, ends in sides):
        raise _disagreement(folder / manifest.network)
    return network


def _for_core(
    folder: Path,
    manifest: CoreManifest,
    job: Path,
    *,
    data: GivenData | None,
    frames: int | None,
    seed: int,
) -> Stimulus:
    matrix = read_matrix(folder / manifest.matrix, bits=manifest.weight_bits, header=False)
    if matrix.shape != (manifest.input.lanes, manifest.output.lanes):
        raise _disagreement(folder / manifest.matrix)
    size = max(matrix.shape)
    if data is None:
        count = _checked(frames or _RANDOM_VECTORS, size=size)
        x = vectors.core_frames(manifest, matrix, count=count, seed=seed)
    else:
        split = load_dataset(data, shape=matrix.shape[:1]).test
        real = frames_for(split, matrix.shape[:1], _choose(split, frames=frames, size=size))
        interval = vectors.core_interval(manifest)
        # A float holds `high + 1`, a power of two, exactly. It may round `high` itself up.
        wrong = (real != np.rint(real)) | (real < interval.low) | (real >= interval.high + 1)
        if wrong.any():
            frame, lane = np.argwhere(wrong)[0]
            raise TwnccError(
                f"{data}: frame {frame}, input {lane} is {real[frame, lane]}; this core is "
                f"simulated on integers from {interval.low} to {interval.high}"
            )
        x = real.astype(np.int64)
    asked, mask = len(x), (1 << manifest.output.lane_bits * vectors.word_digits(manifest)) - 1
    y = np.array(vectors.exact_product(x[:_RANDOM_VECTORS], matrix), object) & mask
    if ((y == y[0]).all(axis=0) & matrix.any(axis=0)).any():
        # A core is linear, so random vectors move every output that has a weight.
        more = vectors.core_frames(manifest, matrix, count=_RANDOM_VECTORS, seed=seed + 1)
        x = np.concatenate([x, more])
    vectors.write_core_vectors(job, manifest, matrix, x)
    return Stimulus(x, added=len(x) - asked, needed=len(x) if len(x) > asked else 1)


def _choose(split: DataSplit, *, frames: int | None, size: int) -> Ints:
    if frames and frames > len(split):
        log.info(f"{split.source} has only {len(split):,} test frames")
    count = _checked(min(frames or _affordable(_DATA_FRAMES, size=size), len(split)), size=size)
    return sample_of(split, count)


def _affordable(frames: int, *, size: int) -> int:
    """Large frames lower a default, which should not be refused as if the user had asked for it."""
    return max(min(frames, limits.SIMULATED_VALUES // size), 1)


def _checked(frames: int, *, size: int) -> int:
    what = f"--frames: the number of values in {frames:,} frames"
    limits.check(frames * size, limits.SIMULATED_VALUES, what=what)
    return frames


def _disagreement(path: Path) -> TwnccError:
    return TwnccError(f"{path} does not fit the ports in the manifest; run `twncc gen` again")
