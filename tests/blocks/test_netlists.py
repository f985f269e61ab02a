"""Whole networks as Yosys synthesises them, since no other simulation sees vendors' primitives."""

import json
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import twncc
from tests import reference
from tests.networks import affine, conv, network, ternary
from tests.verilog_bench import check_design, library_flags
from twncc.ir.ops import Conv, Dense, MaxPool
from twncc.targets.families import family_named
from twncc.targets.families.ecp5 import adders as ecp5_adders

OPTIONS = {"xilinx": "-noclkbuf -nodsp", "ecp5": "-nodsp"}
WEIGHTS = np.random.default_rng(0).integers(-4, 4, (4, 3))
TREES = network(
    (64, 1),
    Conv("words", WEIGHTS, (4,), (2,), "same", weight_frac=0),
    conv(3, 3, (2,), (4,), name="digits", digit_width=3),
    conv(3, 2, (2,), (4,), name="bits", digit_width=1),
    bits=2,
)
LAYERS = network(
    (12, 4),
    conv(4, 4, (3,), padding="same"),
    MaxPool("pool", (2,), (2,)),
    affine([0.83, -0.67, 0.45, 1], [0, 1, 2, 3], bits=4),
    Dense("dense", ternary(24, 4)),
    bits=3,
)


def check_netlist(net, folder, target, **options):
    """Returns the vendor cells that the design uses."""
    design = twncc.generate(net, folder, target=target, effort="fast", **options)
    sources = design.manifest.sources
    flow = family_named(target).flow
    flow = replace(flow, command=f"{flow.command} {OPTIONS[target]}")
    script = [f"read_verilog {' '.join(sources)}", *flow.script("net", until="check")]
    script += ["splitnets", "write_verilog -noattr netlist.v"]
    subprocess.run(["yosys", "-q", "-p", "; ".join(script)], cwd=folder, check=True)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["sources"] = ["netlist.v"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    half = 1 << net.input.format.bits - 1
    x = np.random.default_rng(1).integers(-half, half, (3, *net.input.shape))
    expected = [reference.evaluate(net, frame) for frame in x]
    check_design(folder, x, expected, flags=library_flags(target))
    text = "".join((folder / name).read_text() for name in sources)
    return " ".join(re.findall(r"^module net_\w+?_((?:add|choose)_\w+)", text, re.MULTILINE))


def test_trees_of_words_digits_and_bits(tmp_path):
    cells = check_netlist(TREES, tmp_path, "xilinx")
    assert all(
        re.search(kind, cells)
        for kind in ("_signed", "digit3_registered", "_[pm]{3}_[pm]{3}_digit1")
    )


@pytest.mark.parametrize(
    ("target", "interval", "kinds"),
    [
        ("xilinx", 1, [r"word\w+_gated", "add_weighted", "choose_2x"]),
        ("xilinx", 2, [r"digit\d+_gated"]),
        ("ecp5", 4, [r"chain_p+_digit\d_gated", "chain_p*m", "add_gated", "choose_"]),
    ],
)
def test_column_chains_pools_and_accumulators(tmp_path, only_form, target, interval, kinds):
    only_form("columns", "folded")
    cells = check_netlist(LAYERS, tmp_path, target, serial=True, input_interval=interval)
    assert all(re.search(kind, cells) for kind in kinds), cells


def test_a_folded_engine(tmp_path, only_form):
    only_form("engine")
    net = network((4, 7), conv(7, 2, (2,)), bits=3)
    cells = check_netlist(net, tmp_path, "xilinx", fps=5e6, clock=100)
    assert all(kind in cells for kind in ("add_weighted", "add_ppp")), cells


def test_a_fault_in_the_primitives_alone_is_noticed(tmp_path, monkeypatch, only_form):
    only_form("columns", "folded")
    monkeypatch.setattr(ecp5_adders, "_never", lambda *bits: bits[0] if bits else 0)
    with pytest.raises(AssertionError, match="wrong value"):
        check_netlist(LAYERS, tmp_path, "ecp5", serial=True, input_interval=2)
