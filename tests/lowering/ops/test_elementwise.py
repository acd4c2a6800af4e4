import math
from functools import partial

import numpy as np
import pytest

from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, FLOATS, I8, I16, I32, I64, U8
from onnx2cann.lowering.ir.refusal import KernelFault, Refusal, Status
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import activations, arithmetic, logic, maths
from onnx2cann.lowering.ops.catalogue import all_apis
from onnx2cann.lowering.ops.elementwise import Elementwise
from onnx2cann.lowering.reference.special import erf
from onnx2cann.lowering.target.chips import DEFAULT_CHIP, ONE_OF_EACH_FAMILY, SINCE_A2
from tests.support import from_torch, needs_shared, random_array, run_call, shared_lines, to_torch, with_results

# Each declaration, its scalar arguments, and PyTorch's function of the same tensors, by name or given `torch`.
UNARY = [
    (activations.Relu, (), "relu"),
    (activations.Sigmoid, (), "sigmoid"),
    (activations.Silu, (), "silu"),
    (activations.Hardsigmoid, (), "hardsigmoid"),
    (activations.Hardswish, (), "hardswish"),
    (activations.Mish, (), "mish"),
    (activations.LeakyRelu, (0.125,), "leaky_relu"),
    (activations.LeakyRelu, (-2.0,), "leaky_relu"),
    (activations.LeakyRelu, (3.0,), "leaky_relu"),
    (activations.Softplus, (2.0, 3.0), "softplus"),
    (activations.Clamp, (1, 2), "clamp"),
    (activations.Clamp, (2, 1), "clamp"),
    (activations.Clamp, (None, 1), "clamp"),
    (activations.GeluV2, (0,), lambda t, x, _: t.nn.functional.gelu(x)),
    (activations.GeluV2, (1,), lambda t, x, _: t.nn.functional.gelu(x, approximate="tanh")),
    (activations.Elu, (1.5, 2.0, 0.25), lambda t, *arguments: t.ops.aten.elu(*arguments)),
    (arithmetic.Adds, (1.5, 2), lambda t, x, y, alpha: t.add(x, y, alpha=alpha)),
    (arithmetic.Rsubs, (1.5, 2), lambda t, x, y, alpha: t.rsub(x, y, alpha=alpha)),
    (arithmetic.Muls, (1.5,), "mul"),
    *((arithmetic.PowTensorScalar, (exponent,), "pow") for exponent in (2.0, 3.0, -1.0, 1.25)),
    (logic.LogicalNot, (), "logical_not"),
    (logic.BitwiseNot, (), "bitwise_not"),
    *(
        (api.op, (), api.op.__name__.lower())
        for api in all_apis().values()
        if api.op.__module__ == maths.__name__ and api is api.op.plain_api
    ),
]
BINARY = [
    (arithmetic.Add, (2,), lambda t, x, y, alpha: t.add(x, y, alpha=alpha)),
    (arithmetic.Sub, (2,), lambda t, x, y, alpha: t.sub(x, y, alpha=alpha)),
    (arithmetic.DivMod, (1,), lambda t, x, y, _: t.div(x, y, rounding_mode="trunc")),
    (arithmetic.Mul, (), "mul"),
    (arithmetic.Div, (), "div"),
    (arithmetic.Maximum, (), "maximum"),
    (arithmetic.Minimum, (), "minimum"),
    (arithmetic.PowTensorTensor, (), "pow"),
    (arithmetic.FloorDivide, (), "floor_divide"),
    (arithmetic.FmodTensor, (), "fmod"),
    (arithmetic.RemainderTensorTensor, (), "remainder"),
    (logic.EqTensor, (), "eq"),
    (logic.NeTensor, (), "ne"),
    (logic.LtTensor, (), "lt"),
    (logic.GtTensor, (), "gt"),
    (logic.GeTensor, (), "ge"),
    (logic.LogicalAnd, (), "logical_and"),
    (logic.LogicalOr, (), "logical_or"),
    (logic.BitwiseAndTensor, (), "bitwise_and"),
    (logic.BitwiseOrTensor, (), "bitwise_or"),
    (logic.BitwiseXorTensor, (), "bitwise_xor"),
    (logic.SWhere, (), "where"),
    (activations.Prelu, (), "prelu"),
]
RELATIVE_ERROR = {F64: 1e-12, F32: 2e-6, F16: 2**-10, BF16: 2**-7}


