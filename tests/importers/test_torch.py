"""Live PyTorch modules. PyPI's PyTorch brings CUDA, so these run only where it is installed."""

import numpy as np
import pytest

import twncc
from tests.test_docs import blocks

torch = pytest.importorskip("torch")
nn = torch.nn


def test_the_page_trains_and_imports_ternary_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks("docs/pytorch.md", "python")), page := {})
    result = page["result"]
    assert [layer.weights for layer in result.layers if layer.weights] == ["ternary"] * 3
    assert result.accuracy > 0.9 and result.agreement > 0.99
    assert page["model"].training


def small():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(2, 3, (2, 3)), nn.Dropout(), nn.Flatten(), nn.Linear(36, 4))


def test_the_input_shape_has_its_channels_last(tmp_path):
    module, x = small(), np.random.default_rng(0).random((20, 2, 4, 6), np.float32)
    twncc.import_model(module, tmp_path, input_shape=(4, 6, 2), input_range=(0, 1))
    result, expected = twncc.run(tmp_path, {"x": x}), module.eval()(torch.tensor(x)).detach()
    np.testing.assert_allclose(np.ldexp(result.output, -result.frac), expected, atol=0.01)


@pytest.mark.parametrize(
    ("shape", "words"), [(None, "pass data or input_shape"), ((4, 7, 2), r"shape \[2, 4, 7\]")]
)
def test_a_missing_or_wrong_shape(shape, words, tmp_path):
    with pytest.raises(twncc.TwnccError, match=words):
        twncc.import_model(small(), tmp_path, input_shape=shape, input_range=(0, 1))


def test_brevitas_keeps_its_quantisers(tmp_path):
    quantized = pytest.importorskip("brevitas.nn")
    torch.manual_seed(0)
    module = nn.Sequential(
        quantized.QuantIdentity(bit_width=6),
        quantized.QuantConv2d(2, 3, (2, 3), weight_bit_width=2),
        quantized.QuantReLU(bit_width=3),
        nn.Flatten(),
        quantized.QuantLinear(36, 4, weight_bit_width=4),
    )
    module(x := torch.randn(50, 2, 4, 6))
    result = twncc.import_model(module, tmp_path, data={"x": x.numpy()})
    assert [layer.weights for layer in result.layers if layer.weights] == ["ternary", "integer"]
    assert result.error < 0.01


@pytest.mark.parametrize(("kind", "first"), [("GRU", True), ("LSTM", False), ("RNN", False)])
def test_recurrent_layers_with_the_batch_first_or_second(kind, first, tmp_path):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = getattr(nn, kind)(3, 4, num_layers=2, batch_first=first)
            self.dense = nn.Linear(4, 2)

        def forward(self, x):
            y, _ = self.cell(x)
            return self.dense(y[:, -1] if first else y[-1])

    torch.manual_seed(0)
    module, x = Net(), torch.randn(20, 5, 3)
    data = {"x_train": x.numpy(), "x_test": x.numpy()}
    twncc.import_model(module, tmp_path, data=data, weight_bits=12, act_bits=12)
    result, expected = twncc.run(tmp_path, data), module(x if first else x.transpose(0, 1))
    np.testing.assert_allclose(np.ldexp(result.output, -result.frac), expected.detach(), atol=0.003)


@pytest.mark.parametrize("mode", ["linear", "nearest-exact"])
def test_upsampling_that_the_exporter_would_spell_as_gathers(mode, tmp_path):
    module = nn.Upsample(scale_factor=3, mode=mode)
    x = np.random.default_rng(0).random((20, 1, 8), np.float32)
    twncc.import_model(module, tmp_path, input_shape=(8, 1), input_range=(0, 1))
    (output,) = twncc.run(tmp_path, {"x": x}).outputs
    np.testing.assert_allclose(output.real, module(torch.tensor(x))[:, 0], atol=0.01)


def test_several_inputs_and_a_dictionary_of_outputs(tmp_path):
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.dense = nn.Conv2d(2, 3, (2, 3)), nn.Linear(5, 3)

        def forward(self, image, row):
            features = self.conv(image).relu()
            return {"map": features, "all": (features.mean((2, 3)) + self.dense(row),)}

    torch.manual_seed(0)
    module, x = Heads(), (torch.rand(20, 2, 4, 6), torch.rand(20, 5))
    twncc.import_model(module, tmp_path, input_shape=[(4, 6, 2), (5,)], input_range=(0, 1))
    found, expected = twncc.run(tmp_path, {"x0": x[0].numpy(), "x1": x[1].numpy()}), module(*x)
    for ours, theirs in zip(found.outputs, (expected["map"], *expected["all"]), strict=True):
        np.testing.assert_allclose(ours.real, theirs.detach().flatten(1), atol=0.01)
