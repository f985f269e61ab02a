"""Screening a Keras file's configuration, so that the file has no say in what code runs.

Keras's loader imports and calls what a configuration names. After this, each class is one from
the list of supported layers, under a module that we name, and is given only numbers, strings and
lists of them.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

import keras

from twncc import limits
from twncc.errors import TwnccError
from twncc.importers import qkeras_layers, qkeras_quantizers
from twncc.importers.keras_activations import (
    ACTIVATION_LAYERS,
    ACTIVATIONS,
    activation_error,
    keras_2_hard_sigmoid,
)
from twncc.importers.keras_file import MODELS, Entry, describe, entries, layer_name
from twncc.importers.keras_graph import (
    OPERATIONS,
    Functional,
    is_operation,
    operation_error,
    subclass_error,
)
from twncc.importers.keras_layers import LAYERS, STEPWISE
from twncc.importers.keras_recurrent import CELLS, check_settings, wrapper_error
from twncc.importers.refusals import Refusals, unsupported
from twncc.ir.check import within

# These matter only to training. A saved kernel already includes its LoRA update.
_IGNORED = ("_initializer", "_regularizer", "_constraint", "_range", "lora_rank", "lora_alpha")
_KERNEL_INITIALIZERS = ("kernel", "depthwise", "pointwise", "recurrent")
_FLOATS = ("float16", "float32", "float64", "bfloat16", "mixed_float16", "mixed_bfloat16")
_PACKAGES = ("keras", "tf_keras", "tensorflow", "twncc", "qkeras")


class CountedZeros(keras.initializers.Initializer):  # type: ignore[misc]
    """Checks the size of each kernel before Keras allocates it."""

    total = 0

    def __call__(self, shape: Any, dtype: Any = None) -> Any:
        limits.check(prod(shape), limits.MATRIX_ENTRIES, what="the number of weights in a layer")
        type(self).total += prod(shape)
        limits.check(self.total, limits.NETWORK_WEIGHTS, what="the number of weights")
        return keras.ops.zeros(shape, dtype)


class Refused(keras.Layer):  # type: ignore[misc]
    """Takes a refused layer's place, so that the layers around it can be checked.

    `shapes` are those of its results. Where the file does not give them, it is not `sized`.
    """

    def __init__(self, *, shapes: list[list[int | None]], **options: Any) -> None:
        super().__init__(**options)
        self.shapes, self.sized = tuple(map(tuple, shapes)), bool(shapes)

    def call(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError

    def compute_output_spec(self, *inputs: Any, **options: Any) -> Any:
        shapes = self.shapes or [keras.tree.flatten((inputs, options))[0].shape]
        results = list(map(keras.KerasTensor, shapes))
        return results if results[1:] else results[0]


def custom_objects() -> dict[str, Any]:
    """What a screened configuration names that is not Keras's own, for one loading."""
    counter = type(CountedZeros.__name__, (CountedZeros,), {})
    own: list[Any] = [counter, keras_2_hard_sigmoid, Refused, *qkeras_layers.STAND_INS]
    return {kind.__name__: kind for kind in own}


def screen(top: Entry, refusals: Refusals) -> Entry:
    """The configuration that Keras may load. A layer that it may not is noted, and `Refused`."""
    if top["class_name"] not in MODELS:
        raise subclass_error(top["class_name"])
    limits.check(sum(1 for _ in entries(top)), limits.LAYERS, what="the number of layers")
    return _model(top, refusals)


def _model(entry: Entry, refusals: Refusals) -> Entry:
    stack, inner = entry["config"]["layers"], []
    for number, layer in enumerate(stack):
        with refusals.noting(describe(layer)):
            inner.append(
                _model(layer, refusals) if layer["class_name"] in MODELS else _layer(layer)
            )
        if len(inner) == number:
            inner.append(_refused(layer, stack[number + 1 :]))
    keys = ("name", "trainable", "input_layers", "output_layers", "build_input_shape")
    config = {key: _plain(entry["config"][key], key=key) for key in keys if key in entry["config"]}
    kind = keras.Sequential if entry["class_name"] == "Sequential" else Functional
    return _entry(entry, kind, config | {"layers": inner}, legacy="module" not in entry)


def _refused(entry: Entry, later: list[Entry]) -> Entry:
    """The `later` layers may have recorded the shapes that they take from `entry`."""
    name = entry.get("name") or layer_name(entry)
    shapes = {
        tensor["keras_history"][2]: tensor["shape"]
        for tensor in _tensors([layer.get("inbound_nodes") for layer in later])
        if tensor["keras_history"][0] == name
    }
    if later and "inbound_nodes" not in entry:
        shapes = {0: (later[0].get("build_config") or {}).get("input_shape")}
    listed = [shapes.get(number) for number in range(len(shapes))]
    wiring: Entry = {key: entry[key] for key in ("name", "inbound_nodes") if key in entry}
    try:
        config = {"name": name, "shapes": listed if all(listed) else []}
        return _entry(wiring, Refused, _plain(config, key="shapes"))
    except TwnccError:
        return _entry({}, Refused, {"shapes": []})


