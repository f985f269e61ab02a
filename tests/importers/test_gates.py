"""Products of two tensors, against Keras, ONNX Runtime and TFLite's reference kernels."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import twncc
from tests.importers import test_keras_graphs, test_onnx_graphs
from tests.importers.models import Graph, assert_close, real_outputs, with_ternary_weights
from tests.importers.test_onnx_graphs import signs
from tests.importers.test_tflite import outputs
from tests.importers.tflite_models import Model, frames_of, reference
from twncc.ir.ops import Multiply
from twncc.train.twin import Twin


def kinds(network):
    return [layer.kind for layer in network.layers if layer.kind in ("multiply", "table")]


def squeezed(x, **options):
    pooled = layers.GlobalAveragePooling2D(**options)(x)
    return layers.Dense(x.shape[-1], activation="sigmoid")(pooled)


def hard_sigmoid(x):
    return layers.ReLU(6.0)(x + 3.0) * (1 / 6)


TABLE, GATE = ["table"], ["table", "multiply"]
KERAS = {
    "squeeze-and-excite": (lambda x: x * squeezed(x, keepdims=True), GATE),
    "a gate with fewer axes, first": (lambda x: layers.Multiply()([squeezed(x), x]), GATE),
    "a gate with new axes": (lambda x: x * ops.expand_dims(squeezed(x)[:, None], -2), GATE),
    "a weighted sum": (
        lambda x: ops.squeeze(ops.sum(x * ops.sigmoid(layers.Dense(1)(x)), (1, 2), True), 1),
        GATE,
    ),
    "a gate for each position": (lambda x: ops.sigmoid(layers.Conv2D(1, 1)(x)) * x, GATE),
    "three factors": (lambda x: layers.Multiply()([x, layers.Dense(3)(x), x]), ["multiply"] * 2),
    "hard-swish": (lambda x: layers.Multiply()([x, hard_sigmoid(x)]), TABLE),
    "powers": (lambda x: ops.square(x) * ops.tanh(x**3), TABLE),
    "a scale for each channel": (lambda x: x * layers.BatchNormalization()(x), ["multiply"]),
    "after a flatten": (
        lambda x: layers.Flatten()(x) * layers.Dense(18)(layers.Flatten()(x)),
        ["multiply"],
    ),
}


def functional(build):
    x = keras.Input((2, 3, 2))
    return with_ternary_weights(keras.Model(x, build(layers.Conv2D(3, 1)(x))), seed=1)


@pytest.mark.parametrize("case", KERAS)
def test_keras(case, tmp_path):
    build, expected = KERAS[case]
    model = functional(build)
    assert kinds(test_keras_graphs.check(model, "model.keras", tmp_path).network) == expected


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda x: x * ops.mean(x, axis=1, keepdims=True), "one value for each channel, or"),
        (lambda x: x * squeezed(x), "differ in their number of axes"),
        (lambda x: 2**x, "its exponent must be a constant"),
    ],
)
def test_other_broadcasts_and_powers_are_refused(build, words, tmp_path):
    x = keras.Input((3, 3, 3))
    with pytest.raises(twncc.TwnccError, match=words):
        twncc.import_model(keras.Model(x, build(x)), tmp_path)


@pytest.mark.parametrize("gate", [(3,), (1, 1, 3), (2, 4, 1), (2, 4, 3)])
def test_the_twin_for_fine_tuning(gate):
    x, y = (np.random.default_rng(0).normal(size=(5, *shape)) for shape in ((2, 4, 3), gate))
    expected = x * y.reshape(5, *(1, 1, *gate)[-3:])
    np.testing.assert_allclose(Twin(Multiply("gated"))(y, x), expected, rtol=1e-5)


def excited(g):
    g.then("GlobalAveragePool").then("Conv", signs(g, 3, 3, 1, 1)).then("HardSigmoid")
    return g.then("Mul", "x")


def excited_by_a_vector(g):
    g.then("ReduceMean", [2, 3], keepdims=0).then("MatMul", signs(g, 3, 3)).then("Sigmoid")
    return g.then("Reshape", [-1, 3, 1, 1]).then("Mul", "x")


def expanded(g):
    g.then("GlobalAveragePool").then("Sigmoid").then("Expand", g.node("Shape", "x"))
    return g.then("Mul", "x")


def along_the_channels(g):
    """Efficient channel attention, whose convolution takes the channels for positions."""
    g.then("GlobalAveragePool").then("Reshape", [-1, 1, 3])
    g.then("Conv", [[[1.0, -1.0, 1.0]]], pads=[1, 1]).then("Sigmoid")
    return g.then("Reshape", [-1, 3, 1, 1]).then("Mul", "x")


def tanh_gelu(g):
    g.then("Pow", 3.0).then("Mul", 0.044715).then("Add", "x")
    return (
        g.then("Mul", 0.797885).then("Tanh").then("Add", 1.0).then("Mul", g.node("Div", "x", 2.0))
    )


ONNX = {
    "squeeze-and-excite": (excited, GATE),
    "a gate that is reshaped": (excited_by_a_vector, GATE),
    "a gate that is expanded": (expanded, GATE),
    "a gate from a convolution along the channels": (along_the_channels, GATE),
    "a gate for each position": (
        lambda g: g.then("Conv", signs(g, 1, 3, 2, 2), pads=[0, 0, 1, 1]).then("Mul", "x"),
        ["multiply"],
    ),
    "swish": (lambda g: g.then("Sigmoid").then("Mul", "x"), TABLE),
    "hard-swish": (lambda g: g.then("HardSigmoid", alpha=1 / 6).then("Mul", "x"), TABLE),
    "Paddle's hard-swish": (
        lambda g: g.then("Add", 3.0).then("Clip", 0.0, 6.0).then("Mul", "x").then("Div", 6.0),
        TABLE,
    ),
    "GELU": (lambda g: g.then("Div", 2**0.5).then("Erf").then("Add", 1.0).then("Mul", "x"), TABLE),
    "GELU by tanh": (tanh_gelu, TABLE),
}


@pytest.mark.parametrize("case", ONNX)
def test_onnx(case, tmp_path):
    build, expected = ONNX[case]
    g = Graph(5) if expected == TABLE else Graph(3, 2, 4)
    result = test_onnx_graphs.check(build(g), tmp_path, within=3e-3)
    assert kinds(result.network) == expected


def test_a_gate_that_is_expanded_to_a_fixed_batch(tmp_path):
    g = Graph(3, 4, batch=1000).then("GlobalMaxPool").then("Expand", [1000, 3, 4]).then("Mul", "x")
    result = twncc.import_model(g.save(tmp_path), tmp_path, input_range=(0, 1))
    assert kinds(result.network) == ["multiply"]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda g: g.then("Expand", [1, 3, 4]), "only as the broadcast of a gate"),
        (lambda g: g.then("Expand", [1, 3, 4]).then("Mul", "x"), "only as the broadcast of a gate"),
        (lambda g: g.then("Pow", 0.5), "one whole number"),
        (lambda g: g.then("Pow", [[1.0], [2.0], [3.0]]), "one whole number"),
    ],
)
def test_other_expands_and_powers_are_refused(build, words, tmp_path):
    with pytest.raises(twncc.TwnccError, match=words):
        twncc.import_model(build(Graph(3, 1)).save(tmp_path), tmp_path, input_range=(0, 1))


def test_a_product_between_quantisers_is_exact(tmp_path):
    g = Graph(2, 3, 4).quant(0.125, 5, zero=3.0)
    x = g.last
    g.then("GlobalMaxPool").quant(0.25, 4, zero=-2.0).then("Mul", x).quant(0.0625, 6)
    frames = g.random.uniform(-1, 1, (40, 2, 3, 4)) + g.random.uniform(-1, 1, (40, 2, 1, 1))
    network = twncc.import_model(g.save(tmp_path), tmp_path / "net", input_range=(-2, 2)).network
    found = real_outputs(network, np.moveaxis(frames, 1, -1))
    assert_close(found, np.moveaxis(g.execute(frames), 1, -1), within=0)


def mul(m, *operands, grid=(0.043, -11), **settings):
    return m.op("MUL", *operands, grid=grid, options="Mul", **settings)


def logistic(m, x):
    return m.op("LOGISTIC", x, grid=(1 / 256, -128))


def mean(m):
    return m.op("MEAN", 0, m.ints([1, 2]), options="Reducer", keepDims=True)


def filter_and_gate(m):
    """The converter lets dilated convolutions of one tensor share their first operator."""
    block = m.ints([2, 1])
    thinned = m.op("SPACE_TO_BATCH_ND", 0, block, m.ints([[2, 1], [0, 0]]))
    convs = [m.conv(thinned, (3, 2, 1, 3), padding="VALID", grid=(0.2, n)) for n in (5, -9)]
    x, y = (m.op("BATCH_TO_SPACE_ND", z, block, m.ints([[0, 1], [0, 0]])) for z in convs)
    mul(m, x, logistic(m, y), grid=(0.1, 0))


TFLITE = {
    "a dilated filter and its gate": (filter_and_gate, GATE),
    "squeeze-and-excite": (lambda m: mul(m, logistic(m, mean(m)), 0), GATE),
    "a gate for each position": (
        lambda m: mul(m, 0, m.conv(0, (1, 1, 1, 3), grid=(0.1, 9)), grid=(0.2, 0), act="RELU"),
        ["multiply"],
    ),
    "swish": (lambda m: mul(m, 0, logistic(m, 0)), TABLE),
    "a tensor times itself": (lambda m: mul(m, 0, 0, grid=(0.15, -128)), TABLE),
}


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("case", TFLITE)
def test_tflite(case, dtype, tmp_path):
    build, expected = TFLITE[case]
    build(model := Model((3, 2, 3), dtype))
    path, frames = model.save(tmp_path), frames_of(model.shape, dtype)
    network, found = outputs(path, frames, tmp_path)
    assert kinds(network) == expected and len(np.unique(found)) > 50
    np.testing.assert_array_equal(found, reference(path, frames))


@pytest.mark.parametrize("scale", [0.01011, 0.2])
def test_every_pair_of_tflite_integers(scale, tmp_path):
    """The first row is the gate. At the finer scale, a factor worked out in float32 is wrong."""
    m = Model((257, 1, 1), grid=(0.0371, 5))
    mul(m, 0, m.op("SLICE", 0, m.ints([0] * 4), m.ints([1] * 4)), grid=(scale, -3))
    integers = np.arange(-128, 128)
    frames = np.c_[integers, np.tile(integers, (256, 1))].astype(np.int8)[..., None, None]
    path = m.save(tmp_path)
    np.testing.assert_array_equal(outputs(path, frames, tmp_path)[1], reference(path, frames))
