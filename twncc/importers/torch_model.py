"""Reading a live PyTorch module, through its ONNX export."""

import warnings
from copy import deepcopy
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import torch

from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.importers.onnx_model import read_onnx
from twncc.importers.open_shape import FrameSize
from twncc.importers.source import SourceModel
from twncc.io.scratch import work_folder

_OPSET = 20  # The first with Gelu.


def read_torch(module: Any, size: FrameSize) -> SourceModel:
    name = type(module).__name__.lower()
    module, example = _example(deepcopy(module).cpu().float().eval(), size)
    with work_folder() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = scratch / f"{name}.onnx"
        try:
            _export(module, example, str(path))
        except Exception as error:  # The exporters' errors share no other base.
            raise TwnccError(f"PyTorch cannot export the module: {_cause(error)}") from error
        source = read_onnx(path, FrameSize())
    if source.outline.argmax:
        return source

    def run(x: Array) -> Array:
        # `forward` may have a batch of one written into it.
        with torch.no_grad():
            return np.concatenate([module(frame[None]).numpy() for frame in torch.tensor(x)])

    return replace(source, run=run, framework=f"PyTorch and {source.framework}")


def _export(module: Any, example: Any, path: str) -> None:
    if any(type(part).__module__.startswith("brevitas.") for part in module.modules()):
        from brevitas.export import export_qonnx

        export_qonnx(module, example, path)
    else:
        options = {"opset_version": _OPSET, "custom_translation_table": _resizes()}
        torch.onnx.export(module, (example,), path, verbose=False, **options)


def _resizes() -> dict[Any, Any]:
    """The exporter would spell these as gathers. By whole factors, the two "nearest" agree."""
    from onnxscript.function_libs.torch_lib.ops import nn

    aten = torch.ops.aten
    return {
        aten.upsample_linear1d.vec: nn.aten_upsample_bilinear2d_vec,
        aten._upsample_nearest_exact1d.vec: nn.aten_upsample_nearestnd_vec,
        aten._upsample_nearest_exact2d.vec: nn.aten_upsample_nearestnd_vec,
    }


class _BatchFirst(torch.nn.Module):  # type: ignore[misc]
    """Around a module whose sequences are steps, batch and features."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Any) -> Any:
        y = self.module(x.transpose(0, 1))
        return y.transpose(0, 1) if torch.is_tensor(y) and y.ndim == 3 and y.shape[1] == 1 else y


def _check_one_frame(cell: Any, operands: Any) -> None:
    if torch.is_tensor(x := operands[0]) and x.shape[int(not cell.batch_first)] > 1:
        raise TwnccError("a recurrent layer takes its steps for the batch")


def _example(module: Any, size: FrameSize) -> tuple[Any, Any]:
    """`module` with the batch first, and a batch for it. Only a trial shows its order of axes."""
    cells = [part for part in module.modules() if isinstance(part, torch.nn.RNNBase)]
    for cell in cells:
        cell.register_forward_pre_hook(_check_one_frame)
    faults, trials = [], [module, _BatchFirst(module).eval()] if cells else [module]
    for shape, trial in product(size.readings(channels_first=True), trials):
        try:
            trial(example := torch.zeros(1, *shape))
        except Exception as error:  # Users' code may raise anything.
            faults.append(
                f"the module does not take frames of shape {list(shape)}: {_cause(error)}"
            )
        else:
            return trial, example
    unknown = "a PyTorch module does not record its input's shape; pass data or input_shape"
    raise TwnccError(faults[0] if faults else unknown)


def _cause(error: BaseException) -> str:
    return _cause(error.__cause__) if error.__cause__ else str(error).strip().partition("\n")[0]