def _tensors(value: Any) -> Iterator[Entry]:
    if isinstance(value, dict) and "keras_history" in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _layer(entry: Entry, allowed: tuple[Any, ...] = (*LAYERS, keras.layers.InputLayer)) -> Entry:
    kind = _kind(entry, allowed)
    saved = entry["config"]
    options = {key: value for key, value in saved.items() if not key.endswith(_IGNORED)}
    options |= {"value_range": saved["value_range"]} if "value_range" in saved else {}
    if isinstance(policy := options.get("dtype"), dict):
        options["dtype"] = policy["config"].get("name", "quantised")
    if "use_bias" in options and (options.get("dtype") or "float32") not in _FLOATS:
        raise TwnccError(
            f"the dtype {options['dtype']!r} is not supported; "
            "import the float model with --weight-bits"
        )
    activation = options.pop("activation", None)
    own: dict[str, Any] = {}
    if kind in qkeras_layers.STAND_INS:
        if activation not in (None, *ACTIVATIONS):
            own["activation_quantizer"], activation = qkeras_quantizers.parse(activation), None
            qkeras_quantizers.activation_layers(own["activation_quantizer"], "trial")
        elif kind is qkeras_layers.QActivation:
            kind = keras.layers.Activation
        qkeras_layers.drop_unused(options)
        for key in [key for key in options if key.endswith("_quantizer")]:
            own[key] = qkeras_quantizers.parse(setting) if (setting := options.pop(key)) else None
    if activation is not None:
        own["activation"] = _activation(activation)
    if kind is keras.layers.TimeDistributed:
        inner = options.pop("layer")
        if inner["class_name"].rpartition(">")[2] not in (step.__name__ for step in STEPWISE):
            raise wrapper_error(inner["class_name"])
        own["layer"] = _layer(inner, STEPWISE)
    if kind in CELLS:
        check_settings(options)
        options.pop("time_major", None)
    if gate := options.pop("recurrent_activation", None):
        own["recurrent_activation"] = _activation(gate)
    options = {key: _plain(value, key=key) for key, value in options.items()}
    for key in ("units", "filters", "depth_multiplier"):
        limits.check(options.get(key) or 0, limits.CHANNELS, what=f"its {key}")
    built = _plain(entry.get("build_config") or {}, key="build_config").get("input_shape")
    for shape in (options.get("batch_shape"), built):
        sizes = [size for size in (shape or ())[1:] if isinstance(size, int)]
        limits.check(prod(sizes), limits.FRAME_VALUES, what="the number of values in its input")
    for stem in _KERNEL_INITIALIZERS:
        if _has_kernel(kind, stem):
            own[f"{stem}_initializer"] = {"class_name": CountedZeros.__name__, "config": {}}
    # Keras tells a legacy Sequential, which it must build itself, by a layer with no module.
    legacy = kind is keras.layers.InputLayer and "module" not in entry
    return _entry(entry, kind, options | own, legacy=legacy)


def _has_kernel(kind: Any, stem: str) -> bool:
    name = kind.__name__
    if kind in CELLS:
        return stem in ("kernel", "recurrent")
    if "Separable" in name or "Depthwise" in name:
        return stem == "depthwise" or (stem == "pointwise" and "Separable" in name)
    return stem == "kernel" and ("Conv" in name or "Dense" in name)


def _kind(entry: Entry, allowed: tuple[Any, ...]) -> Any:
    saved, module = entry.get("registered_name") or entry["class_name"], entry.get("module") or ""
    saved = saved.removeprefix(qkeras_quantizers.REGISTERED)
    # Arithmetic on tensors has classes named as layers are. Only a layer can be trainable.
    operation = ".ops." in module or not (module or {"trainable", "dtype"} & set(entry["config"]))
    for kind in OPERATIONS if operation else allowed:
        ours = (module or "keras").partition(".")[0] in _PACKAGES
        if ours and keras.saving.get_registered_name(kind) == saved:
            return kind
    raise operation_error() if operation and is_operation(saved) else unsupported("layer", saved)


def _entry(saved: Entry, kind: Any, config: dict[str, Any], *, legacy: bool = False) -> Entry:
    name = keras.saving.get_registered_name(kind)
    keys = ("name", "inbound_nodes", "build_config", "shared_object_id")
    entry = {key: _plain(saved[key], key=key) for key in keys if key in saved}
    entry |= {"class_name": kind.__name__, "config": config}
    return entry if legacy else entry | {"module": kind.__module__, "registered_name": name}


def _activation(saved: Any) -> Any:
    if isinstance(saved, dict) and saved.get("class_name") == "__lambda__":
        raise activation_error("<lambda>")
    if isinstance(saved, dict) and saved.get("class_name") != "function":
        with within("its activation"), within(describe(saved)):
            return _layer(saved, ACTIVATION_LAYERS)
    if saved == keras_2_hard_sigmoid.__name__:
        return {"class_name": "function", "config": saved, "registered_name": saved}
    if saved not in ACTIVATIONS:
        raise activation_error(saved.get("config") if isinstance(saved, dict) else saved)
    return saved


def _plain(value: Any, *, key: str) -> Any:
    if isinstance(value, list):
        return [_plain(item, key=key) for item in value]
    if not isinstance(value, dict):
        return value
    kind = value.get("class_name")
    if kind in ("__tuple__", "TensorShape"):
        return _plain(value["items"] if "items" in value else value["config"]["value"], key=key)
    if kind in ("__numpy__", "__tensor__", "__keras_tensor__", "__slice__", "__ellipsis__"):
        return {"class_name": kind, "config": _plain(value.get("config", {}), key=key)}
    if "class_name" in value:
        raise TwnccError(f"its setting {key!r} is an object, which is never loaded")
    return {name: _plain(item, key=key) for name, item in value.items()}
