"""Whether a network keeps the answers of all its source's outputs."""

from dataclasses import dataclass, replace

from twncc.datasets.split import DataSplit
from twncc.fixed import Reals
from twncc.importers.host import RawModel
from twncc.importers.judge import Judge
from twncc.ir.comparison import ComparedOutput


@dataclass(frozen=True, eq=False)
class Panel:
    """Judges for each output of `model`. Its methods take the frames of all, as one bundle.

    Labels are for one output. Any other of several, or that one if no labels suit it, is judged
    by its values, and again after any softmax: users set thresholds on a head's scores.
    """

    model: RawModel
    expected: Reals
    judges: tuple[tuple[Judge, ...], ...]

    @staticmethod
    def on(
        model: RawModel,
        data: DataSplit,
        expected: Reals,
        *,
        random: bool,
        threshold: float | None = None,
        final: Reals | None = None,
    ) -> "Panel":
        """`expected` is from before any softmax. `final` is from after it, in the source itself."""
        outputs, split = model.source.outline.outputs, model.graph.split_outputs
        before, after = split(expected), split(expected if final is None else final)
        labelled = Judge.on(
            data,
            before[model.labelled],
            softmax=model.softmax,
            random=random,
            threshold=threshold,
            probabilities=after[model.labelled],
        )
        unlabelled, judges = replace(data, y=None, targets=None), list[tuple[Judge, ...]]()
        for number, output in enumerate(outputs):
            if len(outputs) == 1 or (number == model.labelled and labelled.has_labels):
                judges.append((labelled,))
                continue
            values = [before[number]]
            if output.softmax:
                values.append(output.finished(before[number]) if final is None else after[number])
            judges.append(
                tuple(Judge.on(unlabelled, y, softmax=False, random=random) for y in values)
            )
        return Panel(model, expected, tuple(judges))

    @property
    def labelled(self) -> Judge:
        return self.judges[self.model.labelled][0]

    def keeps(self, outputs: Reals) -> bool:
        return all(judge.keeps(y) for cases in self._cases(outputs) for judge, y in cases)

    def risk(self, outputs: Reals) -> float:
        return max(judge.risk(y) for cases in self._cases(outputs) for judge, y in cases)

    def compared(self, outputs: Reals) -> list[ComparedOutput]:
        along = zip(self.model.source.outline.outputs, self._cases(outputs), strict=True)
        return [
            ComparedOutput(output.name, max(judge.error(y) for judge, y in cases))
            for output, cases in along
        ]

    def _cases(self, outputs: Reals) -> list[list[tuple[Judge, Reals]]]:
        """For each output, its judges and what each is shown."""
        parts, sources = self.model.graph.split_outputs(outputs), self.model.source.outline.outputs
        return [
            [(plain, y), *((judge, source.finished(y)) for judge in rest)]
            for (plain, *rest), source, y in zip(self.judges, sources, parts, strict=True)
        ]
