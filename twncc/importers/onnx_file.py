"""Loading an ONNX file: its graph, its inputs and outputs, and its constants."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from twncc import limits
from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.importers.functions import SOFTMAXES
from twncc.importers.onnx_cells import CELL_KINDS, is_time_major, plain_cells
from twncc.importers.open_shape import FrameSize
from twncc.importers.refusals import Refusals

# Later versions only add types to the operators read here, and the runtime may not know them.
_NEWEST_OPSET = 21
# A model exported for a larger batch than this is run a frame at a time.
_LARGEST_BATCH = 16


@dataclass(frozen=True)
class OnnxOutput:
    """The file's output `name`, and the `tensor` that a network gives for it.

    `shortened` says that this is a softmax, which the file went on to quantise. If the file ends in
    an ArgMax, `argmax` is its axis, and the tensor has the scores that it reads.
    """

    name: str
    tensor: str
    shortened: bool
    argmax: int | None


@dataclass(frozen=True, eq=False)
class OnnxFile:
    """`model` has only the nodes that lead to an output.

    `nodes` are the model's, with recurrent layers in one form. They take the batch first, even
    from an input that is `time_major`: steps, batch and features.

    `examples` has a batch of zeros for each input. In a file that will be refused they are empty.
    """

    model: onnx.ModelProto
    nodes: tuple[onnx.NodeProto, ...]
    time_major: Collection[str]
    opset: int
    constants: dict[str, Array]
    examples: dict[str, Array]
    outputs: tuple[OnnxOutput, ...]
    exported_batch: int

    @property
    def batch(self) -> int:
        """That which the model is run on."""
        return max(map(len, self.examples.values()))

    @property
    def results(self) -> list[str]:
        """The outputs' tensors."""
        return [output.tensor for output in self.outputs]


