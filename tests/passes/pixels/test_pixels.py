"""Programs that take a camera's bytes, against OpenCV, Pillow and onnxruntime."""

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import onnx2cann
from tests.support import SOCS, assert_close, calls_of, names, oracle, parse_model, random_array

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def identity(shape=(1, 3, 8, 12), type="float"):
    return parse_model(f"g ({type}{list(shape)} x) => (y) {{ y = Identity(x) }}")


def convolution(group=1):
    weight = random_array((6, 3 // group, 3, 3))
    return parse_model(f"g (float[2,3,8,12] x) => (y) {{ y = Conv<pads=[1,1,1,1], group={group}>(x, w) }}", w=weight)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def pictures_from(model, frames, **options):
    """What the model gets, as batch x height x width x channels, from 0 to 255."""
    return onnx2cann.compile(model, scale=1, **options).run({"x": frames})["y"].transpose(0, 2, 3, 1)


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("precision", ["origin", "fp16"])
@pytest.mark.parametrize(("pixels", "code"), [("nv12", cv2.COLOR_YUV2RGB_NV12), ("nv21", cv2.COLOR_YUV2RGB_NV21)])
def test_colour_conversion_is_within_one_level_of_opencv(soc, precision, pixels, code):
    frame = noise(96, 64)
    [got] = pictures_from(identity((1, 3, 64, 64)), frame[None], pixels=pixels, soc=soc, precision=precision)
    assert abs(got - cv2.cvtColor(frame, code)).max() <= 1


@pytest.mark.parametrize(
    ("matrix", "red", "green", "blue"),
    [  # the Y, U and V of the pure colours, by ITU-R BT.601 and BT.709
        ("bt601", (81, 90, 240), (145, 54, 34), (41, 240, 110)),
        ("bt601-full", (76, 85, 255), (150, 44, 21), (29, 255, 107)),
        ("bt709", (63, 102, 240), (173, 42, 26), (32, 240, 118)),
        ("bt709-full", (54, 99, 255), (182, 30, 12), (18, 255, 116)),
    ],
)
def test_each_matrix_gives_the_pure_colours(matrix, red, green, blue):
    frames = np.array([[[y, y], [y, y], [u, v]] for y, u, v in (red, green, blue)], np.uint8)
    got = pictures_from(identity((3, 3, 2, 2)), frames, pixels="nv12", color_matrix=matrix)
    np.testing.assert_allclose(got[:, 0, 0], 255 * np.eye(3), atol=2)


@pytest.mark.parametrize("group", [1, 3])
@pytest.mark.parametrize("normalising", [{}, IMAGENET, {"scale": 1 / 128, "mean": (-1,)}])
@pytest.mark.parametrize(("pixels", "bgr"), [("rgb", False), ("bgr", False), ("rgb", True), ("bgr", True)])
def test_bytes_give_what_the_model_gives_on_floats_at_its_padded_border_too(pixels, bgr, normalising, group):
    frames, model = noise(2, 8, 12, 3), convolution(group)
    ordered = frames if (pixels == "bgr") == bgr else frames[..., ::-1]
    x = (ordered * normalising.get("scale", 1 / 255) - normalising.get("mean", 0)) / normalising.get("std", 1)
    want = oracle(model, {"x": x.transpose(0, 3, 1, 2).astype(np.float32)})["y"]
    assert_close(onnx2cann.compile(model, pixels=pixels, bgr=bgr, **normalising).run({"x": frames})["y"], want)


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("precision", ["origin", "fp16", "mixed"])
def test_the_swap_and_the_scale_cost_at_most_two_calls(soc, precision):
    plain = calls_of(onnx2cann.compile(convolution(), soc, precision))
    calls = calls_of(onnx2cann.compile(convolution(), soc, precision, pixels="bgr"))
    assert len(calls) <= len(plain) + 2
    if (soc, precision) == ("Ascend910B4", "origin"):
        assert names(calls) == ["aclnnCast", "aclnnConvolution"]


@settings(max_examples=25)
@given(st.integers(4, 40), st.integers(4, 40), st.integers(0, 3), st.integers(0, 3), st.sampled_from(["bgr", "nv12"]))
def test_a_padded_frame_is_letterboxed_as_opencv_does_and_maps_back(half_height, half_width, rows, columns, pixels):
    height, width = 2 * half_height, 2 * half_width
    stored = height + 2 * rows, width + 2 * columns
    frame = noise(stored[0] * 3 // 2, stored[1]) if pixels == "nv12" else noise(*stored, 3)
    rgb = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12 if pixels == "nv12" else cv2.COLOR_BGR2RGB)[:height, :width]
    options = {"pixels": pixels, "frame": (width, height), "frame_stride": stored[::-1], "preset": "ultralytics"}
    program = onnx2cann.compile(identity((1, 3, 32, 32)), **options)

    size = [round(side * 32 / max(height, width)) for side in (width, height)]
    left, top = ((32 - side) // 2 for side in size)
    want = np.full((32, 32, 3), 114.0)
    want[top : top + size[1], left : left + size[0]] = cv2.resize(rgb.astype(np.float32), size)
    assert abs(program.run({"x": frame[None]})["y"][0].transpose(1, 2, 0) * 255 - want).max() <= 1
    [described] = program.describe()["frames"]
    corners = (np.array([[left, top], np.add((left, top), size)]) - described["offset"]) / described["scale"]
    np.testing.assert_allclose(corners, [[0, 0], [width, height]], atol=1e-9)


def test_stretching_and_cropping_average_as_pillow_does():
    frame = noise(40, 60, 3)
    [got] = pictures_from(identity(), frame[None], pixels="rgb", frame=(60, 40))
    assert abs(got - np.asarray(Image.fromarray(frame).resize((12, 8), Image.BILINEAR))).max() <= 1.01
    options = {"pixels": "rgb", "frame": (60, 40), "preset": "imagenet", "mean": (0,), "std": (1,)}
    [got] = pictures_from(identity((1, 3, 14, 14)), frame[None], **options)
    assert abs(got - np.asarray(Image.fromarray(frame).resize((24, 16), Image.BILINEAR))[1:15, 5:19]).max() <= 1.01


def test_grey_and_colour_meet_either_way():
    colour, grey = noise(1, 8, 12, 3), noise(1, 8, 12, 1)
    got = pictures_from(identity((1, 1, 8, 12)), colour, pixels="bgr")
    assert abs(got[0, ..., 0] - cv2.cvtColor(colour[0], cv2.COLOR_BGR2GRAY)).max() <= 1
    np.testing.assert_array_equal(pictures_from(identity(), grey, pixels="gray"), grey.repeat(3, -1))


@pytest.mark.parametrize("type", ["uint8", "float16", "double"])
@pytest.mark.parametrize("shape", [(1, 8, 12, 3), (8, 12, 3), (3, 8, 12)])
def test_any_layout_and_type_of_input(type, shape):
    frames = noise(1, 8, 12, 3)
    got = onnx2cann.compile(identity(shape, type), pixels="bgr", scale=1).run({"x": frames})["y"]
    want = frames[0, ..., ::-1]
    np.testing.assert_array_equal(got, want.transpose(2, 0, 1) if shape[0] == 3 else want.reshape(shape))


def test_both_pictures_of_a_pair_take_bytes_and_a_mask_does_not():
    model = parse_model("g (float[1,3,4,4] a, float[1,3,4,4] b, float[1,1,4,4] m) => (y) { y = Sum(a, b, m) }")
    inputs = onnx2cann.compile(model, pixels="rgb").describe()["inputs"]
    assert [x["dtype"] for x in inputs] == ["uint8", "uint8", "float32"]


def test_gears_a_saved_program_and_the_emitted_code_take_the_same_bytes(tmp_path):
    model = parse_model("g (float[N,3,H,W] x) => (y) { y = Relu(x) }")
    program = onnx2cann.compile(model, pixels="nv12", dynamic_image_size=[(4, 6), (8, 8)], **IMAGENET)
    program.save(tmp_path / "p.cann")
    loaded, feeds = onnx2cann.load(tmp_path / "p.cann"), {"x": noise(1, 12, 8)}
    assert loaded.describe()["other_shapes"][0]["frames"] == program.describe()["other_shapes"][0]["frames"] != []
    np.testing.assert_array_equal(loaded.run(feeds, "host")["y"], program.run(feeds)["y"])


@pytest.mark.parametrize("preset", [None, "ultralytics", "yolox", "imagenet"])
@pytest.mark.parametrize(("channels", "frame"), [(3, (60, 34)), (3, (7, 10)), (1, (60, 34))])
def test_a_resize_on_the_chip_is_held_to_float32(preset, channels, frame):
    options = {"pixels": "bgr", "frame": frame, "preset": preset, "mean": (0.5,), "std": (0.5,), "task": "generic"}
    report = onnx2cann.compare(identity((1, channels, 16, 16)), **options).to_dict()
    assert report["status"] == "pass"
    assert report["outputs"][0]["judged_by"] == "channels, within 0.001"


@pytest.mark.parametrize("precision", ["origin", "fp16"])
def test_no_layer_is_blamed_for_the_chroma_that_the_frames_lack(tmp_path, precision):
    Image.fromarray(noise(8, 12, 3)).save(photo := tmp_path / "a.png")
    report = onnx2cann.compare(convolution(), photo, pixels="nv12", precision=precision, task="generic").to_dict()
    assert report["status"] == "fail"
    assert "the difference is in the nv12 frames" in report["notes"][0]
    assert max(layer["error"] for layer in report["layers"]) < 0.005


@pytest.fixture
def compiled(cli):
    """Compiles p.cann from m.onnx, beside a photo."""
    onnx.save(identity((1, 3, 16, 16)), "m.onnx")
    Image.fromarray(noise(20, 50, 3)).save("a.png")
    return lambda *flags: cli("compile", "m.onnx", "-o", "p.cann", "--pixels", "bgr", *flags)


@pytest.mark.parametrize(
    ("built", "wanted", "verdict"),
    [
        (["--preset", "yolox"], [], "PASS"),
        (["--preset", "yolox"], ["--preset", "yolox"], "PASS"),
        ([], ["--letterbox"], "FAIL"),
        (["--letterbox"], ["--stretch"], "FAIL"),
        (["--bgr"], ["--rgb"], "FAIL"),
    ],
)
def test_a_compiled_program_is_held_to_the_picture_flags_that_are_given(cli, compiled, built, wanted, verdict):
    compiled("--frame", "40x20", *built)
    result = cli("compare", "p.cann", "--reference", "m.onnx", "--input", "a.png", "--task", "generic", *wanted)
    assert result.out.startswith(verdict)


def test_the_picture_flags_of_run_fit_the_photo_and_do_not_change_a_compiled_program(cli, compiled):
    compiled()
    assert "as it was compiled" in cli("run", "p.cann", "--input", "a.png", "--letterbox", "--save-inputs", "in").err
    assert (np.load("in/a.npy")[0, 0] == 114).all()
    for command in (["run"], ["compare", "--reference", "m.onnx"]):
        assert "do not apply to a camera's bytes" in cli(*command, "p.cann", "--input", "a.png", "--tile").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pixels": "yuyv"}, "not a format of pixels"),
        ({"pixels": "nv12", "frame": (13, 8)}, "even sides"),
        ({"pixels": "rgb", "frame": (1920, 1080), "frame_stride": 1280}, "does not fit a stored frame"),
        ({"pixels": "rgb", "frame": (10**6, 10**6)}, "sides from 1 to"),
        ({"pixels": "rgb", "color_matrix": "bt709"}, "does not apply"),
        ({"pixels": "nv12", "color_matrix": "srgb"}, "bt601-full"),
        ({"pixels": "rgb", "mean": (1, 2)}, "do not suit 3 channels"),
        ({"frame": (4, 4)}, "add --pixels"),
        ({"preset": "yolox"}, "only with --pixels"),
    ],
)
def test_a_bad_description_is_refused(options, message):
    with pytest.raises(onnx2cann.Error, match=message):
        onnx2cann.compile(identity(), **options)


def test_floats_and_models_without_pictures_are_refused():
    with pytest.raises(onnx2cann.Error, match="do not fit uint8"):
        onnx2cann.compile(identity(), pixels="rgb").run({"x": random_array((1, 8, 12, 3))})
    with pytest.raises(onnx2cann.Error, match="no input of the model is a picture"):
        onnx2cann.compile(identity((1, 10)), pixels="rgb")
