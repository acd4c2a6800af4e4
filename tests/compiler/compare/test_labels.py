"""Figures against labels, beside pycocotools' and scikit-learn's."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics

import onnx2cann
from onnx2cann.compiler.tasks.detection.average_precision import average_precisions, claims
from onnx2cann.compiler.tasks.detection.boxes import Boxes, suppress
from tests.support import SHARED, needs_shared, parse_model

IDS, SIZES = (2, 7, 90), [(128, 256), (200, 100), (64, 64), (90, 120)]  # heights and widths
# Each row of a 64 x 7 table, which the picture cannot change, is a box: 4 coordinates and 3 scores.
ROWS = np.random.default_rng(0).uniform([16, 16, 6, 6, 0, 0, 0], [48, 48, 30, 30, 1, 1, 1], (84, 7)).astype(np.float32)
DETECTOR = parse_model(
    """g (float[1,3,64,64] x) => (y) <float small = {0.1}> {
        m = ReduceMean<keepdims=0>(x)  s = Mul(m, small)  d = Mul(table, s)  y = Sub(table, d) }""",
    table=ROWS.T[None].copy(),
)


def coco_figures(truth, results):
    truth = COCO(truth)
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    return evaluation.stats[:2]


@pytest.fixture
def photos(cli):
    """The same boxes as YOLO text and in COCO's form. The last photo has none."""
    onnx.save(DETECTOR, "m.onnx")
    for folder in ("set/images/val", "set/labels/val"):
        Path(folder).mkdir(parents=True)
    coco = {"images": [], "annotations": [], "categories": [{"id": n, "name": f"kind {n}"} for n in IDS]}
    for number, (height, width) in enumerate(SIZES, start=1):
        pixels = np.random.default_rng(number).integers(0, 60 * number, (height, width, 3), np.uint8)
        Image.fromarray(pixels).save(f"set/images/val/{number}.png")
        coco["images"].append({"id": number, "file_name": f"{number}.png", "height": height, "width": width})
        rows = ROWS[np.argsort(-ROWS[:, 4:].max(1))[number:30:3]] if number < len(SIZES) else []
        lines = [f"{row[4:].argmax()} {' '.join(str(value / 66) for value in row[:4])}" for row in rows]
        if lines:
            Path(f"set/labels/val/{number}.txt").write_text("\n".join(lines))
        for row in rows:
            box = np.append(row[:2] - row[2:4] / 2, row[2:4]) / 66 * [width, height, width, height]
            annotation = {"id": len(coco["annotations"]) + 1, "image_id": number, "bbox": box.tolist(), "area": 1}
            coco["annotations"].append(annotation | {"category_id": IDS[row[4:].argmax()], "iscrowd": 0})
    Path("coco.json").write_text(json.dumps(coco))
    Path("set/data.yaml").write_text("path: /somewhere/else\nval: images/val\nnames: [no, b, c]\n")
    return cli


def figures(labels, inputs="set/images/val", **options):
    return onnx2cann.compare("m.onnx", inputs, labels=labels, task="detection", **options).to_dict()


def test_every_form_of_the_boxes_gives_cocos_map(photos):
    report = figures("coco.json", save_boxes="boxes.json", precision="bf16")["labelled"]
    want = coco_figures("coco.json", "boxes.json")
    assert 0.1 < want[0] < 0.9
    assert [report["compiled"], report["other_metrics"]["mAP50"]["compiled"]] == pytest.approx(want, abs=1e-6)
    assert report["drop"] == report["reference"] - report["compiled"] and report["interval"][0] < report["interval"][1]
    for labels, inputs in [("set/data.yaml", None), ("set/labels", "set/images"), ("set/labels/val", "set/images/val")]:
        other = figures(labels, inputs, precision="bf16")
        assert other["labelled"]["compiled"] == pytest.approx(want[0], abs=1e-6)
        assert "nothing for 1 sample" in other["notes"][-1]


def test_a_crowd_neither_counts_nor_costs(photos):
    coco = json.loads(Path("coco.json").read_text())
    crowd = {"id": 999, "image_id": 4, "bbox": [0, 0, 90, 70], "area": 1, "category_id": 7, "iscrowd": 1}
    Path("crowd.json").write_text(json.dumps(coco | {"annotations": [*coco["annotations"], crowd]}))
    got = figures("crowd.json", save_boxes="boxes.json")["labelled"]["compiled"]
    assert got == pytest.approx(coco_figures("crowd.json", "boxes.json")[0], abs=1e-6)
    assert got > figures("coco.json")["labelled"]["compiled"]


