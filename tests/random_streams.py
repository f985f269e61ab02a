"""Networks for endless signals, drawn from a seed, and their answers by the naive model."""

from dataclasses import replace

import numpy as np

from tests import reference
from tests.networks import random_format
from tests.random_graphs import Drawing
from twncc.errors import TwnccError
from twncc.ir.graph import Input
from twncc.ir.ops import MaxPool, SumPool
from twncc.passes.streaming import streaming_form
from twncc.targets.families import family_names


def naive_answers(net, signal, *, hop, count):
    """The first answers, a flat row each, as docs/streams.md defines them."""
    length, *rest = net.input.shape
    if net.tensors[-1].positions == 1:
        windows = (signal[n * hop : n * hop + length] for n in range(count))
        return [np.ravel(reference.evaluate(net, window)).tolist() for window in windows]
    # The signal goes on with ones, which no answer may depend on.
    length += -(-len(signal) // hop) * hop
    frame = np.ones((length, rest[-1]), int)
    frame[: len(signal)] = signal
    long = replace(net, inputs=(replace(net.input, shape=(length, *rest)),))
    return np.reshape(reference.evaluate(long, frame), (-1, net.tensors[-1].channels))[
        :count
    ].tolist()


def random_signal(net, samples, seed=0):
    low, high = net.input.format.bounds
    shape = (samples, net.input.shape[-1])
    return np.random.default_rng(seed).integers(low, high, shape, endpoint=True)


def random_stream(seed):
    """A network and its hop. It judges windows or maps a signal, and may share none or all."""
    rng = np.random.default_rng([seed, 4])
    judges, length = rng.random() < 0.6, int(rng.choice([1, 4, 7, 12, 16, 24, 24, 30, 33]))
    while True:
        shape = (length, *[1] * (rng.random() < 0.15), int(rng.choice([1, 2, 2, 3, 4])))
        drawing = _Unpadded(
            rng, Input(shape, random_format(rng, most=8, channels=shape[-1])), False
        )
        drawing.unpadded = rng.choice([0, 2, 99, 99]) * judges
        head, most = 0, rng.integers(1, 7)
        while len(drawing.net.layers) < most:
            head = drawing.join(head) if rng.random() < 0.3 and head else drawing.step(head)
        tensor = drawing.net.tensors[head]
        if judges and tensor.positions > 1:
            whole = tensor.shape[:-1]
            pools = [kind("", whole, whole) for kind in (MaxPool, SumPool)]
            head = drawing.append(drawing.pick([*pools, drawing.dense(tensor, 3)]), head)
            if rng.random() < 0.5:
                drawing.step(head)
        net, hop = drawing.net, None
        if net.tensors[-1].positions == 1:
            hop = int(rng.choice([1, 1, 2, 3, 4, 6, 8, length, length + 3]))
        try:
            form = streaming_form(net, hop)
        except TwnccError:
            continue
        y = form.answers(random_signal(net, form.samples_for(40)))
        if (judges or length == 1) == bool(hop) and (y != y[0]).any():
            return net, form.hop


def random_stream_options(seed, hop):
    """Options for `gen`: any family, at full rate or slow enough for serial trees or engines."""
    rng = np.random.default_rng([seed, 5])
    options = {"target": str(rng.choice(family_names()))}
    if rng.random() < 0.3:
        clocks = rng.choice([5, 12, 40]) + 60 / hop
        mhz = int(rng.choice([12, 100]))
        return options | {"clock": mhz, "sample_rate": mhz * 1e6 / float(clocks)}
    serial, interval = bool(rng.random() < 0.5), int(rng.choice([1, 1, 1, 2, 3, 7, 20]))
    if serial and rng.random() < 0.4:
        options["bw"] = int(rng.integers(1, 6))
    return options | {"serial": serial, "input_interval": interval}


class _Unpadded(Drawing):
    """Its first `unpadded` layers have no padding, but for those that fit a branch to a join."""

    unpadded = 0

    def window(self, tensor, kind):
        kernel, stride, padding, dilation = super().window(tensor, kind)
        if len(self.net.layers) >= self.unpadded:
            return kernel, stride, padding, dilation
        along = zip(tensor.shape, kernel, dilation, strict=False)
        return tuple(min(k, (n - 1) // d + 1) for n, k, d in along), stride, "valid", dilation
