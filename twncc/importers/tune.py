"""Fine-tuning a graph with ternary weights in place of its float ones, whatever it came from.

The graph is rebuilt in Keras. Each product's result is standardised, given a trainable gain and
bias, and then scaled to the mean and spread that each channel had with float weights. So training
starts close to the source, and one learning rate suits every model.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from twncc.datasets.split import DataSplit
from twncc.fixed import Reals
from twncc.importers.ternary import Treatment, rounded, ternarised, tuned_name
from twncc.ir.graph import Graph
from twncc.ir.layer import Layer
from twncc.ir.ops import Recurrent, Weighted
from twncc.ir.tensor import Tensor
from twncc.passes.draft import Draft
from twncc.passes.real import Scale, batch_norm
from twncc.passes.weights import typical
from twncc.progress import Progress
from twncc.train.cell import product_of
from twncc.train.fit import Loss, cross_entropy, fit
from twncc.train.layers import as_reals
from twncc.train.schema import Recipe
from twncc.train.twin import Product, Twin

_LEARNING_RATE = 0.002
_EPSILON = 1e-6
_STEADY_POSITIONS = 16


def fine_tune(
    graph: Graph,
    treated: Mapping[str, Treatment],
    data: DataSplit,
    *,
    frames: Reals,
    reverse: bool,
    nu: float,
    epochs: int,
    seed: int,
    progress: Progress,
) -> Graph:
    """`graph` with its weights as `treated` says. Only the ternarised ones are trained.

    It learns the labels of `data`, or if there are none, the outputs of `graph` itself. `frames`
    is a sample of `data`; with `reverse` the channels of both are reversed on the way in.
    """
    start = rounded(graph, treated, frames[..., ::-1] if reverse else frames)
    student = _Model(start, frames, reverse=reverse, floats=ternarised(treated), nu=nu)
    data, loss, teacher = lesson(graph, data, frames, reverse=reverse)
    recipe = Recipe(epochs=epochs, learning_rate=_LEARNING_RATE)
    fit(student.model, data, recipe, seed=seed, loss=loss, teacher=teacher, progress=progress)
    return student.read_back()


def lesson(
    graph: Graph, data: DataSplit, frames: Reals, *, reverse: bool
) -> tuple[DataSplit, Loss, Any]:
    """What `fit` takes to learn the labels of `data`, or if there are none, to imitate `graph`."""
    if data.y is not None:
        return data, cross_entropy, None
    source = _Model(graph, frames, reverse=reverse, floats=(), nu=0.0)
    spread = float(source.exact.var()) or 1.0

    def loss(labels: Any, scores: Any) -> Any:
        return ops.square(scores - labels) / spread

    return replace(data, y=np.zeros(len(data), np.int64)), loss, source.model


@dataclass(frozen=True, eq=False)
class _TunedTensor:
    """A tensor of the Keras model, its values for the sample of frames, and the graph's own."""

    symbol: Any
    x: Any
    exact: Reals


class _Model:
    """A graph as a Keras `model`. `exact` is the graph's own result for the sample of frames."""

    def __init__(
        self, graph: Graph, frames: Reals, *, reverse: bool, floats: Collection[str], nu: float
    ) -> None:
        self.graph, self.floats, self.nu = graph, floats, nu
        self.products: dict[str, tuple[Product, Any, Scale]] = {}
        self.cells: dict[str, Product] = {}
        start = keras.Input(graph.input_shape)
        ordered = frames[..., ::-1] if reverse else frames
        last = first = _TunedTensor(
            ops.flip(start, axis=-1) if reverse else start, ordered.astype(np.float32), ordered
        )
        for last in graph.walk([first], self._add):  # noqa: B007
            pass
        self.model, self.exact = keras.Model(start, last.symbol), last.exact

    def _add(
        self, layer: Layer, inputs: Sequence[_TunedTensor], _: Sequence[Tensor]
    ) -> _TunedTensor:
        exact = layer.real(*(input.exact for input in inputs))

        def through(twin: Any, *flows: _TunedTensor) -> _TunedTensor:
            return _TunedTensor(
                twin(*(x.symbol for x in flows)), twin(*(x.x for x in flows)), exact
            )

        if not isinstance(layer, Weighted):
            reach = 2 * float(np.abs(inputs[0].exact).max()) or 1.0
            return through(Twin(layer, reach=reach), *inputs)
        trained = layer.name in self.floats
        if trained:
            sizes = typical(layer.weights) * np.sqrt(len(layer.weights))
            layer = replace(layer, weights=layer.weights / sizes)
            layer = replace(layer, gain=sizes) if isinstance(layer, Recurrent) else layer
        product = product_of(layer, nu=self.nu if trained else None, trainable=trained)
        flow = through(product, *inputs)
        if isinstance(layer, Recurrent):
            self.cells[layer.name] = product
            return flow
        if not self.floats:
            return flow
        mean, spread = _moments(as_reals(flow.x))
        # A deep model needs each batch's statistics, and many positions make those steady.
        steady = np.prod(exact.shape[1:-1]) >= _STEADY_POSITIONS
        kind = layers.BatchNormalization if steady else _FixedNorm
        norm = kind(epsilon=_EPSILON, momentum=0.9)
        norm.build(flow.symbol.shape)
        norm.moving_mean.assign(mean)
        norm.moving_variance.assign(np.where(spread > 0, spread, 1.0) ** 2)
        mean, spread = _moments(exact)
        restore = Scale(layer.name, spread, mean)
        self.products[layer.name] = (product, norm, restore)
        return through(Twin(restore), through(norm, flow))

    def read_back(self) -> Graph:
        draft, made = Draft.after(self.graph), [0]
        for layer, sources in zip(self.graph.layers, self.graph.sources, strict=True):
            inputs = [made[source] for source in sources]
            if isinstance(layer, Recurrent):
                if layer.name in self.floats:
                    layer = replace(layer, weights=self.cells[layer.name].learnt())
            elif isinstance(layer, Weighted):
                product, norm, restore = self.products[layer.name]
                if layer.name in self.floats:
                    layer = replace(layer, weights=product.learnt())
                inputs = [draft.add(layer, *inputs)]
                gamma, beta, mean, variance = map(as_reals, norm.weights)
                layer = batch_norm(
                    draft.fresh(tuned_name(layer.name)),
                    mean=mean,
                    variance=variance,
                    epsilon=_EPSILON,
                    gamma=gamma * restore.a,
                    beta=restore.real(beta),
                )
            made.append(draft.add(layer, *inputs))
        return draft.graph(made[-1])


def _moments(x: Reals) -> tuple[Reals, Reals]:
    columns = x.reshape(-1, x.shape[-1])
    return columns.mean(axis=0), columns.std(axis=0)


class _FixedNorm(layers.BatchNormalization):  # type: ignore[misc]
    """Never uses a batch's statistics, whose noise would limit how well a source is imitated."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        return super().call(inputs, training=False)
