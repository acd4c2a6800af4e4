"""If and Loop, against onnxruntime."""

import numpy as np
import pytest

import onnx2cann
from onnx2cann.compiler.optimise.memory_plan import MemoryPlan
from onnx2cann.compiler.optimise.verify_plan import verify_plan
from tests.support import assert_close, assert_matches_onnxruntime, names, oracle, parse_model, random_array

CONSTANTS = {"yes": True, "zero": [0], "one": [1], "limit": np.float32(6), "none": np.zeros((0, 3), np.float32)}
BODY = "body = b (int64 i, bool c, {}) => (bool go, {})"
MODELS = {
    "branches of different lengths": """y = If(p) <
        then_branch = t () => (float[] a) { e = Exp(x)  a = Concat<axis=0>(e, x) },
        else_branch = f () => (float[] b) { g = Greater(x, x2)  j = NonZero(g)  b = Cast<to=1>(j) }>""",
    "a value that outlives its branch": """r = Relu(x)  s = If(p) <
        then_branch = t () => (float[] a) { a = Sigmoid(r) }, else_branch = f () => (float[] b) { b = Identity(r) }>
        y = Add(s, r)""",
    "values that swap": f"""e = Exp(x)  u, v = Loop(n, yes, x, x2) <{BODY.format("a, b", "a2, b2")} {{
        go = Identity(c)  r = Relu(e)  s = Sigmoid(r)  a2 = Transpose<perm=[0,1]>(b)  b2 = Add(a, s) }}>
        y = Concat<axis=0>(u, v)""",
    "a condition on the data": f"""y = Loop(, p, x) <{BODY.format("a", "a2")} {{
        m = Abs(a)  a2 = Add(m, m)  t = ReduceMax<keepdims=0>(a2)  go = Less(t, limit) }}>""",
    "rows that are collected": f"""u, s = Loop(n, , x) <{BODY.format("a", "a2, row")} {{
        go = Identity(c)  f = Cast<to=1>(i)  a2 = Add(a, f)  row = Tanh(a2) }}>
        flat = Flatten<axis=0>(s)  y = Reshape(flat, all)""",
    "rows that are appended": f"""y = Loop(n, yes, none) <{BODY.format("a", "a2")} {{
        go = Identity(c)  k = Unsqueeze(i, zero)  part = Slice(x, zero, k)  a2 = Concat<axis=0>(a, part) }}>""",
    "a value that grows and is read": f"""y = Loop(n, yes, x) <{BODY.format("a", "a2")} {{
        go = Identity(c)  s = ReduceSum(a, zero)  a2 = Concat<axis=0>(s, a) }}>""",
    "a value that shrinks": f"""y = Loop(n, yes, x) <{BODY.format("a", "a2")} {{
        go = Identity(c)  s = Shape<end=1>(a)  t = Slice(a, one, s)  a2 = Neg(t) }}>""",
    "rows of a run-time width": f"""k = Unsqueeze(n, zero)  j = Add(k, one)  u = Slice(x, zero, j, one)
        y = Loop(n, yes, u) <{BODY.format("a", "a2")} {{ go = Identity(c)  r = Neg(u)  a2 = Concat<axis=0>(a, r) }}>""",
    "no rows are appended": f"""y = Loop(n, yes, x) <{BODY.format("a", "a2")} {{
        go = Identity(c)  a2 = Concat<axis=0>(a, none) }}>""",
    "a count that is a vector": """on = Unsqueeze(yes, zero)
        y = Loop(n, on, zero) <body = b (int64[1] i, bool[1] c, a) => (go, a2) {
        go = Identity(c)  j = Squeeze(i, zero)  a2 = Add(a, j) }>""",
    "rows that an inner loop appends": f"""y = Loop(n, yes, x) <{BODY.format("a", "a2")} {{ go = Identity(c)
        e = Sin(a)  f = Softmax(e)  g = Softmax(f)
        rows = Loop(i, yes, g) <body = inner (int64 j, bool d, h) => (bool on, h2) {{
            on = Identity(d)  h2 = Concat<axis=0>(h, x2) }}>
        s = ReduceSum(rows, zero)  t = Add(s, x)  u = Softmax(t)  a2 = Softmax(u) }}>""",
    "nested blocks": f"""y = Loop(n, yes, x) <{BODY.format("a", "a2")} {{ go = Identity(c)  e = Sin(a)
        a2 = Loop(i, yes, a) <body = inner (int64 j, bool d, h) => (bool on, h2) {{ on = Identity(d)  h2 = If(p) <
            then_branch = t () => (float[] v) {{ v = Add(h, e) }},
            else_branch = f () => (float[] w) {{ w = Mul(h, x2) }}>
        }}> }}>""",
}
NOT_UNROLLED = ("rows of a run-time width", "rows that an inner loop appends", "nested blocks")


