import keras
import numpy as np
import pytest
from keras import layers

import twncc
from tests.importers.models import (
    assert_close,
    real_outputs,
    sequential,
    simulated_outputs,
    with_ternary_weights,
)
from twncc.importers.keras_activations import ACTIVATIONS
from twncc.ir.ops import Table, Weighted
from twncc.train.layers import QuantizedReLU


def frames_of(shape, count=50):
    return np.random.default_rng(3).uniform(-1, 1, (count, *shape)).astype(np.float32)


def nested():
    """A functional chain with a Sequential and a functional model inside it."""
    start = keras.Input((12,))
    head = keras.Model(start, twncc.TernaryDense(4, nu=1.1)(layers.Dropout(0.5)(start)))
    block = keras.Sequential(
        [layers.Conv2D(3, 2, strides=2, activation=layers.ReLU()), layers.BatchNormalization()]
    )
    x = start = keras.Input((9, 8, 2))
    for layer in (
        layers.Rescaling(np.array([0.5, 2.0]), offset=0.25),
        twncc.TernaryConv2D(4, 3, padding="same", kernel_regularizer="l2"),
        layers.Normalization(),
        layers.Activation("relu"),
        layers.MaxPooling2D(),
        block,
        layers.Flatten(),
        head,
    ):
        x = layer(x)
    model = with_ternary_weights(keras.Model(start, x))
    model.layers[3].finalize_state()
    return model


@pytest.mark.parametrize("name", [None, "a model.keras", "old.H5"])
def test_a_nested_chain_imports_live_and_from_either_kind_of_file(name, tmp_path):
    model = source = nested()
    if name:
        model.compile("adam", "mse")
        model.save(tmp_path / name.lower())
        source = (tmp_path / name.lower()).rename(tmp_path / name)
    result = twncc.import_model(source, tmp_path / "net", input_range=(-1, 1))
    frames = frames_of((9, 8, 2))
    assert_close(real_outputs(twncc.load_network(result.path), frames), model(frames), within=0.003)
    assert [layer.weights for layer in result.layers if layer.weights] == ["ternary"] * 3


@pytest.mark.parametrize("scale", [0.3, np.array([0.1, 2.0, 0.0])])
def test_ternary_weights_are_kept_even_with_data(scale, tmp_path):
    signs = np.random.default_rng(0).integers(-1, 2, (5, 3))
    model = sequential((5,), layers.Dense(3))
    model.layers[0].kernel.assign(signs * scale)
    np.savez(tmp_path / "data.npz", x=frames_of((5,)), y=np.arange(50) % 3)
    result = twncc.import_model(model, tmp_path, data=tmp_path / "data.npz", scale=1)
    assert np.array_equal(result.network.layers[0].weights, np.sign(signs * scale))
    assert not result.fine_tuned and result.frames == 10


FIRST = {"data_format": "channels_first"}


def test_channels_first_layers(tmp_path, caplog):
    caplog.set_level("INFO", "twncc")
    model = sequential(
        (2, 7, 6),
        layers.BatchNormalization(axis=1),
        layers.Conv2D(3, (3, 2), padding="same", **FIRST),
        layers.BatchNormalization(axis=1),
        layers.MaxPooling2D(padding="same", **FIRST),
        layers.Flatten(),
        layers.Dense(4),
    )
    model.save(tmp_path / "first.keras")
    network = twncc.import_model(tmp_path / "first.keras", tmp_path, input_range=(-4, 4)).network
    frames = frames_of((2, 7, 6))
    assert_close(real_outputs(network, np.moveaxis(frames, 1, -1)), model(frames), within=0.003)
    assert "or their channels last, [7, 6, 2]" in caplog.text


@pytest.mark.parametrize(
    ("shape", "stack", "taken"),
    [
        ((9, 2), lambda: [layers.Conv1D(3, 3, 2, "causal"), layers.MaxPooling1D(2, 1)], (9, 2)),
        ((20,), lambda: [layers.Reshape((4, 5, 1)), layers.Conv2D(2, 3)], (4, 5, 1)),
        ((4, 3), lambda: [layers.Dense(2), layers.Flatten(), layers.Dense(2)], (4, 3)),
        ((2, 3), lambda: [layers.Flatten(), layers.BatchNormalization(), layers.Dense(2)], (6,)),
        ((6,), lambda: [layers.Normalization(mean=1, variance=4, invert=True)], (6,)),
        ((6,), lambda: [QuantizedReLU(4, 3), layers.Dense(2)], (6,)),
    ],
)
def test_shapes(shape, stack, taken, tmp_path):
    model = sequential(shape, *stack())
    network = twncc.import_model(model, tmp_path, input_range=(-4, 4)).network
    assert network.input.shape == taken
    frames = frames_of(shape)
    assert_close(real_outputs(network, frames.reshape(-1, *taken)), model(frames), within=0.003)


