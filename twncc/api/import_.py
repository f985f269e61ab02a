"""Turning a user's trained model into a network."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from twncc.api.budget import BudgetOptions, for_stream
from twncc.datasets.load import frame_shapes, load_dataset
from twncc.datasets.masks import for_output
from twncc.datasets.spec import Data, DataOptions, DataSpec, with_options
from twncc.datasets.split import Dataset
from twncc.errors import CheckFailed, TwnccError
from twncc.importers.compare import HeldOut, loss_in_words
from twncc.importers.frames import LayoutChoice
from twncc.importers.host import RawModel
from twncc.importers.open_shape import FrameSize
from twncc.importers.options import FrameOptions, PrecisionOptions
from twncc.importers.precision import Search
from twncc.importers.read import read_file, read_live
from twncc.importers.samples import Samples
from twncc.importers.suitability import (
    check_class_names,
    check_units,
    class_names,
    has_model_labels,
)
from twncc.importers.verify import verify
from twncc.io.files import PathLike
from twncc.ir.check import within
from twncc.ir.comparison import Comparison
from twncc.ir.data_table import check_data
from twncc.ir.graph import Network
from twncc.ir.input_range import for_inputs, stored_shape
from twncc.ir.save import refuse_overwrite, refuse_stray_files, save_network
from twncc.passes.convert import check_finite
from twncc.passes.raw_input import check_raw_range, parse_format, with_raw_input
from twncc.progress import Progress, log, silent
from twncc.train.batches import sample


@dataclass(frozen=True, eq=False, kw_only=True)
class ImportResult(Comparison):
    """The network, the path of its network.toml, and its `Comparison` with the source model."""

    network: Network
    path: Path


def import_model(
    model: Any,
    output: PathLike = ".",
    *,
    data: Data = None,
    mean: float | Sequence[float] = 0.0,
    scale: float | Sequence[float] | None = None,
    channel_order: Literal["rgb", "bgr"] = "rgb",
    layout: LayoutChoice | None = None,
    input_range: tuple[float, float] | None = None,
    input_shape: Sequence[int] | Sequence[Sequence[int]] | None = None,
    classes: Sequence[str] = (),
    nu: float | None = None,
    weight_bits: int | None = None,
    keep_float: Collection[str] = (),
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
) -> ImportResult:
    """Turn a model into a network that keeps its answers, and write it into the folder `output`.

    `model` is a Keras model or a PyTorch module, which is left as it is, or the path of a .keras,
    .h5, .onnx, .tflite or simd_neuralnet .npz file. The model takes `(x - mean) * scale` of a raw
    frame `x`, whose channels are first reversed if `channel_order` is "bgr"; the network takes `x`
    itself. With `raw_input`, a format such as "s16", it also scales `x` itself, with no host.
    `input_range` gives the raw values where there is no `data`, and `classes` names the model's
    outputs. Sizes that the model leaves open are those of `input_shape`, whose channels are last,
    or else of `data`.

    For several inputs, `data` has the arrays `x0`, `x1` and so on, `input_shape` may list a shape
    for each, and `mean` and `scale` a number for each. Labels are for the first output that ends
    in a softmax or an argmax, or else for output 0.

    Frames have the model's own shape or, for a channels-first model, their channels last. Where
    both are the same shape, `layout` says which: "model" or "channels-last".

    Weights that are ternary or on a grid are kept. Float ones, and activations unless `act_bits`
    is given, get the fewest bits that keep the model's answers on the training split of `data`.
    The layers in `keep_float` get at least 8, as all do without data. With `epochs`, ternary
    weights that are fine-tuned for so many passes are tried first.

    `weight_bits` rounds float weights to that many bits, whatever it costs. `nu` ternarises them
    with the threshold `nu * mean|w|` of each filter, and fine-tunes them for `epochs` (10).
    `device`, `max_luts` or `max_adders` is a budget, as for `train_network`: the model is then
    thinned and fine-tuned on `data` until it fits, whatever that costs.

    `CheckFailed` is raised, and nothing is written, if twncc's reading of the model differs from
    its own framework's, or if the network loses the answers with none of those named. An
    existing network is refused before the work starts, unless `force` is set.
    """
    refuse_overwrite(output, force=force)
    data, raw = with_options(data, reading), None if raw_input is None else parse_format(raw_input)
    framing = FrameOptions(mean, scale, channel_order, input_range, layout)
    budget = BudgetOptions(device, clock, fps, sample_rate, max_luts, max_adders).read(raw)
    budget = for_stream(budget, DataSpec(hop=reading.get("hop")))
    precision = PrecisionOptions(nu, weight_bits, keep_float, act_bits, epochs, seed, budget)
    if budget and data is None:
        raise TwnccError("a budget is met by fine-tuning, so it needs --data")
    if data is not None and input_range is not None:
        raise TwnccError("the data sets the input range; give --input-range only without it")
    named = isinstance(model, str | os.PathLike)
    data = data and replace(data, kept={})
    size = FrameSize(_shapes(input_shape), data and partial(frame_shapes, data))
    source = read_file(Path(model), size, progress=progress) if named else read_live(model, size)
    raw_model = RawModel.of(source, framing)
    check_finite(raw_model.graph)
    if raw is not None and len(raw_model.given) > 1:
        raise TwnccError(f"--raw-input is for a model with one input, not {len(raw_model.given)}")
    samples, spec = _samples(raw_model, data, framing, _class_spec(classes, raw_model))
    if raw is not None and samples.train is not None:
        check_raw_range(raw, samples.calibration, source=samples.train.source)

    search = Search(raw_model, samples, precision, progress)
    if search.may_tune and raw_model.graph.has_several_ports:
        raise TwnccError(
            f"{'a budget' if budget else '--nu or --epochs'} fine-tunes the model, which needs one "
            "input and one output; use --weight-bits, or --nu with --epochs 0, and fit the design "
            "with `gen --device`"
        )
    if search.may_tune and not force:
        refuse_stray_files(output, (layer.name for layer in raw_model.graph.layers))
    held_out = HeldOut(raw_model, samples, progress)
    tried = []
    for candidate in search.candidates():
        # Only fine-tuning counts as training.
        kept = spec if candidate.fine_tuned else replace(spec, fingerprint=None)
        network = replace(candidate.fused.network, data=kept)
        network = network if raw is None else with_raw_input(network, raw)
        tried.append((network, comparison := held_out.compare(network, candidate)))
        if comparison.keeps_answers and not comparison.drifts:
            break
    else:
        # If no width suits a stream, the narrowest that suits frames is the best.
        network, comparison = next((pair for pair in tried if pair[1].keeps_answers), tried[-1])
        if not comparison.keeps_answers:
            _report_loss(comparison, precision, raw_input=raw_input)
    if comparison.drifts:
        log.warning(f"--stream will be refused: {comparison.drift_in_words}")
    if source.exact and precision.weight_bits is None and raw is None:
        _check_exact(comparison)
    network = raw_model.with_argmax(network.compared(comparison))
    path = save_network(network, output, force=force)
    return ImportResult(**vars(comparison), network=network, path=path)


def _shapes(given: Any) -> tuple[tuple[int, ...], ...]:
    """`input_shape`, as a shape for each input that it names."""
    shapes = () if given is None else given if any(map(np.ndim, given)) else [given]
    return tuple(tuple(map(int, np.ravel(shape))) for shape in shapes)


def _check_exact(comparison: Comparison) -> None:
    for layer in (layer for layer in comparison.layers if layer.largest_difference):
        raise CheckFailed(
            f"the network's integers first depart from {comparison.checked_by}'s at layer "
            f"{layer.name!r}, by up to {layer.largest_difference:g}. Nothing was written"
        )


def _class_spec(classes: Sequence[str], model: RawModel) -> DataSpec:
    names = classes.split(",") if isinstance(classes, str) else classes
    spec, outputs = DataSpec(tuple(str(name).strip() for name in names)), model.scores
    if spec.classes and (len(spec.classes) != max(outputs.size, 2) or "" in spec.classes):
        raise TwnccError(
            f"--classes is {','.join(spec.classes)!r}, and the model has {outputs.size:,} outputs; "
            "give a name for each, or two for a single one"
        )
    with within("--classes"):
        check_data(spec, outputs=outputs.size)
    return spec


def _samples(
    model: RawModel, data: Data, framing: FrameOptions, spec: DataSpec
) -> tuple[Samples, DataSpec]:
    """The frames to work with, once they and our reading of the model are checked.

    The spec is what the network keeps of the data.
    """
    if data is None:
        samples = Samples.stand_ins(model, framing.input_range)
        verify(model.source, model.converted(samples.calibration))
        return samples, spec
    graph, output = model.graph, model.scores

    def load(spec: DataSpec) -> Dataset:
        shape, size = stored_shape(model.given), output.size
        dataset = load_dataset(
            data, training=True, labelled=False, shape=shape, outputs=size, spec=spec
        )
        # With no new frame at all, the network can still be compared with its model.
        if dataset.held_out is not None and dataset.held_out.size:
            dataset = dataset.without_repeats()
        return for_output(for_inputs(dataset, model.given, model.input_grids), output.shape)

    dataset = load(spec)
    train = dataset.train
    assert train is not None
    frames = sample(train, shape=graph.input_shape)
    verify(model.source, model.converted(frames))
    check_units(model, train, frames, scale_named=framing.scale is not None)
    if names := spec.classes:
        check_class_names(model, train)
    elif (names := class_names(model, train)) not in ((), train.classes):
        dataset = load(DataSpec(names))
    elif not (names or has_model_labels(model, train)):
        dataset = replace(dataset, train=replace(train, y=None), test=replace(dataset.test, y=None))
    regression = train.targets is not None and train.targets[0].size == output.size
    regression &= not train.masks
    return Samples.of(dataset, graph), replace(dataset.spec, classes=names, regression=regression)


def _report_loss(
    comparison: Comparison, precision: PrecisionOptions, *, raw_input: str | None
) -> None:
    """Fail, unless the user named the weights that cost the answers."""
    loss = loss_in_words(comparison)
    if precision.names_weights:
        named = "--nu" if precision.weight_bits is None else "--weight-bits"
        log.warning(
            f"{'the budget' if precision.budget else named} costs the model's answers: {loss}"
        )
        return
    if precision.act_bits is not None:
        advice = "raise --act-bits, or leave it out"
    elif raw_input is not None:
        advice = "check --raw-input"
    elif comparison.random_frames:
        advice = "pass --data, so that the formats can suit real frames"
    else:
        advice = "check that the training frames are like the held-out ones"
    raise CheckFailed(
        f"the network loses the model's answers: {loss}. Nothing was written; {advice}, "
        "or name --weight-bits to take the network as it is"
    )
