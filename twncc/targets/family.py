"""A family of FPGAs, and what it charges for multiplexers, multipliers and memories."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import product
from math import ceil, inf
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from twncc.targets.adders import AdderModel
from twncc.targets.flow import Flow
from twncc.targets.memories import MemoryShape, tile
from twncc.targets.resources import Resources, registers
from twncc.targets.toolchain import BoardSupport, Placer

if TYPE_CHECKING:
    from twncc.targets.cells import Cells

PRICES = Resources(luts=1, flip_flops=0.25, lut_ram=1, block_ram=64, spram=64, dsps=100)
"""What one of each resource is worth in LUTs, unless a family says otherwise."""
LACKING = 1e9
"""The price of a resource that a part does not have."""
_PLAIN_SUM_BITS = 3


@dataclass(frozen=True)
class Storage:
    """A memory with a registered read port: its cost, and the attributes that make it cost that."""

    resources: Resources
    attrs: dict[str, str]


@dataclass(frozen=True)
class Dsp:
    """A hard multiplier, and how Yosys cuts a wider product to fit it."""

    operand_bits: tuple[int, int]
    """The widest signed operands, the wider first."""
    piece_bits: int
    """The bits that each further DSP adds to an operand."""
    least_product_bits: int
    least_operand_bits: int = 2
    registers: bool = False
    """Whether Yosys moves the registers around a product into the DSP."""
    highest_mhz: float = inf
    """What the data sheet allows a DSP as twncc uses it."""
    ns: float | None = None
    """From operand to product, with routing. If given, a product that takes several DSPs gets a
    register after each where the clock needs that."""
    wide_mhz: float = inf
    """Without `ns`: above this clock, operands that are both too wide for it get registers."""

    def takes(self, left_bits: int, right_bits: int) -> bool:
        wide_enough = min(left_bits, right_bits) >= self.least_operand_bits
        return wide_enough and left_bits + right_bits >= self.least_product_bits

    def resources(self, wide: int, narrow: int) -> Resources:
        """A DSP for each pair of pieces, but LUTs for the small ones, and adders to join them."""
        pairs = list(product(*map(self._pieces, (wide, narrow), self.operand_bits)))
        small = sum(2 * a * b for a, b in pairs if not self.takes(a, b))
        joins = (len(pairs) - 1) * (narrow + wide - self.piece_bits)
        return Resources(small + joins, dsps=sum(self.takes(*pair) for pair in pairs))

    def _pieces(self, bits: int, most: int) -> list[int]:
        whole = max(ceil((bits - most) / self.piece_bits), 0)
        return [self.piece_bits] * whole + [bits - whole * self.piece_bits]


@dataclass(frozen=True)
class AdderLuts:
    """What an adder of two operands takes in a tree."""

    per_bit: float = 1
    ends: float = 0
    """For the top and bottom of a whole word's carry chain."""
    digits: tuple[float, ...] = (2, 2, 3)
    """For digits of 1 bit, 2 bits and so on. Each further bit takes `per_bit` more."""

    def serial(self, digit_width: int) -> float:
        further = max(digit_width - len(self.digits), 0)
        return self.digits[:digit_width][-1] + further * self.per_bit


@dataclass(frozen=True, eq=False)
class Fabric:
    """What the FPGAs of a family are made of."""

    usual_mhz: float
    """The clock that a design is made for if none is given."""
    highest_mhz: float
    """A rule of thumb for the slowest speed grade: a whole design seldom runs faster."""
    lut_inputs: int
    mux_luts: float
    """LUTs for each way of a wide multiplexer."""
    rom_luts: float
    """LUTs for each `2**lut_inputs` words of one column of a deep constant memory."""
    counter_luts: float
    """The further LUTs for each bit of a counter that depends on more bits than a LUT takes."""
    adders: AdderModel
    dsp: Dsp
    lut_ram: tuple[MemoryShape, ...]
    block_ram: tuple[MemoryShape, ...]
    spram: tuple[MemoryShape, ...] = ()
    adder_luts: AdderLuts = AdderLuts()
    chain_ends: float = 0
    """The LUTs with which an adder's carry chain starts and ends."""
    gate_luts: float = 1
    """What Yosys takes, as it aims at speed, for each LUT that a wide gate needs."""
    fewest_loads: int = 0
    """A clock enable or reset of fewer flip-flops is built in their LUTs."""
    joined_luts: int = 1
    """How many LUTs a slice's own multiplexers join into one function of more inputs."""
    shift_register: int = 0
    """The clocks of delay that one LUT can hold."""
    logic: tuple[str, Resources] = ("LUTs", Resources(luts=1, lut_ram=1))
    """What a device's `luts` are called, and what takes one."""
    fill: float = 0.8
    """The share of the LUTs and flip-flops that a design can take, and still be routed."""

    @property
    def block_kbit(self) -> int:
        """The size of what `Resources.block_ram` counts."""
        sizes = (shape.bits * shape.depth / shape.resources.block_ram for shape in self.block_ram)
        return round(max(sizes) / 1024)