def model_of(body, **constants):
    text = f"g (float[4,3] x, float[4,3] x2, int64 n, bool p) => (y) {{ {body} }}"
    return parse_model(text, **CONSTANTS, all=[-1], **constants)


def feeds_for(count, flag):
    return {"x": random_array((4, 3)), "x2": random_array((4, 3), seed=1), "n": np.array(count), "p": np.array(flag)}


@pytest.mark.parametrize("device", ["sim", "host"])
@pytest.mark.parametrize("name", MODELS)
def test_control_flow_on_data(name, device, tmp_path):
    model = model_of(MODELS[name])
    onnx2cann.compile(model, max_dim=64).save(tmp_path / "m.cann")
    program = onnx2cann.load(tmp_path / "m.cann")
    for count, flag in ((3, True), (0, False), (4, False), (1, True))[: 4 if device == "sim" else 2]:
        feeds = feeds_for(count, flag)
        assert_close(program.run(feeds, device)["y"], oracle(model, feeds)["y"])


@pytest.mark.parametrize(
    "name", [name for name, body in MODELS.items() if "Loop(n" in body and name not in NOT_UNROLLED]
)
def test_a_constant_count_is_unrolled(name):
    calls = assert_matches_onnxruntime(
        model_of(MODELS[name].replace("Loop(n", "Loop(count"), count=3), feeds_for(0, True)
    )
    assert not [name for name in names(calls) if name.startswith("host.")]


def test_a_long_constant_loop_stays_a_loop():
    model = model_of(MODELS["values that swap"].replace("Loop(n", "Loop(count"), count=1000)
    assert "host.While" in names(assert_matches_onnxruntime(model, feeds_for(0, True)))


def test_a_vast_count_beside_a_condition_is_no_bound():
    body = f"""u, y = Loop(count, p, x) <{BODY.format("a", "a2, row")} {{
        go = Less(i, n)  a2 = Add(a, x2)  row = Tanh(a2) }}>"""
    model = model_of(body, count=10**9)
    assert onnx2cann.compile(model, max_dim=8)._module.variants[0].routine.outputs["y"].type.bound.shape == (8, 4, 3)
    assert_matches_onnxruntime(model, feeds_for(3, True), max_dim=8)


def test_reduced_precision_reaches_into_a_body():
    model = model_of(MODELS["values that swap"])
    calls = assert_matches_onnxruntime(model, feeds_for(3, True), 3e-3, precision="fp16")
    assert [call.op.outputs[0].dtype for call in calls if "Sigmoid" in call.name] == [np.float16]


@pytest.mark.parametrize("name", ["rows that are collected", "a value that grows and is read"])
def test_outgrowing_the_bound_is_an_error(name):
    program = onnx2cann.compile(model_of(MODELS[name]), max_dim=8)
    with pytest.raises(onnx2cann.Error, match=r"Loop.*raise --max-dim"):
        program.run(feeds_for(9, True))


def test_a_fault_in_a_body_is_named():
    body = MODELS["values that swap"].replace("r = Relu(e)", '["inner"] r = Det(e)')
    with pytest.raises(onnx2cann.Error, match=r"at Det '.*/inner': no lowering rule"):
        onnx2cann.compile(model_of(body))


def test_the_verifier_sees_an_overlap_that_only_a_second_iteration_meets():
    module = onnx2cann.compile(model_of(MODELS["values that swap"]))._module
    routine, plan = module.variants[0].routine, module.variants[0].plan
    outside, late = (next(c.op.outputs[0].buffer for c in routine.calls if op in c.name) for op in ("Exp", "Add"))
    with pytest.raises(ValueError, match="overwritten"):
        verify_plan(routine, MemoryPlan(plan.offsets | {late: plan.offsets[outside]}, plan.arena_bytes), module.chip)
