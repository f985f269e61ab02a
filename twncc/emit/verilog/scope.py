"""The names inside one Verilog module."""

# amaranth-stubs does not describe the fields of Amaranth's syntax tree.
# mypy: disable-error-code="attr-defined"

from collections import Counter

from amaranth.hdl import Signal, Value

from twncc.emit.names import identifier
from twncc.emit.verilog.hierarchy import Module
from twncc.emit.verilog.statements import Assignment


class Scope:
    """Names each signal, and does without those that only pass a value to or from a part.

    A part is a submodule, a memory or a clock domain. Other signals are the author's own, and
    keep their names, so that a waveform shows them.
    """

    def __init__(self, module: Module) -> None:
        self.names = dict(module.port_names)
        self.assignments: list[Assignment] = []
        """The continuous assignments that remain."""
        self.connected: dict[int, Value] = {}
        """The values that go straight to a submodule's input, by the signal they replace."""
        self._module = module
        self._taken = set(self.names.values())
        if not module.parent:
            # A top module's name is also that of its instance, which no signal may hide.
            self._taken.add(module.name)
        self._repeats: Counter[str] = Counter()
        self._aliases: dict[int, int] = {}

        own = {id(signal): name for name, signal, _ in module.members()}
        borrowed = {key: name for key, name in self._names_in_parts().items() if key not in own}
        spare = {key for key in borrowed if key not in module.ports}
        for assignment in module.assignments["comb"]:
            (signal, start, stop), value = assignment.targets[0], module.resolve(assignment.value)
            if stop - start < len(signal) or not self._bypass(signal, value, spare):
                self.assignments.append(assignment)

        self.declared = [
            key for key in by_age(module) if key not in self._aliases and key not in self.connected
        ]
        for key in sorted(self.declared, key=lambda key: (key not in own, key in borrowed)):
            if key not in self.names:
                wanted = own.get(key) or borrowed.get(key) or module.signals[key].name
                self.names[key] = self.fresh(wanted)
        for key in self._aliases:
            self.names[key] = self.names[self._kept(key)]

    def fresh(self, wanted: str) -> str:
        name = base = identifier(wanted)
        while name in self._taken:
            self._repeats[base] += 1
            name = f"{base}_{self._repeats[base] + 1}"
        self._taken.add(name)
        return name

    def reserve(self, name: str) -> bool:
        """Keep `name` from being given out. False if it already has been."""
        free = name not in self._taken
        self._taken.add(name)
        return free

    def _names_in_parts(self) -> dict[int, str]:
        module = self._module
        names: dict[int, str] = {}
        for domain in module.domains.values():
            clocking = (domain.clk, domain.rst)
            names |= {id(signal): signal.name for signal in clocking if signal is not None}
        for child in module.children:
            interface = {key for inner in child.walk() for key in inner.interface()}
            for key, direction in child.ports.items():
                if key in interface or (direction == "output" and key not in names):
                    names[key] = f"{child.name}_{module.signals[key].name.replace('__', '_')}"
        for array in module.memories:
            for writer in array.writes:
                names[id(writer.address)] = f"{array.name}_write_addr"
                names[id(writer.data)] = f"{array.name}_write_data"
                names[id(writer.lanes[0].enable)] = f"{array.name}_write_en"
            for reader in array.reads:
                names[id(reader.address)] = f"{array.name}_read_addr"
                names[id(reader.data)] = f"{array.name}_read_data"
                names[id(reader.enable)] = f"{array.name}_read_en"
        return names

    def _bypass(self, signal: Signal, value: Value, spare: set[int]) -> bool:
        """Try to do without the assignment of `value` to `signal`, by dropping a `spare` signal."""
        module, key = self._module, id(signal)
        if id(value) in module.signals and value.shape() == signal.shape():
            key, source = self._kept(key), self._kept(id(value))
            from_child = any(child.ports.get(source) == "output" for child in module.children)
            if key in spare or (source in spare and from_child):
                dropped, kept = (key, source) if key in spare else (source, key)
                self._aliases[dropped] = kept
                return True
        readers = sum(key in child.ports for child in module.children)
        if key in spare and key not in module.read and readers == 1:
            self.connected[key] = value
            return True
        return False

    def _kept(self, key: int) -> int:
        while key in self._aliases:
            key = self._aliases[key]
        return key


def by_age(module: Module) -> list[int]:
    """The signals in the order of their creation, which is how the source reads."""
    return sorted(module.signals, key=lambda key: module.signals[key].duid)