def load_onnx(path: Path, size: FrameSize, refusals: Refusals) -> OnnxFile:
    model = onnx.load_model_from_string(path.read_bytes())
    graph = model.graph
    versions = [opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")]
    if not (versions and graph.node):
        raise TwnccError("it holds no ONNX graph")
    limits.check(len(graph.node), 16 * limits.LAYERS, what="the number of nodes")
    inline = [
        setting.t for node in graph.node for setting in node.attribute if setting.HasField("t")
    ]
    tensors = [*graph.initializer, *inline]
    values = sum(abs(prod(tensor.dims)) for tensor in tensors)
    limits.check(values, 2 * limits.NETWORK_WEIGHTS, what="the number of values in its constants")
    for tensor in filter(external_data_helper.uses_external_data, tensors):
        _load_external(tensor, path)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    inputs = [input for input in graph.input if input.name not in constants]
    refusals.note_ends(len(inputs), len(graph.output))
    refusals.check()
    outputs = tuple(_output(graph, end.name) for end in graph.output)
    _end_at(graph, [output.tensor for output in outputs])
    _name_and_prune(graph)
    nodes = plain_cells(graph.node, constants, {end.name for end in graph.output}, refusals)
    time_major = [input.name for input in inputs if is_time_major(nodes, input.name)]
    for name in time_major:
        nodes = _from_batch_first(nodes, name)
    recurrent = any(node.op_type in CELL_KINDS for node in nodes)
    batch, examples = 1, {input.name: np.zeros(0) for input in inputs}
    with refusals.noting():
        batch, examples = _examples(inputs, size, time_major=time_major, whole=recurrent)
    opset = min(versions[0], _NEWEST_OPSET)
    return OnnxFile(model, tuple(nodes), time_major, opset, constants, examples, outputs, batch)


def _from_batch_first(nodes: list[onnx.NodeProto], input: str) -> list[onnx.NodeProto]:
    turned, nodes = f"{input}\0time_major", deepcopy(nodes)
    for node in nodes:
        node.input[:] = [turned if name == input else name for name in node.input]
    return [onnx.helper.make_node("Transpose", [input], [turned], input, perm=[1, 0, 2]), *nodes]


def _output(graph: onnx.GraphProto, name: str) -> OnnxOutput:
    scores, axis = _before_argmax(graph, name) or (_before_squeeze(graph, name), None)
    softmax = _quantized_softmax(graph, scores)
    return OnnxOutput(str(name), softmax or scores, softmax is not None, axis)


def _end_at(graph: onnx.GraphProto, tensors: Sequence[str]) -> None:
    declared = {end.name: end for end in graph.output}
    blank = onnx.helper.make_empty_tensor_value_info
    ends = [deepcopy(declared.get(name) or blank(name)) for name in dict.fromkeys(tensors)]
    del graph.output[:]
    graph.output.extend(ends)


def _before_argmax(graph: onnx.GraphProto, name: str) -> tuple[str, int] | None:
    """The scores and the axis of a final ArgMax. Networks are fitted to the scores."""
    for node in reversed(graph.node):
        if name not in node.output or not node.input:
            continue
        name = node.input[0]
        if node.op_type == "ArgMax":
            settings = {attribute.name: attribute.i for attribute in node.attribute}
            if settings.get("select_last_index"):
                raise TwnccError(
                    "the final ArgMax gives the last of equal scores; export it with "
                    "select_last_index=0, which gives the first"
                )
            return name, int(settings.get("axis", 0))
        if node.op_type not in ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"):
            break
    return None


def _before_squeeze(graph: onnx.GraphProto, name: str) -> str:
    """A last reshape may leave one axis or none, as after a single score. Frames need their own."""
    declared = next(end.type.tensor_type for end in graph.output if end.name == name)
    if not declared.HasField("shape") or len(declared.shape.dim) > 1:
        return name
    reshapes = (node for node in graph.node if node.op_type in ("Reshape", "Squeeze"))
    return next(
        (str(node.input[0]) for node in reshapes if name in node.output and node.input), name
    )


def _quantized_softmax(graph: onnx.GraphProto, output: str) -> str | None:
    """ONNX Runtime quantises even a final softmax. That is left out, so its rounding is too."""
    name = output
    for node in reversed(graph.node):
        if name not in node.output or not node.input:
            continue
        if node.op_type in SOFTMAXES and name != output:
            return name
        if node.op_type not in ("DequantizeLinear", "QuantizeLinear"):
            break
        name = node.input[0]
    return None


def _name_and_prune(graph: onnx.GraphProto) -> None:
    wanted = {output.name for output in graph.output}
    for number, node in reversed(list(enumerate(graph.node))):
        if wanted.isdisjoint(filter(None, node.output)):
            del graph.node[number]
            continue
        wanted.update(node.input)
        # Protobuf gives bytes for a name that is not valid text.
        node.name = str(node.name).strip() or f"{node.op_type}_{number}"


def _load_external(tensor: onnx.TensorProto, model: Path) -> None:
    """PyTorch saves weights beside a model, under its name. No other file is ever opened."""
    for location in (entry.value for entry in tensor.external_data if entry.key == "location"):
        path = model.parent / location
        if path.name != location or not location.startswith(model.stem) or path.is_symlink():
            raise TwnccError(
                f"tensor {tensor.name!r} is stored in {location!r}; external data is read only "
                f"from a file beside the model with a name such as {model.name}.data"
            )
        limits.check(path.stat().st_size, limits.MODEL_BYTES, what=f"the size in bytes of {path}")
    external_data_helper.load_external_data_for_tensor(tensor, str(model.parent))
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def _examples(
    inputs: Sequence[onnx.ValueInfoProto],
    size: FrameSize,
    *,
    time_major: Collection[str],
    whole: bool,
) -> tuple[int, dict[str, Array]]:
    """The batch that the model was exported for, and zeros for the one that it is run on.

    A recurrent model needs the `whole` batch, whose size is written into its initial states.
    """
    declared = []
    for input in inputs:
        axes = input.type.tensor_type.shape.dim
        sizes = [axis.dim_value if axis.dim_value > 0 else None for axis in axes]
        if len(sizes) < 2:
            title = "the model's input" + f" {input.name!r}" * (len(inputs) > 1)
            raise TwnccError(f"{title} needs a batch axis, and then those of a frame")
        declared.append([*sizes[1::-1], *sizes[2:]] if input.name in time_major else sizes)
    batch, *others = sorted({sizes[0] for sizes in declared if sizes[0]}) or [1]
    if others:
        raise TwnccError(f"its inputs begin with axes of {batch} and {others[0]}, not one batch")
    shapes = size.fixed([sizes[1:] for sizes in declared], channels_first=True)
    values = max(map(prod, shapes))
    limits.check(values, limits.FRAME_VALUES, what="the number of values in a frame")
    fits = (whole or batch <= _LARGEST_BATCH) and batch * values <= limits.FRAME_VALUES
    kinds = (onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type) for x in inputs)
    return batch, {
        input.name: np.zeros((batch if fits else 1, *shape), kind)
        for input, shape, kind in zip(inputs, shapes, kinds, strict=True)
    }
