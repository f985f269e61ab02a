"""`sim` passes only outputs that it has seen move, and only a design that is not stale."""

import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import twncc
from tests import reference, toy_design
from tests.emit.test_project import make
from tests.networks import affine, conv, network, ternary
from twncc import CheckFailed
from twncc.cli import main
from twncc.emit.exercise import THOROUGH, Coverage
from twncc.fixed import Format
from twncc.ir.model import evaluate
from twncc.ir.ops import Dense, Relu, Table


def bands(weights, centres, *, bits):
    """Gives 1 only where each column's sum is within 1 of its centre, from binary activations."""
    weights, centres = np.array(weights), np.array(centres)
    count = 2 * len(centres)
    edges = np.concatenate([2 - centres, 2 + centres])
    return network(
        weights.shape[:1],
        Dense("sums", np.hstack([weights, -weights])),
        affine([1] * count, edges, bits=1, signed=False, name="edges"),
        Dense("votes", np.ones((count, 1), int)),
        affine([1], [1 - count], bits=1, signed=False, name="all"),
        bits=bits,
    )


BAND = bands([[1], [1], [-1]], [12345], bits=16)
NEVER = bands([[1, 1]] * 4, [100, 900], bits=12)


def searched(net, *, lanes=None):
    zeros = np.zeros((2, *net.input.shape), int)
    coverage = Coverage(net, evaluate(net, zeros), lanes=[lanes or net.tensors[-1].channels])
    return coverage.search(seed=0, batches=THOROUGH), coverage.idle_channels


@pytest.mark.parametrize(
    "net",
    [
        bands([[1]], [12345], bits=16),
        bands([[1]], [123456789], bits=32),
        BAND,
        bands(np.eye(3, dtype=int), [1234, -777, 301], bits=12),
        bands(ternary(200, 1), [4321], bits=8),
        network([1], Table("spike", np.array([0, 1, 0]), 12345, Format(1, 0, False)), bits=16),
    ],
    ids=["one input", "32 bits", "a sum", "a box", "200 inputs", "a table"],
)
def test_the_search_finds_a_narrow_band(net):
    (frame,), idle = searched(net)
    assert (reference.evaluate(net, frame), idle) == ([1], [])


def test_only_a_channel_that_is_proved_constant_is_excused():
    by_range = network([40], Dense("d", np.ones((40, 2), int) * [0, 1]))
    by_trial = bands([[1, 1]] * 2, [-9, 9], bits=5)
    assert [searched(net)[1] for net in (by_range, by_trial, NEVER)] == [[], [], [0]]


def test_a_channel_must_move_with_the_input_on_every_lane_that_carries_it():
    net = network((4, 1), Relu("relu"))
    y = np.array([[0, 5, 0, 7], [1, 5, 0, 7]]).reshape(2, 4, 1)
    assert Coverage(net, y, lanes=[1]).idle_channels == []
    assert Coverage(net, y, lanes=[2]).idle_channels == [0]


def tie_to_zero(design, *, bits):
    """Force the lowest `bits` of the output port low."""
    path = design.folder / f"{design.manifest.top}.v"
    text = path.read_text()
    assert text.count("assign m_axis_tdata = ") == 1
    mask = f"assign m_axis_tdata = ~{design.manifest.output.lanes * 64}'d{2**bits - 1} & "
    path.write_text(text.replace("assign m_axis_tdata = ", mask))


def test_an_output_tied_to_zero_is_found_in_a_narrow_band(tmp_path):
    design = twncc.generate(BAND, tmp_path, effort="fast")
    assert set((tmp_path / "vectors/output.hex").read_text().split()) == {"00", "01"}
    assert twncc.simulate(tmp_path, simulator="icarus", pauses="none").added_frames == 1
    tie_to_zero(design, bits=8)
    with pytest.raises(CheckFailed, match="frame 12, channel 0: the Verilog gives 0"):
        twncc.simulate(tmp_path, simulator="icarus")


def test_one_stuck_lane_is_found_though_the_data_never_moves_it(tmp_path):
    x = np.zeros((6, 2, 3, 2))
    x[:, 0, 0, 0] = x[:, 0, 0, 1] = np.arange(6)  # Lane 1 is their difference.
    data, edit = (x, np.zeros(6, int)), ("{3'd0, clip_data[9:5],", "{8'd0,")
    result = twncc.simulate(toy_design.write_network(tmp_path), data=data, simulator="icarus")
    assert (result.frames, result.added_frames, result.accuracy) == (6, 1, 1)
    assert len(result.outputs) == 6 and all(run.frames >= 7 for run in result.runs)
    with pytest.raises(CheckFailed, match=r"frame 6, .*channel 1: the Verilog gives 0"):
        twncc.simulate(toy_design.write_network(tmp_path, edit=edit), data=data, simulator="icarus")


def test_a_cores_stuck_output_is_found_though_the_data_never_moves_it(tmp_path):
    toy_design.write_core(tmp_path, serial=False, edit=("<= a - b;", "<= 0;"))
    with pytest.raises(CheckFailed, match="channel 1: the Verilog gives 0"):
        twncc.simulate(tmp_path, data=np.array([[1, 1], [2, 2]]), simulator="icarus")


def test_an_output_that_never_moves_passes_only_when_allowed(tmp_path):
    folder = twncc.generate(NEVER, tmp_path / "rtl", effort="fast").folder
    command = ["sim", str(folder), "--simulator=icarus", "--pauses=none"]
    refused = CliRunner().invoke(main, command)
    assert (
        refused.exit_code == 1
        and "no frame was found that moves output channel 0" in refused.stdout
    )
    allowed = CliRunner().invoke(main, [*command, "--allow-constant"])
    assert allowed.exit_code == 0 and "never moved: 1" in allowed.stdout
    for setting, status in (("ALLOW_CONSTANT=", 2), ("ALLOW_CONSTANT=1", 0)):
        found, log = make(folder, "SIM=icarus", "PAUSES=none", setting)
        assert (found, "has the same result" in log) == (status, status == 2)


def test_a_design_is_stale_once_its_network_has_changed(tmp_path):
    net = network((4, 2), conv(2, 3, (2,)))
    path = twncc.save_network(net, tmp_path / "project/model")
    folder = twncc.generate(path.parent, tmp_path / "project/out/rtl", effort="fast").folder
    path.write_text(f"# A comment changes nothing.\n{path.read_text()}")
    assert twncc.simulate(folder, simulator="icarus", pauses="none").passed

    np.savetxt(path.with_name("conv.csv"), -net.layers[0].weights, delimiter=",")
    result = CliRunner().invoke(main, ["sim", str(folder)])
    assert result.exit_code == 1 and f"is stale: {path} has changed" in result.stderr
    handed_over = shutil.copytree(folder, tmp_path / "elsewhere/out/rtl")
    assert twncc.simulate(handed_over, simulator="icarus", pauses="none").passed


def test_a_core_is_stale_once_its_matrix_has_changed(tmp_path):
    (matrix := tmp_path / "m.csv").write_text("a,b\n1,-1\n1,1\n")
    folder = twncc.generate_core(matrix, tmp_path / "rtl", bw=4, effort="fast").folder
    assert twncc.simulate(folder, simulator="icarus", pauses="none").passed
    matrix.write_text("a,b\n1,-1\n0,1\n")
    with pytest.raises(CheckFailed, match="is stale"):
        twncc.simulate(folder, simulator="icarus")
