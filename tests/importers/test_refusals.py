"""One refusal names every cause."""

import keras
import numpy as np
import onnx
import pytest
from keras import layers

import twncc
from tests.importers.models import Graph

SAVED = [None, "model.keras", "model.h5"]


def refusal(model, folder, name=None):
    if name:
        model.save(folder / name)
    with pytest.raises(twncc.TwnccError) as caught:
        twncc.import_model(folder / name if name else model, folder / "net", input_range=(-4, 4))
    return str(caught.value)


def assert_names(message, *parts):
    assert [part for part in parts if part not in message] == [], message


@pytest.mark.parametrize("name", SAVED)
def test_layers_with_one_cause_share_a_line(name, tmp_path):
    starts = [keras.Input((4, 2), name=side) for side in ("left", "right")]
    ends = [layers.RNN(layers.LSTMCell(3), name=f"{start.name}_memory")(start) for start in starts]
    joined = layers.Dense(2, name="joined")(layers.Concatenate()(ends))
    message = refusal(keras.Model(starts, [joined, ends[0]]), tmp_path, name)
    assert_names(message, "'left_memory' (RNN), layer 'right_memory' (RNN)", "a plain GRU")
    assert len(message.splitlines()) == 1


@pytest.mark.parametrize("name", SAVED)
def test_unknown_layers_and_bad_options_on_both_sides_of_them(name, tmp_path):
    start = keras.Input((4, 2))
    x = layers.Concatenate(1, name="before")([layers.Conv1D(2, 1)(start), start])
    x, _ = layers.GRU(3, return_sequences=True, return_state=True, name="memory")(x)
    x = layers.Conv1D(2, 7, name="fine")(x)
    x = layers.Dense(2, "softmax", name="early")(layers.Concatenate(1, name="after")([x, x]))
    message = refusal(keras.Model(start, x), tmp_path, name)
    assert_names(message, "'before'", "'memory'", "'after'", "3 of its layers")


@pytest.mark.parametrize("name", SAVED)
def test_an_open_size_and_an_unknown_layer(name, tmp_path):
    model = keras.Sequential([keras.Input((None, 2)), layers.Conv1D(2, 3), layers.Masking()])
    message = refusal(model, tmp_path, name)
    assert_names(message, "--input-shape", "(Masking)")
    assert "Conv1D" not in message


def test_every_cause_in_an_onnx_file(tmp_path):
    g = Graph(2, 4, 4).then("Pad", [0, 0, 1, 1] * 2, mode="reflect", name="before")
    g.then("Cos", name="unknown").then("Conv", np.ones((2, 2, 5, 5)), name="fine")
    g.then("Slice", [1], [-3], [2], [-1], name="after")
    g.then("Add", "other").then("Sin", name="last")
    model = g.model()
    model.graph.input.append(onnx.helper.make_tensor_value_info("other", 1, [1, 2, 2, 2]))
    onnx.save(model, tmp_path / "model.onnx")
    message = refusal(tmp_path / "model.onnx", tmp_path)
    assert_names(message, "4 of its layers")
    assert_names(message, "'before'", "'unknown'", "'after'", "'last'")


def test_the_moves_around_an_onnx_lstm_are_no_second_cause(tmp_path):
    g = Graph(4, 2).then("Transpose", perm=[1, 0, 2])
    g.then("LSTM", np.ones((1, 12, 2)), np.ones((1, 12, 3)), hidden_size=3, clip=1.0, name="memory")
    g.then("Squeeze", [1]).then("Transpose", perm=[1, 0, 2]).then("Relu")
    assert len(refusal(g.save(tmp_path), tmp_path).splitlines()) == 1
