"""Whether data suits a model: the units of its frames, and the order of its classes."""

from dataclasses import replace

import numpy as np

from twncc.datasets.class_order import clearly_more, has_own_numbers, likeliest_labels, model_order
from twncc.datasets.labels import numbered
from twncc.datasets.split import DataSplit
from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.importers.host import RawModel
from twncc.importers.input_range import own_range, recorded_moments, takes_pixels
from twncc.importers.judge import Judge, class_labels
from twncc.importers.samples import shuffle
from twncc.ir.graph import Input
from twncc.passes.host import byte_levels, leading
from twncc.progress import log

_TRIAL_FRAMES = 300
_FRAMES_A_CLASS = 100
_FAR = 16
_LEAST_PIXELS = 64
_FRAMES_TO_JUDGE = 20
_ABOVE_CHANCE = 0.2
# Even their mean is near 29% of uniform targets, so a model that is near fewer is lost.
_NEAR_TARGET = 0.25
_SAY_HOW = "say with --mean and --scale how its frames were prepared for training"


def check_units(model: RawModel, data: DataSplit, frames: Reals, *, scale_named: bool) -> None:
    """Refuse frames in other units than the model's. `frames` is a sample of `data`."""
    trial = _trial(data, _TRIAL_FRAMES)
    right, parts = _right(model, trial), model.graph.split_inputs(frames)
    sources = [data.source + f", x{n}" * (len(parts) > 1) for n in range(len(parts))]
    confirmed = False
    for input, (x, source) in enumerate(zip(parts, sources, strict=True)):
        if (scale := _other_scale(model.given[input], x)) is None:
            continue
        if right is not None and _labels_confirm(model, input, scale, trial, right, source=source):
            confirmed = True
        elif scale < 1 and not scale_named:
            _check_unscaled(model, input, x, source=source)
    if confirmed or (right is not None and _beats_chance(right, trial)):
        return
    for input, (x, source) in enumerate(zip(parts, sources, strict=True)):
        if takes_pixels(model, input) and 0 < np.abs(x).max() < _FAR and not byte_levels(x):
            raise TwnccError(
                f"{source} has values of up to {x.max():.4g}, and they would be scaled as "
                "pixels from 0 to 255; give the pixels as they were before any scaling"
            )
    judged = right is not None and len(trial) >= _FRAMES_TO_JUDGE
    if judged and not scale_named and (data.y is None or _has_classes(model, data)):
        name = model.source.outline.outputs[model.labelled].name
        others = f". Labels are for the output {name!r}, so leave them out if they are another's"
        raise TwnccError(
            f"{data.source}: the model does little better on its labels than chance; {_SAY_HOW}, "
            f"or pass --scale 1 if they were not{others * bool(model.graph.outputs)}"
        )


def _labels_confirm(
    model: RawModel, input: int, scale: float, trial: DataSplit, right: np.ndarray, *, source: str
) -> bool:
    """Whether that input's own scale is clearly better than `scale`. Refuses one that is worse."""
    given = list(model.given)
    given[input] = replace(given[input], scale=scale)
    other = _right(replace(model, given=tuple(given)), trial)
    assert other is not None
    gained, lost = np.sum(other & ~right), np.sum(right & ~other)
    if clearly_more(gained, lost) and other.mean() > 0.6:
        raise TwnccError(
            f"{source}: the model gets {right.mean():.0%} of {len(trial):,} frames right "
            f"as they are given, and {other.mean():.0%} with --scale "
            f"{'1' if scale == 1 else '1/255'}; {_SAY_HOW}"
        )
    return bool(clearly_more(lost, gained))


def _other_scale(given: Input, frames: Reals) -> float | None:
    """The scale that brings `frames` to 0..1, if they could be pixels and the given one is far."""
    peak = frames.max()
    if frames.min() < 0 or not (_FAR < peak <= 255 or 1 / _FAR < peak <= 1):
        return None
    scale = 1 / 255 if peak > 1 else 1.0
    return None if 1 / _FAR < np.max(given.scale) / scale < _FAR else scale


