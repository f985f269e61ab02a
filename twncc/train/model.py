"""The Keras model of an architecture."""

from typing import Any

import keras
import numpy as np
from keras import layers

from twncc.fixed import Reals
from twncc.train.architecture import Architecture, Block
from twncc.train.layers import QuantizedReLU, TernaryConv1D, TernaryConv2D, TernaryDense

# Fraction bits by width. Batch-norm starts at unit variance, so few bits cover about two standard
# deviations and more bits up to eight.
_ACTIVATION_FRAC = {1: 0, 2: 1, 3: 1, 4: 2, 5: 3, 6: 3, 7: 4, 8: 5}


def build_model(architecture: Architecture, *, frames: Reals, seed: int) -> Any:
    """A model for a fitted architecture. `frames` is a sample of raw training frames."""
    random = np.random.default_rng(seed)
    shape = frames.shape[1:]
    stack = [keras.Input(shape), _rescaling(frames)]
    pools = 0
    for number, block in enumerate(architecture.blocks, 1):
        last = number == len(architecture.blocks)
        if block.name == "dense1":
            stack.append(layers.Flatten())
        stack.append(_weighted(block, bias=last, random=random))
        if last:
            break
        if max(block.pool, default=1) > 1:
            # Ahead of batch-norm, the pool leaves it fewer values, here and in hardware.
            pools += 1
            pool = layers.MaxPooling1D if len(shape) == 2 else layers.MaxPooling2D
            stack.append(pool(block.pool, name=f"pool{pools}"))
        stack.append(layers.BatchNormalization(momentum=0.9, name=block.affine_name))
        if block.act_bits is None:
            stack.append(layers.ReLU(name=f"relu{number}"))
        else:
            frac = _ACTIVATION_FRAC[block.act_bits]
            stack.append(QuantizedReLU(block.act_bits, frac, name=f"relu{number}"))
    return keras.Sequential(stack)


def _weighted(block: Block, *, bias: bool, random: np.random.Generator) -> Any:
    # Keras's uniform default has no weight above twice the mean, so a nu of 2 would keep none.
    initializer = keras.initializers.VarianceScaling(
        mode="fan_avg", distribution="untruncated_normal", seed=int(random.integers(1 << 31))
    )
    options: dict[str, Any] = {
        "name": block.name,
        "use_bias": bias,
        "kernel_initializer": initializer,
    }
    if block.nu is not None:
        options["nu"] = block.nu
    ternary, plain = (
        (TernaryDense, layers.Dense),
        (TernaryConv1D, layers.Conv1D),
        (TernaryConv2D, layers.Conv2D),
    )[len(block.kernel)]
    if block.kernel:
        options |= {"kernel_size": block.kernel, "strides": block.stride, "padding": block.padding}
    return (plain if block.nu is None else ternary)(block.outputs, **options)


def _rescaling(frames: Reals) -> Any:
    """Pixels keep their exact values; anything else is standardised per channel."""
    peak = float(frames.max())
    if frames.min() >= 0 and peak <= 255 and np.array_equal(frames, np.round(frames)):
        return layers.Rescaling(2.0 ** -int(peak).bit_length(), name="input")
    if frames.min() >= 0 and peak <= 1 and frames.ndim == 4:
        return layers.Rescaling(255 / 256, name="input")
    columns = frames.reshape(-1, frames.shape[-1])
    scale = 1 / np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1.0)
    return layers.Rescaling(scale.tolist(), (-columns.mean(axis=0) * scale).tolist(), name="input")
