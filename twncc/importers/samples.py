"""The frames that an import works with, each part for one job."""

from dataclasses import dataclass

import numpy as np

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
        most = max(_OUTPUT_VALUES // graph.tensors[-1].size, 2)
        if len(test) > most:
            test = test.take(shuffle(test)[:most])
        order, cut = shuffle(train), min(_ROUNDING_FRAMES, len(train) // 3)
        count = min(int(np.clip(_VALIDATION_WORK / work(graph), *_VALIDATION_FRAMES)), most)
        rounding = sample(train.take(order[:cut]), shape=shape) if cut else None
        validation = train.take(order[cut : cut + count])
        return Samples(sample(train, shape=shape), validation, test, train, rounding)

    @staticmethod
    def stand_ins(model: RawModel, input_range: tuple[float, float] | None) -> "Samples":
        whole, usual = ranges(model, input_range)
        if not own_range(model.graph):
            log.info(
                f"with no data, formats are chosen for raw values from {whole.min():.4g} to "
                f"{whole.max():.4g}; with --data, weights and activations need fewer bits"
            )
        # Reversing the channels once more gives their raw order.
        calibration, validation, test = (
            model.in_model_order(noise(model.given.shape, span, seed=seed))
            for seed, span in enumerate((whole, usual, usual))
        )
        return Samples(calibration, DataSplit(validation, None), DataSplit(test, None), span=whole)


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
