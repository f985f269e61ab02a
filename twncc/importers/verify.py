"""Holding our real-valued reading of a model against the model itself, before any rounding.

Both start from the same frames. The model takes them as they are, and the graph takes them as
`run` does, through the layout that network.toml stores.

After each layer of the source, the graph goes on from the source's own result. So float error
never builds up, and the first layer that differs is the one that was misread.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from twncc.datasets.split import Array
from twncc.errors import CheckFailed
from twncc.fixed import Reals
from twncc.importers.source import SourceLayer, SourceModel
from twncc.importers.values import SourceValue
from twncc.ir.layer import Layer
from twncc.ir.tensor import Tensor
from twncc.passes.real import Function, Quantizer, Scale

_TRACED_VALUES = 1 << 21
_FRAMES = 32
# Shares of a tensor's largest value. Sums of thousands of float32 terms stay well inside them.
_TOLERANCE = 1e-4
_NUDGE = 1e-5


def verify(source: SourceModel, frames: Reals) -> None:
    """Raise `CheckFailed` unless the graph computes what the model does for its input `frames`."""
    outline = source.outline
    graph = outline.graph
    count = _TRACED_VALUES // sum(tensor.size for tensor in graph.tensors)
    fed = source.feed(frames[: min(max(count, 2), _FRAMES)])
    traced, finals = source.trace(fed), list(map(np.asarray, source.run(fed)))
    steps: dict[str, list[SourceLayer]] = defaultdict(list)
    for step in outline.steps:
        steps[step.value.layer].append(step)
    # A layer in half precision is as coarse as that, whatever type it hands on.
    coarsest = max(_resolution(array) for array in (*fed, *finals, *traced.values()))

    def hold(
        place: str, value: SourceValue, found: Reals, expected: Array, offset: float = 0
    ) -> None:
        variants = value.to_source(found).reshape(3, len(fed[0]), -1)
        if expected.shape[1:] != value.shape:
            problem = f"has shape {list(value.shape)}, not {list(expected.shape[1:])}"
        else:
            problem = _difference(variants, expected.astype(float), coarsest, offset=offset)
        if problem:
            raise CheckFailed(
                f"twncc's reading of the model first departs from {source.framework} at {place}: "
                f"the result {problem}. Nothing was written"
            )

    def checked(name: str, found: Reals, offset: float = 0) -> Reals:
        for step in steps[name]:
            expected = np.asarray(traced[step.key])
            hold(f"layer {step.name!r} ({step.kind})", step.value, found, expected, offset)
            if not step.value.softmax:
                found = np.concatenate([step.value.to_graph(expected.astype(float))] * 3)
        for output, final in zip(outline.outputs, finals, strict=True):
            if name == output.value.layer:
                place = "the model's output" + f" {output.name!r}" * (len(finals) > 1)
                hold(place, output.value, found, final, offset)
        return found

    def advance(layer: Layer, arrays: Sequence[Reals], _: Sequence[Tensor]) -> Reals:
        if isinstance(layer, Quantizer | Function):
            arrays = [_nudged(arrays[0])]
        offset = float(np.abs(layer.b).max()) if isinstance(layer, Scale) else 0.0
        return checked(layer.name, layer.real(*arrays), offset)

    # Each frame goes through three times: as it is, and nudged down and up before any step.
    along = zip(outline.inputs, fed, strict=True)
    inputs = [np.concatenate([input.layout.arrange(x.astype(float))] * 3) for input, x in along]
    with np.errstate(all="ignore"):
        for _ in graph.walk(list(map(checked, graph.inputs, inputs)), advance):
            pass


def _nudged(x: Reals) -> Reals:
    """Float error can put a value on either side of a threshold, but not one that is exact."""
    reach = _NUDGE * np.abs(x).max() * (x.astype(np.float32) != x)
    signs = np.repeat([0, -1, 1], len(x) // 3).reshape(-1, *[1] * (x.ndim - 1))
    nudged: Reals = x + signs * reach
    return nudged


def _difference(variants: Reals, expected: Reals, resolution: float, *, offset: float) -> str:
    """What is wrong, if `expected` lies outside the `variants`. An `offset` may have cancelled."""
    expected = expected.reshape(variants.shape[1:])
    finite = np.isfinite(expected)
    size = np.abs(expected[finite]).max(initial=0)
    allowed = max(_TOLERANCE, 16 * resolution) * size + 16 * resolution * offset + 1e-30
    within = (variants.min(axis=0) - allowed <= expected) & (
        expected <= variants.max(axis=0) + allowed
    )
    if (within | ~finite).all():
        return ""
    gap = np.abs(variants[0] - expected)[finite].max()
    return f"differs by up to {gap:.3g}, among values of up to {size:.3g}"


def _resolution(x: Array) -> float:
    if x.dtype.name == "bfloat16":
        return 2.0**-7
    return float(np.finfo(np.float16 if x.dtype == np.float16 else np.float32).eps)
