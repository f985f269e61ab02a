"""Fine-tuning a model until it fits a budget, by the trainer that `train` has for one."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from twncc.datasets.split import DataSplit, StoredFrames, frames_for
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.options import PrecisionOptions
from twncc.importers.tune import lesson
from twncc.ir.graph import Graph, Network
from twncc.ir.layer import Layer
from twncc.ir.ops import Pad, Pool, Relu, Weighted
from twncc.passes.draft import Draft
from twncc.passes.host import leading
from twncc.passes.real import Clip, Scale
from twncc.progress import Progress, log
from twncc.train.budget import refuse_cells
from twncc.train.channels import read_channels
from twncc.train.descent import Descent
from twncc.train.fit import fit
from twncc.train.latent import Latent
from twncc.train.prices import Quoter
from twncc.train.recipes import suited_recipe
from twncc.train.schema import Recipe
from twncc.train.start import blank_filters, column_scale, priced, suited, thinned, with_levels
from twncc.train.student import Student

_RECIPE = Recipe(batch_size=64, learning_rate=0.01, weight_decay=0.05)


def thin(
    graph: Graph,
    data: DataSplit,
    options: PrecisionOptions,
    *,
    frames: Reals,
    reverse: bool,
    floats: Collection[str],
    convert: Callable[[Graph], Network],
    progress: Progress,
) -> Graph:
    """A graph of which `convert` makes a network within the budget of `options`.

    `frames` is a sample of `data` in the model's order: with `reverse`, that of the channels is
    the other way round. The products in `floats` keep 8-bit weights.
    """
    assert options.budget
    if not any(isinstance(layer, Weighted) for layer in graph.layers):
        raise TwnccError("the model has no weights, so there is nothing to fit to a budget")
    refuse_cells(graph.layers)
    if reverse:
        read, shape = partial(frames_for, data, graph.input_shape), graph.input_shape
        data = replace(
            data, x=StoredFrames(lambda n: read(n)[..., ::-1], np.arange(len(data)), shape)
        )
    latent, quoter = latent_of(graph, frames), Quoter(options.budget, convert)
    filters = {
        name: replace(product, shifts=None) if name in floats else replace(product, nu=options.nu)
        for name, product in latent.filters.items()
    }
    _, *activations = levels = dict(latent.levels)
    levels |= {name: replace(levels[name], given_bits=options.act_bits) for name in activations}
    latent = Latent(latent.graph, filters, levels)
    like = thinned(suited(latent, quoter(thinned(latent, frames))), frames)
    start = priced(latent, like, quoter(like), quoter, frames)
    recipe = suited_recipe(_RECIPE, latent.graph, data)
    recipe = recipe.model_copy(update={"epochs": options.epochs or -(-recipe.epochs // 2)})
    data, loss, teacher = lesson(graph, data, frames, reverse=False)

    def finish(student: Student) -> Network:
        return convert(student.graph())

    train = partial(fit, seed=options.seed, loss=loss, teacher=teacher, progress=progress)
    descent = Descent(data, frames, train, convert, finish, progress)
    student, _, usage = descent.into(options.budget, start, recipe)
    log.info(f"the design takes about {usage}, with {usage.dsps:,} DSP(s)")
    return student.graph()


def latent_of(graph: Graph, frames: Reals) -> Latent:
    """`graph` with its scales taken into the weights, and with values of about unit size.

    One learning rate then suits every model. A tensor is held divided by its `units`, up to the
    next product, or to a layer that needs the real values.
    """
    draft, filters, host = Draft.after(graph), {}, leading(graph)
    values = [frames, *graph.walk([frames], lambda layer, arrays, _: layer.real(*arrays))]
    made, units = {0: 0}, {0: np.ones(frames.shape[-1])}
    if host.quantizer is None:
        own = column_scale(draft.fresh("input"), frames.reshape(-1, frames.shape[-1]))
        # Padding must stay zero, so only a table's columns could be moved, and levels do that.
        units[host.layers] = host.a / own.a
        made[host.layers] = draft.add(replace(own, b=host.b / units[host.layers]), 0)

    def real(tensor: int) -> int:
        if np.all(units[tensor] == 1):
            return made[tensor]
        unit = units[tensor] if np.ptp(units[tensor]) else units[tensor][0]
        return draft.add(Scale(draft.fresh("scale", numbered=True), unit), made[tensor])

    last = [layer for layer in graph.layers if isinstance(layer, Weighted)][-1]
    for number, (layer, (source, *others)) in enumerate(
        zip(graph.layers, graph.sources, strict=True), 1
    ):
        if number <= max(made):
            continue
        if isinstance(layer, Weighted):
            scale, end = _scales_after(graph, number)
            spread = float(np.sqrt(_columns(values[end]).var(axis=0).mean())) or 1.0
            unit = 2.0 ** round(np.log2(spread))
            weights = layer.numbers() * units[source][read_channels(layer, len(units[source]))]
            weights = weights * scale.a / unit
            norm = Scale(draft.fresh(f"{layer.name}_norm"))
            product = draft.add(replace(layer, weights=weights, weight_frac=None), made[source])
            made[end], units[end] = draft.add(norm, product), np.full(weights.shape[1], unit)
            sums = _columns(values[end]) / unit
            blank = blank_filters(weights, norm.name, graph, last=layer is last)
            filters[layer.name] = replace(blank, gain=sums.std(axis=0), bias=sums.mean(axis=0))
        elif isinstance(layer, Relu | Pool | Pad) or _is_inner_relu6(graph, layer):
            layer = Relu(layer.name) if isinstance(layer, Clip) else layer
            made[number], units[number] = draft.add(layer, made[source]), units[source]
        else:
            made[number] = draft.add(layer, *map(real, (source, *others)))
            units[number] = np.ones(graph.tensors[number].channels)
    return with_levels(draft.graph(real(len(graph.layers))), filters, {})


def _is_inner_relu6(graph: Graph, layer: Layer) -> bool:
    """Levels saturate too, so they stand for one. The output gets no levels, and keeps its clip."""
    return isinstance(layer, Clip) and layer.low == 0 and layer is not graph.layers[-1]


def _scales_after(graph: Graph, tensor: int) -> tuple[Scale, int]:
    """The product of the scales that alone read `tensor`, and the tensor that they give."""
    a = np.ones(graph.tensors[tensor].channels)
    while graph.readers[tensor] == (tensor,) and isinstance(layer := graph.layers[tensor], Scale):
        a, tensor = a * layer.a, tensor + 1
    return Scale("", a), tensor


def _columns(x: Reals) -> Reals:
    return x.reshape(-1, x.shape[-1])
