"""Reads the layers' own errors from a `compare --json`, and makes sure that they are this program's."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import short_name
from onnx2cann.lowering.routine import Call

_COMPARE_AGAIN = "write it with `onnx2cann compare --json`, for the same model and with the same flags"


class _Layer(NamedTuple):
    node: str
    tensor: str
    dtype: str
    shape: tuple[int, ...]
    own_error: float
    is_simulated: bool  # if not, it comes from the dump of a .om, which has its own fusions and types


@dataclass(frozen=True)
class LayerErrors:
    model: str  # as the comparison names it
    variant: Variant  # the set of shapes that was compared
    by_tensor: dict[str, float]

    def of(self, call: Call) -> float | None:
        """Returns the worst error among the call's results, or None if none was measured."""
        errors = [self.by_tensor[name] for name in call.values if name in self.by_tensor]
        return math.nan if any(map(math.isnan, errors)) else max(errors, default=None)


def read_errors(path: Path, module: Module, file_name: str) -> LayerErrors:
    """`file_name` is that of the ONNX or .cann file that is shown."""
    try:
        report = json.loads(path.read_bytes())
        model, soc, precision = (str(report[key]) for key in ("model", "soc", "precision"))
        layers = [
            _Layer(
                str(layer["node"]),
                str(layer["tensor"]),
                str(layer["dtype"]),
                tuple(layer["shape"]),
                float(layer["own_error"]),
                str(layer["call"]).startswith(("aclnn", "host.")),
            )
            for layer in report["layers"]
        ]
    except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError) as problem:
        cause = f"cannot read the layers of {path}: {getattr(problem, 'strerror', None) or repr(problem)}"
        raise Error(cause, _COMPARE_AGAIN) from None

    compared = PureWindowsPath(model).name  # which splits at either kind of slash
    if compared != file_name and all(name.lower().endswith(".onnx") for name in (compared, file_name)):
        raise Error(f"{path} is about {compared}, not {file_name}", _COMPARE_AGAIN)
    if (soc, precision) != (module.chip.name, module.precision):
        cause = f"{path} is for {soc} ({precision}), and this program for {module.chip.name} ({module.precision})"
        raise Error(cause, _COMPARE_AGAIN)
    if not layers:
        raise Error(f"{path} has no layers", "write it with `onnx2cann compare --layers always --json`")
    misfits = {variant: _misfit(layers, module, variant) for variant in module.variants}
    for variant, misfit in misfits.items():
        if not misfit:
            return LayerErrors(compared, variant, {layer.tensor: layer.own_error for layer in layers})
    raise Error(f"{path} is about another program: {misfits[module.variants[0]]}", _COMPARE_AGAIN)


def _misfit(layers: Sequence[_Layer], module: Module, variant: Variant) -> str:
    """Returns why the layers are not those of the variant, or "" if they are."""
    tensors = {name: y for call in variant.routine.calls for name, y in call.values.items()}
    for layer in layers:
        y = tensors.get(layer.tensor)
        if layer.node not in module.node_types:
            return f"this one has no node '{layer.node}'"
        if not layer.is_simulated:
            continue
        if y is None:
            return f"this one does not compute the tensor '{layer.tensor}'"
        if layer.dtype != short_name(y.dtype) or (y.is_static and layer.shape != y.static_shape):
            return f"it has '{layer.tensor}' as {layer.dtype}{list(layer.shape)}, and this one as {y.type}"
    return "" if any(layer.tensor in tensors for layer in layers) else "the two share no tensor"
