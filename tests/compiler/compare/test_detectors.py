"""Whole detectors: compiled, run, shown and judged."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import onnx2cann
from onnx2cann.models import yolo
from onnx2cann.models.scene import scene_for
from tests.support import SHARED, assert_close, needs_shared, oracle, parse_model


def with_nms():
    """The demo's YOLO, with lists of boxes, scores and labels as its outputs."""
    model = yolo(128)
    tail = parse_model(
        """g (float[1,84,336] output0) => (float[N,4] boxes, float[N] scores, int64[N] labels) {
            centres, sides, all = Split<axis=1>(output0, parts)  reach = Mul(sides, half)
            low = Sub(centres, reach)  high = Add(centres, reach)  columns = Concat<axis=1>(low, high)
            corners = Transpose<perm=[0,2,1]>(columns)
            kept = NonMaxSuppression(corners, all, most, half, least)
            labels = Gather<axis=1>(kept, one)  rows = Gather<axis=1>(kept, two)  scores = GatherND(all, kept)
            first = Gather(corners, nought)  boxes = Gather(first, rows) }""",
        parts=[2, 2, 80],
        half=np.float32(0.5),
        least=np.float32([0.25]),
        most=[10],
        nought=0,
        one=1,
        two=2,
    )
    model.graph.node.extend(tail.graph.node)
    model.graph.initializer.extend(tail.graph.initializer)
    del model.graph.output[:]
    model.graph.output.extend(tail.graph.output)
    return model


DETECTOR = with_nms()


@pytest.mark.parametrize("device", ["sim", "host"])
def test_a_scene_gives_the_oracles_lists_and_a_blank_picture_empty_ones(device):
    program, scene = onnx2cann.compile(DETECTOR), scene_for(DETECTOR)
    for feeds, has_boxes in ((scene, True), ({"images": np.zeros_like(scene["images"])}, False)):
        got = program.run(feeds, device)
        for name, want in oracle(DETECTOR, feeds).items():
            assert_close(got[name], want, 1e-4)
            assert bool(len(want)) == has_boxes


@needs_shared
@pytest.mark.parametrize("device", ["sim", "host"])
def test_mask_rcnn_finds_nothing_in_a_grey_picture(device):
    program = onnx2cann.compile(SHARED / "corpus/maskrcnn_narrow.onnx")
    got = program.run({"image": np.full((3, 256, 320), 0.5, np.float32)}, device)
    assert [y.shape for y in got.values()] == [(0, 4), (0,), (0,), (0, 1, 256, 320)]
    calls = program.describe()["calls"]
    assert {"aclnnRoiAlign", "aclnnAddmm", "host.While"} <= {call["op"] for call in calls}


def test_check_and_inspect_show_host_steps_and_waits(cli):
    onnx.save(DETECTOR, "m.onnx")
    assert "1 x host.NonMaxSuppression, which waits for the device" in cli("check", "m.onnx").out
    text = cli("inspect", "m.onnx").out
    assert "1 host steps, 1 synchronisations" in text and "i64[n0,3] at arena" in text and "[sync]" in text
    described = json.loads(cli("inspect", "m.onnx", "--format", "json").out)
    assert described["sizes"] == [{"name": "n0", "low": 0, "high": 800, "formula": None}]
    assert described["outputs"][0]["shape"] == ["n0", 4]


@needs_shared
def test_every_view_shows_branches_and_loops(cli, open_page):
    for options in (["-o", f"m.{kind}"] for kind in ("svg", "dot", "html", "onnx")):
        assert cli("inspect", SHARED / "corpus/maskrcnn_narrow.onnx", *options).status == 0
    assert (
        "host.While" in cli("inspect", SHARED / "corpus/maskrcnn_narrow.onnx", "--level", "l0", "--format", "dot").out
    )
    onnx.checker.check_model("m.onnx")
    assert "host.While" in {node.op_type for node in onnx.load("m.onnx").graph.node}
    assert "Ascend910B4 (origin)" in open_page("m.html").inner_text("body")


def test_a_board_that_loses_boxes_fails_and_one_that_reorders_them_passes(tmp_path):
    feeds = scene_for(DETECTOR)
    np.save(tmp_path / "x.npy", feeds["images"])
    for rows, passes in ((slice(None, None, -1), True), (slice(None, None, 2), False)):
        for index, y in enumerate(oracle(DETECTOR, feeds).values()):
            y[rows].tofile(tmp_path / f"x_{index}.bin")
        report = onnx2cann.compare(DETECTOR, tmp_path / "x.npy", against=tmp_path).to_dict()
        assert (report["passed"], report["task"]["missed"] > 0, report["task"]["head"]) == (passes, not passes, "lists")


def test_threads_that_share_a_program_each_get_their_own_detections():
    program, scenes = onnx2cann.compile(DETECTOR), [scene_for(DETECTOR, seed) for seed in range(4)] * 4
    with ThreadPoolExecutor(4) as pool:
        for got, feeds in zip(pool.map(program.run, scenes), scenes, strict=True):
            assert_close(got["boxes"], oracle(DETECTOR, feeds)["boxes"], 1e-4)
