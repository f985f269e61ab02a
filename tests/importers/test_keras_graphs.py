"""Inner models, layouts and graphs, against the Keras model from before it was saved."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import layers

import twncc
from tests.importers.models import (
    assert_close,
    real_outputs,
    sequential,
    simulated_outputs,
    with_ternary_weights,
)
from twncc.importers import keras_model


def check(model, source, folder, *, channels_first=False, **options):
    frames = np.random.default_rng(3).uniform(-1, 1, (20, *model.input_shape[1:]))
    expected = np.asarray(model(frames))
    if isinstance(source, str):
        model.save(source := folder / source)
    result = twncc.import_model(source, folder / "net", input_range=(-1, 1), **options)
    frames = np.moveaxis(frames, 1, -1) if channels_first else frames
    assert_close(real_outputs(result.network, frames), expected, within=0.003)
    return result


def inner_model(kind, *stack):
    x = start = keras.Input((6,))
    if kind == "sequential":
        return keras.Sequential([start, *stack])
    for layer in stack:
        x = layer(x)
    return keras.Model(start, x)


@pytest.mark.parametrize("kind", ["sequential", "functional"])
@pytest.mark.parametrize(("whole", "part"), [(False, 2), (True, 0)])
def test_frozen_layers_of_an_inner_model_keep_their_weights(kind, whole, part, tmp_path):
    stack = layers.Dense(6), layers.BatchNormalization(), layers.Dense(6)
    model = sequential((6,), inner := inner_model(kind, *stack))
    inner.trainable = whole
    stack[part].trainable = not whole
    check(model, "model.h5", tmp_path)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("variable", [0, 2])
def test_a_frozen_variable_keeps_its_values(nested, variable, tmp_path):
    stack = layers.Dense(6), layers.BatchNormalization()
    model = sequential((6,), *([inner_model("sequential", *stack)] if nested else stack))
    model.weights[variable].trainable = False
    check(model, "model.h5", tmp_path)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.filterwarnings("ignore:The object being serialized includes a `lambda`")
def test_functions_are_refused_with_a_way_round(saved, tmp_path):
    x = keras.Input((6,))
    y = layers.Dense(4, activation=lambda x: x)(x)
    model = keras.Model(x, keras.ops.cumsum(y, axis=-1))
    model.save(tmp_path / "model.keras")
    with pytest.raises(
        twncc.TwnccError, match=r"(?s)activation '<lambda>'.*keras.ops.*use a layer"
    ):
        twncc.import_model(tmp_path / "model.keras" if saved else model, tmp_path)


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_an_adapted_normalization_two_models_deep(name, tmp_path):
    norm = layers.Normalization()
    model = sequential(
        (6,), inner_model("functional", inner_model("sequential", norm, layers.Dense(2)))
    )
    norm.adapt(np.random.default_rng(0).normal(np.arange(6), 3, (50, 6)))
    check(model, name, tmp_path)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("columns", [3, 4])
def test_rescaling_by_a_list_in_a_channels_first_model(saved, columns, tmp_path):
    frames = np.random.default_rng(0).uniform(-1, 1, (20, 3, 2, columns))
    keras.config.set_image_data_format("channels_first")
    try:
        stack = layers.Rescaling([1.0, 2.0, 4.0]), layers.Flatten(), layers.Dense(4)
        model = sequential((3, 2, columns), *stack)
        expected = model(frames)
        model.save(tmp_path / "model.keras")
        result = None if saved else twncc.import_model(model, tmp_path, input_range=(-4, 4))
    finally:
        keras.config.set_image_data_format("channels_last")
    if saved and columns == 3:
        with pytest.raises(twncc.TwnccError, match=r"does not say which.*\(channels, 1, 1\)"):
            twncc.import_model(tmp_path / "model.keras", tmp_path, input_range=(-4, 4))
        return
    network = (
        result or twncc.import_model(tmp_path / "model.keras", tmp_path, input_range=(-4, 4))
    ).network
    assert_close(real_outputs(network, np.moveaxis(frames, 1, -1)), expected, within=0.003)
    assert keras.config.image_data_format() == "channels_last"


@pytest.mark.parametrize("last", [layers.Flatten, layers.Identity])
def test_outputs_come_in_the_order_of_the_model(last, tmp_path):
    model = sequential((3, 2, 2), layers.Conv2D(3, 1), layers.Permute((3, 1, 2)), last())
    check(model, model, tmp_path)


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        ((10, 12, 2), layers.GlobalAveragePooling2D),
        ((25, 5, 2), lambda: layers.AveragePooling2D((24, 5))),
        ((5, 4, 2), lambda: layers.AveragePooling2D(3, 2, "same")),
        ((7, 2), lambda: layers.AveragePooling1D(4, 1, "same")),
    ],
)
def test_averages_in_verilog(shape, make, tmp_path):
    model = sequential(shape, make())
    network = check(model, model, tmp_path).network
    frames = np.random.default_rng(0).uniform(0, 1, (2, *shape))
    assert_close(simulated_outputs(network, frames, tmp_path), model(frames), within=0.003)


def test_a_causal_residual_block_in_verilog(tmp_path):
    x = start = keras.Input((12, 2))
    for dilation in (1, 4):
        y = layers.Conv1D(2, 3, padding="causal", dilation_rate=dilation, activation="relu")(x)
        x = layers.PReLU(shared_axes=[1])(x + layers.SpatialDropout1D(0.5)(y))
    model = with_ternary_weights(keras.Model(start, x))
    network = check(model, "model.keras", tmp_path).network
    frames = np.random.default_rng(0).uniform(-1, 1, (2, 12, 2))
    assert_close(simulated_outputs(network, frames, tmp_path), model(frames), within=0.003)


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_crops_and_the_last_time_step(name, tmp_path):
    start = keras.Input((6, 7, 2))
    x = layers.Cropping2D(((1, 2), (0, 1)))(layers.Conv2D(3, 1)(start))[:, :, 2:][:, 1]
    check(
        with_ternary_weights(
            keras.Model(start, layers.Dense(2)(x[:, -1, :] if "h5" in name else x[..., -1, :]))
        ),
        name,
        tmp_path,
    )


def test_an_inner_model_with_two_inputs_and_outputs_and_a_prelu_as_an_activation(tmp_path):
    a, b, start = (keras.Input((4,)) for _ in range(3))
    inner = keras.Model([a, b], [layers.Dense(3, layers.PReLU())(a), layers.Dense(3)(b)])
    first, second = inner([start, layers.ReLU()(start)])
    check(with_ternary_weights(keras.Model(start, second - first)), "model.keras", tmp_path)


def test_a_misread_graph_fails_against_the_whole_model(tmp_path, monkeypatch):
    """Our list of calls runs layer by layer too, so only the model itself can show it wrong."""
    start = keras.Input((4,))
    model = with_ternary_weights(
        keras.Model(start, layers.Subtract()([start, layers.Dense(4)(start)]))
    )
    (*calls, join), endings = keras_model.model_calls(model)
    swapped = replace(join, arguments=(join.arguments[0][::-1],))
    monkeypatch.setattr(keras_model, "model_calls", lambda model: ([*calls, swapped], endings))
    with pytest.raises(twncc.CheckFailed, match="the model's output"):
        twncc.import_model(model, tmp_path / "net", input_range=(-4, 4))
    assert not (tmp_path / "net").exists()


@pytest.mark.parametrize("dtype", ["mixed_float16", "mixed_bfloat16"])
def test_half_precision_is_no_misreading(dtype, tmp_path):
    model = sequential((6,), layers.Dense(8, "relu", dtype=dtype), layers.Dense(3, dtype=dtype))
    assert twncc.import_model(model, tmp_path, input_range=(-4, 4)).layers[-1].error < 0.02


def test_weights_on_a_grid_are_kept_exactly(tmp_path):
    levels = np.random.default_rng(0).integers(-128, 128, (6, 4))
    model = sequential((6,), layers.Dense(4))
    model.layers[0].kernel.assign(levels / 128)
    dense = check(model, "model.keras", tmp_path).network.layers[0]
    assert np.array_equal(dense.weights, levels) and dense.weight_frac == 7


def test_joins_of_vectors_from_frames_of_unequal_size(tmp_path):
    start = keras.Input((3, 2, 2))
    flat, pooled = layers.Flatten()(start), layers.GlobalMaxPooling2D()(start)
    joined = layers.Concatenate()([flat, layers.Add()([pooled, layers.Dense(2)(flat)])])
    model = with_ternary_weights(keras.Model(start, layers.Dense(3)(joined)))
    check(model, model, tmp_path)


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_augmentation_a_fixed_batch_and_a_named_input(name, tmp_path):
    start = keras.Input((4, 4, 2), batch_size=4, name="image")
    x = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.3)])(start)
    model = with_ternary_weights(keras.Model({"image": start}, layers.Conv2D(2, 2)(x)))
    model.save(tmp_path / name)
    frames = np.random.default_rng(0).uniform(-1, 1, (4, 4, 4, 2))
    network = twncc.import_model(tmp_path / name, tmp_path, input_range=(-4, 4)).network
    assert_close(
        real_outputs(network, frames), model({"image": frames}, training=False), within=0.003
    )


def test_keep_float_takes_both_halves_of_a_separable_layer(tmp_path):
    model = keras.Sequential([keras.Input((6, 3)), layers.SeparableConv1D(4, 3, name="both")])
    (row,) = twncc.import_model(model, tmp_path, keep_float=["both"], input_range=(-4, 4)).layers
    assert row.weights == "8-bit" and row.error < 0.02


@pytest.mark.parametrize("saved", [False, True])
def test_one_refusal_lists_every_layer_with_its_way_round(saved, tmp_path):
    model = keras.Sequential(
        [
            keras.Input((4, 2)),
            layers.LayerNormalization(name="norm"),
            layers.Dense(2),
            keras.Sequential([layers.Embedding(3, 2, name="words")]),
            layers.LayerNormalization(name="again"),
        ]
    )
    model.save(tmp_path / "model.keras")
    with pytest.raises(twncc.TwnccError) as refusal:
        twncc.import_model(tmp_path / "model.keras" if saved else model, tmp_path)
    first, norms, words = str(refusal.value).splitlines()
    assert "3 of its layers" in first and "'words'" in words and "look the vectors up" in words
    assert "'norm'" in norms and "'again'" in norms and "use batch normalisation" in norms


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (lambda x: layers.Dense(1)(x) * np.array([1.0, 2.0]), "enlarges its input"),
        (lambda x: layers.Dense(1)(x) + np.ones(2), "enlarges its input"),
        (lambda x: keras.ops.concatenate([np.ones((1, 2), "f"), x], 1), "with a constant"),
        (lambda x: layers.Add()([x, keras.ops.ones((1, 3))]), "with a constant"),
        (lambda x: layers.Softmax()(layers.Dense(2, "softmax")(x)), "another softmax"),
    ],
)
def test_stray_constants_and_a_second_softmax_are_refused(end, message, tmp_path):
    x = keras.Input((3,))
    with pytest.raises(twncc.TwnccError, match=f"layer '.*{message}"):
        twncc.import_model(keras.Model(x, end(x)), tmp_path)


@pytest.mark.parametrize("last", ["softmax", "log_softmax"])
def test_a_log_softmax_before_another_is_left_out_with_it(last, tmp_path):
    x = keras.Input((3,))
    weights = keras.initializers.Constant([[1, 0], [0, 1], [0, -1]])
    y = layers.Activation(last)(layers.Dense(2, "log_softmax", kernel_initializer=weights)(x))
    frames = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, -1]])
    twncc.import_model(keras.Model(x, y), tmp_path, data=np.tile(frames, (5, 1)))
    assert twncc.run(tmp_path, frames).output.argmax(axis=1).tolist() == [0, 1, 0, 1]
