import numpy as np
import pytest

import onnx2cann
from onnx2cann.lowering.declare.l0 import Unit
from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, I32
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.matmul import Addmm, Matmul
from onnx2cann.lowering.target.chips import DEFAULT_CHIP, find_chip
from tests.support import (
    assert_close,
    assert_matches_onnxruntime,
    calls_of,
    from_torch,
    node_model,
    random_array,
    run_call,
    to_torch,
    with_results,
)


@pytest.mark.parametrize(("dtype", "tolerance"), [(F32, 1e-5), (F16, 2**-10), (BF16, 2**-7)])
@pytest.mark.parametrize(
    "shapes",
    [
        [(5,), (5,)],
        [(5,), (2, 5, 3)],
        [(2, 4, 5), (5,)],
        [(2, 4, 5), (5, 3)],
        [(2, 1, 4, 5), (3, 5, 2)],
        [(2, 0), (0, 3)],
    ],
)
def test_matmul_matches_pytorch(shapes, dtype, tolerance):
    x, y = (random_array(shape, dtype, seed) for seed, shape in enumerate(shapes))
    got = run_call(Matmul(Tensor.constant(x), Tensor.constant(y), 0))
    assert_close(got, from_torch(to_torch(x) @ to_torch(y)), tolerance)


@pytest.mark.parametrize("shape", [(1,), (3,), (4, 1), (4, 3)])
@pytest.mark.parametrize(("beta", "alpha"), [(1, 1), (0.5, -2), (0, 1)])
def test_addmm_matches_pytorch(shape, beta, alpha):
    arrays = [random_array(shape), random_array((4, 5), seed=1), random_array((5, 3), seed=2)]
    arrays[0].flat[0] = np.nan
    addend, x, y = map(to_torch, arrays)
    got = run_call(Addmm(*map(Tensor.constant, arrays), beta, alpha, 0))
    assert_close(got, from_torch(addend.addmm(x, y, beta=beta, alpha=alpha)))


def test_without_an_fp32_cube_only_the_factors_are_rounded():
    value = Tensor.constant(np.full((1, 1), 1 + 2**-12, F32))
    assert run_call(Addmm(value, value, value, 1, 1, 1), find_chip("Ascend310P3")).item() == 2 + 2**-12


def empty(*shape, dtype=F32):
    return Tensor.empty(dtype, shape)


@pytest.mark.parametrize(
    ("op", "soc", "rule"),
    [
        (Matmul(empty(2, 2, dtype=I32), empty(2, 2, dtype=I32), 0), "Ascend910B4", "got i32"),
        (Matmul(empty(2, 2, dtype=BF16), empty(2, 2, dtype=BF16), 0), "Ascend310B4", "got bf16"),
        (Matmul(empty(2, 2), empty(2, 2), 0), "Ascend310P3", "cubeMathType 0"),
        (Matmul(empty(2, 2), empty(2, 2), 0), "Ascend310B4", "cubeMathType 0"),
        (Addmm(empty(2), empty(2, 2), empty(2, 2), 1, 1, 3), "Ascend310B4", "cubeMathType 3"),
        (Matmul(empty(2, 2, dtype=F16), empty(2, 2, dtype=F16), 3), "Ascend310P3", "cubeMathType 3"),
        (Matmul(empty(2, 2, dtype=F16), empty(2, 2, dtype=F16), 3), "Ascend910B4", "no HF32 mode for f16"),
        (Matmul(empty(*[2] * 7), empty(2, 2), 0), "Ascend910B4", "rank 1 to 6"),
        (Matmul(empty(2, 3), empty(2, 2), 0), "Ascend910B4", "inner sizes"),
        (Matmul(empty(2, 2, 2), empty(3, 2, 2), 0), "Ascend910B4", "broadcast"),
        (Addmm(empty(3), empty(2, 2), empty(2, 2), 1, 1, 0), "Ascend910B4", "cannot broadcast"),
        (Addmm(empty(2), empty(2, 2, 2), empty(2, 2), 1, 1, 0), "Ascend910B4", "rank 2"),
    ],
)
def test_refusals_name_their_rule(op, soc, rule):
    with pytest.raises(Refusal, match=rule):
        op.replace(out=empty(2, 2, dtype=op.inputs[0].dtype)).validate(find_chip(soc))


def test_a_transposed_factor_and_a_row_of_bias_cost_no_kernel():
    op = with_results(Addmm(empty(3), empty(4, 5), empty(3, 5).permute((1, 0)), 1, 1, 0))
    kernels = [step for step in l0_chain(op, DEFAULT_CHIP).steps if step.unit is not Unit.NONE]
    assert [(step.name, step.products) for step in kernels] == [("MatMulV3", (1, 4, 5, 3))]


@pytest.mark.parametrize(("op", "addend"), [("MatMul", []), ("Gemm", [np.zeros(1, F32)])])
def test_the_310b_multiplies_matrices_in_float16_and_says_so(op, addend):
    model, feeds = node_model(op, [np.full((1, 1), 1 + 2**-12, F32)] * 2 + addend)
    program = onnx2cann.compile(model, soc="Ascend310B4")
    assert program.run(feeds)["y0"].item() == 1
    assert "float16" in calls_of(program)[0].op.caveat(find_chip("Ascend310B4"))


@pytest.mark.parametrize("soc", ["Ascend310P3", "Ascend910B4"])
def test_two_vectors_are_not_rounded(soc):
    op = Matmul(Tensor.constant(np.array([1 + 2**-20], F32)), Tensor.constant(np.ones(1, F32)), 1)
    assert run_call(op, find_chip(soc)).item() == 1 + 2**-20 and op.caveat(find_chip(soc)) is None


@pytest.mark.parametrize(("beta", "alpha"), [(1e-8, 1.0), (1.0, 1e-8)])
def test_addmm_drops_a_negligible_term_so_gemm_does_without_it(beta, alpha):
    addend, x, y = (np.full((1, 1), value, F32) for value in (1 / beta, 1 / alpha, 1))
    assert run_call(Addmm(*map(Tensor.constant, (addend, x, y)), beta, alpha, 0)).item() == 1
    assert_matches_onnxruntime(*node_model("Gemm", [x, y, addend], alpha=alpha, beta=beta))
