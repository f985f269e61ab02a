"""A calibration in progress: the graph so far, and the roundings that rules can ask of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from twncc.fixed import Format, Reals
from twncc.ir.layer import Layer
from twncc.passes.draft import Draft
from twncc.passes.formats import closest_format, covering_format
from twncc.passes.pending import Pending
from twncc.passes.real import Quantizer, is_power_of_two

OUTPUT_BITS = 4
"""How much wider an output is than an activation."""
_CHANNEL_HEADROOM = 1.25
_FINEST_CHANNEL = 1 / 16


@dataclass(frozen=True)
class Outlook:
    """How a tensor leads to the model's own quantisers, whose thresholds rounding would move."""

    guarded: bool = False
    """Some path leads to one."""
    awaited: bool = False
    """Every path does, with no product or rounded table on the way."""
    stepped: bool = False
    """Every path does, through layers that thresholds can take in."""
    poolable: bool = False
    """As `stepped`, and a max-pool could wait until after the quantiser."""

    @staticmethod
    def of_all(readers: Sequence["Outlook"]) -> "Outlook":
        if not readers:
            return Outlook()
        return Outlook(
            any(reader.guarded for reader in readers),
            all(reader.awaited for reader in readers),
            all(reader.stepped for reader in readers),
            all(reader.poolable for reader in readers),
        )


@dataclass(frozen=True)
class Site:
    """A layer's place in its graph."""

    before: Outlook
    """Of its inputs, if it were their only reader."""
    after: Outlook
    alone: bool
    """Whether it is the only reader of its first input."""
    readers: tuple[Layer, ...]
    """None if its result is an output, which no reader can then take in."""


@dataclass(frozen=True, eq=False)
class Activation:
    """A tensor of the draft: its values on the frames, and the two `bounds` of each channel.

    `pending` is how fusion holds it. `summed` says that it has been widened since it was last
    rounded, and `own` that it follows from the model's own quantisers with no product between.
    """

    tensor: int
    x: Reals
    bounds: Reals
    pending: Pending
    summed: bool = False
    own: bool = False
    rounded: dict[int, "Activation"] = field(default_factory=dict, init=False)
    """By their bits, the roundings of it that all its readers share."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each layer that joins the `draft` is handed to `fuse` at once, with the tensors it reads.

    `convert` explains `headroom`, `bits` and `exact`.
    """

    draft: Draft
    fuse: Callable[[Layer, Sequence[int]], Pending]
    headroom: float | None
    bits: int
    exact: bool

    def apply(
        self,
        layer: Layer,
        inputs: Sequence[Activation],
        bounds: Reals,
        *,
        summed: bool = False,
        own: bool = False,
    ) -> Activation:
        sources = [activation.tensor for activation in inputs]
        tensor = self.draft.add(layer, *sources)
        x = layer.real(*(activation.x for activation in inputs))
        return Activation(tensor, x, bounds, self.fuse(self.draft.layers[-1], sources), summed, own)

    def settled(
        self, value: Activation, site: Site, *, extra: int = 0, per_channel: bool = False
    ) -> Activation:
        """`value` in an activation's width, unless rounding would spoil the model's own.

        `extra` bits widen it. `per_channel` says that its reader adds up no two channels.
        """
        pending = value.pending
        if site.before.awaited or (value.own and (site.after.guarded or not np.ptp(pending.step))):
            return value
        shared = value.rounded.get(self.bits)
        if shared and is_power_of_two(shared.pending.step):
            return shared
        bits = self.bits + extra
        if bits not in value.rounded:
            choose = covering_format if self.headroom else closest_format
            quantizer = Quantizer.of(self.fresh_name(), choose(self.seen(value), bits=bits))
            rectified, top = pending.clipped_alike and pending.low[0] == 0, pending.high[0]
            if rectified and not extra and 0 < top < quantizer.ends[1]:
                # With this step, saturation is the clip of a ReLU6.
                quantizer = replace(quantizer, step=top / quantizer.high)
            # Per-channel steps cost nothing if a multiplier makes them and no sum mixes them.
            if per_channel and site.alone and not self.headroom and np.ptp(pending.step):
                quantizer = _per_channel(quantizer, self._extremes(value), pending)
            value.rounded[bits] = self.quantize(value, quantizer)
        return value.rounded[bits]

    def round(self, value: Activation, format: Format) -> Activation:
        return self.quantize(value, Quantizer.of(self.fresh_name(), format))

    def quantize(self, value: Activation, quantizer: Quantizer, *, own: bool = False) -> Activation:
        if not own:
            low, high = self._extremes(value)
            quantizer = replace(quantizer, likely=(low, high))
        bounds = quantizer.value(quantizer.levels(value.bounds))
        return self.apply(quantizer, [value], bounds, own=own)

    def seen(self, value: Activation) -> Reals:
        """The values that a format for `value` should suit."""
        return self._extremes(value) if self.headroom else value.x

    def fresh_name(self) -> str:
        return self.draft.fresh("scale", numbered=True)

    def _extremes(self, value: Activation) -> Reals:
        """Each channel's least and greatest value, moved apart by the headroom."""
        columns = value.x.reshape(-1, value.x.shape[-1])
        low, high = columns.min(axis=0), columns.max(axis=0)
        if not self.headroom:
            return np.stack([low, high])
        # A channel that a ReLU held at zero on these frames may wake on others.
        spread = np.maximum(high - low, np.median(high - low) * value.pending.clipped)
        margin = spread * (self.headroom - 1) * (1 if value.pending.clipped else 0.5)
        return np.stack([low - margin, high + margin]).clip(*value.bounds)


def _per_channel(quantizer: Quantizer, extremes: Reals, pending: Pending) -> Quantizer:
    """`quantizer` with finer steps for the channels that use little of its range."""
    used = np.abs(extremes).max(axis=0) * _CHANNEL_HEADROOM / quantizer.ends[1]
    finer = replace(quantizer, step=quantizer.step * used.clip(_FINEST_CHANNEL, 1))
    # One format has to make the clips of all channels.
    clips = finer.levels(np.stack([pending.low, pending.high]))
    return quantizer if np.ptp(clips, axis=1).any() else finer
