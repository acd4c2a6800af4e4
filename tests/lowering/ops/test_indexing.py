"""Gathers and scatters, against PyTorch."""

import numpy as np
import pytest

from onnx2cann.lowering.ir.refusal import KernelFault, Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.indexing import Gather, GatherV2, Index, IndexPut, Scatter
from tests.support import assert_close, from_torch, random_array, run_call, to_torch

torch = pytest.importorskip("torch")


def data(*shape, seed=0):
    return Tensor.constant(random_array(shape, seed=seed))


def index(*shape, seed=0):
    return Tensor.constant(np.random.default_rng(seed).integers(0, 3, shape))


def of(values):
    return Tensor.constant(np.array(values))


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_kernels_along_an_axis_match_pytorch(dim):
    x, places, src = data(3, 4, 5), index(2, 3, 4), data(3, 3, 6, seed=1)
    t, i, s = (to_torch(tensor.value) for tensor in (x, places, src))
    for op, want in [
        (GatherV2(x, dim, of([2, 0, 2])), t.index_select(dim, torch.tensor([2, 0, 2]))),
        (Gather(x, dim, places), t.gather(dim, i)),
        (Scatter(x, dim, places, src, 0), t.scatter(dim, i, s)),
        (Scatter(x, dim, places, src, 1), t.scatter_add(dim, i, s)),
        (Scatter(x, dim, places, src, 2), t.scatter_reduce(dim, i, s, "prod")),
    ]:
        assert_close(run_call(op), from_torch(want), 1e-6)


@pytest.mark.parametrize("accumulate", [False, True])
def test_kernels_with_coordinates_match_pytorch(accumulate):
    x, places, values = data(3, 4, 5), [index(2, 4), index(2, 4, seed=1)], data(2, 4, 5, seed=2)
    t, at = to_torch(x.value), tuple(to_torch(place.value) for place in places)
    assert_close(run_call(Index(x, places)), from_torch(t[at]), 0)
    want = t.index_put(at, to_torch(values.value), accumulate)
    assert_close(run_call(IndexPut(x, places, values, accumulate, False)), from_torch(want), 1e-6)


@pytest.mark.parametrize(
    "op",
    [
        GatherV2(data(3), 0, of([-1])),
        Gather(data(3), 0, of([-4])),
        Index(data(3, 2), [of([0]), of([2])]),
        IndexPut(data(3), [of([3])], data(1), False, False),
        Scatter(data(3), 0, of([-1]), data(1), 0),
    ],
)
def test_an_index_outside_the_documented_range_stops_the_simulator(op):
    with pytest.raises(KernelFault, match="out of range"):
        run_call(op)


@pytest.mark.parametrize(
    ("op", "rule"),
    [
        (GatherV2(data(3, 2), 0, of(1)), "rank 1 to 8 for 'index'"),
        (GatherV2(data(3), 0, data(1)), "i32, i64 for 'index'"),
        (Gather(data(3, 2), 0, index(1, 3)), "no larger than 'self'"),
        (Gather(data(3, 2), 2, index(1, 1)), "an axis of"),
        (Index(data(3), [index(1), index(1)]), "1 to 1 index tensors"),
        (IndexPut(data(3, 2), [index(4)], data(4), False, False), "'values' of shape"),
        (Scatter(data(3), 0, index(2), data(1), 0), "no larger than 'src'"),
        (Scatter(data(3), 0, index(2), data(2), 3), "0, 1 or 2"),
    ],
)
def test_refusals(op, rule):
    with pytest.raises(Refusal, match=rule):
        run_call(op)
