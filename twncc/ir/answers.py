"""What a network's outputs say, and how that scores on a data set."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from twncc.datasets.accuracy import classes_of, labels_within
from twncc.datasets.bundle import slices
from twncc.datasets.class_order import fits_as_numbered, has_own_numbers, model_order
from twncc.datasets.labels import numbered
from twncc.datasets.load import load_dataset
from twncc.datasets.masks import for_output
from twncc.datasets.recording import covered, end_to_end
from twncc.datasets.scores import Scores, class_scores, position_scores, regression_scores
from twncc.datasets.several import by_input
from twncc.datasets.spec import Data
from twncc.datasets.split import Dataset, DataSplit
from twncc.errors import TwnccError
from twncc.fixed import Ints
from twncc.ir.comparison import InputGrid
from twncc.ir.graph import Dataflow, Network
from twncc.ir.input_range import check_units, for_inputs, on_grid, stored_shape
from twncc.ir.layer import Layer
from twncc.ir.model import value_ranges
from twncc.ir.ops.growth import Growth
from twncc.ir.tensor import Tensor
from twncc.progress import log


def dataset_for(network: Network, data: Data) -> Dataset:
    """The test split of `data`, read as the network's own training data was."""
    inputs = network.inputs
    dataset = for_inputs(_load(network, data, stored_shape(inputs)), inputs, _grids(network))
    dataset = for_output(dataset, network.labelled_tensor.shape)
    if network.outputs[1:] and dataset.test.labels is not None:
        log.info(f"the labels are taken for the output {network.outputs[network.labelled].title!r}")
    parts = by_input(dataset.test, [input.shape for input in inputs])
    for input, part in () if dataset.spec.any_units else zip(inputs, parts, strict=True):
        check_units(input, network.comparison, part, shape=input.shape)
    return dataset


def recording_for(network: Network, data: Data) -> Dataset:
    """The test split of `data` as one signal, with a frame for each sample.

    Its recordings, or its frames of any length, follow each other in order.
    """
    channels = network.input.shape[-1]
    dataset = _load(network, data, (network.tensors[0].positions, channels), cut=False)
    dataset = on_grid(dataset, *_grids(network) or [None])
    (split,), held = by_input(dataset.test, [network.input.shape]), dataset.held_out
    *_, last = 1, *(size for size in split.x.shape[1:] if size > 1)
    is_flat = channels == 1 and split.runs is None and prod(split.x.shape[1:]) == last
    if last != channels and not is_flat:
        raise TwnccError(
            f"{split.source} has shape {list(split.x.shape)}, and the network takes a signal of "
            f"{channels:,} channel{'s' * (channels > 1)}; give a row for each sample, or frames "
            "with their channels last"
        )
    if split.runs is None:
        length = prod(split.x.shape[1:]) // channels
        split = end_to_end(split, channels=channels)
        split = split if length > 1 else replace(split, runs=np.zeros(len(split), np.int64))
        held = held if held is None else covered(held * length, length, rows=len(split))
    if not dataset.spec.any_units:
        check_units(network.input, network.comparison, split, shape=(channels,))
    return replace(dataset, test=split, held_out=held)


def _load(network: Network, data: Data, shape: tuple[int, ...], *, cut: bool = True) -> Dataset:
    first, last = network.input_tensors[0], network.labelled_tensor
    per_sample = last.positions == first.positions > 1 and not network.data.classes
    spec = replace(network.data, per_sample=per_sample)
    outputs = last.channels if per_sample else last.size
    outputs = network.scores.size if last.positions == 1 else outputs
    return load_dataset(data, shape=shape, outputs=outputs, spec=spec, cut=cut)


def _grids(network: Network) -> Sequence[InputGrid | None]:
    return network.comparison.input_grids if network.comparison else ()


