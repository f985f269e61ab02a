"""TFLite files against TFLite's own reference kernels."""

from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import twncc
from tests.emit import test_c_model as c_model
from tests.importers.tflite_models import Model, frames_of, reference
from tests.quick_tier import will_start_a_program
from tests.verilog_bench import check_design
from twncc.fixed import Format
from twncc.ir.model import quantize_input

CONVERTED = Path(__file__).parents[1] / "fixtures" / "tflite"
SHAPE = (6, 5, 3)
WIDE = (0.3, 11)


def add(m, kind="ADD", other=(0.21, -30), grid=(0.17, 4), act="NONE"):
    y = m.conv(0, (3, 1, 1, 3), grid=other)
    m.op(kind, 0, y, grid=grid, options=kind.title(), act=act)


def unary(kind, grid=(0.031, -60), **settings):
    return lambda m: m.op(kind, 0, grid=grid, **settings)


def reduction(kind, axes=(1, 2), grid=None):
    return lambda m: m.op(kind, 0, m.ints(axes), grid=grid, options="Reducer")


def joined(m):
    x = m.conv(0, (2, 3, 3, 3), grid=m.grids[0], act="RELU")
    m.conv(m.op("CONCATENATION", x, 0, options="Concatenation", axis=3), (2, 3, 1, 5), grid=WIDE)


def sliced(m):
    ends = map(m.ints, ([0, 1, 4, 0], [1, -1, 5, 0], [1] * 4))
    x = m.op("STRIDED_SLICE", 0, *ends, options="StridedSlice", endMask=8, shrinkAxisMask=4)
    m.dense(m.op("SLICE", x, m.ints([0, 1, 0]), m.ints([1, -1, 3])), (2, 9), grid=WIDE)


def thinned(m):
    block = m.ints([2, 3])
    x = m.op("SPACE_TO_BATCH_ND", 0, block, m.ints([[2, 2], [3, 4]]))
    x = m.conv(x, (0, 3, 3, 3), padding="VALID", grid=WIDE)
    m.op("BATCH_TO_SPACE_ND", x, block, m.ints([[0, 0], [0, 1]]))


