"""Fusing a calibrated real-valued graph into an integer network. It needs no data.

Scales, biases, ReLUs and max-pools stay pending until a quantiser takes them all into one `affine`,
or with a function among them into a table or thresholds. Nothing else rounds: where a join or a
product needs its inputs on one scale, they gain the fraction bits that this takes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from twncc.fixed import Format, Ints, Reals
from twncc.ir.graph import Graph, Input, Network, Output
from twncc.ir.layer import Layer
from twncc.passes.draft import Draft
from twncc.passes.host import host_input, leading
from twncc.passes.integers import PRECISION, IntegerDraft, IntegerValue
from twncc.passes.pending import Pending
from twncc.passes.real import Quantizer
from twncc.passes.requantize import requantize
from twncc.passes.rules import rule_for
from twncc.passes.staircase import Stage

# An output whose step is no power of two is right to these shares of its range and of that step.
_OUTPUT_PRECISION = 2.0**-16
_OUTPUT_STEP_PRECISION = 2.0**-8


@dataclass(frozen=True, eq=False)
class Tap:
    """Where the network holds a real layer's result. `layer` may also name an input.

    `format` is None unless the result is held as a rounded value.
    """

    layer: str
    pending: Pending
    format: Format | None

    def real(self, integers: Mapping[str, Ints]) -> Reals:
        return self.pending.real(integers[self.layer])


@dataclass(frozen=True, eq=False)
class Fused:
    network: Network
    taps: dict[str, Tap]
    """By the name of the real layer. Those inside the host's conversion have none."""
    graph: Graph
    """The real-valued layers that were fused, with all their quantisers."""


class Fusion:
    """Takes the layers of `real` as they are added to it. The host gets all up to a quantiser."""

    def __init__(self, real: Draft) -> None:
        self._real, self._draft = real, IntegerDraft(real)
        self._inputs: dict[int, Input] = {}
        # For each tensor that the host has, the input that it comes from.
        self._hosted = {number: number for number in range(len(real.inputs))}
        self._values: dict[int, IntegerValue] = {}
        # Where calibration rounds a result, it is reported as the rest of the network gets it.
        self._reported: dict[int, IntegerValue] = {}

    def add(self, layer: Layer, sources: Sequence[int]) -> Pending:
        """Fuse `layer`, the newest of `real`, and say how its result is held."""
        result, hosted = len(self._real.tensors) - 1, self._hosted.get(sources[0])
        if hosted is None:
            value = rule_for(layer).fuse(self._draft, layer, [self._values[n] for n in sources])
        elif isinstance(layer, Quantizer):
            value = self._start(layer, hosted)
        else:
            self._hosted[result] = hosted
            return Pending.linear(1.0, 0.0, channels=self._real.tensors[-1].channels)
        self._values[result] = value
        if isinstance(layer, Quantizer) and not layer.exact and sources[0] != hosted:
            self._reported[sources[0]] = value
        return value.pending

    def finish(self, *outputs: int, name: str) -> Fused:
        draft, values = self._draft, self._values | self._reported
        scaled = {n: _output(draft, self._values[n]) for n in dict.fromkeys(outputs)}
        given = [scaled[output] for output in outputs]
        named = tuple(Output(draft.name_of(n)) for n in given) if len(given) > 1 else ()
        inputs = tuple(input for _, input in sorted(self._inputs.items()))
        network = Network(name, inputs, draft.finish(*given), named)
        taps = {self._real.name_of(n): _tap(draft, value) for n, value in values.items()}
        return Fused(network, taps, self._real.graph(*outputs))

    def _start(self, quantizer: Quantizer, number: int) -> IntegerValue:
        graph = self._real.graph(len(self._real.tensors) - 1)
        input, pending, done = host_input(leading(graph, number), graph.tensors[number].shape)
        self._inputs[number] = replace(input, name=graph.names[number])
        self._draft.take(number, input)
        first = IntegerValue(number, pending, input.format)
        return first if done else requantize(self._draft, first, quantizer)


def _tap(draft: IntegerDraft, value: IntegerValue) -> Tap:
    pending = value.pending
    held = not (pending.clipped or pending.pools or pending.curved)
    return Tap(draft.name_of(value.tensor), pending, value.format if held else None)


def _output(draft: IntegerDraft, value: IntegerValue) -> int:
    """A tensor whose fixed-point numbers are `value` itself."""
    linear = draft.linear(value)
    step, tensor = np.abs(linear.pending.step), draft.tensors[linear.tensor]
    reach = draft.reach(linear).max()
    # A sum of branches has a step far finer than the model's own precision.
    of_step = max(_OUTPUT_STEP_PRECISION * step.max(), PRECISION * reach)
    tolerance = min(_OUTPUT_PRECISION * reach, of_step)
    output = draft.rescale(
        linear, np.full_like(step, 2.0**-tensor.frac), tolerance=tolerance
    ).tensor
    if output >= len(draft.inputs):
        return output
    # The host does all the work, but a network needs a layer.
    assert value.format is not None
    stage = Stage(np.ones_like(step), np.zeros_like(step), 0)
    return draft.affine(draft.fresh("scale", numbered=True), stage, output, value.format)
