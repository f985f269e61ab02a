"""Frames from a split: shuffled and augmented for training, sampled, or in order."""

import hashlib
from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from twncc.datasets.split import Array, DataSplit, frames_for
from twncc.errors import TwnccError
from twncc.fixed import Ints, Reals
from twncc.train.schema import Recipe

_VALUES_AT_ONCE = 1 << 18
_SAMPLE_FRAMES = 500


def batch_count(data: DataSplit, recipe: Recipe) -> int:
    return max(len(data) // recipe.batch_size, 1)


def batches(
    data: DataSplit, recipe: Recipe, *, shape: tuple[int, ...], random: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """One epoch. The few frames that would make a short batch wait for another shuffle."""
    labels = data.y if data.targets is None else data.targets.astype(np.float32)
    assert labels is not None
    order = random.permutation(len(data))
    for index in range(batch_count(data, recipe)):
        chosen = order[index * recipe.batch_size : (index + 1) * recipe.batch_size]
        x = frames_for(data, shape, chosen)
        y, moves = labels[chosen], partial(augment, shift=recipe.shift, flip=recipe.flip)
        if len(shape) == 3 and y.shape[:-1] == x.shape[:-1]:
            # Each pixel's targets move with it.
            x, y = np.split(moves(np.concatenate([x, y], -1), random=random), [shape[-1]], -1)
            y = y.astype(np.float32)
        elif len(shape) == 3 and not data.per_position:
            x = moves(x, random=random)
        yield x, y


def augment(images: Array, *, shift: float, flip: bool, random: np.random.Generator) -> Array:
    """Move each image by up to `shift` of its side, repeating its edge, and mirror half."""

    def sources(size: int) -> Ints:
        reach = int(size * shift)
        moves = random.integers(-reach, reach + 1, (len(images), 1))
        return (np.arange(size, dtype=np.int64) + moves).clip(0, size - 1)

    rows, columns = sources(images.shape[1]), sources(images.shape[2])
    if flip:
        columns = np.where(random.random((len(images), 1)) < 0.5, columns[:, ::-1], columns)
    return images[np.arange(len(images))[:, None, None], rows[:, :, None], columns[:, None, :]]


def sample(data: DataSplit, *, shape: tuple[int, ...]) -> Reals:
    """A few hundred frames, the same on every call, and fewer if they are large."""
    count = min(_SAMPLE_FRAMES, max(2 * _VALUES_AT_ONCE // prod(shape), 16))
    chosen = np.random.default_rng(0).permutation(len(data))[:count]
    frames = frames_for(data, shape, chosen).astype(np.float64)
    if not np.isfinite(frames).all():
        raise TwnccError(f"{data.source}: a frame holds NaN or infinity")
    return frames


def in_order(data: DataSplit, *, shape: tuple[int, ...]) -> Iterator[Array]:
    step = max(_VALUES_AT_ONCE // prod(shape), 1)
    for start in range(0, len(data), step):
        yield frames_for(data, shape, slice(start, start + step))


def fingerprint(data: DataSplit) -> str:
    """Tells one split from another. Of frames that stay on disk, it reads only a sample."""
    frames = data.x if isinstance(data.x, np.ndarray) else sample(data, shape=data.x.shape[1:])
    digest = hashlib.sha256(repr((data.x.shape, frames.dtype)).encode())
    digest.update(np.ascontiguousarray(frames).data)
    if data.labels is not None:
        digest.update(np.ascontiguousarray(data.labels).data)
    return digest.hexdigest()
