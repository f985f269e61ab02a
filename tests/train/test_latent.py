"""A network in training for a budget: its channels, its prices, and what is exported of it."""

from dataclasses import replace

import numpy as np
import pytest

from tests import reference
from tests.train.toy import EVERYTHING, stripes
from twncc.api.budget import BudgetOptions
from twncc.datasets.split import DataSplit
from twncc.ir.model import quantize_input
from twncc.passes.convert import convert
from twncc.train.architecture import read_architecture
from twncc.train.market import Market
from twncc.train.prices import Bill, Choice, Quoter, load_of
from twncc.train.start import Start, suited, thinned, untrained

TABLE = {"layer": [{"kind": "dense", "units": units} for units in (12, 8)] + [{"kind": "dense"}]}


def thin(arch, x, y, share):
    """Untrained, and cut to a `share` of its LUTs. Each weight has a worth of its own."""
    data = DataSplit(x, y)
    architecture = read_architecture(arch, data, data, budgeted=True)
    frames = x.reshape(-1, *architecture.shape).astype(float)
    budget = BudgetOptions(max_luts=5000).read()
    quoter = Quoter(budget, lambda graph: convert(graph, frames, name="thin").network)
    latent = untrained(architecture, frames, seed=0)
    latent = thinned(suited(latent, quote := quoter(thinned(latent, frames))), frames)
    random = np.random.default_rng(0)
    prices = Start.of(latent, Bill.of(latent, quote), quoter, frames).prices
    assert load_of(latent, Choice.of(latent), prices) == pytest.approx(quote.load)
    filters = {
        name: replace(
            each,
            fisher=random.lognormal(0, 2, each.bias.shape) + 0 * each.fisher,
            bias=random.normal(0, 0.3, each.bias.shape),
        )
        for name, each in latent.filters.items()
    }
    market = Market(replace(latent, filters=filters), frames, prices, settled=False)
    latent = market.within(share * quote.load).measured(frames)[0]
    assert load_of(latent, Choice.of(latent), prices) <= share * quote.load
    return latent, frames, quoter, quote


def in_keras(latent, frames):
    from twncc.train.layers import as_reals
    from twncc.train.student import Student

    student = Student(latent, np.zeros(1))
    student.set(blend=1.0, frozen=True)
    return as_reals(student.model(student.prepare(frames)))


def test_a_table_costs_what_its_prices_say_and_is_exact_in_integers():
    random = np.random.default_rng(0)
    x = random.integers(0, [2, 16, 16, 200, 1000, 5], (200, 6))
    latent, frames, quoter, before = thin(TABLE, x, np.arange(200) % 4, 0.6)
    assert not latent.live.all()
    assert any(np.ptp(each.step) and np.ptp(each.bits) for each in latent.levels.values())
    assert quoter(latent).load == pytest.approx(0.6 * before.load, rel=0.25)
    network = quoter.convert(latent.exported())
    integers = [reference.evaluate(network, x) for x in quantize_input(network.input, frames)]
    # Only the last bias is rounded, which moves each output by a constant.
    errors = np.ldexp(integers, -network.tensors[-1].frac) - in_keras(latent, frames)
    assert np.ptp(errors, axis=0).max() < 1e-4
    assert np.abs(errors).max() < 0.1


def test_channels_that_are_dropped_change_no_output_of_a_branching_graph():
    layers = [
        each | {"filters": 8} if each.get("filters") else each for each in EVERYTHING["layer"]
    ]
    layers[4] = layers[4] | {"groups": 1}
    latent, frames, *_ = thin({"layer": layers}, *stripes(12, seed=0), 0.8)
    widths = {name: len(each.bias) for name, each in latent.compact().filters.items()}
    assert widths["stem"] == widths["conv2"]
    assert min(widths["stem"], widths["conv3"], widths["conv4"]) < 8
    assert latent.exported().real(frames) == pytest.approx(in_keras(latent, frames), abs=1e-3)
