"""AIPP files: simulated, checked, judged, and written by `export`."""

import re

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage import data

import onnx2cann
from tests.passes.pixels.test_pixels import IMAGENET, identity, noise
from tests.support import SOCS, parse_model, random_array

BT601 = (298, 0, 409, 298, -100, -208, 298, 516, 0)
SCALED = {f"var_reci_chn_{channel}": 1 / 255 for channel in range(3)}


def matrix(entries):
    return {"csc_switch": "true", **{f"matrix_r{i // 3}c{i % 3}": entry for i, entry in enumerate(entries)}}


def write(folder, input_format="RGB888_U8", **keys):
    lines = (
        f"  {key}: {value}" for key, value in {"aipp_mode": "static", "input_format": input_format, **keys}.items()
    )
    (path := folder / "aipp.cfg").write_text("\n".join(["aipp_op {", *lines, "}"]))
    return path


def through(path, frames, shape=(1, 3, 8, 12), **options):
    return onnx2cann.compile(identity(shape), aipp=path, **options).run({"x": frames})["y"][0].transpose(1, 2, 0)


@pytest.mark.parametrize("soc", SOCS)
def test_the_vendors_matrix_is_within_one_level_of_opencv(tmp_path, soc):
    frame = noise(96, 64)
    frame[:64] = frame[:64].clip(16)  # OpenCV takes lower luma as black, and AIPP does not
    got = through(
        write(tmp_path, "YUV420SP_U8", **matrix(BT601)), frame[None], (1, 3, 64, 64), soc=soc, precision="fp16"
    )
    assert abs(got - cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)).max() <= 1


