"""Small networks for the hardware tests: built by hand, or drawn from a seed."""

import numpy as np

import twncc
from tests import reference
from tests.quick_tier import will_start_a_program
from twncc.api import planning
from twncc.api.goal import Goal
from twncc.emit.vectors import network_frames
from twncc.fixed import Format, Interval
from twncc.ir.graph import Input, Network
from twncc.ir.model import value_ranges
from twncc.ir.ops import Affine, Conv, Dense, MaxPool, Relu, Table
from twncc.targets.devices import load_device


def ternary(rows, columns, seed=0):
    return np.random.default_rng(seed).integers(-1, 2, (rows, columns))


def network(shape, *layers, bits=5, signed=True, name="net"):
    return Network(name, (Input(tuple(shape), Format(bits, 0, signed)),), layers)


def conv(channels, filters, kernel, stride=None, padding="valid", name="conv", **options):
    weights = ternary(int(np.prod(kernel)) * channels, filters)
    return Conv(name, weights, kernel, stride or (1,) * len(kernel), padding, **options)


def affine(a, b, *, bits=6, signed=True, frac=0, rounding="floor", name="bn", coefficient_frac=4):
    a, b = np.array(a, float), np.array(b, float)
    return Affine(name, a, b, coefficient_frac, Format(bits, frac, signed), rounding)


def plan_design(net, *, effort="fast", device=None, **options):
    """The schedule for these options of `gen`."""
    goal = Goal(device=device and load_device(device), **options)
    return planning.plan_design(net, goal, planning.SearchOptions(effort))


def check_in_verilog(
    net, folder, *, x=None, pauses="all", simulator="icarus", effort="fast", **options
):
    """Generate and simulate `net`, and compare the Verilog's outputs with the naive model's."""
    will_start_a_program()
    design = twncc.generate(net, folder / "rtl", effort=effort, **options)
    x = network_frames(net, count=4, seed=1) if x is None else np.array(x)
    np.savez(folder / "x.npz", x=x.reshape(-1, *net.input.shape) / 2.0**net.input.format.frac)
    result = twncc.simulate(
        design.folder,
        data=folder / "x.npz",
        simulator=simulator,
        pauses=pauses,
        allow_constant=True,
    )
    expected = [np.ravel(reference.evaluate(net, frame)).tolist() for frame in x]
    assert result.outputs.tolist() == expected
    manifest = design.manifest
    assert result.cycles_per_frame == manifest.input.beats * options.get("input_interval", 1)
    assert (result.cycles_per_frame, result.latency) == (
        manifest.cycles_per_frame,
        manifest.latency,
    )
    return manifest, result.outputs


def random_network(seed):
    """Any kinds of layer in any order, with odd shapes, strides and formats."""
    rng = np.random.default_rng(seed)
    axes = rng.choice(3, p=[0.1, 0.35, 0.55])
    sizes = rng.integers(1, 17 if axes == 1 else 9, axes).tolist()
    shape = (*sizes, int(rng.integers(1, 5)))
    net = Network("random", (Input(shape, random_format(rng, most=9, channels=shape[-1])),), ())
    for number in range(rng.integers(1, 7)):
        kinds = [_conv] * 5 + [_pool] * 3 if len(net.tensors[-1].shape) > 1 else [_dense]
        kinds += [random_affine] * 3 + [_dense, _relu, random_table]
        ranges = Interval.hull(value_ranges(net)[-1])
        draw = random_affine if ranges.bits > 24 else kinds[rng.integers(len(kinds))]
        layer = draw(rng, f"{draw.__name__.split('_')[1]}{number}", net.tensors[-1], ranges)
        net = Network(net.name, net.inputs, (*net.layers, layer))
    return net


def random_options(seed, net):
    rng = np.random.default_rng([seed, 1])
    serial, interval = bool(seed % 2), int(rng.choice([1, 1, 1, 2, 3, 7]))
    options = {"serial": serial, "input_interval": interval if serial else 1}
    if options["serial"] and rng.random() < 0.4:
        options["bw"] = int(rng.integers(1, 6))
    shape = max(net.input_tensors, key=lambda tensor: tensor.positions).shape
    if len(shape) > 1 and rng.random() < 0.35:
        width = shape[-2]
        options["parallel_inputs"] = int(rng.choice([n for n in range(1, 17) if width % n == 0]))
    return options


def random_format(rng, *, most, channels=1):
    """A third of those for several channels give each a width of its own."""
    signed = bool(rng.random() < 0.6)
    bits = int(rng.integers(1 + signed, most + 1))
    (own,) = rng.spawn(1)
    if channels > 1 and own.random() < 1 / 3:
        bits = own.permutation([bits, *own.integers(1 + signed, bits + 1, channels - 1)]).tolist()
    return Format.of(bits, int(rng.integers(-1, 4)), signed, signed and bool(rng.random() < 0.2))


def _weights(rng, rows):
    shape = (rows, rng.integers(1, 7))
    if rng.random() < 0.2:
        return rng.integers(-20, 21, shape), {"weight_frac": 3}
    return rng.integers(-1, 2, shape) * (rng.random(shape) < rng.choice([0.5, 1])), {}


def _window(rng, tensor):
    padding = str(rng.choice(["valid", "same"]))
    limits = [min(size, 4) if padding == "valid" else 5 for size in tensor.shape[:-1]]
    kernel = tuple(int(rng.integers(1, limit + 1)) for limit in limits)
    return kernel, tuple(int(rng.choice([1, 1, 1, 2, 2, 3])) for _ in limits), padding


def _conv(rng, name, tensor, ranges):
    kernel, stride, padding = _window(rng, tensor)
    weights, options = _weights(rng, int(np.prod(kernel)) * tensor.channels)
    return Conv(name, weights, kernel, stride, padding, **options)


def _pool(rng, name, tensor, ranges):
    return MaxPool(name, *_window(rng, tensor))


def _dense(rng, name, tensor, ranges):
    weights, options = _weights(rng, tensor.size)
    return Dense(name, weights, **options)


def random_affine(rng, name, tensor, ranges):
    # Scales that spread the likely inputs over the format, so that saturation hides little.
    form = random_format(rng, most=int(rng.choice([2, 8, 8])), channels=tensor.channels)
    gain = 2.0 ** (form.bits - form.frac - ranges.bits + tensor.frac + 1)
    a = rng.normal(0, gain, tensor.channels) * (rng.random(tensor.channels) < 0.9)
    b = rng.normal(0, 2.0 ** (form.bits - form.frac - 3), tensor.channels)
    precision = max(int(-np.log2(gain) + rng.integers(1, 6)), 0)
    return Affine(name, a, b, precision, form, str(rng.choice(["floor", "nearest"])))


def _relu(rng, name, tensor, ranges):
    return Relu(name)


def random_table(rng, name, tensor, ranges):
    form = random_format(rng, most=7)
    values = rng.integers(form.interval.low, form.interval.high + 1, rng.integers(1, 40))
    return Table(name, values, int(rng.integers(-24, 6)), form)
