"""Graphs of the kinds on which other network compilers have gone wrong.

Where a case has a frame `x`, its output `y` was worked out on paper.
"""

from typing import NamedTuple

import numpy as np

from tests.networks import affine, conv, network, ternary
from twncc.ir.graph import Network
from twncc.ir.ops import (
    Add,
    Concat,
    Conv,
    Dense,
    DepthToSpace,
    MaxPool,
    Multiply,
    Pad,
    Relu,
    Select,
    SumPool,
    Upsample,
)


class Case(NamedTuple):
    net: Network
    x: list | None = None
    y: list | None = None


def taps(weights, *, padding="valid", stride=1, name="conv", **options):
    """A 1-D convolution of one channel."""
    column = np.array(weights).reshape(-1, 1)
    return Conv(name, column, (len(weights),), (stride,), padding, **options)


def halves(rounding):
    return network([10, 1], affine([0.25], [0], rounding=rounding))


RAMP = [1, 2, 3, 4, 5, 6]
QUARTERS = [-10, -7, -6, -2, -1, 1, 2, 6, 7, 10]

BRANCHES = {
    "a skip around two wide kernels": Case(
        network(
            [7, 12, 1],
            conv(1, 1, (5, 5), padding="same", name="first"),
            conv(1, 1, (5, 5), padding="same", name="second"),
            Add("add", inputs=("input", "second")),
            bits=3,
        )
    ),
    "a skip around a stride": Case(
        network(
            [7, 8, 2],
            conv(2, 2, (3, 3), (2, 2), "same", name="main"),
            conv(2, 2, (1, 1), (2, 2), name="skip", inputs=("input",)),
            Add("add", inputs=("main", "skip")),
        )
    ),
    "one tensor read three times": Case(
        network(
            [6, 1],
            taps([1, 1, 1], padding="same"),
            MaxPool("pool", (2,), (1,), "same", inputs=("input",)),
            Add("add", inputs=("conv", "input", "pool")),
        ),
        RAMP,
        [3 + 1 + 2, 6 + 2 + 3, 9 + 3 + 4, 12 + 4 + 5, 15 + 5 + 6, 11 + 6 + 6],
    ),
    "a layer added to itself": Case(
        network([3, 1], Relu("relu"), Add("add", inputs=("relu", "relu"))),
        [-16, 15, 1],
        [0, 30, 2],
    ),
    "operands with different frac": Case(
        network([3, 1], affine([0.25], [0], frac=2), Add("add", inputs=("input", "bn"))),
        [-16, 15, 1],
        [-64 - 16, 60 + 15, 4 + 1],
    ),
    "a concat of unequal widths": Case(
        network(
            [2, 2],
            Conv("sum", np.array([[1], [1]]), (1,), (1,)),
            affine([1], [0], bits=2, frac=1, signed=False),
            Concat("concat", inputs=("bn", "input", "sum")),
        ),
        [-16, -16, 15, 1],
        [0, -32, -32, -64, 3, 30, 2, 32],
    ),
    "a skip around a flatten": Case(
        network(
            [3, 4, 2],
            conv(2, 2, (3, 3), padding="same"),
            Dense("dense", ternary(24, 2)),
            Dense("skip", ternary(24, 2, seed=1), inputs=("input",)),
            Add("add", inputs=("dense", "skip")),
        )
    ),
    "skips that cross": Case(
        network(
            [4, 6, 1],
            conv(1, 1, (3, 3), padding="same", name="first"),
            conv(1, 1, (3, 3), padding="same", name="second"),
            Add("near", inputs=("second", "input")),
            conv(1, 1, (3, 1), padding="same", name="third"),
            Concat("far", inputs=("first", "third")),
        )
    ),
    "a producer that feeds an affine and a skip": Case(
        # The convolution must not leave its negation to the affine, nor the pool move past it.
        network(
            [4, 1],
            taps([-1, -1]),
            affine([-1], [0]),
            MaxPool("pool", (2,), (1,), "same"),
            Concat("concat", inputs=("conv", "bn", "pool")),
        ),
        [1, 2, 5, -9],
        [-3, 3, 7, -7, 7, 7, 4, -4, -4],
    ),
    "an affine that feeds a relu and a skip": Case(
        network([2, 1], affine([1], [-1]), Relu("relu"), Concat("concat", inputs=("bn", "relu"))),
        [-4, 4],
        [-5, 0, 3, 3],
    ),
    "a layer named input": Case(
        network([2, 1], affine([2], [0], name="input"), Add("add", inputs=("input", "input"))),
        [1, -3],
        [4, -12],
    ),
}

