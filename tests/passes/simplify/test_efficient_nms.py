"""TensorRT's EfficientNMS_TRT, against the steps of its page, with shapely's IoU."""

import numpy as np
import pytest
import shapely

import onnx2cann
from tests.lowering.rules.detection import DEVICES, custom_model, ious
from tests.support import SOCS, assert_close

DEFAULTS = {
    "score_threshold": 0.25,
    "iou_threshold": 0.45,
    "max_output_boxes": 10,
    "background_class": -1,
    "score_activation": 0,
    "class_agnostic": 0,
    "box_coding": 0,
}


def as_corners(box, anchor, coding):
    if coding == 0:
        return box if anchor is None else box + anchor
    if anchor is not None:
        box = np.concatenate([box[:2] * anchor[2:] + anchor[:2], np.exp(box[2:]) * anchor[2:]])
    return np.concatenate([box[:2] - box[2:] / 2, box[:2] + box[2:] / 2])


def expected(boxes, scores, anchors=None, **given):
    settings = DEFAULTS | given
    images, most = len(scores), settings["max_output_boxes"]
    scores = 1 / (1 + np.exp(-scores)) if settings["score_activation"] else scores
    counts, labels = np.zeros((images, 1), np.int32), np.zeros((images, most), np.int32)
    kept, confidences = np.zeros((images, most, 4), np.float32), np.zeros((images, most), np.float32)
    for image in range(images):
        pairs = [(place, label) for place, label in np.argwhere(scores[image] >= settings["score_threshold"])]
        pairs = [pair for pair in pairs if pair[1] != settings["background_class"]]
        count = 0
        for place, label in sorted(pairs, key=lambda pair: -scores[image][pair])[:4096]:
            own = boxes[image, place].reshape(-1, 4)
            anchor = None if anchors is None else anchors[image % len(anchors), place]
            box = as_corners(own[label % len(own)], anchor, settings["box_coding"])
            rivals = kept[image, :count][(labels[image, :count] == label) | bool(settings["class_agnostic"])]
            overlaps = ious([shapely.box(*box)], shapely.box(*rivals.T))
            if count < most and not (overlaps > settings["iou_threshold"]).any():
                kept[image, count], confidences[image, count], labels[image, count] = (
                    box,
                    scores[image, place, label],
                    label,
                )
                count += 1
        counts[image] = count
    return [counts, kept, confidences, labels]


def scene(rng, images, count, classes, coding=0, boxes_a_place=()):
    """Boxes that overlap often, and scores that differ even in float16."""
    starts, sides = rng.uniform(600, 630, (2, images, count, *boxes_a_place, 2)).astype(np.float32)
    sides = sides - 590
    scores = rng.permutation(1024)[: images * count * classes].reshape(images, count, classes) / np.float32(1024)
    return np.concatenate([starts, sides if coding else starts + sides], -1), scores.astype(np.float32)


def assert_as_expected(inputs, settings, device="sim", op="TRT::EfficientNMS_TRT", **options):
    model, feeds = custom_model(op, inputs, [2], outputs=4, opset=12, plugin_version="1", **DEFAULTS | settings)
    results = onnx2cann.compile(model, **options).run(feeds, device)
    for got, want in zip(results.values(), expected(*inputs, **settings), strict=True):
        assert_close(got, want)
    return results


@pytest.mark.parametrize("seed", range(24))
def test_any_settings(seed):
    rng = np.random.default_rng(seed)
    images, count, classes = rng.integers(1, (4, 30, 5))
    settings = {name: int(rng.integers(2)) for name in ("score_activation", "class_agnostic", "box_coding")}
    settings |= {"background_class": int(rng.integers(-1, 2)), "max_output_boxes": int(rng.choice([1, 7, 200]))}
    boxes, scores = scene(rng, images, count, classes, settings["box_coding"], [(), (1,), (classes,)][seed % 3])
    inputs = [boxes, scores * 8 - 4 if settings["score_activation"] else scores]
    if seed % 4 == 0:
        anchors, _ = scene(rng, rng.choice([1, images]), count, 1, settings["box_coding"])
        inputs = [boxes / 1000, inputs[1], anchors]
    assert_as_expected(inputs, settings)


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("precision", ["origin", "fp16"])
def test_every_chip_keeps_boxes_in_float32(soc, precision):
    inputs = scene(np.random.default_rng(0), 2, 40, 3, coding=1)
    settings = {"box_coding": 1, "background_class": 1, "max_output_boxes": 100}
    assert_as_expected(inputs, settings, soc=soc, precision=precision)


@pytest.mark.parametrize("device", DEVICES)
def test_a_score_at_the_threshold_stays_and_an_image_may_have_no_box(device):
    boxes = np.array([[[0, 0, 10, 10], [1, 1, 11, 11], [30, 30, 40, 40]]] * 2, np.float32)
    scores = np.array([[[0.9], [0.8], [0.25]], [[0.1], [0.2], [0.0]]], np.float32)
    assert assert_as_expected([boxes, scores], {}, device, "EfficientNMS_TRT")["y0"].tolist() == [[2], [0]]
    assert assert_as_expected([boxes, scores / 4], {})["y0"].tolist() == [[0], [0]]


def test_only_the_best_4096_scores_take_part():
    boxes = np.tile(np.float32([0, 0, 10, 10]), (1, 4097, 1))
    boxes[0, -2:] += np.float32([[20], [40]])
    scores = np.linspace(1, 0.5, 4097, dtype=np.float32).reshape(1, -1, 1)
    assert assert_as_expected([boxes, scores], {})["y0"].tolist() == [[2]]


def test_a_setting_may_be_a_list_of_one_and_must_make_sense():
    inputs = scene(np.random.default_rng(0), 1, 5, 2)
    model, feeds = custom_model("TRT::EfficientNMS_TRT", inputs, outputs=4, **DEFAULTS | {"background_class": [0]})
    assert_close(onnx2cann.compile(model).run(feeds)["y3"], expected(*inputs, background_class=0)[3])
    model, _ = custom_model("TRT::EfficientNMS_TRT", inputs, outputs=4, **DEFAULTS | {"box_coding": 2})
    with pytest.raises(onnx2cann.Error, match="box_coding 0 or 1"):
        onnx2cann.compile(model)


def test_an_absurd_number_of_classes_is_refused():
    model, _ = custom_model("TRT::EfficientNMS_TRT", scene(np.random.default_rng(0), 1, 5, 2), outputs=4, **DEFAULTS)
    model.graph.input[1].type.tensor_type.shape.dim[2].dim_value = 2**40
    with pytest.raises(onnx2cann.Error, match="classes, over the limit"):
        onnx2cann.compile(model)
