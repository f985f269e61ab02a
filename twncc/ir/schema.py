"""The tables of network.toml. Each kind of layer has its own keys, in `ops/`."""

from typing import Literal

from twncc.io.toml_file import Keys
from twncc.ir.formats import FormatKeys
from twncc.ir.wiring import INPUT

FILE_NAME = "network.toml"
NEWEST_FORMAT = 3
"""The one that is written. Each format holds all of the one before, so one reader serves all."""


class TopKeys(Keys):
    format: int
    name: str
    input: dict[str, object] | list[dict[str, object]]
    output: dict[str, object] | list[dict[str, object]] = []  # noqa: RUF012
    data: dict[str, object] = {}  # noqa: RUF012
    layer: list[dict[str, object]] = []  # noqa: RUF012 (pydantic copies defaults)


class TransposeKeys(Keys):
    shape: list[int]
    axes: list[int]


class OutputKeys(Keys):
    layer: str
    name: str | None = None
    channels_first: bool = False
    softmax: bool = False


class InputKeys(FormatKeys):
    name: str = INPUT
    shape: list[int]
    frame_shape: list[int] | None = None
    transposes: list[dict[str, object]] = []  # noqa: RUF012
    mean: float | list[float] = 0.0
    scale: float | list[float] = 1.0
    channel_order: Literal["rgb", "bgr"] = "rgb"
