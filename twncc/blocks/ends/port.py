"""One stream at the edge of a design, and how its frames are cut into the words of `tdata`."""

from dataclasses import dataclass
from math import prod

from amaranth.hdl import Value

from twncc.blocks.ends.options import Ends
from twncc.blocks.stream import Beat, pack, unpack


def port_names(count: int, *, is_input: bool) -> list[str]:
    """What the pins of each port on one side begin with. They are numbered if there are several."""
    side = "s" if is_input else "m"
    return [f"{side}{number if count > 1 else ''}_axis" for number in range(count)]


@dataclass(frozen=True)
class StreamPort:
    """Carries frames of `shape`, which the layer beside it takes or gives in beats of `beat`.

    A packet is what ends in `tlast`: a row of a video's image, and else a frame. Each starts on a
    new word.
    """

    name: str
    is_input: bool
    beat: Beat
    shape: tuple[int, ...]
    ends: Ends

    @property
    def beats(self) -> int:
        """In a frame."""
        return prod(self.shape) // self.beat.lanes

    @property
    def lane_bits(self) -> int:
        """Whole bytes. Packed values are as wide as an integer type of C."""
        size = -(-self.beat.interval.bits // 8)
        return 8 << (size - 1).bit_length() if self.ends.word_bits else 8 * size

    @property
    def beat_bits(self) -> int:
        return self.beat.lanes * self.lane_bits

    @property
    def word_bits(self) -> int:
        return self.ends.word_bits or self.beat_bits

    @property
    def beat_words(self) -> int:
        """The words that a packet's first beat spans."""
        return -(-self.beat_bits // self.word_bits)

    @property
    def delay(self) -> int:
        """The clocks from an input's first word to its first beat."""
        if self.word_bits == self.beat_bits and not (self.ends.framed or self.ends.bus):
            return 0
        return 1 + (self.beat_words - 1) * self.ends.word_clocks

    @property
    def error_pin(self) -> str:
        """What marks an output's damaged frames."""
        return f"frame_error{self.number}"

    @property
    def number(self) -> str:
        """Empty for the only port on its side."""
        return self.name[1:].removesuffix("_axis")

    @property
    def is_video(self) -> bool:
        return self.ends.framing == "video" and (self.is_input or len(self.shape) == 3)

    @property
    def packets(self) -> int:
        """In a frame."""
        return self.shape[0] if self.is_video and len(self.shape) == 3 else 1

    @property
    def packet_bits(self) -> int:
        return prod(self.shape) // self.packets * self.lane_bits

    @property
    def packet_words(self) -> int:
        return -(-self.packet_bits // self.word_bits)

    @property
    def words(self) -> int:
        """In a frame."""
        return self.packets * self.packet_words

    @property
    def last_keep(self) -> int:
        """The `tkeep` of a packet's last word."""
        return (1 << ((self.packet_bits - 1) % self.word_bits + 1) // 8) - 1

    @property
    def marks(self) -> dict[str, int]:
        """The width of each of the optional AXI4-Stream signals that it has."""
        widths = {
            "tkeep": (self.ends.port_bits or 0) // 8,
            "tlast": int(self.ends.framed or not self.is_input),
            "tuser": int(self.is_video),
        }
        return {name: bits for name, bits in widths.items() if bits and not self.ends.bus}

    @property
    def follows_keep(self) -> bool:
        """With no marks on frames, a transfer may end after any beat. Only `tkeep` says where."""
        return self.is_input and "tkeep" in self.marks and not self.ends.framed

    def extended(self, payload: Value) -> Value:
        """A beat with each lane `lane_bits` wide."""
        return pack(unpack(payload, self.beat), self.lane_bits)

    def narrowed(self, data: Value) -> Value:
        """The inverse of `extended`."""
        return self.beat.pack(data.word_select(n, self.lane_bits) for n in range(self.beat.lanes))
