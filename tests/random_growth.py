"""Layers that make a frame larger or move its channels, drawn at random."""

from math import prod
from typing import get_args

from twncc.ir.ops import DepthToSpace, Select, Upsample
from twncc.ir.ops.upsample import Coordinates, NearestMode

_MOST_POSITIONS = 300


def random_growth(rng, tensor):
    """A frame that would get too large to simulate quickly has its channels chosen instead."""

    def pick(choices):
        return choices[rng.integers(len(choices))]

    factor = tuple(pick([1, 2, 2, 2, 3]) for _ in tensor.shape[:-1] or range(pick([1, 2])))
    if rng.random() < 0.2 or tensor.positions * prod(factor) > _MOST_POSITIONS:
        first, last = sorted(rng.integers(tensor.channels, size=2).tolist())
        scattered = rng.integers(tensor.channels, size=pick([1, 2, 4])).tolist()
        return Select("", tuple(pick([range(first, last + 1), scattered])))
    if tensor.channels % prod(factor) == 0 and rng.random() < 0.7:
        return DepthToSpace("", factor)
    mode, rounding = pick([("linear", None), ("nearest", pick([None, *get_args(NearestMode)]))])
    return Upsample("", factor, mode, pick(get_args(Coordinates)), rounding)
