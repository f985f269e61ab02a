"""The tables and keys of an architecture file."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator
from pydantic_core import PydanticCustomError

from twncc.io.toml_file import Keys
from twncc.ir.ops.upsample import Mode
from twncc.ir.windows import EdgesKey, Padding, read_edges

Nu = Annotated[float, Field(ge=0, allow_inf_nan=False)]
ActBits = Annotated[int, Field(ge=1, le=8)]
Count = Annotated[int, Field(ge=1)]
Activation = Literal["relu", "none", "sigmoid", "tanh"]
WindowPadding = Padding | Literal["causal"]


def _padding(value: Any) -> Any:
    rule = "'valid', 'same' or 'causal', or a list with a [before, after] for each axis"
    return value if value in ("valid", "same", "causal") else read_edges(value, rule=rule)


def _count_or(word: str, *, lists: bool = False) -> PlainValidator:
    def check(value: Any) -> Any:
        counts = value if lists and isinstance(value, list) else [value]
        if value != word and not all(type(count) is int and count >= 1 for count in counts):
            rule = f"'{word}' or a whole number from 1" + ", or a list with one per axis" * lists
            raise PydanticCustomError("count", rule)
        return value

    return PlainValidator(check)


WindowPaddingKey = Annotated[WindowPadding, PlainValidator(_padding)]


class Recipe(Keys):
    """How to train. `shift` and `flip` augment images; `shift` is a share of the side."""

    epochs: Count = 20
    batch_size: Annotated[int, Field(ge=2)] = 64
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.005
    weight_decay: Annotated[float, Field(ge=0, le=1)] = 0.0
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    flip: bool = False


class ArchTopKeys(Keys):
    name: str | None = None
    shape: list[Count] | None = None
    axes: Annotated[int, Field(ge=1, le=2)] | None = None
    nu: Nu = 1.3
    act_bits: ActBits | None = None
    input_bits: ActBits | None = None
    widen: Annotated[float, Field(ge=1, le=16)] = 1.0
    training: dict[str, object] = Field(default_factory=dict)
    layer: list[dict[str, object]]


class Options(Keys):
    """What the command line or a caller sets over the file."""

    nu: Nu | None
    act_bits: ActBits | None
    epochs: Count | None


class ArchLayerKeys(Keys):
    kind: str
    name: str | None = None
    inputs: list[str] = Field(default_factory=list)


class ActivationKeys(ArchLayerKeys):
    activation: Activation = "relu"
    act_bits: ActBits | None = None


class ArchWeightKeys(ActivationKeys):
    nu: Nu | None = None
    keep: Count | None = None
    ternary: bool = True


class ArchConvKeys(ArchWeightKeys):
    filters: Count | None = None
    kernel: int | list[int] = 3
    stride: int | list[int] = 1
    dilation: int | list[int] = 1
    groups: Annotated[int | Literal["depthwise"], _count_or("depthwise")] = 1
    padding: WindowPaddingKey = "same"
    pool: int | list[int] = 1


class DenseKeys(ArchWeightKeys):
    units: Count | None = None


class ArchCellKeys(ArchWeightKeys):
    units: Count
    activation: Literal["tanh", "relu"] = "tanh"
    output: Literal["last", "all"] = "last"


class ArchPoolKeys(ArchLayerKeys):
    size: Annotated[int | list[int] | Literal["global"], _count_or("global", lists=True)] = 2
    stride: int | list[int] | None = None
    padding: WindowPaddingKey = "valid"


class ArchPadKeys(ArchLayerKeys):
    padding: EdgesKey | None = None
    like: str | None = None


class ArchGrowthKeys(ArchLayerKeys):
    factor: int | list[int] = 2


class ArchUpsampleKeys(ArchGrowthKeys):
    mode: Mode = "nearest"


KINDS: dict[str, type[ArchLayerKeys]] = {
    "conv": ArchConvKeys,
    "dense": DenseKeys,
    "gru": ArchCellKeys,
    "lstm": ArchCellKeys,
    "rnn": ArchCellKeys,
    "add": ActivationKeys,
    "concat": ArchLayerKeys,
    "maxpool": ArchPoolKeys,
    "sumpool": ArchPoolKeys,
    "avgpool": ArchPoolKeys,
    "pad": ArchPadKeys,
    "upsample": ArchUpsampleKeys,
    "depth_to_space": ArchGrowthKeys,
}
