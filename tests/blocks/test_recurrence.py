"""Recurrent cells: in the integer model, in C and in Verilog, on frames and on endless signals."""

from dataclasses import replace

import numpy as np
import pytest

import twncc
from tests import reference
from tests.cells import cell, cell_network, random_cell
from tests.emit.test_c_model import build, check, outputs
from tests.networks import affine, conv, plan_design
from tests.random_streams import naive_answers, random_signal
from tests.verilog_bench import check_in_bench
from twncc.blocks import recurrence
from twncc.emit.vectors import network_frames
from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.model import evaluate
from twncc.ir.ops.recurrent import Gru
from twncc.ir.save import save_network
from twncc.link.protocol import identity
from twncc.passes.streaming import streaming_form


def stacked(steps=4, *, all_steps=True):
    """A GRU behind a window that looks ahead, and then an LSTM."""
    layers = (
        conv(2, 6, (3,), padding="same", name="first_input"),
        affine([1 / 8] * 6, np.linspace(-1, 1, 6), frac=3, name="first_bias"),
        cell("gru", 2, name="first"),
        replace(conv(2, 8, (1,), name="second_input"), weights=np.resize([1, -1, 1], (2, 8))),
        cell("lstm", 2, name="second", all_steps=all_steps),
    )
    return Network("net", (Input((steps, 2), Format(5, 0, True)),), layers)


def test_two_steps_of_a_gru_by_hand():
    keys = {"format": Format(4, 3, True), "all_steps": True, "gate_activation": "hard_sigmoid"}
    layer = Gru("cell", np.array([[0, 1, -1]]), activation="linear", bias=0.25, gain=2.0, **keys)
    # In eighths. Gates 4 and 4; candidate 7 + 4*2/8, saturated to 7; state 7 + (4*-7/8 = -3.5) = 4.
    # Sums 0, 8 and -8; gates 2 and 8; candidate 1 + (-8 + 2) = -5; state -5 + (2*9/8 = 2.25) = -3.
    x, net = np.array([[[0, 0, 7], [-12, 16, 1]]]), cell_network(layer, 2)
    assert evaluate(net, x).tolist() == [reference.evaluate(net, x[0])] == [[[4], [-3]]]


@pytest.mark.parametrize("seed", range(12))
def test_the_model_and_its_file(seed, tmp_path):
    net = cell_network(random_cell(seed), 5)
    x, loaded = (
        network_frames(net, count=6, seed=0),
        twncc.load_network(save_network(net, tmp_path)),
    )
    assert evaluate(loaded, x).tolist() == [reference.evaluate(net, frame) for frame in x]
    other = cell_network(replace(net.layers[0], gain=0.5), 5)
    assert identity(loaded) == identity(net) != identity(other)  # By which a board is known.


CASES = {
    "rnn": (cell("rnn", 2), {}),
    "gru": (cell("gru", 4), {}),
    "reset first": (cell("gru", 2, reset_after=False), {"target": "ecp5", "clock": 100}),
    "last step": (cell("lstm", 3, all_steps=False), {}),
    "digits": (cell("gru", 2, peak=3), {"serial": True, "bw": 2, "input_interval": 40}),
    "engine": (cell("gru", 4, peak=7), {"input_interval": 90, "target": "ice40", "clock": 12}),
    "engine, reset first": (cell("gru", 3, reset_after=False), {"input_interval": 150}),
    "engine, relu": (cell("rnn", 6, activation="relu"), {"input_interval": 50, "target": "xilinx"}),
}


@pytest.mark.parametrize("name", CASES)
def test_each_frame_starts_afresh_in_verilog(name, tmp_path):
    layer, options = CASES[name]
    (entry,) = check_in_bench(cell_network(layer, 3), tmp_path, **options).layers
    assert entry.form == ("cell-engine" if "engine" in name else "cell-tree")


def test_a_limit_on_latency_fuses_only_the_layers_after_a_cell(tmp_path):
    after = conv(2, 2, (1,)), affine([1, 1], [0, 1], frac=3)
    manifest = check_in_bench(cell_network(cell("rnn", 2), 3, *after), tmp_path, latency=100)
    assert manifest.layers[0].form == "cell-tree"


