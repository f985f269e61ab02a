"""Networks with branches, and all else that the format allows, drawn from a seed."""

from dataclasses import replace
from math import prod

import numpy as np

from tests.cells import random_cell
from tests.networks import random_affine, random_format, random_options, random_table
from tests.random_growth import random_growth
from twncc.emit.vectors import network_frames
from twncc.fixed import Format, Interval
from twncc.ir.graph import Input, Network, Output
from twncc.ir.model import evaluate, value_ranges
from twncc.ir.ops import (
    Add,
    Affine,
    Concat,
    Conv,
    Dense,
    MaxPool,
    Multiply,
    Pad,
    Recurrent,
    Relu,
    SumPool,
    Thresholds,
)

_MOST_BITS = 20
_MOST_CHANNELS = 8


def random_thresholds(rng, tensor, ranges):
    """Some are equal, and some out of reach."""
    steps = rng.integers(ranges.low - 2, ranges.high + 4, (rng.integers(1, 20), tensor.channels))
    return Thresholds("", np.sort(steps, axis=0), int(rng.integers(-9, 3)), int(rng.integers(4)))


def random_graph(seed, *, cells=False):
    """A main path on which each join also reads any earlier layers, however far back.

    One frame in eight is large, so that skip FIFOs and line buffers are deep. It has few
    channels and layers, to keep its simulation short. Recurrent `cells` rule out the higher rates.
    """
    rng = np.random.default_rng([seed, 2])
    large = rng.random() < 1 / 8
    while True:
        shape = _frame(rng, large=large)
        input = Input(shape, random_format(rng, most=8, channels=shape[-1]))
        drawing = Drawing(rng, input, large)
        drawing.has_cells = cells and not large
        head, most = 0, rng.integers(2, 5 if large else 9)
        while len(drawing.net.layers) < most:
            head = drawing.join(head) if rng.random() < 0.4 and head else drawing.step(head)
        # An output that never changes hides most faults, so few such networks are kept.
        y = evaluate(drawing.net, network_frames(drawing.net, count=3, seed=1))
        if (y != y[0]).any() or rng.random() < 0.1:
            return drawing.net


def with_more_ports(seed, net):
    """`net` with up to two more inputs, joined to it or not, and up to three more outputs.

    An output may be a layer that others read, or that another output gives.
    """
    rng = np.random.default_rng([seed, 4])
    shapes = [_frame(rng, large=False) for _ in range(rng.choice([0, 1, 1, 2]))]
    shapes = [net.input.shape if rng.random() < 0.3 else shape for shape in shapes]
    more = [
        Input(shape, random_format(rng, most=8, channels=shape[-1]), name=f"more{n}")
        for n, shape in enumerate(shapes)
    ]
    drawing = Drawing(rng, net.input, large=net.input_tensor.positions >= 100)
    first = replace(net.layers[0], inputs=net.layers[0].inputs or ("input",))
    drawing.net = Network(net.name, (net.input, *more), (first, *net.layers[1:]))
    ends = [len(drawing.net.names) - 1]
    for side in range(1, 1 + len(more)):
        shape = drawing.net.tensors[ends[0]].shape
        if len(shape) not in (1, len(shapes[side - 1])) or rng.random() < 0.2:
            ends.append(drawing.step(side))
        else:
            side = drawing.fit(side, shape, keep=rng.random() < 0.7)
            ends[0] = drawing.append(
                drawing.pick([Add, Concat])(""), *rng.permutation([ends[0], side])
            )
    for _ in range(drawing.count(not more, 3 - len(more))):
        source = drawing.count(0, len(drawing.net.names) - 1)
        ends.append(drawing.step(source) if source <= len(more) or rng.random() < 0.4 else source)
    outputs = [Output(drawing.net.names[end], f"out{n}") for n, end in enumerate(ends)]
    return replace(drawing.net, named_outputs=tuple(outputs[n] for n in rng.permutation(len(ends))))


