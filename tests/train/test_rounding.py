"""The integer network scores as the float one does, or training fails."""

import numpy as np
import pytest
from click.testing import CliRunner

import twncc
from tests.train.toy import contents
from twncc.cli import main
from twncc.datasets.split import DataSplit
from twncc.errors import CheckFailed, TwnccError
from twncc.ir.graph import Graph
from twncc.ir.ops import Dense, Relu
from twncc.passes.raw_input import check_raw_range, parse_format
from twncc.passes.real import Quantizer, Scale
from twncc.train.architecture import read_architecture
from twncc.train.rounding import Rounder, integer_outputs
from twncc.train.shortfall import shortfall

SMALL = {
    "training": {"epochs": 8, "batch_size": 32, "learning_rate": 0.03},
    "layer": [{"kind": "dense", "units": 16}, {"kind": "dense"}],
}
Z = np.random.default_rng(0).normal(size=600)


@pytest.mark.parametrize(
    ("rounding", "levels"),
    [
        ("nearest", [-2, -1, 0, 1, 2, 3]),
        ("even", [-2, -2, 0, 0, 2, 2]),
        ("away", [-3, -2, -1, 1, 2, 3]),
        ("half_down", [-2, -1, 0, 0, 1, 2]),
        ("floor", [-3, -2, -1, 0, 1, 2]),
        ("ceil", [-2, -1, 0, 1, 2, 3]),
        ("up", [-3, -2, -1, 1, 2, 3]),
        ("down", [-2, -1, 0, 0, 1, 2]),
    ],
)
def test_keras_rounds_halves_as_the_quantiser_says(rounding, levels):
    from twncc.train.layers import as_reals
    from twncc.train.twin import Twin

    halves = np.arange(-5, 6, 2, dtype=np.float32)[:, None]
    rounded = Twin(Quantizer("q", -4, 3, step=2.0, rounding=rounding))(halves)
    assert (as_reals(rounded) / 2).ravel().tolist() == levels


def prepared(x, **keys):
    from twncc.train.model import Learner

    data = DataSplit(x, np.arange(len(x)) % 2)
    return Learner(read_architecture(SMALL | keys, data, data), frames=x, seed=0).prepare(x).ravel()


def test_training_takes_a_narrow_input_as_the_host_rounds_it():
    # The letter data's values are 0 to 15, so that at 3 bits every odd one is a tie.
    levels = prepared(np.arange(16.0)[:, None], input_bits=3) * 8
    assert levels.tolist() == [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 7]


def test_training_sees_a_small_signal_on_a_large_offset():
    assert prepared(1e9 + np.array([[-1.0], [1.0]])).tolist() == [-1, 1]


def test_the_sign_of_a_logarithm_is_learnt_from_a_long_tailed_column(tmp_path):
    result = twncc.train_network(tmp_path, data=(np.exp(3 * Z)[:, None], 1 * (Z > 0)), arch=SMALL)
    assert min(result.accuracy, result.float_accuracy) > 0.85  # Unclipped, it is near a half.


def test_a_tail_that_holds_the_answer_is_not_clipped(tmp_path):
    x = np.where(np.arange(600) % 5 < 3, Z, 300 * (np.arange(600) % 5 - 2) * np.sign(Z))
    y = np.maximum(np.arange(600) % 5 - 2, 0)
    result = twncc.train_network(tmp_path, data=(x[:, None], y), arch=SMALL, epochs=20)
    assert result.accuracy > 0.85  # Clipped, two classes of a fifth each would be alike.


def above_one(x, *, sample=slice(None)):
    """The outputs of the network for a float model that answers `x > 1` without a fault."""
    layers = (
        Dense("both", np.array([[1.0, -1.0]])),
        Scale("bn", 1.0, np.array([-1.0, 1.0])),
        Relu("relu"),
        Dense("last", np.array([[0.0, 1.0], [1.0, 0.0]])),
    )
    graph, data = Graph(layers, {"input": (1,)}), DataSplit(x[:, None], 1 * (x > 1))
    rounder = Rounder("net", data, frames=data.x[sample], units=None, raw=None)
    network = rounder.faithful(graph, lambda split: graph.real(split.x))
    return network, np.mean(integer_outputs(network, data).argmax(axis=1) == data.y)


