"""Random graphs in simulated Verilog: values and cycles, under pauses and reset.

`TWNCC_RANDOM_GRAPHS=250:500` chooses other seeds.
"""

import os
import re

import pytest

from tests.random_graphs import random_graph, random_graph_options, with_more_ports
from tests.verilog_bench import check_in_bench
from twncc import TwnccError
from twncc.schedule import handshakes

SEEDS = range(*map(int, os.environ.get("TWNCC_RANDOM_GRAPHS", "32").split(":")))


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.quick] * (seed < 8)) for seed in SEEDS]
)
def test_verilog_equals_the_model(seed, tmp_path, monkeypatch):
    if seed % 3:
        # Time it as a camera's frame is timed: with jumps over rows that repeat.
        monkeypatch.setattr(handshakes, "_LEAST_BAND", 1)
    net = random_graph(seed, cells=True)
    net = with_more_ports(seed, net) if seed % 4 == 3 else net
    options = random_graph_options(seed, net)
    if seed % 5 == 4:
        options["latency"] = 10**6  # Any limit brings fused forms at every rate.
    try:
        check_in_bench(net, tmp_path, **options)
    except TwnccError as error:
        usable = re.search(r"--parallel-inputs \d+ cannot work.*can: (.*)$", str(error))
        if not usable:
            raise
        count = max(n for n in map(int, usable[1].split(",")) if n <= 16)
        check_in_bench(net, tmp_path, **options | {"parallel_inputs": count})
