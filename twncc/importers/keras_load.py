"""Loading a user's Keras file with Keras's own loader, once it is safe to."""

import warnings
from pathlib import Path
from typing import Any

import h5py
import keras

from twncc.errors import TwnccError
from twncc.importers import keras_2
from twncc.importers.keras_config import custom_objects, screen
from twncc.importers.keras_file import MODELS, Entry, Unpacked, describe, entries
from twncc.importers.keras_graph import model_calls
from twncc.importers.keras_model import refuse
from twncc.importers.open_shape import FrameSize
from twncc.importers.qkeras_layers import STAND_INS, Quantized
from twncc.importers.refusals import Refusals

# In the order in which a layer makes them.
_VARIABLES = (
    "depthwise_kernel",
    "pointwise_kernel",
    "kernel",
    "recurrent_kernel",
    "bias",
    "gamma",
    "beta",
)
_STATISTICS = ("moving_mean", "moving_variance", "mean", "variance", "count", "iteration")


def load_keras(file: Unpacked, size: FrameSize) -> tuple[Any, str | None]:
    """The model, and why running it is a weaker check than running the file, if it is."""
    top = file.config
    if file.version < 2:
        raise TwnccError("Keras 1 saved it; load it and save it again with Keras 2")
    changes = keras_2.translate(top) if file.version < 3 else []
    refusals = Refusals()
    config = screen(top, refusals)
    if refusals:
        if trial := _without_weights(config):
            refuse(trial, size, refusals)
        refusals.check()
    if file.legacy:
        _sort_weights(config, file)
    model = _load(file.repack(config))
    _finish(model)
    if any(isinstance(call.operation, STAND_INS) for call in model_calls(model)[0]):
        return model, "twncc's own quantisers stood in for QKeras's"
    caveat = f"Keras 3 cannot open this Keras 2 file as it is ({', '.join(changes)})"
    return model, f"{caveat}, so it ran a translated copy" if changes else None


def _without_weights(config: Entry) -> Any:
    """The model, or None if it cannot be built without its refused layers."""
    kind = keras.Sequential if config["class_name"] == "Sequential" else keras.Model
    try:
        with warnings.catch_warnings(), keras.saving.custom_object_scope(custom_objects()):
            warnings.simplefilter("ignore")
            model = kind.from_config(config["config"])
            if not model.built:
                model.build_from_config(config["build_config"])
            model_calls(model)
    except Exception:  # Keras's errors share no other base.
        return None
    return model


def _load(path: Path) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return keras.saving.load_model(path, custom_objects(), compile=False, safe_mode=True)
    except TypeError as error:
        # Each model around a layer wraps its error, and adds a whole configuration to the text.
        cause: BaseException = error
        while cause.__context__ and "config=" in str(cause):
            cause = cause.__context__
        raise cause from None


def _finish(model: Any) -> None:
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            _finish(layer)
        elif isinstance(layer, Quantized):
            layer.freeze()
        elif isinstance(layer, keras.layers.Normalization):
            # The loader of .h5 files does this only for the outermost model's layers.
            layer.finalize_state()


def _sort_weights(top: Entry, file: Unpacked) -> None:
    """Make each weight reach the variable whose name it carries.

    An .h5 file lists a layer's or an inner model's weights with the trainable ones first, and Keras
    hands them out in that order. But it does not always save or restore which were trainable, and
    then swaps them silently. Keras 3 can also freeze a single variable, which no file records.
    """
    frozen = _frozen(top)
    if file.version < 3 and not frozen:
        return
    with h5py.File(file.weights, "r+", locking=False) as weights:
        orders = []
        for layer in top["config"]["layers"]:
            group = weights.get(f"model_weights/{layer['config'].get('name')}")
            names = None if group is None else group.attrs.get("weight_names")
            places = {n: _place(n, layer) for n in map(_text, () if names is None else names)}
            if names is not None and all(places.values()):
                orders.append((group, sorted(places, key=places.__getitem__)))
            elif layer["class_name"] in MODELS and _frozen(layer):
                raise TwnccError(
                    f"{describe(layer)} is frozen in part or whole, and its weights do not carry "
                    "their layers' names, so their order is unknown; save the model as .keras, or "
                    "after model.trainable = True"
                )
        for group, names in orders:
            group.attrs["weight_names"] = [name.encode() for name in names]
    for inner in frozen:
        inner["config"]["trainable"] = True


def _frozen(top: Entry) -> list[Entry]:
    return [entry for entry in entries(top) if not entry["config"].get("trainable", True)]


def _place(weight: str, layer: Entry) -> tuple[int, ...]:
    """Where a weight such as "block/dense/kernel:0" comes if all are trainable; () if unknown."""
    *scopes, name = weight.partition(":")[0].split("/")
    rank = _VARIABLES.index(name) if name in _VARIABLES else len(_VARIABLES)
    owners = [entry["config"]["name"] for entry in entries(layer)]
    for start in range(len(scopes)):
        if owners.count(owner := "__".join(scopes[start:])) == 1:
            return name in _STATISTICS, owners.index(owner), rank
    return ()


def _text(name: bytes | str) -> str:
    return name.decode() if isinstance(name, bytes) else name
