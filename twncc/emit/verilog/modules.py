"""The text of each Verilog module."""

# amaranth-stubs does not describe the fields of Amaranth's syntax tree.
# mypy: disable-error-code="attr-defined"

import json
from collections.abc import Iterator, Mapping
from typing import Any

from amaranth.hdl import Const, Shape

from twncc.emit.names import identifier
from twncc.emit.verilog import syntax
from twncc.emit.verilog.expressions import Expressions
from twncc.emit.verilog.hierarchy import Block
from twncc.emit.verilog.scope import Scope, by_age
from twncc.emit.verilog.statements import Assignment, Decision, Patterns, Target, nest
from twncc.emit.verilog.syntax import FALSE, TRUE, Text, indented, literal

# Yosys takes time quadratic in the size of an always block.
_REGISTERS_PER_BLOCK = 64


def print_modules(top: Block) -> str:
    return "\n".join(module.text() for module in _Module(top, top.name, set()).walk())


class _Module:
    def __init__(self, block: Block, name: str, modules: set[str]) -> None:
        while name in modules:
            name += "_"
        modules.add(name)
        self._block = block
        self._name = name
        self._scope = Scope(block)
        self._names, self._fresh = self._scope.names, self._scope.fresh
        self._children = {}
        for child in block.children:
            if any(each.signals or each.instances for each in child.walk()):
                instance = self._fresh(child.name)
                self._children[instance] = _Module(child, identifier(f"{name}_{instance}"), modules)
        self._values = Expressions(block, self._names, self._fresh)
        self._ports = self._ordered_ports()

    def walk(self) -> Iterator["_Module"]:
        yield self
        for child in self._children.values():
            yield from child.walk()

    def text(self) -> str:
        block = self._block
        sections = [[self._continuous(each) for each in self._scope.assignments]]
        registers: dict[int, str] = {}
        for domain, assignments in block.assignments.items():
            if domain == "comb":
                continue
            for signal in (target.signal for each in assignments for target in each.targets):
                registers[id(signal)] = f" = {literal(signal.init, len(signal)).text}"
            sections += [
                self._always(domain, self._body(group, 0, 2)) for group in _groups(assignments)
            ]
        for name, memory in block.memories:
            sections += self._memory(self._fresh(name), memory)
            # Block RAM cannot give its output register an initial value.
            registers |= {id(p._data): "" for p in memory._read_ports if p._domain != "comb"}
        sections += [self._instance(self._fresh(name), cell) for name, cell in block.instances]
        for name, child in self._children.items():
            ports = {child._names[key]: self._connection(key, name) for key in child._ports}
            sections.append(_connections(f"{child._name} {name}", ports))

        def declaration(key: int) -> str:
            signal = block.signals[key]
            words = f"{block.ports.get(key, '')} {'reg' if key in registers else 'wire'} ".lstrip()
            span = syntax.span(len(signal), signed=signal.shape().signed)
            return (
                _attributes(signal.attrs) + words + span + self._names[key] + registers.get(key, "")
            )

        header = ",\n".join(indented(declaration(key), 1) for key in self._ports)
        internal = [f"{declaration(k)};" for k in self._scope.declared if k not in block.ports]
        sections[:0] = [
            [indented(line, 1) for line in part] for part in (internal, self._values.wires)
        ]
        body = "\n\n".join("\n".join(section) for section in sections if section)
        return f"{self._comment()}module {self._name} (\n{header}\n);\n{body}\nendmodule\n"

    def _comment(self) -> str:
        """The first line of a submodule's docstring. The file's summary describes the top."""
        for origin in self._block.origins if self._block.parent else ():
            kind = type(origin)
            if kind.__doc__ and not kind.__module__.startswith("amaranth"):
                return f"// {kind.__doc__.strip().splitlines()[0]}\n"
        return ""

    def _ordered_ports(self) -> list[int]:
        """Clocks and resets, then the signature's members, then other inputs and outputs."""
        block = self._block
        if not block.parent:
            return list(block.ports)
        domains = [domain for each in block.path for domain in each.domains.values()]
        first = [id(signal) for domain in domains for signal in (domain.clk, domain.rst)]
        first += [id(signal) for _, signal, _ in block.members()]
        rest = sorted(by_age(block), key=lambda key: block.ports.get(key, ""))
        return [key for key in dict.fromkeys(first + rest) if key in block.ports]

    def _sides(self, assignment: Assignment) -> tuple[str, str]:
        targets = assignment.targets
        self._values.subject = self._names[id(targets[0].signal)]
        width = sum(target.stop - target.start for target in targets)
        left = ", ".join(self._target(target) for target in reversed(targets))
        right = self._values.bits(assignment.value, 0, width).text
        return left if len(targets) == 1 else f"{{{left}}}", right

    def _target(self, target: Target) -> str:
        return self._values.bits(target.signal, target.start, target.stop - target.start).text

    def _connection(self, key: int, instance: str) -> str:
        if key not in self._scope.connected:
            return self._names[key]
        signal = self._block.signals[key]
        self._values.subject = f"{instance}_{signal.name}"
        return self._values.bits(self._scope.connected[key], 0, len(signal)).text

    def _continuous(self, assignment: Assignment) -> str:
        return indented("assign {} = {};".format(*self._sides(assignment)), 1)

    def _always(self, domain: str, lines: list[str]) -> list[str]:
        clock = self._values.whole(self._block.domain(domain).clk).text
        return [f"  always @(posedge {clock}) begin", *lines, "  end"]

    def _body(self, assignments: list[Assignment], depth: int, indent: int) -> list[str]:
        lines = []
        for item in nest(assignments, depth):
            if isinstance(item, Assignment):
                lines.append(indented("{} <= {};".format(*self._sides(item)), indent))
                continue
            decision, bodies = item
            opening = ""
            for index, body in bodies.items():
                self._values.subject = self._names[id(body[0].targets[0].signal)]
                condition = self._condition(decision, index, printed=bodies)
                if condition == TRUE and not opening:
                    lines += self._body(body, depth + 1, indent)
                elif condition != FALSE:
                    test = "" if condition == TRUE else f"if ({condition.text}) "
                    inner = self._body(body, depth + 1, indent + 1)
                    if len(bodies) == len(body) == 1 and len(body[0].guards) == depth + 1:
                        short = f"{'  ' * indent}{test}{inner[0].lstrip()}"
                        if len(short) <= syntax.LINE:
                            lines.append(short)
                            break
                    lines += [indented(f"{opening}{test}begin", indent), *inner]
                    opening = "end else "
                if condition == TRUE:
                    break
            if opening:
                lines.append(indented("end", indent))
        return lines

    def _condition(self, decision: Decision, index: int, *, printed: Mapping[int, Any]) -> Text:
        """When case `index` is chosen, given that no earlier printed case was."""
        cases = decision.cases
        skipped = [
            syntax.negation(self._values.matches(decision.test, cases[earlier]))
            for earlier in range(index)
            if earlier not in printed and _overlap(cases[earlier], cases[index])
        ]
        return syntax.conjunction([*skipped, self._values.matches(decision.test, cases[index])])

    def _memory(self, name: str, memory: Any) -> list[list[str]]:
        values, depth = self._values, memory._data.depth
        values.subject = name
        width = Shape.cast(memory._data.shape).width
        words = [word & ((1 << width) - 1) for word in memory._data.init._raw]
        if any(words):
            fill = [
                f"{name}[{i}] = {syntax.pattern(word, width).text};" for i, word in enumerate(words)
            ]
        else:
            i = self._fresh(f"{name}_index")
            values.wires.append(f"integer {i};")
            zero = literal(0, width).text
            fill = [f"for ({i} = 0; {i} < {depth}; {i} = {i} + 1)", f"  {name}[{i}] = {zero};"]
        array = f"{_attributes(memory._attrs)}reg [{width - 1}:0] {name} [0:{depth - 1}];"
        sections = [[f"  {array}", "  initial begin", *(indented(s, 2) for s in fill), "  end"]]

        def address(port: Any) -> Text:
            text = values.whole(port._addr)
            return Text(f"$unsigned({text.text})") if text.signed else text

        def writes(port: Any, destination: str, *conditions: Text) -> list[str]:
            size, lines = port._granularity, []
            for lane, low in enumerate(range(0, width, size)):
                part = f"[{low + size - 1}:{low}]" if size < width else ""
                statement = f"{destination}{part} <= {values.bits(port._data, low, size).text};"
                lines += _when([*conditions, values.bits(port._en, lane, 1)], statement)
            return lines

        clocked: dict[str, list[str]] = {}
        for port in memory._write_ports:
            clocked.setdefault(port._domain, []).extend(
                writes(port, f"{name}[{address(port).text}]")
            )
        for port in memory._read_ports:
            data, word = self._names[id(port._data)], f"{name}[{address(port).text}]"
            if port._domain == "comb":
                sections.append([indented(f"assign {data} = {word};", 1)])
                continue
            enable, lines = values.whole(port._en), clocked.setdefault(port._domain, [])
            lines += _when([enable], f"{data} <= {word};")
            for writer in (memory._write_ports[index] for index in port._transparent_for):
                same = syntax.binary(address(port), "==", address(writer))
                lines += writes(writer, data, enable, same)
        return sections + [self._always(domain, lines) for domain, lines in clocked.items()]

    def _instance(self, name: str, instance: Any) -> list[str]:
        self._values.subject = name
        values = ", ".join(f".{key}({_constant(v)})" for key, v in instance.parameters.items())
        kind = f"{_attributes(instance.attrs)}{instance.type}{f' #({values})' if values else ''}"
        ports = {port: self._values.whole(value).text for port, value in instance.ports.items()}
        return _connections(f"{kind} {name}", ports)


