"""The aclnnUpsample declarations, against PyTorch and the vendor's limits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx2cann.lowering.declare.l0 import Unit
from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.upsample_filtered import Bicubic2d, Bicubic2dAA, Bilinear2d, Bilinear2dAA, Trilinear3d
from onnx2cann.lowering.ops.upsample_nearest import Nearest2d, Nearest3d, NearestExact2d, NearestExact3d
from onnx2cann.lowering.target.chips import find_chip
from tests.support import assert_close, from_torch, random_array, run_call, to_torch, with_results

TORCH_NAMES = {
    Nearest2d: "upsample_nearest2d",
    Nearest3d: "upsample_nearest3d",
    NearestExact2d: "_upsample_nearest_exact2d",
    NearestExact3d: "_upsample_nearest_exact3d",
    Bilinear2d: "upsample_bilinear2d",
    Trilinear3d: "upsample_trilinear3d",
    Bicubic2d: "upsample_bicubic2d",
    Bilinear2dAA: "_upsample_bilinear2d_aa",
    Bicubic2dAA: "_upsample_bicubic2d_aa",
}


def image(*size, dtype=F32):
    return Tensor.empty(dtype, (1, 3, *size)).channels_first()


def in_pytorch(op, x):
    kernel = getattr(pytest.importorskip("torch").ops.aten, TORCH_NAMES[type(op)]).default
    flags = [op.align_corners] if "align_corners" in op.parameters else []
    return from_torch(kernel(to_torch(x), op.output_size, *flags, *[scale or None for scale in op.scales]))


@pytest.mark.parametrize("declaration", TORCH_NAMES)
@settings(max_examples=20)
@given(data=st.data())
def test_the_kernel_matches_pytorch(declaration, data):
    lengths = st.tuples(*[st.integers(2, 13)] * len(declaration.scale_fields()))
    x = random_array((2, 3, *data.draw(lengths)))
    op = data.draw(st.sampled_from(declaration.forms(Tensor.constant(x).channels_first(), data.draw(lengths))))
    assert_close(run_call(op), in_pytorch(op, x))


@pytest.mark.parametrize("declaration", TORCH_NAMES)
def test_a_given_scale_maps_the_positions(declaration):
    fields = declaration.scale_fields()
    x = random_array((1, 2, *[5] * len(fields)))
    plain = declaration.forms(Tensor.constant(x).channels_first(), [8] * len(fields))[0]
    op = plain.replace(**dict.fromkeys(fields, 1.75))
    assert_close(run_call(op), in_pytorch(op, x))
    assert not np.allclose(run_call(op), run_call(plain))


def test_scales_whose_rounding_would_lose_a_sample_stay_zero():
    assert Nearest2d(image(4, 5), (8, 15), 0, 0).with_scales().scales == [2, 3]
    assert Nearest2d(image(10, 10), (7, 7), 0, 0).with_scales().scales == [0, 0]  # float32(0.7) < 0.7


@pytest.mark.parametrize(
    ("op", "soc", "rule"),
    [
        (Nearest2d(image(4, 4), (8, 8), 2, 2), "310P3", "got f32"),
        (Nearest2d(image(4, 4).with_format("ND"), (8, 8), 2, 2), "910B4", "format NCHW"),
        (Nearest2d(image(4, 4), (8, 8, 8), 2, 2), "910B4", "rank 4"),
        (Nearest2d(image(4, 0), (8, 8), 0, 0), "910B4", "above 0"),
        (NearestExact2d(image(4, 4), (8, 8), 2, 2), "910A", "no kernel"),
        (Bilinear2d(image(4, 4, dtype=F64), (8, 8), False, 0, 0), "910B4", "got f64"),
        (Bilinear2d(image(4, 4, dtype=BF16), (8, 8), False, 0, 0), "310P3", "got bf16"),
        (Bilinear2d(image(4, 4), (8, 8), False, -2, 2), "910B4", "negative scale"),
        (Bicubic2d(image(4, 4), (8, 8), False, 2, 3), "910B4", "floor"),
        (Bicubic2d(image(1, 4), (1, 2**20 + 1), False, 0, 0), "910B4", "above 2"),
        (Bilinear2dAA(image(102, 4), (2, 2), False, 0, 0), "910B4", "at most 50"),
        (Bicubic2dAA(image(4, 4), (2, 2), False, 0, 0), "310P3", "no kernel"),
        (Trilinear3d(image(1, 1, 1), (1, 1, 51), False, 1, 1, 51), "910B4", "scales up to 50"),
    ],
)
def test_refusals(op, soc, rule):
    with pytest.raises(Refusal, match=rule):
        with_results(op).validate(find_chip(soc))


@pytest.mark.parametrize(
    ("soc", "scale", "kernels"),
    [
        ("910B4", 2, ["TransData", "TransData", "ResizeBilinearV2", "TransData"]),
        ("910B4", 3, ["Cast", "UpsampleBilinear2d", "UpsampleBilinear2d", "Cast"]),
        ("310P3", 3, ["TransData", "TransData", "ResizeBilinearV2", "TransData"]),
        ("950PR_9599", 3, ["ResizeBilinearV2"]),
    ],
)
def test_bilinear_takes_the_vendors_path(soc, scale, kernels):
    op = with_results(Bilinear2d(image(4, 4, dtype=F16), (4 * scale, 4 * scale), False, scale, scale))
    assert [step.name for step in l0_chain(op, find_chip(soc)).steps if step.unit is not Unit.NONE] == kernels
