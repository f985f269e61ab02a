"""Frames go to `run` just as they go to the model, whatever moves it begins with."""

from dataclasses import replace

import numpy as np
import pytest

import twncc
from tests.importers.models import Graph, real_outputs
from tests.importers.random_moves import keras_moves, leading_moves, onnx_moves

# Channels last. Most are square or have one channel, where a wrong order still has the right shape.
SHAPES = [(3, 3), (4, 2), (4, 1), (2, 2, 1), (3, 3, 1), (2, 3, 1), (2, 2, 2), (3, 3, 2), (2, 4, 3)]


def imported(model, folder, **options):
    """The network as it was stored."""
    twncc.import_model(model, folder / "net", input_range=(-8, 8), force=True, **options)
    return twncc.load_network(folder / "net")


def whole_frames(shape, seed=0):
    return np.random.default_rng(seed).integers(-8, 9, (6, *shape)).astype(np.float32)


def keras_model(shape, *stack, kernel):
    import keras

    model = keras.Sequential([keras.Input(shape), *stack])
    model.layers[-1].kernel.assign(np.reshape(kernel, model.layers[-1].kernel.shape))
    return model


def halves():
    return Graph(4, 2).then("Reshape", [1, 2, 4]).then("Conv", [[[1.0] * 4, [-1.0] * 4]])


def channels_first(*shape):
    g = Graph(*shape)
    return g.then("Conv", g.random.integers(-1, 2, (3, *shape)) * 1.0)


def test_an_onnx_reshape_is_not_a_transpose(tmp_path):
    network = imported(halves().save(tmp_path), tmp_path)
    assert real_outputs(network, np.arange(8).reshape(1, 4, 2)).tolist() == [[-16]]


def test_a_keras_permute_of_a_square(tmp_path):
    from keras import layers

    stack = layers.Permute((2, 1, 3)), layers.Conv2D(1, 2, use_bias=False)
    network = imported(keras_model((2, 2, 1), *stack, kernel=[[0, 1], [-1, 0]]), tmp_path)
    assert real_outputs(network, np.array([[[0, 1], [5, 0]]])).tolist() == [[4]]


def test_a_keras_reshape_takes_its_own_frames(tmp_path):
    from keras import layers

    stack = layers.Reshape((4, 2)), layers.Conv1D(1, 4, use_bias=False)
    model = keras_model((2, 4), *stack, kernel=[1, 1, 1, 1, -1, -1, -1, -1])
    frames = np.arange(8).reshape(1, 2, 4)
    np.savez(tmp_path / "frames.npz", x=frames)
    network = imported(model, tmp_path)
    for data in frames, tmp_path / "frames.npz", frames.reshape(1, 4, 2):
        assert real_outputs(network, data).tolist() == [[-16]]


@pytest.mark.parametrize("seed", range(2 * len(SHAPES)))
def test_random_leading_moves_in_keras(seed, tmp_path):
    import keras

    random, shape = np.random.default_rng(seed), SHAPES[seed % len(SHAPES)]
    own, steps = leading_moves(random, shape)
    start = keras.Input(own)
    conv = getattr(keras.layers, f"Conv{len(shape) - 1}D")(2, 2, use_bias=False)
    model = keras.Model(start, conv(keras_moves(start, steps)))
    conv.kernel.assign(random.integers(-1, 2, conv.kernel.shape))
    frames = whole_frames(own, seed)
    found = real_outputs(imported(model, tmp_path), frames)
    assert np.array_equal(found, np.reshape(model(frames), found.shape))


@pytest.mark.parametrize("seed", range(8 * len(SHAPES)))
def test_random_leading_moves_in_onnx(seed, tmp_path):
    random, (*sizes, channels) = np.random.default_rng(seed), SHAPES[seed % len(SHAPES)]
    own, steps = leading_moves(random, (channels, *sizes))
    g, frames = onnx_moves(Graph(*own), steps), whole_frames(own, seed)
    if seed % 4:
        g.then("Conv", random.integers(-1, 2, (3, channels, *sizes)) * 1.0)
    else:
        g.then("Flatten").then("MatMul", random.integers(-1, 2, (frames[0].size, 3)) * 1.0)
    try:
        network = imported(g.save(tmp_path), tmp_path)
    except twncc.TwnccError as error:
        assert "--layout" in str(error) and {n for n in own if n > 1} == {channels}
        network = imported(g.save(tmp_path), tmp_path, layout="model")
    assert np.array_equal(real_outputs(network, frames), g.in_runtime(frames).reshape(6, 3))


@pytest.mark.parametrize("shape", [(2, 5), (2, 3, 3), (3, 3, 2)])
def test_frames_of_a_channels_first_model_go_either_way(shape, tmp_path):
    g, frames = channels_first(*shape), whole_frames(shape)
    expected = g.in_runtime(frames).reshape(6, 3)
    both = frames, np.moveaxis(frames, 1, -1)
    for data in both:
        network = twncc.import_model(g.save(tmp_path), tmp_path, data=data, force=True).network
        assert all(np.array_equal(real_outputs(network, x), expected) for x in both)


@pytest.mark.parametrize("shape", [(4, 4), (3, 3, 3), (2, 1, 2)])
def test_where_both_ways_have_one_shape_the_user_must_say(shape, tmp_path):
    g, frames = channels_first(*shape), whole_frames(shape)
    with pytest.raises(twncc.TwnccError, match="--layout model or --layout channels-last"):
        imported(g.save(tmp_path), tmp_path)
    for layout, x in ("model", frames), ("channels-last", np.moveaxis(frames, 1, -1)):
        found = real_outputs(imported(g.save(tmp_path), tmp_path, layout=layout), x)
        assert np.array_equal(found, g.in_runtime(frames).reshape(6, 3))


def test_frames_that_may_or_may_not_be_transposed_are_refused(tmp_path):
    g = Graph(9).then("Reshape", [1, 3, 3]).then("Conv", np.eye(3)[None])
    with pytest.raises(twncc.TwnccError, match=r"give them the model's shape, \[9\]"):
        twncc.run(imported(g.save(tmp_path), tmp_path), whole_frames((3, 3)))
    with pytest.raises(twncc.TwnccError, match="does not take its channels first"):
        imported(g.save(tmp_path), tmp_path, layout="channels-last")


def test_a_dropped_transpose_fails_the_check(tmp_path, monkeypatch):
    from twncc.importers.builder import GraphBuilder

    def dropping(builder, ends, finish=GraphBuilder.finish):
        (input,) = (outline := finish(builder, ends)).inputs
        dropped = replace(input, layout=replace(input.layout, transposes=()))
        return replace(outline, inputs=(dropped,))

    monkeypatch.setattr(GraphBuilder, "finish", dropping)
    with pytest.raises(twncc.CheckFailed, match="Reshape"):
        imported(halves().save(tmp_path), tmp_path)


def test_sim_takes_the_frames_of_the_model(tmp_path):
    design = twncc.generate(imported(halves().save(tmp_path), tmp_path), tmp_path / "rtl")
    frames = whole_frames((4, 2))
    result = twncc.simulate(design.folder, data=frames, simulator="icarus", pauses=("none",))
    expected = (frames.reshape(6, 2, 4).sum(axis=2) @ [[1], [-1]]) * 2**design.manifest.output.frac
    assert np.array_equal(result.outputs, expected)
    assert "frame.reshape(2, 4).transpose(1, 0)" in (design.folder / "README.md").read_text()