def random_graph_options(seed, net):
    """Options for `gen`. Some name a family and a clock, and some leave the rest to a rate."""
    rng = np.random.default_rng([seed, 3])
    options = random_options(seed, net)
    largest = max(net.input_tensors, key=lambda tensor: tensor.positions)
    if rng.random() < 0.3:
        target = str(rng.choice(["generic", "xilinx", "ecp5", "ice40"]))
        options |= {"target": target, "clock": int(rng.choice([12, 50, 100]))}
        if rng.random() < 0.5 and largest.positions < 100:
            cycles = largest.positions * rng.choice([3, 8, 20]) + 100
            options = {key: options[key] for key in ("target", "clock")}
            options["fps"] = options["clock"] * 1e6 / float(cycles)
    if any(isinstance(layer, Recurrent) for layer in net.layers):
        # The loop sets the rate, unless the input is slower yet.
        clocks = 70 * max(tensor.positions for tensor in net.tensors)
        if "fps" in options:
            options["fps"] = 1 / (1 / options["fps"] + clocks / options["clock"] / 1e6)
        elif options.pop("input_interval") > 1:
            options["input_interval"] = (
                clocks * options.get("parallel_inputs", 1) // largest.positions
            )
    return options


def _frame(rng, *, large):
    if large and rng.random() < 0.2:
        return int(rng.integers(30, 60)), int(rng.integers(2, 7)), int(rng.integers(1, 3))
    if large and rng.random() < 0.4:
        return int(rng.integers(100, 400)), int(rng.integers(1, 3))
    if large:
        return int(rng.integers(4, 8)), 2 * int(rng.integers(16, 41)), int(rng.integers(1, 3))
    axes = rng.choice(3, p=[0.05, 0.35, 0.6])
    sizes = rng.choice([1, 2, 3, 4, 4, 5, 6, 6, 7, 8, 8, 9, 12], axes) * (1 + (axes == 1))
    return *sizes.tolist(), int(rng.choice([1, 2, 2, 3, 4]))


