"""The networks that a model could become, from the smallest that should keep its answers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twncc.datasets.split import DataSplit, frames_for
from twncc.fixed import Reals
from twncc.importers.bit_search import MOST_BITS, Bits, fewest_bits, narrowing_steps
from twncc.importers.host import RawModel, network_outputs
from twncc.importers.judge import class_labels
from twncc.importers.options import PrecisionOptions
from twncc.importers.panel import Panel
from twncc.importers.samples import Samples, shuffle, work
from twncc.importers.ternary import (
    SAFE_BITS,
    Treatment,
    apply,
    changed,
    products_of,
    ternarised,
    treatments,
)
from twncc.ir.graph import Graph, Network
from twncc.ir.ops import Relu
from twncc.passes.convert import convert
from twncc.passes.fuse import Fused
from twncc.passes.host import with_byte_input, with_even_inputs
from twncc.passes.real import Function
from twncc.passes.weights import round_weights
from twncc.progress import Progress, log
from twncc.train.backend import load_backend

_NU = 0.7
_EPOCHS = 10
# Without data, formats hold this many times the spread that noise gives.
_HEADROOM = 4
# None is calibration's default: 8 bits, and an input as wide as the output needs.
_ACTIVATION_BITS = (None, 10, 12, 16)
# The share of the risk that activations may take, where weights are still to be rounded.
_ACTIVATION_SHARE = 0.85
# Where no width is safe, one is as good as the best if its risk is within this factor.
_AS_GOOD = 1.2
_EXTRA_BITS = (2, 4, MOST_BITS)
_TRIALS_A_LAYER = 4
# In the multiplications of `work`. They keep an import to about a minute.
_PROBE_WORK = 1e10
_TRIAL_WORK = 5e10


@dataclass(frozen=True, eq=False)
class Conversion:
    """A network, the real-valued `graph` that it was made from, and what became of the weights."""

    graph: Graph
    fused: Fused
    treatments: Mapping[str, Treatment]
    fine_tuned: bool = False


@dataclass(frozen=True, eq=False)
class Search:
    """Chooses widths on the validation frames of `samples`, and never sees the test frames."""

    model: RawModel
    samples: Samples
    options: PrecisionOptions
    progress: Progress

    def candidates(self) -> Iterator[Conversion]:
        """The likely choice, and then wider ones in case that fails on held-out frames."""
        if self.options.names_weights:
            yield self._within_budget() if self.options.budget else self._as_named()
            return
        if self.may_tune and (tuned := self._tuned_if_safe()):
            yield tuned
        bits, width = self._fewest()
        yield self._rounded(bits, width)
        for extra in _EXTRA_BITS:
            more = {name: min(count + extra, MOST_BITS) for name, count in bits.items()}
            wider = min((width or 8) + extra, MOST_BITS) if len(self._widths) > 1 else width
            # At the last, formats also hold values that the calibration frames did not reach.
            yield self._rounded(more, wider, headroom=extra == MOST_BITS and wider == MOST_BITS)

    @property
    def may_tune(self) -> bool:
        options = self.options
        asked = options.epochs or (options.epochs is None and options.nu is not None)
        return bool(
            options.budget or (asked and ternarised(self._treatments) and not self.samples.random)
        )

    def _as_named(self) -> Conversion:
        treated, graph, samples = self._treatments, self._graph, self.samples
        if self.may_tune:
            assert samples.train is not None
            graph = self._fine_tuned(samples.train)
        else:
            frames = None if samples.random else self._frames
            graph = apply(graph, treated, nu=self.options.nu or 0.0, frames=frames)
        # The weights' cost is accepted, so activations are judged by what they add to it.
        width = self._widths[0]
        if len(self._widths) > 1:
            width, _ = self._activation_bits(graph, self._panel_of(graph), allowance=1)
        return Conversion(graph, self._converted(graph, width), treated, self.may_tune)

    def _within_budget(self) -> Conversion:
        load_backend(self.progress)
        from twncc.importers.thin import thin

        assert self.samples.train is not None
        floats = products_of(self.model.source.outline, self.options.keep_float)

        def built(graph: Graph) -> Network:
            return self.model.with_argmax(self._converted(graph, 8, exact=False).network)

        graph = thin(
            self.model.graph,
            self._to_learn(self.samples.train),
            self.options,
            frames=self._frames,
            reverse=self.model.given[0].channel_order == "bgr",
            floats=floats,
            convert=built,
            progress=self.progress,
        )
        treated = {name: "8-bit" if name in floats else "thinned" for name in self._treatments}
        # Channels have gone and the rest have new scales, so no layer is like the model's.
        fused = replace(self._converted(graph, 8, exact=False), taps={})
        return Conversion(graph, fused, treated, fine_tuned=True)

    def _tuned_if_safe(self) -> Conversion | None:
        """Ternary weights, tuned on four fifths of the training frames and judged on the rest."""
        if (train := self.samples.train) is None or len(train) < 5:
            return None
        held, rest = map(train.take, np.split(shuffle(train), [len(train) // 5]))
        graph = self._fine_tuned(rest)
        fused = self._converted(graph, self._widths[0])
        if self._panel_of(self.model.graph, held).keeps(network_outputs(fused.network, held)):
            return Conversion(graph, fused, self._treatments, fine_tuned=True)
        log.info("ternary weights lose the model's answers even after fine-tuning; --nu keeps them")
        return None

    def _fewest(self) -> tuple[Bits, int | None]:
        """The bits of each layer's weights, and of the activations."""
        graph, least = self._graph, self._least
        if not least and len(self._widths) == 1:
            return {}, self._widths[0]
        exact = round_weights(graph, dict.fromkeys(least, MOST_BITS))
        share = _ACTIVATION_SHARE if least else 1
        width, outputs = self._activation_bits(exact, self._panel, allowance=share)
        if not least:
            return {}, width
        # Trials run in floating point, which is quicker, with the error that activations added.
        activation_error = outputs - self._panel.expected
        allowed, tried = max(1, _AS_GOOD * self._panel.risk(outputs)), 0
        trials = int(_TRIAL_WORK / work(graph) / len(self.samples.validation))
        trials = 0 if self.samples.random else min(trials, _TRIALS_A_LAYER * len(least))
        steps = self._steps()
        total = len(steps).bit_length() + trials

        def accepts(bits: Bits) -> bool:
            nonlocal tried
            self.progress("Choosing the weights' bits", tried := tried + 1, total)
            found = self.model.graph_outputs(self._with_bits(bits), self.samples.validation)
            return self._panel.risk(found + activation_error) <= allowed

        bits = fewest_bits(graph, least, steps, accepts, trials=trials)
        self.progress("Choosing the weights' bits", total, total)
        return bits, width

    def _activation_bits(
        self, graph: Graph, panel: Panel, *, allowance: float
    ) -> tuple[int | None, Reals]:
        """The narrowest width that is safe or as good as any, and the outputs that it gives."""
        outputs, risks = {}, {}
        for width in self._widths:
            network = self._converted(graph, width).network
            outputs[width] = network_outputs(network, self.samples.validation)
            risks[width] = panel.risk(outputs[width])
            if risks[width] <= allowance:
                return width, outputs[width]
        width = next(width for width in risks if risks[width] <= _AS_GOOD * min(risks.values()))
        return width, outputs[width]

    def _with_bits(self, bits: Bits) -> Graph:
        frames = self.samples.rounding
        ordered = None if frames is None else self.model.in_model_order(frames)
        return round_weights(self._graph, bits, ordered)

    def _rounded(self, bits: Bits, width: int | None, *, headroom: bool = False) -> Conversion:
        graph = self._with_bits(bits)
        names = {name: "ternarised" if n == 2 else f"{n}-bit" for name, n in bits.items()}
        fused = self._converted(graph, width, headroom=headroom)
        return Conversion(graph, fused, {**self._treatments, **names})

    def _converted(
        self, graph: Graph, width: int | None, *, headroom: bool = False, exact: bool = True
    ) -> Fused:
        frames, span = self._frames, self.samples.span
        if span is None:
            inputs = (x.reshape(-1, x.shape[-1]) for x in graph.split_inputs(frames))
            span = np.hstack(
                [x.mean(axis=0) + np.outer([-1, 1], np.ptp(x, axis=0)) for x in inputs]
            )
        fused = convert(
            graph,
            frames,
            name=self.model.source.outline.name,
            input_range=span,
            headroom=_HEADROOM if headroom or self.samples.random else None,
            bits=width,
            exact=exact,
        )
        return replace(fused, network=self.model.with_ports(fused.network))

    def _to_learn(self, data: DataSplit) -> DataSplit:
        """`data`, without its labels unless the model's outputs are their logits."""
        graph = self._graph
        shape, last = graph.tensors[-1].shape, graph.layers[-1]
        logits = len(shape) == 1 and shape[0] > 1 and not isinstance(last, Function | Relu)
        if not logits or class_labels(data, shape, softmax=self.model.softmax) is None:
            why = "has no class labels" if data.y is None else "has labels that do not suit"
            log.info(f"{data.source} {why}, so fine-tuning imitates the source model's outputs")
            return replace(data, y=None, targets=None)
        return data

    def _fine_tuned(self, data: DataSplit) -> Graph:
        load_backend(self.progress)
        from twncc.importers.tune import fine_tune

        options = self.options
        return fine_tune(
            self._graph,
            self._treatments,
            self._to_learn(data),
            frames=self.samples.calibration,
            reverse=self.model.given[0].channel_order == "bgr",
            nu=_NU if options.nu is None else options.nu,
            epochs=options.epochs or _EPOCHS,
            seed=options.seed,
            progress=self.progress,
        )

    def _panel_of(self, graph: Graph, data: DataSplit | None = None) -> Panel:
        data = self.samples.validation if data is None else data
        outputs = self.model.graph_outputs(graph, data)
        return Panel.on(self.model, data, outputs, random=self.samples.random)

    @cached_property
    def _panel(self) -> Panel:
        return self._panel_of(self.model.graph)

    @cached_property
    def _frames(self) -> Reals:
        return self.model.in_model_order(self.samples.calibration)

    @cached_property
    def _treatments(self) -> dict[str, Treatment]:
        keep = products_of(self.model.source.outline, self.options.keep_float)
        return treatments(self.model.graph, keep=keep, weight_bits=self.options.weight_bits)

    @cached_property
    def _least(self) -> Bits:
        """The fewest bits that each layer with float weights may get."""
        return {
            name: 2 if how == "ternarised" and not self.samples.random else SAFE_BITS
            for name, how in changed(self._treatments).items()
        }

    @cached_property
    def _widths(self) -> tuple[int | None, ...]:
        named = self.options.act_bits
        return (named,) if named or self.samples.random else _ACTIVATION_BITS

    @cached_property
    def _graph(self) -> Graph:
        """The model's graph with the inputs that suit the frames."""
        graph, wide = self.model.graph, (self.options.act_bits or 8) >= 8
        for input, frames in enumerate(graph.split_inputs(self._frames)):
            if wide and (bytewise := with_byte_input(graph, frames, input)):
                graph = bytewise
            elif not self.samples.random:
                graph = with_even_inputs(graph, frames, input, floats=self._least)
        return graph

    def _steps(self) -> list[str]:
        graph = self._graph
        count = max(int(_PROBE_WORK / work(graph) / len(self._least)), 2)
        frames = frames_for(self.samples.validation, graph.input_shape, slice(min(count, 500)))
        return narrowing_steps(graph, self._least, self.model.in_model_order(frames))
