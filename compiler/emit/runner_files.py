"""The files that the emitted runner reads and writes."""

import numpy as np

from onnx2cann.lowering.ir.dtypes import BF16
from onnx2cann.lowering.ir.tensor import Array

NO_INPUT_STEM = "pure_infer_data"  # of the runner's outputs, when it is given no input and uses zeros


def for_the_runner(array: Array) -> Array:
    """Returns the array as the runner reads a .npy file: in C order, and with bfloat16 as two untyped bytes."""
    return np.asarray(array.view("V2") if array.dtype == BF16 else array, order="C")
