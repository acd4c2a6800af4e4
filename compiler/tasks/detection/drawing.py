"""Draws detections on their picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from onnx2cann.compiler.tasks.colours import DIFFERENCE, colour
from onnx2cann.compiler.tasks.detection.boxes import Boxes, Proposals
from onnx2cann.lowering.ir.tensor import Array

_FONT_SIZE = 12


def draw_detections(
    picture: Image.Image, proposals: Proposals, boxes: Boxes, is_matched: Array, class_names: Sequence[str]
) -> Image.Image:
    """A box without a match is red, and lies above the others."""
    picture = picture.copy()
    height, width = proposals.image_size
    pen, zoom = ImageDraw.Draw(picture), picture.width / width

    def placed(coordinates: Array) -> Array:
        return np.nan_to_num(coordinates * zoom).clip(0, max(picture.size))

    masks = proposals.masks(boxes) if proposals.masks and len(boxes) else None
    if masks is not None and masks.shape[1] * 8 >= height:  # a smaller one covers only its box
        for label, mask in zip(boxes.labels, masks):
            picture.paste(colour(label), mask=Image.fromarray(mask * np.uint8(90)).resize(picture.size))
    if proposals.keypoints is not None:
        for x, y in placed(proposals.keypoints[boxes.rows]).reshape(-1, 2):
            pen.ellipse((x - 2, y - 2, x + 2, y + 2), "white", "black")
    outlines = placed(boxes.outlines())
    for index in np.lexsort((boxes.scores, ~is_matched)):
        label, (left, top) = boxes.labels[index], outlines[index, 0]
        ink = colour(label) if is_matched[index] else DIFFERENCE
        pen.polygon(outlines[index].ravel().tolist(), outline=ink, width=2)
        name = class_names[label] if 0 <= label < len(class_names) and class_names[label].isascii() else label
        text = f"{name}: {boxes.scores[index]:.2f}".replace("\n", " ")
        pen.rectangle((left, top, left + pen.textlength(text, font_size=_FONT_SIZE) + 6, top + 15), ink)
        pen.text((left + 3, top), text, "black", font_size=_FONT_SIZE)
    return picture
