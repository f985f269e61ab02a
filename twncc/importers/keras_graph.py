"""The order of the layers in a Keras model's configuration, if they form one chain."""

from collections.abc import Iterator
from typing import Any

from twncc import limits
from twncc.errors import TwnccError

Entry = dict[str, Any]
"""A layer as Keras saves it: its `class_name`, its `config` and, in a graph, `inbound_nodes`."""

_RULE = "only a single chain of layers is supported"


def describe(entry: Entry) -> str:
    settings = entry["config"]
    name = settings.get("name", entry.get("name")) if isinstance(settings, dict) else settings
    return f"layer {name!r} ({entry['class_name'].rpartition('>')[2]})"


def check_chain(config: dict[str, Any]) -> None:
    """Refuse a functional model in which any layer takes more or other than the one before it."""
    entries: list[Entry] = config["layers"]
    limits.check(len(entries), limits.LAYERS, what="the number of layers")
    if "output_layers" not in config:
        return
    for entry in entries:
        nodes = entry["inbound_nodes"]
        if len(nodes) > 1:
            raise TwnccError(f"{describe(entry)} is used {len(nodes)} times; {_RULE}")
        if len(sources := list(_sources(nodes))) > 1:
            raise TwnccError(f"{describe(entry)} joins the branches {_listed(sources)}; {_RULE}")
        if _forces_training(nodes):
            raise TwnccError(f"{describe(entry)} is called with training=True")
    for key, what in (("input_layers", "inputs"), ("output_layers", "outputs")):
        if len(ends := list(_sources(config[key]))) != 1:
            raise TwnccError(f"the model has the {what} {_listed(ends)}; {_RULE}")
    names = [[entry["name"]] for entry in entries]
    found = [list(_sources(entry["inbound_nodes"])) for entry in entries]
    found.append(list(_sources(config["output_layers"])))
    for entry, taken, before in zip(entries, found[1:], names, strict=True):
        if taken != before:
            raise TwnccError(f"{describe(entry)} is on a branch; {_RULE}")


def _sources(value: Any) -> Iterator[str]:
    """The layers named within `value`. Keras 2 and 3 both write `[layer, node, tensor, ...]`."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        if len(value) >= 3 and isinstance(value[0], str) and isinstance(value[1], int):
            yield value[0]
        else:
            for item in value:
                yield from _sources(item)


def _forces_training(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value.get("training")) or _forces_training(list(value.values()))
    return isinstance(value, list | tuple) and any(map(_forces_training, value))


def _listed(names: list[str]) -> str:
    return " and ".join(map(repr, names))
