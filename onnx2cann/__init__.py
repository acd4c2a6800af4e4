"""Compile ONNX models to Huawei CANN aclnn calls, and check them on a laptop."""

from importlib import import_module
from typing import TYPE_CHECKING

from onnx2cann.errors import Error

if TYPE_CHECKING:
    from onnx2cann.compiler.atc.export import Export, export
    from onnx2cann.compiler.compare.api import compare, tune
    from onnx2cann.compiler.compare.report import Report
    from onnx2cann.compiler.compare.tune.search import Tuning
    from onnx2cann.compiler.program import Program, compile, load
    from onnx2cann.compiler.quantise.api import Quantization, quantize

__version__ = "0.1.0"
__all__ = [
    "Error",
    "Export",
    "Program",
    "Quantization",
    "Report",
    "Tuning",
    "compare",
    "compile",
    "export",
    "load",
    "quantize",
    "tune",
]

# Imported on first use, so that `onnx2cann --help` does not wait for NumPy and onnx.
_HOMES = {
    "Export": "atc.export",
    "export": "atc.export",
    "Report": "compare.report",
    "Tuning": "compare.tune.search",
    "Quantization": "quantise.api",
    "Program": "program",
    "load": "program",
    "compile": "program",
    "compare": "compare.api",
    "tune": "compare.api",
    "quantize": "quantise.api",
}


def __getattr__(name: str) -> object:
    if name in ("backend", "plugin"):
        return import_module(f"onnx2cann.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'onnx2cann' has no attribute '{name}'")
    return getattr(import_module(f"onnx2cann.compiler.{_HOMES[name]}"), name)
