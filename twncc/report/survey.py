"""Choosing the frames on which a report measures values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from twncc.datasets.bundle import bundled
from twncc.datasets.load import NAMES
from twncc.datasets.scores import Scores
from twncc.datasets.spec import IN_MEMORY, Data
from twncc.datasets.split import frames_for
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.ir.answers import dataset_for, score
from twncc.ir.check import within
from twncc.ir.graph import Network
from twncc.ir.model import batch_size
from twncc.progress import Progress, log
from twncc.report.values import Values, measure, unclipped_input

_MOST_VALUES = 400_000_000  # Over all layers and frames; a few seconds' work.
_RANDOM_FRAMES = 32


@dataclass(frozen=True)
class Survey:
    """`values` on `frames` of the `available` test frames of `data`, or on noise without it."""

    values: list[Values]
    frames: int
    data: str | None = None
    available: int = 0
    synthetic: bool = False
    scores: Scores = field(default_factory=Scores)
    seen: bool = False
    """Whether the frames include those that the network was trained on."""


def survey(network: Network, data: Data, *, progress: Progress) -> Survey:
    shape = network.input_shape
    dataset = dataset_for(network, data)
    split = dataset.test
    count = _affordable(network, len(split))
    # A set may be sorted by class, or take classes in turn, so no pattern gives a fair sample.
    chosen = np.sort(np.random.RandomState(0).permutation(len(split))[:count])

    def read(part: slice) -> Ints:
        frames = frames_for(split, shape, chosen[part])
        with within(split.source):
            return bundled(list(map(unclipped_input, network.inputs, network.split_inputs(frames))))

    batches = _batches(network, read, count=count, progress=progress)
    values, outputs = measure(network, batches, keep=split.labels is not None)
    scored = dataset.scored_on(chosen)
    scores = score(network, outputs, scored.test)
    return Survey(values, count, str(data), len(split), dataset.synthetic, scores, scored.seen)


def survey_as_simulated(
    network: Network, data: str | None, *, design: Path, progress: Progress
) -> Survey:
    """Measure on the `data` that sim used, if there was any and it can be found, or on noise."""
    if data is not None and data != IN_MEMORY:
        # A relative path is from wherever sim ran, which is usually the design's parent.
        beside = design.resolve().parent / data
        here = data in NAMES or Path(data).exists()
        source = beside if not here and beside.exists() else data
        try:
            return replace(survey(network, source, progress=progress), data=data)
        except TwnccError as error:
            log.warning(f"the data that sim used cannot be read: {error}")
    log.info("value ranges are measured on random frames; pass --data to use real ones")
    count = _affordable(network, _RANDOM_FRAMES)
    random, parts = np.random.RandomState(0), []
    for input in network.inputs:
        lows, highs = input.format.bounds
        parts.append(random.randint(lows, highs + 1, (count, *input.shape), np.int64))
    noise = bundled(parts)
    values, _ = measure(
        network, _batches(network, noise.__getitem__, count=count, progress=progress), keep=False
    )
    return Survey(values, count)


def _affordable(network: Network, frames: int) -> int:
    return min(frames, max(_MOST_VALUES // sum(tensor.size for tensor in network.tensors), 1))


def _batches(
    network: Network, read: Callable[[slice], Ints], *, count: int, progress: Progress
) -> Iterator[Ints]:
    step = batch_size(network)
    for start in range(0, count, step):
        yield read(slice(start, start + step))
        progress("Measuring values", min(start + step, count), count)
