"""Turns a NIfTI volume into a model's input."""

from pathlib import Path
from typing import Any

import numpy as np

from onnx2cann.compiler.data.images import Preprocessing
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array, TensorType

VOLUME_SUFFIXES = (".nii", ".nii.gz")


def read_volume(path: Path, type: TensorType, preprocessing: Preprocessing) -> Array:
    """Crops or zero-pads each axis about its centre, which keeps the voxel spacing. A fourth axis is the channels."""
    try:
        import nibabel
    except ImportError:
        raise Error(f"reading {path} needs nibabel", "install it with `pip install nibabel`") from None
    try:
        image: Any = nibabel.load(path)
        voxels = image.get_fdata(dtype=np.float32)
    except Exception as problem:  # nibabel, gzip and zlib each have their own
        raise Error(f"cannot read the volume {path}: {problem}", "check that a viewer opens it") from None
    voxels = voxels[..., None] if voxels.ndim == 3 else voxels
    if len(type.shape) != 5 or voxels.shape[3:] != type.shape[1:2]:
        cause = f"{path} is a volume of {list(voxels.shape)}, which an input of {type} cannot take"
        raise Error(cause, "give a volume with that many channels, or a .npy file")
    for axis, length in enumerate(type.shape[2:]):
        extra = voxels.shape[axis] - length
        pads = [(-extra // 2, -extra - -extra // 2) if other == axis else (0, 0) for other in range(4)]
        voxels = voxels.take(np.arange(length) + extra // 2, axis) if extra >= 0 else np.pad(voxels, pads)
    return np.broadcast_to(np.moveaxis(preprocessing.normalised(voxels, 1), -1, 0), type.shape)
