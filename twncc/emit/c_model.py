"""A bit-exact C99 model of a network or a matrix."""

import re
from collections.abc import Iterable, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from twncc.datasets.bundle import slices
from twncc.emit.c_stream import History, LayerCall, StreamPlan, plan_stream
from twncc.emit.manifest import Port
from twncc.emit.names import identifier
from twncc.emit.templates import render
from twncc.fixed import Interval, Ints
from twncc.ir.answers import threshold
from twncc.ir.c_code import c_bounds
from twncc.ir.frame_layout import Transpose
from twncc.ir.graph import Input, Network
from twncc.ir.layer import Layer
from twncc.ir.model import value_ranges
from twncc.ir.ops import Dense
from twncc.ir.streaming import StreamingNetwork
from twncc.ir.tensor import Tensor

_INT64 = Interval(-(1 << 63), (1 << 63) - 1)


def write_c_model(
    folder: Path, model: Network | Ints, *, name: str, word: Port | None = None
) -> list[str]:
    """Write a header, the model and a program that runs it on text. Returns the files' names.

    A matrix's results wrap to the lanes of `word`, as its core's do.
    """
    name = identifier(name)
    values = _network_values(model) if isinstance(model, Network) else _matrix_values(model)
    values["word"] = word if word and word.lane_bits < 64 else None
    folder.mkdir(parents=True, exist_ok=True)
    files = {f"{name}_{part}": part for part in ("model.h", "model.c", "main.c")}
    for file, part in files.items():
        text = render(f"c_{part}", name=name, prefix=f"{name}_model", **values)
        (folder / file).write_text(text, encoding="ascii", newline="\n")
    return list(files)


def assign_buffers(network: Network) -> tuple[list[int], list[int]]:
    """The buffer that holds each of `network.tensors`, and the size of each buffer.

    A buffer is used again once the last reader of its tensor has run, unless that is an output.
    """
    sizes = [tensor.size for tensor in network.input_tensors]
    homes = list(range(len(sizes)))
    free: set[int] = set()
    for number, (sources, output) in enumerate(
        zip(network.sources, network.layer_tensors, strict=True)
    ):
        # The one that must grow least, and of those the smallest.
        choices = [(max(output.size - sizes[n], 0), sizes[n], n) for n in free]
        home = min(choices)[-1] if free else len(sizes)
        if not free:
            sizes.append(0)
        sizes[home] = max(sizes[home], output.size)
        homes.append(home)
        free.discard(home)
        done = set(sources) - set(network.output_sources)
        free |= {homes[source] for source in done if network.readers[source][-1] == number}
    return homes, sizes


def _network_values(network: Network) -> dict[str, Any]:
    ranges = [Interval.hull(channels) for channels in value_ranges(network)]
    homes, buffers = assign_buffers(network)
    stream = plan_stream(network) if isinstance(network, StreamingNetwork) else None
    taken = Interval.hull(ranges[: len(network.inputs)])
    given = Interval.hull([ranges[source] for source in network.output_sources])
    inputs = _ports("INPUT", [input.name for input in network.inputs], network.input_tensors)
    for port, input in zip(inputs, network.inputs, strict=True):
        port |= _host_step(input, prefix=f"input{port['number']}_", endless=bool(stream))
    titles = [output.title for output in network.outputs]
    return {
        "network": network,
        "class_names": [c_string(name) for name in network.data.classes],
        "threshold": threshold(network) if network.labelled_tensor.size == 1 else None,
        "inputs": prod(network.input_shape),
        "outputs": prod(network.output_shape),
        "input_ports": inputs,
        "output_ports": _ports("OUTPUT", titles, network.output_tensors),
        "input_range": taken,
        "input_type": _integer_type(taken),
        "output_type": _integer_type(given),
        "value_bits": 32 if Interval.hull(ranges).signed_bits <= 32 else 64,
        "buffers": buffers,
        **_calls(network, stream, homes),
    }


def _ports(side: str, names: Sequence[str], tensors: Sequence[Tensor]) -> list[dict[str, Any]]:
    """Where each lies in the array of its side. Several have numbers, and macros of their own."""
    ports, several = [], len(names) > 1
    places = slices([tensor.size for tensor in tensors])
    for number, (name, tensor, place) in enumerate(zip(names, tensors, places, strict=True)):
        label = f"{side}{number}" if several else side
        ports.append(
            {
                "name": identifier(name),
                "number": number if several else "",
                "label": label,
                "size": f"{label}_SIZE" if several else f"{side}S",
                "start": place.start,
                "at": f"{place.start} + " if place.start else "",
                "tensor": tensor,
            }
        )
    return ports


def _host_step(input: Input, *, prefix: str, endless: bool) -> dict[str, Any]:
    layout = None if endless or (input.layout and input.layout.optional) else input.layout
    bounds, tables = c_bounds(input.format, f"k % {input.shape[-1]}", prefix=prefix)
    return {
        "input": input,
        "bounds": bounds,
        "tables": {name: _constants(row) for name, row in tables.items()},
        "layout": layout,
        "places": [_place(step) for step in reversed(layout.transposes)] if layout else [],
        "mean": _reals(input.mean),
        "scale": _reals(input.scale),
        "unit": (2.0**input.format.frac).hex(),
    }


