"""The kernels behind calls, and casts that stay on the AI core."""

import numpy as np
import pytest

import onnx2cann
from onnx2cann.lowering.declare.ai_core import packing_kernels
from onnx2cann.lowering.declare.l0 import Unit
from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.declare.standing import uses_ai_cpu
from onnx2cann.lowering.ir.dtypes import F16, I64
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.indexing import Scatter
from onnx2cann.lowering.target.chips import find_chip
from tests.support import assert_matches_onnxruntime, parse_model, with_results

SOC = "Ascend310B4"
X = np.array([-3e18, -5e9, -7.5, -0.5, 0, 0.5, 99.9, 5e9, 3e18], np.float32)
WEIGHTS = {"low": np.float32(-100), "high": np.float32(100), "giga": np.float32(1e9), "big": np.int64(2**40)}


@pytest.mark.parametrize(
    ("body", "falls_back"),
    [
        ("y = Cast<to=7>(x)", True),
        ("c = Clip(x, low, high) y = Cast<to=7>(c)", False),
        ("c = Clip(x, low) y = Cast<to=7>(c)", True),
        ("c = Max(x, low) d = Min(c, high) e = Sub(d, high) f = Floor(e) y = Cast<to=7>(f)", False),
        ("c = Clip(x, low, high) d = Mul(c, giga) y = Cast<to=7>(d)", True),
        ("c = Clip(x, low, high) d = Concat<axis=0>(c, x) y = Cast<to=7>(d)", True),
        ("i = ArgMax(x) y = Cast<to=1>(i)", False),
        ("i = ArgMax(x) j = Mul(i, big) y = Cast<to=1>(j)", True),
    ],
)
def test_a_cast_goes_through_int32_only_if_every_value_fits(body, falls_back):
    model = parse_model(f"g (float[9] x) => (y) {{ {body} }}", **WEIGHTS)
    calls = assert_matches_onnxruntime(model, {"x": X}, tolerance=0, soc=SOC)
    assert any(uses_ai_cpu(call.op, find_chip(SOC)) for call in calls) == falls_back
    assert [call["op"] for call in onnx2cann.compile(model).describe()["calls"]].count("aclnnCast") == 1


@pytest.mark.parametrize(("index", "is_checked"), [("Add(i, one)", False), ("Sub(i, one)", True)])
def test_only_an_index_that_may_be_negative_is_checked(index, is_checked):
    model = parse_model(f"g (float[9] x) => (y) {{ i = ArgMin(x) j = {index} y = Gather(x, j) }}", one=np.int64(1))
    calls = assert_matches_onnxruntime(model, {"x": X})
    assert any(call.name == "aclnnSWhere" for call in calls) == is_checked


def test_the_kernels_that_pack_a_view():
    x = Tensor.empty(F16, (4, 5, 6))
    assert packing_kernels(x.slice(1, 1)) == ["Slice"]
    assert packing_kernels(x.slice(2, 0, None, 2)) == ["StridedSlice"]
    assert packing_kernels(x.permute((1, 0, 2))) == ["Transpose"]
    assert packing_kernels(x.at(0, 0).broadcast_to(x.shape)) == ["BroadcastTo"]
    assert packing_kernels(x.slice(2, 1).permute((2, 0, 1))) == ["Slice", "Transpose"]


@pytest.mark.parametrize(
    ("soc", "kernels", "unit"),
    [
        ("Ascend310B4", [*["Transpose"] * 3, "ScatterElements", "Transpose"], Unit.SCALAR),
        ("Ascend310P3", ["ScatterElements"], Unit.SCALAR),
        (
            "Ascend910B4",
            [*["Transpose"] * 3, "LinearIndex", "TensorMove", "ScatterElementsV2", "Transpose"],
            Unit.VECTOR,
        ),
    ],
)
def test_the_kernels_of_a_scatter(soc, kernels, unit):
    x, index, src = (Tensor.empty(dtype, (100, 32, 14, 14)) for dtype in (F16, I64, F16))
    steps = l0_chain(with_results(Scatter(x, 0, index, src, 0)), find_chip(soc)).steps
    assert [step.kernel for step in steps if step.unit is not Unit.NONE] == kernels
    assert [step.unit for step in steps if step.name == "ScatterElements"] == [unit]
