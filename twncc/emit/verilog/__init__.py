"""Amaranth components as Verilog-2005 that people can read.

Amaranth's own back end goes through a bit-level netlist and Yosys. That loses the statements'
structure, needs lint waivers, and takes minutes and gigabytes on a large layer. This one prints the
elaborated statements as they stand. The tests prove it equivalent to Amaranth's, and it raises
`NotImplementedError` on any construct that it does not know.
"""

import gc
import re

from amaranth.lib import wiring

from twncc.emit.verilog.hierarchy import elaborate
from twncc.emit.verilog.modules import print_modules

# Tools obey a comment that starts with one of these words.
_DIRECTIVE = re.compile(r"\s*(verilator|synopsys|synthesis|pragma|cadence|ambit)", re.IGNORECASE)


def to_verilog(component: wiring.Component, *, name: str, summary: str) -> str:
    """The text of one file that defines the module `name`, opening with `summary` as a comment.

    A port is named by its path in the signature, joined with `_`. The `sync` domain adds the
    ports `clk` and `rst`, unless the component defines it. Submodule `a` is the module `name_a`.
    """
    collecting = gc.isenabled()
    # A large tree makes millions of objects and no garbage; scanning them doubles the time.
    gc.disable()
    try:
        modules = print_modules(elaborate(component, name=name))
    finally:
        if collecting:
            gc.enable()
    return "".join(map(_comment, summary.splitlines())) + "\n" + modules


def _comment(line: str) -> str:
    text = "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in line)
    return f"// {'- ' if _DIRECTIVE.match(text) else ''}{text}".rstrip() + "\n"
