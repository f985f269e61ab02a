"""Recurrent layers from each framework, against what that framework computes."""

from pathlib import Path

import keras
import numpy as np
import onnx
import pytest
from keras import layers

import twncc
from tests.importers import tflite_models
from tests.importers.models import Graph, assert_close, real_outputs
from tests.importers.test_refusals import refusal
from tests.verilog_bench import check_in_bench
from twncc.importers import onnx_recurrent
from twncc.ir.ops import Recurrent

FOLDER = Path(__file__).parents[1] / "fixtures/recurrent"
FRAMES = np.random.default_rng(0).integers(-64, 64, (24, 6, 3)).astype(np.float32) / 32
EVERY = {"return_sequences": True}


def imported(model, folder, frames=FRAMES, bits=14):
    data = {"x_train": frames, "x_test": frames}
    return twncc.import_model(model, folder, data=data, weight_bits=bits, act_bits=bits).network


def check(model, folder, expected, frames=FRAMES):
    """Whether each of the network's cells gives every step."""
    network = imported(model, folder, frames)
    assert_close(real_outputs(network, frames), expected, within=0.01)
    return [layer.all_steps for layer in network.layers if isinstance(layer, Recurrent)]


def keras_model(*stack, shape=(6, 3), batch=None):
    model, random = keras.Sequential([keras.Input(shape, batch), *stack]), np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.5, weight.shape) for weight in model.weights])
    return model


KERAS = {
    "gru": lambda: [layers.GRU(4)],
    "reset first": lambda: [layers.GRU(4, reset_after=False, **EVERY)],
    "relu": lambda: [layers.SimpleRNN(3, "relu", use_bias=False)],
    "autoencoder.keras": lambda: [
        layers.GRU(2),
        layers.Dense(2),
        layers.RepeatVector(3),
        layers.SimpleRNN(2, **EVERY),
        layers.TimeDistributed(layers.BatchNormalization(axis=1, epsilon=4.0)),
    ],
    "steps of a vector": lambda: [
        layers.Flatten(),
        layers.Dense(4),
        layers.Reshape((2, 2)),
        layers.SimpleRNN(2),
    ],
    "stacked.keras": lambda: [
        layers.Conv1D(2, 2),
        layers.LSTM(3, recurrent_activation="hard_sigmoid", dropout=0.5, **EVERY),
        layers.GRU(2, **EVERY),
        layers.TimeDistributed(layers.Dense(2, "tanh")),
    ],
    "stacked.h5": lambda: [layers.SimpleRNN(3, **EVERY), layers.LSTM(2), layers.Dense(2)],
}


@pytest.mark.parametrize("name", KERAS)
def test_keras(name, tmp_path):
    source = model = keras_model(*KERAS[name]())
    if "." in name:
        model.save(source := tmp_path / name)
    cells = [layer.return_sequences for layer in model.layers if hasattr(layer, "cell")]
    assert check(source, tmp_path, model(FRAMES)) == cells


def test_a_stream_gives_what_keras_does_for_the_whole_signal(tmp_path):
    model = keras_model(layers.LSTM(3, **EVERY), layers.GRU(2, **EVERY), shape=(None, 3))
    signal = FRAMES.reshape(-1, 3)
    ran = twncc.run(imported(model, tmp_path), {"x": signal}, stream=True)
    assert_close(np.ldexp(ran.output, -ran.frac), model(signal[np.newaxis]), within=0.01)


def accumulator(decay):
    """On inputs near 1, its state grows far beyond what a frame shows."""
    model = keras_model(layers.SimpleRNN(1, None, use_bias=False, **EVERY), shape=(None, 1))
    model.set_weights([np.ones((1, 1)), np.full((1, 1), decay)])
    return model, 1 + FRAMES[..., :1] / 8


def test_formats_hold_a_state_that_settles_only_in_a_stream(tmp_path):
    model, frames = accumulator(0.95)
    twncc.import_model(model, tmp_path, data={"x_train": frames, "x_test": frames})
    ran = twncc.run(tmp_path, {"x": frames.reshape(-1, 1)}, stream=True)
    assert_close(np.ldexp(ran.output, -ran.frac), model(frames.reshape(1, -1, 1)), within=0.01)


def test_a_network_that_drifts_takes_frames_but_no_stream(tmp_path):
    model, frames = accumulator(1)
    result = twncc.import_model(model, tmp_path, data={"x_train": frames, "x_test": frames})
    assert result.keeps_answers and result.network.layers[-1].format.bits < 16
    with pytest.raises(twncc.CheckFailed, match=r"drifts from its model.*frames long enough"):
        twncc.generate(tmp_path, tmp_path / "rtl", stream=True)


def test_a_row_of_feature_maps_is_a_step_in_verilog(tmp_path):
    stack = layers.Conv2D(1, 2), layers.Reshape((5, 2)), layers.GRU(2)
    model, frames = keras_model(*stack, shape=(6, 3, 1)), FRAMES[..., np.newaxis]
    assert check(model, tmp_path, model(frames), frames) == [False]
    check_in_bench(imported(model, tmp_path / "narrow", frames, bits=5), tmp_path / "rtl")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("hard_sigmoid.h5", [True, True, False]),
        ("gru_script.onnx", [True, False]),
        ("lstm_dynamo.onnx", [False]),
        ("rnn_dynamo.onnx", [True, False]),
        ("time_major.onnx", [True]),
    ],
)
def test_files_of_keras_2_and_pytorch(name, cells, tmp_path):
    with np.load((FOLDER / name).with_suffix(".npz")) as stored:
        assert check(FOLDER / name, tmp_path, stored["expected"], stored["x"]) == cells


