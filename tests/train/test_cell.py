"""Training and fine-tuning recurrent layers."""

import keras
import numpy as np
import pytest

import twncc
from twncc.datasets.split import DataSplit
from twncc.ir.ops import Recurrent
from twncc.train.architecture import read_architecture
from twncc.train.layers import as_reals
from twncc.train.model import Learner


def pulses(count=300):
    """The class is the channel of a pulse in the first half, so a state must carry it."""
    random = np.random.default_rng(0)
    x, y = random.normal(0, 0.2, (count, 8, 2)), random.integers(0, 2, count)
    x[np.arange(count), random.integers(0, 4, count), y] += 3
    return x.astype(np.float32), y


def test_the_graph_computes_what_keras_does():
    every = {"units": 3, "output": "all"}
    cells = [{"kind": "rnn", "activation": "relu", **every}, {"kind": "lstm", **every}]
    arch = {"layer": [*cells, {"kind": "gru", "units": 2}, {"kind": "dense"}]}
    data = DataSplit(*pulses(20))
    frames = data.x.astype(float)
    learner = Learner(read_architecture(arch, data, data), frames=frames, seed=0)
    for weight in learner.model.weights:
        if weight.name == "gains":
            weight.assign(np.linspace(-1, 2, weight.shape[0]))
    expected = as_reals(learner.model(learner.prepare(frames)))
    assert np.abs(learner.graph().real(frames) - expected).max() < 1e-4 * np.ptp(expected, 0).max()


def ternary_cell(path):
    (cell,) = (layer for layer in twncc.load_network(path).layers if isinstance(layer, Recurrent))
    return cell.weight_frac is None and set(cell.weights.ravel()) == {-1, 0, 1}


def test_the_preset_learns_to_remember(tmp_path):
    result = twncc.train_network(tmp_path, data=pulses(), arch="gru", epochs=8)
    assert result.accuracy > 0.95 and ternary_cell(result.path)
    rows = [(layer.name, layer.inputs) for layer in result.layers]
    assert rows == [("gru1_input", 2), ("gru1", 32), ("dense1", 32)]
    assert (result.layers[1].format.bits, result.layers[1].format.frac) == (8, 7)


@pytest.fixture
def model():
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((8, 2)), keras.layers.LSTM(4), keras.layers.Dense(2)])


def test_an_imported_cell_is_ternarised_and_fine_tuned(model, tmp_path):
    x, _ = pulses()
    options = {"data": {"x_train": x, "x_test": x}, "nu": 0.7}
    errors = []
    for epochs in (0, 10):
        result = twncc.import_model(model, tmp_path / str(epochs), epochs=epochs, **options)
        ran = twncc.run(result.network, x)
        errors.append(np.std(np.ldexp(ran.output, -ran.frac) - as_reals(model(x))))
    assert errors[1] < 0.8 * errors[0] and ternary_cell(tmp_path / "10")


def test_a_budget_is_refused(model, tmp_path):
    options, words = {"data": pulses(), "max_luts": 5000}, "is recurrent.*`twncc gen --device`"
    with pytest.raises(twncc.TwnccError, match=words):
        twncc.train_network(tmp_path, arch="gru", **options)
    with pytest.raises(twncc.TwnccError, match=words):
        twncc.import_model(model, tmp_path, **options)


def test_a_sweep_prices_a_cell_at_the_rate_of_its_loop(tmp_path):
    arch, (x, y) = {"layer": [{"kind": "rnn", "units": 2}, {"kind": "dense"}]}, pulses(24)
    data = {"x_train": x, "y_train": y, "x_test": x, "y_test": y}
    swept = twncc.run_sweep(tmp_path, nu=[0.7], data=data, arch=arch, epochs=1, effort="fast")
    design = twncc.generate(tmp_path / "nu0.7", tmp_path / "rtl", effort="fast")
    assert swept.points[0].estimated_luts == design.manifest.estimated_luts
