import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from onnx2cann.lowering.declare.run_time import is_legal
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32
from onnx2cann.lowering.ir.refusal import Refusal, Status
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import average_pooling, pooling
from onnx2cann.lowering.target.chips import find_chip
from tests.support import SOCS, assert_close, from_torch, random_array, run_call, to_torch, with_results

F310B, F310P, F910, A2, A3, F950 = map(find_chip, SOCS)


@pytest.fixture(scope="module")
def functional():
    return pytest.importorskip("torch").nn.functional


@st.composite
def pools(draw, rank, max_dilation=1):
    """Data full of ties, then the kernel, stride, padding, dilation and ceil mode."""
    kernel = [draw(st.integers(1, 4)) for _ in range(rank)]
    stride = [draw(st.integers(1, 4)) for _ in kernel]
    padding = [draw(st.integers(0, k // 2)) for k in kernel]
    dilation = [draw(st.integers(1, max_dilation)) for _ in kernel]
    plane = [(k - 1) * d + draw(st.integers(1, 6)) for k, d in zip(kernel, dilation)]
    x = random_array((2, 3, *plane), np.int8, draw(st.integers(0, 9))) // 3
    return x.astype(F32), kernel, stride, padding, dilation, draw(st.booleans())


@pytest.mark.parametrize("op", [pooling.MaxPool2dWithIndices, pooling.MaxPool3dWithArgmax])
@given(data=st.data(), dtype=st.sampled_from([F32, F16, BF16]), with_nan=st.booleans())
def test_maxima_and_their_indices_match_pytorch(functional, op, data, dtype, with_nan):
    x, *window = data.draw(pools(op.dimensions, max_dilation=3))
    x = np.where(with_nan & (x == 0), np.nan, x).astype(dtype)
    want, places = getattr(functional, f"max_pool{op.dimensions}d")(to_torch(x), *window, return_indices=True)
    got = run_call(op(Tensor.constant(x), *window), F950)
    assert_close(got[0], from_torch(want), 0)
    np.testing.assert_array_equal(got[1], places)


@given(pools(2))
def test_the_pools_without_indices_match_pytorch(functional, pool):
    x, kernel, stride, padding, dilation, ceil = pool
    want = functional.max_pool2d(to_torch(x), *pool[1:]).numpy()
    x = Tensor.constant(x)
    assert_close(run_call(pooling.MaxPool(x, kernel, stride, 0, padding * 2, dilation, ceil)), want, 0)
    masked = pooling.MaxPool2dWithMask(x, *pool[1:])
    assert_close(run_call(masked, A2)[0], want, 0)
    rounded_up = tuple(-(-(w.length + 2 * w.before - w.kernel) // w.stride) + 1 for w in masked.axes)
    if masked.ceil_mode and want.shape[2:] != rounded_up:  # a window was dropped
        assert not is_legal(with_results(masked), F310P)
    else:
        assert_close(run_call(masked, F310P)[0], want, 0)


@given(data=st.data(), rank=st.sampled_from([2, 3]), with_padding=st.booleans(), divisor=st.sampled_from([0, 0, 3]))
def test_means_match_pytorch(functional, data, rank, with_padding, divisor):
    x, *window, _, ceil = data.draw(pools(rank))
    assume(x.any())
    want = getattr(functional, f"avg_pool{rank}d")(to_torch(x), *window, ceil, with_padding, divisor or None)
    arguments = Tensor.constant(x).channels_first(), *window, ceil, with_padding, divisor
    got = run_call(average_pooling.AvgPool2d(*arguments, 0) if rank == 2 else average_pooling.AvgPool3d(*arguments))
    assert_close(got, want.numpy())


def test_the_global_mean_of_half_precision_data_does_not_overflow():
    x = np.full((1, 2, 40, 40), 1000, F16)
    assert_close(run_call(average_pooling.GlobalAveragePool(Tensor.constant(x))), x[..., :1, :1], 0)


def test_the_mask_has_the_documented_shape():
    op = pooling.MaxPool2dWithMask(Tensor.empty(F32, (1, 3, 10, 10)), (3, 3), (2, 2), (1, 1), (1, 1), False)
    assert str(op.infer()[1]) == "i8[1,3,9,96]"


PLANES = Tensor.empty(F32, (1, 2, 4, 4)).channels_first()
VOLUMES = Tensor.empty(F32, (1, 2, 2, 4, 4))
ONES, TWOS, NONE = (1, 1), (2, 2), (0, 0)


@pytest.mark.parametrize(
    ("op", "chip", "rule"),
    [
        (pooling.MaxPool(PLANES, TWOS, ONES, 0, NONE * 2, ONES, 0), F310P, "takes f16 for 'self'"),
        (pooling.MaxPool(PLANES, TWOS, ONES, 1, NONE * 2, ONES, 0), A2, "only autoPad 0"),
        (pooling.MaxPool(PLANES, TWOS, ONES, 0, NONE * 2, TWOS, 0), F950, "only dilation 1"),
        (pooling.MaxPool(PLANES, TWOS, ONES, 0, (2, 0, 1, 0), ONES, 0), A2, "sum to at most the kernel"),
        (pooling.MaxPool(PLANES, (5, 5), ONES, 0, NONE * 2, ONES, 0), A2, "no room for a window"),
        (pooling.MaxPool2dWithIndices(PLANES, TWOS, ONES, NONE, ONES, False), F310P, "not available"),
        (pooling.MaxPool2dWithIndices(PLANES, TWOS, ONES, NONE, TWOS, False), A3, "only dilation 1"),
        (pooling.MaxPool2dWithIndices(PLANES, TWOS, ONES, TWOS, ONES, False), A2, "half the kernel"),
        (pooling.MaxPool2dWithMask(PLANES, TWOS, ONES, NONE, ONES, False), F950, "not available"),
        (pooling.MaxPool2dWithMask(PLANES, TWOS, ONES, NONE, ONES, False), F310B, "not available"),
        (average_pooling.AvgPool2d(PLANES, TWOS, ONES, NONE, False, True, 0, 0), F910, "takes f16 for 'self'"),
        (average_pooling.AvgPool2d(PLANES.with_format("ND"), TWOS, ONES, NONE, False, True, 0, 0), A2, "format NCHW"),
        (
            average_pooling.AvgPool3d(VOLUMES, (3, 3, 3), (1, 1, 1), (1, 1, 1), False, True, 0),
            A2,
            "no larger than the input",
        ),
        (average_pooling.GlobalAveragePool(Tensor.empty(F32, (1, 2, 4))), A2, "rank 4 to 8"),
    ],
)
def test_refusals_name_the_rule(op, chip, rule):
    with pytest.raises(Refusal, match=rule) as refusal:
        run_call(op, chip)
    assert refusal.value.status is Status.INVALID_PARAMETER
