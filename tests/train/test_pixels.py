"""A target for each pixel: how it is read, learnt and scored."""

import numpy as np
import pytest
from click.testing import CliRunner

import twncc
from tests.networks import affine, network
from twncc.cli import main
from twncc.datasets.load import load_dataset
from twncc.datasets.spec import with_options
from twncc.ir.ops import Select
from twncc.train.architecture import read_architecture
from twncc.train.outline import outline

X = np.random.default_rng(0).integers(0, 256, (100, 6, 8, 3))
MASK = (X[..., 0] > 127) * 1
THREE = X[..., 0] // 86


def learnt(x, y, *, images=False, **options):
    return load_dataset(with_options((x, y), options), training=True, images=images)


@pytest.mark.parametrize(
    ("y", "numbers", "names"),
    [
        (THREE, THREE, ()),
        (THREE[..., np.newaxis], THREE, ()),
        (np.eye(3)[THREE], THREE, ()),
        (MASK > 0, MASK, ()),
        (MASK * 255, MASK, ("0", "255")),
    ],
)
def test_the_ways_to_store_classes(y, numbers, names):
    data = {"x_train": X[:80], "y_train": y[:80], "x_test": X[80:], "y_test": y[80:]}
    dataset = load_dataset(data, training=True)
    assert dataset.test.class_numbers.tolist() == numbers[80:].ravel().tolist()
    assert (dataset.spec.classes, dataset.spec.regression) == (names, False)


def test_quantities_are_told_from_classes():
    assert learnt(X, X[..., 0]).train.is_regression and learnt(X, X / 255).train.is_regression
    assert learnt(X, THREE, regression=True).train.is_regression
    assert learnt(X, 100 * THREE, regression=False).spec.classes == ("0", "100", "200")
    assert learnt(X[..., 0], MASK).train.per_sample
    assert learnt(X[..., 0], MASK, images=True).train.masks


def test_targets_may_have_their_channels_first_as_the_frames_do():
    first = np.moveaxis(X, -1, 1)
    for y, expected in ((first, X), (X, X), (MASK, MASK), (MASK[:, np.newaxis], MASK)):
        targets = load_dataset((first, y), shape=X.shape[1:]).test.targets
        assert (
            targets.shape[1:3] == X.shape[1:3]
            and targets.ravel().tolist() == expected.ravel().tolist()
        )


@pytest.mark.parametrize(
    "layers",
    [[affine([1], [0])], [Select("both", (0, 0)), affine([0, 1], [0, 0])]],
    ids=["a logit", "two scores"],
)
def test_a_segmentation_is_scored_by_its_pixels(layers):
    x, y = np.array([[[5, 3, -2], [-1, -7, -4]]]), np.array([[[1, 0, 1], [0, 0, 0]]])
    scores = twncc.run(network((2, 3, 1), *layers), (x, y)).scores
    assert scores.confusion == ((3, 1), (1, 1))
    assert (scores.accuracy, scores.mean_iou) == pytest.approx((4 / 6, (3 / 5 + 1 / 3) / 2))


def test_sim_and_the_report_count_pixels_and_not_frames(tmp_path):
    x, y = np.array([[[5, 3, -2], [-1, -7, -4]]]), np.array([[[1, 0, 1], [0, 0, 0]]])
    np.savez(data := tmp_path / "masks.npz", x=x, y=y)
    rtl = twncc.generate(network((2, 3, 1), affine([1], [0])), tmp_path / "rtl").folder
    done = CliRunner().invoke(main, ["sim", str(rtl), "--data", str(data), "--simulator", "icarus"])
    assert "66.67% of the positions; mean IoU: 46.67%" in done.output
    CliRunner().invoke(main, ["report", str(rtl), "-o", str(page := tmp_path / "report.html")])
    assert "The mean IoU is 46." in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("size", [(8, 12), (7, 10), (4, 5)], ids=str)
def test_the_preset_fits_any_size(size):
    data = learnt(np.random.default_rng(0).random((10, *size, 2)), np.ones((10, *size, 3)) / 2)
    unet = read_architecture(None, data.train, data.test)
    assert unet.name == "unet" and outline(unet, data.train.x)[0].tensors[-1].shape == (*size, 3)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "either the key"),
        ({"like": "conv1"}, "no earlier layer"),
        ({"like": "input"}, "cannot bring"),
    ],
)
def test_a_pad_needs_a_size_that_it_can_reach(keys, words):
    data, layers = (
        learnt(X, MASK),
        [{"kind": "upsample"}, {"kind": "pad", **keys}, {"kind": "conv"}],
    )
    with pytest.raises(twncc.TwnccError, match=f"layer 2: .*{words}"):
        read_architecture({"layer": layers}, data.train, data.test)


def test_larger_targets_need_an_architecture_that_upscales(tmp_path):
    with pytest.raises(twncc.TwnccError, match=r"gives \[6, 8, 3\]; give --arch .* upsampling"):
        twncc.train_network(tmp_path, data=(X, X.repeat(2, axis=1).repeat(2, axis=2)))


def test_the_preset_learns_a_class_for_each_pixel(tmp_path):
    result = twncc.train_network(tmp_path, data=(X[..., 0], 255 * MASK), arch="unet", epochs=30)
    assert result.accuracy > 0.85 and abs(result.float_accuracy - result.accuracy) < 0.02
    ran = twncc.run(tmp_path, (X[..., 0], 255 * MASK))
    assert ran.held_out.mean_iou == result.scores.mean_iou
    assert [own.name for own in ran.scores.classes] == ["0", "255"]
