"""Frames that grow, in simulated Verilog, under pauses and reset."""

from typing import get_args

import numpy as np
import pytest

import twncc
from tests.importers.models import Graph
from tests.networks import conv, network
from tests.verilog_bench import check_design, check_in_bench
from twncc.blocks.interpolate import Interpolate
from twncc.blocks.repeat import Repeater
from twncc.ir.ops import Concat, DepthToSpace, MaxPool, Select, Upsample
from twncc.ir.ops.upsample import Coordinates, NearestMode


@pytest.mark.parametrize("factor", [(2, 3), (3, 2)], ids=str)
@pytest.mark.parametrize("coordinates", get_args(Coordinates))
def test_each_coordinate_mode(coordinates, factor, tmp_path):
    """The first factor runs at the output port's rate, and the second with clocks to spare."""
    layers = [Upsample("linear", factor, "linear", coordinates)] + [
        Upsample(rounding, factor, "nearest", coordinates, rounding, inputs=("input",))
        for rounding in get_args(NearestMode)[factor[0] % 2 :: 2]
    ]
    net = network((4, 5, 1), *layers, Concat("all", inputs=tuple(x.name for x in layers)))
    interval = 1 if factor[0] == 2 else 13
    manifest = check_in_bench(net, tmp_path, frames=2, input_interval=interval)
    assert manifest.cycles_per_frame == 20 * max(interval, 6)


def unet(growth):
    return network(
        (8, 8, 1),
        MaxPool("pool", (2, 2), (2, 2)),
        conv(1, 4, (2, 2), padding="same"),
        Select("select", (2, 0, 3, 1)[: 4 if isinstance(growth, DepthToSpace) else 2]),
        growth,
        Concat("concat", inputs=("input", "up")),
    )


NEAREST, LINEAR = Upsample("up", (2, 2)), Upsample("up", (2, 2), "linear")
SHUFFLE = DepthToSpace("up", (2, 2))


@pytest.mark.parametrize(
    ("growth", "pixels"), [(NEAREST, 1), (LINEAR, 1), (SHUFFLE, 1), (LINEAR, 4), (SHUFFLE, 2)]
)
def test_a_unet_keeps_the_rate_of_its_input(growth, pixels, tmp_path):
    manifest = check_in_bench(unet(growth), tmp_path, parallel_inputs=pixels)
    assert manifest.cycles_per_frame == 64 // pixels


@pytest.mark.parametrize(
    ("kernel", "stride", "pad", "extra", "options"),
    [
        (3, 2, 1, 1, {}),
        (2, 3, 0, 0, {"input_interval": 40}),
    ],
    ids=["output padding", "a stride above the kernel"],
)
def test_a_transposed_convolution(kernel, stride, pad, extra, options, tmp_path):
    """Against its definition: each input cell adds the kernel, times itself, to the output."""
    graph, x = Graph(2, 3, 3), np.random.default_rng(0).integers(0, 16, (3, 3, 3, 2))
    weights = graph.random.integers(-1, 2, (2, 2, kernel, kernel))
    settings = {"strides": [stride] * 2, "pads": [pad] * 4, "output_padding": [extra] * 2}
    graph.then("ConvTranspose", weights * 1.0, **settings)
    net = twncc.import_model(graph.save(tmp_path), tmp_path, data={"x": x}).network
    y = np.zeros((3, *[2 * stride + kernel + extra] * 2, 2), int)
    for row, column, down, across in np.ndindex(3, 3, kernel, kernel):
        y[:, row * stride + down, column * stride + across] += (
            x[:, row, column] @ weights[:, :, down, across]
        )
    kept = slice(pad, y.shape[1] - pad)
    design = twncc.generate(net, tmp_path / "rtl", effort="fast", **options)
    check_design(design.folder, x, y[:, kept, kept] << net.tensors[-1].frac)


def test_an_interpolation_that_overlooks_the_edges(tmp_path, monkeypatch):
    table = Interpolate._table.func
    monkeypatch.setattr(Interpolate, "_table", property(lambda block: table(block)[:2] * 3))
    with pytest.raises(AssertionError, match="wrong value"):
        check_in_bench(unet(LINEAR), tmp_path)


def test_a_row_whose_last_beat_is_not_stored(tmp_path, monkeypatch):
    stored = Repeater._stored

    def short(repeater, pipeline, words, beat, *, writes):
        return stored(repeater, pipeline, words, beat, writes=writes & ~beat.last)

    monkeypatch.setattr(Repeater, "_stored", short)
    with pytest.raises(AssertionError, match="wrong value"):
        check_in_bench(unet(NEAREST), tmp_path)