CASES = {
    "padding with a zero point": lambda m: m.conv(0, (4, 3, 3, 3), grid=WIDE),
    "stride, valid": lambda m: m.conv(0, (4, 3, 2, 3), 2, "VALID", grid=WIDE),
    "dilation": lambda m: m.conv(0, (4, 3, 3, 3), dilation=2, grid=WIDE),
    "dilation as a batch": thinned,
    "relu at the lowest level": lambda m: m.conv(0, (4, 3, 3, 3), grid=(0.1, -128), act="RELU"),
    "relu6 inside the range": lambda m: m.conv(0, (4, 1, 1, 3), grid=(0.07, -50), act="RELU6"),
    "relu from -1 to 1": lambda m: m.conv(0, (4, 1, 1, 3), grid=(0.02, 3), act="RELU_N1_TO_1"),
    "depth multiplier": lambda m: m.conv(0, (0, 3, 3, 6), 2, grid=WIDE),
    "exact halves": lambda m: m.conv(0, (4, 1, 1, 3), scales=[1 / 16], grid=(0.05, 0), bias=9),
    "scale above one": lambda m: m.conv(0, (0, 1, 1, 3), scales=[3.0], grid=(0.1, 0), bias=9),
    "dense": lambda m: m.dense(0, (40, 90), grid=(0.5, -9)),
    "dense halves": lambda m: m.dense(0, (4, 3), scales=[1 / 16], grid=(0.05, 0), bias=9),
    "add": add,
    "add with relu": lambda m: add(m, grid=(0.09, -128), act="RELU"),
    "add of one scale": lambda m: add(m, other=(0.05, 0), grid=(0.1, 0)),
    "sub": lambda m: add(m, "SUB"),
    "add to itself": lambda m: m.op("ADD", 0, 0, grid=(0.13, 5), options="Add"),
    "add a constant": lambda m: m.op("ADD", 0, m.constant([3]), grid=(0.06, 1), options="Add"),
    "sub from a constant": lambda m: m.op("SUB", m.constant([3]), 0, options="Sub"),
    "mul": lambda m: m.op("MUL", 0, m.constant([3]), grid=(0.06, 1), options="Mul"),
    "even average": lambda m: m.pool("AVERAGE", 0, (2, 2), 2),
    "average of six, with relu": lambda m: m.pool("AVERAGE", 0, (2, 3), act="RELU"),
    "padded average": lambda m: m.pool("AVERAGE", 0, (3, 3), 2, "SAME"),
    "padded max": lambda m: m.pool("MAX", 0, (3, 3), 2, "SAME", act="RELU6"),
    "mean": reduction("MEAN", grid=(0.037, -8)),
    "mean of one scale": reduction("MEAN"),
    "mean of rows": reduction("MEAN", [1], (0.04, 0)),
    "sum": reduction("SUM", grid=(1.1, 2)),
    "reduce max": reduction("REDUCE_MAX"),
    "pad": lambda m: m.op("PAD", 0, m.ints([[0, 0], [1, 0], [0, 2], [0, 0]])),
    "concatenation": joined,
    "slices": sliced,
    "transpose": lambda m: m.dense(m.op("TRANSPOSE", 0, m.ints([0, 3, 1, 2])), (3, 90), grid=WIDE),
    "relu": unary("RELU"),
    "relu6": unary("RELU6"),
    "logistic": unary("LOGISTIC", (1 / 256, -128)),
    "tanh": unary("TANH", (1 / 128, 0)),
    "hard swish": unary("HARD_SWISH"),
    "leaky relu": unary("LEAKY_RELU", options="LeakyRelu", alpha=0.2),
    "prelu": lambda m: m.op("PRELU", 0, m.constant([1, 1, 3], (0.01, 0)), grid=(0.06, 1)),
    "minimum": lambda m: m.op("MINIMUM", 0, m.tensor(m.grids[0], data=[100])),
}

# TFLite has no uint8 kernels for these.
SIGNED = {
    "groups": lambda m: m.conv(m.conv(0, (4, 1, 1, 3), grid=WIDE), (6, 2, 2, 2), grid=(1.5, 0)),
    "abs": unary("ABS"),
    "elu": unary("ELU"),
    "exp": unary("EXP", (0.2, -128)),
    "gelu": unary("GELU", options="Gelu", approximate=True),
}
BY_TYPE = [(case, "uint8") for case in CASES] + [(case, "int8") for case in CASES | SIGNED]
CASES |= SIGNED


def outputs(path, frames, folder, **options):
    network = twncc.import_model(path, folder / "net", **options).network
    result = twncc.run(network, {"x": frames})
    return network, np.ldexp(result.output, -result.frac)


@pytest.mark.parametrize(("case", "dtype"), BY_TYPE)
def test_integers_are_those_of_the_reference_kernels(case, dtype, tmp_path):
    CASES[case](model := Model(SHAPE, dtype))
    path, frames = model.save(tmp_path), frames_of(SHAPE, dtype)
    network, found = outputs(path, frames, tmp_path)
    assert network.tensors[-1].frac == 0 and len(np.unique(found)) > 10
    np.testing.assert_array_equal(found, reference(path, frames))