def _groups(assignments: list[Assignment]) -> list[list[Assignment]]:
    """Share out the registers, with all the assignments to each, between always blocks."""
    groups: dict[int, list[Assignment]] = {}
    homes: dict[int, int] = {}
    for assignment in assignments:
        newest = len(homes) // _REGISTERS_PER_BLOCK
        places = {homes.setdefault(id(target.signal), newest) for target in assignment.targets}
        for each in [assignment] if len(places) == 1 else assignment.split():
            groups.setdefault(homes[id(each.targets[0].signal)], []).append(each)
    return list(groups.values())


def _overlap(first: Patterns, second: Patterns) -> bool:
    if first is None or second is None:
        return True
    return any(
        all(x == y or "-" in (x, y) for x, y in zip(a, b, strict=True))
        for a in first
        for b in second
    )


def _when(conditions: list[Text], statement: str) -> list[str]:
    condition = syntax.conjunction(conditions)
    return [indented(statement if condition == TRUE else f"if ({condition.text}) {statement}", 2)]


def _connections(opening: str, ports: dict[str, str]) -> list[str]:
    lines = ",\n".join(indented(f".{port}({value})", 2) for port, value in ports.items())
    return [f"  {opening} (", lines, "  );"]


def _attributes(attributes: Mapping[str, Any]) -> str:
    return "".join(f"(* {key} = {_constant(value)} *) " for key, value in attributes.items())


def _constant(value: Const | str | float) -> str:
    return literal(value.value, len(value)).text if isinstance(value, Const) else json.dumps(value)