def _check_unscaled(model: RawModel, input: int, frames: Reals, *, source: str) -> None:
    """Values of up to 255, where labels do not show that the model wants them so."""
    peak = frames.max()
    advice = "pass --scale 1/255 if it was trained on 0 to 1, or --scale 1 if on these values"
    if span := own_range(model.graph, input):
        if peak - span[1] > 8 * (span[1] - span[0]):
            raise TwnccError(
                f"{source} has values of up to {peak:.4g}, and the model tells apart only "
                f"{span[0]:.4g} to {span[1]:.4g}; {advice}"
            )
        return
    moments = recorded_moments(model, input)
    expects_them = moments is not None and peak < _FAR * np.max(np.abs(moments[0]) + moments[1])
    gain = np.max(np.abs(leading(model.graph, input).a))
    scales_them = gain < 1 / _FAR or takes_pixels(model, input)
    pixels = byte_levels(frames) and (frames.ndim > 3 or frames[0].size >= _LEAST_PIXELS)
    if pixels and not (expects_them or scales_them):
        raise TwnccError(f"{source} holds bytes, and nothing shows the model's scale; {advice}")


def _right(model: RawModel, data: DataSplit) -> np.ndarray | None:
    """Which frames the source gets right, or None if the labels of `data` cannot say."""
    if data.labels is None:
        return None
    judge = _judge(model, data)
    if judge.labels is not None:
        return np.asarray(judge.answers == likeliest_labels(judge.answers, data))
    if judge.targets is None:
        return None
    misses = np.abs(judge.expected.reshape(judge.targets.shape) - judge.targets)
    return np.asarray((misses < judge.targets.std(axis=0) / 2).mean(axis=1) > 0.5)


def _beats_chance(right: np.ndarray, data: DataSplit) -> bool:
    """Classes count equally, since a model that is lost may give every frame the commonest."""
    if data.y is None:
        return bool(right.mean() > _NEAR_TARGET)
    recalls = [right[data.y == label].mean() for label in np.unique(data.y)]
    chance = 1 / max(len(recalls), 2)
    return bool(np.mean(recalls) > chance + _ABOVE_CHANCE * (1 - chance))


def _has_classes(model: RawModel, data: DataSplit) -> bool:
    outputs = max(model.scores.size, 2)
    return model.softmax or len(data.classes) == outputs or has_model_labels(model, data)


def class_names(model: RawModel, data: DataSplit) -> tuple[str, ...]:
    """The classes of `data` in the order of the model's outputs; none if they are not its own."""
    output = model.scores
    if not has_own_numbers(data) or class_labels(data, output.shape, softmax=model.softmax) is None:
        return ()
    count = max(output.size, 2)
    if not model.softmax and 2 * len(data.classes) < count and not has_model_labels(model, data):
        return ()
    trial = data.take(_of_each_class(data, _FRAMES_A_CLASS))
    answers = _judge(model, trial).answers
    if names := model_order(answers, trial, outputs=count):
        log.info(f"by the model's answers, its outputs are {numbered(enumerate(names))}")
    elif data.classes and (model.softmax or len(data.classes) == count):
        raise TwnccError(
            f"{data.source}: the model's answers do not show which of its outputs is which class; "
            f"name them in its order with --classes, as in --classes {','.join(data.classes[:12])}"
        )
    return names or ()


def has_model_labels(model: RawModel, data: DataSplit) -> bool:
    """Whether the labels of `data` are the numbers of the model's outputs as they stand."""
    if data.y is None or data.classes:
        return False
    # Far more outputs than classes are an embedding or a picture.
    return model.softmax or 2 * (int(data.y.max()) + 1) >= model.scores.size


def check_class_names(model: RawModel, data: DataSplit) -> None:
    """Refuse the user's order of classes if the model's answers clearly show another."""
    if class_labels(data, model.scores.shape, softmax=model.softmax) is None:
        return
    trial = _trial(data, _TRIAL_FRAMES)
    names = model_order(_judge(model, trial).answers, trial, outputs=len(data.classes))
    if names and names != data.classes:
        raise TwnccError(
            f"--classes is {','.join(data.classes)}, and by its answers on {data.source} the "
            f"model's order is {','.join(names)}"
        )


def _judge(model: RawModel, data: DataSplit) -> Judge:
    outputs = model.graph.split_outputs(model.source_outputs(data))[model.labelled]
    threshold = model.source.threshold
    return Judge.on(data, outputs, softmax=model.softmax, random=False, threshold=threshold)


def _trial(data: DataSplit, count: int) -> DataSplit:
    return data.take(shuffle(data)[:count])


def _of_each_class(data: DataSplit, count: int) -> Ints:
    assert data.y is not None
    order = shuffle(data)
    return np.concatenate([order[data.y[order] == label][:count] for label in np.unique(data.y)])
