"""Training for streams: windows that share work, and a target for each sample."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import twncc
from twncc.api.budget import BudgetOptions, for_stream
from twncc.cli import main
from twncc.datasets.load import load_dataset
from twncc.datasets.spec import DataSpec, with_options
from twncc.datasets.split import DataSplit
from twncc.errors import TwnccError
from twncc.ir.ops import Conv, Pool
from twncc.ir.streaming import Replay
from twncc.passes.streaming import streaming_form
from twncc.train.architecture import read_architecture
from twncc.train.outline import outline
from twncc.train.streaming import overlapped

CONV, DENSE = {"kind": "conv", "filters": 4}, {"kind": "dense"}


def pads(source, shape, *, hop):
    data = DataSplit(np.zeros((2, *shape)), np.arange(2))
    graph, _ = outline(read_architecture(source, data, data, hop=hop), data.x)
    windows = [(n, each) for n, each in enumerate(graph.layers) if isinstance(each, Conv | Pool)]
    assert graph.input_shape[0] == shape[0] and len(graph.input_shape) == 2
    return any(layer.axes(graph.inputs_of(n)[0])[0].padded for n, layer in windows)


@pytest.mark.parametrize("preset", [None, "lenet", "residual", "separable", "dilated", "radio"])
@pytest.mark.parametrize("shape", [(5, 3), (32, 16), (200,)])
def test_no_preset_pads_windows_that_overlap(preset, shape):
    assert not pads(preset, shape, hop=2)


def test_padding_stays_where_it_is_asked_for_or_costs_nothing():
    assert pads({"layer": [CONV | {"padding": "same"}, DENSE]}, (32, 2), hop=2)
    assert not pads({"layer": [CONV, DENSE]}, (32, 2), hop=2)
    assert pads(None, (32, 2), hop=32)


def test_a_network_keeps_its_hop_and_says_how_to_stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = np.arange(64) % 2
    np.savez("cut.npz", x=np.random.default_rng(0).normal(y[:, None, None], 1, (64, 12, 6)), y=y)
    (tmp_path / "a.toml").write_text('[[layer]]\nkind="conv"\nfilters=4\n[[layer]]\nkind="dense"')
    words = "train --data cut.npz --hop 3 --arch a.toml --epochs 1"
    printed = CliRunner().invoke(main, words.split()).stdout
    assert "`twncc gen --stream` builds hardware that answers every 3 samples" in printed
    form = streaming_form(twncc.load_network("."))
    assert (form.hop, form.window) == (3, 12)
    assert not any(isinstance(layer, Replay) for layer in form.layers)


def test_the_start_of_a_frame_is_not_learnt(tmp_path):
    """The target is the signal three samples ago, and wild where a frame cannot know that."""
    x = np.random.default_rng(0).normal(size=(200, 16, 1))
    y = np.roll(x, 3, axis=1)
    y[:, :3] = 3
    delay = {"kind": "conv", "kernel": 4, "padding": "causal", "ternary": False}
    arch = {"training": {"batch_size": 8, "learning_rate": 0.05}, "layer": [delay]}
    scores = twncc.train_network(tmp_path, data=(x, y), arch=arch, epochs=4).scores
    assert scores.rmse < 0.05
    assert scores.input_rmse == pytest.approx(2**0.5, rel=0.1)


def test_a_short_recording_is_trained_on_in_overlapping_frames():
    ramp, options = np.arange(200.0), {"window": 20, "per_sample": True}
    train = load_dataset(with_options((ramp, -ramp), options), training=True).train
    more = overlapped(train)
    assert sorted(more.x[:, 0, 0]) == [*range(141)]  # The last two frames are held out.
    assert (np.diff(more.x, axis=1) == 1).all() and np.array_equal(more.targets, -more.x)


SIGNAL = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["noisy", "clean"])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SIGNAL, {"label": "clean", "per_sample": True, "window": 20}, "sees further than that"),
        (SIGNAL, {"label": "clean", "arch": "causal", "window": 20}, "such as --window"),
        (SIGNAL, {"label": "clean", "per_sample": True, "window": 40, "arch": "mlp"}, "be a conv"),
        ((np.random.rand(9, 8, 8, 3), np.arange(9) % 2), {"hop": 1}, "--hop is for signals"),
        ((np.random.rand(9, 40, 1), np.random.rand(9, 20, 1)), {}, r"targets have shape \[20, 1\]"),
        ((np.random.rand(9, 40, 1), np.arange(9) % 2), {"per_sample": True}, "already cut"),
    ],
)
def test_what_does_not_suit_a_stream_is_refused(tmp_path, data, options, message):
    with pytest.raises(TwnccError, match=message):
        twncc.train_network(tmp_path, data=data, **options)


def test_a_budget_prices_the_design_that_will_be_built():
    def goal(spec, *, signal=False, **options):
        budget = BudgetOptions(**{"device": "up5k", "clock": 12} | options).read()
        goal = for_stream(budget, spec, signal=signal).goal
        return goal.stream, goal.hop, goal.sample_rate

    assert goal(DataSpec(hop=8), sample_rate=100) == (True, 8, 100)
    assert goal(DataSpec(hop=8, sample_rate=8000), signal=True) == (True, None, 8000)
    assert goal(DataSpec(hop=8, sample_rate=8000), fps=5) == (False, None, None)
    assert goal(DataSpec(sample_rate=8000)) == (False, None, None)
    with pytest.raises(TwnccError, match="--sample-rate need a budget"):
        goal(DataSpec(), device=None, sample_rate=100)
