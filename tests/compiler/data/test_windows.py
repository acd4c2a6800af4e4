"""Whole volumes and large pictures, against MONAI."""

from pathlib import Path

import nibabel
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import f1_score

import onnx2cann
from onnx2cann.compiler.data.windows import Windows
from tests.support import parse_model, random_array

AFFINE = np.array([[0, -2.0, 0, 5], [1.0, 0, 0, 6], [0, 0, 3.0, 7], [0, 0, 0, 1]])


@pytest.fixture(scope="module")
def monai():
    return pytest.importorskip("monai")


@settings(max_examples=25)
@given(st.lists(st.integers(3, 45), min_size=2, max_size=3), st.sampled_from([0, 0.25, 0.5]), st.sampled_from([1, 2]))
def test_blending_is_monais(monai, extent, overlap, zoom):
    import torch

    def predict(x):
        y = torch.cat([x.cumsum(-1), x - x.mean(-2, keepdim=True)], 1)
        return torch.nn.functional.interpolate(y, scale_factor=zoom)

    size, x = (8, 12, 10)[: len(extent)], random_array((1, 1, *extent))
    extent = tuple(extent)
    if zoom > 1 and any(length < side for length, side in zip(extent, size)):
        return  # MONAI scales its padding otherwise
    want = monai.inferers.sliding_window_inference(torch.from_numpy(x), size, 4, predict, overlap, "gaussian")
    windows = Windows("x", tuple(range(2, x.ndim)), extent, size, overlap)
    slabs = windows.blend(lambda corner: {"y": predict(torch.from_numpy(windows.cut(x, corner))).numpy()})
    np.testing.assert_allclose(np.concatenate([slab["y"] for slab in slabs], 2 + windows.sweep), want, atol=2e-5)


def test_labels_come_from_the_nearest_window():
    windows = Windows("x", (2, 3), (4, 14), (4, 8), 0.25)
    slabs = windows.blend(lambda corner: {"y": np.full((1, 4, 8), corner[1])})
    assert np.concatenate([slab["y"] for slab in slabs], 2)[0, 1].tolist() == [0] * 7 + [6] * 7


@pytest.fixture
def scan(cli):
    """A model that finds what is bright, and a scan with a large organ and a small one in its far corner."""
    model = parse_model(
        """g (float[1,1,16,16,16] x) => (y) <float half = {0.5}, float gain = {20}> {
            a = Sub(x, half)  b = Mul(a, gain)  n = Neg(b)  c = Concat<axis=1>(n, b)  y = Softmax<axis=1>(c) }"""
    )
    onnx.save(model, "m.onnx")
    voxels = random_array((40, 30, 12)) * 10 - 100
    voxels[5:25, 5:20, 2:10] = voxels[35:, 25:, 8:] = 150
    for folder, data in (("scans", voxels.astype(np.int16)), ("masks", np.uint8(voxels > 0))):
        Path(folder).mkdir()
        nibabel.save(nibabel.Nifti1Image(data, AFFINE), f"{folder}/ct.nii.gz")
    return voxels


def test_a_whole_volume_is_run_saved_and_judged(cli, scan):
    flags = ("m.onnx", "--input", "scans", "--window=-200,200")
    assert cli("run", *flags, "-o", "out").status == 0
    mask = nibabel.load("out/ct_0.nii.gz")
    np.testing.assert_array_equal(mask.affine, AFFINE)
    np.testing.assert_array_equal(mask.dataobj, scan > 0)
    y = np.load("out/ct_0.npy")
    np.testing.assert_array_equal(y.argmax(1)[0], scan > 0)
    assert cli("compare", *flags, "--against", "out", "--require-conclusive").status == 0

    y[0, :, 35:, 25:, 8:] = y[0, ::-1, 35:, 25:, 8:]
    np.save("out/ct_0.npy", y)
    report = onnx2cann.compare("m.onnx", "scans", window=(-200, 200), against="out", labels="masks")
    report.save_html("report.html")
    assert "slice 37 of the volume&#39;s 40" in Path("report.html").read_text()
    assert "class 1 is gone (100 pixels, near [37, 27, 10])" in report.to_dict()["verdict"]
    labelled = report.to_dict()["labelled"]
    assert (labelled["metric"], labelled["reference"]) == ("Dice", 1)
    assert labelled["compiled"] == pytest.approx(f1_score((scan > 0).ravel(), y.argmax(1).ravel()))


def test_a_board_is_fed_the_windows_and_its_outputs_are_blended(cli, scan):
    assert cli("run", "m.onnx", "--input", "scans", "--window=-200,200", "--save-inputs", "fed").status == 0
    assert cli("run", "m.onnx", "--input", "fed", "-o", "board").status == 0
    assert onnx2cann.compare("m.onnx", "scans", window=(-200, 200), against="board").status == "pass"


def test_spacing_is_monais_and_masks_return_to_the_files_grid(cli, scan, monai):
    onnx.save(parse_model("g (float[1,1,16,16,16] x) => (y) { y = Relu(x) }"), "same.onnx")
    flags = ("--input", "scans/ct.nii.gz", "--window=-200,200", "--spacing", "0.75,1.5,2", "-o", "out")
    assert cli("run", "same.onnx", *flags).status == cli("run", "m.onnx", *flags[:-1], "masks").status == 0
    steps = [
        monai.transforms.LoadImage(ensure_channel_first=True),
        monai.transforms.ScaleIntensityRange(-200, 200, 0, 1, clip=True),
        monai.transforms.Spacing((0.75, 1.5, 2)),
    ]
    np.testing.assert_allclose(np.load("out/y.npy")[0], monai.transforms.Compose(steps)("scans/ct.nii.gz"), atol=1e-5)
    assert f1_score((scan > 0).ravel(), np.ravel(nibabel.load("masks/y.nii.gz").dataobj)) > 0.97


def test_a_large_picture_is_tiled_and_what_cannot_be_blended_is_said(cli):
    pixels = np.random.default_rng(0).integers(0, 256, (21, 50), np.uint8)
    Image.fromarray(pixels).save("large.png")
    onnx.save(parse_model("g (float[1,16,16,1] x) => (y) { y = Neg(x) }"), "m.onnx")
    assert cli("run", "m.onnx", "--input", "large.png", "--tile", "-o", "out").status == 0
    np.testing.assert_allclose(np.load("out/y.npy")[0, ..., 0], pixels / -255, atol=1e-6)
    onnx.save(parse_model("g (float[1,1,16,16] x) => (y) { y = GlobalAveragePool(x) }"), "m.onnx")
    assert "central 24.4%" in cli("run", "m.onnx", "--input", "large.png", "--tile").err
    assert "INCONCLUSIVE: only the central 24.4%" in cli("compare", "m.onnx", "--input", "large.png", "--tile").out
