"""Networks with several inputs and outputs, from their file to simulated Verilog."""

import json
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import twncc
from tests import reference
from tests.emit.test_c_model import build, outputs
from tests.networks import affine, conv, ternary
from tests.verilog_bench import check_in_bench
from twncc import CheckFailed, TwnccError
from twncc.blocks.modules import top
from twncc.emit.vectors import network_frames
from twncc.fixed import Format
from twncc.ir.graph import Input, Network, Output
from twncc.ir.ops import Concat, Dense, MaxPool
from twncc.schedule.pace import Pace

IMAGE = Input((4, 3, 2), Format(4, 0, False), name="image")
# Its three rows divide no frame time of the image's.
SIGNAL = Input((3, 1, 1), Format(9, 2, True), mean=1.0, scale=0.5, name="signal")
TRUNK = (
    conv(2, 2, (2, 2), padding="same", name="trunk", inputs=("image",)),
    affine([0.5, -0.25], [1, 2], name="scaled"),
    MaxPool("pool", (2, 3), (2, 3)),
)
# `scaled` leaves, and a layer reads it too. The outputs have 12, 2 and 1 beats.
FUSION = Network(
    "fusion",
    (IMAGE, SIGNAL),
    (
        *TRUNK,
        Dense("seen", ternary(4, 2, seed=3)),
        Dense("heard", np.array([[1], [-1], [1]]), inputs=("signal",)),
        Concat("both", inputs=("seen", "heard")),
    ),
    (Output("both", "scores", softmax=True), Output("scaled", channels_first=True), Output("pool")),
)
HEADS = Network("heads", (IMAGE,), TRUNK, (Output("pool"), Output("scaled")))
ICARUS = {"simulator": "icarus", "allow_constant": True}


def data_of(net, count=4):
    """Real frames by name, and the naive model's outputs for them."""
    x = network_frames(net, count=count, seed=1)
    along = zip(net.inputs, net.split_inputs(x), strict=True)
    reals = [part / 2.0**input.format.frac / input.scale + input.mean for input, part in along]
    data = {f"x{n}": real for n, real in enumerate(reals)}
    return data, [np.ravel(reference.evaluate(net, frame)).tolist() for frame in x]


def test_the_file_holds_the_ports_and_run_gives_each_output(tmp_path):
    path, (data, expected) = twncc.save_network(FUSION, tmp_path), data_of(FUSION)
    assert path.read_text().count("[[input]]") == 2
    assert twncc.load_network(path).outputs == FUSION.outputs
    np.savez(tmp_path / "x.npz", **data)
    for _ in range(2):  # The first result may be replaced.
        result = twncc.run(path, tmp_path / "x.npz", tmp_path / "out.npz")
    saved, rows = np.load(tmp_path / "out.npz"), np.array(expected)
    assert saved["output"].tolist() == expected
    assert [output.name for output in result.outputs] == ["scores", "scaled", "pool"]
    assert np.array_equal(saved["real0"], rows[:, :3] / 4)
    channels_first = rows[:, 3:27].reshape(4, 12, 2).transpose(0, 2, 1)
    assert np.array_equal(saved["real1"], channels_first.reshape(4, -1))
    assert np.array_equal(saved["real2"], rows[:, 27:])
    table = np.hstack([x.reshape(4, -1) for x in data.values()])
    assert twncc.run(path, table).output.tolist() == expected
    labels = rows[:, :3].argmax(axis=1)
    assert twncc.run(path, data | {"y": labels}).accuracy == 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (('layer = "pool"', 'layer = "poll"'), "output 'poll' is no layer; did you mean 'pool'"),
        (('layer = "both"', 'layer = "seen"'), "no layer reads 'both'"),
        (('inputs = ["image"]\n', ""), "'trunk' must name its inputs"),
        (('["signal"]', '["image"]'), "no layer reads the input 'signal'"),
        (('name = "signal"', 'name = "pool"'), "an input is named 'pool', and so is"),
        (("bits = 9", "bits = 0"), r"\[\[input\]\] 2: bits"),
        (("softmax", "soft_max"), r"\[\[output\]\] 1: unknown key"),
    ],
)
def test_a_wrong_port_is_refused(tmp_path, edit, message):
    path = twncc.save_network(FUSION, tmp_path)
    path.write_text(path.read_text().replace(*edit))
    with pytest.raises(TwnccError, match=message):
        twncc.load_network(path)


def test_data_must_have_frames_for_each_input(tmp_path):
    data, _ = data_of(FUSION)
    for wrong, message in [
        ({"x": data["x0"]}, r"takes x0 of shape \[4, 3, 2\] and x1 of shape \[3, 1, 1\]"),
        ({"x": np.ones((4, 3, 9))}, "has frames for 1 input"),
        ({"x0": data["x1"], "x1": data["x0"]}, r"x0: frames have shape \[3, 1, 1\]"),
        (data | {"x1": data["x1"][:3]}, "x0 has 4 and the data, x1 has 3"),
        (data | {"x1": data["x1"] * 1e4}, "x1: values run from"),
    ]:
        with pytest.raises(TwnccError, match=message):
            twncc.run(FUSION, wrong)
    with pytest.raises(TwnccError, match="takes only x"):
        twncc.run(HEADS, data)
    with pytest.raises(TwnccError, match="several inputs; --window takes only x"):
        twncc.run(FUSION, data, window=2)
    with pytest.raises(TwnccError, match="several inputs; training takes only x"):
        twncc.train_network(tmp_path, data=data | {"y": [0, 1, 0, 1]})


