"""Labels as people lay them out and number them: each gives the figure of the plain layout, or a refusal."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import onnx
import pytest
from PIL import Image

import onnx2cann
from onnx2cann.compiler.data.labels.truth import Categories
from onnx2cann.compiler.tasks.metric import possible_numberings
from tests.compiler.compare.test_labels import ROWS, figures, photos  # noqa: F401
from tests.support import parse_model

pytestmark = pytest.mark.usefixtures("photos")


def score(*arguments, **options):
    return figures(*arguments, **options)["labelled"]["reference"]


def test_a_label_of_the_same_stem_in_train_is_another_pictures():
    want = score("set/data.yaml")
    shutil.copytree("set/labels/val", "set/labels/train")
    shutil.copy("set/labels/val/1.txt", "set/labels/train/4.txt")
    assert score("set/labels") == want
    for split in ("train", "val"):
        shutil.copytree(f"set/labels/{split}", f"roboflow/{split}/labels")
    shutil.copytree("set/images/val", "roboflow/val/images")
    assert score("roboflow", "roboflow/val/images") == want
    shutil.copytree("set/images/val", "set/images/train")
    with pytest.raises(onnx2cann.Error, match=r"both .*train.* and .*val.* would get the labels"):
        figures("coco.json", "set/images")


@pytest.mark.parametrize("folder", ["./images/val/", ".\\images\\val\\", "set/images/val/", "/content/x/images/val/"])
def test_a_list_of_pictures(folder):
    Path("set/list.yaml").write_text("val: val.txt\nnames: [a, b, c]")
    Path("set/val.txt").write_text("".join(f"{folder}{number}.png\n" for number in range(1, 5)))
    assert score("set/list.yaml", None) == score("set/data.yaml")
    Path("set/images/val/2.png").unlink()
    with pytest.raises(onnx2cann.Error, match=r"val\.txt, line 2"):
        figures("set/list.yaml", None)


def test_ultralytics_cache_files_are_no_samples():
    np.save("set/images/val/1.npy", np.zeros((128, 256, 3), np.uint8))
    report = figures("set/data.yaml", None)
    assert report["status"] == "pass" and any(".npy (1)" in note for note in report["notes"])


def test_roboflows_empty_first_category():
    coco = json.loads(Path("coco.json").read_text())
    coco["categories"] = [{"id": number, "name": f"kind {number}"} for number in range(4)]
    for annotation in coco["annotations"]:
        annotation["category_id"] = {2: 1, 7: 2, 90: 3}[annotation["category_id"]]
    Path("roboflow.json").write_text(json.dumps(coco))
    assert score("roboflow.json") == score("coco.json")


def test_cocos_two_numberings():
    some = Categories(("person", "bear", "toothbrush"), (1, 23, 90))
    assert (0, 21, 79) in possible_numberings(some, 80, ())
    assert (1, 23, 90) in possible_numberings(some, 91, ())
    every = Categories(tuple(f"kind {number}" for number in range(80)))
    assert (1, 23, 90) in [(way[0], way[21], way[79]) for way in possible_numberings(every, 91, ()) if way]
    assert (2, -2, 0) in possible_numberings(Categories(("c", "x", "a")), 3, ("a", "b", "c"))


def test_classes_that_do_not_line_up_are_reported():
    Path("set/labels/val/4.txt").write_text("7 .5 .5 .1 .1")
    assert any("no class for the labels' class 7" in note for note in figures("set/labels")["notes"])
    model = parse_model("g (float[1,3,4,4] x) => (y) { p = GlobalAveragePool(x)  f = Flatten(p)  y = Softmax(f) }")
    for name, colour in {"a/1": "red", "a/2": "red", "c/1": "blue"}.items():
        Path("classes", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (5, 5), colour).save(f"classes/{name}.png")
    assert "list 2 of the model's 3 classes" in onnx2cann.compare(model, labels="classes").to_dict()["doubts"][0]
    Path("classes/b").mkdir()
    assert onnx2cann.compare(model, labels="classes").to_dict()["labelled"]["reference"] == 1


def test_a_photo_that_was_labelled_without_its_exif_turn_is_refused():
    exif = Image.Exif()
    exif[274] = 6
    Image.open("set/images/val/1.png").copy().save("set/images/val/1.png", exif=exif)
    with pytest.raises(onnx2cann.Error, match="128 x 256 pixels, but is labelled as 256 x 128"):
        figures("coco.json")


def test_max_drop_does_not_excuse_keypoints_and_names_what_it_excuses():
    table = np.vstack([ROWS.T[:5], np.tile(ROWS.T[[0, 1, 4]], (17, 1))])[None]
    model = parse_model(
        "g (float[1,3,64,64] x) => (y) { m = ReduceMin<keepdims=0>(x)  y = Add(table, m) }", table=table.copy()
    )
    onnx.helper.set_model_props(model, {"task": "pose", "kpt_shape": "[17, 3]", "names": "{0: 'person'}"})
    Path("pose").mkdir()
    Path("pose/3.txt").write_text("\n".join(f"0 {' '.join(map(str, row[:4] / 64))}" for row in ROWS[ROWS[:, 4] > 0.7]))

    def gated(rows):
        damaged = table.copy()
        damaged[:, rows] *= 0.1
        np.save("pose/3_0.npy", damaged)
        return onnx2cann.compare(model, "set/images/val/3.png", labels="pose", against="pose", max_drop=0.05).to_dict()

    assert "keypoints have moved" in gated(slice(5, None, 3))["faults"][0]
    faint = gated(4)
    assert faint["status"] == "pass" and any("without --max-drop" in note for note in faint["notes"])


def test_tune_does_not_pass_on_a_reference_of_zero():
    for path in Path("set/labels/val").iterdir():
        path.write_text("0 0.02 0.02 0.01 0.01")
    with pytest.raises(onnx2cann.Error, match="no drop to lower"):
        onnx2cann.tune("m.onnx", labels="set/data.yaml", max_drop=0.01, task="detection")


def test_masks_beside_their_pictures_and_a_readme():
    model = parse_model("g (float[1,3,8,8] x) => (y) { y = Softmax<axis=1>(x) }")
    pixels = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8)
    Path("both").mkdir()
    Image.fromarray(pixels).save("both/a.png")
    Image.fromarray(np.uint8(pixels.argmax(2))).save("both/a_mask.png")
    Path("both/README.txt").write_text("Masks end in _mask.")
    labelled = onnx2cann.compare(model, "both", labels="both").to_dict()["labelled"]
    assert (labelled["samples"], labelled["reference"]) == (1, 1)


def test_a_label_map_with_flipped_axes_is_refused():
    model = parse_model("g (float[1,1,8,8,8] x) => (y) { n = Neg(x)  y = Concat<axis=1>(n, x) }")
    voxels = np.random.default_rng(0).normal(size=(8, 8, 8)).astype(np.float32)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1, 1, 2, 1])), "ct.nii")
    nibabel.save(nibabel.Nifti1Image(np.uint8(voxels > 0), np.eye(4)), "bare.nii")
    nibabel.save(nibabel.Nifti1Image(np.uint8(voxels > 0)[::-1], np.diag([1, 1, 2, 1])), "flipped.nii")
    assert onnx2cann.compare(model, "ct.nii", labels="bare.nii").to_dict()["labelled"]["reference"] == 1
    with pytest.raises(onnx2cann.Error, match=r"run RAS, but .* run LAS"):
        onnx2cann.compare(model, "ct.nii", labels="flipped.nii")


def test_pairs_of_a_picture_and_its_label_are_refused():
    with pytest.raises(onnx2cann.Error, match="only the model's inputs"):
        onnx2cann.compare("m.onnx", iter([(np.ones((1, 3, 64, 64), np.float32), np.ones(1))]))