def onnx_cell(kind, *more, **settings):
    """Every step of 2 units, with the batch first."""
    g, rows = Graph(6, 3).then("Transpose", perm=[1, 0, 2]), {"GRU": 6, "LSTM": 8, "RNN": 2}[kind]
    shapes = (1, rows, 3), (1, rows, 2), (1, 2 * rows)
    weights = (g.random.normal(0, 0.6, shape) for shape in shapes)
    g.then(kind, *weights, *more, hidden_size=2, name="memory", **settings)
    return g.then("Squeeze", [1]).then("Transpose", perm=[1, 0, 2])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("GRU", {"linear_before_reset": 0}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"activations": ["HardSigmoid", "Tanh", "Tanh"], "activation_alpha": [0.2],
                  "activation_beta": [0.5]}),
        ("RNN", {"activations": ["Relu"]}),
    ],
)  # fmt: skip
def test_onnx(kind, settings, tmp_path):
    g = onnx_cell(kind, **settings)
    assert check(g.save(tmp_path), tmp_path, g.in_runtime(FRAMES)) == [True]


@pytest.mark.parametrize("kind", ["Expand", "Tile"])
def test_onnx_repeats_the_last_step(kind, tmp_path):
    g = onnx_cell("GRU").then("Gather", [5], axis=1).then(kind, [1, 4, 1])
    assert check(g.save(tmp_path), tmp_path, g.in_runtime(FRAMES)) == [False]


def test_a_score_that_is_squeezed_to_the_batch_axis(tmp_path):
    g = (
        onnx_cell("RNN")
        .then("Gather", 5, axis=1)
        .then("MatMul", [[1.0], [-1.0]])
        .then("Squeeze", [1])
    )
    model = g.model()
    model.graph.output[0].type.tensor_type.shape.dim.add().dim_param = "batch"
    onnx.save(model, path := tmp_path / "model.onnx")
    assert check(path, tmp_path, g.in_runtime(FRAMES)) == [False]


def test_gates_in_the_wrong_order_are_caught(tmp_path, monkeypatch):
    kind, _ = onnx_recurrent._CELLS["LSTM"]
    monkeypatch.setitem(onnx_recurrent._CELLS, "LSTM", (kind, [0, 1, 2, 3]))
    with pytest.raises(twncc.CheckFailed, match=r"departs from ONNX Runtime at layer 'memory'"):
        imported(onnx_cell("LSTM").save(tmp_path), tmp_path)


def in_litert(path):
    """A new interpreter for each frame, since a fused operator keeps its state."""
    return [tflite_models.reference(path, frame[np.newaxis])[0] for frame in FRAMES]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", ["stacked", "every_step"])
def test_tflite(name, version, tmp_path):
    path = FOLDER / f"{name}_keras{version}.tflite"
    assert check(path, tmp_path, in_litert(path)) == [True, name == "every_step"]


def test_tflite_s_fused_rnn(tmp_path):
    m = tflite_models.Model((6, 3), "float32")
    m.graph.tensors[state := m.tensor(shape=(1, 2))].isVariable = True
    weights = map(m.constant, [(2, 3), (2, 2), (2,)])
    m.op("UNIDIRECTIONAL_SEQUENCE_RNN", 0, *weights, state, options="SequenceRNN", act="TANH")
    path = m.save(tmp_path)
    assert check(path, tmp_path, in_litert(path)) == [True]


@pytest.mark.parametrize(
    ("stack", "words"),
    [
        (lambda: [layers.Bidirectional(layers.GRU(2))], "must run forwards only"),
        (lambda: [layers.LSTM(2, go_backwards=True)], "must run forwards only"),
        (lambda: [layers.GRU(2, stateful=True)], "`gen --stream` then keeps its state"),
        (lambda: [layers.Masking(), layers.GRU(2)], "no mask"),
        (lambda: [layers.GRU(2, "gelu")], "its activation is 'gelu'; it must be one of tanh"),
        (lambda: [layers.RNN(layers.GRUCell(2))], "use a plain GRU"),
        (lambda: [layers.TimeDistributed(layers.LayerNormalization())], "it may hold Dense"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*mask attached")
@pytest.mark.parametrize("name", [None, "model.keras"])
def test_keras_refusals(stack, words, name, tmp_path):
    assert words in refusal(keras_model(*stack(), batch=1), tmp_path, name)


@pytest.mark.parametrize(
    ("more", "settings", "words"),
    [
        ((), {"direction": "reverse"}, "must run forwards only"),
        ((), {"clip": 1.0}, "clip, input_forget and peepholes"),
        (("", np.ones((1, 1, 2))), {}, "its initial state zeros"),
        ((np.int32([3]),), {}, "must be the whole frame"),
    ],
)
def test_onnx_refusals(more, settings, words, tmp_path):
    message = refusal(onnx_cell("LSTM", *more, **settings).save(tmp_path), tmp_path)
    assert "'memory' (LSTM)" in message and words in message and len(message.splitlines()) == 1
