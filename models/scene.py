"""A seeded picture for the models to look at."""

from typing import Any

import numpy as np
import numpy.typing as npt
import onnx


def scene_for(model: onnx.ModelProto, seed: int = 0) -> dict[str, npt.NDArray[Any]]:
    """Draws coloured discs on a gradient, with a little noise so that no pooling window holds a tie."""
    [image] = model.graph.input
    height, width = (dim.dim_value for dim in image.type.tensor_type.shape.dim[2:])
    rng = np.random.default_rng(seed)
    y, x = np.indices((height, width)) / max(height, width)
    picture = 0.3 + 0.3 * np.stack([x, y, 1 - x])
    for centre_y, centre_x, radius in rng.uniform((0.1, 0.1, 0.05), (0.9, 0.9, 0.2), (8, 3)):
        picture[:, np.hypot(y - centre_y, x - centre_x) < radius] = rng.uniform(0.1, 0.9, (3, 1))
    picture += rng.uniform(-0.05, 0.05, picture.shape)
    return {image.name: picture[None].astype(np.float32)}
