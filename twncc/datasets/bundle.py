"""One array for the frames of several tensors, such as all the inputs of a network.

A frame of a bundle is each tensor's values in turn, flat. A bundle of one tensor is that tensor.
So whatever only picks, shuffles, stores or compares frames need not know how many there are.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]


def bundle_shape(shapes: Sequence[Shape]) -> Shape:
    return shapes[0] if len(shapes) == 1 else (sum(map(prod, shapes)),)


def bundled(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(arrays) == 1:
        return arrays[0]
    return np.hstack([x.reshape(len(x), prod(x.shape[1:])) for x in arrays])


def unbundled(x: NDArray[Any], shapes: Sequence[Shape]) -> list[NDArray[Any]]:
    if len(shapes) == 1:
        return [x.reshape(len(x), *shapes[0])]
    along = zip(slices([prod(shape) for shape in shapes]), shapes, strict=True)
    return [x[:, part].reshape(len(x), *shape) for part, shape in along]


def slices(sizes: Sequence[int]) -> list[slice]:
    """Where runs of these lengths lie, end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
