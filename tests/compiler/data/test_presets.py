"""Pictures as each framework prepares them."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from onnx2cann.compiler.data.sample import read_sample
from onnx2cann.compiler.data.sets import Entry
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.tensor import TensorType
from onnx2cann.passes.pictures.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing

sizes = st.tuples(st.integers(20, 300), st.integers(20, 300))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")

    def read(pixels, shape, preset=None, suffix="png", **given):
        Image.fromarray(pixels).save(path := folder / f"a.{suffix}")
        types = [{"x": TensorType(F32, shape)}]
        return read_sample(types, Entry("a", "a", {"x": path}), Preprocessing.of(preset, **given))

    return read


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)


@settings(max_examples=25)
@given(sizes)
def test_ultralytics_is_opencv_with_a_centred_border(read, size):
    ratio = min(64 / size[0], 96 / size[1])
    height, width = round(size[0] * ratio), round(size[1] * ratio)
    rows, columns = (64 - height) / 2, (96 - width) / 2
    borders = round(rows - 0.1), round(rows + 0.1), round(columns - 0.1), round(columns + 0.1)
    want = cv2.copyMakeBorder(cv2.resize(noise(size), (width, height)), *borders, cv2.BORDER_CONSTANT, value=(114,) * 3)
    sample = read(noise(size), (1, 3, 64, 96), "ultralytics")
    assert abs(sample.feeds["x"][0].transpose(1, 2, 0) * 255 - want).max() <= 1.001
    corners = np.array([[borders[2], borders[0], borders[2] + width, borders[0] + height]])
    assert sample.placement.corners_in_source(corners)[0] == pytest.approx([0, 0, size[1], size[0]])


@settings(max_examples=25)
@given(sizes)
def test_yolox_is_opencv_at_the_top_left_in_bgr_bytes(read, size):
    ratio = min(64 / size[0], 64 / size[1])
    height, width = int(size[0] * ratio), int(size[1] * ratio)
    want = np.full((64, 64, 3), 114.0)
    want[:height, :width] = cv2.resize(cv2.cvtColor(noise(size), cv2.COLOR_RGB2BGR), (width, height))
    assert abs(read(noise(size), (1, 3, 64, 64), "yolox").feeds["x"][0].transpose(1, 2, 0) - want).max() <= 1


@pytest.fixture(scope="module")
def transforms():
    torch = pytest.importorskip("torch")
    # torchvision's own operators are built for another build of torch, and its import insists that they are declared.
    library = torch.library.Library("torchvision", "FRAGMENT")
    for name in ("nms", "qnms"):
        library.define(f"{name}(Tensor boxes, Tensor scores, float threshold) -> Tensor")
    yield pytest.importorskip("torchvision.transforms")


@settings(max_examples=15)
@given(sizes)
def test_imagenet_is_torchvisions_resize_and_crop(read, transforms, size):
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    want = transforms.Compose([*steps, transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)])(Image.fromarray(noise(size)))
    np.testing.assert_allclose(read(noise(size), (1, 3, 224, 224), "imagenet").feeds["x"][0], want, atol=1e-5)


def test_a_flag_overrides_its_preset(read):
    got = read(noise((8, 8)), (1, 8, 8, 3), "yolox", bgr=False).feeds["x"]
    np.testing.assert_array_equal(got[0], noise((8, 8)))


RAMP = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize("pixels", [np.float32(RAMP / 255), np.float32(RAMP), np.int32(RAMP), np.int32(RAMP * 257)])
def test_deep_pictures_run_from_0_to_1(read, pixels):
    np.testing.assert_allclose(read(pixels, (1, 1, 16, 16), suffix="tif").feeds["x"][0, 0], RAMP / 255, atol=1e-6)


def test_other_intensities_need_a_window(read):
    hounsfield = np.int32(RAMP * 8 - 1000)
    with pytest.raises(Error, match="--window"):
        read(hounsfield, (1, 1, 16, 16), suffix="tif")
    got = read(hounsfield, (1, 1, 16, 16), suffix="tif", window=(-200, 200)).feeds["x"][0, 0]
    np.testing.assert_allclose(got, ((hounsfield + 200) / 400).clip(0, 1), atol=1e-6)
