"""How an imported network compares with its source model, as import.json keeps it."""

from dataclasses import dataclass

from twncc.fixed import Format


@dataclass(frozen=True)
class ImportedLayer:
    """A layer of the source model, and how the integer model differs from it at that point.

    `weights` says what became of its weights: "ternary" and "integer" ones were kept, and float
    ones are "ternarised" or rounded, as in "8-bit". A budget leaves them "thinned". `sparsity` is
    their share of zeros. `format` is that of its result, where the network rounds it.
    `largest_difference` is from the source, and `error` is the root mean square difference as a
    share of the source's. `rounding_error` is the same against the model with the new weights in
    floating point. All three are None for a layer that is part of the host's conversion, and for a
    thinned model.
    """

    name: str
    kind: str
    weights: str | None
    sparsity: float | None
    format: Format | None
    largest_difference: float | None
    error: float | None
    rounding_error: float | None


@dataclass(frozen=True)
class ComparedOutput:
    """One of several. With a final softmax, `error` is the greater of that before and after it."""

    name: str
    error: float


@dataclass(frozen=True)
class InputGrid:
    """A model takes integers `n` from `low` to `high`, which stand for `(n - zero) * scale`."""

    scale: float
    zero: int
    low: int
    high: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """The integer model beside the source model, which `checked_by` ran.

    The scores are over `frames` held-out frames, or random ones if `random_frames` is set.
    `keeps_answers` is false only where `nu` or `weight_bits` was named. `error` is the root mean
    square difference of the outputs, as a share of their spread. `agreement` is the share of frames
    that get the source's class, or None where the outputs cannot be classes; `classifier` says that
    they are known to be. `accuracy` is that of the integer model; it and `source_accuracy` are None
    without labels. A regression has `rmse` and `source_rmse` in their place.

    Raw values outside `input_range` saturate, and with `own_input` they do in the source too.
    `weaker_check` says why the source was not simply the file in its own framework, or is None.

    Where the network takes a model's quantised integers, `input_grids` say what they stand for.
    Where it gives a single one, that is class 1 above `threshold`.

    With several `outputs`, `error` is the worst of theirs. Other scores are the labelled one's.

    Where a stream would keep a cell's state, `stream_error` is `error` on the frames laid end to
    end. The network `drifts` if that is over 5%, and over twice `error`.
    """

    layers: tuple[ImportedLayer, ...]
    input_range: tuple[float, float]
    own_input: bool
    fine_tuned: bool
    frames: int
    random_frames: bool
    keeps_answers: bool
    classifier: bool
    error: float
    agreement: float | None
    accuracy: float | None
    source_accuracy: float | None
    rmse: float | None
    source_rmse: float | None
    checked_by: str
    weaker_check: str | None
    input_grids: tuple[InputGrid | None, ...] = ()
    threshold: int | None = None
    outputs: tuple[ComparedOutput, ...] = ()
    stream_error: float | None = None
    drifts: bool = False

    @property
    def drift_in_words(self) -> str:
        return (
            f"the network drifts from its model. Its outputs are off by {self.error:.1%} of their "
            f"spread on frames, but by {self.stream_error:.1%} on frames laid end to end. Import "
            "the model with frames long enough for its state to settle"
        )
