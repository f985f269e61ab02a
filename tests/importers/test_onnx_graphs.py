"""Graphs, averages, output order and the QuantizeLinear form, against ONNX Runtime and qonnx."""

import numpy as np
import onnx
import pytest

import twncc
from tests.importers.models import QONNX, Graph, assert_close, real_outputs, simulated_outputs


def check(g, folder, *, within=1e-3, opset=19, run=Graph.in_runtime):
    frames = np.random.default_rng(5).uniform(-1, 1, (40, *g.shape[1:]))
    result = twncc.import_model(g.save(folder, opset), folder / "net", input_range=(-1, 1))
    found = real_outputs(result.network, np.moveaxis(frames, 1, -1))
    assert_close(found, np.moveaxis(run(g, frames, opset), 1, -1), within=within)
    return result


def signs(g, *shape):
    return g.random.integers(-1, 2, shape).astype(float)


@pytest.mark.parametrize("softmax", [False, True])
def test_a_flattened_output_comes_in_the_order_of_the_model(softmax, tmp_path):
    g = Graph(2, 3, 4)
    g.then("Conv", signs(g, 3, 2, 2, 2)).then("Flatten")
    frames = np.random.default_rng(0).uniform(-1, 1, (20, 2, 3, 4))
    logits = g.in_runtime(frames)
    result = twncc.import_model(
        g.then("Softmax" if softmax else "Identity").save(tmp_path), tmp_path, input_range=(-4, 4)
    )
    assert_close(real_outputs(result.network, np.moveaxis(frames, 1, -1)), logits, within=1e-3)
    assert result.agreement > 0.9


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("counted", [0, 1])
def test_an_average_counts_the_padding_as_it_is_told(counted, ceil_mode, tmp_path):
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": ceil_mode}
    check(Graph(2, 6, 4).then("AveragePool", count_include_pad=counted, **window), tmp_path)


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("axes", [[2, 3], [-1], [2]])
@pytest.mark.parametrize("kind", ["ReduceMean", "ReduceMax"])
def test_reductions(kind, axes, keepdims, tmp_path):
    g = Graph(2, 3, 5)
    g.then("Conv", signs(g, 3, 2, 1, 1)).then(kind, axes=axes, keepdims=keepdims)
    check(g, tmp_path, opset=13)


def test_a_pool_of_3_with_stride_2_and_padding_1_on_an_even_size(tmp_path):
    g = Graph(2, 6, 4).then("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    network = check(g, tmp_path).network
    frames = -np.random.default_rng(0).uniform(0.5, 1, (2, 2, 6, 4))
    found = simulated_outputs(network, np.moveaxis(frames, 1, -1), tmp_path)
    assert_close(found, np.moveaxis(g.in_runtime(frames), 1, -1), within=1e-3)


def test_one_dimensional_layers_written_as_two_dimensional_ones(tmp_path):
    g = Graph(2, 9)
    g.then("Conv", signs(g, 3, 2, 2)).then("Unsqueeze", [2]).then("Conv", signs(g, 2, 3, 1, 2))
    g.then("Reshape", [0, 2, 7, 1]).then("MaxPool", kernel_shape=[2, 1]).then("Squeeze", [3])
    check(g, tmp_path)


def test_a_causal_network_as_pytorch_exports_it(tmp_path):
    """Normalised weights, padding that is sliced off again, and the last time step alone."""
    g = Graph(2, 9)
    kernel = signs(g, 3, 2, 3)
    kernel = g.node("Div", kernel, g.node("ReduceL2", kernel, [1, 2]))
    g.then("Conv", kernel, pads=[4, 4], dilations=[2]).then("Slice", [0], [-4], [2]).then("Relu")
    g.then("Gather", np.int64(-1), axis=2).then("MatMul", signs(g, 3, 2))
    network = check(g, tmp_path).network
    assert network.layers[0].padding == ((4, 0),)
    frames = np.random.default_rng(0).uniform(-1, 1, (3, 2, 9))
    found = simulated_outputs(network, np.moveaxis(frames, 1, -1), tmp_path)
    assert_close(found, g.in_runtime(frames, 19), within=1e-3)


def test_a_slice_of_more_than_padding(tmp_path):
    g = Graph(2, 6, 5)
    g.then("Conv", signs(g, 3, 2, 3, 3), pads=[1] * 4).then("Slice", [2, 1], [-1, 3], [2, -1])
    check(g, tmp_path)


@pytest.mark.parametrize("operands", [(7.0, 5.0), (7.0, 0.1, 4.0)])
def test_both_versions_of_trunc_after_an_average(operands, tmp_path):
    g = Graph(2, 4, 4).quant(0.1, 5).then("AveragePool", kernel_shape=[2, 2], strides=[2, 2])
    averages = g.execute(frames := np.random.default_rng(0).uniform(-1, 1.5, (30, 2, 4, 4)))
    path = g.then("Trunc", 0.025, 0.0, *operands, domain=QONNX).save(tmp_path)
    found = real_outputs(
        twncc.import_model(path, tmp_path, input_range=(-4, 4)).network, np.moveaxis(frames, 1, -1)
    )
    levels = np.rint(averages / 0.025) // 4
    expected = levels * 0.025 if len(operands) == 2 else levels.clip(-8, 7) * 0.1
    assert_close(found, np.moveaxis(expected, 1, -1), within=1e-4)


@pytest.mark.parametrize("with_data", [False, True])
@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("ROUND", [0, -2, -2, 1]),
        ("HALF_UP", [1, -2, -3, 1]),
        ("HALF_DOWN", [0, -1, -2, 1]),
        ("CEIL", [1, -1, -2, 2]),
        ("FLOOR", [0, -2, -3, 1]),
        ("UP", [1, -2, -3, 2]),
        ("DOWN", [0, -1, -2, 1]),
    ],
)
def test_every_rounding_mode(mode, expected, with_data, tmp_path):
    g = Graph(4).quant(0.25, 16).then("MatMul", np.eye(4)).quant(1.0, 14, rounding_mode=mode)
    frames = np.array([[0.5, -1.5, -2.5, 1.25]] * 5)
    np.savez(data := tmp_path / "frames.npz", x_train=frames, x_test=frames)
    result = twncc.import_model(g.save(tmp_path), tmp_path, data=data if with_data else None)
    assert real_outputs(result.network, frames[:1]).tolist() == [expected]


