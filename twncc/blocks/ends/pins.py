"""The ports of a top module, and the attributes by which Vivado's block design knows its buses."""

import re
from collections.abc import Iterable

from amaranth.lib.wiring import In, Member, Out

from twncc.blocks.ends.adapters import Adapters
from twncc.blocks.ends.buses import REGISTERS

_INTERFACES = {"s_axis": "axis", "m_axis": "axis", "s_axi": "aximm"}


def pins(adapters: Adapters) -> dict[str, Member]:
    members = {"aclk": In(1), "aresetn": In(1)}
    if adapters.ends.bus:
        return members | REGISTERS[adapters.ends.bus].pins | {"irq": Out(1)}
    for port in (side.port for side in (*adapters.inputs, *adapters.outputs)):
        along, against = (In, Out) if port.is_input else (Out, In)
        signals = {"tdata": along(port.word_bits), "tvalid": along(1), "tready": against(1)}
        signals |= {name: along(bits) for name, bits in port.marks.items()}
        members |= {f"{port.name}_{name}": member for name, member in signals.items()}
        if port.ends.framed and not port.is_input:
            members[port.error_pin] = Out(1)
    return members


def vivado_attributes(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each pin that is a clock, a reset, an interrupt or part of an AXI interface."""
    roles, buses = {}, {}
    for name in names:
        bus, _, signal = name.rpartition("_")
        if kind := _INTERFACES.get(re.sub(r"\d", "", bus)):
            roles[name] = buses[bus] = f"interface:{kind}:1.0 {bus} {signal.upper()}"
        elif name == "irq":
            roles[name] = "signal:interrupt:1.0 irq INTERRUPT"
    roles |= {"aclk": "signal:clock:1.0 aclk CLK", "aresetn": "signal:reset:1.0 aresetn RST"}
    clocked = f"ASSOCIATED_BUSIF {':'.join(buses)}, " if buses else ""
    parameters = {
        "aclk": f"{clocked}ASSOCIATED_RESET aresetn",
        "aresetn": "POLARITY ACTIVE_LOW",
        "irq": "SENSITIVITY LEVEL_HIGH",
        "s_axi_awaddr": "PROTOCOL AXI4LITE",
    }
    attributes = {name: {"X_INTERFACE_INFO": f"xilinx.com:{role}"} for name, role in roles.items()}
    for name in parameters.keys() & attributes.keys():
        attributes[name]["X_INTERFACE_PARAMETER"] = parameters[name]
    return attributes
