"""Softmax and the normalisations against PyTorch, and their refusals."""

import math

import numpy as np
import pytest

from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.normalization import BatchNorm, GroupNorm, LayerNorm, LogSoftmax, Softmax
from onnx2cann.lowering.target.chips import ONE_OF_EACH_FAMILY, Family
from tests.support import assert_close, from_torch, random_array, run_call, to_torch

CHIPS = {chip.family: chip for chip in ONE_OF_EACH_FAMILY}
each_float = pytest.mark.parametrize(("dtype", "tolerance"), [(F32, 2e-6), (F16, 2**-10), (BF16, 2**-7)])


def operands(dtype, *shapes):
    """Random tensors, and their values for PyTorch in float32."""
    arrays = [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    return [Tensor.constant(array) for array in arrays], [to_torch(array).float() for array in arrays]


def ones(*shape, dtype=F32):
    return Tensor.constant(np.ones(shape, dtype))


@each_float
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_softmax_matches_pytorch_on_large_and_masked_scores(dtype, tolerance, dim):
    array = (random_array((3, 4, 5)) + 200).astype(dtype)
    array[0, 0, 0] = -np.inf
    x, t = Tensor.constant(array), to_torch(array).float()
    assert_close(run_call(Softmax(x, dim)), from_torch(t.softmax(dim)).astype(dtype), tolerance)
    assert_close(run_call(LogSoftmax(x, dim)), from_torch(t.log_softmax(dim)).astype(dtype), tolerance)


@each_float
def test_batch_norm_matches_pytorch(dtype, tolerance):
    torch = pytest.importorskip("torch")
    (x, *ours), (t, weight, bias, mean) = operands(dtype, (2, 3, 4, 5), 3, 3, 3)
    variance = np.array([0, 0.5, 2], F32)
    got = run_call(BatchNorm(x.channels_first(), *ours, Tensor.constant(variance), False, 0, 0.25))
    want = torch.nn.functional.batch_norm(t, mean, to_torch(variance), weight, bias, eps=0.25)
    assert_close(got, from_torch(want).astype(dtype), tolerance)


@each_float
@pytest.mark.parametrize(("shape", "groups"), [((2, 6), 2), ((2, 6, 5), 6), ((1, 6, 2, 3, 4), 3)])
def test_group_norm_and_its_statistics_match_pytorch(dtype, tolerance, shape, groups):
    torch = pytest.importorskip("torch")
    ours, theirs = operands(dtype, shape, 6, 6)
    sizes = (*shape[:2], math.prod(shape[2:]), groups, 0.01)
    for got, want in zip(run_call(GroupNorm(*ours, *sizes)), torch.native_group_norm(*theirs, *sizes), strict=True):
        assert_close(got, from_torch(want).astype(dtype), tolerance)


@each_float
@pytest.mark.parametrize("row", [(5,), (4, 5), (3, 4, 5)])
def test_layer_norm_matches_pytorch(dtype, tolerance, row):
    torch = pytest.importorskip("torch")
    (x, *ours), (t, *theirs) = operands(dtype, (3, 4, 5), row, row)
    want = torch.nn.functional.layer_norm(t, row, *theirs, 0.01)
    assert_close(run_call(LayerNorm(x, row, *ours, 0.01)), from_torch(want).astype(dtype), tolerance)


@pytest.mark.parametrize(
    ("op", "family", "reason"),
    [
        (Softmax(ones(2), 1), Family.A2, "dim from -1 to 0"),
        (Softmax(ones(2, dtype=BF16), 0), Family.F310B, "got bf16"),
        (BatchNorm(ones(1, 2, 1, 1).channels_first(), *[ones(2)] * 4, False, 0, 1), Family.F310B, "no type"),
        (BatchNorm(ones(1, 2, 1, 1), *[ones(2)] * 4, False, 0, 1), Family.A2, "format NCHW"),
        (BatchNorm(ones(1, 2, 1, 1).channels_first(), *[ones(3)] * 4, False, 0, 1), Family.A2, r"shape \[2\]"),
        (GroupNorm(ones(1, 4), ones(4), ones(4), 1, 4, 1, 3, 1), Family.A2, "divides C"),
        (GroupNorm(ones(1, 4), ones(4), ones(4), 1, 4, 1, 2, 0), Family.A2, "eps above 0"),
        (GroupNorm(ones(1, 4), ones(4), ones(4), 1, 4, 2, 2, 1), Family.A2, "N, C and HxW"),
        (LayerNorm(ones(2, dtype=F64), [2], ones(2), ones(2), 1), Family.F950, "got f64"),
        (LayerNorm(ones(2, 3), [2], ones(2), ones(2), 1), Family.A2, "ends the input"),
    ],
)
def test_refusals(op, family, reason):
    with pytest.raises(Refusal, match=f"{reason}.*161002"):
        run_call(op, CHIPS[family])
