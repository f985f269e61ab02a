from contextlib import nullcontext

import keras
import numpy as np
import pytest
from keras import layers

import twncc
from tests.importers.models import Graph, assert_close
from tests.passes.test_graphs import FRAMES, SHAPE, random_layers
from tests.train.toy import contents, stripes, write_toy
from twncc.datasets.split import DataSplit
from twncc.importers.open_shape import FrameSize
from twncc.importers.read import read_file
from twncc.importers.tune import _Model
from twncc.ir.graph import Graph as RealGraph
from twncc.ir.ops import Weighted
from twncc.progress import silent
from twncc.train.fit import fit
from twncc.train.layers import as_reals
from twncc.train.schema import Recipe


@pytest.fixture(scope="module")
def model():
    """A float classifier of stripes, for pixels divided by 255."""
    keras.utils.set_random_seed(0)
    stack = [
        layers.Conv2D(4, 3, padding="same", activation="relu", name="conv"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(8, "tanh", name="hidden"),
        layers.Dense(4, name="out"),
    ]
    model = keras.Sequential([keras.Input((8, 8, 1)), *stack])
    x, y = stripes(300, seed=0)
    fit(model, DataSplit(x / 255, y), Recipe(epochs=8, batch_size=32, learning_rate=0.02))
    return model


def test_fine_tuning_wins_back_what_ternarising_lost(model, tmp_path, caplog):
    before = [weight.copy() for weight in model.get_weights()]
    options = {"data": write_toy(tmp_path)["data"], "scale": 1 / 255, "nu": 1.5}
    rough = twncc.import_model(model, tmp_path / "rough", epochs=0, **options)
    assert "--nu costs the model's answers" in caplog.text
    tuned = twncc.import_model(model, tmp_path / "tuned", epochs=20, **options)
    assert tuned.source_accuracy > 0.97 and tuned.accuracy > 0.97 > rough.accuracy + 0.1
    assert tuned.accuracy == twncc.run(tuned.path, options["data"]).accuracy
    assert all(x.weight_frac is None for x in tuned.network.layers if isinstance(x, Weighted))
    assert tuned.layers[-1].rounding_error < 0.03 < tuned.layers[-1].error
    assert all(map(np.array_equal, before, model.get_weights()))


def test_the_test_split_has_no_say_in_the_network(model, tmp_path):
    for seed in (1, 2):
        data = write_toy(tmp_path, test_seed=seed)["data"]
        twncc.import_model(model, tmp_path / str(seed), data=data, scale=1 / 255, nu=0.7, epochs=1)
        (tmp_path / str(seed) / "import.json").unlink()
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_an_interrupted_import_writes_nothing_and_resumes(model, tmp_path, caplog):
    def interrupt(task, done, total):
        if task == "Training" and done == total:
            raise KeyboardInterrupt

    caplog.set_level("INFO", "twncc")
    options = {"data": write_toy(tmp_path)["data"], "scale": 1 / 255, "nu": 0.7, "epochs": 2}
    with pytest.raises(KeyboardInterrupt):
        twncc.import_model(model, tmp_path / "net", progress=interrupt, **options)
    assert not (tmp_path / "net").exists()
    twncc.import_model(model, tmp_path / "net", **options)
    assert "resuming after epoch 1" in caplog.text


@pytest.mark.parametrize(
    ("divisor", "scale", "advice"),
    [(1, 1, "1/255"), (1, 255, "1/255"), (255, 1 / 255, "1"), (1, 1 / 255, ""), (255, 1, "")],
)
def test_a_wrong_scale_is_refused(divisor, scale, advice, tmp_path):
    # A bright stripe is the only one above a half, but every raw pixel is.
    weights = np.repeat(np.eye(4), 16, axis=0) / 16
    names = np.array(["hard_sigmoid"], "S")
    np.savez(tmp_path / "m.npz", weights * 10, np.full(4, -5.0), activations=names)
    x, y = stripes(300, seed=0)
    np.savez(tmp_path / "data.npz", x=x / divisor, y=y)
    refusal = pytest.raises(twncc.TwnccError, match=f"with --scale {advice};")
    with refusal if advice else nullcontext():
        twncc.import_model(tmp_path / "m.npz", tmp_path, data=tmp_path / "data.npz", scale=scale)


def test_epochs_alone_give_ternary_weights_only_if_they_keep_the_answers(model, tmp_path):
    options = {"data": write_toy(tmp_path)["data"], "scale": 1 / 255, "epochs": 10}
    easy = twncc.import_model(model, tmp_path / "easy", **options)
    assert easy.fine_tuned and easy.accuracy >= easy.source_accuracy - 0.01
    weights = np.random.default_rng(0).normal(size=(64, 2))
    np.savez(tmp_path / "m.npz", weights, np.zeros(2), activations=["linear"])
    options |= {"data": stripes(100, seed=0)[0], "epochs": 1}
    hard = twncc.import_model(tmp_path / "m.npz", tmp_path / "hard", **options)
    assert not hard.fine_tuned and hard.layers[0].weights != "ternarised" and hard.error < 0.05


def test_a_kept_layer_gets_eight_bits(model, tmp_path):
    result = twncc.import_model(model, tmp_path, keep_float=["conv", "out"], nu=0.7, scale=1 / 255)
    assert [x.weights for x in result.layers if x.weights] == ["8-bit", "ternarised", "8-bit"]
    assert result.layers[0].error < 0.01
    with pytest.raises(twncc.TwnccError, match=r"'con' names no layer.*conv, hidden, out"):
        twncc.import_model(model, tmp_path, keep_float=["con"], scale=1 / 255, force=True)


def test_without_labels_it_imitates_the_source_and_leaves_ternary_layers_alone(tmp_path):
    random = np.random.default_rng(0)
    signs, floats = random.integers(-1, 2, (3, 32)), random.normal(0, 0.4, (32, 1))
    parts = (0.5 * signs, random.normal(size=32), floats, np.zeros(1))
    np.savez(tmp_path / "m.npz", *parts, activations=np.array(["tanh", "sigmoid"], "S"))
    np.savez(tmp_path / "data.npz", x=random.uniform(0, 4, (800, 3)))
    options = {"data": tmp_path / "data.npz", "mean": [1, 2, 3], "channel_order": "bgr", "nu": 0.7}
    rough, tuned = (
        twncc.import_model(tmp_path / "m.npz", tmp_path, epochs=epochs, force=True, **options)
        for epochs in (0, 20)
    )
    assert tuned.layers[-1].error < min(rough.layers[-1].error / 2, 0.1)
    assert np.array_equal(tuned.network.layers[0].weights, signs)
    assert tuned.agreement is None


def test_the_keras_twin_of_a_model_computes_the_same(tmp_path):
    g = Graph(3, 6, 6).quant(1 / 8, 4)
    g.then("Conv", g.weights(4, 3, 3, 3), pads=[1] * 4, strides=[2, 2]).norm(4).then("Elu")
    g.then("MaxPool", kernel_shape=[2, 2]).then("Relu").then("Flatten")
    g.then("MatMul", g.weights(16, 3))
    graph = read_file(g.save(tmp_path), FrameSize(), progress=silent).outline.graph
    frames = g.random.uniform(-1, 1, (20, 6, 6, 3))
    twin = _Model(graph, frames, reverse=True, floats=(), nu=0.7)
    expected = g.execute(np.moveaxis(frames[..., ::-1], -1, 1))
    assert_close(as_reals(twin.model(frames)), expected, within=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_keras_twin_of_any_graph_computes_the_same(seed):
    drawn = random_layers(np.random.default_rng(seed), quantised=seed % 2)
    graph = RealGraph(tuple(drawn), {"input": SHAPE})
    found = as_reals(_Model(graph, FRAMES, reverse=False, floats=(), nu=0.7).model(FRAMES))
    # In float32, a few values fall on the other side of a threshold.
    assert np.isclose(found, graph.real(FRAMES), atol=1e-3).mean() > 0.98


def test_a_model_with_branches_is_fine_tuned(tmp_path):
    keras.utils.set_random_seed(0)
    start = keras.Input((8, 8, 1))
    skip = layers.Conv2D(4, 3, padding="same", activation="relu")(start)
    x = layers.AveragePooling2D((1, 8))(skip + layers.SeparableConv2D(4, 3, padding="same")(skip))
    model = keras.Model(start, layers.Dense(4)(layers.Flatten()(x)))
    x, y = stripes(300, seed=0)
    fit(model, DataSplit(x / 255, y), Recipe(epochs=5, batch_size=32, learning_rate=0.02))
    options = {"data": write_toy(tmp_path)["data"], "scale": 1 / 255, "nu": 1.5, "force": True}
    rough, tuned = (twncc.import_model(model, tmp_path, epochs=n, **options) for n in (0, 20))
    assert tuned.accuracy > 0.97 > rough.accuracy
    assert all(x.weight_frac is None for x in tuned.network.layers if isinstance(x, Weighted))


def test_a_first_batch_norm_tells_the_range_of_unscaled_inputs(tmp_path):
    model = keras.Sequential([keras.Input((6,)), layers.Dense(5), layers.BatchNormalization()])
    x = np.random.default_rng(0).uniform(0, 255, (100, 6))
    sums = as_reals(model.layers[0](x))
    model.layers[1].moving_mean.assign(sums.mean(axis=0))
    model.layers[1].moving_variance.assign(sums.var(axis=0))
    network = twncc.import_model(model, tmp_path, weight_bits=12).network
    found = twncc.run(network, x).output * 2.0 ** -network.tensors[-1].frac
    assert_close(found, as_reals(model(x)), within=0.02)
