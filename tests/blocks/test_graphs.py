"""The hard cases of graphs, in simulated Verilog, under pauses and reset."""

from dataclasses import dataclass

import numpy as np
import pytest

from tests.graph_cases import CASES, taps
from tests.networks import network
from tests.verilog_bench import check_design, check_in_bench
from twncc import generate
from twncc.emit.vectors import network_frames
from twncc.ir.graph import Graph
from twncc.ir.layer import Derived
from twncc.passes.convert import convert
from twncc.passes.real import AveragePool, Quantizer


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("options", [{}, {"serial": True, "input_interval": 3}], ids=str)
def test_hard_cases(name, options, tmp_path):
    net, x, _ = CASES[name]
    frames = network_frames(net, count=3, seed=1)
    if x:
        frames[0] = np.reshape(x, net.input.shape)
    check_in_bench(net, tmp_path, x=frames, **options)


@pytest.mark.parametrize(
    ("count_padding", "means"), [(False, [8, 14, 26, 32]), (True, [8, 7, 13, 8])]
)
def test_an_average_beside_padding(count_padding, means, tmp_path):
    ramp = 4 * np.arange(9).reshape(1, 3, 3, 1)
    pool = AveragePool("mean", (2, 2), (2, 2), "same", count_padding=count_padding)
    graph = Graph((Quantizer("in", 0, 255), pool, Quantizer("out", 0, 255)), {"input": (3, 3, 1)})
    design = generate(convert(graph, ramp, name="net").network, tmp_path / "rtl", effort="fast")
    check_design(design.folder, ramp, [means])


@dataclass(frozen=True, eq=False)
class Difference(Derived):
    kind = "difference"

    def lower(self, tensor):
        return taps([-1, 1], name=self.name)


def test_a_new_kind_needs_only_its_lowering(tmp_path):
    design = generate(network([4, 1], Difference("step")), tmp_path / "rtl", effort="fast")
    check_design(design.folder, [[1, 4, 9, -16]], [[3, 5, -25]])
