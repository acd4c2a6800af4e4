"""Resize and Upsample, against onnxruntime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import onnx2cann
from tests.support import SOCS, assert_close, assert_matches_onnxruntime, names, node_model, oracle, random_array

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def resize(shape, scales=None, sizes=None, roi=None, dtype=np.float32, at="half_pixel", **attributes):
    inputs = [random_array(shape, dtype), roi and np.float32(roi), scales and np.float32(scales), sizes]
    return node_model("Resize", inputs, [1, 2, 3], coordinate_transformation_mode=at, **attributes)


def assert_matches_reference(model, feeds):
    """For the forms that onnxruntime lacks, or computes against the specification."""
    assert_close(onnx2cann.compile(model).run(feeds)["y0"], ReferenceEvaluator(model).run(None, feeds)[0])


@pytest.mark.parametrize(
    ("operator", "shape", "sizes", "attributes"),
    [
        ("Nearest2dV2", (2, 3, 4, 5), (2, 3, 9, 7), {"at": "asymmetric", "nearest_mode": "floor"}),
        ("Nearest2dV2", (2, 3, 4, 5), (2, 3, 8, 15), {}),
        ("Nearest2dV2", (2, 3, 5), (2, 3, 10), {}),
        ("NearestExact2d", (2, 3, 4, 5), (2, 3, 9, 7), {"nearest_mode": "round_prefer_ceil"}),
        ("Nearest3d", (1, 2, 3, 4, 5), (1, 2, 6, 8, 10), {}),
        ("NearestExact3d", (1, 2, 3, 4, 5), (1, 2, 5, 9, 7), {"nearest_mode": "round_prefer_ceil"}),
        ("Bilinear2d", (2, 3, 4, 5), (2, 3, 9, 3), {"mode": "linear", "at": "pytorch_half_pixel"}),
        ("Bilinear2d", (2, 3, 4, 5), (2, 3, 8, 10), {"mode": "linear", "at": "align_corners"}),
        ("Bilinear2d", (2, 3, 4, 5), (2, 3, 9, 7), {"mode": "linear", "antialias": 1}),
        ("Bilinear2d", (1, 2, 3, 4, 5), (1, 2, 3, 9, 7), {"mode": "linear"}),
        ("Bilinear2d", (1, 1, 641, 3), (1, 1, 1000, 7), {"mode": "linear", "at": "align_corners"}),
        ("Trilinear3d", (1, 2, 3, 4, 5), (1, 2, 5, 9, 4), {"mode": "linear"}),
        ("Bicubic2d", (2, 3, 4, 5), (2, 3, 9, 7), {"mode": "cubic"}),
        ("Bilinear2dAA", (1, 2, 9, 14), (1, 2, 4, 5), {"mode": "linear", "antialias": 1, "exclude_outside": 1}),
        ("Bicubic2dAA", (1, 2, 4, 5), (1, 2, 9, 7), {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1}),
    ],
)
def test_one_call_where_an_operator_means_the_same(operator, shape, sizes, attributes):
    rounding_of_positions = max(1e-5, 2e-7 * max(shape))
    calls = assert_matches_onnxruntime(*resize(shape, sizes=sizes, **attributes), rounding_of_positions)
    assert names(calls) == [f"aclnnUpsample{operator}"]


@pytest.mark.parametrize(
    "attributes",
    [
        {"scales": (1, 1, 2, 2), "at": "asymmetric"},
        {"scales": (1, 1, 1.7, 1.7)},  # in * scale is not whole, and some kernels would drop the scale
        {"sizes": (1, 2, 1, 8), "at": "pytorch_half_pixel"},
    ],
)
def test_gathers_where_none_does(attributes):
    calls = assert_matches_onnxruntime(*resize((1, 2, 4, 5), mode="linear", **attributes))
    assert any("Gather" in name for name in names(calls))
    assert not any("Upsample" in name for name in names(calls))


@pytest.mark.parametrize(("soc", "products"), [("Ascend910B4", 2), ("Ascend310P3", 0)])
def test_a_wide_filter_goes_to_the_cube_if_that_keeps_float32(soc, products):
    model, feeds = resize((1, 32, 200, 300), sizes=(1, 32, 40, 70), mode="cubic", antialias=1)
    assert names(assert_matches_onnxruntime(model, feeds, soc=soc)).count("aclnnMatmul") == products


@pytest.mark.parametrize(
    ("soc", "dtype", "operator"), [("310P3", np.float16, "Nearest2dV2"), ("310P3", np.float32, "Nearest3d")]
)
def test_a_refused_operator_gives_way_to_its_3d_form(soc, dtype, operator):
    calls = assert_matches_onnxruntime(*resize((1, 2, 4, 5), (1, 1, 2, 2), dtype=dtype), soc=soc)
    assert names(calls) == [f"aclnnUpsample{operator}"]


@st.composite
def resizes(draw):
    mode = draw(st.sampled_from(["nearest", "linear", "cubic"]))
    layouts = [(4, (2, 3)), (2, (0, 1)), (4, (3,))]
    if mode != "cubic":
        layouts += [(4, (1, 2)), (3, (2,)), (5, (2, 3, 4))]
    rank, axes = draw(st.sampled_from(layouts))
    shape = [draw(st.integers(4, 11) if axis in axes else st.integers(1, 2)) for axis in range(rank)]
    attributes = {"mode": mode, "at": draw(st.sampled_from(COORDINATES))}
    if mode == "nearest":
        attributes["nearest_mode"] = draw(st.sampled_from(ROUNDINGS))
    elif attributes["at"] == "half_pixel":
        attributes["antialias"] = draw(st.integers(0, 1))
    if mode == "cubic" or attributes.get("antialias"):
        attributes.update(exclude_outside=draw(st.integers(0, 1)), cubic_coeff_a=draw(st.sampled_from([-0.75, -0.5])))
    if draw(st.booleans()):
        scales = st.sampled_from([0.3, 0.5, 0.6, 1.5, 1.7, 2, 3])
        attributes["scales"] = [draw(scales) if axis in axes else 1 for axis in range(rank)]
    else:
        attributes["sizes"] = [draw(st.integers(1, 17)) if axis in axes else shape[axis] for axis in range(rank)]
    return resize(shape, opset=draw(st.sampled_from([19, 21])), **attributes)


@settings(max_examples=200)
@given(resizes(), st.sampled_from(SOCS))
def test_any_attributes_on_any_chip(case, soc):
    assert_matches_onnxruntime(*case, soc=soc)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
def test_old_opsets(op, opset, mode):
    x, scales = random_array((1, 2, 7, 5)), np.float32([1, 1, 0.6 if op == "Resize" else 2, 1.5])
    inputs, attributes = ([x], {"scales": scales.tolist()}) if opset == 7 else ([x, scales], {})
    assert_matches_onnxruntime(*node_model(op, inputs, [1], opset=opset, mode=mode, **attributes))


@pytest.mark.parametrize("nearest_mode", ROUNDINGS)
def test_opset_11_with_empty_inputs_and_tensorflows_half_pixel(nearest_mode):
    inputs = [random_array((1, 2, 7, 5)), np.float32([]), np.float32([]), np.int64([1, 2, 4, 9])]
    attributes = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": nearest_mode}
    assert_matches_onnxruntime(*node_model("Resize", inputs, [1, 2, 3], opset=11, **attributes))


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_axes_and_aspect_ratio(policy):
    assert_matches_onnxruntime(*resize((1, 2, 7, 5), sizes=(9, 4), axes=(3, 2), keep_aspect_ratio_policy=policy))
    assert_matches_reference(*resize((1, 2, 7, 5), sizes=(9, 4), axes=(-1, 2), keep_aspect_ratio_policy=policy))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_cropping_fills_what_lies_outside(mode):
    crop = {"at": "tf_crop_and_resize", "roi": (0, 0, -0.3, 0.2, 1, 1, 0.8, 1.4), "extrapolation_value": 7.0}
    assert_matches_onnxruntime(*resize((1, 2, 7, 5), sizes=(1, 2, 6, 8), mode=mode, **crop))


def test_forms_that_onnxruntime_lacks():
    assert_matches_reference(*resize((2, 3, 4, 5), (1.5, 2, 0.5, 1.7), mode="cubic"))
    assert_matches_reference(*resize((1, 2, 4, 5), (1, 1, 2, 3), mode="linear", dtype=np.float64, at="asymmetric"))


def test_an_axis_that_keeps_its_length_is_still_resampled():
    """onnxruntime copies it instead."""
    assert_matches_reference(*resize((1, 2, 4, 5), (1, 1, 1.1, 1.1), mode="linear"))
    crop = {"at": "tf_crop_and_resize", "roi": (0, 0, 0.25, 0, 1, 1, 0.75, 1)}
    assert_matches_reference(*resize((1, 2, 4, 5), sizes=(1, 2, 4, 5), mode="linear", **crop))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
def test_nearest_takes_integers(dtype):
    assert_matches_onnxruntime(*resize((1, 2, 4, 5), (1, 1, 2, 2), dtype=dtype))


@pytest.mark.parametrize("at", ["half_pixel", "asymmetric"])
def test_float16_is_rounded_once(at):
    model, feeds = resize((1, 2, 7, 5), (1, 1, 3, 3), dtype=np.float16, mode="cubic", at=at)
    wide, _ = resize((1, 2, 7, 5), (1, 1, 3, 3), mode="cubic", at=at)
    want = oracle(wide, {"x0": feeds["x0"].astype(np.float32)})["y0"]
    np.testing.assert_allclose(onnx2cann.compile(model).run(feeds)["y0"], want, rtol=2**-11, atol=1e-5)


@pytest.mark.parametrize(("shape", "scales"), [((0, 2, 4, 4), (1, 1, 2, 2)), ((1, 2, 4, 4), (1, 1, 0.1, 2))])
def test_empty_results(shape, scales):
    assert_matches_onnxruntime(*resize(shape, scales))


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"scales": (1, 1, 2, 2), "mode": "area"}, "mode is 'area'"),
        ({"scales": (1, 1, 2, 2), "antialias": 1}, "antialias needs"),
        ({"scales": (1, 1, 2, 2), "mode": "linear", "dtype": np.uint8}, "rounds to u8"),
        ({"scales": (1, 1, 2, 2), "at": "tf_crop_and_resize"}, "needs a roi of 8"),
        ({"scales": (1, 1, 2, 2), "sizes": (1, 1, 8, 8)}, "either 4 scales or 4 sizes"),
        ({"scales": (2, 2)}, "either 4 scales or 4 sizes"),
        ({"scales": (2, 2), "axes": (3, -1)}, "an axis twice"),
        ({"scales": (1, 1, -2, 2)}, "positive and finite"),
        ({"scales": (1, 1, 1e12, 2)}, "takes 1 to 16777216 samples"),
        ({"sizes": (1, 1, -8, 8)}, "must not be negative"),
    ],
)
def test_refusals(attributes, reason):
    with pytest.raises(onnx2cann.Error, match=reason):
        onnx2cann.compile(resize((1, 1, 4, 4), **attributes)[0])


@pytest.mark.parametrize(("length", "scale"), [(10, 0.7), (640, 0.9), (10, 1.3)])
def test_a_length_is_scaled_in_float32(length, scale):
    """onnx's reference multiplies in float64, and comes out one short of PyTorch too."""
    assert_matches_onnxruntime(*resize((1, 1, 2, length), [1, 1, 1, scale]))
