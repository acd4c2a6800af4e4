"""Reads and writes NIfTI volumes."""

import gzip
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from onnx2cann.compiler.files import writing
from onnx2cann.compiler.limits import require_bytes
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.sizes import StaticShape
from onnx2cann.lowering.ir.tensor import Array, TensorType
from onnx2cann.passes.pictures.placement import Placement
from onnx2cann.passes.pictures.preprocessing import Preprocessing

VOLUME_SUFFIXES = (".nii", ".nii.gz")


class Volume(NamedTuple):
    voxels: Array  # in the file's axis order, and any channels last
    affine: Array


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES)


def open_volume(path: Path, dtype: type | None = None) -> Volume:
    nibabel = _nibabel(path)
    try:
        image: Any = nibabel.load(path, mmap=False)
        require_bytes(4 * prod(image.shape))
        return Volume(np.asarray(image.dataobj, dtype), image.affine)
    except Exception as problem:  # nibabel, gzip and zlib each have their own
        cause = problem.cause if isinstance(problem, Error) else problem
        raise Error(f"cannot read the volume {path}: {cause}", "check that a viewer opens it") from None


def orientation_of(path: Path) -> str:
    """Returns where the axes point, such as RAS, or nothing if the file does not say. Only the header is read."""
    nibabel = _nibabel(path)
    try:
        image: Any = nibabel.load(path)
        is_stated = image.header["sform_code"] or image.header["qform_code"]
        is_placeholder = np.array_equal(image.affine, np.eye(4))
        return "".join(nibabel.aff2axcodes(image.affine)) if is_stated and not is_placeholder else ""
    except Exception:  # `open_volume` reports a damaged file
        return ""


def read_volume(path: Path, type: TensorType, preprocessing: Preprocessing) -> tuple[Array, Placement, Array]:
    """Returns the input, its placement and the file's affine. The input is larger than `type` if the volume is."""
    voxels, affine = open_volume(path, np.float32)
    if voxels.ndim == 3:
        voxels = voxels[..., None]
    shape = type.static_shape  # batch, channels, and three spatial axes
    if len(shape) != 5 or voxels.ndim != 4 or voxels.shape[-1] != shape[1] or not voxels.size:
        cause = f"{path} is a volume of {list(voxels.shape)}, which an input of {type} cannot take"
        raise Error(cause, "give a volume with that many channels, or a .npy file")
    source, scales = voxels.shape[:3], np.ones(3)
    if preprocessing.window:
        for index in range(source[2]):  # by slices, which needs no second copy of a large volume
            voxels[:, :, index] = preprocessing.windowed(voxels[:, :, index])
    if preprocessing.spacing:
        scales = np.linalg.norm(affine[:3, :3], axis=0) / preprocessing.spacing
        voxels = _resampled(path, voxels, scales)
    offsets = 0.5 - scales / 2  # resampling keeps the centre of the first voxel in its place
    if all(present <= window for present, window in zip(voxels.shape, shape[2:])):
        spare = np.subtract(shape[2:], voxels.shape[:3])
        voxels = np.pad(voxels, [*zip(spare // 2, spare - spare // 2), (0, 0)])
        offsets += spare // 2
    for index in range(voxels.shape[2]):
        voxels[:, :, index] = preprocessing.normalised(voxels[:, :, index], default_scale=1)
    channels_first = np.moveaxis(voxels, -1, 0)
    placement = Placement(source, voxels.shape[:3], tuple(scales.tolist()), tuple(offsets.tolist()))
    return np.broadcast_to(channels_first, (shape[0], *channels_first.shape)), placement, affine


def write_volume(path: Path, volume: Volume) -> None:
    """Writes a .nii.gz file."""
    content = _nibabel(path).Nifti1Image(volume.voxels, volume.affine, dtype=volume.voxels.dtype).to_bytes()
    with writing(path) as file:
        file.write(gzip.compress(content, compresslevel=1, mtime=0))


def _resampled(path: Path, voxels: Array, scales: Array) -> Array:
    from scipy import ndimage

    if not (np.isfinite(scales) & (scales > 0)).all():
        raise Error(f"{path} does not give the size of its voxels", "mend its header, or leave out --spacing")
    lengths: StaticShape = tuple(round((length - 1) * scale + 1) for length, scale in zip(voxels.shape, scales))
    require_bytes(4 * prod(lengths) * voxels.shape[3])
    resampled = np.empty((voxels.shape[3], *lengths), np.float32)
    for channel, target in enumerate(resampled):
        steps = np.diag(1 / scales)
        ndimage.affine_transform(voxels[..., channel], steps, output=target, order=1, mode="nearest")
    return np.moveaxis(resampled, 0, -1)


def _nibabel(path: Path) -> ModuleType:
    try:
        import nibabel
    except ImportError:
        raise Error(f"{path} needs nibabel", "install it with `pip install nibabel`") from None
    return nibabel
