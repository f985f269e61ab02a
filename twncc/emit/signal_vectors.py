"""Test vectors for a stream: some hops that repeat for ever, and the answers to that signal."""

from dataclasses import dataclass

import numpy as np

from twncc.emit.exercise import Coverage
from twncc.emit.manifest import NetworkManifest
from twncc.emit.vectors import network_frames
from twncc.fixed import Ints
from twncc.ir.streaming import StreamingNetwork

_LEAST_ANSWERS, _MOST_ANSWERS = 12, 211
# Each window goes through the whole model. Vectors keep to about this many values in all layers.
_MOST_VALUES = 1 << 28
# In answers, besides those that fill the design.
_LONGEST_RUN = 128


@dataclass(frozen=True)
class SignalVectors:
    """After the last of `answers` come the last `len(hops)` again, as the `hops` do.

    With a state they never repeat, so there are as many as the longest run of the bench takes.

    The last `added` hops move outputs that the others leave constant. The first `needed` answers
    move all that any does, and none moves the `idle_channels`.
    """

    hops: Ints
    answers: Ints
    added: int
    needed: int
    idle_channels: tuple[int, ...]


def usual_answers(form: StreamingNetwork) -> int:
    """Enough for a few frames of different kinds to pass."""
    wanted = max(4 * form.original.input.shape[0] // form.hop, _LEAST_ANSWERS)
    return min(wanted, _MOST_ANSWERS, max(_affordable_windows(form), 2))


def random_hops(form: StreamingNetwork, *, count: int, seed: int) -> Ints:
    """Random frames, laid end to end."""
    frames = -(-count * form.hop // form.original.input.shape[0])
    return as_hops(form, network_frames(form.original, count=frames, seed=seed))[:count]


def as_hops(form: StreamingNetwork, signal: Ints) -> Ints:
    """Zeros fill up the last."""
    return np.pad(signal.ravel(), (0, -signal.size % form.input_tensor.size)).reshape(
        -1, *form.input.shape
    )


def signal_vectors(
    form: StreamingNetwork, manifest: NetworkManifest, hops: Ints, *, seed: int, batches: int
) -> SignalVectors:
    """`hops`, and any frames that a search of so many `batches` finds to move idle outputs."""
    network, answers, found = form.original, _answers(form, hops), hops[:0]
    # The search works on frames, whose every position stands for an answer.
    frames = np.tile(answers, network.tensors[-1].positions)
    coverage = Coverage(network, frames, lanes=answers.shape[1:])
    if (form.window or 0) // form.hop <= _affordable_windows(form):
        moving = coverage.search(seed=seed, batches=batches)
        found = np.concatenate([found, *(as_hops(form, frame) for frame in moving)])
    needed = coverage.frames_needed
    if len(found):
        hops = np.concatenate([hops, found])
        answers, needed = _answers(form, hops), len(hops)
    if form.keeps_state:
        in_flight = manifest.latency // manifest.cycles_per_frame + manifest.warmup_frames
        answers = _answers(form, hops, least=_LONGEST_RUN + 2 * in_flight)
    return SignalVectors(hops, answers, len(found), needed, tuple(coverage.idle_channels))


def _affordable_windows(form: StreamingNetwork) -> int:
    return _MOST_VALUES // sum(tensor.size for tensor in form.original.tensors)


def _answers(form: StreamingNetwork, hops: Ints, *, least: int = 0) -> Ints:
    count = form.padded_answers + max(len(hops), least)
    signal = np.resize(hops, (form.samples_for(count), hops.shape[-1]))
    return form.answers(signal).reshape(count, -1)