def test_formats_are_widened_only_if_the_score_needs_it():
    assert above_one(1 + Z)[0].input.format.bits == 8
    network, accuracy = above_one(np.exp(3 * Z))
    assert network.input.format.bits > 8 and accuracy > 0.985


def test_values_that_calibration_missed_get_room():
    x = np.concatenate([np.linspace(0, 0.1, 500), np.linspace(1.5, 2, 20)])
    network, accuracy = above_one(x, sample=slice(500))
    assert (network.input.format.bits, accuracy) == (8, 1)


def test_values_that_no_format_holds_are_a_failure():
    with pytest.raises(CheckFailed, match=r"600 training frames: .* the float model's 100.00%"):
        above_one(np.exp(12 * Z))


def test_a_rare_class_or_a_small_target_counts_and_chance_does_not():
    y = 1 * (np.arange(4000) < 20)
    right, none = np.eye(2)[y], np.eye(2)[0 * y]
    loss = shortfall(right, none, DataSplit(y, y), sigmas=3)
    assert str(loss) == "its mean recall is 50.00%, and the float model's 100.00%"
    assert shortfall(right[16:100], none[16:100], DataSplit(y[16:100], y[16:100]), sigmas=3) is None

    targets = np.column_stack([1000 * Z, Z])
    data = DataSplit(Z, None, targets=targets)
    floats = targets + np.roll(targets, 1, axis=0) / 10
    assert shortfall(floats, np.rint(floats * 32) / 32, data, sigmas=3) is None
    assert shortfall(floats, np.rint(floats), data, sigmas=3).score == "RMSE for target 1"


def train_over_earlier(tmp_path, *arguments, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    (folder := tmp_path / "net").mkdir()
    (folder / "network.toml").write_text("earlier")
    options = ["--data", tmp_path / "data.npz", "-o", folder, "--force", *arguments]
    result = CliRunner().invoke(main, ["train", *map(str, options)])
    assert contents(folder) == {"network.toml": b"earlier"}
    return result


def test_a_loss_on_held_out_frames_is_status_1_and_nothing_is_replaced(tmp_path):
    x = np.column_stack([Z, np.roll(Z, 1)])
    far = np.abs(x) * 50 + 20
    arrays = {"x_train": x, "y_train": x.argmax(1), "x_test": far, "y_test": far.argmax(1)}
    result = train_over_earlier(tmp_path, "--epochs", 4, **arrays)
    assert result.exit_code == 1 and "falls short on 600 held-out frames" in result.stderr


def test_a_layer_without_weights_is_status_1(tmp_path):
    result = train_over_earlier(tmp_path, "--epochs", 1, "--nu", 9, x=Z[:, None], y=1 * (Z > 0))
    assert result.exit_code == 1 and "dense1 has no weight left" in result.stderr


def test_values_below_a_raw_inputs_step_are_refused_before_training(tmp_path):
    result = train_over_earlier(tmp_path, "--raw-input", "s16", x=Z[:, None] * 0.15, y=1 * (Z > 0))
    assert result.exit_code == 2 and "s16.15 holds them" in result.stderr
    assert "Training" not in result.stderr


@pytest.mark.parametrize(
    ("raw", "columns", "advice"),
    [
        ("s16", [[-1.9, 0.3]], "s16.14"),
        ("u8", [[0, 1024]], "u8.-3"),
        ("u12.4", [[-3, 7.5]], "s12.8"),
        ("s16", [[-20000, 20000], [0.1, 0.2]], "s23.7"),
    ],
)
def test_a_refused_raw_format_names_one_that_holds_every_channel(raw, columns, advice):
    frames = np.array(columns).T
    with pytest.raises(TwnccError, match=f"; {advice} holds them"):
        check_raw_range(parse_format(raw), frames, source="data")
    check_raw_range(parse_format(advice), frames, source="data")


def test_a_quiet_channel_of_a_sensors_counts_printed_in_its_units_is_taken():
    counts = np.column_stack([np.rint(2 * Z) + 1000, np.rint(2048 * np.tanh(9 * Z))])
    check_raw_range(parse_format("s12.11"), np.round(counts / 2048, 4), source="data")