def sample(shape, dtype, seed):
    """Floats include ties for rounding and the range in which a naive exp overflows."""
    x = random_array(shape, dtype, seed)
    if dtype in FLOATS:
        x = (x * 3).astype(dtype)
        special = [0, 0.5, 1.5, -2.5, 1, -1, 100, -100, np.nan][: x.size]
        x.flat[: len(special)] = special
    return x


def operands(op, dtype, count):
    x, y = sample((4, 12, 3), dtype, 0), sample((12, 1), dtype, 1)
    if op in (arithmetic.DivMod, arithmetic.FloorDivide):
        y[y == 0] = 3
    if op is logic.SWhere:
        return [random_array((4, 1, 3), BOOL), x, y]
    return [x, y.ravel() if op is activations.Prelu else y][:count]


@pytest.mark.parametrize(
    ("count", "op", "scalars", "reference"),
    [pytest.param(n, *case, id=case[0].__name__) for n, cases in ((1, UNARY), (2, BINARY)) for case in cases],
)
def test_kernels_agree_with_pytorch(count, op, scalars, reference):
    torch = pytest.importorskip("torch")
    if callable(reference):
        function = partial(reference, torch)
    else:
        function = getattr(torch, reference, None) or getattr(torch.nn.functional, reference)
    extra = [dtype for family, more in op.more_dtypes.items() if DEFAULT_CHIP.family in family for dtype in more]
    for dtype in (t for t in (*op.dtypes, *extra) if t.kind != "u" or t == U8):  # PyTorch lacks the wider unsigned
        arrays = operands(op, dtype, count)
        got = run_call(op(*map(Tensor.constant, arrays), *scalars))
        tensors = [to_torch(a).double() if a.dtype in FLOATS else to_torch(a) for a in arrays]
        want = from_torch(function(*tensors, *scalars))
        if want.dtype in FLOATS:
            with np.errstate(over="ignore"):
                want = want.astype(dtype)
            assert got.dtype == dtype
            error = RELATIVE_ERROR[dtype]
            np.testing.assert_allclose(got.astype(F64), want.astype(F64), rtol=error, atol=min(error, 1e-6))
        else:
            np.testing.assert_array_equal(got, want, strict=True)


def test_every_element_wise_declaration_is_compared_with_pytorch():
    modules = {module.__name__ for module in (activations, arithmetic, logic, maths)}
    declared = {api.op for api in all_apis().values() if api.op.__module__ in modules}
    assert declared == {op for op, _, _ in UNARY + BINARY}
    assert all(issubclass(op, Elementwise) for op in declared)


def test_float32_erf_is_accurate_near_zero_and_reaches_one():
    x = np.concatenate([np.geomspace(1e-30, 1, 2000), np.linspace(1, 6, 20000)]).astype(F32)
    np.testing.assert_allclose(erf(-x), [math.erf(-v) for v in x.tolist()], rtol=4e-7)
    assert erf(np.array([5, 1e30, np.inf], F32)).tolist() == [1, 1, 1]


@pytest.mark.parametrize("chip", ONE_OF_EACH_FAMILY, ids=lambda chip: chip.name)
@pytest.mark.parametrize("dtype", [F32, F16, BF16, I8, U8, I32, I64, I16, F64, BOOL], ids=str)
def test_relu_takes_the_documented_types(chip, dtype):
    call = activations.Relu(Tensor.constant(np.array([0, 1], dtype)))
    if dtype in (I16, F64, BOOL) or (dtype == BF16 and chip.family not in SINCE_A2):
        with pytest.raises(Refusal, match=r"aclnnRelu takes .* for 'self' on this chip.*161002"):
            run_call(call, chip)
    else:
        assert run_call(call, chip).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("x", "out", "reason"),
    [
        ((F64, [1] * 9), (F16, [2]), "got f64"),
        ((F32, [1] * 9), (F16, [2]), "one dtype"),
        ((F32, [1] * 9), (F32, [2]), "rank 0 to 8"),
        ((F32, [1] * 8), (F32, [2]), "one shape"),
    ],
)
def test_relu_reports_the_first_fault_in_the_vendors_order(x, out, reason):
    with pytest.raises(Refusal, match=reason) as refusal:
        activations.Relu(Tensor.empty(*x)).replace(out=Tensor.empty(*out)).validate(DEFAULT_CHIP)
    assert refusal.value.status == Status.INVALID_PARAMETER


