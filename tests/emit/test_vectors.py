import numpy as np
import pytest

from tests import networks, reference
from twncc.emit import vectors
from twncc.emit.manifest import NamedPort
from twncc.ir.ops import Dense


@pytest.mark.parametrize(
    ("bits", "lines"),
    [
        (8, "fe01\n7f80\n"),
        (24, "fffffe000001\n00007fffff80\n"),
        (72, f"{'f' * 17}e{1:018x}\n{127:018x}{'f' * 16}80\n"),
    ],
)
def test_lane_0_is_lowest_and_signs_are_extended(tmp_path, bits, lines):
    x = np.array([[[1, -2], [-128, 127]]])
    sizes = {"beats": 2, "packet_beats": 2, "values": 4, "bits": 2 * bits}
    names = {"name": "input", "prefix": "s_axis", "vectors": "input.hex"}
    port = NamedPort(lanes=2, lane_bits=bits, signed=True, frac=0, marks=(), **sizes, **names)
    vectors.write_frames(tmp_path, [port], x)
    assert (tmp_path / "vectors" / "input.hex").read_text() == lines


def test_products_past_64_bits_are_exact():
    x = np.array([[2**62 - 1] * 4 + [-(2**62)]])
    matrix = np.array([[1], [1], [1], [1], [-1]])
    assert vectors.exact_product(x, matrix) == [[5 * 2**62 - 4]]


@pytest.mark.parametrize(
    "layer", [networks.conv(2, 3, (3, 2)), Dense("dense", networks.ternary(40, 3))]
)
def test_random_frames_reach_both_extremes_of_each_output(layer):
    net = networks.network((5, 4, 2), layer)
    x = vectors.network_frames(net, count=18, seed=0)
    y = np.array([reference.evaluate(net, frame) for frame in x]).reshape(-1, 3)
    plus, minus = (layer.weights > 0).sum(axis=0), (layer.weights < 0).sum(axis=0)
    assert y.max(axis=0).tolist() == (15 * plus + 16 * minus).tolist()
    assert y.min(axis=0).tolist() == (-16 * plus - 15 * minus).tolist()
    assert (x.min(), x.max()) == (-16, 15)
