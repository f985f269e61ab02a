"""Loading an ONNX file: its graph, its one input and its constants."""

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


@dataclass(frozen=True, eq=False)
class OnnxFile:
    """`model` has only the nodes that lead to an output. `example` is a batch of zeros.

    `nodes` are the model's, with recurrent layers in one form. They take the batch first, even if
    the model's input is `time_major`: steps, batch and features.

    A file that will be refused may have `other_inputs`, and its example may be empty.

    `shortened` says that the output is a softmax, which the file went on to quantise. If the file
    ends in an ArgMax, `argmax` is its axis, and the output is the scores that it reads.
    """

    model: onnx.ModelProto
    nodes: tuple[onnx.NodeProto, ...]
    time_major: bool
    opset: int
    constants: dict[str, Array]
    input: str
    other_inputs: tuple[str, ...]
    output: str
    example: Array
    exported_batch: int
    shortened: bool
    argmax: int | None


def load_onnx(path: Path, size: FrameSize, refusals: Refusals) -> OnnxFile:
    model = onnx.load_model_from_string(path.read_bytes())
    graph = model.graph
    versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    if not (versions and graph.node):
        raise TwnccError("it holds no ONNX graph")
    limits.check(len(graph.node), 16 * limits.LAYERS, what="the number of nodes")
    inline = [each.t for node in graph.node for each in node.attribute if each.HasField("t")]
    tensors = [*graph.initializer, *inline]
    values = sum(abs(prod(tensor.dims)) for tensor in tensors)
    limits.check(values, 2 * limits.NETWORK_WEIGHTS, what="the number of values in its constants")
    for tensor in filter(external_data_helper.uses_external_data, tensors):
        _load_external(tensor, path)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    names, outputs = ([end.name for end in ends] for ends in (inputs, graph.output))
    refusals.note_ends(names, outputs, join="Concat")
    if not (names and outputs):
        refusals.check()
    argmax = _end_before_argmax(graph)
    shortened = _end_at_softmax(graph)
    _name_and_prune(graph)
    nodes = plain_cells(graph.node, constants, {end.name for end in graph.output}, refusals)
    if time_major := is_time_major(nodes, names[0]):
        nodes = _from_batch_first(nodes, names[0])
    recurrent = any(node.op_type in CELL_KINDS for node in nodes)
    batch, example = _example(inputs[0], size, refusals, time_major=time_major, whole=recurrent)
    opset = min(versions[0], _NEWEST_OPSET)
    ends = names[0], tuple(names[1:]), graph.output[0].name
    read = model, tuple(nodes), time_major, opset, constants
    return OnnxFile(*read, *ends, example, batch, shortened, argmax)


def _from_batch_first(nodes: list[onnx.NodeProto], input: str) -> list[onnx.NodeProto]:
    turned, nodes = f"{input}\0time_major", deepcopy(nodes)
    for node in nodes:
        node.input[:] = [turned if name == input else name for name in node.input]
    return [onnx.helper.make_node("Transpose", [input], [turned], input, perm=[1, 0, 2]), *nodes]


def _end_before_argmax(graph: onnx.GraphProto) -> int | None:
    """The axis of a final ArgMax. Networks are fitted to the scores, and get their argmax last."""
    name = graph.output[0].name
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
            graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info(name))
            return int(settings.get("axis", 0))
        if node.op_type not in ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"):
            break
    return None


def _end_at_softmax(graph: onnx.GraphProto) -> bool:
    """ONNX Runtime quantises even a final softmax. That is left out, so its rounding is too."""
    name = graph.output[0].name
    for node in reversed(graph.node):
        if name not in node.output or not node.input:
            continue
        if node.op_type in SOFTMAXES and name != graph.output[0].name:
            graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info(name))
            return True
        if node.op_type not in ("DequantizeLinear", "QuantizeLinear"):
            break
        name = node.input[0]
    return False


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


def _example(
    input: onnx.ValueInfoProto,
    size: FrameSize,
    refusals: Refusals,
    *,
    time_major: bool,
    whole: bool,
) -> tuple[int, Array]:
    """The batch that the model was exported for, and zeros for the one that it is run on.

    A recurrent model needs the `whole` batch, whose size is written into its initial states.
    """
    kind = input.type.tensor_type
    declared = [n if (n := each.dim_value) > 0 else None for each in kind.shape.dim] or [None]
    batch, *sizes = [*declared[1::-1], *declared[2:]] if time_major else declared
    shape = [batch := batch or 1]
    with refusals.noting():
        if not sizes:
            raise TwnccError("the model's input needs a batch axis, and then those of a frame")
        shape += size.fixed(sizes, channels_first=True)
    if len(shape) == 1:
        return 1, np.zeros(0)
    limits.check(prod(shape[1:]), limits.FRAME_VALUES, what="the number of values in a frame")
    shape[0] = (
        batch if (whole or batch <= _LARGEST_BATCH) and prod(shape) <= limits.FRAME_VALUES else 1
    )
    return batch, np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
