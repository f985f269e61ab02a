import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from tests.networks import network
from twncc import TwnccError, run, save_network
from twncc.cli import main
from twncc.datasets.load import load_dataset
from twncc.datasets.spec import DataSpec
from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.ops import Dense, Relu

DIFFERENCE = network([2], Dense("dense", np.array([[1, -1], [-1, 1]])))
X = np.array([[3, 1], [0, 4], [2, 2], [5, 0]])
OUTPUT = [[2, -2], [-4, 4], [0, 0], [5, -5]]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_network(DIFFERENCE, ".")
    np.savez("data.npz", x=X, y=[0, 1, 0, 1])
    return tmp_path


def test_the_command_reports_accuracy_and_saves_a_row_per_frame(folder):
    result = CliRunner().invoke(main, ["run", "--data", "data.npz", "-o", "a/out.npz", "--json"])
    assert (result.exit_code, json.loads(result.stdout)["accuracy"]) == (0, 0.75)
    assert np.load("a/out.npz")["output"].tolist() == OUTPUT
    assert "75.00% (3 of 4)" in CliRunner().invoke(main, ["run", "--data", "data.npz"]).stdout


def test_frames_keep_their_order_across_batches(monkeypatch):
    monkeypatch.setattr("twncc.api.run._READ_VALUES", 12)
    x = np.arange(-12, 16).reshape(7, 2, 2)
    result = run(network([2, 2, 1], Relu("relu")), x)
    assert (result.output.tolist(), result.accuracy) == (x.clip(0).reshape(7, 4).tolist(), None)


def test_labels_past_the_outputs_give_no_accuracy(folder, caplog):
    np.savez("data.npz", x=X, y=[0, 1, 2, 1])
    assert run(folder, "data.npz").accuracy is None
    assert "labels go up to 2" in caplog.text


@pytest.mark.parametrize(
    "output", ["data.npz", "other.npz", "model.onnx", "network.toml", "dense.csv", "new.csv", "."]
)
def test_the_output_replaces_only_an_earlier_output(folder, output):
    np.savez("other.npz", x=X)
    (folder / "model.onnx").write_text("mine")
    for _ in range(2):
        run(folder, X, output="earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(TwnccError):
        run(folder, "data.npz", output=output)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_bad_data_gives_status_2_and_leaves_the_earlier_output(folder):
    run(folder, X, "out.npz")
    np.savez("data.npz", x=np.zeros((4, 3)))
    result = CliRunner().invoke(main, ["run", "--data", "data.npz", "-o", "out.npz"])
    assert result.exit_code == 2
    assert "data.npz: frames have shape [3], and the network takes [2]" in result.stderr
    assert np.load("out.npz")["output"].tolist() == OUTPUT


def test_run_loads_no_heavy_library(folder):
    script = "import sys, twncc; twncc.run('.', 'data.npz'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"tensorflow", "keras", "numba", "amaranth", "h5py", "pandas"} & set(loaded)


PIXELS = np.linspace(0, 1, 18).reshape(2, 9) * (np.arange(9) % 4 == 0)
BYTES, SENSOR = Format(8, 0, False), Input((3,), Format(8, 5, True), mean=20.0, scale=0.01)
READINGS = np.random.default_rng(0).normal(20, 100, (50, 3))


@pytest.mark.parametrize(
    ("input", "right", "wrong", "message"),
    [
        (Input((9, 1), BYTES, scale=255), PIXELS, 255 * PIXELS, "takes 0 to 1, so they would sat"),
        (Input((9, 1), BYTES), 255 * PIXELS, PIXELS, "takes 0 to 255, so it would hardly tell"),
        (Input((9, 1), BYTES), np.rint(PIXELS), 3.24 * PIXELS - 0.42, "takes 0 to 255"),
        (SENSOR, READINGS, READINGS * [1, 1000, 1], "saturate"),
        (SENSOR, READINGS[:1] * [1, 1000, 1], READINGS[:1] * 1000, "saturate"),
        (SENSOR, READINGS / 50, READINGS / 1000, "hardly tell"),
        (SENSOR, 100 * np.exp(READINGS / 33), READINGS + 5000, "saturate"),
    ],
)
def test_frames_in_other_units_are_refused(input, right, wrong, message, caplog):
    net = Network("net", (input,), (Relu("relu"),))
    run(net, right)
    with pytest.raises(TwnccError, match=f"{message}.*--any-units"):
        run(net, wrong)
    run(net, wrong, any_units=True)
    run(replace(net, data=DataSpec(any_units=True)), wrong)
    assert not caplog.text


def test_an_order_of_classes_that_a_few_frames_do_not_show_gives_no_accuracy(caplog):
    assert run(DIFFERENCE, (X[:2], ["a", "b"])).accuracy == 1
    assert run(DIFFERENCE, (X[:2], ["low", "high"])).accuracy is None
    assert "which of its outputs is which class" in caplog.text


def test_the_frames_for_a_simulated_board_span_the_classes(monkeypatch):
    monkeypatch.setattr("twncc.api.board_run.check_in_simulation", lambda *_, **__: None)
    data = (np.arange(80).reshape(40, 2), np.arange(40) // 20)
    scores = run(DIFFERENCE, data, simulate="build").scores
    assert [score.frames for score in scores.classes] == [5, 5]


def test_frames_that_were_all_held_out_include_no_training_frames(caplog):
    for rows in range(10, 40):
        data = (np.arange(2 * rows).reshape(rows, 2), np.arange(rows) % 2)
        trained = load_dataset(data, training=True)
        result = run(replace(DIFFERENCE, data=trained.spec), data, frames=1)
        assert result.includes_training == (0 in trained.train.x) == ("trained on" in caplog.text)
        caplog.clear()
