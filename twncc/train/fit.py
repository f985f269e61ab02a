"""The training loop, for any Keras model."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from twncc.datasets.split import Array, DataSplit
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.progress import Progress, log, silent
from twncc.train.backend import full_precision, make_deterministic
from twncc.train.batches import batch_count, batches, fingerprint, in_order
from twncc.train.checkpoint import Checkpoint
from twncc.train.layers import as_reals
from twncc.train.schema import Recipe

_SETTLING_STEPS = 40
_MOST_CHECKPOINTS = 100

Loss = Callable[[Any, Any], Any]
"""Takes a batch's labels or targets, and the model's outputs."""

Prepare = Callable[[Array], Array]
"""Turns a batch of raw frames into the model's input."""


def as_float32(frames: Array) -> Array:
    return frames.astype(np.float32)


def cross_entropy(labels: Any, scores: Any) -> Any:
    return keras.losses.sparse_categorical_crossentropy(labels, scores, from_logits=True)


def squared_error(targets: Any, outputs: Any) -> Any:
    return keras.losses.mean_squared_error(targets, outputs)


def scored_squared_error(data: DataSplit) -> Loss:
    """Over the positions whose targets count."""
    scored = slice(*data.scored)

    def squared_error_within(targets: Any, outputs: Any) -> Any:
        return squared_error(targets[:, scored], outputs[:, scored])

    return squared_error_within


def fit(
    model: Any,
    data: DataSplit,
    recipe: Recipe,
    *,
    seed: int = 0,
    loss: Loss = cross_entropy,
    teacher: Any = None,
    prepare: Prepare = as_float32,
    before_step: Callable[[int, int], None] = lambda step, total: None,
    steps: range | None = None,
    squares_decay: float = 0.999,
    key: tuple[object, ...] = (),
    progress: Progress = silent,
) -> Checkpoint:
    """Train `model` in place on raw labelled frames: Adam, with cosine decay to zero.

    With a `teacher`, another model, its outputs take the place of the labels. Each epoch leaves a
    checkpoint, from which the same call resumes to the same result. `key` is whatever else
    `prepare` and `before_step` depend on. `steps` is a part of the training. If that stops short of
    the end, the caller removes its checkpoint once the rest is done.
    """
    make_deterministic()
    shape = tuple(model.inputs[0].shape[1:])
    per_epoch = batch_count(data, recipe)
    total = per_epoch * recipe.epochs
    steps = range(total) if steps is None else steps
    optimizer = keras.optimizers.Adam(
        keras.optimizers.schedules.CosineDecay(recipe.learning_rate, total),
        beta_2=squares_decay,
        weight_decay=recipe.weight_decay or None,
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    optimizer.build(model.trainable_variables)
    optimizer.iterations.assign(steps.start)
    model.compile(optimizer, loss, jit_compile=keras.backend.backend() == "jax")

    def step(x: Array, y: Array) -> Any:
        wanted = y if teacher is None else teacher.predict_on_batch(as_float32(x))
        return model.train_on_batch(prepare(x), wanted)

    checkpoint = Checkpoint(
        [*model.variables, *optimizer.variables],
        settings=(_describe(model), fingerprint(data), recipe, seed, loss.__name__, *key),
    )
    if start := checkpoint.restore():
        log.info(f"resuming after epoch {start} of {recipe.epochs}")
    epochs = range(max(start, steps.start // per_epoch), -(-steps.stop // per_epoch))
    for epoch in epochs:
        random = np.random.default_rng([seed, epoch])
        ordered = enumerate(batches(data, recipe, shape=shape, random=random), epoch * per_epoch)
        for number, (x, y) in (batch for batch in ordered if batch[0] in steps):
            before_step(number, total)
            if not np.isfinite(float(step(x, y))):
                checkpoint.remove()
                raise TwnccError(
                    f"training diverged in epoch {epoch + 1}; lower the learning_rate, "
                    "and check the data for NaN and infinity"
                )
            progress("Training", number + 1, total)
        if (epochs[-1] - epoch) % -(-recipe.epochs // _MOST_CHECKPOINTS) == 0:
            checkpoint.save(epoch + 1)
    if steps.stop < total:
        return checkpoint
    before_step(total, total)
    # The rate is now zero, so these steps only let batch-norm's averages catch up with the final
    # weights, on frames as the hardware will see them.
    random = np.random.default_rng([seed, recipe.epochs])
    plain = Recipe(batch_size=recipe.batch_size)
    for _ in range(_SETTLING_STEPS):
        step(*next(batches(data, plain, shape=shape, random=random)))
    checkpoint.remove()
    return checkpoint


def predict(model: Any, data: DataSplit, *, prepare: Prepare = as_float32) -> Reals:
    frames = in_order(data, shape=tuple(model.inputs[0].shape[1:]))
    with full_precision():
        return np.concatenate([as_reals(model(prepare(x), training=False)) for x in frames])


def _describe(model: Any) -> list[tuple[str, dict[str, Any]]]:
    """The layers' settings, without the names that Keras numbers anew in each process."""
    return [(type(layer).__name__, {**layer.get_config(), "name": ""}) for layer in model.layers]
