import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, mutually_broadcastable_shapes
from onnx import helper

import onnx2cann
from onnx2cann.lowering.ir.dtypes import BF16, BOOL, F16, F32, F64, I8, I16, I32, I64, INTEGERS, U32, U64
from tests.support import SOCS, assert_matches_onnxruntime, calls_of, names, node_model, parse_model, random_array

X = random_array((2, 3, 4)) * 3
UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf
IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh
ThresholdedRelu Shrink"""
OPERANDS = {
    F32: "Add Sub Mul Div Pow Max Min Sum Mean Equal Less LessOrEqual Greater GreaterOrEqual",
    I64: "Add Sub Mul Max Min Equal Less LessOrEqual Greater GreaterOrEqual BitwiseAnd BitwiseOr BitwiseXor",
    BOOL: "And Or Xor Equal",
}


def lowered(op, inputs, constants=(), *, soc="Ascend910B4", strict=False, **attributes):
    """The functions that a node becomes, once its results have been compared with onnxruntime's."""
    model, feeds = node_model(op, inputs, constants, **attributes)
    calls = assert_matches_onnxruntime(model, feeds, soc=soc, strict=strict)
    return [call.op.plain_api.name.removeprefix("aclnn") for call in calls]


def computed(op, inputs, soc="Ascend910B4", **attributes):
    model, feeds = node_model(op, inputs, **attributes)
    program = onnx2cann.compile(model, soc=soc)
    calls_of(program)
    return program.run(feeds)["y0"]


@pytest.mark.parametrize("op", UNARY.split())
def test_unary_operators(op):
    for x in X, X[0, 0, 0], X[:, :0]:
        lowered(op, [x])


@pytest.mark.parametrize(("op", "dtype"), [(op, dtype) for dtype, ops in OPERANDS.items() for op in ops.split()])
def test_binary_operators_broadcast(op, dtype):
    lowered(op, [random_array((3, 1, 4), dtype, 1), random_array((5, 1), dtype, 2)])


@given(
    st.sampled_from([(op, dtype) for dtype, ops in OPERANDS.items() for op in ops.split()]),
    mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=3),
    st.sampled_from([(), (0,), (1,), (0, 1)]),
    st.sampled_from(SOCS),
)
def test_binary_operators_with_any_shapes_and_constants_on_any_chip(case, shapes, constants, soc):
    op, dtype = case
    lowered(op, [random_array(s, dtype, seed) for seed, s in enumerate(shapes.input_shapes)], constants, soc=soc)


@pytest.mark.parametrize(
    ("op", "attributes", "calls"),
    [
        ("LeakyRelu", {"alpha": -0.3}, ["LeakyRelu"]),
        ("Elu", {"alpha": 2.0}, ["Elu"]),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}, ["Elu"]),
        ("Celu", {"alpha": 2.0}, ["Elu"]),
        ("Celu", {"alpha": -2.0}, ["Elu"]),
        ("Gelu", {"approximate": "tanh"}, ["GeluV2"]),
        ("HardSigmoid", {"alpha": 1 / 6}, ["Hardsigmoid"]),
        ("HardSigmoid", {"alpha": 1 / 6, "beta": 0.4}, ["Muls", "Adds", "Clamp"]),
        ("HardSigmoid", {}, ["Muls", "Adds", "Clamp"]),
        ("Swish", {"opset": 24}, ["Silu"]),
        ("Swish", {"opset": 24, "alpha": 1.7}, ["Muls", "Sigmoid", "Mul"]),
    ],
)
def test_activations_honour_their_attributes(op, attributes, calls):
    assert lowered(op, [X], **attributes) == calls


@pytest.mark.parametrize(
    ("op", "calls"),
    [("Relu", ["Clamp"]), ("LeakyRelu", ["Prelu"]), ("HardSwish", ["Muls", "Adds", "Clamp", "Mul"])],
)
def test_strict_mode_finds_listed_calls_on_the_310p(op, calls):
    assert lowered(op, [X], soc="Ascend310P3", strict=True) == calls


@pytest.mark.parametrize("dtype", [F32, F16, BF16, I8, I32, I64], ids=str)
@pytest.mark.parametrize("rank", range(9))
def test_relu_is_one_call_for_every_documented_type_and_rank(dtype, rank):
    x = random_array([2] * rank, dtype)
    model, feeds = node_model("Relu", [x])
    program = onnx2cann.compile(model)
    assert names(calls_of(program)) == ["aclnnRelu"]
    y = program.run(feeds)["y0"]
    assert (y.dtype, y.shape, y.ravel().tolist()) == (dtype, x.shape, [max(v, 0) for v in x.ravel().tolist()])


@pytest.mark.parametrize("dtype", [F64, I16], ids=str)
def test_relu_of_a_type_that_the_chip_refuses_is_rewritten(dtype):
    y = computed("Relu", [np.array([-3, 0, 5], dtype)])
    assert (y.dtype, y.tolist()) == (dtype, [0, 0, 5])