class Style(NamedTuple):
    """Where a layer's memories and multipliers go. The solver weighs each style as an option."""

    memories: Literal["cheapest", "block", "no LUT RAM"] | float = "cheapest"
    """With a number, those that take at most so many LUTs stay out of block RAM."""
    multipliers: Literal["cheapest", "dsp", "logic"] = "cheapest"


def _plain_cells() -> "Cells":
    from twncc.targets.cells import Cells

    return Cells()


@dataclass(frozen=True)
class Family:
    """All that twncc knows of a family. Its prices and style place each memory and multiplier."""

    name: str
    """Its module's name, and its `--target`."""
    title: str
    fabric: Fabric
    prices: Resources
    """What one of each resource is worth, in LUTs."""
    flow: Flow
    devices: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, compare=False)
    """By name, the other keys of each device's file."""
    make_cells: Callable[[], "Cells"] = _plain_cells
    """Called only when hardware is built or costed, since Amaranth is slow to load."""
    portable: bool = False
    """Whether the Verilog leaves RAMs and multipliers for the synthesis tool to place."""
    slow_enables: bool = False
    """Whether a serial tree's clock enable may arrive too late to drive its handshake too."""
    style: Style = Style()  # noqa: RUF009 (a tuple)
    placer: Placer | None = None
    """None where only the maker's own tools can place a design."""
    vendor_script: str | None = None
    """The script for those tools in a design's folder, if there is one."""
    board_support: BoardSupport | None = None

    @cached_property
    def cells(self) -> "Cells":
        return self.make_cells()

    @property
    def lut_inputs(self) -> int:
        return self.fabric.lut_inputs

    @property
    def adders(self) -> AdderModel:
        return self.fabric.adders

    @property
    def cuts_ready_paths(self) -> bool:
        """Whether `ready` gets further skid buffers where they are cheap.

        Where the tool picks the memories, a FIFO may be a block RAM that lies far from its reader.
        """
        return self.portable

    @property
    def shift_register(self) -> int:
        """The clocks of delay that one LUT can hold, on a part whose LUTs can be memory."""
        return self.fabric.shift_register if self.prices.lut_ram < LACKING else 0

    def price(self, resources: Resources) -> float:
        """One figure by which to compare two ways of building something."""
        return self.prices.dot(resources)

    def memory_rank(self, way: Resources) -> tuple[bool, float]:
        """Orders the ways to build a memory: those that suit its style first, then by price."""
        match style := self.style.memories:
            case "cheapest":
                suits = True
            case "block":
                suits = bool(way.block_ram or way.spram)
            case "no LUT RAM":
                suits = not way.lut_ram
            case _:
                suits = not way.block_ram and self.price(way) <= style
        return not suits or self.price(way) >= LACKING, self.price(way)

    def repriced(self, **prices: float) -> "Family":
        return replace(self, prices=replace(self.prices, **prices))

    def mux(self, ways: int) -> float:
        """The LUTs that choose one bit of `ways`."""
        if ways <= self.lut_inputs - 2:
            return min(ways - 1, 1)
        return (ways - 1) * self.fabric.mux_luts

    def gate(self, inputs: int) -> float:
        """The LUTs of a simple function of so many bits, such as whether any is set."""
        least = max(ceil((inputs - 1) / (self.lut_inputs - 1)), 0)
        return least * self.fabric.gate_luts if least > 1 else least

    def table(self, leaves: int) -> float:
        """The LUTs for one bit of a constant table that fills `leaves` of them."""
        if leaves <= self.fabric.joined_luts:
            return 1 << (leaves - 1).bit_length() if leaves else 0
        return leaves * self.fabric.rom_luts - 1

    def enable(self, bits: int) -> int:
        """The LUTs for a clock enable of so many flip-flops, whose own LUTs have no room for it."""
        return bits * (bits < self.fabric.fewest_loads)

    def adder(self, bits: int) -> float:
        """The LUTs of an adder whose sum has `bits` bits. The shortest need no carry chain."""
        return max(bits, 0) + self.fabric.chain_ends * (bits > _PLAIN_SUM_BITS)

    def comparator(self, bits: int, *, constant: bool = False) -> float:
        """The LUTs that tell which of two words is less."""
        if bits * (1 if constant else 2) <= self.lut_inputs:
            return 1
        if self.lut_inputs > 4:
            # Each place of the carry chain compares several bits.
            return bits * (0.35 if constant else 0.75)
        return self.adder(bits) - constant

    def serial_adder(self, digit_width: int) -> float:
        """The LUTs of an adder of two digits."""
        chained = self.adders.chained(digit_width)
        if chained == 1:
            return self.fabric.adder_luts.serial(digit_width)
        return (2 * ceil((chained * (digit_width + 1) + 1) / 2) + self.fabric.chain_ends) / chained

    def delay_line(self, bits: int, clocks: int) -> Resources:
        """A chain of registers with one enable, no reset, and no reader but the next."""
        if self.shift_register and clocks > 2:
            return Resources(lut_ram=bits * ceil(clocks / self.shift_register))
        return registers(bits * clocks)

    def multiplier(self, left_bits: int, right_bits: int, *, terms: int | None = None) -> Resources:
        """A product of signed words. A constant on the right has `terms` non-zero signed digits."""
        dsp, (narrow, wide) = self.fabric.dsp, sorted((left_bits, right_bits))
        three = self.adders.most_operands == 3
        if terms is None:
            # An operand's sign is as often a zero that was put above it, which takes no row.
            gates = (narrow - 0.5) * wide * (0.4 if three else 1)
            logic = Resources(gates + (narrow - 1.5) * self.adder(wide))
        else:
            # Only the last adder is registered, and so takes a third operand for nothing.
            adders = max(terms - 1, 0) - (three and terms in (3, 7, 8, 9))
            logic = Resources(adders * self.adder(left_bits + 1))
        if not (logic.luts and dsp.takes(wide, narrow)):
            return logic
        hard = dsp.resources(wide, narrow)
        if self.portable or (self.style.multipliers == "dsp" and self.price(hard) < LACKING):
            return hard
        return logic if self.style.multipliers == "logic" else min(hard, logic, key=self.price)

    @property
    def spares_blocks(self) -> bool:
        return not isinstance(self.style.memories, str)

    def ram(self, bits: int, depth: int, *, single_port: bool = False) -> Storage:
        """A memory of which no word is read on the clock that it is written.

        With `single_port`, reads and writes share one address, and never share a clock.
        """
        return _ram(self, bits, depth, single_port)

    def rom(self, bits: int, depth: int) -> Storage:
        return _rom(self, bits, depth)


