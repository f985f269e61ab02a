"""Training and sweeping for a device, or for a count of LUTs or adders."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import twncc
from tests.train.toy import ARCHITECTURE, contents, write_toy
from twncc.cli import main
from twncc.errors import CheckFailed, TwnccError
from twncc.ir.graph import Graph
from twncc.ir.ops import Dense, Weighted
from twncc.ir.ops.select import Select
from twncc.passes.real import Clip
from twncc.train import job
from twncc.train.start import with_bits

WIDE = ARCHITECTURE.replace("filters = 4", "filters = 16")


@pytest.fixture
def toy(tmp_path):
    toy = write_toy(tmp_path)
    toy["arch"].write_text(WIDE)
    return toy


def command(name, toy, *arguments):
    options = [f"--{key}={value}" for key, value in toy.items()]
    return CliRunner().invoke(main, [name, *options, *map(str, arguments)])


def adders(path, folder):
    return sum(layer.adders for layer in twncc.generate(path, folder / "rtl").manifest.layers)


def test_a_design_takes_most_of_its_luts_and_leaves_a_margin(toy, tmp_path):
    done = command("train", toy, "--max-luts=1000", "--epochs=12", "-o", tmp_path / "net", "--json")
    result = json.loads(done.stdout)
    assert result["accuracy"] > 0.9
    assert result["layers"][0]["outputs"] < 16
    assert twncc.run(tmp_path / "net", toy["data"]).accuracy == result["accuracy"]
    made = twncc.generate(tmp_path / "net", tmp_path / "rtl", serial=True, target="xilinx")
    assert result["usage"]["used"] == made.manifest.estimated_luts
    assert result["usage"]["dsps"] == made.manifest.estimated["dsps"] > 0
    assert 850 < made.manifest.estimated_luts < 970


def test_what_the_user_sets_is_not_chosen(toy, tmp_path):
    toy["arch"].write_text("input_bits = 5\n" + WIDE.replace("units = 12", "units = 12\nkeep = 99"))
    result = twncc.train_network(tmp_path / "net", **toy, act_bits=5, max_adders=50)
    assert adders(result.path, tmp_path) <= 50
    assert result.network.input.format.bits == 5
    assert [layer.format.bits for layer in result.layers[:2]] == [5, 5]
    assert np.count_nonzero(np.loadtxt(tmp_path / "net" / "dense1.csv", delimiter=",")) == 99
    assert abs(result.accuracy - result.float_accuracy) < 0.03


def table(rows):
    """Only three of the columns count: a flag, a large whole number and a small real one."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 8))
    x[:, 0], x[:, 1], x[:, 2] = x[:, 0] > 0, np.rint(500 + 100 * x[:, 1]), x[:, 2] / 1000
    return x, np.where(x[:, 0], x[:, 1] > 500, 2 + (x[:, 2] > 0)).astype(int)


def test_a_table_gets_shifts_and_widths_of_its_own_and_resumes(tmp_path, caplog):
    def interrupt(task, done, total):
        if task == "Training" and done == total - 5:
            raise KeyboardInterrupt

    caplog.set_level("INFO", "twncc")
    options = {"data": table(1200), "max_luts": 400, "epochs": 24}
    result = twncc.train_network(tmp_path / "whole", **options)
    made = twncc.generate(result.path, tmp_path / "rtl", serial=True, target="xilinx").manifest
    assert result.accuracy == result.float_accuracy > 0.9
    assert 360 <= made.estimated_luts <= 400
    assert not any(layer.multipliers for layer in made.layers)
    matrices = [layer.weights for layer in result.network.layers if isinstance(layer, Weighted)]
    sizes = np.unique(np.abs(np.concatenate(matrices, axis=None)))[1:]
    assert len(sizes) > 1
    assert not (sizes & (sizes - 1)).any()
    flag, whole, real, *noise = result.network.input.format.channel_bits
    assert flag == 1
    assert min(whole, real) > max(noise)

    with pytest.raises(KeyboardInterrupt):
        twncc.train_network(tmp_path / "broken", **options, progress=interrupt)
    twncc.train_network(tmp_path / "broken", **options)
    assert "resuming after epoch 23" in caplog.text
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def test_a_network_that_trains_too_large_is_thinned_and_nu_keeps_it_ternary(
    tmp_path, monkeypatch, caplog
):
    caplog.set_level("INFO", "twncc")
    monkeypatch.setattr("twncc.train.descent._SHARES", (2.0, 1.0))
    monkeypatch.setattr("twncc.train.start._FIRST_LOAD", 2.5)
    result = twncc.train_network(tmp_path, data=table(400), max_adders=150, nu=0.7, epochs=8)
    assert "so it is thinned and trained on" in caplog.text
    assert 110 < adders(result.path, tmp_path) <= 150
    weighted = (layer for layer in result.network.layers if isinstance(layer, Weighted))
    assert all(np.abs(layer.weights).max() == 1 for layer in weighted)


