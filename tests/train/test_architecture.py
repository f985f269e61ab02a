import numpy as np
import pytest

from twncc.datasets.split import DataSplit
from twncc.errors import TwnccError
from twncc.ir.graph import Graph
from twncc.ir.load import load_network
from twncc.ir.ops import Dense, Weighted
from twncc.train.architecture import read_architecture
from twncc.train.batches import sample
from twncc.train.model import Learner
from twncc.train.recipes import suited_recipe

CONV = '[[layer]]\nkind = "conv"\nfilters = 4\n'
ADD = '[[layer]]\nkind = "add"\n'
DENSE = '[[layer]]\nkind = "dense"\n'


def frames(*shape, classes=10):
    return DataSplit(np.zeros((classes, *shape), np.uint8), np.arange(classes), "frames.npz")


def read(source, data=None, **options):
    data = data or frames(28, 28)
    return read_architecture(source, data, data, **options)


def written(tmp_path, text, **options):
    (tmp_path / "net.toml").write_text(text)
    return read(tmp_path / "net.toml", **options)


def test_the_outer_layers_keep_their_own_nu():
    assert [block.nu for block in read(None, nu=1.5).blocks] == [0.7, 1.5, 1.5, 1.5, 0.7]


def test_nu_reaches_the_hidden_layer_of_the_mlp():
    blocks = read("mlp", nu=1.5).blocks
    assert [(block.layer.weights.shape[1], block.nu) for block in blocks] == [(200, 1.5), (10, 0.7)]


def test_a_layers_values_beat_options_which_beat_the_files(tmp_path):
    text = f"nu = 1\nact_bits = 2\n{CONV}nu = 0\n{CONV}act_bits = 6\n{CONV}nu = 1.1\n{DENSE}"
    architecture = written(tmp_path, text, nu=1.4, act_bits=3, epochs=7)
    assert [block.nu for block in architecture.blocks] == [0, 1.4, 1.1, 0.7]
    assert [block.act_bits for block in architecture.blocks[:3]] == [3, 6, 3]
    assert (architecture.name, architecture.recipe.epochs) == ("net", 7)
    assert written(tmp_path, text).blocks[1].nu == 1
    assert written(tmp_path, f"[training]\nepochs = 0\n{DENSE}", epochs=2).recipe.epochs == 2


def test_none_in_a_mapping_leaves_a_key_out():
    data = frames(8)
    layer = {"kind": "dense", "ternary": False, "nu": None, "keep": None}
    assert len(read_architecture({"layer": [layer]}, data, data).blocks) == 1


@pytest.mark.parametrize(("name", "data"), [("vgg7", (10, 32, 32, 3)), ("radio", (24, 1024, 2))])
def test_presets_have_the_published_shapes(name, data, corpus):
    split = frames(*data[1:], classes=data[0])
    architecture = read(name, split)
    learner = Learner(architecture, frames=sample(split, shape=architecture.shape), seed=0)
    ours = [each for each in learner.graph().layers if hasattr(each, "weights")]
    theirs = [each for each in load_network(corpus / name).layers if isinstance(each, Weighted)]
    assert [(each.name, each.weights.shape) for each in ours] == [
        (each.name, each.weights.shape) for each in theirs
    ]


@pytest.mark.parametrize(
    ("stored", "source", "shape"),
    [
        ((28, 28), None, (28, 28, 1)),
        ((1, 28, 28), None, (28, 28, 1)),
        ((32, 32, 3), None, (32, 32, 3)),
        ((128, 2), None, (128, 2)),
        ((128, 9), None, (128, 9)),
        ((3, 3, 1), None, (3, 3, 1)),
        ((40,), None, (40,)),
        ((40,), "default", (40, 1)),
        ((32, 16), "dilated", (32, 16)),
        ((8192,), None, (8192,)),
        ((8193,), None, (8193, 1)),
    ],
)
def test_the_shape_comes_from_the_data(stored, source, shape):
    assert read(source, frames(*stored)).shape == shape


