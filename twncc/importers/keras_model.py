"""Reading a live Keras model, and running it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.importers.builder import GraphBuilder
from twncc.importers.keras_config import Refused
from twncc.importers.keras_graph import (
    Call,
    CallResult,
    Ending,
    final_argmaxes,
    input_names,
    model_calls,
    model_inputs,
)
from twncc.importers.keras_layers import check_kind, convert
from twncc.importers.open_shape import FrameSize
from twncc.importers.refusals import Refusals
from twncc.importers.source import End, Outline, SourceModel
from twncc.importers.values import SourceValue
from twncc.train.backend import full_precision


def read_keras(
    model: Any,
    size: FrameSize,
    *,
    name: str | None = None,
    saved: bool = False,
    caveat: str | None = None,
) -> SourceModel:
    if not isinstance(model, keras.Model):
        raise TwnccError(
            f"the model must be a path, or a Keras or PyTorch model, not {type(model).__name__}"
        )
    calls, endings = model_calls(model)
    data_format = _saved_format(calls) if saved else keras.config.image_data_format()
    with _image_data_format(data_format):
        outline = _outline(
            model, calls, endings, size, Refusals(), name=name or model.name, saved=saved
        )

    def run(inputs: Sequence[Array]) -> list[Array]:
        with _running(data_format):
            outputs = keras.tree.flatten(model(_packed(model, inputs), training=False))
        traced = trace(inputs) if any(output.argmax for output in outline.outputs) else {}
        return [
            _array(y) if ending.argmax is None else traced[ending.result.number]
            for ending, y in zip(endings, outputs, strict=True)
        ]

    def trace(inputs: Sequence[Array]) -> dict[int, Array]:
        results = list(map(keras.ops.convert_to_tensor, inputs))
        with _running(data_format):
            for call in calls[len(inputs) :]:
                arguments, options = call.given(results)
                if isinstance(call.operation, keras.Layer):
                    options = options | {"training": False}
                results.append(call.operation(*arguments, **options))
        return dict(enumerate(map(_array, results)))

    dtypes = [np.dtype(input.dtype) for input in model_inputs(model)]
    return SourceModel(outline, run, trace, "Keras", dtypes, caveat)


def refuse(model: Any, size: FrameSize, refusals: Refusals) -> None:
    """Raise `refusals`, with all else that is wrong with `model`, whose weights do not count."""
    calls, endings = model_calls(model)
    with _image_data_format(_saved_format(calls)):
        _outline(model, calls, endings, size, refusals, name="refused", saved=True)


def _array(tensor: Any) -> Array:
    return np.asarray(keras.ops.convert_to_numpy(tensor))


def _packed(model: Any, inputs: Sequence[Array]) -> Any:
    """A functional model may want its inputs in a list or a dictionary."""
    if isinstance(model, keras.Sequential):
        return inputs[0]
    return keras.tree.pack_sequence_as(model.input, list(inputs))


def _outline(
    model: Any,
    calls: list[Call],
    endings: list[Ending],
    size: FrameSize,
    refusals: Refusals,
    *,
    name: str,
    saved: bool,
) -> Outline:
    inputs = model_inputs(model)
    refusals.note_ends(len(inputs), len(endings))
    shapes = [tuple(input.shape[1:]) for input in inputs]
    with refusals.noting():
        shapes = size.fixed(shapes, channels_first=_has_channels_first(calls))
    along = zip(input_names(model), shapes, strict=True)
    builder = GraphBuilder(name, [(title, [n or 1 for n in shape]) for title, shape in along])
    given = zip(shapes, builder.integers([np.dtype(x.dtype) for x in inputs]), strict=True)
    # A tensor is None if its shape is unknown.
    values, final = [None if None in shape else x for shape, x in given], final_argmaxes(calls)
    for number, call in list(enumerate(calls))[len(inputs) :]:
        layer, y = call.operation, None
        taken = keras.tree.flatten((call.arguments, call.options))
        known = all(values[x.number] for x in taken if isinstance(x, CallResult))
        if not isinstance(layer, Refused) and number not in final:
            with refusals.noting(str(call)):
                if saved:
                    _check_scales(call)
                if not known:
                    check_kind(layer)
                else:
                    y = convert(layer, *call.given(values), builder)
                    kind = type(layer).__name__ + "+softmax" * (y.softmax is not None)
                    builder.mark(layer.name, kind, number, y)
        sizes = [n for n in call.shape if n]
        if y is None and known and len(sizes) == len(call.shape) and getattr(layer, "sized", True):
            # The later layers are still read, so that one message lists all that is wrong.
            y = SourceValue.of("", sizes or [1], settled=False)
        values.append(replace(y, softmax=None) if y and refusals else y)
    refusals.check()
    ends = []
    for ending in endings:
        last = values[ending.result.number]
        assert last is not None
        ends.append(End(ending.name, last, ending.argmax))
    return builder.finish(ends)


def _scale_count(call: Call) -> int:
    """How many scales a `Rescaling` has in a list. 0 for any other call."""
    listed = type(call.operation) is keras.layers.Rescaling and np.ndim(call.operation.scale) == 1
    return len(call.operation.scale) if listed else 0


def _has_channels_first(calls: Sequence[Call]) -> bool:
    formats = {getattr(call.operation, "data_format", None) for call in calls} - {None}
    return formats == {"channels_first"}


def _saved_format(calls: Sequence[Call]) -> str:
    """Which axis `Rescaling` takes a list along is a global setting, which no file records."""
    for call in filter(_scale_count, calls):
        fits = len(call.shape) == 3 and _scale_count(call) == call.shape[0]
        return "channels_first" if fits and _has_channels_first(calls) else "channels_last"
    return str(keras.config.image_data_format())


def _check_scales(call: Call) -> None:
    first = keras.config.image_data_format() == "channels_first"
    if first and 1 < _scale_count(call) == call.shape[-1]:
        raise TwnccError(
            "its scales fit both the channels and the columns, and the file does not say which; "
            "give them the shape (channels, 1, 1), or import the live model from Python"
        )


@contextmanager
def _running(data_format: str) -> Iterator[None]:
    try:
        with _image_data_format(data_format), full_precision():
            yield
    except Exception as error:  # The back ends' errors share no other base.
        raise TwnccError(f"Keras cannot run the model: {' '.join(str(error).split())}") from None


@contextmanager
def _image_data_format(name: str) -> Iterator[None]:
    before = keras.config.image_data_format()
    keras.config.set_image_data_format(name)
    try:
        yield
    finally:
        keras.config.set_image_data_format(before)
