import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest

import twncc
from tests import reference
from tests.graph_cases import CASES, GROWTH, MULTIPLIES
from tests.networks import affine, conv, network, random_network
from tests.random_graphs import random_graph
from tests.random_streams import naive_answers, random_signal, random_stream
from twncc import load_network
from twncc.emit.c_model import assign_buffers, write_c_model
from twncc.fixed import Format
from twncc.ir.graph import Input, Network
from twncc.ir.model import quantize_input
from twncc.ir.ops import Add, Concat, Dense, MaxPool, Relu, SumPool, Thresholds
from twncc.passes.streaming import streaming_form

FIXTURES = Path(__file__).parents[1] / "fixtures"
STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Werror"]
TRAP_UNDEFINED = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]


def build(folder, model, name="net"):
    sources = [file for file in write_c_model(folder, model, name=name) if file.endswith(".c")]
    subprocess.run([*STRICT, *TRAP_UNDEFINED, *sources, "-o", "model"], cwd=folder, check=True)
    return lambda text: subprocess.run(folder / "model", input=text, capture_output=True, text=True)


def outputs(program, x):
    result = program(" ".join(map(str, np.ravel(x))))
    assert result.returncode == 0
    return [list(map(int, line.split())) for line in result.stdout.splitlines()]


def check(folder, net, name="net"):
    span, random = net.input.format.interval, np.random.default_rng(0)
    x = random.integers(span.low, span.high + 1, (8, *net.input.shape))
    x[0], x[1], x[2] = span.low, span.high, random.choice([span.low, span.high], net.input.shape)
    clipped = x.clip(*net.input.format.bounds)
    expected = [np.ravel(reference.evaluate(net, frame)).tolist() for frame in clipped]
    assert outputs(build(folder, net, name), x) == expected


@pytest.mark.parametrize("seed", range(6))
def test_random_networks(tmp_path, seed):
    check(tmp_path, random_network(seed))


@pytest.mark.parametrize("seed", range(16))
def test_random_graphs(tmp_path, seed):
    check(tmp_path, random_graph(seed))


@pytest.mark.parametrize("format", ["format1", "format2", "format3"])
def test_every_kind_of_layer(tmp_path, format):
    check(tmp_path, load_network(FIXTURES / format / "network"))


@pytest.mark.parametrize(
    "name",
    [
        *GROWTH,
        *(name for name in MULTIPLIES if CASES[name].x),
        *(name for name in CASES if "halves" in name or "pad" in name),
    ],
)
def test_hard_cases(tmp_path, name):
    net, x, y = CASES[name]
    assert outputs(build(tmp_path, net), x) == [y]


@pytest.mark.parametrize("seed", [*range(10), 116])
def test_random_streams(tmp_path, seed):
    net, hop = random_stream(seed)
    form = streaming_form(net, hop)
    count = 10 + form.history // hop
    # Each answer takes a call, even one that reads only padding.
    signal = random_signal(net, max(form.samples_for(count), (count - 1) * form.hop + 1))
    program = build(tmp_path, form)
    assert outputs(program, signal) == naive_answers(net, signal, hop=hop, count=count)
    assert len(outputs(program, signal[:-1])) == count - 1


def example_in_the_docs(folder, number, net, name):
    page = (Path(__file__).parents[2] / "docs" / "c-model.md").read_text()
    (folder / "example.c").write_text(page.split("```c\n")[number].split("```")[0])
    write_c_model(folder, net, name=name)
    command = [*STRICT, "-shared", "-fPIC", "example.c", f"{name}_model.c", "-o", "example.so"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "example.so"))


def test_the_example_in_the_docs(tmp_path):
    library = example_in_the_docs(tmp_path, 1, network([4], Relu("relu")), "digits")
    assert library.classify((ctypes.c_double * 4)(-9, 2, 7, 3)) == 2


def test_the_example_of_a_stream_in_the_docs(tmp_path):
    form = streaming_form(network([3, 1], SumPool("sum", (3,), (3,))), 1)
    library, answers = example_in_the_docs(tmp_path, 2, form, "motor"), []
    for signal in ([1, 2, 3, 4], [5, 6, 7]):
        library.start()
        for sample in signal:
            answer = ctypes.c_double(-1)
            library.listen(ctypes.byref(ctypes.c_double(sample)), ctypes.byref(answer))
            answers.append(answer.value)
    assert answers == [-1, -1, 6, 9, -1, -1, 18]


def test_memory_does_not_grow_with_depth():
    layers = [Relu("block0")]
    for n in range(20):
        layers += [conv(2, 2, (3,), padding="same", name=f"{name}{n}") for name in "ab"]
        layers.append(Add(f"block{n + 1}", inputs=(f"block{n}", f"b{n}")))
    assert assign_buffers(network([10, 2], *layers))[1] == [20, 20, 20]


