"""A compiler from ternary-weight neural networks to streaming Verilog.

The names in `__all__` are the public API. They load on first use, so that importing twncc costs
nothing and only training and import load TensorFlow.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "CheckFailed": "errors",
    "TwnccError": "errors",
    "cse": "api.cse",
    "simulate": "api.sim",
    "TernaryConv1D": "train.layers",
    "TernaryConv2D": "train.layers",
    "TernaryDense": "train.layers",
    "run_sweep": "api.sweep",
    "import_model": "api.import_",
    "train_network": "api.train",
    "trinarize": "train.layers",
    "generate": "api.gen",
    "generate_core": "api.core",
    "synthesize": "api.synth",
    "load_network": "api.network",
    "run": "api.run",
    "write_report": "api.report",
    "save_network": "network.save",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'twncc' has no attribute {name!r}")
    return getattr(import_module(f"twncc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
