"""Memory cells in their real shapes, and how many of them Yosys takes for a memory."""

from dataclasses import dataclass
from math import ceil

from twncc.targets.resources import Resources


@dataclass(frozen=True)
class MemoryShape:
    """One way to configure a cell: `depth` words of `bits` bits."""

    bits: int
    depth: int
    resources: Resources
    weight: float
    """The cell's cost in Yosys's library, by which Yosys chooses among shapes."""
    byte: int = 0
    """The bits that one write enable covers, if not the whole word."""
    by_use: float = 0
    """The part of `weight` that Yosys counts only for the bits in use."""


def kbit_blocks(blocks: int, *, weight: int, widths: int) -> tuple[MemoryShape, ...]:
    """A cell of `blocks` times 18 kbit. Each step in width halves its depth."""
    return tuple(
        MemoryShape(bits, blocks * 16384 >> step, Resources(block_ram=blocks), weight, byte=9)
        for step, bits in enumerate((1, 2, 4, 9, 18, 36, 72)[:widths])
    )


@dataclass(frozen=True)
class Tiling:
    """A memory as `banks` runs of `shape.depth` words, laid side by side across `cells` cells."""

    shape: MemoryShape
    cells: int
    banks: int


def tile(shapes: tuple[MemoryShape, ...], bits: int, depth: int, *, written: bool) -> Tiling:
    """The tiling that Yosys's `memory_libmap` picks: it weighs cells against multiplexers."""

    def tiling(shape: MemoryShape) -> Tiling:
        banks = ceil(depth / shape.depth)
        # Two banks share a cell only where they can be written apart.
        unit = min(shape.byte or shape.bits, shape.bits) if written else 1
        return Tiling(shape, ceil(banks * ceil(bits / unit) * unit / shape.bits), banks)

    def weight(tiling: Tiling) -> float:
        decoders = tiling.banks if written and tiling.banks > 1 else 0
        shape = tiling.shape
        unused = tiling.cells - tiling.banks * bits / shape.bits
        return (
            tiling.cells * shape.weight
            - unused * shape.by_use
            + ((tiling.banks - 1) * bits + decoders) / 2
        )

    return min(map(tiling, shapes), key=weight)
