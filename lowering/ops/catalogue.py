"""Every declared function, by its name.

Importing a module registers its declarations, so each module that has any is listed here.
"""

from collections.abc import Mapping

from onnx2cann.lowering.declare.op import APIS, Api
from onnx2cann.lowering.ops import (  # noqa: F401
    activations,
    arithmetic,
    assembly,
    average_pooling,
    convolution,
    convolution_weight,
    copies,
    cube,
    elementwise,
    grid_sample,
    host,
    host_topk,
    indexing,
    iou,
    logic,
    maths,
    matmul,
    nonzero,
    normalization,
    padded_suppression,
    pooling,
    reductions,
    roi_align,
    rotated,
    suppression,
    topk,
    unpooling,
    upsample,
    upsample_filtered,
    upsample_nearest,
)


def all_apis() -> Mapping[str, Api]:
    return APIS
