"""Which tensors each layer reads, from the names in `inputs`."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from twncc.errors import TwnccError
from twncc.io.toml_file import suggest

INPUT = "input"

Sources = tuple[tuple[int, ...], ...]
Wiring = Sequence[tuple[str, Sequence[str]]]
"""Each layer's name and `inputs`."""


def resolve_inputs(layers: Wiring, inputs: Sequence[str] = (INPUT,)) -> Sources:
    """For each layer, the tensors that it reads: the `inputs` come first, then each layer's."""
    known = {name: number for number, name in enumerate(inputs)}
    sources = []
    for number, (name, reads) in enumerate(layers, len(inputs)):
        if missing := [source for source in reads if source not in known]:
            raise TwnccError(f"layer {name!r}: {_why_not(missing[0], layers, list(known))}")
        if not reads and 1 < number == len(inputs):
            raise TwnccError(f"layer {name!r} must name its inputs, since the network has several")
        sources.append(tuple(known[source] for source in reads) or (number - 1,))
        known[name] = number
    return tuple(sources)


def check_all_read(
    names: Sequence[str],
    sources: Sources,
    inputs: Sequence[str] = (INPUT,),
    outputs: Sequence[str] = (),
) -> None:
    """With no `outputs` named, the last layer is the only one."""
    if missing := [name for name in outputs if name not in names]:
        raise TwnccError(f"the output {missing[0]!r} is no layer; {suggest(missing[0], names)}")
    read = {source for reads in sources for source in reads}
    if idle := [name for number, name in enumerate(inputs) if number not in read]:
        raise TwnccError(f"no layer reads the input {idle[0]!r}; name it in a layer's inputs")
    along = enumerate(names, len(inputs))
    if unread := [
        name for n, name in along if n not in read and name not in (outputs or names[-1:])
    ]:
        given = "" if outputs else f"only the last layer, {names[-1]!r}, is an output, so "
        raise TwnccError(
            f"no layer reads {', '.join(map(repr, unread))}; {given}name each other layer in the "
            "inputs of a later one or in an [[output]], or remove it"
        )


def _why_not(missing: str, layers: Wiring, earlier: Sequence[str]) -> str:
    names = [name for name, _ in layers]
    if missing not in names:
        return f"its inputs name {missing!r}, which is no layer; {suggest(missing, earlier)}"
    reads = {
        name: [source for source in inputs or names[:number][-1:] if source != INPUT]
        for number, (name, inputs) in enumerate(layers)
    }
    try:
        TopologicalSorter(reads).prepare()
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1]))
        return f"the layers {cycle} form a cycle; a layer may read only earlier ones"
    return f"its inputs name {missing!r}, which comes later; move that layer ahead of this one"