def test_a_published_network(tmp_path, corpus):
    net = load_network(corpus / "radio")
    x = quantize_input(net.input, np.load(corpus / "radio" / "inputs.npz")["x"])
    expected = np.load(corpus / "radio" / "expected.npz")["output"]
    assert outputs(build(tmp_path, net), x) == expected.tolist()


CANCELLING = Dense("dense", np.array([[1]] * 8 + [[-1]] * 8))


@pytest.mark.parametrize(
    "net",
    [
        network([4], Dense("dense", np.ones((4, 1), int)), bits=62),
        network([2], Dense("dense", np.ones((2, 1), int)), bits=31),
        network([1], Thresholds("steps", np.array([[5], [70_000]])), bits=20),
        network([1], affine([2.0**30], [2.0**31], bits=40)),
        network([2], Dense("dense", -np.ones((2, 1), int)), bits=31),
        network([3, 1], MaxPool("pool", (2,), (2,), "same"), bits=32, signed=False),
        network([16], affine([1] * 16, [2**60] * 16, bits=62, coefficient_frac=0), CANCELLING),
        network([16], affine([1] * 16, [2**30] * 16, bits=32, coefficient_frac=0), CANCELLING),
        network([2], affine([3, -3], [1, 1], bits=62, frac=-2, coefficient_frac=0), bits=62),
        network([2], affine([0, 1], [-(2**63), 0], frac=-100, coefficient_frac=0)),
        network([2], affine([0, 1], [-(2**69)] * 2, frac=-70, coefficient_frac=0, rounding="away")),
        network([2], Relu("relu"), Add("add", inputs=("input", "relu")), bits=31),
        network([2], Relu("relu"), Add("add", inputs=("input",) * 3 + ("relu",)), bits=62),
        network([2], affine([1, 1], [0, 0], frac=27), Concat("both", inputs=("input", "bn"))),
        network([2], affine([0, 0], [0, 0], frac=-90), Add("add", inputs=("input", "bn"))),
        network([4, 1], SumPool("pool", (4,), (4,)), bits=30),
    ],
)
def test_extremes_of_32_and_64_bits(tmp_path, net):
    check(tmp_path, net)


@pytest.mark.parametrize("name", ["int", "stdint", "9 */ #error ??/\\"])
def test_names_stay_text(tmp_path, name):
    check(tmp_path, network([2], Relu(name)), name)


def test_a_matrix_and_bad_text(tmp_path):
    program = build(tmp_path, np.array([[1, -1, 0], [1, 1, 0]]))
    assert outputs(program, [3, -5, 2**62, 1]) == [[-2, -8, 0], [2**62 + 1, 1 - 2**62, 0]]
    assert program(" 1,2\r\n").stdout == "3 1 0\n"
    assert [program(text).returncode for text in ("1 2 3", "1 2.5", "1 " + "9" * 30)] == [2, 2, 2]


@pytest.mark.parametrize(
    "input",
    [
        Input((400, 3), Format(8, 1, True, narrow=True)),
        Input((400, 3), Format(8, 3, False), (0.1, -7.0, 3.25), (1 / 3, 2.0, -1.0), "bgr"),
        Input((400, 3), Format(62, 55, True), 0.5, 0.7),
    ],
)
def test_quantising_equals_the_host(tmp_path, input):
    net = Network("net", (input,), (Relu("relu"),))
    write_c_model(tmp_path, net, name="net")
    command = [*STRICT, *TRAP_UNDEFINED, "-O2", "-shared", "-fPIC", "net_model.c", "-o", "net.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    x = np.r_[np.arange(-598, 598) / 8, np.inf, -np.inf, 1e300, -1e300].reshape(400, 3)
    found = np.zeros(x.shape, f"{'i' if input.format.signed else 'u'}{-(-input.format.bits // 8)}")
    library = ctypes.CDLL(str(tmp_path / "net.so"))
    library.net_model_quantize(*(each.ctypes.data_as(ctypes.c_void_p) for each in (x, found)))
    assert np.array_equal(found, quantize_input(input, x))


@pytest.mark.parametrize("unsigned", [False, True])
def test_a_wrapping_cores_model_wraps_too(tmp_path, unsigned):
    matrix = np.array([[1, 1], [1, 0 if unsigned else -1], [1, 1]])
    np.savetxt(tmp_path / "m.csv", matrix, fmt="%d", delimiter=",")
    twncc.generate_core(tmp_path / "m.csv", tmp_path / "rtl", bw=8, bw_out=6, unsigned=unsigned)
    subprocess.run(["make", "-s", "-C", tmp_path / "rtl", "model"], check=True)
    x = np.random.default_rng(0).integers(0, 128, (50, 3))
    low = 0 if unsigned else -32
    text = " ".join(map(str, x.ravel()))
    printed = subprocess.check_output(tmp_path / "rtl/c/model", input=text, text=True)
    assert np.array_equal(np.loadtxt(printed.splitlines()), (x @ matrix - low) % 64 + low)
