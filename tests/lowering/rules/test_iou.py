"""NPUIou and aclnnIou, against shapely."""

import numpy as np
import pytest
import shapely

import onnx2cann
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, F64
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.iou import Iou
from onnx2cann.lowering.target.chips import find_chip
from tests.lowering.rules.detection import DEVICES, custom_model, ious, shared_areas
from tests.support import SOCS, assert_close, calls_of, names, run_call, with_results


def boxes(count, seed, dtype=F32, scale=10):
    corners = np.sort(np.random.default_rng(seed).uniform(0, scale, (count, 2, 2)), axis=1)
    return corners.reshape(count, 4).astype(dtype)


def expected(first, truths, mode, eps=0.01):
    """To add eps to each side's length is to move the far corner by it."""
    shapes, others = (shapely.box(*(x.astype(float) + np.array([0, 0, eps, eps])).T) for x in (truths, first))
    ratios = shared_areas(shapes, others) / shapely.area(shapes)[:, None] if mode else ious(shapes, others)
    return ratios.astype(first.dtype)


@pytest.mark.parametrize("mode", [0, 1])
@pytest.mark.parametrize(("soc", "strict"), [*((soc, False) for soc in SOCS), ("Ascend910A", True)])
def test_every_chip(soc, mode, strict):
    model, feeds = custom_model("npu::NPUIou", [boxes(7, 0), boxes(5, 1)], mode=mode)
    program = onnx2cann.compile(model, soc=soc, strict=strict)
    assert ("aclnnIou" in names(calls_of(program))) != strict
    assert_close(program.run(feeds)["y0"], expected(*feeds.values(), mode))


@pytest.mark.parametrize("device", DEVICES)
def test_boxes_stay_float32(device):
    model, feeds = custom_model("NPUIou", [boxes(7, 0) + 3000, boxes(5, 1) + 3000])
    got = onnx2cann.compile(model, precision="fp16").run(feeds, device=device)["y0"]
    assert_close(got, expected(*feeds.values(), 0), 1e-3)


@pytest.mark.parametrize(("dtype", "options"), [(F64, {}), (F16, {}), (F16, {"soc": "910A", "strict": True})])
def test_other_types(dtype, options):
    model, feeds = custom_model("npu::NPUIou", [boxes(7, 0, dtype, 900), boxes(5, 1, dtype, 900)])
    got = onnx2cann.compile(model, **options).run(feeds)["y0"]
    assert_close(got, expected(*feeds.values(), 0), 1e-3 if dtype == F16 else 1e-8)


def test_no_boxes():
    model, feeds = custom_model("npu::NPUIou", [boxes(0, 0), boxes(5, 1)])
    assert onnx2cann.compile(model).run(feeds)["y0"].shape == (5, 0)


def test_an_unknown_mode_is_refused():
    with pytest.raises(onnx2cann.Error, match="mode must be"):
        onnx2cann.compile(custom_model("npu::NPUIou", [boxes(2, 0), boxes(2, 1)], mode=2)[0])


@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_an_aligned_call_pairs_the_rows(mode):
    first, truths = boxes(9, 0), boxes(9, 1)
    got = run_call(Iou(Tensor.constant(first), Tensor.constant(truths), mode, 1.0, True))
    assert_close(got, expected(first, truths, mode == "iof", eps=1).diagonal()[:, None])


@pytest.mark.parametrize(
    ("dtype", "shape", "options", "rule"),
    [
        (BF16, (3, 4), ("iou", 0, False), "takes f32, f16"),
        (F32, (3, 5), ("iou", 0, False), "4 coordinates"),
        (F32, (2, 4), ("iou", 0, True), "one shape"),
        (F32, (3, 4), ("iou", -1, False), "eps"),
        (F32, (3, 4), ("giou", 0, False), "iou or iof"),
    ],
)
def test_refusals(dtype, shape, options, rule):
    with pytest.raises(Refusal, match=rule):
        with_results(Iou(Tensor.empty(dtype, (3, 4)), Tensor.empty(dtype, shape), *options)).validate(
            find_chip("310P3")
        )
