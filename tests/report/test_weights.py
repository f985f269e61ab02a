import base64
import io

import numpy as np
from PIL import Image

from tests.networks import ternary
from twncc.report.weights import NEGATIVE, POSITIVE, ZERO, describe_weights


def pixels(weights):
    png = base64.b64decode(weights.picture.partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


def test_the_picture_has_a_pixel_per_weight_with_inputs_across():
    matrix = ternary(37, 5)
    expected = np.array([NEGATIVE, ZERO, POSITIVE])[matrix.T + 1]
    assert np.array_equal(pixels(describe_weights("w", matrix)), expected)


def test_figures():
    weights = describe_weights("w", np.array([[1, 0, 0], [0, 0, 0], [-1, 1, 0], [1, 0, 0]]))
    assert (weights.sparsity, weights.unshared_adders) == (8 / 12, 2)
    assert (weights.unused_inputs, weights.unused_outputs) == (1, 1)


def test_a_small_real_weight_is_not_drawn_as_zero():
    (row,) = pixels(describe_weights("w", np.array([[-1000], [0], [1], [1000]]), ternary=False))
    assert [tuple(each) for each in row[[0, 1, 3]]] == [NEGATIVE, ZERO, POSITIVE]
    assert tuple(row[2]) not in (ZERO, POSITIVE)


def test_a_huge_matrix_is_cropped_but_counted_whole():
    matrix = np.zeros((5000, 600), np.int64)
    matrix[4500:] = 1
    weights = describe_weights("w", matrix)
    assert pixels(weights).shape == (512, 4096, 3)
    assert weights.sparsity == 0.9
