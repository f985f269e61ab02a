"""The ONNX nodes that make a frame larger."""

from typing import get_args

import numpy as np

from twncc.errors import TwnccError
from twncc.importers import growing
from twncc.importers.builder import GraphBuilder
from twncc.importers.onnx_nodes import OnnxNode
from twncc.importers.onnx_windows import on_grid
from twncc.importers.values import SourceValue
from twncc.ir.ops import Upsample
from twncc.ir.ops.upsample import Coordinates
from twncc.ir.windows import Axis

KINDS = ("ConvTranspose", "DepthToSpace", "Resize", "Tile", "Upsample")
# These differ from `half_pixel` only where the factor is no whole number.
_HALF_PIXEL = ("half_pixel_symmetric", "pytorch_half_pixel")


def convert(node: OnnxNode, x: SourceValue, builder: GraphBuilder, *, opset: int) -> SourceValue:
    if node.kind == "ConvTranspose":
        return _transposed_conv(node, x, builder)
    if node.kind == "Tile":
        return growing.tiled(node.name, x, builder, node.shape[1:])
    if node.kind == "DepthToSpace":
        block, mode = [node.attributes["blocksize"]] * 2, node.attributes.get("mode", b"DCR")
        return growing.depth_to_space(
            x, builder, block, channels_first=True, block_first=mode == b"DCR"
        )
    return _resize(node, x, builder, opset=opset)


def _transposed_conv(node: OnnxNode, x: SourceValue, builder: GraphBuilder) -> SourceValue:
    weights, bias, groups = node.constant(1), node.constant(2), node.attributes.get("group", 1)
    assert weights is not None
    if (rank := weights.ndim - 2) > 2:
        raise TwnccError("only windows of one or two axes are supported")
    grouped = weights.reshape(groups, -1, *weights.shape[1:])
    kernel = np.moveaxis(grouped, (1, 0, 2), (-3, -2, -1))
    kernel, step = on_grid(kernel.reshape(*kernel.shape[:-2], -1), node)
    axes = [_axis(node, x.shape[1 + n], kernel.shape[n], n) for n in range(rank)]
    y = growing.transposed_conv(
        node.name, x, builder, kernel, axes, groups=groups, channels_first=True
    )
    if bias is not None or (step != 1).any():
        a, b = (np.reshape(v, (-1, *[1] * rank)) for v in (step, 0.0 if bias is None else bias))
        y = builder.scale(f"{node.name}_bias", y, a, b)
    return growing.trimmed(node.name, y, builder, node.shape[1:])


def _axis(node: OnnxNode, positions: int, kernel: int, index: int) -> Axis:
    """Of the convolution that `node` is the transpose of."""
    stride, dilation, extra, before = (
        node.attributes.get(key, [default] * 2)[index]
        for key, default in (("strides", 1), ("dilations", 1), ("output_padding", 0), ("pads", 0))
    )
    size, padding = node.shape[2 + index], node.attributes.get("auto_pad", b"NOTSET")
    if "output_shape" in node.attributes or padding.startswith(b"SAME"):
        cells = max((positions - 1) * stride + (kernel - 1) * dilation + 1 + extra - size, 0)
        before = (cells + (padding != b"SAME_UPPER")) // 2
    return Axis(size, kernel, stride, before, positions, dilation)


def _resize(node: OnnxNode, x: SourceValue, builder: GraphBuilder, *, opset: int) -> SourceValue:
    def word(key: str, default: str) -> str:
        return str(node.attributes.get(key, default.encode()).decode())

    mode, is_old = word("mode", "nearest"), opset < 11
    coordinates = word("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    coordinates = "half_pixel" if coordinates in _HALF_PIXEL else coordinates
    if coordinates == "tf_crop_and_resize":
        starts, ends = np.reshape(node.setting("roi", 1), (2, -1))
        coordinates = coordinates if starts.any() or (ends != 1).any() else "align_corners"
    if mode not in ("nearest", "linear"):
        raise TwnccError(f"the mode {mode!r} is not supported; use 'nearest' or 'linear'")
    if coordinates not in get_args(Coordinates):
        raise TwnccError(f"{coordinates!r} is supported only for the whole frame; crop it first")
    factors = growing.factors(x.shape, node.shape[1:])
    if np.any(np.mod(scales := node.setting("scales", 2 - is_old) or [1], 1)):
        raise TwnccError(f"its scales are {scales}, and only whole factors are supported")
    first = builder.channels_lead(x, touched=[n for n, times in enumerate(factors) if times > 1])
    nearest = word("nearest_mode", "floor" if is_old else "round_prefer_floor")
    settings = mode, coordinates, nearest if mode == "nearest" else None
    layer = Upsample(node.name, factors[1:] if first else factors[:-1], *settings)  # type: ignore[arg-type]
    return growing.resize(layer, x, builder, channels_first=first)
