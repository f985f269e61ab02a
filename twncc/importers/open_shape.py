"""The sizes of a frame that a model leaves open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from twncc import limits
from twncc.errors import TwnccError

Shape = tuple[int, ...]


Declared = Sequence[int | None]
"""A model's input less its batch, with None for each size that is open."""


@dataclass(frozen=True)
class FrameSize:
    """`named` holds each `--input-shape`. `of_data` gives the shape of each input's frames."""

    named: tuple[Shape, ...] = ()
    of_data: Callable[[], tuple[Shape, ...]] | None = None

    def __post_init__(self) -> None:
        for shape in self.named:
            if not (0 < len(shape) <= 3 and min(shape) > 0):
                raise TwnccError(
                    f"--input-shape is {list(shape)}; it must be height, width and channels, "
                    "length and channels, or channels alone, each at least 1"
                )

    @cached_property
    def given(self) -> tuple[Shape, ...]:
        shapes = self.named or (self.of_data() if self.of_data else ())
        for shape in shapes:
            limits.check(prod(shape), limits.FRAME_VALUES, what="the number of values in a frame")
        return shapes

    def readings(self, given: Shape, *, channels_first: bool) -> list[Shape]:
        """What a `given` shape could be as a model's input, the likeliest first.

        A single channel may be left off. `channels_first` says that the model may have them so.
        """
        readings: list[Shape] = []
        for shape in (given, (*given, 1)):
            moved = [(shape[-1], *shape[:-1])] * channels_first
            # The option has its channels last, and data is mostly as the model takes it.
            readings += [*moved, shape] if self.named else [shape, *moved]
        return list(dict.fromkeys(readings))

    def fixed(self, inputs: Sequence[Declared], *, channels_first: bool = False) -> list[Shape]:
        """`inputs` with their open sizes filled in."""
        shapes, is_open = [], [None in declared for declared in inputs]
        for number, declared in enumerate(inputs):
            title = f"the model's input{f' x{number}' * (len(inputs) > 1)}"
            own = f"{title} has shape {list(declared)}".replace("None", "any")
            # A single --input-shape is for all the inputs that need one.
            if not is_open[number] and (not self.named or (len(self.named) == 1 and any(is_open))):
                shapes.append(tuple(size for size in declared if size is not None))
            elif not self.given:
                raise TwnccError(f"{own}; pass --data or --input-shape to fix its size")
            elif fitting := self._fitting(declared, number, len(inputs), channels_first):
                shapes.append(fitting[0])
            else:
                other = "--input-shape is" if self.named else "the data's frames have shape"
                raise TwnccError(f"{own}, and {other} {list(self._of(number, len(inputs)))}")
        return shapes

    def _fitting(self, declared: Declared, number: int, count: int, first: bool) -> list[Shape]:
        return [
            shape
            for shape in self.readings(self._of(number, count), channels_first=first)
            if len(shape) == len(declared)
            and all(own in (None, size) for own, size in zip(declared, shape, strict=True))
        ]

    def _of(self, number: int, count: int) -> Shape:
        """The shape that was given for that one of `count` inputs."""
        if len(self.named) == 1:
            return self.named[0]
        if len(self.given) != count:
            given = f"the data has frames for {len(self.given)}; name its arrays x0, x1 and so on"
            if self.named:
                given = f"--input-shape is given {len(self.named)} times; give it once for each"
            raise TwnccError(f"the model has {count} input(s), and {given}")
        return self.given[number]
