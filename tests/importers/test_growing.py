"""Frames that grow, and channels that are split or shuffled, against their own frameworks."""

import numpy as np
import pytest
from scipy.special import softmax

import twncc
from tests.importers import tflite_models
from tests.importers.models import Graph, assert_close, real_outputs, sequential
from twncc.ir.ops import Affine

NONE = np.zeros(0, np.float32)
COORDINATES = (
    "half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners",
)  # fmt: skip


def kinds(network):
    return [layer.kind for layer in network.layers if not isinstance(layer, Affine)]


def from_onnx(graph, folder, opset=19):
    """The network, once it has given what ONNX Runtime gives."""
    x = np.random.default_rng(1).uniform(-1, 1, (6, *graph.shape[1:])).astype(np.float32)
    network = twncc.import_model(graph.save(folder, opset), folder, input_range=(-1, 1)).network
    expected = np.moveaxis(graph.in_runtime(x, opset), 1, -1)
    assert network.tensors[-1].shape == expected.shape[1:]
    assert_close(real_outputs(network, x), expected, within=2e-3)
    return network


def signs(graph, *shape):
    return graph.random.integers(-1, 2, shape) / 4


@pytest.mark.parametrize(
    ("coordinates", "opset"), [*((name, 19) for name in COORDINATES), ("tf_half_pixel_for_nn", 11)]
)
def test_each_coordinate_mode_of_resize(coordinates, opset, tmp_path):
    graph, roundings = Graph(1, 3, 4), ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    settings = [{"mode": "linear"}, *({"nearest_mode": rounding} for rounding in roundings)]
    common = {"coordinate_transformation_mode": coordinates}
    parts = [graph.node("Resize", "x", NONE, [1.0, 1, 2, 3], **common, **own) for own in settings]
    graph.last = graph.node("Concat", *parts, axis=1)
    from_onnx(graph, tmp_path, opset)


RESIZES = {
    "some axes": (lambda g: g.then("Resize", "", [2.0], axes=[3], mode="linear"), 19),
    "opset 10": (lambda g: g.then("Resize", [1.0, 1, 3, 2], mode="linear"), 10),
    "opset 9": (lambda g: g.then("Upsample", [1.0, 1, 3, 2]), 9),
    "opset 7": (lambda g: g.then("Upsample", scales=[1.0, 1.0, 2.0, 2.0], mode="linear"), 7),
    "a global pool": (lambda g: g.then("GlobalMaxPool").then("Resize", "", [1.0, 1, 3, 4]), 19),
}


@pytest.mark.parametrize("name", RESIZES)
def test_other_spellings_of_resize(name, tmp_path):
    build, opset = RESIZES[name]
    from_onnx(build(Graph(2, 3, 4)), tmp_path, opset)


