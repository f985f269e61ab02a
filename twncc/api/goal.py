"""What a design is for: the options of `gen` that shape the hardware."""

from dataclasses import dataclass, field, replace
from math import inf

from twncc import limits
from twncc.blocks.ends.options import Ends
from twncc.errors import CheckFailed, TwnccError
from twncc.ir.graph import Network
from twncc.passes.streaming import streaming_form
from twncc.progress import log
from twncc.schedule.context import Settings
from twncc.targets.devices import Device
from twncc.targets.families import family_named
from twncc.targets.family import Style


@dataclass(frozen=True, kw_only=True)
class Goal:
    """Each field is the option of that name. None leaves a choice to the scheduler."""

    serial: bool = False
    bw: int | None = None
    parallel_inputs: int | None = None
    input_interval: int | None = None
    target: str | None = None
    device: Device | None = None
    clock: float | None = None
    fps: float | None = None
    latency: int | None = None
    stream: bool = False
    hop: int | None = None
    sample_rate: float | None = None
    argmax: bool = False
    ends: Ends = field(default_factory=Ends)

    def __post_init__(self) -> None:
        if self.bw is not None and not self.serial:
            raise TwnccError(
                "--bw sets a network's digit width, so it needs --serial; "
                "word widths come from the network's file"
            )
        for name in ("bw", "parallel_inputs", "input_interval", "latency", "hop"):
            limits.check_count(getattr(self, name), what=f"--{name.replace('_', '-')}")
        limits.check(self.input_interval or 1, limits.INPUT_INTERVAL, what="--input-interval")
        limits.check_clock(self.clock)
        limits.check_fps(self.fps)
        self._check_stream()
        if self.has_rate and self.input_interval:
            option = "--fps" if self.fps else "--sample-rate"
            raise TwnccError(f"{option} and --input-interval both set the rate; give one")
        if self.device and self.target not in (None, self.device.target):
            raise TwnccError(
                f"{self.device.name} is in the {self.device.target} family, not {self.target}; "
                "leave out --target"
            )

    def _check_stream(self) -> None:
        if self.sample_rate is not None and not 0 < self.sample_rate < inf:
            raise TwnccError(f"--sample-rate is {self.sample_rate:g}; it is in Hz, and above 0")
        if not self.stream and (self.hop or self.sample_rate):
            option = "--hop" if self.hop else "--sample-rate"
            raise TwnccError(f"{option} is for an endless signal, so it needs --stream")
        if self.stream and self.fps:
            raise TwnccError("a stream has no frames; give --sample-rate in place of --fps")
        if self.stream and self.ends.framed:
            raise TwnccError("a stream has no frames to mark; leave out --framing")
        if self.stream and (self.parallel_inputs or 1) > 1:
            raise TwnccError("a stream takes one sample a beat; leave out --parallel-inputs")

    def form_of(self, network: Network) -> Network:
        """What the hardware computes: `network` with any argmax, or its streaming form."""
        if self.ends.bus:
            network.refuse_several_ports("--bus")
        if self.ends.framed and len(network.inputs) > 1:
            raise TwnccError(
                "--framing is for a network with one input: after a lost mark, several could not "
                "tell which of their frames belong together"
            )
        if self.stream and network.comparison and network.comparison.drifts:
            raise CheckFailed(
                f"in a stream, {network.comparison.drift_in_words}, or delete import.json to "
                "stream the network as it is"
            )
        if self.argmax:
            network = network.with_argmax()
            if network.ends_in_argmax and network.scores.channels == 1:
                log.warning("the network has one score at each position, so its argmax is always 0")
        return streaming_form(network, self.hop) if self.stream else network

    @property
    def has_rate(self) -> bool:
        return bool(self.fps or self.sample_rate)

    def frames_a_second(self, form: Network) -> float | None:
        """Of a network from `form_of`. A stream's frame is a hop."""
        return self.sample_rate / form.input.shape[0] if self.sample_rate else self.fps

    @property
    def rate(self) -> str | None:
        if self.sample_rate:
            return f"{self.sample_rate:,.10g} samples a second"
        if self.fps:
            return f"{self.fps:,.10g} frame{'' if self.fps == 1 else 's'} a second"
        return f"an input interval of {self.input_interval:,}" if self.input_interval else None

    @property
    def settings(self) -> Settings:
        """Before a device or a frame rate has chosen the input's rate."""
        family = self.device.family if self.device else family_named(self.target or "generic")
        fitted, interval = bool(self.device or self.has_rate), self.input_interval or 1
        if (self.clock or 0) > family.fabric.dsp.highest_mhz:
            family = replace(family, style=Style(multipliers="logic"))
        return Settings(
            # Whole-word trees would only stand idle between a slow source's beats.
            serial=self.serial or interval > 1 or fitted,
            digit_width=self.bw,
            parallel_inputs=self.parallel_inputs or 1,
            input_interval=interval,
            family=family,
            clock_mhz=self.clock or (family.fabric.usual_mhz if fitted else None),
            fitted=fitted,
            ends=self.ends,
        )
