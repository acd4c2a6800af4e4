"""The RoiAlign pair. Their kernel is closed; the meaning is that of the vendor's tests, in tests/st."""

import numpy as np

from onnx2cann.lowering.declare.checks import Checks
from onnx2cann.lowering.declare.l0 import Chain, Step, in_channel_blocks
from onnx2cann.lowering.declare.op import Op, aclnn
from onnx2cann.lowering.declare.parameters import Float32, Int32, c_name, result
from onnx2cann.lowering.ir.dtypes import F16, F32, I32
from onnx2cann.lowering.ir.tensor import Array, Tensor, TensorType
from onnx2cann.lowering.ops.indexing import in_range
from onnx2cann.lowering.reference.roi_align import roi_align
from onnx2cann.lowering.target.chips import F310B, F950, Chip

_SOURCE = "ops-cv/objdetect/roi_align"
_OUTSIDE = "are documented only for ordered boxes inside the image; others are simulated as the vendor's tests compute"
_USUAL_RATIO = 2  # for the estimate, where the boxes decide the number of samples


def _check(c: Checks, x: Tensor, boxes: Tensor, out: Tensor, *, columns: int, ratio: int) -> None:
    c.dtype(x, F32, F16)
    c.same_dtype(x, boxes, out)
    c.format([x, out], "NCHW")
    c.format(boxes, "ND")
    c.rank([x, out], 4, 4)
    c.rank(boxes, 2, 2)
    c.require(boxes.static_shape[1] == columns, f"needs {columns} columns in '{c.name_of(boxes)}', got {boxes.type}")
    c.require(ratio >= 0, f"needs a samplingRatio of 0 or more, got {ratio}")


def _pool(l0: Chain, blocked: Step, boxes: Step, ratio: int, out: Tensor) -> None:
    passes = 8 * (ratio or _USUAL_RATIO) ** 2
    y = l0.vector("ROIAlign", blocked, boxes, out=in_channel_blocks(out.type), passes=passes)
    l0.view_copy(l0.vector("TransData", y, out=out.type), out)


@aclnn("aclnnRoiAlign", "aclnn_roi_align.h", _SOURCE, unlisted=F310B | F950)
class RoiAlign(Op):
    """Pools each box, made at least one pixel wide and high, by the mean or the largest of its bilinear samples."""

    x: Tensor = c_name("self")
    rois: Tensor
    batch_indices: Tensor
    mode: str
    output_height: Int32
    output_width: Int32
    sampling_ratio: Int32
    spatial_scale: Float32
    out: Tensor = result()

    def check(self, c: Checks) -> None:
        _check(c, self.x, self.rois, self.out, columns=4, ratio=self.sampling_ratio)
        c.dtype(self.batch_indices, I32)
        c.format(self.batch_indices, "ND")
        one_each = self.batch_indices.static_shape == self.rois.static_shape[:1]
        c.require(one_each, "needs one of 'batchIndices' for each box")
        c.require(self.mode in ("avg", "max"), f"takes the mode avg or max, got '{self.mode}'")
        c.require(self.spatial_scale > 0, f"needs a spatialScale above 0, got {self.spatial_scale}")

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, (self.rois.shape[0], self.x.shape[1], self.output_height, self.output_width))

    def caveat(self, chip: Chip) -> str:
        return _OUTSIDE

    def expand(self, l0: Chain) -> None:
        if self.x.static_size == 0:
            l0.view_copy(l0.vector("Fill", out=self.out.type), self.out)
            return
        x, rois, images = map(l0.contiguous, self.inputs)
        blocked = l0.to_channel_blocks(x)
        count = self.rois.static_shape[0]
        column = l0.cast(l0.reshape(images, (count, 1)), self.rois.dtype)
        boxes = l0.vector("ConcatD", column, rois, out=TensorType(self.rois.dtype, (count, 5)))
        _pool(l0, blocked, boxes, self.sampling_ratio, self.out)

    def simulate(self, x: Array, rois: Array, batch_indices: Array) -> Array:
        if not x.size:
            return np.zeros((), x.dtype)
        images = in_range(batch_indices.astype(self.rois.dtype).astype(np.intp), len(x))  # they travel as floats
        bins = self.output_height, self.output_width
        return roi_align(x, rois, images, bins, self.sampling_ratio, self.spatial_scale, aligned=False, mode=self.mode)


@aclnn("aclnnRoiAlignV2", "aclnn_roi_align_v2.h", _SOURCE, unlisted=F310B | F950)
class RoiAlignV2(Op):
    """Averages boxes that are led by their image's number. `aligned` moves them half a pixel and drops the minimum."""

    x: Tensor = c_name("self")
    boxes: Tensor
    pooled_height: int
    pooled_width: int
    spatial_scale: Float32
    sampling_ratio: int
    aligned: bool
    out: Tensor = result()

    def check(self, c: Checks) -> None:
        _check(c, self.x, self.boxes, self.out, columns=5, ratio=self.sampling_ratio)
        images, _, height, width = self.x.static_shape
        c.require(images * height * width > 0, f"needs at least one pixel, got {self.x.type}")
        c.require(self.spatial_scale > np.finfo(F32).tiny, f"needs a spatialScale above 0, got {self.spatial_scale}")

    def infer(self) -> TensorType:
        return TensorType(self.x.dtype, (self.boxes.shape[0], self.x.shape[1], self.pooled_height, self.pooled_width))

    def caveat(self, chip: Chip) -> str:
        return _OUTSIDE

    def expand(self, l0: Chain) -> None:
        x, boxes = map(l0.contiguous, self.inputs)
        _pool(l0, l0.to_channel_blocks(x), boxes, self.sampling_ratio, self.out)

    def simulate(self, x: Array, boxes: Array) -> Array:
        images = in_range(np.floor(boxes[:, 0]).astype(np.intp), len(x))
        bins = self.pooled_height, self.pooled_width
        return roi_align(x, boxes[:, 1:], images, bins, self.sampling_ratio, self.spatial_scale, self.aligned, "avg")
