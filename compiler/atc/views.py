"""Expresses a strided view of a tensor by Reshape, Slice, Transpose and Expand."""

from collections.abc import Iterator
from itertools import pairwise
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from onnx2cann.lowering.ir.sizes import StaticShape, static, static_sizes
from onnx2cann.lowering.ir.tensor import Array, Tensor


class ViewNode(NamedTuple):
    op: str
    constants: list[Array]  # its inputs after the data
    attributes: dict[str, Any]
    shape: StaticShape  # of its result


def steps_to(view: Tensor, shape: StaticShape) -> Iterator[ViewNode]:
    """Yields the steps from a dense tensor of that shape, which fills the view's buffer."""
    for step in _all_steps(view, prod(shape)):
        is_idle = step.shape == shape and step.op in ("Reshape", "Slice", "Expand")
        if not is_idle and step.attributes.get("perm") != tuple(range(len(shape))):
            yield step
        shape = step.shape


def _all_steps(view: Tensor, size: int) -> Iterator[ViewNode]:
    lengths, strides, offset = view.static_shape, static_sizes(view.strides), static(view.offset)
    if view.is_whole_buffer:
        yield _reshape(lengths)
        return
    moving = [axis for axis, length in enumerate(lengths) if length > 1 and strides[axis]]
    outermost_first = sorted(moving, key=lambda axis: -strides[axis])
    stored = tuple(length if axis in moving else 1 for axis, length in enumerate(lengths))

    # The buffer is cut into nested blocks, so that each axis of the view steps through one level of them.
    blocks = [size]
    for axis in outermost_first:
        blocks.append(gcd(strides[axis], blocks[-1]))
    blocks.append(1)
    levels = tuple(outer // inner for outer, inner in pairwise(blocks))
    starts = np.array(np.unravel_index(offset, levels), np.int64)
    counts = np.array([*(lengths[axis] for axis in outermost_first), 1])
    steps = np.array([*(strides[axis] // block for axis, block in zip(outermost_first, blocks[1:])), 1])
    ends = starts + (counts - 1) * steps + 1
    if (ends <= levels).all():
        yield _reshape(levels)
        yield ViewNode("Slice", [starts, ends, np.arange(len(levels)), steps], {}, tuple(counts.tolist()))
        perm = (*(outermost_first.index(axis) for axis in moving), len(moving))
        yield ViewNode("Transpose", [], {"perm": perm}, tuple(counts[list(perm)].tolist()))
        yield _reshape(stored)
    else:
        indices = offset + np.tensordot(strides, np.indices(stored), 1)
        yield _reshape((size,))
        yield ViewNode("Gather", [indices], {"axis": 0}, stored)
    yield ViewNode("Expand", [np.array(lengths, np.int64)], {}, lengths)


def _reshape(shape: StaticShape) -> ViewNode:
    return ViewNode("Reshape", [np.array(shape, np.int64)], {"allowzero": int(0 in shape)}, shape)
