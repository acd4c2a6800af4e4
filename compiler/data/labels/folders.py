"""Labels that are folders: of masks, or one for each class."""

from pathlib import Path

import numpy as np

from onnx2cann.compiler.data.images import IMAGE_SUFFIXES, open_picture
from onnx2cann.compiler.data.labels.truth import ByName, Categories, Labels, TrueClass, TrueMask
from onnx2cann.compiler.data.sets import SUFFIXES, files_under, is_hidden, stem_of
from onnx2cann.compiler.data.volumes import VOLUME_SUFFIXES, is_volume, open_volume, orientation_of
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array

UNLABELLED = 255
_MASK_ENDINGS = ("_mask", "_seg", "_segmentation", "_label", "_gt")


class MaskLabels(Labels):
    results = "masks"
    has_a_file_for_each = True

    def __init__(self, path: Path) -> None:
        self.path = path
        files = _visible(path, (*IMAGE_SUFFIXES, *VOLUME_SUFFIXES)) if path.is_dir() else []
        self._files = ByName((file.relative_to(path), file) for file in files)

    def truth_of(self, sample: Path) -> TrueMask | None:
        stem = stem_of(sample.name)
        stems = [
            *(stem + ending for ending in _MASK_ENDINGS),
            stem,
            stem.removesuffix("_0000"),
        ]  # the last is nnU-Net's
        file = self._files.find(sample, stems) if self.path.is_dir() else self.path
        if file and file.exists() and sample.exists() and file.samefile(sample):
            raise Error(f"{file} cannot be its own mask", "give --labels the folder of the masks")
        if file and is_volume(file) and is_volume(sample):
            _require_the_same_axes(file, sample)
        return TrueMask(file.absolute()) if file else None

    def is_sample(self, file: Path) -> bool:
        """Masks may lie beside their pictures."""
        is_mask = stem_of(file.name).endswith(_MASK_ENDINGS) and file.resolve().is_relative_to(self.path.resolve())
        return not is_mask and super().is_sample(file)

    def truth_without_file(self, sample: Path) -> TrueMask:
        return TrueMask(None)


class ClassFolders(Labels):
    results = "classes"

    def __init__(self, path: Path) -> None:
        self.path = path
        names = sorted(item.name for item in path.iterdir() if item.is_dir() and not is_hidden(Path(item.name)))
        if not names:
            raise Error(f"{path} has no folders", "put the pictures of each class in a folder of its own")
        self.categories = Categories(tuple(names))
        files = [(file, TrueClass(i)) for i, name in enumerate(names) for file in _visible(path / name, SUFFIXES)]
        self._classes = ByName((file.relative_to(path), truth) for file, truth in files)

    def truth_of(self, sample: Path) -> TrueClass | None:
        return self._classes.find(sample)

    def samples(self) -> list[Path]:
        return [self.path]


def read_mask(path: Path, classes: int | None) -> Array:
    """Returns a class for each pixel, or UNLABELLED."""
    is_lossy = False
    if is_volume(path):
        labels = open_volume(path).voxels
        labels = labels[..., 0] if labels.shape[3:] == (1,) else labels
    else:
        image = open_picture(path)
        labels, is_lossy = np.asarray(image), image.format == "JPEG"
        if labels.ndim == 3:
            colours = labels[..., : 1 if labels.shape[2] == 2 else 3]
            if not is_lossy and (colours != colours[..., :1]).any():
                raise Error(f"{path} holds colours, not classes", "save it with one channel of classes, or a palette")
            labels = labels[..., 0]
    if is_lossy and classes != 2:
        raise Error(f"{path} is a JPEG, which blurs the classes' numbers", "save the masks as PNG")
    # A mask of one class is usually saved in black and white, and resizing leaves its edges grey.
    if classes == 2 and labels.max() >= UNLABELLED - 5 and (is_lossy or not _has_ones_inside(labels)):
        return np.asarray(labels > labels.max() / 2).view(np.uint8)
    whole = labels.astype(np.uint8 if labels.max() <= UNLABELLED else np.uint16)
    largest = int(whole.max(where=whole != UNLABELLED, initial=0))
    if not np.array_equal(whole, labels):
        raise Error(f"{path} holds values that are no classes", "save whole numbers from 0, without interpolation")
    if classes and largest >= classes:
        cause = f"{path} holds the class {largest}, but the model has only {classes}"
        raise Error(cause, f"number the classes from 0 as the model does, with {UNLABELLED} for unlabelled pixels")
    return whole


def _require_the_same_axes(mask: Path, sample: Path) -> None:
    ours, theirs = orientation_of(mask), orientation_of(sample)
    if ours and theirs and ours != theirs:
        cause = f"the axes of {mask} run {ours}, but those of {sample} run {theirs}"
        raise Error(cause, "save the label map on the volume's own grid, with its affine")


def _has_ones_inside(labels: Array) -> bool:
    """Whether the mask marks its class with 1, so that 255 is unlabelled."""
    return bool((labels == 1).any()) and not ((labels > 1) & (labels < UNLABELLED)).any()


def _visible(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    files = (file for file in files_under(folder) if file.name.lower().endswith(suffixes))
    return [file for file in files if not is_hidden(file.relative_to(folder))]
