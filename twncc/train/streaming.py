"""Fitting an architecture to a stream: windows that share work, and frames past their start-up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from twncc.datasets.split import Array, DataSplit
from twncc.errors import TwnccError
from twncc.ir.answers import steady, without_start_up
from twncc.ir.graph import Graph
from twncc.ir.ops import Conv, Dense, Pad, Pool
from twncc.ir.wiring import INPUT
from twncc.train.blocks import ArchBlock

Table = dict[str, Any]
_ENOUGH_FRAMES = 1000


def unpadded(tables: Sequence[Table], blocks: Sequence[ArchBlock], *, window: int) -> list[Table]:
    """The `tables` of `blocks` with no padding, which would make each window's values its own.

    Kernels and pools are cut to fit what is left of the window.
    """
    names, lengths, changed = [INPUT, *(block.name for block in blocks)], [window], list[Table]()
    for table, block in zip(tables, blocks, strict=True):
        layer, length = block.layer, min(lengths[n] for n in block.sources)
        inputs = [names[n] for n in block.sources]
        for place, source in enumerate(block.sources):
            # No layer crops, so a skip is averaged over the positions that the other path lost.
            if (size := lengths[source] - length + 1) > 1:
                inputs[place] = f"{block.name}_skip{place + 1}"
                mean = {"kind": "avgpool", "size": size, "stride": 1}
                changed.append(mean | {"name": inputs[place], "inputs": [names[source]]})
        keys: Table = {"name": block.name, "inputs": inputs}
        if block.cell:
            length = length if block.cell.all_steps else 1
        elif isinstance(layer, Conv):
            dilation = max(min(layer.dilation[0], length - 1), 1)
            kernel = min(layer.kernel[0], (length - 1) // dilation + 1)
            length = (length - (kernel - 1) * dilation - 1) // layer.stride[0] + 1
            pool = min(block.pool[0], length)
            keys |= {"kernel": kernel, "dilation": dilation, "pool": pool, "padding": "valid"}
            length //= pool
        elif isinstance(layer, Pool):
            size = min(layer.size[0], length)
            keys |= {"size": size, "stride": layer.stride[0], "padding": "valid"}
            length = (length - size) // layer.stride[0] + 1
        elif isinstance(layer, Pad):
            keys["padding"] = [[0, 0]]
        changed.append(table | keys)
        lengths.append(1 if isinstance(layer, Dense) else length)
    return changed


def overlapped(data: DataSplit) -> DataSplit:
    """A short recording gives too few frames to learn from, so more are cut between neighbours."""
    if not data.per_sample or data.starts is None or len(data) >= _ENOUGH_FRAMES:
        return data
    length, order = data.x.shape[1], np.argsort(data.starts)
    joined = np.diff(data.starts[order]) == length
    if data.groups is not None:
        joined &= np.diff(data.groups[order]) == 0
    firsts, seconds = order[:-1][joined], order[1:][joined]
    shifts = np.unique(np.linspace(0, length, _ENOUGH_FRAMES // len(data) + 1, dtype=int))[1:-1]

    def with_more(frames: Any) -> Array:
        pairs = np.concatenate([frames[firsts], frames[seconds]], axis=1)
        return np.concatenate([frames, *(pairs[:, shift : shift + length] for shift in shifts)])

    x, targets = with_more(data.x[:]), with_more(data.targets)
    return DataSplit(x, None, data.source, targets, target_names=data.target_names)


def past_start_up(data: DataSplit, graph: Graph) -> DataSplit:
    """`data`, with the targets that a stream of `graph` would see as a frame does."""
    if data.targets is None or not data.per_position:
        return data
    if (output := graph.tensors[-1].shape)[:-1] != data.targets.shape[1:-1]:
        padding = "causal" if data.per_sample else "same"
        advice = f'pad its layers, as with padding = "{padding}"'
        if data.targets.shape[1:-1] != graph.input_shape[:-1]:
            advice = "give --arch a file whose strides, pools or upsampling bring a frame to that"
        raise TwnccError(
            f"{data.source}: a frame's targets have shape {list(data.targets.shape[1:])}, and the "
            f"architecture gives {list(output)}; {advice}"
        )
    if len(graph.input_shape) == 2:
        start, stop = steady(graph)
        if start >= stop:
            length = graph.input_shape[0]
            raise TwnccError(
                f"{data.source}: frames have {length:,} samples, and the architecture sees further "
                f"than that; give longer frames, such as --window {4 * (length + start - stop)}, "
                "or an architecture with less dilation"
            )
    return without_start_up(data, graph)
