"""An output that leaves from a fork, whose `valid` waits for `ready` as no port's may."""

from twncc.blocks.register import Register
from twncc.schedule.context import Candidate, LayerContext
from twncc.schedule.order import OutputCopy


def candidates(context: LayerContext) -> list[Candidate]:
    if not isinstance(context.operation.layer, OutputCopy):
        return []
    return [Candidate("wires", (Register("copy", context.input, context.input),))]
