"""Turns a NIfTI volume into a model's input."""

from pathlib import Path
from typing import Any

import numpy as np

from onnx2cann.compiler.data.images import Preprocessing
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array, TensorType

VOLUME_SUFFIXES = (".nii", ".nii.gz")


def read_volume(path: Path, type: TensorType, preprocessing: Preprocessing) -> tuple[Array, float]:
    """Returns the input, cropped or zero-padded, and the share of the volume that it holds. Channels come fourth."""
    try:
        import nibabel
    except ImportError:
        raise Error(f"reading {path} needs nibabel", "install it with `pip install nibabel`") from None
    try:
        image: Any = nibabel.load(path)
        voxels = image.get_fdata(dtype=np.float32)
    except Exception as problem:  # nibabel, gzip and zlib each have their own
        raise Error(f"cannot read the volume {path}: {problem}", "check that a viewer opens it") from None
    if voxels.ndim == 3:
        voxels = voxels[..., None]
    shape = type.static_shape  # batch, channels, and three spatial axes
    if len(shape) != 5 or voxels.ndim != 4 or voxels.shape[-1] != shape[1]:
        cause = f"{path} is a volume of {list(voxels.shape)}, which an input of {type} cannot take"
        raise Error(cause, "give a volume with that many channels, or a .npy file")
    coverage = float(np.prod(np.minimum(shape[2:], voxels.shape[:3]) / voxels.shape[:3]))
    for axis, length in enumerate(shape[2:]):
        voxels = _cropped_or_padded(voxels, axis, length)
    channels_first = np.moveaxis(preprocessing.normalised(voxels, default_scale=1), -1, 0)
    return np.broadcast_to(channels_first, shape), coverage


def _cropped_or_padded(voxels: Array, axis: int, length: int) -> Array:
    """Brings one axis to `length` about its centre."""
    present = voxels.shape[axis]
    if present >= length:
        start = (present - length) // 2
        return voxels.take(np.arange(start, start + length), axis)
    before = (length - present) // 2
    pads = [(0, 0)] * voxels.ndim
    pads[axis] = (before, length - present - before)
    return np.pad(voxels, pads)