@settings(max_examples=20)
@given(st.data(), st.booleans(), st.booleans())
def test_every_step_follows_the_documented_formula_exactly(tmp_path_factory, data, is_yuv, swaps):
    def draw(count, low, high):
        return np.array(data.draw(st.lists(st.integers(low, high), min_size=count, max_size=count)))

    entries, bias, mean, pads = draw(9, -600, 600), draw(3, 0, 255), draw(3, 0, 255), draw(4, 0, 2)
    minimum, gain, (top, left) = draw(3, 0, 999) / 1000, draw(3, 1, 999) / 9999, 2 * draw(2, 0, 2)
    keys = {"src_image_size_h": 10, "src_image_size_w": 12, "rbuv_swap_switch": str(swaps).lower(), **matrix(entries)}
    keys |= {"crop": "true", "load_start_pos_h": top, "load_start_pos_w": left, "crop_size_h": 6, "crop_size_w": 8}
    keys |= {"padding": "true", "padding_value": 0.447}
    keys |= {f"{side}_padding_size": size for side, size in zip(("top", "bottom", "left", "right"), pads)}
    for c in range(3):
        keys |= {f"input_bias_{c}": bias[c], f"output_bias_{c}": bias[c], f"mean_chn_{c}": mean[c]}
        keys |= {f"min_chn_{c}": minimum[c], f"var_reci_chn_{c}": gain[c]}

    frame = noise(15, 12) if is_yuv else noise(10, 12, 3)
    p = np.dstack([frame[:10], frame[10:].reshape(5, 6, 2).repeat(2, 0).repeat(2, 1)]) if is_yuv else frame
    p = p[..., [0, 2, 1] if is_yuv else [2, 1, 0]] if swaps else p
    p = p[top : top + 6, left : left + 8].astype(int)
    v = (((p - bias * is_yuv) @ entries.reshape(3, 3).T + 128) // 256 + bias * (not is_yuv)).clip(0, 255)
    y = ((v - mean).astype(np.float16) - np.float32(minimum).astype(np.float16)) * np.float32(gain).astype(np.float16)
    want = np.pad(y, [pads[:2], pads[2:], (0, 0)], constant_values=0.447)
    path = write(tmp_path_factory.mktemp("aipp"), "YUV420SP_U8" if is_yuv else "RGB888_U8", **keys)
    np.testing.assert_array_equal(through(path, frame[None], (1, 3, *want.shape[:2])), want)


@pytest.mark.parametrize(("skips", "swaps", "order"), [(0, 0, [0, 1, 2]), (1, 0, [1, 2, 3]), (1, 1, [3, 2, 1])])
def test_four_bytes_a_pixel(tmp_path, skips, swaps, order):
    frames = noise(1, 8, 12, 4)
    path = write(tmp_path, "XRGB8888_U8", ax_swap_switch=skips, rbuv_swap_switch=swaps)
    np.testing.assert_array_equal(through(path, frames), frames[0][..., order])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mean_chn_0": 123.675}, r"(?s)line 4: mean_chn_0.*min_chn"),
        ({"rotation_angle": 90}, "line 4"),
        ({"mean_chn_0": -1}, "mean_chn_0 is -1"),
        ({"var_reci_chn_0": "nan"}, "var_reci_chn_0 is nan"),
        ({"aipp_mode": "dynamic"}, "dynamic AIPP"),
        ({"input_format": "RAW10"}, "choose from"),
        ({"resize": "true"}, "does not support"),
        ({"padding": "true", "top_padding_size": 80}, "0 to 32"),
        ({"crop": "true"}, "need src_image_size"),
        ({"src_image_size_w": 1920, "src_image_size_h": 1080}, "does not resize"),
        ({"src_image_size_w": 12, "src_image_size_h": 8, "crop": "true", "load_start_pos_w": 2}, "does not fit"),
        ({"related_input_rank": 1}, "no such input"),
        ({"input_format": "YUV400_U8"}, "gives one channel"),
        (
            {
                "input_format": "YUV420SP_U8",
                "src_image_size_w": 16,
                "src_image_size_h": 8,
                "crop": 1,
                "load_start_pos_w": 1,
            },
            "must start at an even",
        ),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, keys, message):
    with pytest.raises(onnx2cann.Error, match=message):
        onnx2cann.compile(identity(), aipp=write(tmp_path, **keys))


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"input_format": "YUV420SP_U8"}, "YUV reaches the model"),
        ({"input_format": "YUV420SP_U8", "csc_switch": "true"}, "YUV into BGR"),
        ({"csc_switch": "true"}, "true for RGB bytes"),
        ({"var_reci_chn_0": 0.229, "var_reci_chn_1": 0.224, "var_reci_chn_2": 0.225}, "1 / (255 * std)"),
        ({"min_chn_0": 0.485}, "255 * mean"),
        ({"crop_size_w": 4}, "no effect"),
        ({"src_image_size_w": 12, "src_image_size_h": 8, "padding": 1, "padding_value": 114, **SCALED}, "0.447"),
    ],
)
def test_the_known_mistakes_get_a_warning(tmp_path, keys, warning):
    assert warning in " ".join(onnx2cann.compile(identity(), aipp=write(tmp_path, **keys)).describe()["warnings"])


def test_a_file_saved_on_windows_reads_alike(tmp_path):
    path, frames = write(tmp_path, **SCALED), noise(1, 8, 12, 3)
    want = through(path, frames)
    path.write_bytes(b"\xef\xbb\xbf# " + "均值".encode("gbk") + b"\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    np.testing.assert_array_equal(through(path, frames), want)


@pytest.fixture
def model(tmp_path):
    """Its outputs average over space, as a classifier's do, so halved chroma hardly shows."""
    text = "g (float[1,3,64,64] x) => (y) { c = Conv(x, w)  r = Abs(c)  p = GlobalAveragePool(r)  y = Flatten(p) }"
    onnx.save(parse_model(text, w=random_array((8, 3, 1, 1))), path := tmp_path / "m.onnx")
    return path


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(data.coffee()).save(path := tmp_path / "coffee.png")
    return path


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"rbuv_swap_switch": "true", **SCALED}, "red and blue are swapped"),
        ({"input_format": "YUV420SP_U8", **matrix(BT601[6:] + BT601[3:6] + BT601[:3]), **SCALED}, "red and blue are"),
        ({"input_format": "YUV420SP_U8", "rbuv_swap_switch": "true", **matrix(BT601), **SCALED}, "U and V are"),
        ({}, "it scales by 1, where the model wants 0.003922"),
        ({"mean_chn_0": 124, "mean_chn_1": 116, "mean_chn_2": 104, **SCALED}, "subtracts a mean of 124"),
    ],
)
def test_a_wrong_file_fails_with_its_cause(tmp_path, model, photo, keys, cause):
    report = onnx2cann.compare(model, photo, aipp=write(tmp_path, **keys), task="generic").to_dict()
    assert report["status"] == "fail"
    assert cause in report["notes"][0]