@pytest.mark.parametrize("case", CASES)
def test_float_operators(case, tmp_path):
    CASES[case](model := Model(SHAPE, "float32"))
    path, frames = model.save(tmp_path), frames_of(SHAPE, "float32", 30)
    _, found = outputs(path, frames, tmp_path, input_range=(-1, 1), weight_bits=12)
    expected = reference(path, frames)
    assert np.abs(found - expected).max() < 0.02 * expected.std()


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("mobile_int8", (9, 8, 3), "int8"),
        ("mobile_uint8_ends", (9, 8, 3), "uint8"),
        ("signal_int8", (20, 2), "int8"),
    ],
)
def test_converted_models_take_and_give_their_integers(name, shape, dtype, tmp_path):
    path, frames = CONVERTED / f"{name}.tflite", frames_of(shape, dtype)
    network, found = outputs(path, frames, tmp_path, data={"x": frames})
    assert network.input.format == Format(8, 0, signed=dtype == "int8")
    assert network.input.shape == shape
    np.testing.assert_array_equal(found, reference(path, frames))


def test_fewer_weight_bits_still_take_multipliers(tmp_path):
    path, frames = CONVERTED / "mobile_int8.tflite", frames_of((9, 8, 3), "int8")
    network, found = outputs(path, frames, tmp_path, weight_bits=7)
    assert "thresholds" not in {layer.kind for layer in network.layers}
    assert 0 < np.abs(found - reference(path, frames)).mean() < 3


def test_a_join_of_flattened_tensors(tmp_path):
    m = Model((3, 2, 2))
    pooled = m.pool("MAX", 0, (2, 2))
    parts = (m.op("RESHAPE", x, m.ints([1, -1])) for x in (0, pooled))
    m.dense(m.op("CONCATENATION", *parts, options="Concatenation", axis=1), (3, 16), grid=WIDE)
    path, frames = m.save(tmp_path), frames_of(m.shape, "int8")
    found = outputs(path, frames, tmp_path, data={"x": frames})[1]
    np.testing.assert_array_equal(found, reference(path, frames))


def test_float_ends_around_integers(tmp_path):
    path, frames = CONVERTED / "signal_float_ends.tflite", 2 * frames_of((20, 2), "float32")
    np.testing.assert_array_equal(outputs(path, frames, tmp_path)[1], reference(path, frames))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("signal_float", (20, 2)),
        ("mobile_open_float16", (12, 7, 3)),
        ("wide_dynamic_range", (4, 4, 4)),
    ],
)
def test_converted_float_models(name, shape, tmp_path):
    path, frames = CONVERTED / f"{name}.tflite", frames_of(shape, "float32", 100)
    _, found = outputs(path, frames, tmp_path, data={"x": frames}, act_bits=12, weight_bits=10)
    expected = reference(path, frames)
    assert np.sqrt(np.mean((found - expected) ** 2)) < 0.03 * expected.std(axis=0).mean()


def test_floats_between_integers(tmp_path):
    m = Model(SHAPE)
    x = m.op("DEQUANTIZE", m.conv(0, (2, 2, 2, 3), grid=(0.1, 3)), dtype="float32")
    x = m.op("DIV", x, m.tensor(data=[3, -7], dtype="float32"), dtype="float32", options="Div")
    m.op("QUANTIZE", m.op("ELU", x, dtype="float32"), grid=(0.013, -50))
    path, frames = m.save(tmp_path), frames_of(SHAPE, "int8")
    np.testing.assert_array_equal(outputs(path, frames, tmp_path)[1], reference(path, frames))


def test_bytes_that_the_model_casts(tmp_path):
    m = Model(SHAPE, "uint8", grid=None)
    m.op("MUL", m.op("CAST", 0, dtype="float32"), m.tensor(data=0.25, dtype="float32"), dtype="f")
    frames = frames_of(SHAPE, "uint8", 5)
    assert np.array_equal(
        outputs(m.save(tmp_path), frames, tmp_path)[1].ravel(), frames.ravel() / 4
    )


def residual(folder, dtype="int8"):
    """Each form of rescaling: one line, two roundings, a clip, and a sum."""
    m = Model((3, 3, 2), dtype)
    x = m.conv(0, (2, 2, 2, 2), grid=(0.09, -100), act="RELU6")
    x = m.op("ADD", x, m.conv(x, (0, 2, 1, 2), grid=(0.11, 20)), grid=(0.2, -3), options="Add")
    m.dense(m.pool("AVERAGE", x, (2, 3)), (3, 4), grid=(0.1, 5))
    path, frames = m.save(folder), frames_of(m.shape, dtype, 12)
    return twncc.import_model(path, folder).network, frames, reference(path, frames)