def steady(flow: Dataflow) -> tuple[int, int]:
    """The output positions of a signal's frame that see no padding, as the ends of a slice."""

    def step(layer: Layer, inputs: Sequence[tuple[int, int]], tensors: Sequence[Tensor]) -> Any:
        start, stop = max(first for first, _ in inputs), min(end for _, end in inputs)
        for axis in layer.lower(*tensors).axes(tensors[0])[:1]:
            start = -(-(start + axis.before) // axis.stride)
            stop = (stop + axis.before - axis.extent) // axis.stride + 1
        if isinstance(layer, Growth):
            start, stop = start * layer.factor[0], stop * layer.factor[0]
        return start, stop

    return flow.output_values([(0, tensor.shape[0]) for tensor in flow.input_tensors], step)[0]


def without_start_up(split: DataSplit, flow: Dataflow) -> DataSplit:
    """A stream starts up only once, so the edges of a signal's frames are not scored."""
    ends = (*flow.input_tensors, flow.output_tensors[0])
    is_signal = split.per_position and all(len(tensor.shape) == 2 for tensor in ends)
    start, stop = steady(flow) if is_signal else (0, 0)
    return replace(split, scored=(start, stop)) if start < stop else split


def class_count(network: Network) -> int:
    """A single output chooses between two classes."""
    return max(network.scores.channels if network.ends_in_argmax else network.scores.size, 2)


def threshold(network: Network) -> int:
    """A single output above this is class 1: zero for a logit, a half if it is never negative."""
    if network.comparison and network.comparison.threshold is not None:
        return network.comparison.threshold
    frac = network.labelled_tensor.frac
    ranges = value_ranges(network)[network.output_sources[network.labelled]]
    return 1 << (frac - 1) if frac > 0 and ranges[0].low >= 0 else 0


def answers(network: Network, outputs: Ints) -> Ints:
    """The class of each frame, by its labelled output."""
    outputs = _labelled(network, outputs)
    if network.ends_in_argmax and outputs[0].size == 1:
        return outputs.reshape(-1)
    return classes_of(outputs, threshold=threshold(network) if outputs[0].size == 1 else 0)


def score(network: Network, bundle: Ints, split: DataSplit) -> Scores:
    """Score the outputs, a row for each frame of `split`. Labels that do not suit get a warning."""
    last, outputs = network.labelled_tensor, _labelled(network, bundle)
    if network.ends_in_argmax and last.positions > 1:
        return _position_scores(network, outputs, split)
    if split.targets is not None:
        has_classes = last.channels > 1 or (split.masks and split.targets.max() <= 1)
        if split.per_position and split.targets[0].size == last.positions and has_classes:
            rows = outputs.reshape(-1, last.channels)
            return _position_scores(network, classes_of(rows, threshold=threshold(network)), split)
        if split.targets[0].size == last.size:
            return regression_scores(
                np.ldexp(outputs, -last.frac), without_start_up(split, network)
            )
        log.warning(
            f"{split.source}: no score is given, because the labels are no class numbers, and "
            f"not a target for each of the {last.size:,} outputs either"
        )
    elif split.y is not None:
        count = class_count(network)
        if labels_within(split.y, outputs=count) is not None:
            return _class_scores(network, answers(network, bundle), split)
        log.warning(
            f"{split.source}: no accuracy is given, because the labels go up to {split.y.max()} "
            f"and the network's classes are numbered 0 to {count - 1}"
        )
    return Scores()


def _labelled(network: Network, outputs: Ints) -> Ints:
    """The part of each row that is the labelled output's."""
    places = slices([tensor.size for tensor in network.output_tensors])
    return outputs[:, places[network.labelled]] if places[1:] else outputs


def _position_scores(network: Network, given: Ints, split: DataSplit) -> Scores:
    """For a class at each position. The data has their numbers as its targets."""
    labels, count = split.targets, max(network.scores.channels, 2)
    if labels is None or labels.size != given.size or not np.isin(labels, range(count)).all():
        if labels is not None or split.y is not None:
            log.warning(
                f"{split.source}: no accuracy is given, because the labels are not a class number "
                "for each position"
            )
        return Scores()
    numbers = np.asarray(labels, np.int64).ravel()
    return position_scores(given.ravel(), numbers, count=count, names=network.data.classes)


def _class_scores(network: Network, given: Ints, split: DataSplit) -> Scores:
    """A network with no names for its classes must show their order by its answers."""
    assert split.y is not None
    labels, names, count = split.y, split.classes, class_count(network)
    if not network.data.classes and has_own_numbers(split):
        own = split.classes or tuple(map(str, range(labels.max() + 1)))
        order = model_order(given, split, outputs=count)
        if order and order[: len(own)] != own:
            log.info(f"by the network's answers, its outputs are {numbered(enumerate(order))}")
            labels, names = np.array([order.index(name) for name in own])[labels], order
        elif not order and names and not fits_as_numbered(given, split):
            log.warning(
                f"{split.source}: no accuracy is given, because the network's answers do not show "
                "which of its outputs is which class; list the classes under [data] in network.toml"
            )
            return Scores()
    return class_scores(given, labels, count=count, names=names)
