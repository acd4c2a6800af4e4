"""YOLO's labels: a text file for each picture, alone or under an Ultralytics data.yaml."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onnx2cann.compiler.data.labels.truth import ByName, Categories, Labels, TrueBoxes, read_label_text
from onnx2cann.compiler.data.sets import files_under, stem_of
from onnx2cann.errors import Error

_FORM = "write the class and the box's centre, width and height as shares of the picture, as in: 0 0.5 0.5 0.2 0.3"
_MOST_CLASSES = 100_000


class YoloLabels(Labels):
    results = "boxes"
    has_a_file_for_each = True

    def __init__(self, path: Path, folders: Sequence[Path], has_keypoints: bool) -> None:
        self.path, self._has_keypoints = path, has_keypoints
        files = ((folder, file) for folder in folders for file in files_under(folder) if file.suffix.lower() == ".txt")
        self._files = ByName((file.relative_to(folder), file) for folder, file in files)

    def truth_of(self, sample: Path) -> TrueBoxes | None:
        file = self._file_of(sample)
        if file is None:
            return None
        lines = enumerate(read_label_text(file).split("\n"), start=1)
        rows = (self._row(f"{file}, line {number}", line.split()) for number, line in lines if line.strip())
        return _boxes(list(dict.fromkeys(rows)), sample)  # Ultralytics drops repeated lines too

    def truth_without_file(self, sample: Path) -> TrueBoxes:
        return _boxes([], sample)

    def _file_of(self, sample: Path) -> Path | None:
        return self._files.find(sample)

    def _row(self, place: str, words: list[str]) -> tuple[float, ...]:
        """Returns the class and the corners."""
        try:
            label, *numbers = map(float, words)
        except ValueError:
            raise Error(f"{place}: '{' '.join(words)[:80]}' is not a row of numbers", _FORM) from None
        classes = len(self.categories.names) or _MOST_CLASSES
        if not (label.is_integer() and 0 <= label < classes):
            raise Error(f"{place}: {words[0]} is not a class from 0 to {classes - 1}", _FORM)
        if self._has_keypoints:
            numbers = numbers[:4]
        if len(numbers) < 4 or len(numbers) % 2:
            raise Error(f"{place} has {len(words)} numbers, which make neither a box nor a polygon", _FORM)
        if not all(-0.01 <= number <= 1.01 for number in numbers):
            raise Error(f"{place} has coordinates outside 0 to 1", _FORM)
        if len(numbers) > 4:
            xs, ys = numbers[::2], numbers[1::2]
            return label, min(xs), min(ys), max(xs), max(ys)
        x, y, width, height = numbers
        return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2


class UltralyticsLabels(YoloLabels):
    def __init__(self, path: Path, has_keypoints: bool) -> None:
        self._content = content = _read_yaml(path)
        self._parts = self._validation_parts(path)
        folders = [_beside(part) for part in self._parts if _beside(part).is_dir()]
        super().__init__(path, folders, has_keypoints or "kpt_shape" in content)
        self.categories = Categories(_class_names(path, content.get("names")))

    def samples(self) -> list[Path]:
        if not self._parts:
            cause = f"{self.path} names no pictures that exist here: its 'val' is {str(self._content.get('val'))[:200]}"
            raise Error(cause, "mend its 'path' and 'val', or give the pictures with --input")
        samples = []
        for part in self._parts:
            if part.is_dir():
                samples.append(part)
            else:
                lines = enumerate(read_label_text(part).splitlines(), start=1)
                samples += [self._listed(part, number, line.strip()) for number, line in lines if line.strip()]
        return samples

    def _listed(self, listing: Path, number: int, line: str) -> Path:
        """Finds a picture of a list. A list from another machine is right from its `images` folder on."""
        stated = Path(line.replace("\\", "/"))
        places = [listing.parent / stated, self.path.parent / stated, stated]
        if "images" in stated.parts:
            places.append(listing.parent.joinpath(*stated.parts[_last_images(stated) :]))
        for place in places:
            if os.path.exists(place):
                return place
        raise Error(f"{listing}, line {number}: {line[:200]} does not exist", "mend that line, or give --input")

    def _file_of(self, sample: Path) -> Path | None:
        file = _beside(sample.absolute()).with_name(f"{stem_of(sample.name)}.txt")
        if file.is_file():
            return file
        # In a set that is laid out as usual, a label of the same name elsewhere is another picture's.
        return None if "images" in sample.absolute().parts and file.parent.is_dir() else super()._file_of(sample)

    def _validation_parts(self, path: Path) -> list[Path]:
        """Returns the folders or lists of pictures. A set that was moved or downloaded keeps a stale 'path'."""
        parts = self._content.get("val") or self._content.get("validation") or []
        parts = parts if isinstance(parts, list) else [parts]
        if not all(isinstance(part, str) for part in parts) or isinstance(self._content.get("path"), list | dict):
            raise Error(f"{path}: 'val' and 'path' must be paths", "write, for example, val: images/val")
        stated = Path(str(self._content.get("path") or ".").replace("\\", "/"))
        names = [part.replace("\\", "/") for part in parts]
        for root in (path.parent / stated, stated, path.parent):
            # Roboflow writes ../valid/images for a folder that lies beside the file.
            for found in ([root / name for name in names], [root / name.removeprefix("../") for name in names]):
                if all(map(os.path.exists, found)):
                    return found
        return []


def _beside(pictures: Path) -> Path:
    """Returns the path with `labels` in place of its last `images`."""
    parts = list(pictures.parts)
    if "images" in parts:
        parts[_last_images(pictures)] = "labels"
    return Path(*parts)


def _last_images(path: Path) -> int:
    return len(path.parts) - 1 - path.parts[::-1].index("images")


def _boxes(rows: Sequence[tuple[float, ...]], sample: Path) -> TrueBoxes:
    table, stem = np.array(rows).reshape(-1, 5), stem_of(sample.name)
    image_id = int(stem) if stem.isdecimal() else stem
    return TrueBoxes(table[:, 1:], table[:, 0].astype(int), np.zeros(len(table), bool), True, image_id)


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    try:
        content = yaml.load(read_label_text(path), yaml.BaseLoader)  # all text, so a class called "no" stays one
    except (yaml.YAMLError, RecursionError) as problem:
        raise Error(f"{path} is not valid YAML: {' '.join(str(problem).split())}", "mend that line") from None
    if not isinstance(content, dict) or not {"val", "validation", "names"} & content.keys():
        raise Error(f"{path} has neither 'val' nor 'names'", "give the data.yaml that the model was trained with")
    return content


def _class_names(path: Path, names: object) -> tuple[str, ...]:
    if isinstance(names, dict):
        names = [names.get(str(label)) for label in range(len(names))]
    if names is not None and not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise Error(f"{path}: 'names' is not a list of classes", "number them from 0, without gaps")
    return tuple(names or ())
