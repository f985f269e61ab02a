"""Layers that try a folded engine: every geometry, groups, and weights of any width."""

import numpy as np

from tests.networks import random_affine, random_format
from twncc.fixed import Interval
from twncc.ir.graph import Input, Network
from twncc.ir.model import value_ranges
from twncc.ir.ops import Conv, Dense, MaxPool


def random_product(rng, tensor, number=0):
    """A convolution and perhaps a max-pool, or for a vector a dense layer."""
    axes, limit = len(tensor.shape) - 1, int(rng.choice([1, 1, 1, 1, 2, 4, 8, 16, 128]))

    def weights(rows, columns):
        return rng.integers(-limit, max(limit, 2), (rows, columns))

    def each(low, high):
        return tuple(rng.integers(low, high, axes).tolist())

    if not axes:
        return [Dense(f"dense{number}", weights(tensor.size, rng.integers(1, 8)), weight_frac=0)]
    groups = int(rng.choice([n for n in (1, 1, 2, tensor.channels) if tensor.channels % n == 0]))
    filters = groups * rng.choice([1, 2, 4, 5, 6, 7, 7] if groups == 1 else [1, 2])
    kernel = each(1, 4)
    roomy = min(tensor.shape[:-1]) >= 5 and rng.random() < 0.7
    padding = tuple(zip(each(0, 4), each(0, 3), strict=True)) if roomy else "same"
    matrix = weights(int(np.prod(kernel)) * tensor.channels // groups, filters)
    options = {"dilation": each(1, 3), "groups": groups, "weight_frac": 0}
    conv = Conv(f"conv{number}", matrix, kernel, each(1, 3), padding, **options)
    size = tuple(map(min, each(1, 4), conv.output(tensor).shape))
    return [conv, MaxPool(f"pool{number}", size, each(1, 4))][: rng.integers(1, 3)]


def random_input(rng):
    sizes = rng.integers(5, 8, rng.choice(3, p=[0.1, 0.3, 0.6])).tolist()
    return Input((*sizes, int(rng.choice([1, 2, 3, 4, 6]))), random_format(rng, most=7))


def random_chain(seed):
    """Two such layers, most with an affine either before or after the pool."""
    rng = np.random.default_rng([seed, 5])
    net = Network("chain", (random_input(rng),), ())
    for number in range(2):
        layers = random_product(rng, net.tensors[-1], number)
        place = rng.integers(1, len(layers) + 1)
        net = Network(net.name, net.inputs, (*net.layers, *layers[:place]))
        ranges = Interval.hull(value_ranges(net)[-1])
        affine = [random_affine(rng, f"affine{number}", net.tensors[-1], ranges)]
        rest = affine * (rng.random() < 0.75) + layers[place:]
        net = Network(net.name, net.inputs, (*net.layers, *rest))
    return net
