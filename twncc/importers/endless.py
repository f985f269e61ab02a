"""A network that keeps a state in a stream, beside its source on a signal of many frames.

Frames show little of that. Small errors in a slow state add up, and it may outgrow its format.
"""

from dataclasses import replace

import numpy as np

from twncc.datasets.split import DataSplit, frames_for
from twncc.errors import TwnccError
from twncc.importers.host import RawModel
from twncc.importers.judge import Judge
from twncc.ir.graph import Network
from twncc.ir.model import quantize_frames
from twncc.passes.streaming import streaming_form

_SAMPLES = 4096
_LEAST_FRAMES = 8


def stream_error(model: RawModel, network: Network, data: DataSplit) -> float | None:
    """`Judge.error` on frames of `data` laid end to end. None if no stream would keep a state."""
    try:
        form = streaming_form(network)
    except TwnccError:
        return None
    if not form.keeps_state:
        return None
    length, *rest = shape = network.input_shape
    count = max(min(len(data), _SAMPLES // length), _LEAST_FRAMES)
    frames = frames_for(data, shape, np.arange(count) % len(data))
    # A frame that is longer by whole hops is padded alike.
    length += (count - 1) * length // form.hop * form.hop
    found = form.answers(quantize_frames(network, frames).reshape(-1, shape[-1])[:length])
    signal = model.in_model_order(frames).reshape(1, -1, *rest)[:, :length]
    longer = replace(model.graph, inputs=dict.fromkeys(model.graph.inputs, signal.shape[1:]))
    with np.errstate(all="ignore"):
        expected = longer.real(signal).reshape(-1, found.shape[-1])[: len(found)]
        if not np.isfinite(expected).all():
            return np.inf
        judge = Judge.on(DataSplit(signal, None), expected, softmax=False, random=False)
        return judge.error(np.ldexp(found[: len(expected)], -network.tensors[-1].frac))