@pytest.mark.parametrize(
    ("camera", "wanted", "note"),
    [
        ({"pixels": "bgr"}, {"preset": "ultralytics"}, "AIPP does all"),
        ({"pixels": "rgb"}, {"preset": "yolox"}, "AIPP does all"),
        ({"pixels": "nv21", "color_matrix": "bt709-full"}, {"bgr": True, **IMAGENET}, "AIPP does all"),
        ({"pixels": "nv12", "frame": (64, 36), "frame_stride": (80, 48)}, {"preset": "ultralytics"}, "AIPP does all"),
        ({"pixels": "nv12", "frame": (200, 120)}, {"preset": "ultralytics"}, "cannot resize"),
        ({"pixels": "bgr", "frame": (64, 16)}, {"preset": "yolox"}, "0 to 32"),
        ({"pixels": "bgr"}, {"mean": (-0.5,)}, "mean from 0 to 255"),
    ],
)
def test_what_export_writes_reads_back_with_the_same_verdict(tmp_path, model, photo, camera, wanted, note):
    folder = tmp_path / "atc"
    assert note in " ".join(onnx2cann.export(model, folder, **camera, **wanted).notes)
    assert "--insert_op_conf=aipp.cfg" in (folder / "convert.sh").read_text()
    judging = {"task": "generic", "tolerance": 0.03, **wanted}
    direct = onnx2cann.compare(model, photo, **camera, **judging).to_dict()
    back = onnx2cann.compare(
        folder / "model.onnx", photo, aipp=folder / "aipp.cfg", reference=model, **judging
    ).to_dict()
    assert (direct["status"], back["status"]) == ("pass", "pass")
    assert not [note for note in back["notes"] if "suspect" in note]
    alone = onnx2cann.compare(folder / "model.onnx", photo, aipp=folder / "aipp.cfg", **judging)
    assert alone.status == "pass"


@pytest.mark.parametrize(("declared", "shape"), [("1,3,H,W", (1, 3, 24, 32)), ("1,H,W,3", (1, 24, 32, 3))])
def test_an_export_that_resizes_reads_back_against_a_model_of_free_size(tmp_path, photo, declared, shape):
    onnx.save(parse_model(f"g (float[{declared}] x) => (y) {{ y = Relu(x) }}"), model := tmp_path / "m.onnx")
    wanted = {"preset": "ultralytics"}
    onnx2cann.export(
        model, folder := tmp_path / "atc", input_shapes={"x": shape}, pixels="bgr", frame=(90, 40), **wanted
    )
    back = onnx2cann.compare(folder / "model.onnx", photo, aipp=folder / "aipp.cfg", reference=model, **wanted)
    assert back.status == "pass"


def test_a_swap_that_grey_photos_hide_is_no_pass(tmp_path, model):
    Image.fromarray(data.camera()).save(grey := tmp_path / "grey.png")
    assert onnx2cann.compare(model, grey, aipp=write(tmp_path, **SCALED), task="generic").status == "pass"
    swapped = write(tmp_path, rbuv_swap_switch="true", **SCALED)
    report = onnx2cann.compare(model, grey, aipp=swapped, task="generic").to_dict()
    assert report["status"] == "inconclusive"
    assert "red and blue are swapped" in report["notes"][0]


