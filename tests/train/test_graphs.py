"""Architectures with branches, groups and dilation, from the file to the integer model."""

import numpy as np
import pytest

import twncc
from tests.train.toy import EVERYTHING, stripes
from twncc.datasets.split import DataSplit
from twncc.ir.load import load_network
from twncc.train.architecture import read_architecture
from twncc.train.layers import as_reals
from twncc.train.model import Learner


@pytest.mark.parametrize("arch", [EVERYTHING, "residual", "separable", "dilated"])
def test_the_graph_computes_what_keras_does(arch):
    data = DataSplit(*stripes(20, seed=0))
    architecture = read_architecture(arch, data, data)
    frames = data.x.reshape(-1, *architecture.shape).astype(float)
    learner = Learner(architecture, frames=frames, seed=0)
    prepared = learner.prepare(frames)
    learner.model(prepared, training=True)  # Batch-norm's averages move from where they start.
    expected = as_reals(learner.model(prepared))
    assert np.abs(learner.graph().real(frames) - expected).max() < 1e-4 * np.abs(expected).max()
    assert (
        arch is EVERYTHING
        or architecture.blocks[-2].layer.output(learner.graph().tensors[-4]).positions == 1
    )


def test_branches_groups_and_pools_train(tmp_path):
    result = twncc.train_network(tmp_path, data=stripes(400, seed=0), arch=EVERYTHING)
    assert result.accuracy > 0.95 and abs(result.accuracy - result.float_accuracy) < 0.03
    made = {layer.kind for layer in load_network(result.path).layers}
    assert made >= {
        "add",
        "affine",
        "concat",
        "conv",
        "dense",
        "maxpool",
        "pad",
        "sumpool",
        "table",
    }
    assert [each.inputs for each in result.layers] == [9, 9, 18, 16, 24]


def test_a_flat_frame_that_is_too_wide_for_a_port_can_still_be_generated(tmp_path):
    random = np.random.default_rng(0)
    data = random.normal(size=(40, 8200)), random.integers(0, 2, 40)
    result = twncc.train_network(tmp_path, data=data, arch={"layer": [{"kind": "dense"}]}, epochs=1)
    assert twncc.run(result.path, data).accuracy is not None
    assert twncc.generate(result.path, tmp_path / "rtl", effort="fast").manifest.input.beats == 8200
