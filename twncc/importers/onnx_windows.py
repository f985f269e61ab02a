"""The ONNX nodes that change a tensor's shape: products, pools, padding and slices."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.builder import GraphBuilder, PoolKind
from twncc.importers.onnx_nodes import OnnxNode
from twncc.importers.values import SourceValue
from twncc.ir.ops import MaxPool, SumPool
from twncc.ir.windows import Axis
from twncc.passes.real import AveragePool

_PRODUCTS = ("Conv", "Gemm", "MatMul")
_REDUCTIONS: dict[str, PoolKind] = {
    "GlobalAveragePool": AveragePool,
    "GlobalMaxPool": MaxPool,
    "ReduceMax": MaxPool,
    "ReduceMean": AveragePool,
    "ReduceSum": SumPool,
}
KINDS = (*_PRODUCTS, *_REDUCTIONS, "AveragePool", "Gather", "MaxPool", "Pad", "Slice")


def trims(reader: OnnxNode, node: OnnxNode) -> bool:
    """Whether `reader` only takes padding off a convolution: PyTorch's way to make one causal."""
    if (node.kind, reader.kind, reader.carriers) != ("Conv", "Slice", (0,)):
        return False
    frames, kernel = node.operands[:2]
    assert frames is not None and kernel is not None
    try:
        axes = _trimmed(_axes(node, kernel.shape[2:], frames.shape[1:]), reader)
    except TwnccError:
        return False
    steps = set(reader.setting("steps", 4) or [1])
    padded = (
        Axis.of(a.size, a.kernel, a.stride, (max(a.before, 0), a.after), a.dilation) for a in axes
    )
    return steps == {1} and reader.shape[:2] == node.shape[:2] and axes == list(padded)


def convert(
    node: OnnxNode, x: SourceValue, builder: GraphBuilder, *, last: OnnxNode
) -> SourceValue:
    """Add `node`. `last` is the slice that `trims` it, or itself."""
    if node.kind in _PRODUCTS:
        return _product(node, x, builder, last=last)
    if node.kind in _REDUCTIONS:
        return _reduce(node, x, builder).reshape(node.shape[1:])
    if node.kind == "Pad":
        return _pad(node, x, builder)
    if node.kind == "Gather":
        axis = x.frame_axis(node.attributes.get("axis", 0))
        indices = np.ravel(node.setting("indices", 1)) % x.shape[axis]
        return builder.take(node.name, x, axis, indices.tolist()).reshape(node.shape[1:])
    if node.kind == "Slice":
        return builder.crop(node.name, x, _index(node)).reshape(node.shape[1:])
    axes = _axes(node, node.attributes["kernel_shape"], x.shape)
    if node.kind == "MaxPool":
        return builder.pool(node.name, x, MaxPool, axes, channels_first=True)
    return _average(node, x, axes, builder)


def _product(
    node: OnnxNode, x: SourceValue, builder: GraphBuilder, *, last: OnnxNode
) -> SourceValue:
    weights, bias, attributes = node.constant(1), node.constant(2), node.attributes
    assert weights is not None
    if node.kind == "Conv":
        weights = np.moveaxis(weights, (1, 0), (-2, -1))
    elif weights.ndim != 2 or attributes.get("transA"):
        raise TwnccError("only a product of the frames with one matrix is supported")
    elif attributes.get("transB"):
        weights = weights.T
    weights, step = on_grid(weights, node)
    if node.kind == "Conv":
        axes = _axes(node, weights.shape[:-2], x.shape)
        axes = axes if last is node else _trimmed(axes, last)
        groups = attributes.get("group", 1)
        y = builder.conv(node.name, x, weights, axes, groups=groups, channels_first=True)
        column = (-1, *[1] * len(axes))
        step, bias = step.reshape(column), None if bias is None else bias.reshape(column)
    else:
        y = builder.dense(node.name, x, weights)
    a = step * attributes.get("alpha", 1.0)
    if bias is None and (a == 1).all():
        return y
    b = 0.0 if bias is None else bias * attributes.get("beta", 1.0)
    return builder.scale(f"{node.name}_bias", y, a, b)


