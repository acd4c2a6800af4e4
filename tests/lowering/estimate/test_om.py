"""The kernels and the time of a .om."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onnx2cann
from benchmarks.published import FIT_HALF, HELD_OUT_HALF, point
from onnx2cann.lowering.estimate.om import om_kernels, om_seconds
from onnx2cann.lowering.target.chips import ONE_OF_EACH_FAMILY
from onnx2cann.models import unet, yolo
from tests.fuzz import control_model
from tests.support import parse_model


def kernels(body, soc="Ascend310P3", shape=(2, 32, 8, 8), int8_nodes=(), **weights):
    """The kernels of a float16 graph from x to y. Each node has the name of its result."""
    rng = np.random.default_rng(0)
    shapes = {"w": (32, 32, 1, 1), "v": (32, 32, 1, 1)} | weights
    arrays = {name: rng.standard_normal(dims).astype(np.float16) for name, dims in shapes.items()}
    model = parse_model(f"g (float16{list(shape)} x) => (y) {{ {body} }}", **arrays)
    for node in model.graph.node:
        node.name = node.output[0]
    module = onnx2cann.compile(model, soc)._module
    return om_kernels(module.routine, module.chip, int8_nodes)


def names(*arguments, **options):
    return [kernel.name for kernel in kernels(*arguments, **options)]


@pytest.mark.parametrize(
    ("soc", "fused"),
    [
        ("Ascend310P3", ["Convolution", "Convolution+Add+Relu"]),
        ("Ascend310B4", ["Convolution", "Convolution+Add+Relu"]),
        ("Ascend910B4", ["Convolution", "Convolution", "Add+Relu"]),
    ],
)
def test_a_residual_block_converts_its_layout_only_at_the_borders(soc, fused):
    body = "a = Conv(x, w)  b = Conv(a, v)  c = Add(b, a)  y = Relu(c)"
    assert names(body, soc) == ["TransData", *fused, "TransData"]


def test_silu_is_a_kernel_of_its_own_on_the_a2():
    body = "a = Conv(x, w)  s = Sigmoid(a)  y = Mul(a, s)"
    assert "Convolution+Silu" in names(body) and "Silu" in names(body, "Ascend910B4")


def test_a_result_with_two_readers_ends_its_kernel():
    assert "Convolution" in names("a = Conv(x, w)  r = Relu(a)  b = Conv(a, v)  y = Add(r, b)")


@pytest.mark.parametrize(("channels", "copies"), [(32, False), (24, True)])
def test_a_concat_of_whole_blocks_needs_no_copy(channels, copies):
    body = "a = Conv(x, w)  b = Conv(x, v)  y = Concat<axis=1>(a, b)"
    assert ("Cat" in names(body, w=(channels, 32, 1, 1))) is copies


def test_a_concat_of_an_input_copies():
    assert "Cat" in names("a = Conv(x, w)  y = Concat<axis=1>(a, x)")


def test_the_cube_pads_channels_to_blocks_and_packs_narrow_groups():
    def cube_seconds(channels, groups=1):
        body = f"y = Conv<group={groups}>(x, w)"
        found = kernels(body, shape=(1, channels, 34, 34), w=(16, channels // groups, 3, 3))
        return sum(kernel.cube_seconds for kernel in found)

    at_peak = 2 * 32 * 32 * 16 * 16 * 9 / 69.5e12
    assert [cube_seconds(16), cube_seconds(3), cube_seconds(16, groups=16)] == pytest.approx([at_peak] * 3, rel=1e-2)


def test_int8_halves_the_cube_and_the_bytes_and_quantises_inside_the_kernel_before():
    body = "a = Conv(x, w)  r = Relu(a)  b = Conv(r, v)  y = Conv(b, w)"
    before, after = kernels(body), kernels(body, int8_nodes={"a", "b", "y"})
    assert [kernel.name for kernel in after] == ["TransData", "Quant", *(kernel.name for kernel in before[1:])]
    assert after[3].cube_seconds == pytest.approx(before[2].cube_seconds / 2)
    assert after[3].memory_seconds == pytest.approx(before[2].memory_seconds / 2)
    assert kernels(body, int8_nodes={"r"}) == before
    only_last = kernels(body, int8_nodes={"y"})
    assert only_last[1] == before[1] and only_last[3].cube_seconds < before[3].cube_seconds


@settings(max_examples=10)
@given(st.sampled_from(ONE_OF_EACH_FAMILY), st.sampled_from([unet, yolo]), st.integers(1, 3))
def test_the_time_lies_between_the_floor_and_that_of_the_calls(chip, build, scale):
    total = onnx2cann.compile(build(32 * scale, 4), chip.name, "fp16").describe()["estimate"]
    assert total["floor_seconds"] < total["om_seconds"] < total["seconds"]


def test_run_time_sizes_and_host_steps_are_taken():
    module = onnx2cann.compile(control_model())._module
    assert om_seconds(module.routine, module.chip, module.node_types) > 0


@pytest.mark.parametrize("name", ["ResNet-50", "U-Net", "YOLOv8s"])
def test_a_held_out_model_is_within_30_percent_of_its_published_time(name):
    [model] = [model for model in HELD_OUT_HALF if model.name == name]
    result = point(model, model.figures[0], batch=8)
    assert model not in FIT_HALF and result.gflops == pytest.approx(model.gflops, rel=0.02)
    assert result.ratio() == pytest.approx(1, abs=0.3)
