import subprocess
import sys

import numpy as np
import onnx
import pytest

import twncc
from tests.importers.models import Graph, assert_close, real_outputs, simulated_outputs
from twncc.importers.functions import FUNCTIONS
from twncc.ir.ops import Affine, Table


def check(graph, folder, *, frames=None, within=1e-5, opset=13, **options):
    """Import `graph`, and compare the network with qonnx's executor on other frames."""
    options = options if "data" in options else {"input_range": (-4, 4), **options}
    result = twncc.import_model(graph.save(folder, opset), folder / "net", **options)
    if frames is None:
        frames = np.random.default_rng(5).uniform(-1, 1, (60, *graph.shape[1:]))
    expected = np.moveaxis(graph.execute(frames, opset), 1, -1)
    found = real_outputs(twncc.load_network(folder / "net"), np.moveaxis(frames, 1, -1))
    assert_close(found, expected, within=within)
    assert len(np.unique(found, axis=0)) > len(found) / 2
    return result


@pytest.mark.slow
def test_the_published_model_gives_the_stored_classes_and_simulates(corpus, tmp_path):
    result = twncc.import_model(corpus / "qonnx/TFC_2W2A.onnx", tmp_path / "net", scale=1 / 255)
    classes = twncc.run(tmp_path / "net", corpus / "mnist.npz").output.argmax(axis=1)
    assert np.mean(classes == np.load(corpus / "qonnx/TFC_2W2A_classes.npz")["classes"]) >= 0.999
    assert result.input_range == pytest.approx((0, 255))
    design = twncc.generate(tmp_path / "net", tmp_path / "rtl", effort="fast")
    run = twncc.simulate(
        design.folder, data=corpus / "mnist.npz", frames=3, simulator="icarus", pauses=("none",)
    )
    assert run.outputs.argmax(axis=1).tolist() == classes[:3].tolist()


def test_without_a_scale_the_network_takes_what_the_model_takes(corpus, tmp_path):
    model = corpus / "qonnx/TFC_2W2A.onnx"
    with pytest.raises(twncc.TwnccError, match="pass --scale 1/255"):
        twncc.import_model(model, tmp_path, data="mnist5k")
    result = twncc.import_model(model, tmp_path)
    digits = np.load(corpus / "mnist.npz")["x_test"][:500] / 255
    stored = np.load(corpus / "qonnx/TFC_2W2A_classes.npz")["classes"][:500]
    assert twncc.run(result.network, digits).output.argmax(axis=1).tolist() == stored.tolist()


