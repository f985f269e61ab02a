"""The frames that an import works with, each part for one job."""

from dataclasses import dataclass
from math import prod

import numpy as np

from twncc.datasets.bundle import bundled
from twncc.datasets.split import Dataset, DataSplit
from twncc.fixed import Reals
from twncc.importers.host import RawModel
from twncc.importers.input_range import noise, own_range, ranges
from twncc.ir.graph import Graph
from twncc.ir.ops import Weighted
from twncc.progress import log
from twncc.train.batches import sample

_ROUNDING_FRAMES = 500
_VALIDATION_FRAMES = (300, 4000)
_VALIDATION_WORK = 2e10
_OUTPUT_VALUES = 1 << 24
_NOISE_VALUES, _NOISE_FRAMES = 1 << 19, (2, 500)
# Handling a value takes about as long as this many multiplications in a matrix product.
_WORK_A_VALUE = 50


@dataclass(frozen=True, eq=False)
class Samples:
    """Raw frames. The held-out `test` frames only judge the result.

    Formats are chosen on `calibration`, and widths on `validation`. Rounding fits weights to
    frames, so the search does that on others, `rounding`. All three are from `train`. Without data
    there is no `train` or `rounding`, the rest is noise, and formats hold the range `span`.
    """

    calibration: Reals
    validation: DataSplit
    test: DataSplit
    train: DataSplit | None = None
    rounding: Reals | None = None
    span: Reals | None = None

    @property
    def random(self) -> bool:
        return self.train is None

    @staticmethod
    def of(dataset: Dataset, graph: Graph) -> "Samples":
        train, test, shape = dataset.train, dataset.test, graph.input_shape
        assert train is not None
        most = max(_OUTPUT_VALUES // prod(graph.output_shape), 2)
        if len(test) > most:
            test = test.take(shuffle(test)[:most])
        order, cut = shuffle(train), min(_ROUNDING_FRAMES, len(train) // 3)
        count = min(int(np.clip(_VALIDATION_WORK / work(graph), *_VALIDATION_FRAMES)), most)
        rounding = sample(train.take(order[:cut]), shape=shape) if cut else None
        validation = train.take(order[cut : cut + count])
        return Samples(sample(train, shape=shape), validation, test, train, rounding)

    @staticmethod
    def stand_ins(model: RawModel, input_range: tuple[float, float] | None) -> "Samples":
        graph, inputs = model.graph, range(len(model.given))
        whole, usual = zip(*(ranges(model, n, input_range) for n in inputs), strict=True)
        for n in (n for n in inputs if not own_range(graph, n)):
            log.info(
                f"with no data, formats are chosen for raw values{f' of x{n}' * (len(inputs) > 1)} "
                f"from {whole[n].min():.4g} to {whole[n].max():.4g}; with --data, weights and "
                "activations need fewer bits"
            )
        count = int(np.clip(_NOISE_VALUES // prod(graph.input_shape), *_NOISE_FRAMES))

        def frames(part: int, spans: tuple[Reals, ...]) -> Reals:
            along = enumerate(zip(model.given, spans, strict=True))
            x = [noise(i.shape, span, count=count, seed=3 * n + part) for n, (i, span) in along]
            # Reversing the channels once more gives their raw order.
            return model.in_model_order(bundled(x))

        validation, test = (DataSplit(frames(part, usual), None) for part in (1, 2))
        return Samples(frames(0, whole), validation, test, span=np.hstack(whole))


def shuffle(data: DataSplit) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(data))


def work(graph: Graph) -> int:
    """About how long a frame takes to compute, in multiplications."""
    products = sum(
        layer.products(*graph.inputs_of(number))
        for number, layer in enumerate(graph.layers)
        if isinstance(layer, Weighted)
    )
    return products + _WORK_A_VALUE * sum(tensor.size for tensor in graph.tensors)