@pytest.mark.parametrize(
    ("dtype", "goal"), [("int8", {}), ("uint8", {"input_interval": 9, "target": "ecp5"})], ids=str
)
def test_the_verilog_gives_them(dtype, goal, tmp_path):
    will_start_a_program()
    network, frames, expected = residual(tmp_path, dtype)
    design = twncc.generate(network, tmp_path / "rtl", effort="fast", jobs=1, **goal)
    check_design(design.folder, frames, expected)


def test_the_verilog_of_a_depth_multiplier_between_float_ends(tmp_path):
    will_start_a_program()
    m = Model((3, 3, 2), "float32")
    m.dtype = np.dtype("int8")
    x = m.conv(m.op("QUANTIZE", 0, grid=(1 / 128, 7)), (0, 2, 2, 4), 2, grid=(1 / 32, 11))
    m.op("DEQUANTIZE", x, dtype="float32")
    path, frames = m.save(tmp_path), frames_of(m.shape, "float32", 6)
    network = twncc.import_model(path, tmp_path).network
    design = twncc.generate(network, tmp_path / "rtl", effort="fast", jobs=1)
    expected = np.ldexp(reference(path, frames).astype(float), network.tensors[-1].frac)
    assert not (expected % 1).any()
    check_design(design.folder, quantize_input(network.input, frames), expected.astype(int))


def test_the_c_model_gives_them(tmp_path):
    network, frames, expected = residual(tmp_path)
    assert c_model.outputs(c_model.build(tmp_path, network), frames) == expected.tolist()


def test_every_sum_of_a_wide_layer(tmp_path):
    """The two roundings differ from one only at a few sums, which random frames may miss."""
    m = Model((256, 256, 2), grid=(0.02, 0))
    weights = m.tensor(([0.013, 0.007, 1e-9], 0), data=[[[[127, 1]]]] * 3)
    bias = m.tensor(([0.013 * 0.02, 0.007 * 0.02, 2e-11], 0), data=[5, -70, 2**30], dtype="int32")
    m.op("CONV_2D", 0, weights, bias, grid=(0.03, 9), options="Conv2D", strideH=1, strideW=1)
    frames = np.moveaxis(np.mgrid[-128:128, -128:128], 0, -1)[None].astype(np.int8)
    network, found = outputs(path := m.save(tmp_path), frames, tmp_path)
    np.testing.assert_array_equal(found, reference(path, frames))
    assert {layer.kind for layer in network.layers} == {"conv", "affine"}


@pytest.mark.parametrize("grid", [(0.17, 4), (0.1, 0), (0.2, 0)])
def test_every_pair_of_an_add(grid, tmp_path):
    m = Model((256, 256, 2), grid=(0.1, 0))
    first, second = (
        m.op("FULLY_CONNECTED", 0, m.tensor((step, 0), data=[row]), grid=(0.1 * step, 0))
        for row, step in (([1, 0], 1.0), ([0, 1], 0.3))
    )
    m.op("ADD", first, second, grid=grid, options="Add")
    frames = np.moveaxis(np.mgrid[-128:128, -128:128], 0, -1)[None].astype(np.int8)
    path = m.save(tmp_path)
    np.testing.assert_array_equal(outputs(path, frames, tmp_path)[1], reference(path, frames))


def test_a_final_argmax(tmp_path):
    m = Model(SHAPE)
    scores = m.dense(0, (5, 90), grid=(0.5, 0))
    scores = m.op("SOFTMAX", scores, grid=(1 / 256, -128), options="Softmax", beta=1.0)
    m.op("ARG_MAX", scores, m.ints(1), dtype="int32", options="ArgMax", outputType=2)
    path, frames = m.save(tmp_path), frames_of(SHAPE, "int8")
    found = outputs(path, frames, tmp_path)[1].ravel()
    np.testing.assert_array_equal(found, reference(path, frames).argmax(axis=1))


