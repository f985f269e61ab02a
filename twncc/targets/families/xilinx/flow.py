"""Synthesis for the 7 series."""

from twncc.targets.families.xilinx import slices
from twncc.targets.flow import Flow
from twncc.targets.resources import Area


class _WithoutHardBlocks(Flow):
    def script(self, top: str, *, until: str = "") -> list[str]:
        # The command's own first stage also reads every hard block of every Xilinx family. No
        # layer has one, and they take almost half of a small layer's time.
        return [
            "read_verilog -lib -specify +/xilinx/cells_sim.v",
            f"hierarchy -check -top {top}",
            f"{self.command} -top {top} -run prepare:{until}",
        ]


FLOW = _WithoutHardBlocks(
    "synth_xilinx -family xc7 -flatten -noiopad",
    {
        rf"LUT[1-6](_2)?|INV|{slices.ROUTE_THROUGH}|{slices.SPLIT}": Area(luts=1),
        r"FD[CPRS]E(_1)?": Area(flip_flops=1),
        r"SRLC?(16|32)E": Area(shift_registers=1),
        r"RAM(32|64)X1S": Area(lut_ram=1),
        r"RAM(32|64)X1D|RAM128X1S": Area(lut_ram=2),
        r"RAM(32|64)M|RAM128X1D|RAM256X1S": Area(lut_ram=4),
        r"RAMB18E1": Area(block_ram=1),
        r"RAMB36E1": Area(block_ram=2),
        r"DSP48E1": Area(dsps=1),
    },
    packing=slices.further_luts,
    standalone="synth_xilinx -top {top} -family xc7 -noiopad -noclkbuf",
)
