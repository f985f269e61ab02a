"""The real-valued graph of an architecture, before anything has been learnt."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from twncc.fixed import Format, Reals
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import MaxPool, Pad, Relu
from twncc.ir.ops.upsample import Upsample
from twncc.ir.tensor import Tensor
from twncc.ir.wiring import INPUT
from twncc.passes.draft import Draft
from twncc.passes.real import Function, Quantizer, Scale
from twncc.train.architecture import Architecture
from twncc.train.blocks import ArchBlock

# Fraction bits by width. Batch-norm starts at unit variance, so few bits cover about two standard
# deviations and more bits up to eight.
ACTIVATION_FRAC = {1: 0, 2: 1, 3: 1, 4: 2, 5: 3, 6: 3, 7: 4, 8: 5}
FUNCTIONS: dict[str, Callable[[Reals], Reals]] = {"sigmoid": expit, "tanh": np.tanh}
_NORMAL_IQR = 1.349
"""The interquartile range of a normal distribution, in standard deviations."""
_LONG_TAIL = 4


def outline(architecture: Architecture, frames: Reals) -> tuple[Graph, dict[str, ArchBlock]]:
    """The graph with blank weights and scales, and the block that each layer belongs to.

    `frames` is a sample of raw training frames.
    """
    draft = Draft({INPUT: Tensor(architecture.shape)}, reserved=architecture.names)
    outputs, owners = [0], {}
    bits, clip = architecture.top.input_bits, architecture.clips_tails
    for layer in input_layers(frames, bits=bits, clip_tails=clip):
        outputs = [draft.add(replace(layer, name=draft.fresh(layer.name)), *outputs)]
    for number, block in enumerate(architecture.blocks, 1):
        sources = [outputs[source] for source in block.sources]
        for layer in _layers(block, number, draft, draft.tensors[sources[0]]):
            sources = [draft.add(layer, *sources)]
            owners[layer.name] = block
        outputs += sources
    return draft.graph(outputs[-1]), owners


def _layers(block: ArchBlock, number: int, draft: Draft, input: Tensor) -> list[Layer]:
    if isinstance(block.layer, Pad) and not np.any(block.layer.padding):
        return []
    layers = [block.layer]
    if isinstance(block.layer, Upsample) and (gain := block.layer.gain(input)) > 1:
        layers.append(Scale(draft.fresh(f"{block.name}_scale"), 1 / gain))
    if max(block.pool, default=1) > 1:
        # Ahead of batch-norm, the pool leaves it fewer values, here and in hardware.
        layers.append(MaxPool(draft.fresh("pool", numbered=True), block.pool, block.pool))
    if block.affine_name:
        layers.append(Scale(block.affine_name))
    if block.cell:
        layers.append(block.cell)
    if block.activation == "none":
        return layers
    name = draft.fresh(f"{block.activation}{number}")
    if block.activation in FUNCTIONS:
        return [*layers, Function(name, FUNCTIONS[block.activation])]
    if block.act_bits is None:
        return [*layers, Relu(name)]
    format = Format(block.act_bits, ACTIVATION_FRAC[block.act_bits], signed=False)
    return [*layers, Quantizer.of(name, format)]


def _robust_spread(columns: Reals) -> Reals:
    """The standard deviation that each column's middle half suggests."""
    return np.asarray(np.ptp(np.quantile(columns, [0.25, 0.75], axis=0), axis=0) / _NORMAL_IQR)


def input_layers(frames: Reals, *, bits: int | None, clip_tails: bool = False) -> list[Layer]:
    """Pixels keep their exact values, and anything else is standardised per channel. With `bits`
    or `clip_tails` they are then rounded; otherwise calibration does that after training."""
    width = bits or 8
    if (factor := pixel_scale(frames)) is not None:
        scale, format = Scale("input", factor), Format(width, width, signed=False)
    else:
        columns = frames.reshape(-1, frames.shape[-1])
        centres = columns.mean(axis=0)
        spreads = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1.0)
        if clip_tails:
            long = long_tailed(frames)
            centres = np.where(long, np.median(columns, axis=0), centres)
            spreads = np.where(long, _robust_spread(columns), spreads)
        factors = 1 / spreads
        scale = Scale("input", factors, -centres * factors)
        format = Format(width, ACTIVATION_FRAC[width] - 1, signed=True)
    return [scale, Quantizer.of("rounded", format)] if bits or clip_tails else [scale]


def long_tailed(frames: Reals) -> NDArray[np.bool_]:
    """The columns of a table that standardising would squeeze, for the sake of a few values."""
    if frames.ndim > 2 or pixel_scale(frames) is not None:
        return np.zeros(frames.shape[-1], bool)
    spreads = _robust_spread(frames)
    return np.asarray((spreads > 0) & (frames.std(axis=0) > _LONG_TAIL * spreads))


def pixel_scale(frames: Reals) -> float | None:
    """What brings pixels to just below 1, if `frames` are pixels."""
    peak = float(frames.max())
    if frames.min() >= 0 and peak <= 255 and np.array_equal(frames, np.round(frames)):
        return 2.0 ** -int(peak).bit_length()
    return 255 / 256 if frames.min() >= 0 and peak <= 1 and frames.ndim == 4 else None
