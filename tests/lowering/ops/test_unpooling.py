from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, I16, I32, I64, SIGNED, U8
from onnx2cann.lowering.ir.refusal import KernelFault, Refusal, Status
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.unpooling import MaxUnpool2d, MaxUnpool3d, Put
from onnx2cann.lowering.target.chips import DEFAULT_CHIP
from tests.support import assert_close, needs_shared, random_array, run_call, shared_lines, to_torch, with_results


def worked_example(indices=(3, 8, 11, 13)):
    """The call in the vendor's page for aclnnMaxUnpool3d."""
    x, indices = np.arange(1, 5, dtype=F32), np.array(indices, I64)
    x, indices = (Tensor.constant(array.reshape(1, 1, 2, 2)) for array in (x, indices))
    return with_results(MaxUnpool3d(x, indices, (1, 4, 4), stride=(1, 2, 3), padding=(1, 2, 3)))


def unpool(x, indices, size):
    return MaxUnpool2d(x, indices, size) if len(size) == 2 else MaxUnpool3d(x, indices, size, (1, 1, 1), (0, 0, 0))


def test_the_worked_example():
    assert run_call(worked_example()).tolist() == [[[[0, 0, 0, 1], [0, 0, 0, 0], [2, 0, 0, 3], [0, 4, 0, 0]]]]


def test_the_chain_is_the_vendors():
    steps = l0_chain(worked_example(), DEFAULT_CHIP).steps
    scatter = ["ZerosLike", "ScatterElements"]
    assert [step.name for step in steps] == ["Contiguous"] * 3 + ["Reshape"] * 3 + [*scatter, "Reshape", "ViewCopy"]
    assert steps[7].type.shape == (1, 1, 16)


@pytest.mark.parametrize("index", [-1, 16])
def test_an_index_out_of_range_is_a_fault(index):
    with pytest.raises(KernelFault, match=f"index {index} is out of range"):
        run_call(worked_example((0, 1, 2, index)))


def test_an_empty_batch_succeeds_without_a_step():
    op = with_results(unpool(Tensor.empty(F32, (0, 1, 2, 2)), Tensor.empty(I64, (0, 1, 2, 2)), (1, 4, 4)))
    op.validate(DEFAULT_CHIP)
    assert l0_chain(op, DEFAULT_CHIP).steps == []


@pytest.mark.parametrize("field", ["x", "indices", "output_size", "stride", "padding", "out"])
def test_a_null_pointer_is_refused(field):
    with pytest.raises(Refusal) as refusal:
        worked_example().replace(**{field: None}).validate(DEFAULT_CHIP)
    assert refusal.value.status is Status.NULL_POINTER


def inputs_of(*shape):
    return {"x": Tensor.empty(F32, shape), "indices": Tensor.empty(I64, shape)}


# In the order in which the vendor checks.
FAULTS = [
    ({"out": Tensor.empty(F32, (1, 1, 4, 4)).permute((0, 1, 3, 2))}, "'outRef' to be contiguous"),
    *(({"x": Tensor.empty(np.dtype(t), (1, 1, 2, 2))}, "for 'self'") for t in (BF16, BOOL, "c8", "c16")),
    ({"out": Tensor.empty(F16, (1, 1, 4, 4))}, "one dtype for 'self' and 'outRef'"),
    ({"indices": Tensor.empty(I16, (1, 1, 2, 2))}, "i32, i64 for 'indices'"),
    (inputs_of(2, 2), "rank 4 to 5"),
    ({"indices": Tensor.empty(I64, (1, 2, 2))}, "one shape for 'self' and 'indices'"),
    (inputs_of(1, 0, 2, 2), "no empty axis but the first"),
    ({"output_size": (4, 4)}, "3 values in 'outputSize'"),
    ({"stride": (1, 1, 1, 1)}, "3 values in 'stride'"),
    ({"padding": (1, 1, 1, 1)}, "3 values in 'padding'"),
    ({"stride": (1, 0, 1)}, "'stride' above 0"),
    ({"output_size": (-1, 4, 4)}, "'outputSize' above 0"),
    ({"output_size": (1, 1, 3)}, "'outputSize' to hold the input"),
    *(({"out": Tensor.empty(F32, s)}, "to 'outRef'") for s in [(1, 1, 1, 4, 4), (2, 1, 4, 4), (1, 1, 4, 5)]),
]


@pytest.mark.parametrize("first", range(len(FAULTS)))
def test_each_fault_is_refused_ahead_of_the_later_ones(first):
    changes = {}
    for fault, _ in FAULTS[first:]:
        if not changes.keys() & fault.keys():
            changes |= fault
    with pytest.raises(Refusal, match=FAULTS[first][1]) as refusal:
        worked_example().replace(**changes).validate(DEFAULT_CHIP)
    assert refusal.value.status is Status.INVALID_PARAMETER


def test_a_dimension_of_minus_one_is_refused():
    x, indices = (Tensor(Tensor.empty(dtype, (4,)).buffer, (1, -1, 2, 2), (4, 4, 2, 1)) for dtype in (F32, I64))
    with pytest.raises(Refusal, match="no empty axis"):
        worked_example().replace(x=x, indices=indices).validate(DEFAULT_CHIP)


@given(
    planes=st.lists(st.integers(1, 3), min_size=1, max_size=2),
    plane=st.lists(st.integers(1, 4), min_size=2, max_size=3),
    dtype=st.sampled_from([F16, F32, F64, U8, *SIGNED]),
    index_type=st.sampled_from([I32, I64]),
)
def test_strided_inputs_of_every_type_match_pytorch(planes, plane, dtype, index_type):
    functional = pytest.importorskip("torch").nn.functional
    x, size = random_array((*planes, *plane), dtype), [2 * length for length in plane]
    shuffled = np.random.default_rng(0).random((*planes, prod(size))).argsort()
    indices = shuffled[..., : prod(plane)].reshape(x.shape)
    want = getattr(functional, f"max_unpool{len(plane)}d")(to_torch(x.astype(F64)), to_torch(indices), 2)
    strided = (Tensor.constant(a.T.copy()).permute(range(x.ndim)[::-1]) for a in (x, indices.astype(index_type)))
    assert_close(run_call(unpool(*strided, size)), want.numpy().astype(dtype), 0)


def test_put_matches_pytorch():
    x, index, values = random_array((3, 4)), np.array([[11, 0], [5, 2]]), random_array((4,), seed=1)
    want = to_torch(x).put_(to_torch(index), to_torch(values)).numpy()
    assert_close(run_call(Put(*map(Tensor.constant, (x, index, values)), accumulate=False)), want, 0)


@needs_shared
@pytest.mark.parametrize(("op", "expected"), [(MaxUnpool2d, 169), (MaxUnpool3d, 187)])
def test_the_vendors_cases_are_accepted_unless_their_own_size_check_fails(op, expected):
    accepted = 0
    for case in shared_lines(f"cann/vendor_cases/{op.plain_api.name}.jsonl"):
        tensors = (case.pop("self"), case.pop("indices"))
        x, indices = (Tensor.empty(np.dtype(t["dtype"].replace("fp", "float")), t["shape"]) for t in tensors)
        size, *rest = ([np.max(value) for value in array] for array in case.values())  # a few values are ranges
        call = with_results(op(x, indices, size, *rest))
        if prod(size) < prod(x.shape[-len(size) :]):
            with pytest.raises(Refusal, match="'outputSize' to hold the input"):
                call.validate(DEFAULT_CHIP)
        else:
            call.validate(DEFAULT_CHIP)
            accepted += 1
    assert accepted == expected
