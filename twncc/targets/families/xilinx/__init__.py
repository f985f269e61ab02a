"""Xilinx 7-series."""

from typing import TYPE_CHECKING, Any

from twncc.targets.adders import AdderModel
from twncc.targets.families.xilinx.boards import BOARD_SUPPORT
from twncc.targets.families.xilinx.flow import FLOW
from twncc.targets.family import PRICES, AdderLuts, Dsp, Fabric, Family
from twncc.targets.memories import MemoryShape, kbit_blocks
from twncc.targets.resources import Resources

if TYPE_CHECKING:
    from twncc.targets.cells import Cells

_FABRIC = Fabric(
    usual_mhz=100,
    highest_mhz=250,
    lut_inputs=6,
    mux_luts=0.5,
    # Yosys maps a memory of over 256 words far worse than Vivado does.
    rom_luts=5,
    counter_luts=1.3,
    joined_luts=4,
    adders=AdderModel(stage=1.5, level=1.6, carry=0.03, third_operand=0.8, most_operands=3),
    adder_luts=AdderLuts(ends=0.3, digits=(1.9, 3, 5)),
    shift_register=32,
    dsp=Dsp((25, 18), piece_bits=17, least_product_bits=9, registers=True),
    lut_ram=(
        MemoryShape(6, 32, Resources(lut_ram=4), 8, by_use=7),
        MemoryShape(3, 64, Resources(lut_ram=4), 8, by_use=7),
    ),
    block_ram=(
        *kbit_blocks(1, weight=129, widths=6),
        *kbit_blocks(2, weight=257, widths=7),
        *kbit_blocks(4, weight=513, widths=1),
    ),
)


def _device(part: str, luts: int, lut_ram: int, blocks: int, dsps: int) -> dict[str, Any]:
    logic = {"luts": luts, "flip_flops": 2 * luts, "lut_ram": lut_ram}
    return {"part": part, **logic, "block_ram": blocks, "dsps": dsps}


_DEVICES = {
    "xc7z010": _device("xc7z010clg400-1", 17_600, 6_000, 120, 80),
    "xc7a35t": _device("xc7a35tcpg236-1", 20_800, 6_400, 100, 90),
    "xc7z020": _device("xc7z020clg400-1", 53_200, 17_400, 280, 220),
    "xc7a100t": _device("xc7a100tcsg324-1", 63_400, 19_000, 270, 240),
    "xc7a200t": _device("xc7a200tsbg484-1", 133_800, 46_200, 730, 740),
    "xc7k325t": _device("xc7k325tffg900-2", 203_800, 64_000, 890, 840),
}


def _cells() -> "Cells":
    from twncc.targets.families.xilinx.cells import XilinxCells

    return XilinxCells()


XILINX = Family(
    "xilinx",
    "Xilinx 7-series",
    _FABRIC,
    PRICES,
    FLOW,
    _DEVICES,
    make_cells=_cells,
    vendor_script="synth/vivado.tcl",
    board_support=BOARD_SUPPORT,
)