def _calls(network: Network, stream: StreamPlan | None, homes: Sequence[int]) -> dict[str, Any]:
    """The layers' functions, what each is called with, and the histories that a stream keeps."""
    histories: list[dict[str, Any]] = []

    def operand(tensor: int, history: History | None = None, skipped: int = 0) -> str:
        channels, text = network.tensors[tensor].channels, f"memory->buffer{homes[tensor]}"
        if history:
            histories.append(_history(history, channels))
            text = f"remember{len(histories) - 1}(memory, {text})"
        return f"{text} + {skipped * channels}" if skipped else text

    functions, arguments, starts = [], [], []
    for n, (layer, sources) in enumerate(zip(network.layers, network.sources, strict=True)):
        call = (
            stream.calls[n]
            if stream
            else LayerCall(layer, network.inputs_of(n), [None] * len(sources))
        )
        functions.append(_function(call.layer, call.tensors, n + 1))
        reads = zip(sources, call.histories, strict=True)
        arguments.append(
            [*(operand(*read, call.skipped) for read in reads), operand(network.result_of(n))]
        )
        if functions[-1]["state"]:
            steps = call.tensors[0].positions
            arguments[-1] += [f"memory->state{n + 1}", f"{call.delay} - memory->hops * {steps}"]
            starts.append(call.delay // steps + 1)
    filling = [-(-history["early"] // history["new"]) for history in histories]
    return {
        "stream": stream,
        "functions": functions,
        "arguments": arguments,
        "results": [operand(source) for source in network.output_sources],
        "histories": histories,
        # After so many calls, every history and state lies within the signal.
        "start_up": max([stream.silent_calls, *filling, *starts]) if stream else 0,
    }


def _history(history: History, channels: int) -> dict[str, Any]:
    """In values. `early` of them lie before the signal at the first call."""
    kept, new, delay = (channels * n for n in (history.kept, history.new, history.delay))
    fill = _constants(history.fill) if any(history.fill) else None
    return {"kept": kept, "new": new, "early": kept + delay, "fill": fill}


def _place(step: Transpose) -> str:
    """Where the value at `place` lay before `step`."""
    sizes = step.result
    return " + ".join(
        f"place / {prod(sizes[n + 1 :])} % {sizes[n]} * {prod(step.shape[axis + 1 :])}"
        for n, axis in enumerate(step.axes)
    )


def _matrix_values(matrix: Ints) -> dict[str, Any]:
    rows, columns = matrix.shape
    return {
        "network": None,
        "stream": None,
        "inputs": rows,
        "outputs": columns,
        "input_range": _INT64,
        "input_type": "int64_t",
        "output_type": "int64_t",
        "value_bits": 64,
        "functions": [_function(Dense("matrix", matrix), [Tensor((rows,))], 1)],
    }


def _function(layer: Layer, tensors: Sequence[Tensor], number: int) -> dict[str, Any]:
    code = layer.lower(*tensors).c_code(*tensors)
    shapes = " and ".join(str(list(tensor.shape)) for tensor in tensors)
    return {
        "name": f"{identifier(layer.kind)}_{number}",
        "layer": identifier(layer.name),
        "summary": f"{layer.kind}, {shapes} to {list(layer.output(*tensors).shape)}",
        "operands": [f"x{n}" for n in range(len(tensors))] if layer.joins else ["x"],
        "constants": {name: _constants(rows) for name, rows in code.constants.items()},
        "body": code.body,
        "state": code.state,
    }


def _constants(rows: Any) -> dict[str, Any]:
    """An array's narrowest type and its initialiser, in which each row starts a line."""
    array = np.atleast_2d(np.asarray(rows, np.int64))
    span = Interval(int(array.min()), int(array.max()))
    width = max(len(str(span.low)), len(str(span.high)))
    step = 1 << ((96 // (width + 2)).bit_length() - 1)
    lines = (
        _line(row[start : start + step], width)
        for row in array.tolist()
        for start in range(0, len(row), step)
    )
    return {"type": _integer_type(span), "size": array.size, "lines": lines}


def _line(numbers: Iterable[int], width: int) -> str:
    # The most negative value has no literal, since its magnitude does not fit.
    text = ", ".join(str(number).rjust(width) for number in numbers)
    return text.replace(str(_INT64.low), "INT64_MIN")


def c_string(text: str) -> str:
    """A literal of UTF-8 bytes, in which all that C might act on is escaped."""
    return (
        '"'
        + re.sub(rb"[^\w .,+-]", lambda byte: b"\\%03o" % byte[0][0], text.encode()).decode()
        + '"'
    )


def _reals(value: float | tuple[float, ...]) -> list[str]:
    """Hexadecimal literals, the only ones that C must convert exactly."""
    return [float(number).hex() for number in np.atleast_1d(value)]


def _integer_type(interval: Interval) -> str:
    bits = next(bits for bits in (8, 16, 32, 64) if bits >= interval.bits)
    return f"{'' if interval.signed or bits == 64 else 'u'}int{bits}_t"
