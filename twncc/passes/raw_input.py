"""Moving the host's step into the hardware, for a design that a sensor feeds directly."""

import re
from dataclasses import astuple, replace

import numpy as np
from numpy.typing import NDArray

from twncc.errors import TwnccError
from twncc.fixed import Format, Reals
from twncc.ir.check import within
from twncc.ir.formats import check_format
from twncc.ir.graph import Network
from twncc.ir.ops import Affine

_MOST_NOISE = 0.05
"""The share of a channel's standard deviation that rounding to the sensor's counts may add."""
_WIDEST = 32
_GUARD_BITS = 4
"""A scale is rounded so finely that it moves no result by more than a sixteenth of a step."""


def parse_format(text: str) -> Format:
    """A sensor's format, such as `s16`, `u12` or `s16.14`."""
    found = re.fullmatch(r"([su])(\d{1,3})(?:\.(-?\d{1,3}))?", text.strip().lower())
    if found is None:
        raise TwnccError(
            f"--raw-input is {text!r}; give s (signed) or u (unsigned) and the sensor's bits, as "
            "in s16 or u12, and any fraction bits after a point, as in s16.14"
        )
    format = Format(int(found[2]), int(found[3] or 0), signed=found[1] == "s")
    with within("--raw-input"):
        check_format(format)
    return format


def check_raw_range(raw: Format, frames: Reals, *, source: str) -> None:
    """Refuse `frames` that are not in the units of `raw`, and so would saturate or vanish."""
    columns = frames.reshape(-1, frames.shape[-1])
    lost = np.flatnonzero(_lost_channels(raw, columns))
    if not lost.size:
        return
    values, (low, high) = columns[:, lost[0]], np.ldexp(astuple(raw.interval), -raw.frac)
    which = f"the values of channel {lost[0]}" if columns.shape[1] > 1 else "the values"
    wider = (_finest(columns, bits, signed=raw.signed) for bits in range(raw.bits, _WIDEST + 1))
    holding = next((format for format in wider if not _lost_channels(format, columns).any()), None)
    advice = f"{holding} holds them" if holding else "give every channel in the sensor's counts"
    raise TwnccError(
        f"{source}: {which} run from {values.min():.4g} to {values.max():.4g}, and "
        f"--raw-input {raw} holds {low:g} to {high:g} in steps of {2.0**-raw.frac:g}. "
        f"Give the fraction bits that turn the sensor's counts into these units; {advice}"
    )


def _lost_channels(raw: Format, columns: Reals) -> NDArray[np.bool_]:
    counts, span = np.ldexp(columns, raw.frac), raw.interval
    # Data scaled to full range ends at a power of two, one count past the format.
    saturated = (counts.min(axis=0) < span.low - 0.5) | (counts.max(axis=0) > span.high + 1)
    noise = (np.rint(counts) - counts).std(axis=0)
    blurred = (np.ptp(counts, axis=0) > 0) & (noise > _MOST_NOISE * counts.std(axis=0))
    return np.asarray(saturated | blurred)


def _finest(values: Reals, bits: int, *, signed: bool) -> Format:
    """The finest format of `bits` bits whose range holds `values`."""
    signed = signed or bool(values.min() < 0)
    _, integer_bits = np.frexp(np.abs(values).max())
    return Format(bits, bits - signed - int(integer_bits), signed)


def with_raw_input(network: Network, raw: Format) -> Network:
    """`network` for inputs in the format `raw`, with `mean` and `scale` as its first layer."""
    host = network.input
    scale, mean = (np.broadcast_to(values, host.shape[-1]) for values in (host.scale, host.mean))
    input = replace(host, format=raw, mean=0.0, scale=1.0)
    same = Format(raw.bits, host.format.frac, raw.signed) == host.format
    if same and not mean.any() and (np.ldexp(scale, host.format.frac - raw.frac) == 1).all():
        return network  # The host's step changes no integer.
    # The error grows with the distance from the mean, which the result's format bounds.
    least = np.abs(scale[scale != 0]).min() if scale.any() else 1.0
    frac = host.format.bits + _GUARD_BITS - 1 - int(np.floor(np.log2(least)))
    a = np.ldexp(np.rint(np.ldexp(scale, frac)), -frac)
    frac = max(frac, host.format.frac + _GUARD_BITS - raw.frac)  # The offset is rounded too.
    taken = {layer.name for layer in network.layers}
    name = next(name for n in range(len(taken) + 1) if (name := f"scale{n or ''}") not in taken)
    first = Affine(name, a, -mean * a + 0.0, frac, host.format, "nearest")
    return replace(network, inputs=(input,), layers=network.layers_behind(first))
