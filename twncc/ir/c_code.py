"""What a layer gives to the C model: the body of one function, and the arrays that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import dedent, indent

from numpy.typing import ArrayLike

from twncc.fixed import Format, Ints
from twncc.ir.windows import SINGLE_ROW, Axis


@dataclass(frozen=True, eq=False)
class CCode:
    """C99 statements that fill the array `y` from `x`, or in a join from `x0`, `x1` and so on.

    These hold `value`s in row-major order. `body` may read `constants` by name, as flat arrays,
    and call the helper functions of hdl_templates/c_model.c.j2.
    """

    body: str
    constants: Mapping[str, ArrayLike] = field(default_factory=dict)
    """Integers, of one or two axes."""
    state: int = 0
    """In a stream, the size of the array `state`, which lasts from call to call. `body` then also
    sees `start`: the position in `x` at which the signal begins."""


def loop(index: str, count: int, *body: str) -> str:
    """A `for` loop around the statements `body`."""
    head = f"for (long {index} = 0; {index} < {count}; {index}++)"
    lines = indent("\n".join(dedent(part).strip() for part in body if part), "    ")
    return f"{head} {{\n{lines}\n}}" if "\n" in lines else f"{head}\n{lines}"


def window_loops(axes: Sequence[Axis], *, channels: int, outputs: int, start: str, tap: str) -> str:
    """Loops that set each position's `outputs` values to `start`, and then run `tap` on its window.

    `tap` runs for each tap that is not padding. It sees the `channels` values under the tap as
    `cell`, the position's values as `y`, and the tap's row and column in the kernel as `i` and `j`.
    """
    down, across = (SINGLE_ROW, *axes)[-2:]
    outside = f"r < 0 || r >= {down.size} || c < 0 || c >= {across.size}"
    taps = loop(
        "j",
        across.kernel,
        f"const long r = {_cell('row', 'i', down)}, c = {_cell('column', 'j', across)};",
        f"if ({outside})\n    continue;" * any(axis.padded for axis in axes),
        f"const value *cell = &x[(r * {across.size} + c) * {channels}];",
        tap,
    )
    position = loop("k", outputs, f"y[k] = {start};"), loop("i", down.kernel, taps)
    return loop("row", down.outputs, loop("column", across.outputs, *position, f"y += {outputs};"))


def _cell(output: str, tap: str, axis: Axis) -> str:
    def times(name: str, factor: int) -> str:
        return name if factor == 1 else f"{name} * {factor}"

    cell = f"{times(output, axis.stride)} + {times(tap, axis.dilation)}"
    return f"{cell} - {axis.before}" if axis.before else cell


def c_bounds(format: Format, channel: str, *, prefix: str = "") -> tuple[str, dict[str, Ints]]:
    """The last two arguments of `saturate` for the channel with that index, and their tables."""
    if not format.channel_bits:
        return f"{format.interval.low}, {format.interval.high}", {}
    tables = dict(zip((f"{prefix}lows", f"{prefix}highs"), format.bounds, strict=True))
    return ", ".join(f"{name}[{channel}]" for name in tables), tables