TRANSPOSED = {
    "as in a U-Net": ((2, 2), {"strides": [2, 2]}),
    "output padding": ((3, 3), {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}),
    "a stride above the kernel": ((2, 1), {"strides": [3, 2], "output_padding": [0, 1]}),
    "an odd size": ((3, 4), {"strides": [2, 3], "pads": [0, 2, 0, 0]}),
    "dilation and groups": ((3, 2), {"strides": [1, 2], "dilations": [2, 3], "group": 2}),
    "padding past the kernel": ((2, 2), {"strides": [2, 2], "pads": [2, 3, 1, 0]}),
    "same": ((4, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    "an output shape": ((3, 3), {"strides": [2, 2], "output_shape": [6, 8]}),
    "a signal": ((4,), {"strides": [2], "pads": [1, 1]}),
}


@pytest.mark.parametrize("name", TRANSPOSED)
def test_transposed_convolutions(name, tmp_path):
    kernel, settings = TRANSPOSED[name]
    graph, filters = Graph(4, *(3, 4)[: len(kernel)]), len(kernel)
    bias = graph.random.normal(0, 0.1, filters * settings.get("group", 1))
    graph.then("ConvTranspose", signs(graph, 4, filters, *kernel), bias, **settings)
    from_onnx(graph, tmp_path)


def test_an_activation_is_applied_before_the_frame_grows(tmp_path):
    graph = Graph(2, 3, 4)
    graph.then("ConvTranspose", signs(graph, 2, 3, 4, 4), strides=[2, 2], pads=[1] * 4)
    graph.norm(3).then("Relu").then("Conv", signs(graph, 2, 3, 3, 3))
    order = [layer.kind for layer in from_onnx(graph, tmp_path).layers]
    assert order[:4] == ["conv", "affine", "depth_to_space", "conv"]


def shuffled(graph):
    graph.then("Reshape", [0, 2, 4, 3, 4]).then("Transpose", perm=[0, 2, 1, 3, 4])
    return graph.then("Reshape", [0, 8, 3, 4])


def shuffle_unit(graph):
    """As in ShuffleNet V2. The next unit's split is the only wiring that the shuffle needs."""
    for unit in "ab":
        left, right = split(graph, unit, axis=1, num_outputs=2)
        right = graph.node("Conv", right, signs(graph, 4, 1, 3, 3), group=4, pads=[1] * 4)
        graph.last = graph.node("Concat", left, right, axis=1)
        shuffled(graph)


def split(graph, name, *operands, count=2, **settings):
    graph.node("Split", graph.last, *operands, name=name, **settings)
    graph.nodes[-1].output.extend(f"{name}{n}" for n in range(1, count))
    return list(graph.nodes[-1].output)


def uneven_split(graph):
    first, _, last = split(graph, "part", [3, 2, 3], count=3, axis=-3)
    graph.last = graph.node("Sub", last, first)


def pixel_shuffle(graph):
    graph.then("Reshape", [0, 2, 2, 2, 3, 4]).then("Transpose", perm=[0, 1, 4, 2, 5, 3])
    graph.then("Reshape", [0, 2, 6, 8]).then("MaxPool", kernel_shape=[3, 3])


WIRING = {
    "a shuffle": (lambda g: shuffled(g).then("MaxPool", kernel_shape=[2, 2]), "select maxpool"),
    "two units of ShuffleNet": (shuffle_unit, "select select conv concat " * 2 + "select"),
    "an uneven split": (uneven_split, "select select add"),
    "every third, backwards": (lambda g: g.then("Slice", [7], [0], [1], [-3]), "select"),
    "a gather": (lambda g: g.then("Gather", [5, 0, 2], axis=1), "select"),
    "DCR": (lambda g: g.then("DepthToSpace", blocksize=2), "select depth_to_space"),
    "CRD": (lambda g: g.then("DepthToSpace", blocksize=2, mode="CRD"), "depth_to_space"),
    "a pixel shuffle spelt out": (pixel_shuffle, "depth_to_space maxpool"),
}


@pytest.mark.parametrize("name", WIRING)
def test_moving_channels_is_only_wiring(name, tmp_path):
    (build, layers), graph = WIRING[name], Graph(3, 3, 4)
    build(graph.then("Conv", signs(graph, 8, 3, 1, 1), graph.random.normal(0, 0.2, 8)))
    assert kinds(from_onnx(graph, tmp_path)) == ["conv", *layers.split()]


@pytest.mark.parametrize(
    ("scales", "settings", "words"),
    [
        ([1, 1, 1.5, 2], {}, r"resizes \[2, 4, 4\] to \[2, 6, 8\], and only whole factors"),
        ([1, 1, 2.1, 2], {}, "its scales are .* only whole factors"),
        ([1, 2, 2, 2], {}, "it works along the channels"),
        ([1, 1, 2, 2], {"mode": "cubic"}, "the mode 'cubic' is not supported"),
    ],
)
def test_resizes_that_are_refused(scales, settings, words, tmp_path):
    graph = Graph(2, 4, 4).then("Resize", "", np.array(scales, float), **settings)
    with pytest.raises(twncc.TwnccError, match=words):
        twncc.import_model(graph.save(tmp_path), tmp_path, input_range=(0, 1))


def with_signs(model):
    random = np.random.default_rng(0)
    model.set_weights([random.integers(-1, 2, w.shape) / 4 for w in model.get_weights()])
    return model


def keras_unet():
    import keras
    from keras import layers

    x = keras.Input((4, 8, 3))
    skip, gate = keras.ops.split(layers.Conv2D(4, 3, padding="same")(x[..., ::-2]), [1], axis=-1)
    low = layers.MaxPooling2D()(gate)
    parts = [
        layers.UpSampling2D()(low),
        layers.UpSampling2D(interpolation="bilinear")(low),
        layers.Resizing(4, 8)(low),
        layers.Conv2DTranspose(2, 3, 2, "same", activation="relu")(low),
        layers.Cropping2D(((1, 0), (0, 1)))(layers.Conv2DTranspose(2, 3, 2)(low)),
    ]
    return with_signs(keras.Model(x, layers.Concatenate()([skip, *parts])))


def keras_decoder():
    from keras import layers

    grow = layers.UpSampling1D(3), layers.Conv1DTranspose(1, 2, 3, output_padding=1)
    return with_signs(sequential((5,), layers.Dense(6), layers.Reshape((3, 2)), *grow))


def keras_espcn():
    import keras
    from keras import layers, ops

    x = keras.Input((3, 4, 1))
    y = layers.Conv2D(8, 3, padding="same")(x)
    blocks = ops.transpose(ops.reshape(y, (-1, 3, 4, 2, 2, 2)), (0, 1, 4, 2, 5, 3))
    parts = [ops.reshape(blocks, (-1, 6, 8, 2)), ops.depth_to_space(y, 2)]
    return with_signs(keras.Model(x, layers.Concatenate()(parts)))


@pytest.mark.parametrize("build", [keras_unet, keras_decoder, keras_espcn])
def test_a_keras_file(build, tmp_path):
    (model := build()).save(tmp_path / "model.keras")
    x = np.random.default_rng(1).uniform(-1, 1, (6, *model.inputs[0].shape[1:]))
    network = twncc.import_model(tmp_path / "model.keras", tmp_path, input_range=(-1, 1)).network
    assert network.tensors[-1].shape == model.outputs[0].shape[1:]
    assert_close(real_outputs(network, x), np.asarray(model(x)), within=2e-3)


def test_a_softmax_in_a_transposed_convolution_of_an_odd_size(tmp_path):
    from keras import layers

    model = sequential((3, 3, 2), layers.Conv2DTranspose(3, 3, 2, activation="softmax"))
    x = np.random.default_rng(1).uniform(-1, 1, (6, 3, 3, 2))
    network = twncc.import_model(model, tmp_path, input_range=(-1, 1)).network
    found = softmax(real_outputs(network, x).reshape(6, 7, 7, 3), axis=-1)
    assert_close(found, np.asarray(model(x)), within=0.01)


def resize(kind, size, **settings):
    options = {"BILINEAR": "ResizeBilinear", "NEAREST_NEIGHBOR": "ResizeNearestNeighbor"}[kind]
    return lambda m: m.op(f"RESIZE_{kind}", 0, m.ints(size), options=options, **settings)


def transposed(kernel, size, padding, stride=2):
    def build(m):
        scales = m.random.uniform(0.002, 0.02, 3)
        weights = m.constant((3, *kernel, 4), (scales, 0))
        bias = m.tensor(data=[0.3, -0.2, 0.1])
        if m.dtype.kind != "f":
            bias = m.tensor((scales * m.grids[0][0], 0), data=[900, -2000, 70], dtype="int32")
        window = {"strideH": stride, "strideW": stride, "padding": padding == "VALID"}
        operands = m.ints([1, *size, 3]), weights, 0, bias
        m.op("TRANSPOSE_CONV", *operands, grid=(0.2, -9), options="TransposeConv", **window)

    return build


def tflite_split(m, kind="SPLIT"):
    operands = (m.ints(3), 0) if kind == "SPLIT" else (0, m.ints([1, -1]), m.ints(-1))
    options = "Split" if kind == "SPLIT" else "SplitV"
    first = m.op(kind, *operands, grid=m.grids[0], options=options, numSplits=2)
    m.graph.operators[-1].outputs.append(second := m.tensor(m.grids[0]))
    m.op("CONCATENATION", second, first, options="Concatenation", axis=3)


def repeated_rows(m):
    x = m.op("TILE", m.op("EXPAND_DIMS", 0, m.ints(2)), m.ints([1, 1, 3, 1, 1]))
    m.op("RESHAPE", x, m.ints([1, 9, 4, 4]))


TFLITE = {
    "nearest": resize("NEAREST_NEIGHBOR", [6, 12]),
    "nearest, half pixel": resize("NEAREST_NEIGHBOR", [9, 8], halfPixelCenters=True),
    "nearest, aligned": resize("NEAREST_NEIGHBOR", [9, 8], alignCorners=True),
    "bilinear": resize("BILINEAR", [6, 16]),
    "bilinear, half pixel": resize("BILINEAR", [6, 8], halfPixelCenters=True),
    "transposed": transposed((4, 3), (6, 8), "SAME"),
    "transposed to an odd size": transposed((3, 2), (7, 8), "VALID"),
    "depth to space": lambda m: m.op("DEPTH_TO_SPACE", 0, options="DepthToSpace", blockSize=2),
    "split": tflite_split,
    "uneven split": lambda m: tflite_split(m, "SPLIT_V"),
    "repeated rows": repeated_rows,
}
ALIGNED = resize("BILINEAR", [9, 8], alignCorners=True)


def from_tflite(build, dtype, folder):
    model, x = tflite_models.Model((3, 4, 4), dtype), tflite_models.frames_of((3, 4, 4), dtype, 100)
    build(model)
    path, span = model.save(folder), {"input_range": (-1, 1)} if dtype == "float32" else {}
    network = twncc.import_model(path, folder, **span).network
    return real_outputs(network, x), tflite_models.reference(path, x)


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, "int8") for name in TFLITE), ("bilinear, half pixel", "uint8")]
)
def test_the_integers_of_tflite(name, dtype, tmp_path):
    found, expected = from_tflite(TFLITE[name], dtype, tmp_path)
    assert len(np.unique(expected)) > 100
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("build", [ALIGNED, TFLITE["transposed to an odd size"]])
def test_float_tflite(build, tmp_path):
    assert_close(*from_tflite(build, "float32", tmp_path), within=0.01)


def test_positions_that_tflite_rounds_are_refused(tmp_path):
    with pytest.raises(twncc.TwnccError, match=r"RESIZE_BILINEAR.*TFLite rounds each position"):
        from_tflite(ALIGNED, "int8", tmp_path)
