"""The calls that a live Keras model makes, with those of inner models in their place.

Keras has no public view of a model's graph, so this module alone uses its private names.
"""

from dataclasses import dataclass
from typing import Any

import keras
from keras.src.models.functional import Functional as Functional
from keras.src.ops import nn, numpy

from twncc import limits
from twncc.errors import TwnccError

# What arithmetic on tensors, such as `x + y`, puts into a functional model.
SUM, DIFFERENCE, PRODUCT, NEGATION = numpy.Add, numpy.Subtract, numpy.Multiply, numpy.Negative
QUOTIENTS = (numpy.Divide, numpy.TrueDivide)
POWERS = (numpy.Power, numpy.Square)
CONCATENATION, INDEXING = numpy.Concatenate, numpy.GetItem
MEAN, TOTAL = numpy.Mean, numpy.Sum
ACTIVATIONS = {
    nn.HardSigmoid: "hard_sigmoid", nn.HardSilu: "hard_silu", nn.Relu: "relu", nn.Relu6: "relu6",
    nn.Sigmoid: "sigmoid", nn.Silu: "silu", numpy.Tanh: "tanh",
}  # fmt: skip
ARGMAX, SPLIT = numpy.Argmax, numpy.Split
RESHAPE, TRANSPOSE = numpy.Reshape, numpy.Transpose
EXPAND_DIMS, SQUEEZE = numpy.ExpandDims, numpy.Squeeze
# Empty in the older versions of Keras 3.
DEPTH_TO_SPACE = tuple(kind for name, kind in vars(nn).items() if name == "DepthToSpace")
OPERATIONS = (
    SUM, DIFFERENCE, PRODUCT, NEGATION, *QUOTIENTS, CONCATENATION, INDEXING, MEAN, TOTAL, ARGMAX,
    SPLIT, RESHAPE, TRANSPOSE, EXPAND_DIMS, SQUEEZE, *POWERS, *DEPTH_TO_SPACE, *ACTIVATIONS,
)  # fmt: skip


@dataclass(frozen=True)
class CallResult:
    """The result of the call with that `number`."""

    number: int


@dataclass(frozen=True, eq=False)
class Call:
    """A layer or an operation. Its `arguments` and `options` hold tensors as `CallResult`s."""

    operation: Any
    arguments: Any
    options: dict[str, Any]
    shape: tuple[int | None, ...]

    def __str__(self) -> str:
        return f"layer {self.operation.name!r} ({type(self.operation).__name__})"

    def given(self, results: list[Any]) -> tuple[Any, dict[str, Any]]:
        """The arguments and options, with `results` in them."""
        arguments, options = keras.tree.map_structure(
            lambda argument: (
                results[argument.number] if isinstance(argument, CallResult) else argument
            ),
            (self.arguments, self.options),
        )
        return arguments, options


@dataclass(frozen=True)
class Ending:
    """An output of the model or, if that is an argmax along the axis `argmax`, its scores."""

    name: str
    result: CallResult
    argmax: int | None = None


def model_calls(model: Any) -> tuple[list[Call], list[Ending]]:
    """The calls in an order in which they can be made, and the model's outputs.

    The first calls are those of each input's `InputLayer`.
    """
    graph = _graph(model)
    calls = [Call(x._keras_history.operation, (), {}, x.shape[1:]) for x in graph.inputs]
    results, endings = _append(graph, list(map(CallResult, range(len(calls)))), calls), []
    for name, result in zip(_port_names(graph.output), results, strict=True):
        last = calls[result.number]
        if type(last.operation) is ARGMAX:
            (scores,) = keras.tree.flatten((last.arguments, last.options))
            endings.append(Ending(name, scores, last.operation.axis or 0))
        else:
            endings.append(Ending(name, result))
    return calls, endings