@lru_cache(maxsize=1 << 16)
def _ram(family: Family, bits: int, depth: int, single_port: bool) -> Storage:
    fabric = family.fabric
    cells = {"distributed": fabric.lut_ram, "block": fabric.block_ram}
    cells["huge"] = fabric.spram if single_port else ()
    styles = {
        "registers": Resources(bits * family.mux(depth) + depth, bits) + registers(bits * depth)
    }
    for style, shapes in cells.items():
        if shapes:
            styles[style] = _tiled(family, shapes, bits, depth, written=True)
    style = min(styles, key=lambda name: family.memory_rank(styles[name]))
    attrs = {"no_rw_check": "1"} | ({} if family.portable else {"ram_style": style})
    return Storage(styles[style], attrs)


@lru_cache(maxsize=1 << 16)
def _rom(family: Family, bits: int, depth: int) -> Storage:
    logic = _rom_in_luts(family, bits, depth)
    block = _tiled(family, family.fabric.block_ram, bits, depth, written=False)
    if family.memory_rank(block) < family.memory_rank(logic):
        # Left to itself, Yosys makes thousands of LUTs of a wide memory of 256 words.
        return Storage(block, {"rom_style": "block"})
    return Storage(logic, {} if family.portable else {"rom_style": "logic"})


def _rom_in_luts(family: Family, bits: int, depth: int) -> Resources:
    # Equal columns are built once, and a constant one not at all.
    patterns = 2.0 ** min(depth, 32)
    columns = (patterns - 2) * (1 - (1 - 1 / patterns) ** bits)
    if depth <= 4:
        # Most are a bit of the address, at most with a reset.
        return Resources(columns / 3 * (depth > 2)) + registers(columns)
    luts = columns * family.table(ceil(depth / (1 << family.lut_inputs)))
    # The column of a few words often has a set or reset in place of its last LUT input.
    return Resources(luts, columns, lone_flip_flops=columns * 2 / depth)


def _tiled(
    family: Family, shapes: tuple[MemoryShape, ...], bits: int, depth: int, *, written: bool
) -> Resources:
    tiling = tile(shapes, bits, depth, written=written)
    decoders = tiling.banks if written and tiling.banks > 1 else 0
    # LUT RAM is read at once, so its register is made of flip-flops.
    held = bits if tiling.shape.resources.lut_ram else (tiling.banks - 1).bit_length()
    around = Resources(bits * family.mux(tiling.banks) + decoders) + registers(held)
    return tiling.shape.resources * tiling.cells + around