def test_relu_reads_a_strided_view_without_a_copy():
    model = parse_model("g (float[2,3] x) => (float[3,2] y) { t = Transpose(x)  y = Relu(t) }")
    (call,) = assert_matches_onnxruntime(model)
    assert call.op.x.strides == (1, 3)


def test_an_expanded_operand_is_passed_at_its_own_size():
    model = parse_model(
        "g (float[3,1] x, float[3,64] z) => (float[3,64] y) { e = Expand(x, shape)  s = Exp(e)  y = Mul(s, z) }",
        shape=np.array([3, 64]),
    )
    exp, mul = assert_matches_onnxruntime(model)
    assert (exp.op.x.shape, mul.op.x.shape, mul.op.other.shape) == ((3, 1), (3, 64), (3, 1))


@pytest.mark.parametrize(
    ("op", "value", "position", "call"),
    [
        ("Add", 1.5, 0, "Adds"),
        ("Sub", 1.5, 1, "Adds"),
        ("Sub", 1.5, 0, "Rsubs"),
        ("Mul", 1.5, 0, "Muls"),
        ("Mul", np.inf, 1, "Mul"),
        ("Div", -4, 1, "Muls"),
        ("Div", 41, 1, "Div"),
        ("Div", 0, 1, "Div"),
        ("Div", 4, 0, "Div"),
        ("Pow", 3, 1, "PowTensorScalar"),
        ("Pow", 3, 0, "PowTensorTensor"),
    ],
)
def test_a_float_constant_travels_as_a_scalar_where_that_is_exact(op, value, position, call):
    inputs = [X]
    inputs.insert(position, np.full((1, 1, 1, 1), value, F32))
    assert lowered(op, inputs, [position]) == [call]


def test_an_integer_constant_keeps_all_its_digits():
    assert lowered("Add", [np.arange(3), np.int64(2**60 + 1)], [1]) == ["Add"]


@given(st.data(), st.sampled_from(INTEGERS), st.sampled_from(SOCS))
def test_integer_division_is_exact_over_the_whole_range(data, dtype, soc):
    x, y = (data.draw(arrays(dtype, 6, fill=st.nothing())) for _ in range(2))
    y[(y == 0) | ((x == np.iinfo(dtype).min) & (y == -1))] = 3
    pairs = list(zip(x.tolist(), y.tolist()))
    quotients = [abs(p) // abs(q) * (1 if (p < 0) == (q < 0) else -1) for p, q in pairs]
    assert computed("Div", [x, y], soc).tolist() == quotients
    assert computed("Mod", [x, y], soc).tolist() == [p % q for p, q in pairs]
    assert computed("Mod", [x, y], soc, fmod=1).tolist() == [p - n * q for (p, q), n in zip(pairs, quotients)]


@pytest.mark.parametrize(
    ("soc", "dtype", "first"),
    [("Ascend910B4", I32, "DivMod"), ("Ascend910B4", I64, "FloorDivide"), ("Ascend310P3", I32, "FloorDivide")],
    ids=str,
)
def test_integer_division_avoids_the_path_through_float32(soc, dtype, first):
    assert lowered("Div", [np.array([2**30 + 1, -7], dtype), np.array([1, 2], dtype)], soc=soc)[0] == first


def test_uint64_division_at_the_edges():
    edges = np.array([1, 2, 3, 2**32 + 1, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 2, 2**64 - 1], U64)
    lowered("Div", [edges[:, None], edges])
    lowered("Mod", [edges[:, None], edges])


def test_float_remainder_of_a_broadcast_dividend():
    assert lowered("Mod", [X[0, 0], X[::-1]], fmod=1) == ["FmodTensor"]


@pytest.mark.parametrize("constants", [(), (1,)])
@pytest.mark.parametrize(("base", "exponent"), [(F32, I64), (F32, F64), (I32, F32), (I64, I32), (I32, I32)], ids=str)
def test_a_power_has_the_type_of_its_base(base, exponent, constants):
    for value in 3, -1, 1.5:
        lowered("Pow", [np.array([1, 2, 7], base), np.array(value).astype(exponent)], constants)


def test_a_half_precision_power_keeps_the_parity_of_its_exponent():
    model, feeds = node_model("Pow", [np.array([-1], F16), np.int64(2049)], [1])
    assert onnx2cann.compile(model).run(feeds)["y0"].tolist() == [-1]


@pytest.mark.parametrize(
    ("shape", "calls"),
    [
        ((1,), ["LeakyRelu"]),
        ((3, 1), ["Prelu"]),
        ((1, 3, 1), ["Prelu"]),
        ((3,), ["LtTensor", "Mul", "SWhere"]),
        ((3, 3, 3), ["LtTensor", "Mul", "SWhere"]),
    ],
)
def test_prelu_broadcasts_its_slope_from_the_last_axis(shape, calls):
    assert lowered("PRelu", [random_array((3, 3, 3)), random_array(shape, seed=1)], [1]) == calls


@pytest.mark.parametrize("dtype", [F32, I8, I64, U32], ids=str)
@pytest.mark.parametrize("constants", [(), (1,), (1, 2)])
def test_clip(dtype, constants):
    for bounds in (1, 2), (2, 1), (None, 1), (1, None), (None, None):
        lowered("Clip", [X.astype(I64).astype(dtype), *(v and np.array(v, dtype) for v in bounds)], constants)


def test_clip_with_constant_bounds_is_one_call():
    assert lowered("Clip", [X], opset=10, min=0.0, max=6.0) == ["Clamp"]
    assert lowered("Clip", [X, np.float32(-np.inf), np.float32(1)], [1, 2]) == ["Clamp"]


@pytest.mark.parametrize("op", ["Max", "Min", "Sum", "Mean"])
@pytest.mark.parametrize("count", [1, 3])
def test_variadic_operators(op, count):
    lowered(op, [X, X[1], X[0, 0]][:count])


@pytest.mark.parametrize("negative", [0, 1])
@pytest.mark.parametrize("positive", [0, 1])
def test_is_inf(negative, positive):
    x = np.array([-np.inf, -1, np.nan, 3e38, np.inf], F32)
    lowered("IsInf", [x], detect_negative=negative, detect_positive=positive)


def test_is_nan_not_and_where():
    lowered("IsNaN", [np.array([np.nan, np.inf, 0], F32)])
    lowered("Not", [X > 0])
    lowered("BitwiseNot", [X.astype(I32)])
    assert lowered("Where", [X[:, :1] > 0, np.float32(np.inf), X[0]], [1]) == ["SWhere"]


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_bit_shift_by_any_count(dtype):
    limits = np.iinfo(dtype)
    x = np.array([[limits.min], [limits.min + 5], [77], [limits.max]], dtype)
    counts = np.array([*range(limits.bits + 2), limits.min, limits.max], dtype)
    for direction, shift in ("LEFT", np.left_shift), ("RIGHT", np.right_shift):
        got = computed("BitShift", [x, counts], direction=direction, opset=28)
        np.testing.assert_array_equal(got, shift(x, counts), strict=True)


@given(arrays(U64, (2, 6), fill=st.nothing()), st.sampled_from(SOCS))
def test_uint64_arithmetic_uses_all_its_bits(pair, soc):
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum}
    for op, function in (functions | {"Equal": np.equal, "BitwiseXor": np.bitwise_xor}).items():
        np.testing.assert_array_equal(computed(op, list(pair), soc), function(*pair), strict=True)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [*((op, {}) for op in ("Tanh", "Expm1", "Softplus", "Mish", "Gelu")), ("Gelu", {"approximate": "tanh"})],
)
def test_float64_is_spelled_out_where_aclnn_lacks_it(op, attributes):
    x = np.array([-800, -2, -1e-9, 1e-200, 0.5, 19, 800])
    torch = pytest.importorskip("torch")
    function = getattr(torch, op.lower(), None) or getattr(torch.nn.functional, op.lower())
    want = function(torch.from_numpy(x), **attributes).numpy()
    np.testing.assert_allclose(computed(op, [x], opset=29, **attributes), want, rtol=1e-13)


