"""Limits that the vendor states for single chips, types or extreme sizes, and the rules' ways around them."""

import numpy as np
import pytest

import onnx2cann
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64, I8, I32, I64, U8
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import activations, arithmetic, average_pooling, indexing, logic, maths, pooling
from onnx2cann.lowering.ops.assembly import Repeat
from onnx2cann.lowering.ops.copies import Cast
from onnx2cann.lowering.ops.nonzero import Nonzero
from onnx2cann.lowering.ops.normalization import GroupNorm
from onnx2cann.lowering.ops.reductions import ArgMax
from onnx2cann.lowering.ops.upsample_filtered import Bicubic2d, Bilinear2dAA, Trilinear3d
from onnx2cann.lowering.ops.upsample_nearest import Nearest2d, Nearest3d, NearestExact2d
from onnx2cann.lowering.target.chips import find_chip
from tests.support import assert_matches_onnxruntime, calls_of, names, node_model, random_array, run_call, with_results

F310B, F310P, A2, F950 = map(find_chip, ("310B4", "310P3", "910B4", "950PR_9599"))


def empty(*shape, dtype=F32):
    return Tensor.empty(dtype, shape)


def image(*shape, dtype=F32):
    return empty(*shape, dtype=dtype).channels_first()


def masked(length, ceil):
    return pooling.MaxPool2dWithMask(image(1, 1, length, 4), (2, 2), (2, 2), (1, 0), (1, 1), ceil)


@pytest.mark.parametrize(
    ("op", "chip", "rule"),
    [
        (maths.Atan(empty(2, dtype=F64)), F950, "got f64"),
        (maths.Log(empty()), A2, "rank 1 to 8"),
        (maths.Sign(empty()), A2, "rank 1 to 8"),
        (activations.Clamp(empty(), 0, 1), A2, "rank 1 to 8"),
        (activations.Clamp(empty(2, dtype=I32), 0.5, None), F950, "integer bounds"),
        (arithmetic.Add(empty(2, dtype=I32), empty(2, dtype=I32), 1.0), A2, "integer 'alpha'"),
        (arithmetic.Rsubs(empty(2), True, 1), A2, "no bool"),
        (arithmetic.PowTensorScalar(empty(2, dtype=F16), 1e5), F950, "exponent within"),
        (arithmetic.RemainderTensorTensor(empty(2), empty(2)), F310B, "no type"),
        (Repeat(empty(2, 2, 2, 2, 2), [2, 2, 2, 2, 2]), A2, "at most 3 axes"),
        (Repeat(empty(2, 2, 2, 2, 2), [1, 2, 2, 2, 2]), A2, "at most 3 axes"),
        (indexing.Gather(empty(0), 0, empty(2, dtype=I64)), A2, "length 0"),
        (
            indexing.IndexPut(empty(2, 1, 1, 1, 4).slice(4, 0, 2), [empty(1, dtype=I64)], empty(1, 1, 1, 1, 2), 0, 0),
            A2,
            "'selfRef' to be contiguous",
        ),
        (ArgMax(empty(2, 0), 1, False), A2, "length 0"),
        (Nonzero(empty(2**14, 2**13 + 1)), A2, "2 GiB"),
        (masked(5, True), F310P, "beyond the data"),
        (
            average_pooling.AvgPool2d(image(0, 1, 2, 2), (2, 2), (2, 2), (0, 0), False, False, 0, 0),
            A2,
            "no empty input",
        ),
        (Bilinear2dAA(image(0, 1, 4, 4), (2, 2), False, 0, 0), A2, "no empty batch"),
        (Bilinear2dAA(image(1, 1, 100, 4), (1, 2), True, 0, 0), A2, "at most 50"),
        (Bilinear2dAA(image(2**15, 2**15, 2, 1), (2, 1), False, 0, 0), A2, "input rows"),
        (Trilinear3d(image(1, 1, 100, 2, 2), (1, 2, 2), True, 0, 0, 0), A2, "at most 50"),
        (Trilinear3d(image(1, 1, 1, 2, 2), (1, 2**16, 2**15), False, 0, 0, 0), A2, "output plane"),
        (Bicubic2d(image(1, 1, 2**17, 2), (2, 2**17), False, 0, 0), A2, "60 GiB"),
        (NearestExact2d(image(1, 1, 2, 2), (2**15, 2**15), 0, 0), F950, "60 GiB"),
        (Nearest2d(image(1, 1, 1, 2**24, dtype=U8), (1, 2), 0, 0), A2, "below 2"),
        (Nearest3d(image(1, 1, 1, 1, 2), (1, 1, 2**31), 0, 0, 0), A2, "no dimension above"),
    ],
)
def test_refusals(op, chip, rule):
    with pytest.raises(Refusal, match=rule):
        with_results(op).validate(chip)