def test_a_sign_switches_alike_in_channels_of_very_unequal_scale(tmp_path):
    g = (
        Graph(2)
        .quant(1.0, 8)
        .then("BatchNormalization", [1, 1e-6], [0.0] * 2, [10.5] * 2, [1.0] * 2)
    )
    network = twncc.import_model(
        g.then("BipolarQuant", 1.0).save(tmp_path), tmp_path, input_range=(-4, 4)
    ).network
    found = real_outputs(network, np.array([[0, 0], [10, 10], [11, 11]]))
    assert found.tolist() == [[-1, -1], [-1, -1], [1, 1]]


def test_whole_number_types_and_two_quantisers_in_a_row(tmp_path):
    g = Graph(6)
    for step, zero, bits in ((1 / 32, 0, 6), (1 / 8, 3, 4)):
        g.then("Quant", step, np.int64(zero), np.int64(bits), signed=1, narrow=0)
    check(g.then("MatMul", signs(g, 6, 4)), tmp_path, within=0, opset=13, run=Graph.execute)


def test_a_fixed_batch_of_thousands(tmp_path):
    def pooled(batch):
        g = Graph(3, 64, 64, batch=batch).then("MaxPool", kernel_shape=[32, 32], strides=[32, 32])
        return g.then("Reshape", [batch, 12]).then("MatMul", signs(g, 12, 3))

    result = twncc.import_model(pooled(5000).save(tmp_path), tmp_path, input_range=(-4, 4))
    frames = np.random.default_rng(0).uniform(-3, 1, (2, 3, 64, 64)) * [[[[1]]], [[[2]]]]
    found = real_outputs(result.network, np.moveaxis(frames, 1, -1))
    assert_close(found, pooled(2).in_runtime(frames), within=1e-3)
    assert "5,000 frames" in result.weaker_check


def test_a_cast_with_a_round_mode(tmp_path):
    g = Graph(4).then("Cast", to=onnx.TensorProto.FLOAT, round_mode="up").then("Relu")
    network = twncc.import_model(g.save(tmp_path, 24), tmp_path, input_range=(-4, 4)).network
    assert real_outputs(network, np.array([[-1, 0.5, 2, 0]])).tolist() == [[0, 0.5, 2, 0]]


def qdq(g, step, zero, *, clip=()):
    g.then("QuantizeLinear", step, zero)
    if clip:
        g.then("Clip", *np.array(clip, zero.dtype))
    return g.then("DequantizeLinear", step, zero)


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(37), np.int8(-3), np.int8(4)])
def test_halves_go_to_even_before_the_zero_point_is_added(zero, tmp_path):
    g = qdq(Graph(4), 1 / 64, np.int8(0))
    check(qdq(g.then("MatMul", signs(g, 4, 5)), 1 / 32, zero), tmp_path, within=0)


