"""The source model beside the integer model on held-out frames, whole and layer by layer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twncc.datasets.bundle import bundled
from twncc.errors import TwnccError
from twncc.fixed import Reals
from twncc.importers.endless import stream_error
from twncc.importers.host import RawModel, network_outputs, representable
from twncc.importers.input_range import own_range
from twncc.importers.judge import ACCURACY_BOUND, ERROR_BOUND
from twncc.importers.panel import Panel
from twncc.importers.precision import Conversion
from twncc.importers.samples import Samples
from twncc.importers.ternary import Treatment, tuned_name
from twncc.ir.answers import threshold
from twncc.ir.comparison import Comparison, ImportedLayer
from twncc.ir.graph import Network
from twncc.ir.model import quantize_frames, trace
from twncc.ir.ops import Weighted
from twncc.progress import Progress
from twncc.train.batches import sample

_TRACED_VALUES = 1 << 23


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Compares networks with `model` on the test frames of `samples`."""

    model: RawModel
    samples: Samples
    progress: Progress

    def compare(self, network: Network, candidate: Conversion) -> Comparison:
        """`network` is that of `candidate`, as it will be saved."""
        model, test = self.model, self.samples.test
        last = network.output_tensors[model.labelled]
        self.progress("Comparing", 0, 1)
        expected, final = self._source_outputs
        own = model.source.threshold
        panel = Panel.on(
            model,
            test,
            expected,
            random=self.samples.random,
            threshold=float(np.ldexp(threshold(network), -last.frac)) if own is None else own,
            final=final,
        )
        found = network_outputs(network, test)
        judge, outputs = panel.labelled, network.split_outputs(found)[model.labelled]
        compared = panel.compared(found)
        layers = _layers(model, candidate, sample(test, shape=network.input_shape))
        error, streamed = max(y.error for y in compared), stream_error(model, network, test)
        self.progress("Comparing", 1, 1)
        # With no softmax and no labels, a vector may be class scores, unless it is like the input.
        vector = 1 < last.size == last.channels != network.input_tensors[0].size
        scores = judge.classifier or (vector and judge.targets is None)
        return Comparison(
            layers=layers,
            input_range=representable(network.inputs[0]),
            own_input=all(own_range(model.graph, n) for n in range(len(model.given))),
            fine_tuned=candidate.fine_tuned,
            frames=len(test),
            random_frames=self.samples.random,
            keeps_answers=panel.keeps(found),
            classifier=judge.classifier,
            error=error,
            agreement=judge.agreement(outputs) if scores else None,
            accuracy=judge.accuracy(judge.classes(outputs)),
            source_accuracy=judge.accuracy(judge.answers),
            rmse=judge.rmse(outputs),
            source_rmse=judge.rmse(judge.expected),
            checked_by=model.source.framework,
            weaker_check=model.source.caveat,
            input_grids=model.input_grids,
            threshold=own,
            outputs=tuple(compared) if compared[1:] else (),
            stream_error=streamed,
            drifts=streamed is not None and not streamed <= max(ERROR_BOUND, 2 * error),
        )

    @cached_property
    def _source_outputs(self) -> tuple[Reals, Reals]:
        """The outputs before any softmax, which only our verified graph shows, and after it."""
        model, test, outputs = self.model, self.samples.test, self.model.source.outline.outputs
        final, split = model.source_outputs(test), model.graph.split_outputs
        has_softmax = any(output.softmax for output in outputs)
        ours = model.graph_outputs(model.graph, test) if has_softmax else final
        along = zip(outputs, split(ours), split(final), strict=True)
        expected = bundled([before if output.softmax else after for output, before, after in along])
        if not np.isfinite(expected).all():
            raise TwnccError(f"the model itself gives NaN or infinity for frames of {test.source}")
        return expected, final


def loss_in_words(comparison: Comparison) -> str:
    """What a network that does not keep the answers gives, and what it should."""
    frames = f"{comparison.frames:,} {'random' if comparison.random_frames else 'held-out'} frames"
    ours, theirs = comparison.accuracy, comparison.source_accuracy
    if ours is not None and theirs is not None and round(theirs - ours, 9) >= ACCURACY_BOUND:
        return f"its accuracy on {frames} is {ours:.1%}, and the model's {theirs:.1%}"
    if comparison.error > ERROR_BOUND:
        worst = max(comparison.outputs, key=lambda output: output.error, default=None)
        values = f"the values of {worst.name!r}" if worst else "its outputs"
        return (
            f"on {frames} {values} are off by {comparison.error:.1%} of their spread, "
            f"where {ERROR_BOUND:.0%} is allowed"
        )
    return f"it gives the model's class for {comparison.agreement:.1%} of {frames}"


def _layers(model: RawModel, candidate: Conversion, frames: Reals) -> tuple[ImportedLayer, ...]:
    graph, fused, treatments = candidate.graph, candidate.fused, candidate.treatments
    source, network = model.source, fused.network
    frames = frames[: max(_TRACED_VALUES // sum(tensor.size for tensor in graph.tensors), 1)]
    x = quantize_frames(network, frames)
    integers = dict(zip(network.named_inputs, network.split_inputs(x), strict=True))
    integers |= trace(network, x)
    traced = source.trace(source.feed(model.converted(frames)))
    inputs = graph.split_inputs(model.in_model_order(frames))
    values = graph.walk(inputs, lambda layer, arrays, _: layer.real(*arrays))
    reals = dict(zip((layer.name for layer in graph.layers), values, strict=True))
    products = {layer.name: layer for layer in network.layers if isinstance(layer, Weighted)}
    rows = []
    for step in (step for step in source.outline.steps if step.layers):
        last = step.value.layer
        last = tuned_name(last) if last in treatments and tuned_name(last) in reals else last
        own = [products[name] for name in step.layers if name in treatments and name in products]
        weights: tuple[Treatment | None, float | None] = None, None
        if own:
            zeros = np.concatenate([layer.weights.ravel() == 0 for layer in own])
            weights = treatments[own[-1].name], float(zeros.mean())
        if (tap := fused.taps.get(last)) is None:
            rows.append(ImportedLayer(step.name, step.kind, *weights, None, None, None, None))
            continue
        expected = np.asarray(traced[step.key], float)
        found, real = map(step.value.to_source, (tap.real(integers), reals[last]))
        largest = float(np.abs(found - expected).max())
        errors = _error(found, expected), _error(found, real)
        rows.append(ImportedLayer(step.name, step.kind, *weights, tap.format, largest, *errors))
    return tuple(rows)


def _error(found: Reals, expected: Reals) -> float:
    size = np.linalg.norm(expected) or np.linalg.norm(found) or 1.0
    return float(np.linalg.norm(found - expected) / size)
