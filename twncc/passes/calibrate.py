"""Calibration: a quantiser wherever the network has to round, with a format that suits the data.

Each layer is fused as soon as it is calibrated, so what is rounded depends on how the integers are
really held. The `rules` say what each kind of layer needs.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from twncc.fixed import Reals
from twncc.ir.graph import Graph
from twncc.passes import input_format
from twncc.passes.calibration import OUTPUT_BITS, Activation, Calibration, Outlook, Site
from twncc.passes.draft import Draft
from twncc.passes.formats import covering_format
from twncc.passes.fuse import Fused, Fusion
from twncc.passes.host import leading
from twncc.passes.pending import Pending
from twncc.passes.rules import rule_for

# An output is left exact if its scale and bias take no more fraction bits than these.
_EXACT_OUTPUT_BITS = 8


def calibrate(
    graph: Graph,
    frames: Reals,
    *,
    name: str,
    input_range: ArrayLike,
    headroom: float | None,
    bits: int | None,
    exact: bool = True,
) -> Fused:
    """The network for `graph`, whose weights are on a grid. `convert` explains the arguments."""
    fusion = Fusion(draft := Draft.after(graph))
    calibration = Calibration(draft, fusion.add, headroom, bits or (16 if headroom else 8), exact)
    sites, outlooks = _sites(graph, exact=exact)
    live, hosted = {}, set[int]()
    spans = np.broadcast_to(np.reshape(input_range, (2, -1)), (2, graph.input_channels[-1].stop))
    for input, channels in enumerate(graph.input_channels):
        start, span = leading(graph, input), spans[:, channels]
        guarded = outlooks[start.tensor].guarded
        live[start.tensor] = _input(calibration, graph, input, frames, span, guarded, not bits)
        hosted.update(start.numbers)
    for number, (layer, sources) in enumerate(zip(graph.layers, graph.sources, strict=True)):
        if number in hosted:
            continue
        inputs = [live[source] for source in sources]
        result = rule_for(layer).calibrate(calibration, layer, inputs, sites[number])
        live[graph.result_of(number)] = result
        for source in set(sources) - set(graph.output_sources):
            if graph.readers[source][-1] == number:
                del live[source]
    # Outputs may share a tensor, as logits and their softmax do. It is rounded only once.
    given = {n: _output(calibration, live[n]).tensor for n in dict.fromkeys(graph.output_sources)}
    return fusion.finish(*(given[source] for source in graph.output_sources), name=name)


def _sites(graph: Graph, *, exact: bool) -> tuple[dict[int, Site], dict[int, Outlook]]:
    """The site of each layer, and the outlook of each tensor."""
    sites: dict[int, Site] = {}
    outlooks: dict[int, Outlook] = {}
    for tensor in reversed(range(len(graph.tensors))):
        leaves = tensor in graph.output_sources
        onward = [sites[n].before for n in graph.readers[tensor]]
        outlooks[tensor] = after = Outlook.of_all(onward + [Outlook()] * leaves)
        if layer := graph.giver(tensor):
            number = tensor - graph.result_of(0)
            before = rule_for(layer).outlook(layer, after) if exact else after
            alone = graph.sole_reader(graph.sources[number][0]) is not None
            readers = () if leaves else tuple(graph.layers[n] for n in graph.readers[tensor])
            sites[number] = Site(before, after, alone, readers)
    return sites, outlooks


def _input(
    calibration: Calibration,
    graph: Graph,
    input: int,
    frames: Reals,
    span: Reals,
    guarded: bool,
    widen: bool,
) -> Activation:
    """The result of the layers that the host takes over. `guarded` is that result's outlook."""
    start, bits = leading(graph, input), calibration.bits
    everything = np.array([[-np.inf], [np.inf]]) + 0 * start.a
    unscaled = Pending.linear(1.0, 0.0, channels=len(start.a))
    raw = Activation(input, graph.split_inputs(frames)[input], everything, unscaled)
    for number in start.numbers[: start.layers - bool(start.quantizer)]:
        raw = calibration.apply(graph.layers[number], [raw], everything)
    if start.quantizer:
        own = calibration.exact and (start.quantizer.exact or guarded)
        return calibration.quantize(raw, start.quantizer, own=own)
    if calibration.headroom:
        quantizer = input_format.for_range(start, span, bits=bits)
    else:
        # The model's own quantisers decide on these very values, so keep them if possible.
        quantizer = input_format.for_frames(
            graph, frames, input, bits=bits, widen=widen, lossless=guarded
        )
    return calibration.quantize(raw, replace(quantizer, name=calibration.fresh_name()))


def _output(calibration: Calibration, last: Activation) -> Activation:
    pending = last.pending
    unit = 2.0 ** (np.frexp(np.abs(pending.step).max())[1] - 1 - _EXACT_OUTPUT_BITS)
    terms = np.stack([pending.step, pending.offset]) / unit
    if last.own or not ((terms % 1).any() or (last.summed and not pending.simple)):
        return last
    # Saturated outputs would tie, so they get room for twice the values seen.
    values = calibration.seen(last) * (1 if calibration.headroom else 2)
    return calibration.round(last, covering_format(values, bits=calibration.bits + OUTPUT_BITS))
