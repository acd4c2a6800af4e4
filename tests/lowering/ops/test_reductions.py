"""The reductions, running sums and Topk against PyTorch, and their refusals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64, I32, I64, U32
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.reductions import Amax, Amin, ArgMax, ArgMin, Cumsum, Mean, ProdDim, ReduceSum
from onnx2cann.lowering.ops.topk import Topk
from onnx2cann.lowering.target.chips import ONE_OF_EACH_FAMILY, Family
from tests.support import assert_close, from_torch, random_array, run_call, to_torch

CHIPS = {chip.family: chip for chip in ONE_OF_EACH_FAMILY}
TOLERANCES = {F16: 2**-10, BF16: 2**-7}
shapes = st.lists(st.integers(1, 4), min_size=1, max_size=4)


def ones(*shape, dtype=F32):
    return Tensor.constant(np.ones(shape, dtype))


@given(shapes, st.sampled_from([F16, BF16, F32, F64, I32, I64]), st.booleans(), st.data())
def test_reductions_match_pytorch(shape, dtype, keep, data):
    axis = st.integers(-len(shape), len(shape) - 1)
    dim, dims = data.draw(axis), data.draw(st.lists(axis, unique_by=lambda a: a % len(shape)))
    array = random_array(shape, dtype)
    x, t = Tensor.constant(array), to_torch(array)
    wide = t.float() if dtype in TOLERANCES else t
    pairs = [
        (ReduceSum(x, dims, keep, dtype), t.sum(dims, keep, dtype=t.dtype)),
        (Amax(x, dims, keep), t.amax(dims, keep)),
        (Amin(x, dims, keep), t.amin(dims, keep)),
        (ProdDim(x, dim, keep, dtype), wide.prod(dim, keep).to(t.dtype)),
        (ArgMax(x, dim, keep), t.argmax(dim, keep)),
        (ArgMin(x, dim, keep), t.argmin(dim, keep)),
        (Cumsum(x, dim, False, False), t.cumsum(dim, dtype=t.dtype)),
        (Cumsum(x, dim, True, True), (wide.flip(dim).cumsum(dim).flip(dim) - wide).to(t.dtype)),
    ]
    if t.is_floating_point():
        pairs.append((Mean(x, dims, keep, dtype), t.mean(dims, keep)))
    for op, want in pairs:
        assert_close(run_call(op), from_torch(want), TOLERANCES.get(dtype, 1e-6))


@given(shapes, st.sampled_from([F32, I32]), st.booleans(), st.data())
def test_topk_is_the_head_of_a_stable_sort(shape, dtype, largest, data):
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    k = data.draw(st.integers(0, shape[dim]))
    array = random_array(shape, dtype) // 2
    if dtype == F32:
        array.flat[0] = np.nan
    got = run_call(Topk(Tensor.constant(array), k, dim, largest, True))
    for ours, theirs in zip(got, to_torch(array).sort(stable=True, dim=dim, descending=largest), strict=True):
        assert_close(ours, from_torch(theirs.narrow(dim, 0, k)), 0)


def test_a_long_sum_along_an_outer_axis_does_not_drift():
    x = Tensor.constant(np.full((200_000, 2), 0.1, F32))
    assert_close(run_call(ReduceSum(x, [0], False, F32)), np.full(2, 20_000, F32), 1e-6)


def test_the_910_ranks_float32_in_float16_and_says_so():
    op = Topk(Tensor.constant(np.array([1, 1.0001, 0], F32)), 1, 0, True, True)
    assert run_call(op, CHIPS[Family.A2])[1] == [1]
    assert [result.tolist() for result in run_call(op, CHIPS[Family.F910])] == [[1], [0]]
    assert "float16" in op.caveat(CHIPS[Family.F910])
    assert "float16" not in op.caveat(CHIPS[Family.A2])


@pytest.mark.parametrize(
    ("op", "family", "reason"),
    [
        (ReduceSum(ones(2, 3), [1, -1], True, F32), Family.A2, "each dim once"),
        (ReduceSum(ones(2, dtype=BF16), [0], True, BF16), Family.F310P, "got bf16"),
        (Mean(ones(2, 3), [2], True, F32), Family.A2, "dim from -2 to 1"),
        (Amax(ones(2, 0), [1], True), Family.A2, "length 0"),
        (Amin(ones(*[1] * 9), [0], True), Family.A2, "rank 0 to 8"),
        (ArgMin(ones(*[1] * 8, dtype=I32), 0, True), Family.F310P, "rank 0 to 7"),
        (Topk(ones(3), 4, 0, True, True), Family.A2, "k from 0 to 3"),
        (Topk(ones(3), 1, 0, True, False), Family.A2, "sorted=true"),
        (Topk(ones(3, dtype=U32), 1, 0, True, True), Family.A3, "got u32"),
    ],
)
def test_refusals(op, family, reason):
    with pytest.raises(Refusal, match=f"{reason}.*161002"):
        run_call(op, CHIPS[family])
