"""What a family's adders can do, and how long they take."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AdderModel:
    """Delays are in nanoseconds, with their routing, for the slowest speed grade."""

    stage: float
    """Leaving a register, reaching many readers, and entering the next register."""
    level: float
    """Reaching an adder, and entering and leaving its carry chain."""
    carry: float
    """One bit along a carry chain. The chains of a stage ripple together, so only one counts."""
    third_operand: float
    """What a third operand adds to a level."""
    spread: float = 0
    """A level of a large tree takes this times the root of its adders' bits: its wires are long."""
    subtracts: bool = True
    """Whether a carry chain can invert an operand, and so subtracts at no extra cost."""
    gates: bool = True
    """Whether an adder's LUTs come before its carries, and so have room to clear an operand."""
    merges_well: bool = True
    """Whether two adders in a row may be left for synthesis to merge."""
    most_operands: int = 2
    """3 where the family's cells add three operands in the LUTs of two."""
    chain_luts: int = 0
    """Where serial adders are put end to end in one carry chain, the longest such chain."""

    def chained(self, digit_width: int) -> int:
        """How many serial adders share a carry chain. Each takes a LUT more than its digit."""
        return max((self.chain_luts - 1) // (digit_width + 1), 1) if digit_width > 1 else 1
