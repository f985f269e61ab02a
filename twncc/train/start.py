"""The network that a budget starts from: dense, and somewhat wider than what will fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from twncc.errors import CheckFailed, TwnccError
from twncc.fixed import Reals
from twncc.ir.graph import Graph
from twncc.ir.ops import Relu, Weighted
from twncc.passes.draft import Draft
from twncc.passes.host import leading
from twncc.passes.real import Clip, Quantizer, Scale
from twncc.progress import Progress
from twncc.train.architecture import Architecture
from twncc.train.budget import Quote
from twncc.train.latent import Filters, Latent, Levels, keeps_steps
from twncc.train.market import FOLDABLE_COUNTS, Market
from twncc.train.noise import Noise
from twncc.train.outline import outline
from twncc.train.prices import Bill, Prices, Quoter, unrolled

# A thinned copy of the first network has about this load, so that there are channels to spare.
_FIRST_LOAD, _NEAR_ENOUGH = 1.4, 1.15
_ROOM_TO_SPARE = 0.9
_TRIES, _TASK = 4, "Choosing sizes"
# Cost grows as this power of the widths.
_GROWTH = 1.4
# A filter of a trained tree keeps about this many times the root of its inputs, at so many bits.
_USUAL_WEIGHTS, _USUAL_BITS, _DENSEST = 1.5, 4, 0.6
_FIRST_BITS = 6
# The scheduler builds a narrow multiplier of LUTs. With these bits more, it always takes a DSP.
_FINER_BITS_FOR_A_DSP = 7
_FEW_FRAMES = 64
_SPREADS_A_RANGE = 8


@dataclass(frozen=True, eq=False)
class Start:
    """A network, the prices at which to thin it, and the bill for the `least` that it can become.

    `rounded` says that its weights have been trained with their rounding.
    """

    latent: Latent
    prices: Prices
    least: Bill
    rounded: bool = False

    @staticmethod
    def of(latent: Latent, bill: Bill, quoter: Quoter, frames: Reals) -> "Start":
        """`bill` is for a network like `latent`. Raises `CheckFailed` if nothing of it fits."""
        thinnest = Market(latent, frames[:_FEW_FRAMES], bill.prices, settled=False).within(0)
        if not (usage := (quote := quoter(thinnest, "default")).usage).fits:
            room = (
                "there is room for" if usage.used > usage.capacity else "that leaves no margin in"
            )
            raise CheckFailed(
                f"no network of this architecture fits {quoter.budget}: the smallest needs about "
                f"{usage.used:,} {usage.resource}, and {room} {usage.capacity:,}. "
                "Raise the budget, lower the rate, or take an architecture of fewer layers"
            )
        least = Bill.of(thinnest, quote)
        return Start(latent, bill.prices_over(least), least)


def start_of(
    architecture: Architecture, quoter: Quoter, frames: Reals, *, seed: int, progress: Progress
) -> tuple[Architecture, Start]:
    """`architecture` at the depth and widths to start from. `CheckFailed` if nothing can fit."""
    factor, sized, quote = 1.0, architecture, None
    for tries in range(1, _TRIES + 1):
        progress(_TASK, tries - 1, _TRIES)
        first = untrained(sized, frames, seed=seed)
        guessed = quote is None
        quote = quoter(like := thinned(first if quote is None else suited(first, quote), frames))
        if not 1 / _NEAR_ENOUGH < quote.load / _FIRST_LOAD < _NEAR_ENOUGH:
            factor *= (_FIRST_LOAD / quote.load) ** (1 / _GROWTH)
        wanted = _widened(architecture, factor := min(factor, architecture.top.widen))
        if tries == _TRIES or (wanted.top == sized.top and not guessed):
            break
        sized = wanted
    assert quote is not None
    if architecture.deeper and factor == architecture.top.widen and quote.load < _ROOM_TO_SPARE:
        return start_of(architecture.deeper, quoter, frames, seed=seed, progress=progress)
    start = priced(first, like, quote, quoter, frames)
    progress(_TASK, _TRIES, _TRIES)
    return sized, start


def priced(first: Latent, like: Latent, quote: Quote, quoter: Quoter, frames: Reals) -> Start:
    """`first`, given a `quote` for its thinned `like`."""
    latent = with_bits(suited(first, quote), frames, _FIRST_BITS)
    return Start.of(latent, Bill.of(like, quote), quoter, frames)


def blank_filters(weights: Reals, norm: str, graph: Graph, *, last: bool) -> Filters:
    """Ternary, until `suited` knows better."""
    zeros, ones = np.zeros_like(weights), np.ones(weights.shape[1])
    state = weights, zeros, zeros + 1, zeros, ones, 0 * ones, 0 * ones, ones
    return Filters(*state, norm, shifts=0, multiplied=len(graph.input_shape) > 1, last=last)


def with_levels(
    graph: Graph, filters: Mapping[str, Filters], bits: Mapping[str, int | None]
) -> Latent:
    """With blank levels for the input and each ReLU or quantiser. `bits` fixes some widths."""
    host, levels = leading(graph), {}
    if host.quantizer is None:
        draft, made = Draft.after(graph), [0]
        for number, (layer, sources) in enumerate(zip(graph.layers, graph.sources, strict=True)):
            if number == host.layers:
                made[-1] = draft.add(Clip(draft.fresh("rounded")), made[-1])
            made.append(draft.add(layer, *(made[n] for n in sources)))
        graph = draft.graph(made[-1])
    for layer, tensor in zip(graph.layers, graph.tensors[1:], strict=True):
        if isinstance(layer, Relu | Clip | Quantizer) and layer is not graph.layers[-1]:
            zeros, given = np.zeros(tensor.channels), bits.get(layer.name)
            levels[layer.name] = Levels(zeros + 1, zeros.astype(np.int64), zeros, given_bits=given)
    return Latent(graph, filters, levels)


def suited(latent: Latent, quote: Quote) -> Latent:
    """With shifts where weights are wiring, and multipliers where filters take turns on one."""
    design, trees, filters = quote.design, unrolled(quote), {}
    positions = {
        operation.layer.name: operation.output.positions
        for module in design.layers
        for operation in module.operations
    }
    for name, product in latent.filters.items():
        multiplied = (
            2 * positions.get(product.norm, positions.get(name, 1)) <= design.cycles_per_frame
        )
        # Shared hardware is as wide as the widest sum, so its filters get fewer shifts.
        shifts = (name in trees) * (1 if multiplied else 2) if product.traded else product.shifts
        filters[name] = replace(product, shifts=shifts, multiplied=multiplied)
    graph = latent.graph

    def readers(tensor: int) -> list[Filters | None]:
        found: list[Filters | None] = []
        for number in graph.readers[tensor]:
            layer = graph.layers[number]
            found += readers(number + 1) if keeps_steps(layer) else [filters.get(layer.name)]
        return found

    levels, finer_bits = dict(latent.levels), _FINER_BITS_FOR_A_DSP if quote.free_dsps else 0
    for number, layer in enumerate(graph.layers, 1):
        if layer.name in levels:
            wired = all(x and x.shifts and not x.multiplied for x in readers(number))
            table = layer.name == next(iter(levels)) and len(graph.input_shape) == 1
            movable = table and all(readers(number))
            levels[layer.name] = replace(
                levels[layer.name], per_channel=wired, movable=movable, finer_bits=finer_bits
            )
    return Latent(graph, filters, levels)


def thinned(latent: Latent, frames: Reals) -> Latent:
    """A copy that costs about what it will after training, if it keeps all its channels."""
    filters = {}
    for name, product in latent.filters.items():
        sizes = np.abs(product.weights)
        if product.traded:
            share = min(_USUAL_WEIGHTS / np.sqrt(len(sizes)), _DENSEST)
        elif product.keep:
            share = min(product.keep / sizes.size, 1)
        else:
            share = np.mean(sizes > (product.nu or 0) * sizes.mean())
        least = np.quantile(sizes, 1 - share, axis=0, method="lower") * (1 - 1e-9)
        filters[name] = replace(product, threshold=least + 0 * sizes)
    return with_bits(replace(latent, filters=filters), frames, _USUAL_BITS)


def with_bits(latent: Latent, frames: Reals, bits: int) -> Latent:
    """With levels of this width that suit `frames`, and with the means that those give."""
    _, values = latent.measured(frames, rounds=False)
    levels = {}
    for name, own in latent.levels.items():
        own = replace(own, signed=bool(values[name].min() < 0) and not own.movable)
        widths = 0 * own.bits + (own.given_bits or bits)
        levels[name] = Noise.of(own, values[name], values[name].var(axis=0)).at(widths)
    return replace(latent, levels=levels).measured(frames)[0]


def untrained(architecture: Architecture, frames: Reals, *, seed: int) -> Latent:
    """With random weights, none of them dropped."""
    graph, owners = outline(architecture, frames)
    if len(architecture.shape) == 1 and not architecture.clips_tails:
        graph = replace(
            graph, layers=(column_scale(graph.layers[0].name, frames), *graph.layers[1:])
        )
    random, top, filters = np.random.default_rng(seed), architecture.top, {}
    for block in architecture.blocks:
        if isinstance(block.layer, Weighted):
            assert block.affine_name
            shape = block.layer.weights.shape
            weights = random.normal(0, shape[0] ** -0.5, shape)
            nu = architecture.given_nu(block)
            shifts = None if block.nu is None and block.keep is None else 0
            blank = blank_filters(
                weights, block.affine_name, graph, last=block is architecture.blocks[-1]
            )
            filters[block.name] = replace(blank, nu=nu, keep=block.keep, shifts=shifts)
    given = {
        layer.name: owners[layer.name].act_bits if layer.name in owners else top.input_bits
        for layer in graph.layers
        if isinstance(layer, Quantizer)
    }
    layers = (
        replace(x, weights=filters[x.name].weights) if isinstance(x, Weighted) else x
        for x in graph.layers
    )
    return with_levels(replace(graph, layers=tuple(layers)), filters, given)


def column_scale(name: str, frames: Reals) -> Scale:
    """Standardises columns. Whole numbers get a power of two, so that no step blurs them."""
    # A flag that is seldom set would else become a vast number.
    spread = np.maximum(frames.std(axis=0), np.ptp(frames, axis=0) / _SPREADS_A_RANGE)
    spread, whole = np.where(spread > 0, spread, 1.0), ~(frames % 1).any(axis=0)
    a = 1 / np.where(whole, np.exp2(np.rint(np.log2(spread))), spread)
    centre = frames.mean(axis=0)
    return Scale(name, a, -a * np.where(whole, np.rint(centre), centre))


def _widened(architecture: Architecture, factor: float) -> Architecture:
    changes, widen = {}, architecture.top.widen
    for number, table in enumerate(architecture.top.layer[:-1]):
        for key in table.keys() & {"filters", "units"}:
            # Behind convolutions a dense layer has many clocks, and is cheap to start wide.
            own = factor * (2 if key == "units" and len(architecture.shape) > 1 else 1)
            given = architecture.blocks[number].layer.numbers().shape[1]
            nearest = FOLDABLE_COUNTS[np.abs(np.log(FOLDABLE_COUNTS / given / own)).argmin()]
            most = round(given * widen)
            changes[number] = {key: most if own >= widen else min(int(nearest), most)}
    try:
        return architecture.changed(changes)
    except TwnccError:
        # Some width is tied to the input's, or to a count of groups.
        return architecture
