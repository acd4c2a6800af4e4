"""NonMaxSuppression through the 310P's call, against onnxruntime."""

import numpy as np
import pytest

import onnx2cann
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.refusal import Refusal, Status
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.padded_suppression import PaddedSuppression
from onnx2cann.lowering.target.chips import DEFAULT_CHIP
from tests.lowering.rules.detection import DEVICES
from tests.support import assert_close, assert_matches_onnxruntime, calls_of, names, node_model, oracle, with_results

SOC = "Ascend310P3"


def nms_model(most=9, overlap=0.3, score=0.4, shape=(2, 3, 60), constants=(2, 3, 4), seed=0, **attributes):
    """Corners come in any order, some sizes are negative, and some boxes have no area."""
    rng = np.random.default_rng(seed)
    boxes = rng.uniform(-3, 20, (shape[0], shape[2], 4)).astype(F32)
    boxes[:, ::7, 2] = boxes[:, ::7, 0]
    limits = [np.int64([most]), *(x if x is None else np.float32([x]) for x in (overlap, score))]
    return node_model(
        "NonMaxSuppression", [boxes, rng.uniform(-0.2, 1, shape).astype(F32), *limits], constants, **attributes
    )


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(
    "case",
    [
        *({"seed": seed} for seed in range(3)),
        *({"most": 2**63 - 1}, {"most": 700, "shape": (1, 1, 900)}, {"most": 1, "shape": (1, 1, 9)}),
        *({"overlap": None}, {"overlap": 1}, {"score": 0}, {"score": 1}),
    ],
    ids=str,
)
def test_within_its_limits_the_call_is_used(case, centred):
    calls = names(assert_matches_onnxruntime(*nms_model(**case, center_point_box=centred), soc=SOC))
    assert "aclnnNonMaxSuppression" in calls and "host.NonMaxSuppression" not in calls


@pytest.mark.parametrize(
    "case",
    [
        *({"most": 701, "shape": (1, 1, 900)}, {"most": 2}, {"shape": (1, 1, 50_001)}),
        *({"score": None}, {"score": -0.1}, {"constants": (2, 3)}, {"constants": (3, 4)}),
    ],
    ids=str,
)
def test_beyond_them_the_host_takes_over(case):
    calls = names(assert_matches_onnxruntime(*nms_model(**case), soc=SOC))
    assert "aclnnNonMaxSuppression" not in calls and calls[-1] == "host.NonMaxSuppression"


@pytest.mark.parametrize("case", [{"most": 0}, {"shape": (1, 2, 0)}, {"constants": range(5)}], ids=str)
def test_nothing_to_compute(case):
    assert_matches_onnxruntime(*nms_model(**case), soc=SOC)


@pytest.mark.parametrize("device", DEVICES)
def test_the_emitted_call(device):
    model, feeds = nms_model()
    assert_close(onnx2cann.compile(model, soc=SOC).run(feeds, device=device)["y0"], oracle(model, feeds)["y0"])


def test_the_call_is_float32_at_any_precision():
    calls = calls_of(onnx2cann.compile(nms_model()[0], soc=SOC, precision="fp16"))
    [op] = (call.op for call in calls if call.name == "aclnnNonMaxSuppression")
    assert (op.boxes.dtype, op.iou_threshold) == (F32, (np.float32(0.3),))


def test_other_chips_refuse_the_call():
    op = PaddedSuppression(Tensor.empty(F32, (1, 9, 4)), Tensor.empty(F32, (1, 2, 9)), [5], [0.5], [0.1], 0)
    with pytest.raises(Refusal) as refusal:
        with_results(op).validate(DEFAULT_CHIP)
    assert refusal.value.status == Status.RUNTIME_ERROR
    assert names(assert_matches_onnxruntime(*nms_model())) == ["host.NonMaxSuppression"]