def test_relu_without_an_output_is_a_null_pointer():
    with pytest.raises(Refusal) as refusal:
        activations.Relu(Tensor.empty(F64, [2])).validate(DEFAULT_CHIP)
    assert refusal.value.status == Status.NULL_POINTER


def test_in_place_relu_touches_only_its_view():
    whole = Tensor.constant(np.array([[-1, -2, 3], [-4, 5, -6]], F32))
    view = whole.slice(1, 0, None, 2)
    call = activations.Relu(view).replace(out=view)
    run_call(call)
    assert (call.api.name, [p.name for p, _ in call.arguments]) == ("aclnnInplaceRelu", ["selfRef"])
    assert whole.value.tolist() == [[0, -2, 3], [0, 5, 0]]


@pytest.mark.parametrize(
    ("dtype", "shape", "in_place", "steps"),
    [
        (F32, [2], False, ["Contiguous", "Relu", "ViewCopy"]),
        (F32, [2, 0], False, []),
        (U8, [2], False, ["ViewCopy"]),
        (U8, [2], True, []),
    ],
)
def test_relu_launches_a_kernel_only_when_there_is_work(dtype, shape, in_place, steps):
    x = Tensor.empty(dtype, shape)
    call = activations.Relu(x).replace(out=x if in_place else Tensor.empty(dtype, shape))
    assert [step.name for step in l0_chain(call, DEFAULT_CHIP).steps] == steps


@needs_shared
def test_the_vendors_relu_cases_are_accepted():
    dtypes = {"fp32": F32, "fp16": F16, "bf16": BF16, "int8": I8, "uint8": U8, "int32": I32, "int64": I64}
    cases = shared_lines("cann/vendor_cases/aclnnRelu.jsonl")
    assert len(cases) == 201
    for case in cases:
        x = Tensor.empty(dtypes[case["x"]["dtype"]], case["x"]["shape"]).with_format(case["format"])
        with_results(activations.Relu(x)).validate(DEFAULT_CHIP)


def empty(*shape, dtype=F32):
    return Tensor.empty(dtype, shape)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (arithmetic.Mul(empty(2, 3), empty(2)), r"\[2, 3\] and \[2\] do not broadcast"),
        (arithmetic.Mul(empty(2, 3), empty(3, dtype=F16)), "one dtype"),
        (arithmetic.FmodTensor(empty(3), empty(2, 3)), "one shape"),
        (arithmetic.DivMod(empty(2, 3, dtype=I64), empty(3, dtype=I64), 1), "got i64"),
        (activations.Prelu(empty(2, 3), empty(2)), "1 or 3 weights"),
        (activations.Clamp(empty(2, 3), None, None), "at least one bound.*161001"),
        (activations.GeluV2(empty(2, 3), 2), "0 or 1"),
        (logic.SWhere(empty(3), empty(2, 3), empty(3)), "for 'condition'"),
    ],
)
def test_illegal_calls_are_refused_with_the_rule(call, reason):
    with pytest.raises(Refusal, match=reason):
        call.replace(out=empty(2, 3)).validate(DEFAULT_CHIP)


def test_an_integer_division_by_zero_is_a_fault():
    x = Tensor.constant(np.array([1, 0], I32))
    for call in arithmetic.FloorDivide(x, x), arithmetic.DivMod(x, x, 1):
        with pytest.raises(KernelFault, match="divided by zero"):
            run_call(call)