def final_argmaxes(calls: list[Call]) -> set[int]:
    """The numbers of the argmaxes that no call reads."""
    taken = keras.tree.flatten([(call.arguments, call.options) for call in calls])
    read = {x.number for x in taken if isinstance(x, CallResult)}
    return {n for n, call in enumerate(calls) if type(call.operation) is ARGMAX} - read


def model_inputs(model: Any) -> list[Any]:
    return list(_graph(model).inputs)


def input_names(model: Any) -> list[str]:
    return _port_names(_graph(model).input)


def _port_names(tensors: Any) -> list[str]:
    """Each one's key in a dictionary, or else the name of the layer that gives it."""
    return [
        "_".join(key for key in path if isinstance(key, str)) or x._keras_history.operation.name
        for path, x in keras.tree.flatten_with_path(tensors)
    ]


def is_operation(class_name: str) -> bool:
    return hasattr(numpy, class_name) or hasattr(nn, class_name)


def operation_error() -> TwnccError:
    return TwnccError(
        "this function of keras.ops is not supported; use a layer in its place, "
        "such as Activation, Rescaling or Flatten"
    )


def subclass_error(name: str) -> TwnccError:
    return TwnccError(
        f"{name!r} is a subclass of Model, whose layers are joined by code; "
        "only Sequential and functional models are supported"
    )


def _is_plain(model: Any) -> bool:
    plain = keras.Sequential if isinstance(model, keras.Sequential) else Functional
    return isinstance(model, plain) and type(model).call is plain.call


def _graph(model: Any) -> Any:
    if not _is_plain(model):
        raise subclass_error(type(model).__name__)
    graph = model._functional if isinstance(model, keras.Sequential) else model
    if graph is None:
        raise TwnccError("the model has no input shape; begin it with keras.Input")
    return graph


def _append(graph: Any, inputs: list[CallResult], calls: list[Call]) -> list[CallResult]:
    known = dict(zip(map(id, graph.inputs), inputs, strict=True))
    nodes = (node for level in graph._nodes_by_depth.values() for node in level)
    read = {*map(id, graph.outputs), *(id(x) for node in nodes for x in node.input_tensors)}
    for depth in sorted(graph._nodes_by_depth, reverse=True):
        for node in graph._nodes_by_depth[depth]:
            if node.is_input or all(id(output) in known for output in node.outputs):
                continue
            arguments, options = keras.tree.map_structure(
                lambda argument: (
                    known[id(argument)] if isinstance(argument, keras.KerasTensor) else argument
                ),
                (node.arguments.args, node.arguments.kwargs),
            )
            if _is_plain(node.operation) and not options.get("training"):
                taken = keras.tree.flatten(arguments or options["inputs"])
                results = _append(_graph(node.operation), taken, calls)
            elif type(node.operation) is SPLIT:
                (x,) = keras.tree.flatten((arguments, options))
                results = _split(node, x, calls, read)
            else:
                calls.append(Call(node.operation, arguments, options, node.outputs[0].shape[1:]))
                limits.check(len(calls), limits.LAYERS, what="the number of layers")
                results = [CallResult(len(calls) - 1)] * len(node.outputs)
            known.update(zip(map(id, node.outputs), results, strict=True))
    return [known[id(output)] for output in graph.outputs]


def _split(node: Any, x: CallResult, calls: list[Call], read: set[int]) -> list[CallResult]:
    """Append an indexing for each part that is `read`. The other results mean nothing."""
    split, results, start = node.operation, [], 0
    axis = split.axis % len(node.outputs[0].shape)
    for number, part in enumerate(node.outputs):
        if part.shape[axis] is None:
            raise TwnccError(f"{split.name!r} splits an axis whose size the model leaves open")
        key = (*[slice(None)] * axis, slice(start, start := start + part.shape[axis]))
        if id(part) in read:
            indexing = INDEXING(name=f"{split.name}_{number}")
            calls.append(Call(indexing, (x, key), {}, part.shape[1:]))
        results.append(CallResult(len(calls) - 1))
    return results
