"""Training a ternary network and saving it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from twncc import limits
from twncc.api.budget import BudgetOptions, for_stream
from twncc.datasets.load import DEFAULT, load_dataset
from twncc.datasets.scores import Scores
from twncc.datasets.spec import Data, DataOptions, DataSpec, with_options
from twncc.datasets.split import Dataset, DataSplit
from twncc.fixed import Format
from twncc.io.files import PathLike
from twncc.ir.graph import Network
from twncc.ir.ops import Affine, Recurrent, Weighted
from twncc.ir.save import refuse_overwrite, refuse_stray_files, save_network
from twncc.passes.raw_input import check_raw_range, parse_format, with_raw_input
from twncc.progress import Progress, each_note_once, log, silent
from twncc.train.architecture import (
    ArchSource,
    declared_shape,
    gives_positions,
    read_architecture,
    takes_images,
)
from twncc.train.batches import sample
from twncc.train.budget import Usage
from twncc.train.job import Trained, integer_scores, train


@dataclass(frozen=True)
class TrainedLayer:
    """A weighted layer: `sparsity` is its share of zeros, `format` that of its activation."""

    name: str
    inputs: int
    outputs: int
    nu: float | None
    sparsity: float
    format: Format


@dataclass(frozen=True, eq=False)
class TrainResult:
    """The network and the path of its network.toml, with its scores on `frames` held-out frames.

    `accuracy` is that of the integer model and `float_accuracy` that of the Keras model; both are
    None if those frames have no labels. `synthetic` says that twncc generated the data.
    `scores` has the integer model's results per class, or its RMSE for a regression. `usage` is
    the design's estimated share of a budget, and `stream` and `sample_rate` are the options of
    `generate` at which it was priced.
    """

    network: Network
    path: Path
    layers: tuple[TrainedLayer, ...]
    accuracy: float | None
    float_accuracy: float | None
    frames: int
    synthetic: bool
    scores: Scores = field(default_factory=Scores)
    float_rmse: float | None = None
    usage: Usage | None = None
    stream: bool = False
    sample_rate: float | None = None


def train_network(
    output: PathLike = ".",
    *,
    data: Data = DEFAULT,
    arch: ArchSource | None = None,
    nu: float | None = None,
    act_bits: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    force: bool = False,
    raw_input: str | None = None,
    device: PathLike | None = None,
    clock: float | None = None,
    fps: float | None = None,
    sample_rate: float | None = None,
    max_luts: int | None = None,
    max_adders: int | None = None,
    progress: Progress = silent,
    **reading: Unpack[DataOptions],
) -> TrainResult:
    """Train a ternary classifier or regression, and write it into the folder `output`.

    `data` is a data set's name or path, an `(x, y)` pair, or a DataFrame with `label`. `arch` is a
    preset's name, an architecture file or a mapping like one. `nu`, `act_bits` and `epochs`
    replace its top-level values. With `raw_input`, a format such as "s16", the network scales its
    own input.

    `device`, `max_luts` or `max_adders` is a budget, for a design at `clock` MHz and `fps` frames a
    second. Training then keeps the weights, channels and bits that are worth most for their cost.
    `CheckFailed` is raised before training if nothing can. It is also raised, and nothing is
    written, if no formats bring the integer network's score near the float model's.

    With a `hop`, or a target for each sample, the network is one for an endless signal. A budget
    is then for the design with `stream`, at `sample_rate` in place of `fps`.

    The same arguments give the same files on one machine, and an interrupted run resumes from its
    last epoch. An existing network is refused before training starts, unless `force` is set.
    """
    refuse_overwrite(output, force=force)
    limits.check_seed(seed)
    raw = None if raw_input is None else parse_format(raw_input)
    budget = BudgetOptions(device, clock, fps, sample_rate, max_luts, max_adders).read(raw)
    training, dataset = training_data(with_options(data, reading), arch=arch)
    test, budget = dataset.test, for_stream(budget, dataset.spec, signal=training.per_sample)
    architecture = read_architecture(
        arch,
        training,
        test,
        nu=nu,
        act_bits=act_bits,
        epochs=epochs,
        input_bits=raw.bits if raw else 8,
        budgeted=budget is not None,
        hop=dataset.spec.hop,
    )
    if raw is not None:
        check_raw_range(raw, sample(training, shape=architecture.shape), source=training.source)
    if not force:
        refuse_stray_files(output, architecture.names)
    with each_note_once():
        trained = train(
            architecture,
            training,
            held_out=test,
            seed=seed,
            budget=budget,
            raw=raw,
            progress=progress,
        )
    network = replace(trained.network, data=dataset.spec)
    if raw is not None:
        network = with_raw_input(network, raw)
    scores = integer_scores(network, test)
    layers = _summarise(trained)
    return TrainResult(
        network,
        save_network(network, output, force=force),
        layers,
        scores.accuracy,
        trained.float_accuracy,
        len(test),
        dataset.synthetic,
        scores,
        trained.float_rmse,
        trained.usage,
        bool(budget and budget.goal.stream),
        budget.goal.sample_rate if budget else None,
    )


def training_data(data: Data, *, arch: ArchSource | None) -> tuple[DataSplit, Dataset]:
    """The training split, and the whole set."""
    spec = DataSpec(per_sample=gives_positions(arch))
    shape, images = declared_shape(arch), takes_images(arch)
    dataset = load_dataset(data, training=True, shape=shape, spec=spec, images=images)
    assert dataset.train is not None
    if dataset.train.y is not None:
        _warn_of_unseen_classes(dataset.train, dataset.test)
    return dataset.train, dataset.without_repeats()


def _warn_of_unseen_classes(training: DataSplit, test: DataSplit) -> None:
    """Labels that count from 1, or differ between the splits, train with no error."""
    assert training.y is not None
    largest = max(int(y.max()) for y in (training.y, test.y) if y is not None)
    unseen = np.setdiff1d(np.arange(largest + 1), training.y)
    if unseen.size:
        listed = ", ".join(
            training.classes[n] if training.classes else str(n) for n in unseen[:8]
        ) + ", ..." * (unseen.size > 8)
        log.warning(
            f"{training.source}: the labels stand for classes 0 to {largest:,}, "
            f"and no training frame is of class {listed}"
        )


def _summarise(trained: Trained) -> tuple[TrainedLayer, ...]:
    network, architecture = trained.network, trained.architecture
    weights = {layer.name: layer.weights for layer in network.layers if isinstance(layer, Weighted)}
    formats = {
        layer.name: layer.format
        for layer in network.layers
        if isinstance(layer, Affine | Recurrent)
    }
    return tuple(
        TrainedLayer(
            name,
            len(weights[name]),
            weights[name].shape[1],
            architecture.given_nu(block) if trained.usage else block.nu,
            float(np.mean(weights[name] == 0)),
            formats.get(name, formats[block.affine_name]),
        )
        for block in architecture.blocks
        if block.affine_name
        for name in dict.fromkeys((block.layer.name, block.name))
    )