def test_the_form_that_brevitas_exports(tmp_path):
    """Few bits are a Clip between the two nodes, for float weights as for activations."""
    g = qdq(Graph(2, 5, 5), 1 / 8, np.int8(0), clip=(-8, 7))
    steps, zeros = np.array([0.11, 0.2, 0.31]), np.zeros(3, np.int8)
    weights = g.node("QuantizeLinear", g.random.normal(0, 0.5, (3, 2, 3, 3)), steps, zeros, axis=0)
    weights = g.node("Clip", weights, np.int8(-3), np.int8(3))
    g.then("Conv", g.node("DequantizeLinear", weights, steps, zeros, axis=0), pads=[1] * 4)
    result = check(qdq(g.then("Relu"), 0.237, np.uint8(0), clip=(0, 7)), tmp_path, within=1e-4)
    assert [layer.weights for layer in result.layers if layer.weights] == ["integer"]


def test_integers_in_and_out(tmp_path):
    g = Graph(3).then("DequantizeLinear", 0.5, np.uint8(100))
    model = g.then("QuantizeLinear", 2.0, np.int8(5)).model()
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT8
    onnx.save(model, tmp_path / "model.onnx")
    network = twncc.import_model(tmp_path / "model.onnx", tmp_path).network
    assert real_outputs(network, np.array([[0, 102, 255]])).tolist() == [[-20, 5, 44]]


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_model_that_onnx_runtime_quantised(per_channel, tmp_path):
    from onnxruntime import InferenceSession, SessionOptions, quantization

    g = Graph(2, 6, 6)
    skip = g.then("Conv", g.random.normal(0, 0.3, (4, 2, 3, 3)), np.full(4, 0.1)).then("Relu").last
    g.then("Conv", g.random.normal(0, 0.3, (4, 1, 3, 3)), group=4, pads=[1] * 4).then("Add", skip)
    g.then("MaxPool", kernel_shape=[2, 2], strides=[2, 2]).then("Flatten")
    g.then("Gemm", g.random.normal(0, 0.3, (3, 16)), np.zeros(3), transB=1)
    frames = g.random.uniform(-1, 1, (50, 1, 2, 6, 6)).astype(np.float32)

    class Frames(quantization.CalibrationDataReader):
        feeds = ({"x": each} for each in frames)

        def get_next(self):
            return next(self.feeds, None)

    path = tmp_path / "quantised.onnx"
    quantization.quantize_static(g.save(tmp_path), path, Frames(), per_channel=per_channel)
    options = SessionOptions()
    options.graph_optimization_level = type(options.graph_optimization_level).ORT_DISABLE_ALL
    session = InferenceSession(path, options)
    expected = np.concatenate([session.run(None, {"x": each})[0] for each in frames])
    result = twncc.import_model(path, tmp_path / "net", input_range=(-4, 4))
    assert_close(
        real_outputs(result.network, np.moveaxis(frames[:, 0], 1, -1)), expected, within=1e-4
    )
    assert result.weaker_check is None


def test_a_quantised_softmax_at_the_end_is_left_out(tmp_path):
    step, zero = np.float32(1 / 256), np.int8(-128)
    g = Graph(3).then("MatMul", weights := np.array([[1.0, 0], [-1, 1], [0, 1]])).then("Softmax")
    g.then("QuantizeLinear", step, zero).then("DequantizeLinear", step, zero)
    result = twncc.import_model(g.save(tmp_path), tmp_path / "net", input_range=(-4, 4))
    frames = g.random.uniform(-1, 1, (20, 3))
    assert_close(real_outputs(result.network, frames), frames @ weights, within=1e-3)
    assert "softmax" in result.weaker_check


@pytest.mark.slow
def test_the_published_resnet_gives_the_stored_scores(corpus, tmp_path):
    mean, deviation = [125.307, 122.961, 113.8575], np.array([51.5865, 50.847, 51.255])
    model = corpus / "qonnx/resnet8_w4a4.onnx"
    network = twncc.import_model(model, tmp_path, mean=mean, scale=1 / deviation).network
    (scores,) = np.load(corpus / "qonnx/resnet8_w4a4_scores.npz").values()
    frames = np.load(corpus / "cifar10_sample.npz")["x_test"][:100]
    assert np.array_equal(real_outputs(network, frames), scores[:100].reshape(100, 10))


def test_one_refusal_lists_every_node_with_its_way_round(tmp_path):
    g = Graph(2, 4, 4).then("LRN", size=1, name="norm").then("Relu").then("ArgMax", name="best")
    g.then("Neg")
    with pytest.raises(twncc.TwnccError) as refusal:
        twncc.import_model(g.save(tmp_path), tmp_path)
    _, norm, best = str(refusal.value).splitlines()
    assert "'norm' (LRN)" in norm and "use batch normalisation" in norm
    assert "'best' (ArgMax)" in best and "it must end the model" in best
