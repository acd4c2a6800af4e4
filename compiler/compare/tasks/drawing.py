"""Draws detections on their picture."""

import numpy as np
from PIL import Image, ImageDraw

from onnx2cann.compiler.compare.tasks.base import colour
from onnx2cann.compiler.compare.tasks.boxes import CLASS, SCORE, outline
from onnx2cann.lowering.ir.tensor import Array


def draw_detections(
    picture: Image.Image,
    size: tuple[int, int],
    boxes: Array,
    is_matched: Array,
    masks: Array | None,
    points: Array | None,
) -> Image.Image:
    """`size` is the model's height and width, in which the coordinates count. A box without a match is red."""
    picture = picture.copy()
    pen, zoom = ImageDraw.Draw(picture), picture.width / size[1]

    def placed(coordinates: Array) -> Array:
        return np.nan_to_num(coordinates * zoom).clip(0, max(picture.size))

    if masks is not None and masks.shape[1] * 8 >= size[0]:  # a smaller one covers only its box
        for box, mask in zip(boxes, masks):
            picture.paste(colour(int(box[CLASS])), mask=Image.fromarray(mask * np.uint8(90)).resize(picture.size))
    if points is not None:
        for x, y in placed(points).reshape(-1, 2):
            pen.ellipse((x - 2, y - 2, x + 2, y + 2), "white", "black")
    for box, matched in zip(boxes[::-1], is_matched[::-1]):
        corners, ink = placed(outline(box)), colour(int(box[CLASS])) if matched else (255, 0, 0)
        pen.polygon(corners.ravel().tolist(), outline=ink, width=2)
        label = f"{box[CLASS]:.0f}: {box[SCORE]:.2f}"
        pen.rectangle((*corners[0], *corners[0] + (pen.textlength(label, font_size=12) + 6, 15)), ink)
        pen.text(tuple(corners[0] + (3, 0)), label, "black", font_size=12)
    return picture
