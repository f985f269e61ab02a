"""Models with several inputs and outputs, each beside its own framework."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from click.testing import CliRunner
from scipy.special import softmax

import twncc
from tests.importers import tflite_models
from tests.importers.models import Graph, assert_close, with_ternary_weights
from twncc import CheckFailed, TwnccError
from twncc.cli import main
from twncc.importers.builder import GraphBuilder

RANDOM = np.random.default_rng(0)
IMAGES, ROWS = RANDOM.integers(0, 256, (60, 5, 6, 3)), RANDOM.normal(0, 30, (60, 4))


def reals(network, folder, *inputs):
    """The arrays real0, real1 and so on of `run -o`."""
    twncc.run(network, {f"x{n}": x for n, x in enumerate(inputs)}, folder / "out.npz")
    saved = np.load(folder / "out.npz")
    return [saved[f"real{n}"] for n in range(len(saved) - 1)]


def onnx_model(folder, graph, inputs, outputs):
    """`graph`, with these further `inputs` by name and shape, and these `outputs`."""
    model = graph.model()
    ends = [(model.graph.input, name, shape) for name, shape in inputs.items()]
    del model.graph.output[:]
    for side, name, shape in [*ends, *((model.graph.output, name, None) for name in outputs)]:
        side.append(onnx.helper.make_tensor_value_info(name, 1, shape and ["n", *shape]))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def in_runtime(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    names = [input.name for input in session.get_inputs()]
    return session.run(None, {n: x.astype(np.float32) for n, x in zip(names, inputs, strict=True)})


def detector(folder):
    """An image of any size with its channels first, and a row. Its heads are in no usual order."""
    g = Graph(3, "h", "w", batch="n")
    trunk = g.then("Conv", g.random.normal(size=(4, 3, 2, 2))).then("Relu", name="trunk").last
    faces = g.then("Conv", g.random.normal(size=(2, 4, 1, 1))).then("Softmax", axis=1).last
    mean = g.node("Flatten", g.node("GlobalAveragePool", trunk))
    both = g.node("Add", mean, g.node("MatMul", "row", g.random.normal(size=(4, 4))), name="both")
    return onnx_model(folder, g, {"row": [4]}, [faces, both, trunk])


DETECTOR_DATA = {"x0": np.moveaxis(IMAGES, -1, 1), "x1": ROWS}
DETECTOR_SCALES = (1 / 255, 1 / 30)


@pytest.mark.parametrize(
    "options", [{"data": DETECTOR_DATA}, {"input_shape": (5, 6, 3), "input_range": (-128, 255)}]
)
def test_onnx_outputs_have_the_models_order_and_units(options, tmp_path):
    model = detector(tmp_path)
    result = twncc.import_model(model, tmp_path, scale=DETECTOR_SCALES, **options)
    assert [input.name for input in result.network.inputs] == ["x", "row"]
    assert [output.name for output in result.outputs][1:] == ["both", "trunk"]
    assert result.error == max(output.error for output in result.outputs) < 0.05
    found = reals(tmp_path, tmp_path, *DETECTOR_DATA.values())
    found[0] = softmax(found[0].reshape(60, 2, -1), axis=1)
    expected = in_runtime(model, DETECTOR_DATA["x0"] / 255, ROWS / 30)
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours, theirs, within=0.03)


def test_a_single_output_has_its_channels_first_too(tmp_path):
    g = Graph(3, 5, 6, batch="n").then("Conv", RANDOM.normal(size=(2, 3, 2, 2)))
    twncc.import_model(g.save(tmp_path), tmp_path, data={"x": IMAGES}, scale=1 / 255)
    (expected,) = in_runtime(tmp_path / "model.onnx", DETECTOR_DATA["x0"] / 255)
    assert_close(*reals(tmp_path, tmp_path, IMAGES), expected, within=0.03)


@pytest.mark.parametrize("late", [False, True])
def test_joined_inputs_get_their_layout_from_a_convolution(late, tmp_path):
    g, kernel = Graph(2, 7, batch="n"), RANDOM.normal(size=(2, 2, 3))
    steps = [("Sub", "other"), ("Conv", kernel)]
    for kind, operand in steps[:: -1 if late else 1]:
        g.then(kind, operand, **{"pads": [1, 1]} if kind == "Conv" else {})
    model, x = onnx_model(tmp_path, g, {"other": [2, 7]}, [g.last]), RANDOM.random((2, 40, 2, 7))
    network = twncc.import_model(model, tmp_path, data={"x0": x[0], "x1": x[1]}).network
    assert [input.shape for input in network.inputs] == [(7, 2)] * 2
    assert_close(*reals(network, tmp_path, *x), *in_runtime(model, *x), within=0.03)


def test_one_input_gates_the_channels_of_another(tmp_path):
    g = Graph(3, 5, 6, batch="n")
    gate = g.node("Reshape", g.node("MatMul", "row", RANDOM.normal(size=(4, 3))), [-1, 3, 1, 1])
    g.then("Mul", gate).then("Conv", RANDOM.normal(size=(2, 3, 2, 2)))
    model = onnx_model(tmp_path, g, {"row": [4]}, [g.last])
    twncc.import_model(model, tmp_path, data=DETECTOR_DATA, scale=DETECTOR_SCALES)
    (expected,) = in_runtime(model, DETECTOR_DATA["x0"] / 255, ROWS / 30)
    assert_close(*reals(tmp_path, tmp_path, IMAGES, ROWS), expected, within=0.03)


def test_logits_and_their_softmax_share_all_layers(tmp_path):
    g = Graph(4, batch="n").then("MatMul", RANDOM.normal(size=(4, 3))).then("Add", [0.1, 0.2, 0.3])
    model = onnx_model(tmp_path, g, {}, [g.last, g.node("Softmax", g.last)])
    network = twncc.import_model(model, tmp_path, data={"x": ROWS / 30}).network
    assert len(set(network.output_layers)) == 1
    for found in reals(network, tmp_path, ROWS / 30):
        assert_close(found, in_runtime(model, ROWS / 30)[0], within=0.03)


@pytest.mark.parametrize("ending", ["Softmax", "ArgMax"])
def test_labels_and_argmax_are_for_the_classifier_beside_a_regression(ending, tmp_path):
    g, x = Graph(4, batch="n"), ROWS / 30
    box, scores = (g.node("MatMul", "x", g.random.normal(size=(4, n))) for n in (4, 3))
    labels = in_runtime(onnx_model(tmp_path, g, {}, [scores]), x)[0].argmax(axis=1)
    model = onnx_model(tmp_path, g, {}, [box, g.node(ending, scores, axis=1)])
    data = {"x": x, "y": labels}
    result = twncc.import_model(model, tmp_path, data=data, classes="0,1,2")
    assert result.source_accuracy == 1 and twncc.run(tmp_path, data).accuracy > 0.95
    assert [tensor.size for tensor in result.network.with_argmax().output_tensors] == [4, 1]


@pytest.mark.parametrize(("frame", "joined"), [((2, 7), False), ((2, 4, 5), True)])
def test_targets_may_have_their_channels_first(frame, joined, tmp_path):
    g, others = Graph(*frame, batch="n"), {"other": frame} if joined else {}
    g = g.then("Add", "other") if joined else g
    g.then("Conv", g.random.normal(size=(3, 2, 1, 1)[: len(frame) + 1]))
    model, x = onnx_model(tmp_path, g, others, [g.last]), g.random.random((1 + joined, 40, *frame))
    (y,) = in_runtime(model, *x)
    data = {f"x{n}": frames for n, frames in enumerate(x)} | {"y": y}
    assert twncc.import_model(model, tmp_path, data=data, scale=1).source_rmse < 1e-5
    assert twncc.run(tmp_path, data).scores.rmse < 0.02 * y.std()


def test_a_mask_of_0_and_255_is_two_classes(tmp_path):
    g = Graph(2, 4, 5, batch="n")
    model = g.then("Conv", g.random.normal(size=(1, 2, 1, 1))).then("Sigmoid").save(tmp_path)
    x = g.random.normal(size=(40, 2, 4, 5))
    data = {"x": x, "y": 255 * (in_runtime(model, x)[0] > 0.5)}
    twncc.import_model(model, tmp_path, data=data)
    assert twncc.run(tmp_path, data).scores.mean_iou > 0.95


def test_a_misread_later_output_is_found(tmp_path, monkeypatch):
    finish = GraphBuilder.finish

    def transposed(builder, ends):
        *others, last = ends
        value = last.value.transpose([0, 2, 1]).reshape(last.value.shape)
        return finish(builder, [*others, last._replace(value=value)])

    monkeypatch.setattr(GraphBuilder, "finish", transposed)
    with pytest.raises(CheckFailed, match="at the model's output 'trunk'"):
        twncc.import_model(detector(tmp_path), tmp_path, data=DETECTOR_DATA, scale=DETECTOR_SCALES)


def test_each_output_must_keep_its_values(tmp_path):
    options = {"data": DETECTOR_DATA, "scale": DETECTOR_SCALES, "act_bits": 3}
    with pytest.raises(CheckFailed, match=r"the values of '\w+' are off by"):
        twncc.import_model(detector(tmp_path), tmp_path, **options)


def test_the_command_lists_every_port(tmp_path):
    arguments = ["import", str(detector(tmp_path)), "--input-range", "0", "1", "--force"]
    arguments += ["--input-shape", "4,3,3", "--input-shape", "4", "--layout", "model"]
    said = CliRunner().invoke(main, [*arguments, "-o", str(tmp_path)]).stdout
    assert "Input x1, row: [4] as" in said and "Output 2, trunk: [3, 2, 4], off by" in said
    summary = json.loads(CliRunner().invoke(main, [*arguments, "-o", tmp_path, "--json"]).stdout)
    assert [input["shape"] for input in summary["inputs"]] == [[4, 3, 3], [4]]
    assert summary["outputs"][1]["name"] == "both"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": None}, r"input x0 has shape \[3, any, any\]; pass --data or --input-shape"),
        ({"data": {"x": IMAGES}}, "has 2 input.*frames for 1; name its arrays x0, x1"),
        ({"input_shape": [(5, 6, 3), (5,)]}, r"x1 has shape \[4\], and --input-shape is \[5\]"),
        ({"input_shape": [(5, 6, 3)] * 3}, "--input-shape is given 3 times"),
        ({"scale": [1, 2, 3]}, "--scale has 3 numbers; give one, or 2 .* or 7"),
        ({"scale": None}, "x0 holds bytes, and nothing shows the model's scale"),
        ({"raw_input": "s16"}, "--raw-input is for a model with one input"),
        ({"nu": 0.7}, "fine-tunes the model, which needs one input and one output"),
        ({"max_adders": 100}, "a budget fine-tunes the model"),
    ],
)
def test_what_does_not_suit_several_ports(options, message, tmp_path):
    usual = {"data": DETECTOR_DATA, "scale": DETECTOR_SCALES}
    with pytest.raises(TwnccError, match=message):
        twncc.import_model(detector(tmp_path), tmp_path, **usual | options)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [({"idle": [2]}, [], "no output depends on the input 'idle'"), ({}, ["x"], "'x'")],
)
def test_a_port_with_no_layer(inputs, outputs, message, tmp_path):
    g = Graph(2).then("Relu")
    with pytest.raises(TwnccError, match=message):
        model = onnx_model(tmp_path, g, inputs, [g.last, *outputs])
        twncc.import_model(model, tmp_path, input_range=(0, 1))


@pytest.mark.parametrize("saved", [False, True])
def test_keras_with_dictionaries_a_shared_layer_and_an_argmax(saved, tmp_path):
    import keras
    from keras import layers

    image, row = keras.Input((None, None, 3), name="image"), keras.Input((4,), name="row")
    features, shared = layers.Conv2D(4, 2, activation="relu")(image), layers.Dense(3)
    pooled = layers.GlobalMaxPooling2D()(features)
    scores = layers.Softmax()(shared(pooled) - shared(row))
    ends = {"c": features, "a": scores, "b": keras.ops.argmax(features, axis=-1)}
    model = with_ternary_weights(keras.Model({"row": row, "image": image}, ends))
    expected = model({"image": IMAGES[..., ::-1] / 255, "row": ROWS / 30})
    data = {"x0": IMAGES, "x1": ROWS, "y": np.argmax(expected["a"], axis=1)}
    if saved:
        model.save(model := tmp_path / "model.keras")
    options = {"scale": DETECTOR_SCALES, "channel_order": "bgr", "act_bits": 12}
    result = twncc.import_model(model, tmp_path, data=data, **options)
    assert result.accuracy == 1 and [output.name for output in result.outputs] == ["a", "b", "c"]
    a, b, c = reals(tmp_path, tmp_path, IMAGES, ROWS)
    assert_close(softmax(a, axis=1), expected["a"], within=0.01)
    assert np.mean(b.ravel() == np.ravel(expected["b"])) > 0.99
    assert_close(c, expected["c"], within=0.01)


def test_int8_tflite_gives_its_integers_at_every_output(tmp_path):
    m = tflite_models.Model((4, 4, 2))
    m.graph.inputs.append(side := m.tensor((0.02, -30), shape=(1, 4, 4, 3)))
    trunk = m.conv(0, (3, 3, 3, 2), grid=(0.1, -5), act="RELU6")
    total = m.op("ADD", trunk, side, grid=(0.07, 3), options="Add")
    scores = m.dense(total, (3, 48), grid=(0.5, 11))
    final = m.op("SOFTMAX", scores, grid=(1 / 256, -128), options="Softmax", beta=1.0)
    m.graph.outputs = [final, trunk]
    named = [schema.TensorMapT("map", trunk), schema.TensorMapT("label", final)]
    m.file.signatureDefs = [schema.SignatureDefT([schema.TensorMapT("side", side)], named, "main")]
    path, frames = m.save(tmp_path), tflite_models.frames_of((4, 4, 5), "int8", 50)
    inputs = frames[..., :2], frames[::-1, ..., 2:]
    kernels = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    kernels.allocate_tensors()
    network = twncc.import_model(path, tmp_path).network
    ports = (*network.inputs, *network.outputs)
    assert [port.name for port in ports] == ["t0", "side", "label", "map"]
    found = reals(network, tmp_path, *inputs)
    assert all(len(np.unique(output)) > 20 for output in found)
    for n in range(len(frames)):
        for tensor, x in zip(m.graph.inputs, inputs, strict=True):
            kernels.set_tensor(tensor, x[n : n + 1])
        kernels.invoke()
        for ours, tensor in zip(found, (scores, trunk), strict=True):
            assert ours[n].tolist() == kernels.get_tensor(tensor).ravel().tolist()
