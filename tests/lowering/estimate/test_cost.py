"""The estimate, its tiles, and the choice among Resize strategies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnx2cann
from onnx2cann.lowering.estimate.cost import estimate
from onnx2cann.lowering.estimate.tiling import Untileable, temporary_size
from onnx2cann.lowering.ir.dtypes import BOOL, F16, F32
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import activations, logic, maths
from onnx2cann.lowering.ops.matmul import Matmul
from onnx2cann.lowering.ops.normalization import Softmax
from onnx2cann.lowering.rules.resize_strategies import STRATEGIES
from onnx2cann.lowering.target.chips import CHIPS, DEFAULT_CHIP, ONE_OF_EACH_FAMILY
from tests.support import assert_matches_onnxruntime, calls_of, names, node_model, random_array, with_results


def kernel_cost(op, chip=DEFAULT_CHIP):
    [cost] = [cost for cost in estimate(with_results(op), chip).steps if cost.bytes]
    return cost


def test_the_cube_runs_at_its_published_peak_and_pads_to_blocks():
    large = kernel_cost(Matmul(*[Tensor.empty(F16, (4096, 4096))] * 2, 0))
    assert 2 * large.work / large.compute_seconds == pytest.approx(245.8e12, rel=1e-3) and large.bound == "compute"
    small = kernel_cost(Matmul(Tensor.empty(F16, (1, 17)), Tensor.empty(F16, (17, 3)), 0))
    assert (small.work, small.bound) == (16 * 32 * 16, "launch")


def test_a_step_that_outgrows_l2_runs_at_the_speed_of_main_memory():
    inside, outside = (
        kernel_cost(activations.Relu(Tensor.empty(F16, [n])), CHIPS["Ascend310P3"]) for n in (2**21, 2**24)
    )
    assert (inside.memory, outside.memory, outside.bound) == ("L2", "main", "memory")
    assert outside.bytes / outside.memory_seconds == pytest.approx(184.8e9)


@pytest.mark.parametrize(
    ("function", "width", "bounds"),
    [
        ("Swish", 2, (0, 0)),
        ("Sigmoid", 2, (256, 2048)),
        ("Asin", 2, (1536, 12288)),
        ("Tanh", 4, (256, 4096)),
        ("Exp", 2, (1024, 16384)),
        ("GeluV2", 4, (768, 12288)),
        ("SoftmaxV2", 2, (576, 9216)),
        ("LogicalOrs", 8, (0, 0)),
    ],
)
def test_the_vendors_temporary_sizes_for_1024_elements(function, width, bounds):
    assert temporary_size(function, 1024, width, "DAV_3510", row=64) == bounds


def test_logical_ors_has_its_types_and_architectures():
    assert temporary_size("LogicalOrs", 1, 1, "DAV_9201") == (0, 0)
    for width, architecture in ((3, "DAV_3510"), (2, "DAV_2201")):
        with pytest.raises(Untileable):
            temporary_size("LogicalOrs", 1024, width, architecture)
    op = logic.LogicalOr(Tensor.empty(BOOL, [4096]), Tensor.empty(BOOL, []))
    used = [kernel_cost(op, CHIPS[soc]).tiling.function for soc in ("Ascend950PR_9599", "Ascend910B4")]
    assert used == ["LogicalOrs", "LogicalOr"]


@given(st.sampled_from(ONE_OF_EACH_FAMILY), st.sampled_from([F16, F32]), st.integers(1, 10**8), st.data())
def test_tiles_cover_the_work_and_fit_the_unified_buffer(chip, dtype, size, data):
    op = data.draw(st.sampled_from([activations.Sigmoid, activations.Silu, maths.Exp, maths.Asin]))
    t = kernel_cost(op(Tensor.empty(dtype, [size])), chip).tiling
    left = chip.unified_buffer_bytes - 2 * 2 * t.elements * dtype.itemsize
    assert t.cores * t.tiles * t.elements >= size and t.cores <= chip.vector_cores
    assert t.tiles > 1 or (t.cores - 1) * t.elements < size  # no core is idle
    assert t.minimum <= t.temporary == min(t.maximum, left)


def test_a_row_that_cannot_fit_is_refused():
    assert "one row needs" in kernel_cost(Softmax(Tensor.empty(F32, (2, 50_000)), 1)).untileable


def resize(shape, sizes, **attributes):
    return node_model("Resize", [random_array(shape), None, None, np.array(sizes)], [3], **attributes)


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    *[st.integers(2, 90)] * 2,
    *[st.integers(91, 150)] * 2,
    st.booleans(),
)
def test_each_strategy_matches_onnxruntime(strategy, mode, a, b, c, d, enlarge):
    old, new = ((a, b), (c, d)) if enlarge else ((c, d), (a, b))
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"} if mode == "nearest" else {}
    model = resize((2, 3, *old), (2, 3, *new), mode=mode, **modes)
    try:
        calls = assert_matches_onnxruntime(*model, 3e-5, resize_strategy=strategy)
    except onnx2cann.Error as error:  # float32 positions may round to another sample than onnxruntime's
        assert (strategy, mode) == ("native", "nearest") and "drop --resize-strategy" in str(error)
    else:
        assert ("aclnnMatmul" in names(calls)) == (strategy in ("matmul", "banded")) or mode == "nearest"


def test_banded_products_take_as_many_planes_as_fit_in_l2():
    model = resize((1, 48, 128, 128), (1, 48, 256, 256), mode="linear")
    calls = assert_matches_onnxruntime(*model, soc="Ascend950PR_950z", resize_strategy="banded")
    products = [call.op for call in calls if call.name == "aclnnMatmul"]
    assert len(products) == 6 and all(sum(x.nbytes for x in (*op.inputs, op.out)) < 16 << 20 for op in products)


def test_the_estimate_keeps_small_inputs_on_the_vector_unit_and_says_why():
    def winner(shape, sizes):
        model, _ = resize(shape, sizes, mode="cubic", cubic_coeff_a=-0.6)
        return calls_of(onnx2cann.compile(model))[0].note

    assert winner((1, 64, 256, 256), (1, 64, 512, 512)).startswith(("matmul", "banded"))
    assert winner((1, 1, 4, 4), (1, 1, 8, 8)).startswith("gather") and "matmul 0." in winner((1, 1, 4, 4), (1, 1, 8, 8))