class Drawing:
    """A network that grows. Methods take and return indices into its `tensors`."""

    has_cells = False

    def __init__(self, rng, input, large):
        self.rng, self.net, self.large = rng, Network("random", (input,), ()), large

    def step(self, source):
        """Any layer of one input."""
        tensor = self.net.tensors[source]
        ranges = Interval.hull(value_ranges(self.net)[source])
        kinds = ["affine"] * 3 + ["relu", "table"] + ["dense"] * (tensor.size < 100)
        if len(tensor.shape) == 1:
            kinds += ["dense"] * 2
        else:
            kinds += ["conv"] * 7 + ["maxpool", "sumpool"] * 2 + ["pad"]
        kind = "affine" if ranges.bits > _MOST_BITS else self.pick(kinds)
        if kind in ("relu", "table", "pad") and self.has_cells and len(tensor.shape) == 2:
            return self.recurrent(source)
        if kind in ("conv", "relu", "pad") and (own := self.rng.spawn(1)[0]).random() < 0.25:
            return self.append(random_growth(own, tensor), source)
        if kind == "affine":
            layer = random_affine(self.rng, "", tensor, ranges)
            if self.rng.random() < 0.5:
                # Few fraction bits make exact halves common.
                shift = int(self.rng.integers(1, 3))
                precision = max(layer.format.frac - tensor.frac + shift, layer.coefficient_frac - 3)
                rounding = self.pick(["even", "away"])
                layer = replace(layer, rounding=rounding, coefficient_frac=max(precision, 0))
        elif kind == "table" and tensor.size % 2:
            layer = random_thresholds(self.rng, tensor, ranges)
        elif kind == "table":
            layer = random_table(self.rng, "", tensor, ranges)
        elif kind == "relu":
            layer = Relu("")
        elif kind == "dense":
            layer = self.dense(tensor, self.count(1, 4))
        elif kind == "pad":
            layer = Pad("", tuple((self.count(0, 2), self.count(0, 2)) for _ in tensor.shape[:-1]))
        elif kind == "conv":
            layer = self.conv(tensor, None, *self.window(tensor, kind))
        else:
            layer = {"maxpool": MaxPool, "sumpool": SumPool}[kind](
                "", *self.window(tensor, kind)[:3]
            )
        return self.append(layer, source)

    def recurrent(self, source):
        """A cell, with the matrix and the scale that make its input."""
        layer = random_cell([len(self.net.layers), self.net.tensors[source].size])
        columns = layer.weights.shape[1]
        weights, frac = self.weights(self.net.tensors[source].channels, columns)
        source = self.append(Conv("", weights, (1,), (1,), weight_frac=frac), source)
        bits = Interval.hull(value_ranges(self.net)[source]).bits - self.net.tensors[source].frac
        a, b = np.full(columns, 2.0 ** (3 - bits)), self.rng.normal(0, 1, columns)
        source = self.append(Affine("", a, b, max(bits, 3), Format(7, 3, True)), source)
        return self.append(layer, source)

    def join(self, head):
        shape = self.net.tensors[head].shape
        if (len(self.net.layers) + sum(shape)) % 4 == 0:
            return self.multiply(head)
        adding = self.rng.random() < 0.6 or shape[-1] >= _MOST_CHANNELS
        operands = [head]
        for _ in range(self.pick([1, 1, 1, 2])):
            ranks = [len(tensor.shape) for tensor in self.net.tensors]
            usable = [n for n, rank in enumerate(ranks) if rank == len(shape) or len(shape) == 1]
            other = self.pick([n for n in usable if n != head] * 4 + [head])
            # A skip of many short pipelines holds the fewest beats when it stalls.
            for _ in range(self.pick([0] * 9 + [1, 1, 3])):
                other = self.fit(other, shape, keep=False)
            operands.append(self.fit(other, shape if adding else (*shape[:-1], None)))
        return self.append((Add if adding else Concat)(""), *self.rng.permutation(operands))

    def multiply(self, head):
        """`head` times an earlier tensor, which may become a gate for its channels or positions."""
        *sizes, channels = shape = self.net.tensors[head].shape
        ranks = [len(tensor.shape) for tensor in self.net.tensors]
        gate = self.pick([n for n, rank in enumerate(ranks) if rank == len(shape) or not sizes])
        channels = self.pick([channels] * 3 + [1])
        if sizes and self.rng.random() < 0.6:
            whole = self.net.tensors[gate].shape[:-1]
            gate = self.append(self.pick([MaxPool, SumPool])("", whole, whole), gate)
            sizes = self.pick([[], [1] * len(sizes)])
        operands = [head, self.fit(gate, (*sizes, channels))]
        return self.append(Multiply(""), *self.rng.permutation(list(map(self.narrow, operands))))

    def narrow(self, source):
        ranges = Interval.hull(value_ranges(self.net)[source])
        if ranges.bits <= _MOST_BITS // 2:
            return source
        return self.append(random_affine(self.rng, "", self.net.tensors[source], ranges), source)

    def fit(self, source, shape, *, keep=True):
        """A tensor of `shape`, whose channels may be None: `source` itself, if `keep` allows."""
        tensor, channels = self.net.tensors[source], shape[-1]
        as_it_is = channels in (None, tensor.channels)
        if keep and as_it_is and tensor.shape[:-1] == shape[:-1]:
            return source
        if len(shape) == 1:
            if tensor.size >= 100:
                whole = tensor.shape[:-1]
                source = self.append(self.pick([MaxPool, SumPool])("", whole, whole), source)
            return self.append(self.dense(self.net.tensors[source], channels or 2), source)
        axes = map(self.axis_between, tensor.shape[:-1], shape[:-1])
        kernel, stride, padding, dilation = zip(*axes, strict=True)
        if as_it_is and max(dilation) == 1 and self.rng.random() < 0.4:
            return self.append(SumPool("", kernel, stride, padding), source)
        return self.append(self.conv(tensor, channels, kernel, stride, padding, dilation), source)

    def axis_between(self, size, outputs):
        """A kernel, stride, padding and dilation that make `outputs` cells of `size`."""
        stride = self.pick([max(size // outputs, 1), -(-size // outputs)])
        spare = size - (outputs - 1) * stride
        if spare > stride:
            kernel, dilation = (spare, 1) if spare <= 3 else (2, spare - 1)
        else:
            kernel, dilation = self.count(1, 3), 1
        cells = max((kernel - 1) * dilation + 1 - spare, 0)
        before = self.count(0, cells)
        return kernel, stride, (before, cells - before), dilation

    def window(self, tensor, kind):
        """A kernel, stride, padding and dilation for a layer of `kind`."""
        sizes, ones = tensor.shape[:-1], (1,) * (len(tensor.shape) - 1)
        if kind != "conv" and self.rng.random() < 0.3:
            size = tuple(self.pick([n, n, self.count(-(-n // 3), n)]) for n in sizes)
            return size, size, self.pick(["valid", "valid", "same"]), ones
        style = self.pick(["valid", "same", "same", "explicit", "explicit"])
        axes = []
        for size in sizes:
            kernel, dilation = self.pick([1, 2, 2, 3, 3, 3, 5 if len(sizes) == 1 else 4]), 1
            if kind == "conv" and self.rng.random() < (0.9 if size >= 100 else 0.3):
                dilation = self.pick([8, 33, 70] if size >= 100 else [2, 2, 3, size + 1])
            # Each window of a max-pool must hold a cell of the frame.
            most = (kernel - 1) * dilation + (kind != "maxpool" and self.rng.random() < 0.15)
            causal = ((kernel - 1) * dilation, 0)
            edges = self.pick([causal, (self.count(0, most), self.count(0, most))])
            room = size + sum(edges) * (style == "explicit")
            if style != "same":
                kernel = min(kernel, (room - 1) // dilation + 1)
            stride = self.pick([1] * (8 if self.large else 4) + [2, 2, 3])
            axes.append((kernel, stride, edges, dilation))
        kernel, stride, padding, dilation = zip(*axes, strict=True)
        return kernel, stride, padding if style == "explicit" else style, dilation

    def conv(self, tensor, filters, kernel, stride, padding, dilation):
        divides = np.gcd(tensor.channels, filters or 0)
        choices = [n for n in range(1, divides + 1) if divides % n == 0]
        groups = self.pick(choices) if self.rng.random() < 0.6 else 1
        filters = filters or groups * self.count(1, max((2 if self.large else 4) // groups, 1))
        weights, frac = self.weights(prod(kernel) * tensor.channels // groups, filters)
        return Conv(
            "", weights, kernel, stride, padding, dilation=dilation, groups=groups, weight_frac=frac
        )

    def dense(self, tensor, outputs):
        weights, frac = self.weights(tensor.size, outputs)
        return Dense("", weights, weight_frac=frac)

    def weights(self, *shape):
        if self.rng.random() < 0.2 and prod(shape) < 40:
            return self.rng.integers(-20, 21, shape), self.count(0, 3)
        # Sparse enough to keep a large matrix to a few dozen adders.
        return self.rng.integers(-1, 2, shape) * (self.rng.random(shape) < 40 / prod(shape)), None

    def append(self, layer, *sources):
        net = self.net
        latest = len(net.names) - 1
        inputs = () if sources == (latest,) else tuple(net.names[n] for n in sources)
        layer = replace(layer, name=f"{layer.kind}{len(net.layers)}", inputs=inputs)
        self.net = Network(net.name, net.inputs, (*net.layers, layer))
        return latest + 1

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def count(self, least, most):
        return int(self.rng.integers(least, most + 1))