def test_a_grey_model_is_judged_on_the_colours_that_the_camera_gives(tmp_path, photo):
    def status(**keys):
        path = write(tmp_path, **keys, **SCALED)
        return onnx2cann.compare(identity((1, 1, 16, 16)), photo, aipp=path, task="generic").status

    assert status() == "fail"  # it takes the red channel for grey
    assert status(**matrix((76, 150, 30, 0, 0, 0, 0, 0, 0)), output_bias_0=0) == "pass"


def test_inputs_of_two_formats_are_exported_and_read_back(tmp_path):
    model = parse_model("g (float[1,3,8,16] a, float[1,1,8,16] b) => (y) { y = Add(a, b) }")
    path = write(tmp_path, "YUV420SP_U8", **matrix(BT601))
    path.write_text(path.read_text() + " aipp_op { aipp_mode: static input_format: YUV400_U8 related_input_rank: 1 }")
    onnx2cann.export(model, tmp_path / "atc", aipp=path)
    frames = onnx2cann.compile(model, aipp=tmp_path / "atc/aipp.cfg").describe()["frames"]
    assert [frame["pixels"] for frame in frames] == ["nv12", "gray"]


def test_export_gives_atc_no_layout_that_it_refuses(tmp_path):
    def script(text, **options):
        onnx2cann.export(parse_model(text), tmp_path / "atc", **options)
        return (tmp_path / "atc/convert.sh").read_text()

    pair = "g (float[1,3,H,W] a, float[1,3,H,W] b) => (y) { y = Sub(a, b) }"
    last = "g (float[1,H,W,3] x) => (y) { y = Relu(x) }"
    gears = {"dynamic_image_size": [(8, 8), (16, 16)]}
    for text in (script(pair, pixels="bgr", **gears), script(last, **gears)):
        assert re.findall(r"--input_format=\w+|--insert_op_conf", text) == ["--input_format=ND"]
    with pytest.raises(onnx2cann.Error, match="does not go with --dynamic_dims"):
        script(pair, aipp=write(tmp_path), **gears)
    with pytest.raises(onnx2cann.Error, match="has its channels last"):
        script(last, aipp=write(tmp_path), input_shapes={"x": (1, 8, 8, 3)})
    with pytest.raises(onnx2cann.Error, match="is also an output"):
        script("g (float[1,3,8,8] x) => (x, y) { y = Relu(x) }", pixels="bgr", frame=(16, 16))


def test_the_exported_numbers_are_the_vendors(tmp_path, model):
    onnx2cann.export(model, tmp_path / "atc", pixels="nv12", **IMAGENET)
    text = (tmp_path / "atc/aipp.cfg").read_text()
    wanted = matrix(BT601) | {"input_bias_0": 16, "mean_chn_0": 123, "min_chn_0": 0.675}
    assert all(f"{key}: {value}\n" in text for key, value in wanted.items())


def test_frames_beyond_aipp_are_prepared_by_the_onnx_file(tmp_path, model):
    result = onnx2cann.export(model, tmp_path / "atc", pixels="gray", frame=(4100, 64))
    [x] = onnx.load(tmp_path / "atc/model.onnx").graph.input
    assert "aipp.cfg" not in result.files
    assert x.type.tensor_type.elem_type == onnx.TensorProto.UINT8


def test_raw_frames_are_judged_and_a_wrong_length_gets_the_sizes_that_fit(tmp_path, model):
    (path := tmp_path / "a.yuv").write_bytes(noise(96, 64).tobytes())
    assert onnx2cann.compare(model, path, pixels="nv12", task="generic", tolerance=2e-3).status == "pass"
    path.write_bytes(bytes(1920 * 1088 * 3 // 2))
    with pytest.raises(onnx2cann.Error, match="would fit 1920x1088"):
        onnx2cann.compare(model, path, pixels="nv12")
    with pytest.raises(onnx2cann.Error, match="add --pixels nv12"):
        onnx2cann.compare(model, path)
