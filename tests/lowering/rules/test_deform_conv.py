"""DeformConv and its other spellings, against onnxruntime."""

import numpy as np
import pytest

import onnx2cann
from tests.lowering.rules.detection import DEVICES, custom_model
from tests.support import SOCS, assert_close, assert_matches_onnxruntime, node_model, oracle, random_array, to_torch


def operands(kernel, strides, pads, dilations, group, offset_group, size=(7, 9)):
    """X, W, the offsets, the bias and the mask. Many offsets lead outside the image."""
    out = [(size[i] + pads[i] + pads[i + 2] - dilations[i] * (kernel[i] - 1) - 1) // strides[i] + 1 for i in (0, 1)]
    taps = offset_group * kernel[0] * kernel[1]
    shapes = [(2, 6, *size), (6, 6 // group, *kernel), (2, 2 * taps, *out), (6,), (2, taps, *out)]
    x, w, offsets, bias, mask = (random_array(shape, seed=seed) for seed, shape in enumerate(shapes))
    return [x, w, offsets * np.float32(2), bias, mask]


@pytest.mark.parametrize("seed", range(20))
def test_any_window_and_groups(seed):
    rng = np.random.default_rng(seed)
    kernel, strides, dilations = rng.integers(1, 4, (3, 2)).tolist()
    group, offset_group = rng.integers(1, 4, 2).tolist()
    window = {"strides": strides, "pads": rng.integers(0, 3, 4).tolist(), "dilations": dilations}
    inputs = operands(kernel, **window, group=group, offset_group=offset_group)
    inputs[3:] = [x if rng.random() < 0.6 else None for x in inputs[3:]]
    constants = [1, 3] if seed % 3 else []
    model, feeds = node_model("DeformConv", inputs, constants, group=group, offset_group=offset_group, **window)
    assert_matches_onnxruntime(model, feeds)


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("precision", ["origin", "fp16"])
def test_every_chip_keeps_positions_in_float32(soc, precision):
    inputs = operands((3, 3), (1, 1), (1, 1, 1, 1), (1, 1), 2, 3, size=(2, 300))
    model, feeds = node_model("DeformConv", inputs, [1, 3], group=2, offset_group=3, pads=[1] * 4)
    assert_matches_onnxruntime(model, feeds, 3e-3, soc=soc, precision=precision)


@pytest.mark.parametrize("spatial", [1, 3])
def test_whole_offsets_in_other_ranks_shift_a_convolution(spatial):
    x, w = random_array((1, 2, *[5] * spatial)), random_array((3, 2, *[2] * spatial), seed=1)
    offsets = np.zeros((1, 2**spatial, spatial, *[4] * spatial), np.float32)
    offsets[:, :, 0] = 1
    shifted = np.concatenate([x[:, :, 1:], np.zeros_like(x[:, :, :1])], axis=2)
    want = getattr(pytest.importorskip("torch"), f"conv{spatial}d")(to_torch(shifted), to_torch(w)).numpy()
    model, feeds = node_model("DeformConv", [x, w, offsets.reshape(1, -1, *[4] * spatial)], [1])
    assert_close(onnx2cann.compile(model).run(feeds)["y0"], want)


def spelled(op):
    """The model, its feeds, and onnxruntime's result for the same DeformConv."""
    x, w, offsets, bias, mask = operands((3, 2), (2, 1), (1, 2, 1, 2), (1, 2), 2, 3)
    settings = {"stride": [2, 1], "padding": [1, 2], "dilation": [1, 2], "groups": 2, "deform_groups": 3}
    if op == "torchvision::deform_conv2d":
        numbers = [np.array(number) for number in (2, 1, 1, 2, 1, 2, 2, 3, True)]
        model, feeds = custom_model(op, [x, w, offsets, mask, bias, *numbers], [1, *range(4, 14)])
    elif "Modulated" in op:
        model, feeds = custom_model(op, [x, offsets, mask, w, bias], [3, 4], **settings)
    else:
        settings |= {"padding": [1, 1, 2, 2]} if op.startswith("mmdeploy") else {"bias": 0, "im2col_step": 32}
        model, feeds = custom_model(op, [x, offsets, w], [2], **settings)
        bias, mask = np.zeros_like(bias), np.ones_like(mask)
    window = {"strides": [2, 1], "pads": [1, 2, 1, 2], "dilations": [1, 2]}
    standard = node_model("DeformConv", [x, w, offsets, bias, mask], group=2, offset_group=3, **window)
    return model, feeds, oracle(*standard)["y0"]


@pytest.mark.parametrize("domain", ["mmcv", "mmdeploy"])
@pytest.mark.parametrize("name", ["MMCVDeformConv2d", "MMCVModulatedDeformConv2d"])
def test_the_spellings_of_mmcv(domain, name):
    model, feeds, want = spelled(f"{domain}::{name}")
    assert_close(onnx2cann.compile(model).run(feeds)["y0"], want)


@pytest.mark.parametrize("device", DEVICES)
def test_the_spelling_of_torchvision(device):
    model, feeds, want = spelled("torchvision::deform_conv2d")
    assert_close(onnx2cann.compile(model).run(feeds, device)["y0"], want)


def test_offsets_of_another_shape_are_refused():
    model, _ = node_model("DeformConv", operands((3, 3), (1, 1), (0, 0, 0, 0), (1, 1), 1, 2)[:3], [1])
    with pytest.raises(onnx2cann.Error, match="has length 36, where 18 is needed"):
        onnx2cann.compile(model)
