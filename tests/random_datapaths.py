"""Networks whose layers can all run in lockstep, drawn from a seed."""

from dataclasses import replace

import numpy as np

from tests.networks import random_affine, random_format, random_table
from twncc.fixed import Interval
from twncc.ir.graph import Input, Network
from twncc.ir.model import value_ranges
from twncc.ir.ops import Add, Concat, Conv, Dense, Relu


def random_datapath(seed):
    """A vector, or a signal whose first layer may have a window, and then pointwise layers."""
    rng = np.random.default_rng([seed, 5])
    shape = (*[int(rng.choice([2, 4, 6]))] * (seed % 3 == 0), int(rng.integers(1, 9)))
    format = random_format(rng, most=int(rng.choice([2, 6])), channels=shape[-1])
    net = Network("fused", (Input(shape, format),), ())
    for number in range(rng.integers(2, 8)):
        tensor, span = net.tensors[-1], Interval.hull(value_ranges(net)[-1])
        after_product = bool(net.layers) and isinstance(net.layers[-1], Conv | Dense)
        kinds = [_product] * (1 if after_product else 6) + [_affine] * (8 if after_product else 2)
        kinds += [_relu, _table, _join]
        draw = _affine if span.bits > 20 else kinds[rng.integers(len(kinds))]
        layer = replace(draw(rng, net, tensor, span), name=f"layer{number}")
        net = replace(net, layers=(*net.layers, layer))
    return net


def _product(rng, net, tensor, span):
    kernel = int(rng.choice([1, 3])) if len(tensor.shape) > 1 and not net.layers else 1
    size = (kernel * tensor.channels, rng.integers(1, 8))
    digits = rng.choice([0, 1, -1, 2, -2, 4, -8], size)
    weights = [np.sign(digits), digits, rng.integers(-12, 13, size)][rng.integers(3)]
    if len(tensor.shape) == 1:
        return Dense("", weights, weight_frac=0)
    return Conv("", weights, (kernel,), (1,), "same", weight_frac=0)


def _affine(rng, net, tensor, span):
    layer = random_affine(rng, "", tensor, span)
    if rng.random() < 0.5:
        # Powers of two are wiring, and they and whole offsets make exact halves common.
        a = np.sign(layer.a) * 2.0 ** np.round(np.log2(np.abs(layer.a) + 1e-9))
        layer = replace(layer, a=a, b=np.round(layer.b) if rng.random() < 0.5 else layer.b)
    return replace(layer, rounding=str(rng.choice(["floor", "nearest", "even", "away"])))


def _relu(rng, net, tensor, span):
    return Relu("")


def _table(rng, net, tensor, span):
    layer = random_table(rng, "", tensor, span)
    return replace(layer, values=layer.values[:30])


def _join(rng, net, tensor, span):
    names = ["input", *(layer.name for layer in net.layers)]
    other = int(rng.integers(min(len(names) - 1, 1), len(names)))
    kind = Add if net.tensors[other].shape == tensor.shape else Concat
    return kind("", inputs=(names[other], names[-1]))
