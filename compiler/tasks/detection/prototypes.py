"""Instance masks as YOLO's segmentation heads give them: weights that combine a few shared planes."""

from collections.abc import Callable

import numpy as np

from onnx2cann.compiler.tasks.detection.boxes import Boxes
from onnx2cann.compiler.tasks.detection.grid import ImageSize
from onnx2cann.lowering.ir.tensor import Array


def combined_masks(prototypes: Array, weights: Array, size: ImageSize) -> Callable[[Boxes], Array]:
    """Returns what gives the masks of some boxes, at the prototypes' resolution and cropped to the boxes."""

    def masks(boxes: Boxes) -> Array:
        y, x = (np.indices(prototypes.shape[1:]) + 0.5) * (size[0] / prototypes.shape[1])
        left, top, right, bottom = boxes.corners.T[:, :, None, None]
        inside = (left <= x) & (x < right) & (top <= y) & (y < bottom)
        return np.asarray(inside & (np.tensordot(weights[boxes.rows], prototypes, 1) > 0))

    return masks
