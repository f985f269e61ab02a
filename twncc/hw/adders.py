"""An adder in the shape that maps best to a carry chain."""

from amaranth.hdl import Cat, Const, Value


def add_gated(plain: Value, gated: Value, carry: Value) -> Value:
    """`plain + gated + carry` for words of one width, with the carry out on top.

    A carry chain takes one operand directly and the other only through the LUT beside it, where
    the gates of `gated` are free. Synthesis may swap the operands of a sum but not of a
    difference, so this is written as `plain - ~gated - 1 + carry`, the carry as an extra low bit.
    """
    return (Cat(carry, plain, Const(1)) - Cat(Const(1), ~gated))[1 : len(plain) + 2]