def test_a_convolutional_model_equals_the_executor_and_simulates(tmp_path):
    g = Graph(3, 8, 6).quant(1 / 31, 6)
    per_filter = np.array([0.3, 0.5, 0.7, 1.1]).reshape(4, 1, 1, 1)
    g.then("Conv", g.weights(4, 3, 3, 3, scale=per_filter), [0.1, -0.2, 0.3, 0.0], pads=[1] * 4)
    g.norm(4).then("Relu").quant(0.3, 3, signed=0)
    g.then("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    g.then("Conv", g.weights(5, 4, 2, 1, bits=1)).norm(5).quant(0.9, 2, narrow=1)
    g.then("Flatten").then("Gemm", g.weights(4, 45), [0.5, 1.0, -2.0, 0.0], transB=1, alpha=0.5)
    result = check(g, tmp_path)
    assert result.network.input.shape == (8, 6, 3)
    assert [x.weights for x in result.layers if x.weights] == ["ternary"] * 3
    assert result.agreement == 1 and result.layers[-1].error < 1e-4
    frames = g.random.uniform(-1, 1, (4, 8, 6, 3))
    found = simulated_outputs(result.network, frames, tmp_path)
    assert_close(found, g.execute(np.moveaxis(frames, -1, 1)), within=1e-5)


@pytest.mark.parametrize("pads", [0, 1])
@pytest.mark.parametrize("kind", ["BipolarQuant", "Quant"])
def test_bipolar_activations_take_zero_as_positive_and_pad_with_zero(kind, pads, tmp_path):
    def sign(g):
        return g.then(kind, 0.75) if kind == "BipolarQuant" else g.quant(0.75, 1)

    g = sign(Graph(2, 5, 5))
    # Sums of an even number of signs are often exactly zero.
    sign(g.then("Conv", g.weights(3, 2, 3, 3, bits=1, scale=0.5), pads=[pads] * 4))
    g.then("Conv", g.weights(2, 3, 3, 3, bits=1), pads=[pads] * 4)
    frames = np.random.default_rng(0).integers(-1, 2, (60, 2, 5, 5)).astype(float)
    layers = check(g, tmp_path, frames=frames).network.layers
    assert max(x.format.bits for x in layers[:-1] if isinstance(x, Affine)) == 1 + pads


@pytest.mark.parametrize(
    "settings",
    [
        {"bits": 3, "signed": 0, "narrow": 1},
        {"bits": 3, "signed": 0, "zero": 3.0},
        {"bits": 1, "signed": 0},
        {"bits": 4, "rounding_mode": "FLOOR"},
        {"bits": 4, "rounding_mode": "HALF_UP"},
    ],
)
def test_quantiser_settings(settings, tmp_path):
    g = Graph(2, 7).quant(1 / 8, 4)
    g.then("Conv", g.weights(3, 2, 3)).norm(3).quant(0.37, **settings)
    check(g.then("Conv", g.weights(2, 3, 3), pads=[1, 1]), tmp_path)


def test_exact_halves_round_to_even(tmp_path):
    g = Graph(6).quant(0.25, 3)
    g.then("MatMul", g.weights(6, 5, scale=1.0)).quant(0.5, 3)
    check(g, tmp_path, within=0)


def test_wider_weights_are_kept_exactly(tmp_path):
    g = Graph(6).quant(1 / 64, 8)
    scale = np.array([[0.01], [0.02], [0.07]])
    g.then("MatMul", g.node("Transpose", g.weights(3, 6, bits=4, scale=scale)), name="first")
    result = check(g, tmp_path)
    assert result.layers[1].weights == "integer"
    assert 1 < np.abs(result.network.layers[0].weights).max() <= 7


@pytest.mark.parametrize(
    ("size", "kernel", "attributes"),
    [
        ((6, 8), (3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
        ((7, 7), (3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
        ((8, 8), (7, 5), {"pads": [3, 2, 3, 2], "strides": [4, 2]}),
        ((5, 4), (2, 2), {"auto_pad": "SAME_LOWER"}),
        ((5, 4), (2, 2), {"auto_pad": "SAME_UPPER"}),
        ((7, 5), (2, 3), {"auto_pad": "VALID", "strides": [3, 1]}),
        ((9,), (3,), {"pads": [2, 0]}),
    ],
)
def test_paddings(size, kernel, attributes, tmp_path):
    g = Graph(2, *size).quant(1 / 8, 4)
    check(g.then("Conv", g.weights(3, 2, *kernel), **attributes), tmp_path)


def test_a_pool_in_ceil_mode(tmp_path):
    g = Graph(2, 5, 5).quant(1 / 8, 4)
    check(g.then("MaxPool", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1), tmp_path)


def test_a_model_converted_from_channels_last_keeps_its_input(tmp_path):
    g = Graph(5, 6, 2, batch="N").quant(1 / 8, 4).then("Transpose", perm=[0, 3, 1, 2])
    g.then("Conv", g.weights(3, 2, 2, 2)).then("Transpose", perm=[0, 2, 3, 1])
    g.then("Reshape", [-1, 60]).then("MatMul", g.weights(60, 4)).then("Softmax")
    result = twncc.import_model(g.save(tmp_path), tmp_path, input_range=(-4, 4))
    frames = np.random.default_rng(0).uniform(-1, 1, (20, 5, 6, 2))
    powers = np.exp(real_outputs(result.network, frames))
    assert_close(powers / powers.sum(axis=1, keepdims=True), g.execute(frames), within=1e-3)


def test_a_model_exported_for_a_fixed_batch(tmp_path):
    g = Graph(2, 3, 3, batch=7).quant(1 / 8, 4).then("Reshape", [7, 18])
    result = twncc.import_model(
        g.then("MatMul", g.weights(18, 3)).save(tmp_path), tmp_path, input_range=(-4, 4)
    )
    assert result.layers[-1].error < 1e-5


def test_arithmetic_with_constants(tmp_path):
    column = np.array([1.0, -2.0]).reshape(1, 2, 1, 1)
    g = Graph(2, 3, 3).then("Sub", column).then("Div", abs(column)).then("Neg")
    g.last = g.node("Sub", column[0], g.last)
    g.last = g.node("Mul", 0.5, g.last)
    check(g.then("Conv", g.weights(2, 2, 2, 2)).then("Add", column), tmp_path, within=1e-3)


@pytest.mark.parametrize(
    ("kind", "operands", "attributes"),
    [
        *((kind, (), {}) for kind in FUNCTIONS),
        *((kind, (), {"alpha": 0.3}) for kind in ("Celu", "Elu", "LeakyRelu")),
        ("Gelu", (), {"approximate": "tanh"}),
        ("Clip", (0.0, 1.5), {}),
        ("Clip", ("", 0.5), {}),
    ],
)
def test_element_wise_functions(kind, operands, attributes, tmp_path):
    g = Graph(4).quant(1 / 16, 5)
    g.then("MatMul", g.weights(4, 6, scale=0.5)).then(kind, *operands, **attributes)
    result = twncc.import_model(g.save(tmp_path, 20), tmp_path, input_range=(-4, 4))
    assert isinstance(result.network.layers[-1], Table) == (kind in FUNCTIONS)
    assert result.layers[-1].error < 1e-3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda g: g.then("Div", "x", name="ratio"), "'ratio' .Div.: of two tensors, only"),
        (lambda g: g.then("Relu").then("Concat", "x", axis=0), "batch axis"),
        (lambda g: g.then("GlobalMaxPool").then("Add", "x"), "they must be equal"),
        (lambda g: g.then("Pad", [0, 0, 1, 1] * 2, mode="reflect"), "only padding with zeros"),
        (lambda g: g.then("Pad", [0, 1, 1, 1] * 2), "works along the channels"),
        (lambda g: g.then("Slice", [0], [4], [2], [2]), "a step of 1"),
        (lambda g: g.then("Gather", [0, 2], axis=2), "but for channels"),
        (lambda g: g.then("QuantizeLinear", 1.0).then("Abs"), "computes on integers"),
        (lambda g: g.then("Relu", domain="os", name="r"), "'r' .Relu.*domain 'os'"),
        (lambda g: g.then("BipolarQuant", 1.0, domain="antigravity"), "domain 'antigravity'"),
        (lambda g: g.then("Conv", np.ones((2, 3, 1, 1))), "Conv.*cannot be run"),
        (lambda g: g.then("Softmax").then("Relu"), "softmax is supported only at the end"),
        (lambda g: g.then("Mul", np.arange(16.0).reshape(4, 4)), "each position"),
        (lambda g: g.then("Div", 0.0, name="d"), "'d' .Div.: it holds NaN or infinity"),
        (lambda g: g.then("Reshape", [2, 16]), "batch axis"),
        (lambda g: g.then("Cast", to=onnx.TensorProto.INT8), "cast"),
        (lambda g: g.quant(1.0, 2.5), "whole bit width"),
        (lambda g: g.then("Add", "nowhere"), "'nowhere' is not"),
        (lambda g: g.then("Identity"), "no layer that computes"),
        (lambda g: g.then("Add", g.node("Mul", np.ones((99999, 1)), np.ones(99999))), "limit"),
    ],
)
def test_refusals_name_the_node(make, message, tmp_path):
    with pytest.raises(twncc.TwnccError, match=f"model.onnx: .*{message}"):
        twncc.import_model(make(Graph(2, 4, 4)).save(tmp_path), tmp_path / "net")
    assert not (tmp_path / "net").exists()


def saved_apart(folder):
    g = Graph(4)
    model = g.then("MatMul", np.eye(4)).model()
    options = {"location": "model.onnx.data", "size_threshold": 0}
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, **options)
    return model


def test_weights_beside_the_model_are_read(tmp_path):
    saved_apart(tmp_path)
    network = twncc.import_model(tmp_path / "model.onnx", tmp_path, input_range=(-4, 4)).network
    assert np.array_equal(network.layers[0].weights, np.eye(4))


@pytest.mark.parametrize("location", ["../model.bin", "notes.txt", "model.link", "{}/model.bin"])
def test_no_other_file_is_read(location, tmp_path):
    (folder := tmp_path / "inner").mkdir()
    model = saved_apart(folder)
    for path in (tmp_path / "model.bin", folder / "notes.txt"):
        path.write_bytes((folder / "model.onnx.data").read_bytes())
    (folder / "model.link").symlink_to(tmp_path / "model.bin")
    model.graph.initializer[0].external_data[0].value = location.format(tmp_path)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(twncc.TwnccError, match="external data is read only from a file beside"):
        twncc.import_model(folder / "model.onnx", folder)


@pytest.mark.slow
def test_damaged_files_are_imported_or_refused_cleanly(tmp_path):
    g = Graph(2, 4).quant(1 / 8, 4)
    g.then("Conv", g.weights(2, 2, 1)).norm(2).then("Relu").then("Flatten")
    whole = g.then("Gemm", g.weights(8, 2)).save(tmp_path).read_bytes()
    random, refused = np.random.default_rng(0), 0
    for trial in range(100):
        damaged = bytearray(whole[: random.integers(1, len(whole))] if trial % 5 == 0 else whole)
        damaged[random.integers(len(damaged))] ^= 1 << random.integers(8)
        (tmp_path / "model.onnx").write_bytes(damaged)
        try:
            twncc.import_model(
                tmp_path / "model.onnx", tmp_path / "net", force=True, input_range=(-4, 4)
            )
        except twncc.TwnccError:
            refused += 1
    assert refused > 40


def test_awkward_and_repeated_names_stay_in_the_folder(tmp_path):
    g = Graph(4).then("MatMul", np.eye(4)).then("Tanh").then("MatMul", -np.eye(4)).then("Tanh")
    for node, name in zip(g.nodes, ["../up", "bad?", "../up", ""], strict=True):
        node.name = name
    (tmp_path / "m.onnx").write_bytes(g.model().SerializeToString().replace(b"bad?", b"bad\xff"))
    result = twncc.import_model(tmp_path / "m.onnx", tmp_path / "net", input_range=(-4, 4))
    assert result.layers[-1].error < 0.01
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "net"]
    assert len(twncc.load_network(result.path).layers) == len(result.network.layers)


def test_it_needs_no_tensorflow_and_names_a_missing_extra(tmp_path):
    g = Graph(4)
    path = g.then("MatMul", g.random.normal(size=(4, 2))).save(tmp_path)

    def without(package):
        script = f"import sys; sys.modules[{package!r}] = None; import twncc.__main__"
        command = [sys.executable, "-c", script, "import", path, "-o", tmp_path / package]
        command += ["--input-range", "-4", "4"]
        return subprocess.run(command, capture_output=True, text=True)

    assert without("tensorflow").returncode == 0
    missing = without("onnx")
    assert missing.returncode == 2 and "pip install onnx qonnx" in missing.stderr