def test_a_file_can_give_the_shape(tmp_path):
    text = f"shape = [28, 28, 1]\n{CONV}{DENSE}"
    assert written(tmp_path, text, data=frames(784)).shape == (28, 28, 1)
    with pytest.raises(TwnccError, match=r"frames.npz: frames have shape \[100\]"):
        written(tmp_path, text, data=frames(100))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the key 'layer' is missing"),
        ("layer = []", "at least one"),
        ("[[layer]\n", "not valid TOML"),
        (f"{CONV}filtres = 3\n{DENSE}", "layer 1: unknown key 'filtres'; did you mean 'filters'"),
        (f'[[layer]]\nkind = "conv2d"\n{DENSE}', "layer 1: unknown kind 'conv2d'; did you mean"),
        (f"{CONV}act_bits = 9\n{DENSE}", "layer 1: act_bits is 9; it must be less than or equal"),
        (f"{CONV}kernel = [3]\n{DENSE}", r"layer 1: kernel is \[3\]"),
        (f"{CONV}pool = 0\n{DENSE}", r"layer 1: pool is \[0, 0\]"),
        (f'{CONV}kernel = 29\npadding = "valid"\n{DENSE}', "does not fit"),
        (f"{DENSE}units = 9\n{CONV}{DENSE}", "layer 2: .* no axis to slide along"),
        (CONV, "the last layer must be dense"),
        (f"{DENSE}{DENSE}", "layer 1: the key 'units' is missing"),
        (f"{DENSE}units = 5", "the data has 10 classes"),
        (f"{DENSE}act_bits = 4", "no activation"),
        (f"{DENSE}nu = 1\nternary = false", "no meaning"),
        (f"{DENSE}units = 60000\n{DENSE}", "the limit is"),
        (f"[training]\nepoch = 3\n{DENSE}", r"\[training\]: unknown key 'epoch'"),
        (f"{CONV}groups = 3\n{DENSE}", "layer 1: groups is 3, which does not divide"),
        (f"{CONV}groups = 'all'\n{DENSE}", "layer 1: groups is .*'depthwise' or a whole number"),
        (f"{CONV}padding = 'full'\n{DENSE}", "layer 1: padding is .*'causal'"),
        (f"{CONV}dilation = 0\n{DENSE}", r"layer 1: dilation is \[0, 0\]"),
        (f"{CONV}{ADD}{DENSE}", "layer 2: add needs inputs"),
        (f"{CONV}{ADD}inputs = ['input', 'conv1']\n{DENSE}", "layer 2: .*need one shape"),
        (f"{CONV}{ADD}inputs = ['conv1', 'conv']\n{DENSE}", "'conv', which is no layer"),
        (f"{CONV}{CONV}inputs = ['input']\n{DENSE}", "no layer reads 'conv1'"),
        (f"{CONV}name = 'input'\n{DENSE}", "stands for the network's input"),
        (f"{CONV}name = 'bn1'\n{DENSE}", "2 layers are named 'bn1'"),
        (f"{CONV}activation = 'none'\nact_bits = 4\n{DENSE}", "act_bits needs"),
        (f"shape = [784]\n{DENSE}units = 5000\n{DENSE}", "layer 1: .*bits a clock.*784, 1"),
        (f"epochs = 3\n{DENSE}", r"'epochs' belongs under \[training\]"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_rule(text, message, tmp_path):
    with pytest.raises(TwnccError, match=f"net.toml: .*{message}"):
        written(tmp_path, text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": "lenet5"}, "did you mean 'lenet'"),
        ({"source": "dilated", "data": frames(8, 8, 3)}, "it has axes = 1"),
        ({"nu": -1}, "nu is -1"),
        ({"nu": float("nan")}, "nu is NaN"),
        ({"act_bits": 0}, "act_bits is 0"),
        ({"epochs": 0}, "epochs is 0"),
        ({"data": frames(3, 32, 32)}, "channels first"),
        ({"data": frames(8, 8, classes=1)}, "every training frame has the label 0"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(TwnccError, match=message):
        read(**{"source": None, **arguments})


def test_a_shape_with_its_channels_first_gets_a_warning(tmp_path, caplog):
    written(tmp_path, f"shape = [28, 28, 1]\n{CONV}{DENSE}")
    assert not caplog.text
    written(tmp_path, f"shape = [1, 28, 28]\n{CONV}{DENSE}")
    assert "28 channels; for images, give [28, 28, 1]" in caplog.text


@pytest.mark.parametrize(
    ("frames", "arch", "budgeted", "expected"),
    [
        (20_000, "default", False, (25, 64, 0.005, 0.08)),
        (20_000, "default", True, (25, 64, 0.012, 0.08)),
        (
            20_000,
            {"training": {"learning_rate": 0.1}, "layer": [{"kind": "dense"}]},
            True,
            (20, 64, 0.1, 0),
        ),
    ],
)
def test_a_budget_changes_only_settings_that_the_user_left(frames, arch, budgeted, expected):
    data = DataSplit(np.zeros((frames, 8, 8), np.uint8), np.arange(frames) % 2)
    recipe = read_architecture(arch, data, data, budgeted=budgeted).recipe
    assert (recipe.epochs, recipe.batch_size, recipe.learning_rate, recipe.shift) == expected


@pytest.mark.parametrize(
    ("frames", "expected"), [(19_999, (60, 64, 0.012, 0.08)), (20_000, (60, 128, 0.012, 0.04))]
)
def test_many_frames_get_larger_batches_and_less_noise(frames, expected):
    data = DataSplit(np.zeros((frames, 8, 8), np.uint8), np.arange(frames) % 2)
    preset = read_architecture("default", data, data, budgeted=True).recipe
    graph = Graph((Dense("dense", np.ones((64, 2))),), {"input": (8, 8, 1)})
    recipe = suited_recipe(preset, graph, data)
    assert (recipe.epochs, recipe.batch_size, recipe.learning_rate, recipe.shift) == expected
