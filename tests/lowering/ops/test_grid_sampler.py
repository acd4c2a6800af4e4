"""The grid samplers, against PyTorch and the vendor's limits."""

import itertools

import pytest

from onnx2cann.lowering.ir.dtypes import F16, F32
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.grid_sample import GridSampler2D, GridSampler3D
from onnx2cann.lowering.target.chips import find_chip
from tests.support import assert_close, from_torch, random_array, run_call, to_torch, with_results

IMAGE, POINTS = Tensor.empty(F32, (1, 3, 4, 4)), Tensor.empty(F32, (1, 2, 2, 2))


@pytest.mark.parametrize("size", [(5, 4), (1, 2), (3, 4, 2)])
def test_the_kernel_matches_pytorch(size):
    torch = pytest.importorskip("torch")
    sampler = GridSampler2D if len(size) == 2 else GridSampler3D
    x, grid = random_array((2, 3, *size)), 1.5 * random_array((2, *[6] * len(size), len(size)), seed=1)
    grid.flat[:12] = [0, 0, 0, 1, 1, 1, -1, -1, -1, 0.5, 0.5, 0.5]  # ties and edges
    for options in itertools.product(range(sampler.last_mode + 1), range(3), (False, True)):
        got = run_call(sampler(Tensor.constant(x), Tensor.constant(grid), *options))
        assert_close(got, from_torch(torch.grid_sampler(to_torch(x), to_torch(grid), *options)))


@pytest.mark.parametrize(
    ("op", "soc", "rule"),
    [
        (GridSampler2D(IMAGE, Tensor.empty(F16, POINTS.shape), 0, 0, False), "910B4", "one dtype"),
        (GridSampler2D(IMAGE, POINTS, 0, 3, False), "910B4", "paddingMode"),
        (GridSampler2D(IMAGE, Tensor.empty(F32, (2, 2, 2, 2)), 0, 0, False), "910B4", "one batch size"),
        (GridSampler2D(IMAGE, Tensor.empty(F32, (1, 2, 2, 3)), 0, 0, False), "910B4", "2 coordinates"),
        (GridSampler2D(IMAGE, POINTS, 2, 0, False), "310P3", "no bicubic kernel"),
        (GridSampler3D(IMAGE, POINTS, 2, 0, False), "910B4", "interpolationMode of 0 to 1"),
    ],
)
def test_refusals(op, soc, rule):
    with pytest.raises(Refusal, match=rule):
        with_results(op).validate(find_chip(soc))


def test_a_call_that_falls_to_the_ai_cpu_says_so():
    chip = find_chip("310P3")
    assert GridSampler2D(IMAGE, POINTS, 0, 0, False).caveat(chip) is None
    assert "AI CPU" in GridSampler2D(IMAGE, POINTS, 0, 1, False).caveat(chip)
