"""Tables, class names, regression and raw input, from training to the reports."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import twncc
from tests import reference
from tests.networks import network
from tests.verilog_bench import check_in_bench
from twncc.cli import main
from twncc.datasets.spec import DataOptions, DataSpec
from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.ops import Add, Affine, Dense, Relu
from twncc.passes.raw_input import parse_format, with_raw_input

NAMES = ("up", 'a "b" */ ??/ \\ <i>é\n')
CHOICE = network([2], Dense("dense", np.array([[1, -1], [-1, 1]])))
X = np.array([[3, 1], [0, 4], [5, 2], [5, 0]])


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(line):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == 0, result.output
    return result


def test_a_network_without_names_is_format_1_and_names_survive_saving():
    text = twncc.save_network(replace(CHOICE, data=DataSpec(fingerprint="ab12"))).read_text()
    assert "[data]" not in text
    assert twncc.load_network().data == DataSpec(fingerprint="ab12")
    spec = DataSpec(NAMES, columns=("x", "y"), label=("z",), group="g", window=4, hop=2)
    spec = replace(spec, header=False, drop_missing=True, any_units=True)
    twncc.save_network(replace(CHOICE, data=spec), force=True)
    assert twncc.load_network().data == spec


@pytest.mark.parametrize("names", [("a",), ("a", "a"), ("a", "b", "c")])
def test_names_that_do_not_fit_the_outputs_are_refused(names):
    with pytest.raises(twncc.TwnccError, match=r"\[data\]: .*class"):
        twncc.save_network(replace(CHOICE, data=DataSpec(names)))


def test_run_and_the_report_give_each_class_by_name():
    twncc.save_network(replace(CHOICE, data=DataSpec(NAMES)))
    np.savez("d.npz", x=X, y=np.array(NAMES)[[0, 1, 1, 0]])
    printed = json.loads(call("run --data d.npz --json").stdout)
    assert (printed["accuracy"], printed["confusion"]) == (0.75, [[2, 0], [1, 1]])
    assert [(c["name"], c["recall"], c["precision"]) for c in printed["classes"]] == [
        (NAMES[0], 1, 2 / 3),
        (NAMES[1], 0.5, 1),
    ]
    assert printed["answers"] == [NAMES[n] for n in (0, 1, 0, 0)]
    assert ["up", "2", "100.0%", "66.7%", "|", "2", "0"] in map(
        str.split, call("run --data d.npz").stdout.splitlines()
    )
    page = twncc.write_report(data=(X, [0, 1, 1, 0])).path.read_text()
    assert "<th>up</th><td>2</td>\n<td>100%</td><td>66.7%</td>" in page
    assert "&lt;i&gt;" in page and "<i>é" not in page


def test_the_c_header_holds_the_names_as_text():
    twncc.save_network(replace(CHOICE, data=DataSpec(NAMES)))
    call("gen --lang c -o .c")
    Path("t.c").write_text(
        '#include <stdio.h>\n#include ".c/net_model.h"\nint main(void) {'
        "const char *names[NET_MODEL_CLASSES] = NET_MODEL_CLASS_NAMES;"
        'printf("%s|%s", names[0], names[1]); }\n'
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "t.c", "-o", "t"], check=True)
    assert subprocess.check_output("./t").decode() == "|".join(NAMES)


@pytest.mark.parametrize(("offset", "signed"), [(0, True), (0.5, False)])
def test_one_output_is_a_logit_or_a_probability(offset, signed):
    scaled = Affine("p", np.array([0.125]), np.array([offset]), 3, Format(5, 4, signed))
    net = network([2], Dense("dense", np.array([[1], [-1]])), scaled)
    x = [[3, 1], [1, 2], [2, 2], [2, 1]]
    assert twncc.run(net, (x, [1, 0, 0, 0])).scores.confusion == ((2, 1), (0, 1))


def test_targets_get_an_rmse_beside_that_of_their_mean():
    table = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "p": [2, -4, 3, 7], "q": [-2.5, 3.5, -3.5, -5.5]}
    )
    scores = twncc.run(CHOICE, table, label=["p", "q"]).scores
    assert [(each.name, each.rmse) for each in scores.targets] == [("p", 1), ("q", 0.5)]
    assert scores.targets[0].baseline_rmse == pytest.approx(np.sqrt(62 / 4))
    assert scores.accuracy is None


def test_sim_scores_a_regression_and_the_report_looks_for_no_file_of_it(caplog):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "p": [2, -4, 3, 7], "q": [-2, 4, -3, -3]})
    twncc.generate(CHOICE, effort="fast")
    result = twncc.simulate(data=table, label=["p", "q"], regression=True, simulator="icarus")
    assert (result.rmse, result.baseline_rmse) == pytest.approx((1, np.sqrt((62 + 34) / 8)))
    assert twncc.write_report("rtl").data is None
    assert "cannot be read" not in caplog.text


def test_run_prints_quantities_in_full_and_lists_them_where_it_has_no_targets():
    price = Affine("units", np.array([4096.0]), np.array([0.0]), -12, Format(12, -12, True))
    twncc.save_network(network([2], Dense("dense", np.array([[1], [1]])), price))
    np.savez("new.npz", x=X)
    lines = call("run --data new.npz").stdout.splitlines()
    assert [line.split() for line in lines[3:5]] == [["0", "16,384"], ["1", "16,384"]]
    np.savez("known.npz", x=X, y=X.sum(axis=1) * 4096 + 96_000.25)
    assert "RMSE: 96,000 (predicting the mean: 5,017)" in call("run --data known.npz").stdout


@pytest.mark.quick
def test_raw_input_is_within_a_step_of_the_hosts_and_exact_in_verilog(tmp_path):
    host = Input((3, 2), Format(6, 3, True), mean=(2047.3, -12.0), scale=(0.0021, 0.37))
    net = Network("net", (host,), (Relu("scale"), Add("sum", inputs=("input", "scale"))))
    raw = with_raw_input(net, parse_format("s13"))
    assert (raw.input.mean, raw.input.scale, raw.sources) == (0, 1, ((0,), (1,), (1, 2)))
    x = np.random.default_rng(0).normal((2047, -12), (900, 6), (200, 3, 2)).astype(int)
    ideal = np.clip((x - host.mean) * host.scale * 8, -32, 31)
    first = np.array([reference.trace(raw, frame)[raw.layers[0].name] for frame in x])
    assert np.abs(first - ideal).max() <= 0.5 + 1 / 8
    check_in_bench(with_raw_input(replace(net, layers=(Relu("r"),)), parse_format("s13")), tmp_path)


def test_an_import_keeps_the_names_of_one_outputs_classes_and_takes_raw_input():
    np.savez("m.npz", np.array([[1.0], [-1]]), np.zeros(1), activations=np.array(["sigmoid"], "S"))
    x = np.random.default_rng(0).integers(0, 200, (100, 2)) * 20 + [0, 10]
    table = pd.DataFrame(x).assign(y=np.where(x[:, 0] > x[:, 1], "more", "less"))
    result = twncc.import_model("m.npz", data=table, label="y", scale=1 / 512, raw_input="u12")
    assert (result.accuracy, result.source_accuracy, result.agreement) == (1, 1, 1)
    assert (result.network.input.format, result.network.input.scale) == (Format(12, 0, False), 1)
    assert twncc.run(".", table).answers == tuple(table.y)


def test_an_imported_regression_gets_its_rmse():
    np.savez("m.npz", np.array([[1.0], [-1]]), np.zeros(1), activations=np.array(["linear"], "S"))
    x = np.random.default_rng(0).integers(0, 100, (100, 2))
    result = twncc.import_model("m.npz", data=(x, x[:, 0] - x[:, 1] + 3))
    assert (result.rmse, result.source_rmse, result.accuracy) == (3, 3, None)


def test_the_options_for_a_table_are_kept_for_later_commands():
    np.savez("m.npz", np.array([[1.0], [-1]]), np.zeros(1), activations=np.array(["linear"], "S"))
    rows = [f"{n},{n * n % 17},7,{n - n * n % 17 + 0.5}" for n in range(40)]
    Path("t.csv").write_text("\n".join(["1,2,3,4", "5,NA,7,0.5", *rows]))
    call("import m.npz --data t.csv --label 4 --inputs 1,2 --header --drop-missing")
    Path("new.csv").write_text("2,1\n3,8\n,4\n9,2\n")
    result = twncc.run(".", "new.csv")
    assert (result.output * 2.0**-result.frac).tolist() == [[5], [-7]]
    assert json.loads(call("run --data t.csv --json").stdout)["frames"] == 40


@pytest.mark.parametrize("command", ["train", "sweep", "import", "run", "sim", "report"])
def test_every_command_with_data_has_all_its_options(command):
    options = main.get_command(None, command).params
    assert set(DataOptions.__annotations__) <= {option.name for option in options}


def test_a_recording_from_csv_to_simulation():
    random = np.random.default_rng(0)
    labels = np.repeat(["sit", "walk", "run"], 400)
    waves = (
        np.sin(np.arange(1200)[:, None] + np.arange(5)) * np.repeat([5, 400, 1500], 400)[:, None]
    )
    table = pd.DataFrame(
        np.rint(waves + random.normal(900, 20, waves.shape)), columns=list("vwxyz")
    )
    table.assign(activity=labels).to_csv("rec.csv", index_label="time")
    Path("arch.toml").write_text(
        "[training]\nepochs = 15\nbatch_size = 16\nlearning_rate = 0.02\n"
        '[[layer]]\nkind = "conv"\nfilters = 6\npool = 8\n[[layer]]\nkind = "dense"\n'
    )
    options = "--label activity --window 8 --hop 4 --arch arch.toml --raw-input s13"
    trained = json.loads(call(f"train --data rec.csv {options} --json").stdout)
    assert trained["accuracy"] > 0.9
    net = twncc.load_network()
    assert (net.input.shape, net.input.scale) == ((8, 5), 1)
    assert net.data.classes == ("run", "sit", "walk")

    ran = call("run --data rec.csv --json")
    assert "includes frames that this network was trained on" in ran.stderr
    assert json.loads(ran.stdout)["held_out"]["confusion"] == trained["confusion"]
    assert not twncc.run(net, table[::-1]).includes_training

    call("gen --effort fast")
    result = twncc.simulate(data="rec.csv", frames=3, simulator="icarus", pauses="none")
    assert result.indices.tolist() == [0, 99, 198]
    assert np.array_equal(result.outputs, twncc.run(net, "rec.csv").output[result.indices])


def test_a_regression_answers_in_each_targets_units(tmp_path):
    x = np.random.default_rng(0).normal(size=(600, 3))
    y = np.column_stack([5000 + 300 * x[:, 0], 0.01 * (x[:, 1] - x[:, 2])])
    arch = {
        "training": {"epochs": 15, "batch_size": np.int64(32), "learning_rate": 0.02},
        "layer": ({"kind": "dense", "units": 24, "nu": 0.7}, {"kind": "dense"}),
    }
    trained = twncc.train_network(data=((x[:500], y[:500]), (x[500:], y[500:])), arch=arch)
    ran = twncc.run(".", (x[500:], y[500:]))
    errors = np.sqrt(np.mean((ran.output * 2.0**-ran.frac - y[500:]) ** 2, axis=0))
    assert (errors < 0.35 * y.std(axis=0)).all()
    assert [each.rmse for each in trained.scores.targets] == pytest.approx(errors)
    assert trained.scores.rmse == pytest.approx(trained.float_rmse, rel=0.1)
    check_in_bench(trained.network, tmp_path)
