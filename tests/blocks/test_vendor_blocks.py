"""The blocks that take another shape for a vendor's adders: column chains and accumulators.

`TWNCC_RANDOM_VENDOR=100:300` chooses other seeds.
"""

import os

import numpy as np
import pytest

from tests.networks import random_format
from tests.verilog_bench import check_in_bench, library_flags
from twncc.ir.graph import Input, Network
from twncc.ir.ops import Conv, Dense
from twncc.schedule.forms import dense

SEEDS = range(*map(int, os.environ.get("TWNCC_RANDOM_VENDOR", "12").split(":")))


def check(net, folder, **options):
    """As a simulator sees the design, and again with the primitives that synthesis sees."""
    check_in_bench(net, folder, **options)
    check_in_bench(net, folder, flags=library_flags(options["target"]), **options)


def target(seed):
    return "ecp5" if seed % 3 == 2 else "xilinx"


@pytest.mark.parametrize("seed", SEEDS)
def test_column_chains_of_any_kernel_and_padding(seed, tmp_path, only_form):
    only_form("columns")
    rng = np.random.default_rng([seed, 6])
    kernel, channels = int(rng.integers(2, 8)), int(rng.integers(1, 4))
    before, interval = int(rng.integers(kernel)), int(rng.choice([1, 1, 2, 3, 5]))
    # With fewer outputs than columns, digits would be too slow for this form.
    padding = (
        (before, int(rng.integers(kernel - before)) if interval == 1 else kernel - 1 - before),
    )
    weights = rng.integers(-1, 2, (kernel * channels, rng.integers(1, 7)))
    layer = Conv("conv", weights, (kernel,), (1,), padding)
    net = Network("net", (Input((9, channels), random_format(rng, most=7)),), (layer,))
    check(net, tmp_path, target=target(seed), input_interval=interval)


@pytest.mark.parametrize("seed", SEEDS)
def test_accumulators_of_any_number_of_lanes(seed, tmp_path, only_form, monkeypatch):
    only_form("folded")
    rng, lanes, folds = np.random.default_rng([seed, 7]), 1 + seed % 12, dense.folds
    monkeypatch.setattr(
        dense,
        "folds",
        lambda *given: [each for each in folds(*given) if each.blocks[-1].input.lanes == lanes],
    )
    limit = int(rng.choice([1, 1, 1, 8]))
    weights = rng.integers(-limit, max(limit, 2), (3 * lanes, rng.integers(1, 5)))
    layer = Dense("dense", weights, weight_frac=0)
    net = Network("net", (Input((3, lanes), random_format(rng, most=7)),), (layer,))
    check(net, tmp_path, target=target(seed + seed // 12), input_interval=2)
