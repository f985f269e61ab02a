"""Whole networks under cocotb and Verilator."""

import subprocess
from pathlib import Path

import pytest

import twncc
from tests.networks import check_in_verilog, conv, network, random_network, random_options
from tests.random_graphs import random_graph

pytestmark = pytest.mark.slow

DEMO = Path(__file__).parents[2] / "data" / "mnist"


def assert_clean(manifest, folder):
    """Verilator's strictest lint finds nothing, and nothing tells it to look away."""
    command = ["verilator", "--lint-only", "-Wall", *manifest.sources]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert not any("lint_off" in (folder / name).read_text() for name in manifest.sources)


def test_the_serial_demo_network_is_clean(tmp_path):
    """tests/test_docs.py simulates this form."""
    assert_clean(twncc.generate(DEMO, tmp_path, serial=True, effort="fast").manifest, tmp_path)


def test_the_demo_network(tmp_path):
    manifest = twncc.generate(DEMO, tmp_path, effort="fast").manifest
    assert_clean(manifest, tmp_path)
    result = twncc.simulate(tmp_path, data="mnist5k", frames=20)
    assert result.cycles_per_frame == 784
    assert result.accuracy >= 0.9


@pytest.mark.parametrize(("draw", "seed"), [(random_network, 25), (random_graph, 9)])
def test_verilator_agrees_with_the_naive_model(draw, seed, tmp_path):
    net = draw(seed)
    check_in_verilog(net, tmp_path, simulator="verilator", **random_options(seed, net))


@pytest.mark.parametrize("seed", range(30))
def test_verilators_lint_and_yosys_accept_it(seed, tmp_path):
    options = {
        "serial": bool(seed % 2),
        "input_interval": (1, 1, 3, 7, 200)[seed % 5],
        "target": ("generic", "xilinx", "ice40", "ecp5")[seed // 2 % 4],
    }
    net = random_graph(seed) if seed % 7 < 5 else random_network(seed)
    manifest = twncc.generate(net, tmp_path, effort="fast", **options).manifest
    script = f"hierarchy -check -top {manifest.top}; proc; check -assert"
    if options["target"] in ("xilinx", "ecp5"):
        script = f"read_verilog -lib -DNO_INCLUDES +/{options['target']}/cells_sim.v; {script}"
    run = subprocess.run(
        ["yosys", "-qp", script, *manifest.sources], cwd=tmp_path, capture_output=True
    )
    assert (run.returncode, run.stderr) == (0, b"")
    assert_clean(manifest, tmp_path)


def test_valid_falls_as_soon_as_reset_comes(tmp_path):
    """A stream with no gaps has a beat on offer when each of the three resets comes."""
    check_in_verilog(network((40, 1), conv(1, 2, (1,))), tmp_path, pauses="none,reset")
