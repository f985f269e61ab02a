"""The rules that a network keeps, whether it was read from a file or built in Python."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from twncc import limits
from twncc.errors import TwnccError
from twncc.ir.data_table import check_data
from twncc.ir.formats import check_format
from twncc.ir.graph import Input, Network, Output
from twncc.ir.layer import Layer
from twncc.ir.ops import Weighted
from twncc.ir.tensor import Tensor
from twncc.ir.wiring import INPUT, check_all_read


@contextmanager
def within(place: object) -> Iterator[None]:
    """Open the message of any error in the block with `place`."""
    try:
        yield
    except TwnccError as error:
        raise TwnccError(f"{place}: {error}") from None


def check_network(network: Network) -> None:
    """Refuse a network whose layers do not fit together, or that passes a limit on size."""
    names = [layer.name for layer in network.layers]
    check_names(network.name, names)
    check_ports(network.inputs, network.named_outputs, names)
    for number, input in enumerate(network.inputs):
        with within(port_table("input", number, len(network.inputs))):
            check_input(input)
    check_all_read(names, network.sources, list(network.named_inputs), network.output_layers)
    tensors = list(network.input_tensors)
    for layer, sources in zip(network.layers, network.sources, strict=True):
        with within(f"layer {layer.name!r}"):
            tensors.append(check_layer(layer, [tensors[source] for source in sources]))
    check_weight_count(network.layers)
    with within("[data]"):
        check_data(network.data, outputs=network.scores.size)


def check_names(network: str, layers: Sequence[str]) -> None:
    if not layers:
        raise TwnccError("a network needs at least one [[layer]]")
    limits.check(len(layers), limits.LAYERS, what="the number of layers")
    for name in (network, *layers):
        limits.check(len(name), limits.NAME_LENGTH, what=f"the length of name {name[:20]!r}...")
        if not name.strip():
            raise TwnccError("the name of the network or of a layer is empty")
    name, count = Counter(layers).most_common(1)[0]
    if count > 1:
        raise TwnccError(f"{count} layers are named {name!r}; each needs a name of its own")


def port_table(key: str, number: int, count: int) -> str:
    """How a message names that table of network.toml."""
    return f"[[{key}]] {number + 1}" if count > 1 else f"[{key}]"


def check_ports(inputs: Sequence[Input], outputs: Sequence[Output], layers: Sequence[str]) -> None:
    if not inputs:
        raise TwnccError("a network needs an [input]")
    limits.check(max(len(inputs), len(outputs)), limits.PORTS, what="the number of ports on a side")
    names = [input.name for input in inputs]
    for name in (*names, *(output.title for output in outputs)):
        limits.check(len(name), limits.NAME_LENGTH, what=f"the length of name {name[:20]!r}...")
        if not name.strip():
            raise TwnccError("the name of an input or an output is empty")
    # A layer may take the name that a single input has by default.
    for name in () if names == [INPUT] else names:
        if [*names, *layers].count(name) > 1:
            raise TwnccError(f"an input is named {name!r}, and so is another input or a layer")


def check_weight_count(layers: Sequence[Layer]) -> None:
    count = sum(layer.weights.size for layer in layers if isinstance(layer, Weighted))
    limits.check(count, limits.NETWORK_WEIGHTS, what="the number of weights in the network")


def check_input(input: Input) -> None:
    if not 1 <= len(input.shape) <= 3 or min(input.shape) < 1:
        raise TwnccError(
            f"shape is {list(input.shape)}; it must be [height, width, channels], "
            "[length, channels] or [channels], each at least 1"
        )
    Tensor(input.shape).check_size(what="the frame")
    if input.layout:
        input.layout.check(input.shape)
    channels = input.shape[-1]
    check_format(input.format, channels=channels)
    for key, value in (("mean", input.mean), ("scale", input.scale)):
        if np.shape(value) not in ((), (channels,)):
            raise TwnccError(
                f"{key} has {np.size(value)} entries; "
                f"give one number, or a list of {channels} with one per channel"
            )
        if not np.isfinite(value).all():
            raise TwnccError(f"{key} must be finite")
    if input.channel_order == "bgr" and channels != 3:
        raise TwnccError(f'channel_order = "bgr" needs 3 channels, and the shape has {channels}')


def check_layer(layer: Layer, tensors: Sequence[Tensor]) -> Tensor:
    """Check `layer` against its input `tensors`, and return its output."""
    if layer.joins and len(tensors) < 2:
        raise TwnccError(f"{layer.kind} needs inputs: a list of two or more layers")
    if not layer.joins and len(tensors) > 1:
        raise TwnccError(
            f"inputs names {len(tensors)} layers, and {layer.kind} reads one; "
            "join them with add or concat first"
        )
    limits.check(len(tensors), limits.LAYERS, what="the number of its inputs")
    layer.check(*tensors)
    output = layer.output(*tensors)
    output.check_size(what="its output")
    return output
