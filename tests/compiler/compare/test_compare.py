import csv
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import onnx2cann
from onnx2cann.models import segnet, unet, yolo
from onnx2cann.models.scene import scene_for
from tests.support import SHARED, needs_shared, oracle, parse_model, random_array

DETECTOR = yolo(128)


def with_overflow(model, node_name):
    """The same function, but one convolution's results are 2^17 times larger until the next scales them back."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    nodes, weights = list(model.graph.node), {tensor.name: tensor for tensor in model.graph.initializer}
    first = next(index for index, node in enumerate(nodes) if node.name == node_name)
    conv, _, following = nodes[first : first + 3]
    for name, factor in ((conv.input[1], 2**17), (conv.input[2], 2**17), (following.input[1], 2**-17)):
        weights[name].CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights[name]) * factor, name))
    return model


def write_scenes(model, count):
    Path("photos").mkdir()
    for seed in range(count):
        [x] = scene_for(model, seed).values()
        Image.fromarray((x[0].transpose(1, 2, 0) * 255).astype(np.uint8)).save(f"photos/{seed}.png")


def judged_against(tmp_path, model, feeds, change):
    np.save(tmp_path / "x.npy", *feeds.values())
    [want] = oracle(model, feeds).values()
    change(want).tofile(tmp_path / "x_0.bin")
    return onnx2cann.compare(model, tmp_path / "x.npy", against=tmp_path).to_dict()


def scaled(rows, factor):
    def change(y):
        y[:, rows] *= factor
        return y

    return change


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda y: y.astype(np.float16), None),
        (scaled(slice(4, None), 0), "missed"),
        (scaled(slice(4, None), 0.85), "missed|drift"),
        (scaled(slice(2, 4), 1.15), "moved"),
        (scaled(83, np.nan), "NaN"),
    ],
)
def test_a_detector_is_judged_by_its_boxes(tmp_path, change, fault):
    report = judged_against(tmp_path, DETECTOR, scene_for(DETECTOR), change)
    assert report["task"]["boxes"] > 5 and report["passed"] == (fault is None)
    assert fault is None or any(word in report["verdict"] for word in fault.split("|"))


@needs_shared
def test_rounded_outputs_of_yolov8n_pass_and_zeroed_scores_fail(tmp_path):
    model, photo = onnx.load(SHARED / "corpus/yolov8n_640.onnx"), Image.open(SHARED / "corpus/images/coffee.png")
    feeds = {"images": np.asarray(photo.resize((640, 640)), np.float32).transpose(2, 0, 1)[None] / 255}
    assert judged_against(tmp_path, model, feeds, lambda y: y.astype(np.float16).astype(np.float32))["passed"]
    assert not judged_against(tmp_path, model, feeds, scaled(slice(4, None), 0))["passed"]


def test_a_comparison_that_proves_nothing_says_so():
    report = onnx2cann.compare(DETECTOR, np.zeros((1, 3, 128, 128), np.float32)).to_dict()
    assert report["passed"] and not report["conclusive"] and report["status"] == "inconclusive"
    assert report["verdict"].startswith("INCONCLUSIVE: onnxruntime detects nothing")
    constant = parse_model("g (float[4] x) => (y) { n = Neg(x)  y = Relu(n) }")
    assert "constant" in onnx2cann.compare(constant).to_dict()["verdict"]


def test_nan_never_passes_even_where_both_sides_have_it():
    assert not onnx2cann.compare(parse_model("g (float[2] x) => (y) { y = Sqrt(x) }"), {"x": [-1, 4]}).passed


def test_an_unpooling_model_gets_the_dice_of_its_own_outputs_and_its_ties_are_explained():
    from sklearn.metrics import f1_score

    model = segnet(32, 8)
    feeds = scene_for(model)
    report = onnx2cann.compare(model, feeds, precision="bf16").to_dict()
    [got], [want] = onnx2cann.compile(model, precision="bf16").run(feeds).values(), oracle(model, feeds).values()
    dice = f1_score(want.argmax(1).ravel(), got.argmax(1).ravel(), average=None)
    assert [row["dice"] for row in report["task"]["classes"]] == pytest.approx(dice)
    assert report["status"] == "fail" and any("borrowed" in note and "MaxPool" in note for note in report["notes"])


@pytest.mark.parametrize("soc", ["Ascend910B4", "Ascend310B4"])
def test_a_planted_overflow_is_named_and_tune_mends_it(cli, soc):
    model = with_overflow(unet(32, 8), "/down2/Conv")
    onnx.save(model, "m.onnx")
    write_scenes(model, 2)
    options = ["m.onnx", "--input", "photos", "--soc_version", soc, "--precision_mode=force_fp16"]
    result = cli("compare", *options, "--json", "r.json", "--csv", "r.csv")
    report = json.loads(Path("r.json").read_text())
    assert result.status == 1 and "first layer to go wrong: /down2/Conv\n" in result.out
    assert (report["passed"], report["soc"], report["options"]["precision"]) == (False, soc, "fp16")
    row = next(row for row in csv.DictReader(Path("r.csv").read_text().splitlines()) if row["node"] == "/down2/Conv")
    assert int(row["overflow"]) > 0 and "CosineSimilarity" in row

    assert cli("tune", *options, "-o", "keep.txt").status == 0
    assert Path("keep.txt").read_text().split() == ["/down2/Conv", "/down2/Relu", "/down2/Conv_1"]
    assert cli("compare", *options, "--keep_dtype", "keep.txt").status == 0


def test_layers_agree_when_the_oracle_is_fetched_in_parts(monkeypatch):
    model = unet(32, 4)
    whole = onnx2cann.compare(model, precision="fp16").to_dict()["layers"]
    monkeypatch.setattr("onnx2cann.compiler.compare.explain.layers.ORACLE_BYTES", 50_000)
    assert onnx2cann.compare(model, precision="fp16").to_dict()["layers"] == whole
    assert whole[-1]["error"] > 2 * whole[-1]["own_error"] > 0


def test_a_folder_runs_alike_in_processes_and_on_dask_and_skips_what_it_cannot_read(cli, monkeypatch):
    from distributed import Client

    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # onnxruntime's last bits depend on its threads, which --jobs divides
    for name in ("_QUIET_SECONDS", "_LOG_SECONDS"):
        monkeypatch.setattr(f"onnx2cann.compiler.cli.verdict.{name}", 0)
    model = unet(32, 4)
    onnx.save(model, "m.onnx")
    write_scenes(model, 4)
    Path("photos/0a.jpg").write_bytes(b"not a picture")
    Path("photos/notes.txt").write_text("stray")
    alone = onnx2cann.compare("m.onnx", "photos", precision="fp16").to_dict()
    assert alone["status"] == "inconclusive" and "1 of 5 samples could not be read" in alone["verdict"]
    assert len(alone["samples"]) == 4 and ["0a.jpg" in cause for cause in alone["skipped"]] == [True]
    result = cli("compare", "m.onnx", "--input", "photos", "--precision", "fp16", "--jobs", "2", "--json", "r.json")
    assert "done with 5 of 5" in result.err and json.loads(Path("r.json").read_text())["samples"] == alone["samples"]
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        report = onnx2cann.compare(model, Path("photos").absolute(), precision="fp16", executor=client.get_executor())
    assert report.to_dict()["samples"] == alone["samples"]


def test_pictures_and_volumes_are_preprocessed_as_asked(cli):
    import nibabel

    onnx.save(parse_model("g (float[1,3,4,4] x) => (y) { y = Identity(x) }"), "picture.onnx")
    Image.new("RGB", (8, 4), (10, 20, 30)).save("p.png")
    flags = ["--letterbox", "--bgr", "--scale", "1", "--mean", "1,2,3", "--std", "2"]
    assert cli("run", "picture.onnx", "--input", "p.png", *flags, "-o", ".").status == 0
    assert np.load("y.npy")[0, :, :2, 0].tolist() == [[56.5, 14.5], [56, 9], [55.5, 3.5]]

    onnx.save(parse_model("g (float[1,1,2,4,4] x) => (y) { y = Identity(x) }"), "volume.onnx")
    voxels = random_array((2, 4, 2))
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), "v.nii.gz")
    assert cli("run", "volume.onnx", "--input", "v.nii.gz", "-o", ".").status == 0
    np.testing.assert_array_equal(np.load("y.npy")[0, 0], np.pad(voxels, [(0, 0), (0, 0), (1, 1)]))


def test_a_harmless_overflow_is_not_blamed():
    model = parse_model("""g (float[8] x) => (y) <float k = {20}, float one = {1}, float big = {65000}> {
        a = Mul(x, k)  [harmless] e = Exp(a)  s = Add(e, one)  g = Reciprocal(s)
        m = Mul(x, big)  [real] d = Add(m, m)  y = Add(d, g) }""")
    report = onnx2cann.compare(model, {"x": np.linspace(-1, 1, 8)}, precision="fp16").to_dict()
    assert report["first_wrong_layer"] == "real"
