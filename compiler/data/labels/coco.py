"""COCO's labels: one JSON file for all pictures."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from onnx2cann.compiler.data.labels.truth import ByName, Categories, Labels, TrueBoxes, read_label_text
from onnx2cann.errors import Error

_FORM = "give a COCO file of instances, with 'images', 'annotations' and 'categories'"


class CocoLabels(Labels):
    results = "boxes"

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            content = json.loads(read_label_text(path))
        except (ValueError, RecursionError) as problem:
            raise Error(f"{path} is not valid JSON: {problem}", "mend that line") from None
        self._place = "the file"
        try:
            self._boxes = ByName(self._read(content))
        except KeyError as problem:
            raise Error(f"{path}: {self._place} lacks {problem}", _FORM) from None
        except (TypeError, ValueError, AttributeError, OverflowError) as problem:
            raise Error(f"{path}: {self._place} is not valid: {problem}", _FORM) from None

    def truth_of(self, sample: Path) -> TrueBoxes | None:
        return self._boxes.find(sample)

    def _read(self, content: Any) -> list[tuple[Path, TrueBoxes]]:
        images, annotations, categories = (content[key] for key in ("images", "annotations", "categories"))
        self._place = "a category"
        by_id = dict(sorted((int(category["id"]), str(category["name"])) for category in categories))
        self.categories = Categories(tuple(by_id.values()), tuple(by_id))
        indices = {number: index for index, number in enumerate(by_id)}

        rows: dict[str, list[list[float]]] = defaultdict(list)
        for position, annotation in enumerate(annotations, start=1):
            self._place = f"annotation {position}"
            if int(annotation["category_id"]) not in indices:
                raise ValueError(f"no category has the id {annotation['category_id']}")
            x, y, width, height = map(float, annotation["bbox"])
            if not (np.isfinite(x + y + width + height) and width >= 0 and height >= 0):
                raise ValueError(f"{annotation['bbox']} is not an x, y, width and height")
            category, is_crowd = indices[int(annotation["category_id"])], int(annotation.get("iscrowd") or 0)
            rows[str(annotation["image_id"])].append([x, y, x + width, y + height, category, is_crowd])

        found = []
        for position, image in enumerate(images, start=1):
            self._place = f"image {position}"
            table = np.array(rows.pop(str(image["id"]), [])).reshape(-1, 6)
            size = float(image.get("width") or 0), float(image.get("height") or 0)
            has_size = min(size) > 0  # then the boxes also fit resized copies of the photos
            corners = table[:, :4] / np.tile(size, 2) if has_size else table[:, :4]
            boxes = TrueBoxes(corners, table[:, 4].astype(int), table[:, 5] != 0, has_size, image["id"], size[::-1])
            found.append((Path(image["file_name"].replace("\\", "/")), boxes))
        if rows:
            self._place = "an annotation"
            raise ValueError(f"no image has the id {next(iter(rows))}")
        return found