def test_real_frames_are_quantised_for_a_model_of_integers(tmp_path):
    path, frames = CONVERTED / "mobile_int8.tflite", frames_of((9, 8, 3), "int8")
    scale, zero = Interpreter(str(path)).get_input_details()[0]["quantization"]
    reals, expected = (frames.astype(float) - zero) * scale, reference(path, frames)
    network, found = outputs(path, reals, tmp_path, data={"x": reals})
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(twncc.run(network, {"x": frames}).output, expected)
    with pytest.raises(twncc.TwnccError, match=r"0 to 255, .* from -128 to 127, for -0.9999 to 2"):
        twncc.run(network, {"x": frames_of((9, 8, 3), "uint8")})
    # With a conversion the network takes those pixels, and no longer the integers.
    pixels = frames_of((9, 8, 3), "uint8")
    np.testing.assert_array_equal(
        outputs(path, pixels, tmp_path, mean=128, force=True)[1], expected
    )


@pytest.mark.parametrize(("sigmoid", "threshold"), [(False, 168), (True, 128)])
def test_a_single_output_changes_class_where_its_real_value_does(sigmoid, threshold, tmp_path):
    m = Model(SHAPE, "uint8")
    logit = m.dense(0, (1, 90), grid=(0.5, 40))
    if sigmoid:
        m.op("LOGISTIC", logit, grid=(1 / 256, -128))
    path, x = m.save(tmp_path), frames_of(SHAPE, "uint8")
    data = {"x": x, "y": (reference(path, x).ravel() > threshold).astype(int)}
    assert 0.2 < data["y"].mean() < 0.8
    assert twncc.import_model(path, tmp_path, data=data).accuracy == 1
    assert twncc.run(tmp_path, data).accuracy == 1


def refusal(path, folder):
    with pytest.raises(twncc.TwnccError) as error:
        twncc.import_model(path, folder / "net", input_range=(-1, 1))
    assert not (folder / "net").exists()
    return str(error.value)


def test_one_refusal_names_every_operator(tmp_path):
    m = Model(SHAPE)
    m.op("L2_NORMALIZATION", m.op("RELU", m.op("COS", m.op("RELU", 0, dtype="int16"))))
    m.op("RELU", 1)
    message = refusal(m.save(tmp_path), tmp_path)
    assert "operator 1 (COS), operator 3 (L2_NORMALIZATION): this kind" in message
    assert "operator 4 (RELU): it takes INT16" in message


def test_operators_that_are_used_in_another_way(tmp_path):
    m = Model(SHAPE, "float32")
    x = m.op("PADV2", m.op("SOFTMAX", 0), m.ints([[0, 0], [1, 1], [0, 0], [0, 0]]), m.constant([1]))
    m.op("MAXIMUM", x, x)
    message = refusal(m.save(tmp_path), tmp_path)
    assert "operator 0 (SOFTMAX): it is supported only at the end" in message
    assert "operator 1 (PADV2): only padding" in message and "operator 2 (MAXIMUM)" in message


@pytest.mark.parametrize("kept", [0, 5, 100, 3000])
def test_a_file_that_is_cut_short(kept, tmp_path):
    (path := tmp_path / "cut.tflite").write_bytes(
        (CONVERTED / "mobile_int8.tflite").read_bytes()[:kept]
    )
    assert "cut.tflite" in refusal(path, tmp_path)


def test_a_published_model(corpus, tmp_path):
    path, frames = corpus / "tiny" / "wakeword_int8.tflite", frames_of((30, 1, 40), "int8", 100)
    np.testing.assert_array_equal(outputs(path, frames, tmp_path)[1], reference(path, frames))