def test_a_state_that_outlasts_its_frame_is_caught(tmp_path, monkeypatch):
    real = recurrence.Recurrence.component
    monkeypatch.setattr(
        recurrence.Recurrence,
        "component",
        lambda self, family: real(replace(self, steps=6), family),
    )
    with pytest.raises(AssertionError, match=r"frame 1, beat 0: wrong value"):
        check_in_bench(cell_network(cell("gru", 2), 3), tmp_path)


@pytest.mark.parametrize("name", ["rnn", "reset first", "last step"])
def test_in_c(name, tmp_path):
    check(tmp_path, cell_network(CASES[name][0], 3))


def test_two_stacked_keep_their_state_in_a_stream(tmp_path):
    net = stacked()
    check_in_bench(net, tmp_path, stream=True)
    form, signal = streaming_form(net), random_signal(net, 41)
    expected = naive_answers(net, signal, hop=1, count=40)
    assert form.answers(signal).tolist() == outputs(build(tmp_path / "c", form), signal) == expected
    assert np.ptp(expected, axis=0).all()
    # The second position of a frame sees no padding, so only its state differs from a stream's.
    afresh = evaluate(net, signal[:40].reshape(10, 4, 2))[:, 1]
    assert afresh[0].tolist() == expected[1] and afresh.tolist() != expected[1::4]


def test_sim_follows_a_state_past_the_end_of_its_vectors(tmp_path):
    # This state counts the samples, so no two laps of the vectors have the same answers.
    counter = cell("rnn", 1, activation="linear", gain=1.0, format=Format(12, 0, True))
    layers = affine([0], [1], name="one"), replace(counter, weights=np.array([[1]]))
    net = Network("net", (Input((4, 1), Format(4, 0, True)),), layers)
    design = twncc.generate(net, tmp_path, stream=True)
    result = twncc.simulate(design.folder, simulator="icarus", pauses="none,random")
    assert result.outputs[:4].tolist() == [[1], [2], [3], [4]]


def test_the_report_shows_a_cell(tmp_path):
    design = twncc.generate(stacked(), tmp_path)
    page = twncc.write_report(design.folder).path.read_text()
    assert "2 units, every step" in page and "cell-tree" in page


def test_windows_of_a_stream_each_start_afresh(tmp_path):
    manifest = check_in_bench(stacked(3, all_steps=False), tmp_path, stream=True, hop=2)
    assert manifest.stream.window == 3


def test_the_loop_sets_the_rate_and_says_so(caplog):
    net = cell_network(cell("gru", 4), 5)
    with caplog.at_level("INFO"):
        step = plan_design(net).cycles_per_frame // 5
    loop = f"the loop of layer 'cell', which takes {step} clocks a step"
    assert f"the rate is set by {loop}" in caplog.text
    with pytest.raises(twncc.TwnccError, match=f"must be at least {step} for {loop}"):
        plan_design(net, input_interval=step - 1)
    with pytest.raises(twncc.CheckFailed, match=f"at 100 MHz: {loop}, allows"):
        plan_design(net, fps=1e7, clock=100)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("shape = [3, 6]", "shape = [3, 7]", r"with 3 channel\(s\) for each unit"),
        ("shape = [3, 6]", "shape = [6]", r"it must be \[steps, channels\]"),
        ("frac = 3", "frac = 13", "has 13 fraction bits, and needs 0 to 12"),
        ("gain = [", "gain = [1, ", "gain has 7 entries; give one number, or a list of 6"),
        ("reset_after = true", "reset_after = false", "bias needs reset_after = true"),
        ('activation = "tanh"', 'activation = "gelu"', "activation"),
        ("coefficient_frac = 4", "coefficient_frac = 70", "lower coefficient_frac"),
    ],
)
def test_bad_files(old, new, message, tmp_path):
    path = save_network(cell_network(cell("gru", 2), 3), tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(twncc.TwnccError, match=f"layer 'cell'.*{message}"):
        twncc.load_network(path)