def on_grid(weights: Reals, node: OnnxNode) -> tuple[Reals, Reals]:
    """Quantised weights as the integers of their quantiser, and its step."""
    if node.step is not None and node.step.size in (1, weights.shape[-1]) and node.step.all():
        step = node.step.ravel().astype(float)
        whole = np.rint(weights / step)
        if np.allclose(weights / step, whole, rtol=1e-6, atol=1e-3):
            return whole, step
    return weights, np.ones(1)


def _axes(node: OnnxNode, window: Sequence[int], shape: Sequence[int]) -> list[Axis]:
    if len(window) > 2:
        raise TwnccError("only windows of one or two axes are supported")
    axes = []
    for index, (size, kernel) in enumerate(zip(shape[1:], window, strict=True)):
        stride, dilation = (
            node.attributes.get(key, [1, 1])[index] for key in ("strides", "dilations")
        )
        before, _ = _pads(node, Axis.of(size, kernel, stride, "same", dilation), index)
        axes.append(Axis(size, kernel, stride, before, node.shape[2 + index], dilation))
    return axes


def _pads(node: OnnxNode, same: Axis, index: int) -> tuple[int, int]:
    """The cells that `node` asks for at each end of an axis, whose "same" padding is `same`."""
    modes = {
        b"SAME_UPPER": (same.before, same.after),
        b"SAME_LOWER": (same.after, same.before),
        b"VALID": (0, 0),
    }
    pads = np.reshape(node.attributes.get("pads", [0] * 4), (2, -1))[:, index].tolist()
    return modes.get(node.attributes.get("auto_pad", b""), (pads[0], pads[1]))


def _index(node: OnnxNode) -> list[slice]:
    """What a Slice keeps of each axis of a frame."""
    parts = [slice(None)] * np.asarray(node.operands[0]).ndim
    starts, ends = node.setting("starts", 1), node.setting("ends", 2)
    axes, steps = node.setting("axes", 3), node.setting("steps", 4)
    for number, axis in enumerate(axes or range(len(starts))):
        parts[axis] = slice(starts[number], ends[number], steps[number] if steps else 1)
    return parts[1:]


def _trimmed(axes: Sequence[Axis], trim: OnnxNode) -> list[Axis]:
    runs = (range(axis.outputs)[part] for axis, part in zip(axes, _index(trim)[1:], strict=True))
    return [
        replace(axis, before=axis.before - run.start * axis.stride, outputs=len(run))
        for axis, run in zip(axes, runs, strict=True)
    ]


def _average(
    node: OnnxNode, x: SourceValue, axes: Sequence[Axis], builder: GraphBuilder
) -> SourceValue:
    counted = bool(node.attributes.get("count_include_pad"))
    edges = [
        _pads(node, Axis.of(a.size, a.kernel, a.stride, "same"), n) for n, a in enumerate(axes)
    ]
    if counted and any(axis.after > after for axis, (_, after) in zip(axes, edges, strict=True)):
        # With ceil_mode, the cells that a last window reaches beyond the padding do not count.
        x.settle(channels_first=True)
        x, counted = builder.pad(f"{node.name}_padding", x, [(0, 0), *edges]), False
        axes = [replace(a, size=n, before=0) for a, n in zip(axes, x.shape[1:], strict=True)]
    kind = partial(AveragePool, count_padding=counted)
    return builder.pool(node.name, x, kind, axes, channels_first=True)


def _reduce(node: OnnxNode, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    if node.kind.startswith("Global"):
        x.settle(channels_first=True)
        axes = list(range(1, len(x.shape)))
    else:
        axes = [x.frame_axis(axis) for axis in node.setting("axes", 1) or [0]]
    return builder.reduce(node.name, x, _REDUCTIONS[node.kind], axes)


def _pad(node: OnnxNode, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    edges = np.zeros((len(node.shape), 2), int)
    edges[node.setting("axes", 3) or slice(None)] = np.reshape(node.setting("pads", 1), (2, -1)).T
    zeros = node.attributes.get("mode", b"constant") == b"constant"
    if edges.any() and (not zeros or np.any(node.setting("value", 2) or 0)):
        raise TwnccError("only padding with zeros is supported")
    return builder.pad(node.name, x, edges[1:].tolist())
