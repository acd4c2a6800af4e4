from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

import onnx2cann
from onnx2cann.compiler.compare.run.oracle import Oracle
from onnx2cann.compiler.compare.tune import search
from onnx2cann.models import segnet, unet
from onnx2cann.models.scene import scene_for
from tests.compiler.compare.test_compare import with_overflow
from tests.support import parse_model

OVERFLOWING = with_overflow(unet(32, 8), "/down2/Conv")


def test_it_says_what_the_chip_cannot_keep(cli):
    onnx.save(OVERFLOWING, "m.onnx")
    result = cli("tune", "m.onnx", "--soc", "Ascend310P3")
    assert result.status == 1 and "None of the" in result.out and "rounds the factors" in result.out
    assert "pixels changed" in result.err


def test_it_finds_a_list_although_keeping_everything_fails():
    # In float16 the constant is clipped before it meets 1e5 again; in float32 the product rounds only one of the two.
    model = parse_model(
        """g (float[4,16] x) => (y, z) <float big = {1e5}, float tiny = {1e-9}, float back = {1e9}> {
            ["shift"] a = Add(x, big)  ["product"] b = MatMul(a, w)  ["undo"] c = Sub(b, a)  ["out"] y = Add(c, x)
            ["down"] d = Mul(x, tiny)  ["sine"] e = Sin(d)  ["up"] z = Mul(e, back) }""",
        w=np.eye(16, dtype=np.float32),
    )
    options = {"soc": "Ascend310P3", "precision": "fp16"}
    assert not onnx2cann.compare(model, keep_dtype=[node.name for node in model.graph.node], **options).passed
    tuning = onnx2cann.tune(model, **options)
    assert tuning.passed and onnx2cann.compare(model, keep_dtype=tuning.keep, **options).passed


def test_segnet_keeps_what_decides_its_indices_where_the_chip_can():
    model = segnet(48, 8)
    feeds = scene_for(model)
    with ThreadPoolExecutor(2) as executor:
        tuning = onnx2cann.tune(model, feeds, precision="bf16", executor=executor)
    assert tuning.passed and any("MaxPool" in node for node in tuning.keep)
    assert onnx2cann.compare(model, feeds, precision="bf16", keep_dtype=tuning.keep).passed
    hopeless = onnx2cann.tune(model, feeds, soc="Ascend310P3", tolerance=0.001)
    assert not hopeless.passed and any("decide the pool indices" in note for note in hopeless.notes)


def test_the_oracle_runs_each_sample_once(monkeypatch):
    runs, run = [], Oracle.run
    monkeypatch.setattr(Oracle, "run", lambda self, feeds: runs.append(1) or run(self, feeds))
    assert onnx2cann.tune(OVERFLOWING, (scene_for(OVERFLOWING, seed) for seed in range(3))).passed
    assert len(runs) == 3 + 1  # and once for the layers


def test_ctrl_c_and_the_time_limit_leave_the_best_list_so_far(cli, monkeypatch):
    onnx.save(OVERFLOWING, "m.onnx")
    late = cli("tune", "m.onnx", "--time-limit", "0")
    assert late.status == 1 and "--time-limit" in late.out and not Path("keep_dtype.txt").exists()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(search._Search, "_shorten", interrupt)
    assert "interrupted" in cli("tune", "m.onnx").out
    assert cli("compare", "m.onnx", "--precision", "fp16", "--keep-dtype", "keep_dtype.txt").status == 0
