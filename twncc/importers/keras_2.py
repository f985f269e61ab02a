"""Translating the configuration of a file that Keras 2 saved into Keras 3's terms."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from twncc.importers.keras_activations import keras_2_hard_sigmoid
from twncc.importers.keras_file import MODELS, Entry, entries, is_link, links
from twncc.importers.keras_graph import (
    ACTIVATIONS,
    ARGMAX,
    DEPTH_TO_SPACE,
    DIFFERENCE,
    INDEXING,
    PRODUCT,
    QUOTIENTS,
    SUM,
)

_ACTIVATIONS = {name: operation for operation, name in ACTIVATIONS.items()}
_FUNCTIONS = {
    "__operators__.add": SUM, "math.add": SUM, "math.subtract": DIFFERENCE,
    "math.multiply": PRODUCT, "math.truediv": QUOTIENTS[1],
    **{f"nn.{name}": _ACTIVATIONS[name] for name in ("relu", "relu6", "silu")},
    **{f"math.{name}": _ACTIVATIONS[name] for name in ("sigmoid", "tanh")},
    "__operators__.getitem": INDEXING, "math.argmax": ARGMAX,
    **dict(zip(["nn.depth_to_space"], DEPTH_TO_SPACE, strict=False)),
}  # fmt: skip
# Settings that did nothing in Keras 2, and that Keras 3 refuses.
_DROPPED = {
    "DepthwiseConv": ("groups",),
    "SeparableConv": ("groups",),
    "DTranspose": ("groups",),
    "SpatialDropout": ("noise_shape", "trainable"),
}


def translate(top: Entry) -> list[str]:
    """Change `top` in place. Returns what Keras 3 itself would have refused or misread."""
    found: dict[str, None] = {}
    for entry in entries(top):
        for change in _model(entry) if entry["class_name"] in MODELS else _layer(entry):
            found[change] = None
    return list(found)


def _model(entry: Entry) -> Iterator[str]:
    if isinstance(entry["config"], list):
        entry["config"] = {"name": entry.get("name", "sequential"), "layers": entry["config"]}
        yield "a Sequential saved as a list"
    config, stack = entry["config"], entry["config"]["layers"]
    config["name"] = _renamed(config.get("name", "model"))
    if entry["class_name"] == "Sequential":
        shape = _input_shape(entry)
        if shape and stack[0]["class_name"] != "InputLayer":
            settings = {
                "name": f"{config['name']}_frames",
                "batch_shape": shape,
                "dtype": "float32",
            }
            stack.insert(0, {"class_name": "InputLayer", "config": settings})
        return
    uses = defaultdict(list)
    for inner in stack:
        for link in links(inner["inbound_nodes"]):
            uses[link[0]].append(link)
    ends = [*links(config["output_layers"])]
    for inner in stack:
        if inner["class_name"] in MODELS:
            # Keras 2 counts an inner model's making as its first call. Keras 3 does so only for
            # a functional model that is an output.
            own = uses[inner["name"]], [link for link in ends if link[0] == inner["name"]]
            first = min(link[1] for group in own for link in group)
            for group, start in zip(own, (0, inner["class_name"] != "Sequential"), strict=True):
                for link in group:
                    link[1] += start - first
            yield "an inner model"
    everything = [*links(config["input_layers"]), *ends, *(x for v in uses.values() for x in v)]
    for link in everything:
        link[0] = _renamed(link[0])
    for inner in stack:
        inner["name"] = _renamed(inner["name"])


def _layer(entry: Entry) -> Iterator[str]:
    kind, options = entry["class_name"], entry["config"]
    if "/" in options.get("name", ""):
        options["name"] = _renamed(options["name"])
        yield "a name with a slash"
    shape = options.pop("batch_input_shape", None)
    if kind == "InputLayer" and shape:
        options["batch_shape"] = shape
    if kind == "LeakyReLU" and "alpha" in options:
        options["negative_slope"] = options.pop("alpha")
    if "Batch" in kind and isinstance(options.get("axis"), list):
        (options["axis"],) = options["axis"]
    for stem, keys in _DROPPED.items():
        for key in options.keys() & keys if stem in kind else ():
            del options[key]
            yield f"the {keys[0]} setting of {kind}"
    for key in ("activation", "recurrent_activation"):
        if options.get(key) == "hard_sigmoid" and not kind.startswith("Q"):
            options[key] = keras_2_hard_sigmoid.__name__
            yield "Keras 2's hard_sigmoid"
    if kind == "GRU":  # Files older than this setting reset first.
        options.setdefault("reset_after", False)
    if kind == "TimeDistributed":
        yield from _layer(options["layer"])
    if kind.endswith("OpLambda") and (operation := _FUNCTIONS.get(options["function"])):
        settings = _settings(operation, _call(entry["inbound_nodes"][0])[-1])
        entry.pop("registered_name", None)
        entry.pop("build_config", None)
        entry |= {
            "class_name": operation.__name__,
            "module": operation.__module__,
            "config": {"name": options["name"]} | settings,
            "inbound_nodes": list(map(_operands, entry["inbound_nodes"])),
        }
        yield "arithmetic on tensors"


def _settings(operation: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """The config of `operation`, from the `keywords` of TensorFlow's function."""
    if operation in DEPTH_TO_SPACE:
        end = "first" if keywords.get("data_format") == "NCHW" else "last"
        return {"block_size": keywords["block_size"], "data_format": f"channels_{end}"}
    # TensorFlow's argmax runs along axis 0 unless its call says otherwise.
    return {"axis": keywords.get("axis", 0)} if operation is ARGMAX else {}


def _call(node: list[Any]) -> list[Any]:
    """A function's first operand, and then its keywords."""
    return node[0] if isinstance(node[0], list) else node


def _operands(node: list[Any]) -> dict[str, Any]:
    """Keras 2 keeps a function's second operand among the keywords of its first."""
    *first, keywords = _call(node)
    operands = [first[2] if first[0] == "_CONSTANT_VALUE" else first]
    operands += [keywords["y"]] if "y" in keywords else []
    if spec := keywords.get("slice_spec"):
        parts = spec["items"] if isinstance(spec, dict) else spec
        operands.append(
            [
                {"class_name": "__slice__", "config": part}
                if isinstance(part, dict) and "step" in part
                else part
                for part in parts
            ]
        )
    return {
        "args": [_tensor(operand) if is_link(operand) else operand for operand in operands],
        "kwargs": {},
    }


def _tensor(link: list[Any]) -> dict[str, Any]:
    config = {"shape": [None], "dtype": "float32", "keras_history": link}
    return {"class_name": "__keras_tensor__", "config": config}


def _input_shape(entry: Entry) -> Any:
    built = entry.get("build_config") or {}
    config = entry["config"]
    if isinstance(config, dict) and entry["class_name"] not in MODELS:
        return config.get("batch_input_shape")
    stack = config if isinstance(config, list) else config["layers"]
    declared = None if isinstance(config, list) else config.get("build_input_shape")
    return _input_shape(stack[0]) or declared or built.get("input_shape")


def _renamed(name: str) -> str:
    return name.replace("/", "__")