@pytest.mark.parametrize("options", [{}, {"input_interval": 5}, {"parallel_inputs": 3}])
def test_each_port_may_stop_while_the_others_run(tmp_path, options):
    manifest = check_in_bench(FUSION, tmp_path, **options)
    assert [port.prefix for port in manifest.inputs] == ["s0_axis", "s1_axis"]
    assert [(port.prefix, port.name) for port in manifest.outputs][:2] == [
        ("m0_axis", "scores"),
        ("m1_axis", "scaled"),
    ]


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ((top, "Cat", lambda rooms: rooms[0]), "wrong value|hangs"),
        ((Pace, "throttles", ()), "wrong (latency|cycles)"),
    ],
    ids=["a fork ignores an output that stalls", "an input runs ahead of its pace"],
)
def test_a_planted_fault_is_noticed(patch, message, tmp_path, monkeypatch):
    monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=message):
        check_in_bench(FUSION, tmp_path, input_interval=5)


def test_sim_and_the_report_cover_every_port(tmp_path):
    data, expected = data_of(FUSION)
    twncc.save_network(FUSION, tmp_path)
    design = twncc.generate(tmp_path, tmp_path / "rtl", effort="fast", port_bits=8, argmax=True)
    pauses = ["none", "one-late", "one-stopped", "reset"]
    result = twncc.simulate(design.folder, data=data, pauses=pauses, **ICARUS)
    # Only the output that is marked as scores gets an argmax.
    assert result.outputs.tolist() == [[np.argmax(row[:3]), *row[3:]] for row in expected]
    assert result.latency == max(port.latency for port in design.manifest.outputs)
    assert "| `m2_axis_tkeep` | out | 1 |" in (design.folder / "README.md").read_text()
    assert 'axis:1.0 s1_axis TDATA"' in (design.folder / "fusion.v").read_text()
    page = twncc.write_report(tmp_path, data=data).path.read_text()
    assert all(f"<b>{name}</b>" in page for name in ("image", "signal", "scores"))


def test_a_wrong_value_at_a_later_output_is_found(tmp_path):
    file = twncc.generate(HEADS, tmp_path, effort="fast").folder / "heads.v"
    file.write_text(
        file.read_text().replace("assign m1_axis_tdata = ", "assign m1_axis_tdata = 4 ^ ")
    )
    with pytest.raises(CheckFailed, match=r"output 1, frame 0, position \[0, 0\], channel 0"):
        twncc.simulate(tmp_path, pauses="none", **ICARUS)


def test_each_output_marks_a_damaged_frame(tmp_path):
    data, expected = data_of(HEADS)
    design = twncc.generate(HEADS, tmp_path, effort="fast", framing="video")
    assert [port.frame_error for port in design.manifest.outputs] == [
        "frame_error0",
        "frame_error1",
    ]
    pauses = ["none", "one-stopped", "lost-beat"]
    assert twncc.simulate(tmp_path, data=data, pauses=pauses, **ICARUS).outputs.tolist() == expected


@pytest.mark.slow
def test_the_compiled_driver_plays_the_clocks_that_cocotb_does(tmp_path):
    twncc.generate(FUSION, tmp_path, effort="fast")
    options = {"pauses": ["random", "one-late", "one-stopped"], "frames": 3, "allow_constant": True}
    compiled = twncc.simulate(tmp_path, driver="compiled", **options)
    assert compiled.runs == twncc.simulate(tmp_path, simulator="icarus", **options).runs


def test_the_c_model_has_the_ports_end_to_end(tmp_path):
    x = network_frames(FUSION, count=4, seed=1)
    assert outputs(build(tmp_path, FUSION), x) == data_of(FUSION)[1]
    header = (tmp_path / "net_model.h").read_text()
    assert re.findall(r"(\w+PUT\d)_START (\d+)", header)[1:4] == [
        ("NET_MODEL_INPUT1", "24"),
        ("NET_MODEL_OUTPUT0", "0"),
        ("NET_MODEL_OUTPUT1", "3"),
    ]


def test_the_c_model_writes_the_vectors_of_large_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("twncc.emit.project._MOST_VECTOR_VALUES", 0)
    twncc.generate(FUSION, tmp_path, effort="fast")
    subprocess.run(["make", "SIM=icarus", "PAUSES=none"], cwd=tmp_path, check=True)
    assert "<failure" not in (tmp_path / "results.xml").read_text()


def test_one_input_and_one_output_add_no_keys(tmp_path):
    twncc.generate(replace(HEADS, named_outputs=()), tmp_path, effort="fast")
    assert not {"inputs", "outputs"} & json.loads((tmp_path / "manifest.json").read_text()).keys()


def test_what_has_no_meaning_for_several_ports_is_refused(tmp_path):
    with pytest.raises(TwnccError, match="--bus is for a network with one input and one output"):
        twncc.generate(HEADS, tmp_path, bus="wishbone")
    with pytest.raises(TwnccError, match="--framing is for a network with one input"):
        twncc.generate(FUSION, tmp_path, framing="last")
    with pytest.raises(TwnccError, match="a board's link is for a network with one input"):
        twncc.build(HEADS, tmp_path, board="icebreaker")
    with pytest.raises(TwnccError, match="a board's link"):
        twncc.run(HEADS, np.ones((1, 4, 3, 2)), simulate=tmp_path)