def test_a_network_that_ends_short_is_trained_on(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "twncc")
    monkeypatch.setattr("twncc.train.descent._SHARES", (0.8, 1.0, 1.0))
    result = twncc.train_network(tmp_path, data=table(400), max_luts=600, epochs=16)
    assert "trained on to spend the rest" in caplog.text
    made = twncc.generate(result.path, tmp_path / "rtl", serial=True, target="xilinx").manifest
    assert 540 <= made.estimated_luts == result.usage.used <= 600
    assert result.accuracy == result.float_accuracy


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--max-luts", 50], 1, "the smallest needs about"),
        (["--max-luts", 50, "--fps", 1], 1, "in 50 LUTs at 1 frame a second"),
        (["--device", "lp384"], 1, "no network of this architecture fits lp384"),
        (["--device", "up5k", "--fps", 1e9], 1, "the input port allows"),
        (["--device", "up5"], 2, "up5k"),
        (["--max-luts", 0], 2, "--max-luts is 0"),
        (["--max-luts", 900, "--device", "up5k"], 2, "give one"),
        (["--fps", 10], 2, "need a budget"),
        (["--max-adders", 100, "--fps", 10], 2, "takes no --clock or --fps"),
        (["--max-luts", 10**400], 2, "the limit is 1,000,000,000"),
    ],
)
def test_refusals_come_before_training(arguments, status, message, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "load_backend", None)
    before = contents(tmp_path)
    done = command("train", toy, *arguments, "-o", tmp_path / "net")
    assert (done.exit_code, contents(tmp_path)) == (status, before)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--device", "up5k", "--nu", 1.3, "--fps", 1e9], 1, "the input port allows"),
        (["--device", "up5k", "--shares", 1e-5], 2, "from 0.01 to 1"),
        (["--shares", 0.5], 2, "give --device or --max-luts"),
    ],
)
def test_a_sweep_refuses_before_training(arguments, status, message, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "load_backend", None)
    done = command("sweep", toy, *arguments, "--jobs", 1, "-o", tmp_path / "sweep")
    assert (done.exit_code, message in done.stderr) == (status, True)


def test_a_sweep_sizes_a_network_for_each_share_of_a_device(toy, tmp_path, monkeypatch):
    def device(luts):
        path = tmp_path / f"luts{luts}.toml"
        path.write_text(f'like = "up5k"\nluts = {luts}\nflip_flops = {luts}\n')
        return path

    def generate(luts):
        network, rate = tmp_path / "sweep" / "share0.5", {"fps": 40_000, "effort": "fast"}
        return twncc.generate(network, tmp_path / "rtl", device=device(luts), **rate).manifest

    arguments = ["--device", device(3000), "--fps", 40_000, "--shares", "0.02,0.5", "--jobs", 1]
    arguments += ["--effort", "fast", "-o", tmp_path / "sweep", "--json"]
    done = command("sweep", toy, *arguments)
    assert "share0.02 is left out" in done.stderr
    (point,) = json.loads(done.stdout)["points"]
    assert (point["resource"], point["fits"]) == ("logic cells", True)
    assert 1 / 3 < point["utilization"] <= 0.5
    assert point["estimated_luts"] == generate(3000).estimated_luts
    assert generate(1500).cycles_per_frame <= 300
    with pytest.raises(CheckFailed):
        generate(1000)
    monkeypatch.setattr(job, "load_backend", None)
    assert command("sweep", toy, *arguments).stdout == done.stdout


def test_a_sweep_gets_its_shares_from_one_falling_budget(tmp_path, monkeypatch):
    starts, start_of = [], job.start_of
    monkeypatch.setattr(job, "start_of", lambda *a, **k: starts.append(a) or start_of(*a, **k))
    options = {"max_luts": 600, "shares": [0.5, 1], "epochs": 8, "jobs": 1}
    half, whole = twncc.run_sweep(tmp_path, data=table(400), **options).points
    assert len(starts) == 1
    assert 270 <= half.estimated_luts <= 300
    assert 540 <= whole.estimated_luts <= 600


def test_an_imported_model_is_thinned_to_a_budget_with_its_argmax(tmp_path, caplog):
    import keras

    caplog.set_level("INFO", "twncc")
    x, y = table(1200)
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(24), keras.layers.BatchNormalization(), keras.layers.ReLU()]
    model = keras.Sequential([keras.Input((8,)), *hidden, keras.layers.Dense(4, "softmax")])
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    scaling = {"mean": x.mean(axis=0), "scale": 1 / x.std(axis=0)}
    for _ in range(100):
        model.train_on_batch((x - scaling["mean"]) * scaling["scale"], y)
    model = keras.Model(model.inputs[0], keras.ops.argmax(model.outputs[0], axis=-1))
    result = twncc.import_model(model, tmp_path, data=(x, y), max_luts=400, epochs=6, **scaling)
    made = twncc.generate(result.path, tmp_path / "rtl", serial=True, target="xilinx").manifest
    assert 340 < made.estimated_luts <= 400 / 1.05
    assert f"takes about {made.estimated_luts} of 400 LUTs" in caplog.text
    assert result.accuracy > 0.9
    with pytest.raises(TwnccError, match="needs --data"):
        twncc.import_model(model, tmp_path / "other", max_luts=400)


def test_thinning_keeps_a_final_clip_and_the_channels_of_a_shuffle():
    from twncc.importers.thin import latent_of

    layers = Dense("a", np.eye(3)), Select("b", (2, 0, 1)), Dense("c", np.eye(3)), Clip("d", 0, 1)
    frames = np.random.default_rng(0).normal(0, 4, (50, 3))
    latent = latent_of(Graph(layers, {"input": (3,)}), frames)
    assert latent.channels.fixed.all()
    graph = with_bits(latent, frames, 8).exported()
    *_, outputs = graph.walk([frames], lambda layer, arrays, _: layer.real(*arrays))
    assert (outputs.min(), outputs.max()) == (0, 1)


def test_a_sweep_ranks_regressions_by_their_error(tmp_path):
    x = np.random.default_rng(0).normal(size=(600, 6))
    result = twncc.run_sweep(
        tmp_path, data=(x, 3 * x[:, 0] - x[:, 1]), nu=[0.7, 4], epochs=10, effort="fast", jobs=1
    )
    good, bad = result.points
    assert good.validation_rmse < 1 < bad.validation_rmse
    assert result.best == good
