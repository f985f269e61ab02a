"""Amaranth components as Verilog files."""

import gc
import os
import re

from amaranth.back import verilog
from amaranth.lib import wiring


def to_verilog(component: wiring.Component, *, name: str, summary: str) -> str:
    """The text of one file that defines the module `name`, opening with `summary` as a comment."""
    os.environ["AMARANTH_USE_YOSYS"] = "builtin"
    gc.disable()
    try:
        text: str = verilog.convert(component, name=name, emit_src=False, strip_internal_attrs=True)
    finally:
        gc.enable()
    text = re.sub(rf"\\({name}\.[\w.$]+) ", lambda m: re.sub(r"\W", "_", m[1]) + " ", text)
    comment = "".join(f"// {line}".rstrip() + "\n" for line in summary.splitlines())
    rules = ["WIDTH", "CASEINCOMPLETE", "CASEOVERLAP", "UNSIGNED", "CMPCONST", "UNOPTFLAT"]
    waivers = "".join(f"/* verilator lint_off {rule} */\n" for rule in rules)
    return f"{comment}/* verilator lint_save */\n{waivers}{text}/* verilator lint_restore */\n"
