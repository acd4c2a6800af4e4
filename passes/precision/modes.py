"""The precision modes, and ATC's names for them."""

from typing import Any

import ml_dtypes
import numpy as np

from onnx2cann.errors import Error, did_you_mean

FLOAT32: np.dtype[Any] = np.dtype(np.float32)
FLOAT16: np.dtype[Any] = np.dtype(np.float16)
BFLOAT16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)

# The type in which each mode keeps the tensors of a reduced node.
MODES = {"origin": FLOAT32, "hf32": FLOAT32, "fp16": FLOAT16, "bf16": BFLOAT16, "mixed": FLOAT16}

_ATC_MODES = {
    "must_keep_origin_dtype": "origin",
    "force_fp16": "fp16",
    "allow_mix_precision": "mixed",
    "allow_mix_precision_fp16": "mixed",
    "mixed_float16": "mixed",
}
_ATC_ONLY = ("force_fp32", "cube_", "allow_fp32_to_", "allow_mix_precision_bf16", "mixed_bfloat16", "mixed_hif8")


def find_mode(name: str) -> str:
    spelled = str(name).strip().lower()
    mode = _ATC_MODES.get(spelled, spelled)
    if mode.startswith(_ATC_ONLY):
        raise Error(f"no precision here means the same as ATC's '{name}'", f"choose from {', '.join(MODES)}")
    if mode not in MODES:
        raise Error(f"'{name}' is not a precision", did_you_mean(spelled, MODES))
    return mode