def test_every_activation_matches_keras(tmp_path):
    made = [layers.LeakyReLU(0.2), layers.ELU(0.5), layers.ReLU(1.0, 0.1, 0.25)]
    exact = ("linear", "relu", "relu6", "leaky_relu", made[0])
    names = [name for name in ACTIVATIONS if "softmax" not in name]
    np.savez(tmp_path / "data.npz", x_train=frames_of((4,)), x_test=frames_of((4,)))
    for activation in (*names, *made):
        model = sequential((4,), layers.Dense(6, activation=activation))
        result = twncc.import_model(model, tmp_path, data=tmp_path / "data.npz", force=True)
        assert result.layers[-1].error < 0.06, activation
        assert isinstance(result.network.layers[-1], Table) == (activation not in exact)


def test_tables_in_verilog(tmp_path):
    model = sequential((4,), layers.Dense(3, "tanh"), layers.Dense(2, "sigmoid"))
    frames = frames_of((4,))
    np.savez(tmp_path / "data.npz", x=frames)
    network = twncc.import_model(model, tmp_path, data=tmp_path / "data.npz").network
    assert_close(simulated_outputs(network, frames[:6], tmp_path), model(frames[:6]), within=0.02)


@pytest.mark.parametrize("fused", [False, True])
def test_a_final_softmax_is_left_out(fused, tmp_path):
    stack = [layers.Dense(3, "softmax")] if fused else [layers.Dense(3), layers.Softmax()]
    model = sequential((4,), *stack)
    result = twncc.import_model(model, tmp_path, input_range=(-4, 4))
    powers, frames = np.exp(real_outputs(result.network, frames_of((4,)))), frames_of((4,))
    assert_close(powers / powers.sum(axis=1, keepdims=True), model(frames), within=0.002)
    assert len(result.layers) == 1 and result.layers[0].error < 0.002


def test_a_deep_model_keeps_its_precision_without_data(tmp_path):
    model = sequential((64,), *(layers.Dense(64, "relu") for _ in range(8)))
    frames = frames_of((64,))
    network = twncc.import_model(model, tmp_path, input_range=(-4, 4)).network
    assert_close(real_outputs(network, frames), model(frames), within=0.01)
    assert all(x.weight_frac is None for x in network.layers if isinstance(x, Weighted))


class Doubled(layers.Dense):
    def call(self, inputs):
        return 2 * super().call(inputs)


class Coded(keras.Model):
    def call(self, inputs):
        return inputs


def relu(x):
    return x * x


def functional(body):
    start = keras.Input((4,))
    return keras.Model(start, body(start))


def stacked(x):
    y = layers.Conv1D(2, 1)(layers.Reshape((2, 2))(x))
    return layers.Concatenate(1, name="rows")([y, y])


def images(*stack):
    return sequential((4, 4, 2), *stack)


REFUSED = {
    "'each' .PReLU.: .*shared_axes": lambda: images(layers.PReLU("normal", name="each")),
    "'own' .Doubled.: this kind": lambda: sequential((4,), Doubled(2, name="own")),
    "'code' .Lambda.: this kind": lambda: sequential((4,), layers.Lambda(relu, name="code")),
    "Divide.: .*only by a constant": lambda: functional(lambda x: layers.Dense(2)(x / x)),
    "'rows' .Concatenate.: .*only channels": lambda: functional(stacked),
    "'noise' .Dropout.: it is called with training": lambda: functional(
        lambda x: layers.Dropout(0.5, name="noise")(x, training=True)
    ),
    "'odd' .Dense.: the .*activation 'relu'": lambda: sequential(
        (4,), layers.Dense(2, relu, name="odd")
    ),
    "follows 'early', and a softmax": lambda: sequential(
        (4,), layers.Dense(2, "softmax", name="early"), layers.Dense(2)
    ),
    "'late' .Conv1D.: .*reshape": lambda: sequential(
        (4, 1), layers.Conv1D(3, 1), layers.Reshape((3, 4)), layers.Conv1D(1, 1, name="late")
    ),
    "pass --data or --input-shape": lambda: sequential((None, 2), layers.Conv1D(2, 1)),
    "no input shape": lambda: keras.Sequential([layers.Dense(2)]),
    "'Coded' is a subclass": Coded,
}


@pytest.mark.filterwarnings("ignore:You are saving a model that has not yet been built")
@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_layer(message, saved, tmp_path):
    model = REFUSED[message]()
    if saved:
        model.save(tmp_path / "model.keras")
    with pytest.raises(twncc.TwnccError, match=message):
        twncc.import_model(tmp_path / "model.keras" if saved else model, tmp_path / "net")
    assert not (tmp_path / "net").exists()
