"""The keys `frame_shape` and `transposes`, against NumPy."""

import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import twncc
from tests.emit.test_c_model import STRICT
from tests.networks import network
from twncc.emit.c_model import write_c_model
from twncc.ir.frame_layout import FrameLayout, Transpose
from twncc.ir.ops import Relu
from twncc.ir.save import save_network

TWICE = FrameLayout((4, 6), (Transpose((2, 3, 4), (1, 2, 0)), Transpose((3, 8), (1, 0))), (8, 3))
FIRST = FrameLayout((3, 8), (Transpose((3, 8), (1, 0)),), (8, 3))
FRAME = np.arange(24.0)
MOVED = FRAME.reshape(2, 3, 4).transpose(1, 2, 0).reshape(3, 8).T


def with_layout(layout, **keys):
    net = network(layout.shape, Relu("relu"), bits=8)
    return replace(net, inputs=(replace(net.input, layout=layout, **keys),))


def test_it_is_stored_whole(tmp_path):
    layout = twncc.load_network(save_network(with_layout(TWICE), tmp_path)).input.layout
    assert layout == TWICE and np.array_equal(layout.arrange(FRAME[None])[0], MOVED)
    assert np.array_equal(layout.restore(MOVED[None]).ravel(), FRAME)
    assert np.array_equal(eval(str(layout), {"frame": FRAME.reshape(4, 6)}), MOVED)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[4, 6]", "[4, 5]", r"frame_shape is \[4, 5\]; it must hold the 24 values"),
        ("[4, 6]", "[-4, -6]", "it must hold the 24 values"),
        ("[2, 3, 4]", "[2, 3, 5]", "the shape of a transpose is"),
        ("[1, 2, 0]", "[1, 2, 2]", "must be 0 to 2, once each"),
        ("axes = [1, 0]", "axis = [1, 0]", "transposes: .*axis"),
    ],
)
def test_bad_keys_are_refused(old, new, message, tmp_path):
    path = save_network(with_layout(TWICE), tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(twncc.TwnccError, match=rf"\[input\]: .*{message}"):
        twncc.load_network(path)


@pytest.mark.parametrize(("layout", "ordered"), [(TWICE, MOVED), (FIRST, FRAME.reshape(8, 3))])
def test_the_c_model_rearranges_frames_but_takes_channels_last(layout, ordered, tmp_path):
    net = with_layout(layout, channel_order="bgr", mean=(1.0, 2.0, 3.0))
    write_c_model(tmp_path, net, name="net")
    command = [*STRICT, "-shared", "-fPIC", "net_model.c", "-o", "net.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    found = np.zeros((8, 3), np.int8)
    arrays = (array.ctypes.data_as(ctypes.c_void_p) for array in (FRAME, found))
    ctypes.CDLL(str(tmp_path / "net.so")).net_model_quantize(*arrays)
    assert np.array_equal(found, ordered[:, ::-1] - [1, 2, 3])