GROUPS_AND_DILATION = {
    "a depth multiplier of 2": Case(
        network(
            [2, 2], Conv("conv", np.array([[1, 1, -1, 0], [1, -1, -1, 1]]), (2,), (1,), groups=2)
        ),
        [1, 10, 2, 13],
        [3, -1, -23, 13],
    ),
    "two groups": Case(
        network([1, 4], Conv("conv", np.array([[1, 1], [1, -1]]), (1,), (1,), groups=2)),
        [1, 2, 4, 9],
        [3, -5],
    ),
    "a depthwise 3x3": Case(
        network([5, 6, 3], Conv("conv", ternary(9, 3), (3, 3), (1, 1), "same", groups=3))
    ),
    "dilation larger than the frame": Case(
        network([6, 1], taps([1, -1, 1], padding="same", dilation=(8,))),
        RAMP,
        [-1, -2, -3, -4, -5, -6],
    ),
    "dilation on both axes": Case(
        network([7, 8, 2], conv(2, 2, (3, 2), (1, 2), "same", dilation=(2, 3)))
    ),
    "causal padding": Case(
        network([6, 1], taps([-1, 1, 1], padding=((4, 0),), dilation=(2,))),
        RAMP,
        [1, 2, 1 + 3, 2 + 4, -1 + 3 + 5, -2 + 4 + 6],
    ),
    "padding (0, 1)": Case(
        network([6, 1], taps([1, 1, 1], padding=((0, 1),), stride=2)), RAMP, [6, 12, 11]
    ),
    "a 5x5 kernel padded by 1": Case(
        network([4, 4, 1], Conv("conv", np.ones((25, 1), int), (5, 5), (1, 1), ((1, 1), (1, 1)))),
        list(range(16)),
        [120] * 4,
    ),
    "windows that hold only padding": Case(
        network([2, 1], taps([1, 1], padding=((3, 2),))), [5, 7], [0, 0, 5, 12, 7, 0]
    ),
    "zeros that a pad adds win a maximum": Case(
        network([2, 1], Pad("pad", ((1, 1),)), MaxPool("pool", (2,), (1,))), [-5, -7], [0, -5, 0]
    ),
    "a max-pool's own padding never wins": Case(
        network([2, 1], MaxPool("pool", (2,), (1,), ((1, 1),))), [-5, -7], [-5, -5, -7]
    ),
}

AVERAGES = {
    "a window of 120 values": Case(
        network(
            [24, 5, 1],
            SumPool("pool", (24, 5), (24, 5)),
            affine([1 / 120], [0], coefficient_frac=16, rounding="even"),
        ),
        [-16] * 120,
        [-16],
    ),
    "a window that leaves a row over": Case(
        network([25, 5, 1], SumPool("pool", (24, 5), (24, 5))), [15] * 120 + [-16] * 5, [1800]
    ),
    "same padding adds nothing": Case(
        network([3, 3, 1], SumPool("pool", (3, 3), (2, 2), "same")),
        [1, 2, 3, 4, 5, 6, 7, 8, 9],
        [12, 16, 24, 28],
    ),
    "a global max-pool of negative values": Case(
        network([3, 4, 1], MaxPool("pool", (3, 4), (3, 4))), list(range(-5, -17, -1)), [-5]
    ),
    "halves go to the even neighbour": Case(
        halves("even"), QUARTERS, [-2, -2, -2, 0, 0, 0, 0, 2, 2, 2]
    ),
    "halves go away from zero": Case(halves("away"), QUARTERS, [-3, -2, -2, -1, 0, 0, 1, 2, 2, 3]),
}

MULTIPLIES = {
    "a gate of one value a channel": Case(
        network([3, 2], SumPool("sum", (3,), (3,)), Multiply("multiply", inputs=("input", "sum"))),
        [1, -16, 2, -16, 3, -16],
        [6, 768, 12, 768, 18, 768],
    ),
    "squeeze-and-excite behind a stride": Case(
        network(
            [6, 8, 1],
            conv(1, 6, (2, 2), (2, 2)),
            SumPool("sum", (3, 4), (3, 4)),
            Dense("excite", ternary(6, 6)),
            affine([0.0625] * 6, [4] * 6, bits=3, signed=False),
            Multiply("multiply", inputs=("bn", "conv")),
            conv(6, 1, (1, 1), name="project"),
        )
    ),
    "a gate of one value a position": Case(
        network(
            [2, 3],
            Conv("sum", np.ones((3, 1), int), (1,), (1,)),
            Multiply("multiply", inputs=("sum", "input")),
        ),
        [1, 2, 3, -4, 5, -6],
        [6, 12, 18, 20, -25, 30],
    ),
    "signed operands at their extremes": Case(
        network(
            [4, 1],
            taps([1, 0], padding=((1, 0),)),
            Multiply("multiply", inputs=("input", "conv")),
        ),
        [-16, -16, 15, 15],
        [0, 256, -240, 225],
    ),
    "a tensor times itself": Case(
        network([3, 1], affine([0.5], [0], frac=1), Multiply("multiply", inputs=("bn", "bn"))),
        [-16, 15, -1],
        [256, 225, 1],
    ),
}

GROWTH = {
    "upsampling to the nearest": Case(
        network([2, 1, 1], Upsample("up", (3, 2))), [-16, 15], [-16] * 6 + [15] * 6
    ),
    "linear upsampling repeats the edges": Case(
        network([3, 1], Upsample("up", (2,), "linear")), [-16, 15, 1], [-64, -33, 29, 46, 18, 4]
    ),
    "upsampling with aligned corners": Case(
        network([3, 1], Upsample("up", (2,), "linear", "align_corners")),
        [-16, 15, 1],
        [-80, -18, 44, 61, 33, 5],
    ),
    "a skip around a pool and an upsampling": Case(
        network(
            [4, 4, 1],
            MaxPool("pool", (2, 2), (2, 2)),
            Upsample("up", (2, 2)),
            Add("add", inputs=("input", "up")),
        ),
        list(range(16)),
        [5, 6, 9, 10, 9, 10, 13, 14, 21, 22, 25, 26, 25, 26, 29, 30],
    ),
    "depth to space, of shuffled channels": Case(
        network([1, 2, 4], Select("select", (3, 0, 1, 2)), DepthToSpace("up", (2, 2))),
        [1, 2, 3, 4, 5, 6, 7, 8],
        [4, 1, 8, 5, 2, 3, 6, 7],
    ),
}

CASES = BRANCHES | GROUPS_AND_DILATION | AVERAGES | MULTIPLIES | GROWTH
