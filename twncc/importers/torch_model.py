"""Reading a live PyTorch module, through its ONNX export."""

import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice, product
from typing import Any

import torch

from twncc.datasets.split import Array
from twncc.errors import TwnccError
from twncc.importers.onnx_model import read_onnx
from twncc.importers.open_shape import FrameSize
from twncc.importers.source import SourceModel
from twncc.io.scratch import work_folder

_OPSET = 20  # The first with Gelu.
_MOST_TRIALS = 512


def read_torch(module: Any, size: FrameSize) -> SourceModel:
    name = type(module).__name__.lower()
    module, examples = _examples(deepcopy(module).cpu().float().eval(), size)
    with work_folder() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = scratch / f"{name}.onnx"
        try:
            _export(module, examples, str(path))
        except Exception as error:  # The exporters' errors share no other base.
            raise TwnccError(f"PyTorch cannot export the module: {_cause(error)}") from error
        source = read_onnx(path, FrameSize())
    if any(output.argmax for output in source.outline.outputs):
        return source

    def run(inputs: Sequence[Array]) -> list[Array]:
        # `forward` may have a batch of one written into it.
        frames = zip(*(torch.tensor(x).split(1) for x in inputs), strict=True)
        with torch.no_grad():
            outputs = zip(*(_tensors(module(*frame)) for frame in frames), strict=True)
            along = zip(outputs, source.outline.outputs, strict=True)
            return [_joined(parts, output.value.shape) for parts, output in along]

    return replace(source, run=run, framework=f"PyTorch and {source.framework}")


def _joined(parts: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """Batches of one, with any axes that a last `squeeze` took."""
    return torch.cat([y if y.ndim > 1 else y.reshape(1, *shape) for y in parts]).numpy()


def _tensors(result: Any) -> list[Any]:
    """Those in what `forward` returns, in the exporter's order."""
    if isinstance(result, Mapping | tuple | list):
        parts = result.values() if isinstance(result, Mapping) else result
        return [tensor for part in parts for tensor in _tensors(part)]
    return [] if result is None else [result]


def _export(module: Any, examples: tuple[Any, ...], path: str) -> None:
    if any(type(part).__module__.startswith("brevitas.") for part in module.modules()):
        from brevitas.export import export_qonnx

        export_qonnx(module, examples, path)
    else:
        options = {"opset_version": _OPSET, "custom_translation_table": _resizes()}
        torch.onnx.export(module, examples, path, verbose=False, **options)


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

    def forward(self, *inputs: Any) -> Any:
        outputs = _tensors(self.module(*(x.transpose(0, 1) if x.ndim == 3 else x for x in inputs)))
        return [y.transpose(0, 1) if y.ndim == 3 and y.shape[1] == 1 else y for y in outputs]


def _check_one_frame(cell: Any, operands: Any) -> None:
    if torch.is_tensor(x := operands[0]) and x.shape[int(not cell.batch_first)] > 1:
        raise TwnccError("a recurrent layer takes its steps for the batch")


def _examples(module: Any, size: FrameSize) -> tuple[Any, tuple[Any, ...]]:
    """`module` with the batch first, and a batch for each input. Only a trial shows their axes."""
    if not size.given:
        raise TwnccError(
            "a PyTorch module does not record its input's shape; pass data or input_shape"
        )
    cells = [part for part in module.modules() if isinstance(part, torch.nn.RNNBase)]
    for cell in cells:
        cell.register_forward_pre_hook(_check_one_frame)
    faults, trials = [], [module, _BatchFirst(module).eval()] if cells else [module]
    readings = [size.readings(shape, channels_first=True) for shape in size.given]
    for shapes, trial in product(islice(product(*readings), _MOST_TRIALS), trials):
        try:
            trial(*(examples := tuple(torch.zeros(1, *shape) for shape in shapes)))
        except Exception as error:  # Users' code may raise anything.
            listed = " and ".join(str(list(shape)) for shape in shapes)
            faults.append(f"the module does not take frames of shape {listed}: {_cause(error)}")
        else:
            return trial, examples
    raise TwnccError(faults[0])


def _cause(error: BaseException) -> str:
    return _cause(error.__cause__) if error.__cause__ else str(error).strip().partition("\n")[0]