@pytest.mark.parametrize(("op", "function"), [("Expm1", math.expm1), ("Log1p", math.log1p)])
def test_small_arguments_keep_their_digits(op, function):
    x = np.array([1e-20, -1e-8, 0.5], F32)
    np.testing.assert_allclose(computed(op, [x], opset=29), list(map(function, x.tolist())), rtol=3e-7)


@pytest.mark.parametrize("dtype", [F32, I64], ids=str)
@pytest.mark.parametrize(("op", "neutral"), [("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1)])
def test_a_neutral_operand_costs_no_call(op, neutral, dtype):
    model, feeds = node_model(op, [X.astype(dtype), np.full((1, 1, 1, 1), neutral, dtype)], [1])
    model.graph.node[0].output[0] = "same"
    model.graph.node.append(helper.make_node("Abs", ["same"], ["y0"]))
    assert names(assert_matches_onnxruntime(model, feeds)) == ["aclnnAbs"]


@given(
    st.sampled_from(UNARY.split()),
    st.sampled_from([20, 22]),
    st.sampled_from(SOCS),
    array_shapes(min_dims=0, max_dims=8, max_side=2),
)
def test_unary_operators_of_any_rank_on_any_chip(op, opset, soc, shape):
    lowered(op, [random_array(shape)], soc=soc, opset=opset)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "reason"),
    [
        ("Relu", [np.ones([1] * 9, F32)], {}, "aclnnRelu takes rank 0 to 8"),
        ("Add", [np.ones(2, F32), np.ones(3, F32)], {}, "do not broadcast"),
        ("PRelu", [X, np.ones(3, F32)], {}, "not with its channels"),
        ("Gelu", [X], {"approximate": "fast"}, "'fast'"),
        ("BitShift", [np.ones(2, U64)] * 2, {"direction": "UP"}, "'UP'"),
    ],
)
def test_what_cannot_be_lowered_is_refused_with_the_reason(op, inputs, attributes, reason):
    with pytest.raises(onnx2cann.Error, match=reason):
        onnx2cann.compile(node_model(op, inputs, **attributes)[0])
