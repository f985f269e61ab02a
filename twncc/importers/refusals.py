"""Everything that stands in the way of an import, in one message."""

from collections.abc import Iterator
from contextlib import contextmanager

from twncc import limits
from twncc.errors import TwnccError

ONE_WAY = "a recurrent layer must run forwards only, since the hardware sees each step once"
_NAMED = 20


class Refusals:
    """Layers that are refused for the same reason share a line."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}
        self._of_model: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._places or self._of_model)

    def note(self, reason: str) -> None:
        """Note what is wrong with the model as a whole."""
        self._of_model[reason] = None

    def note_ends(self, inputs: int, outputs: int) -> None:
        """Note it unless a network can have that many."""
        for what, count in (("inputs", inputs), ("outputs", outputs)):
            if not 1 <= count <= limits.PORTS:
                self.note(f"it has {count or 'no'} {what}; it must have 1 to {limits.PORTS}")

    @contextmanager
    def noting(self, place: str = "") -> Iterator[None]:
        """Note an error in the block against `place` or the whole model, and carry on after it."""
        try:
            yield
        except TwnccError as error:
            if place:
                self._places.setdefault(str(error), []).append(place)
            else:
                self.note(str(error))

    def check(self) -> None:
        lines = [
            ", ".join(places[:_NAMED])
            + f" and {len(places) - _NAMED:,} more" * (len(places) > _NAMED)
            + f": {reason}"
            for reason, places in self._places.items()
        ]
        if len(lines) > 1:
            count = sum(map(len, self._places.values()))
            lines = ["\n  ".join([f"{count:,} of its layers cannot be imported:", *lines])]
        if self:
            raise TwnccError("\n".join([*self._of_model, *lines]))


def unsupported(noun: str, kind: str) -> TwnccError:
    """The error for a layer, a node or an operator of a `kind` that is not read."""
    name = kind.removeprefix("custom '")
    ways = (way for stems, way in _WAYS_ROUND.items() if any(map(name.startswith, stems.split())))
    way = next(ways, None)
    return TwnccError(f"this kind of {noun} is not supported" + (f"; {way}" if way else ""))


_WAYS_ROUND = {
    "Lambda TFOpLambda": "it holds code, which is never run; use Rescaling for a scale or an "
    "offset, Activation for a function, and Add or Concatenate for a join",
    "Bidirectional QBidirectional BIDIRECTIONAL REVERSE": ONE_WAY,
    "RNN ConvLSTM CuDNN QLSTM QGRU QSimpleRNN": "use a plain GRU, LSTM or SimpleRNN layer",
    "Masking": "every step of a frame counts, so give the model frames of one length and no mask",
    "UNPACK": "convert a float recurrent layer without unroll=True, or import the Keras model",
    "CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE": "convert a recurrent layer without "
    "stateful=True; if it returns every step, `gen --stream` keeps its state",
    "FlexTensorList": "convert a recurrent model with a batch size of 1",
    "Loop Scan": "a recurrent layer must be a GRU, LSTM or RNN node; import a Keras model directly",
    "LayerNorm GroupNorm InstanceNorm RMSNorm UnitNorm LRN LpNorm": "use batch normalisation, "
    "whose statistics are fixed after training",
    "CenterCrop RandomCrop": "crop the frames beforehand, or use Cropping2D",
    "Conv3D MaxPooling3D AveragePooling3D": "stack one axis into the channels, and use 2-D layers",
    "Embedding": "look the vectors up beforehand, and begin the model after this",
    "PruneLowMagnitude": "save the model after strip_pruning()",
    "QuantizeWrapper QuantizeLayer": "import the float model with --weight-bits",
    "QLinear ConvInteger MatMulInteger DynamicQuantizeLinear QGemm": "quantise statically, in the "
    "QDQ format",
    "GatherND": "if it is PyTorch's spelling of an upsampling, import the module itself, or export "
    "with dynamo=False",
    "MultiThreshold": "import the QONNX file from before FINN's streamlining",
    "ArgMax ARG_MAX": "it must end the model",
    "TopK ZipMap": "end the model before this; the largest output is the class",
}
