"""Tells the kind of labels from their path."""

from pathlib import Path

from onnx2cann.compiler.data.images import IMAGE_SUFFIXES
from onnx2cann.compiler.data.labels.coco import CocoLabels
from onnx2cann.compiler.data.labels.folders import ClassFolders, MaskLabels
from onnx2cann.compiler.data.labels.truth import Labels
from onnx2cann.compiler.data.labels.yolo import UltralyticsLabels, YoloLabels
from onnx2cann.compiler.data.sets import files_under
from onnx2cann.compiler.data.volumes import is_volume
from onnx2cann.errors import Error

_KINDS = "give a data.yaml, a COCO JSON file, or a folder of YOLO text, of masks or of classes"


def open_labels(path: Path, *, has_keypoints: bool, for_classes: bool) -> Labels:
    """`for_classes` says that a folder of pictures holds a folder for each class, and no masks."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise Error(f"{path} does not exist", _KINDS)
    if path.is_dir():
        if for_classes:
            return ClassFolders(path)
        files = list(files_under(path))
        texts = {file.stem for file in files if file.suffix.lower() == ".txt"}
        masks = {file.stem for file in files if file.suffix.lower() in IMAGE_SUFFIXES or is_volume(file)}
        if len(texts) > len(masks) or texts & masks:  # the text may lie beside its pictures
            return YoloLabels(path, [path], has_keypoints)
        if masks:
            return MaskLabels(path)
    elif suffix in (".yaml", ".yml"):
        return UltralyticsLabels(path, has_keypoints)
    elif suffix == ".json":
        return CocoLabels(path)
    elif suffix in IMAGE_SUFFIXES or is_volume(path):
        return MaskLabels(path)
    raise Error(f"{path} holds no labels of a known kind", _KINDS)
