"""The RoiAlign calls, in the forms that no rule makes, and the vendor's limits."""

import numpy as np
import pytest

from onnx2cann.lowering.ir.dtypes import F16, F32, I32, I64
from onnx2cann.lowering.ir.refusal import KernelFault, Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.roi_align import RoiAlign, RoiAlignV2
from onnx2cann.lowering.target.chips import DEFAULT_CHIP
from tests.support import assert_close, node_model, oracle, random_array, run_call, with_results

X, ROIS = random_array((2, 3, 9, 11)), np.float32([[1, 2, 8.5, 7], [3, 3, 3.2, 3.1], [-4, 5, 14, 12]])
IMAGES = np.int32([1, 0, 1])
FEATURES, BOXES = Tensor.constant(X).channels_first(), Tensor.constant(ROIS)


def averaged(height, width, ratio):
    sizes = {"output_height": height, "output_width": width, "sampling_ratio": ratio}
    return oracle(*node_model("RoiAlign", [X, ROIS, IMAGES.astype(I64)], opset=10, **sizes))["y0"]


def test_the_maximum_is_of_whole_samples():
    samples = averaged(2 * 3, 4 * 3, 1).reshape(3, 3, 2, 3, 4, 3)
    got = run_call(RoiAlign(FEATURES, BOXES, Tensor.constant(IMAGES), "max", 2, 4, 3, 1.0))
    assert_close(got, samples.max(axis=(3, 5)))


def test_v2_unaligned_means_opset_10():
    boxes = Tensor.constant(np.column_stack([IMAGES + 0.5, ROIS]).astype(F32))
    assert_close(run_call(RoiAlignV2(FEATURES, boxes, 2, 4, 1.0, 0, False)), averaged(2, 4, 0))


def test_a_vast_box_needs_no_vast_grid():
    boxes = Tensor.constant(np.float32([[0, -1e9, -1e9, 1e9, 1e9], [0, 0, 0, np.inf, np.nan]]))
    assert np.abs(run_call(RoiAlignV2(FEATURES, boxes, 2, 2, 1.0, 0, True))).max() < 1e-9


def test_an_image_that_is_not_there_stops_the_run():
    with pytest.raises(KernelFault, match="out of range"):
        run_call(RoiAlign(FEATURES, BOXES, Tensor.constant(IMAGES + 1), "avg", 2, 2, 0, 1.0))


@pytest.mark.parametrize(
    ("op", "rule"),
    [
        (RoiAlign(FEATURES.with_format("ND"), BOXES, Tensor.empty(I32, [3]), "avg", 1, 1, 0, 1), "format NCHW"),
        (RoiAlign(FEATURES, BOXES, Tensor.empty(I64, [3]), "avg", 1, 1, 0, 1), "takes i32"),
        (RoiAlign(FEATURES, BOXES, Tensor.empty(I32, [2]), "avg", 1, 1, 0, 1), "for each box"),
        (RoiAlign(FEATURES, BOXES, Tensor.empty(I32, [3]), "min", 1, 1, 0, 1), "avg or max"),
        (RoiAlignV2(FEATURES, Tensor.empty(F16, (3, 5)), 1, 1, 1, 0, True), "one dtype"),
        (RoiAlignV2(FEATURES, BOXES, 1, 1, 1, 0, True), "5 columns"),
        (RoiAlignV2(FEATURES, Tensor.empty(F32, (3, 5)), 1, 1, 0, 0, True), "spatialScale"),
    ],
)
def test_refusals(op, rule):
    with pytest.raises(Refusal, match=rule):
        with_results(op).validate(DEFAULT_CHIP)