@pytest.mark.parametrize(
    ("op", "chip"),
    [
        (maths.Atan(empty(2, dtype=F64)), A2),
        (Repeat(empty(2, 2, 2, 2, 2), [2, 1, 2, 2, 2]), A2),
        (masked(4, True), F310P),
        (masked(5, False), F310P),
        (masked(5, True), A2),
        (Nearest2d(image(0, 1, 2, 2), (4, 4), 0, 0), A2),
    ],
)
def test_calls_just_inside_a_limit_are_legal(op, chip):
    with_results(op).validate(chip)


PLANES = image(1, 2, 2, 2)


@pytest.mark.parametrize(
    "op",
    [
        *(op(PLANES) for op in (maths.Abs, maths.Reciprocal, maths.Tanh, activations.Hardsigmoid, activations.Mish)),
        activations.Prelu(PLANES, empty(1)),
        Cast(PLANES, F16),
        GroupNorm(PLANES, empty(2), empty(2), 1, 2, 4, 1, 1e-5),
        pooling.MaxPool(PLANES, (2, 2), (1, 1), 0, (0, 0, 0, 0), (1, 1), 0),
        average_pooling.GlobalAveragePool(PLANES),
    ],
)
def test_the_result_needs_the_inputs_format(op):
    (op := with_results(op)).validate(A2)
    with pytest.raises(Refusal, match="takes format NCHW"):
        op.replace(out=op.out.with_format("ND")).validate(A2)


@pytest.mark.parametrize(
    "op",
    [
        maths.Log(empty(2, 2)),
        arithmetic.PowTensorScalar(empty(2, 2), 2.0),
        logic.BitwiseNot(empty(2, 2, dtype=I32)),
        Nonzero(empty(2, 2)),
    ],
)
def test_the_result_cannot_be_strided(op):
    dtype, shape = op.infer()
    with pytest.raises(Refusal, match="'out' to be contiguous"):
        op.replace(out=Tensor.empty(dtype, shape[::-1]).permute((1, 0))).validate(A2)


@pytest.mark.parametrize(("chip", "want"), [(A2, 0), (F950, 2**-15)])
def test_a_scalar_is_rounded_to_float16_before_the_950(chip, want):
    assert run_call(arithmetic.Muls(Tensor.constant(np.array([2**15], F16)), 2**-30), chip).item() == want


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
def test_nan_is_cast_to_the_integer_0(dtype):
    assert run_call(Cast(Tensor.constant(np.array([np.nan, -2.5], dtype)), I32)).tolist() == [0, -2]


def test_casts_that_are_exact_only_in_a_range_say_so():
    narrowing, widening = Cast(empty(2, dtype=I32), I8), Cast(empty(2), I64)
    assert "1920" in narrowing.caveat(A2) and narrowing.caveat(F950) is None
    assert "range of int32" in widening.caveat(F310P) and widening.caveat(A2) is None


@pytest.mark.parametrize(("op", "bounds"), [("Log", []), ("Sign", []), ("Clip", [np.float32(0), np.float32(1)])])
def test_a_scalar_is_passed_as_a_vector(op, bounds):
    [call] = assert_matches_onnxruntime(*node_model(op, [np.float32(2), *bounds], (1, 2)))
    assert call.op.x.shape == (1,)


def test_tile_repeats_many_axes_in_rounds():
    model = node_model("Tile", [random_array((2, 2, 3, 2, 2)), np.array([2, 3, 2, 2, 2])], (1,))
    assert names(assert_matches_onnxruntime(*model)) == ["aclnnRepeat"] * 2


def test_the_310b_gets_a_floored_remainder_from_the_truncated_one():
    x, y = np.array([[-7.5], [-4], [0], [4], [7.5]], F32), np.array([-2, 2, 3], F32)
    model, feeds = node_model("Mod", [x, y], opset=28)
    program = onnx2cann.compile(model, soc=F310B.name)
    np.testing.assert_array_equal(program.run(feeds)["y0"], x % y)
    assert "aclnnFmodTensor" in names(calls_of(program))


def test_the_310p_pools_another_way_when_a_rounded_up_window_is_dropped():
    attributes = {"kernel_shape": (2, 2), "strides": (2, 2), "pads": (1, 0, 1, 0), "ceil_mode": 1}
    model = node_model("MaxPool", [random_array((1, 2, 5, 5))], opset=22, **attributes)
    assert "aclnnMaxPool2dWithMask" not in names(assert_matches_onnxruntime(*model, soc=F310P.name))