def test_max_drop_gates_and_a_poor_reference_is_no_pass(photos):
    assert photos("run", "m.onnx", "--input", "set/images/val", "-o", "board").status == 0
    for path in Path("board").iterdir():
        np.save(path, np.load(path) + np.float32([1.5, 0, 0, 0, 0, 0, 0])[:, None])
    flags = ("compare", "m.onnx", "--labels", "set/data.yaml", "--task", "detection", "--against", "board")
    strict, lenient = photos(*flags, "--max-drop", "0.01"), photos(*flags, "--max-drop", "0.9")
    assert strict.status == 1 and strict.out.startswith("FAIL: mAP50-95 goes from") and "lose most" in strict.out
    assert lenient.status == 0 and "FAIL" not in lenient.out
    for path in Path("set/labels/val").iterdir():
        path.write_text("0 0.02 0.02 0.01 0.01")
    assert "itself scores only mAP50-95 0.000" in figures("set/data.yaml", max_drop=0.01)["doubts"][0]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n") + "\r\n\r\n",
        lambda text: "  " + text.replace(" ", " \t "),
        lambda text: text + "\n" + text,
    ],
)
def test_label_files_as_editors_save_them(photos, change):
    want, path = figures("set/data.yaml")["labelled"], Path("set/labels/val/1.txt")
    path.write_bytes(change(path.read_text()).encode())
    assert figures("set/data.yaml")["labelled"] == want


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0,5 0,5 0,1 0,1", "not a row of numbers"),
        ("3 .5 .5 .1 .1", "not a class from 0 to 2"),
        ("0 50 50 10 10", "outside 0 to 1"),
        ("0 nan .5 .1 .1", "outside 0 to 1"),
        ("0 .5 .5 .1 .1 .9", "6 numbers"),
    ],
)
def test_a_bad_line_is_named(photos, line, cause):
    Path("set/labels/val/2.txt").write_text(f"0 .5 .5 .1 .1\n\n{line}\n")
    result = photos("compare", "m.onnx", "--labels", "set/data.yaml")
    assert result.status == 2 and "2.txt, line 3" in result.err and cause in result.err


def random_boxes(rng, count):
    corners = rng.uniform(0, 40, (count, 2))
    places = np.hstack([corners, corners + rng.uniform(30, 40, (count, 2))])
    return Boxes(places, rng.random(count), rng.integers(0, 2, count), np.arange(count)).by_score()


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_a_weight_counts_as_so_many_copies_of_its_image(seed):
    rng = np.random.default_rng(seed)
    images = [claims(random_boxes(rng, 20), random_boxes(rng, 8)) for _ in range(4)]
    weights = np.array([[2, 0, 1, 3]])
    copied = average_precisions([images[i] for i in np.arange(4).repeat(weights[0])], np.ones((1, 6)))
    for label, got in average_precisions(images, weights).items():
        np.testing.assert_allclose(got, copied[label])


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_nms_is_opencvs(seed):
    boxes = random_boxes(np.random.default_rng(seed), 400)
    want = cv2.dnn.NMSBoxesBatched(np.hstack([boxes.corners[:, :2], boxes.sizes]), boxes.scores, boxes.labels, 0, 0.6)
    assert suppress(boxes, 0.6).rows.tolist() == boxes.rows[want].tolist()


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_miou_is_scikit_learns_at_the_photos_own_size(cli, mode):
    model = parse_model("g (float[1,3,8,8] x) => (y) { y = Softmax<axis=1>(x) }")
    rng, true, found = np.random.default_rng(0), [], []
    Path("photos/masks").mkdir(parents=True)
    for name in "abc":
        pixels = rng.permuted(np.tile(np.uint8([20, 120, 220]), (8, 8, 1)), axis=2)
        Image.fromarray(pixels.repeat(2, 0).repeat(2, 1)).save(f"photos/{name}.png")
        found.append(pixels.argmax(2).repeat(2, 0).repeat(2, 1))
        true.append(np.where(rng.random((16, 16)) < 0.7, found[-1], rng.choice([0, 1, 2, 255], (16, 16))))
        Image.fromarray(np.uint8(true[-1])).convert(mode).save(f"photos/masks/{name}_mask.png")
    labelled = onnx2cann.compare(model, "photos", labels="photos/masks", preset="ultralytics").to_dict()["labelled"]
    true, found = np.ravel(true), np.ravel(found)
    want = metrics.jaccard_score(true[true != 255], found[true != 255], average="macro")
    assert (labelled["metric"], labelled["compiled"], labelled["drop"]) == ("mIoU", pytest.approx(want), 0)


def test_a_black_and_white_mask_labels_one_class(cli):
    model = parse_model("g (float[1,1,8,8] x) => (y) <float half = {0.5}> { y = Greater(x, half) }")
    picture = Image.fromarray(np.uint8(np.eye(8) * 255))
    for folder in ("photos", "masks"):
        Path(folder).mkdir()
        picture.save(f"{folder}/a.png")
    assert onnx2cann.compare(model, "photos", labels="masks").to_dict()["labelled"]["classes"][1]["compiled"] == 1


def test_class_folders_give_top_1(cli):
    model = parse_model("g (float[1,3,4,4] x) => (y) { p = GlobalAveragePool(x)  f = Flatten(p)  y = Softmax(f) }")
    colours = {"a red": ["red", "red", "blue"], "b green": ["green"], "c blue": ["blue", "green"]}
    for name, own in colours.items():
        Path("set", name).mkdir(parents=True)
        for index, colour in enumerate(own):
            Image.new("RGB", (5, 5), colour).save(f"set/{name}/{index}.png")
    labelled = onnx2cann.compare(model, labels="set").to_dict()["labelled"]
    assert (labelled["metric"], labelled["compiled"]) == ("top-1", pytest.approx(4 / 6))
    assert {row["name"]: row["compiled"] for row in labelled["classes"]} == pytest.approx(
        {"a red": 2 / 3, "b green": 1, "c blue": 1 / 2}
    )


@needs_shared
def test_a_trained_detector_scores_as_it_does_by_pycocotools():
    model, labels = SHARED / "corpus/yolox_nano_trained.onnx", SHARED / "labelled/data.yaml"
    labelled = onnx2cann.compare(model, labels=labels, preset="yolox").to_dict()["labelled"]
    assert labelled["reference"] == pytest.approx(0.362, abs=0.01)
