"""The built-in rules. Importing a module registers its rules; their priorities, not this list, decide their order.

Code above the rules asks this module for the registry's content, so that it never finds the registry half full.
"""

from onnx2cann.lowering.build.registry import all_rules, operators_by_ascend_type, traits_of
from onnx2cann.lowering.rules import (
    activations,
    arithmetic,
    assembly,
    branches,
    casts,
    constants,
    convolution,
    einsum,
    elementwise,
    gathers,
    grid_sample,
    iou,
    loops,
    matmul,
    normalization,
    point_groups,
    pooling,
    reductions,
    resize,
    roi_align,
    rotated,
    scatters,
    suppression,
    unpooling,
    views,
)

__all__ = ["MODULES", "all_rules", "operators_by_ascend_type", "traits_of"]

MODULES = (
    activations,
    arithmetic,
    assembly,
    branches,
    casts,
    constants,
    convolution,
    einsum,
    elementwise,
    gathers,
    grid_sample,
    iou,
    loops,
    matmul,
    normalization,
    point_groups,
    pooling,
    reductions,
    resize,
    roi_align,
    rotated,
    scatters,
    suppression,
    unpooling,
    views,
)
