"""The two models that the tests of the emitted C++ share, since building them takes most of the time."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest

from onnx2cann.compiler.run.host.run import host_environment
from tests.support import parse_model, random_array

BUILDS_CPP = [
    pytest.mark.skipif(not (shutil.which("c++") and shutil.which("cmake")), reason="needs a C++ compiler and CMake"),
    pytest.mark.xdist_group("emit"),
]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover"]

MODEL = parse_model(
    """g (float[N,2,4,4] x) => (y, copy) <float half = {0.5}> {
        [conv] c = Conv(x, w)  [act] r = Relu(c)  s = Add(r, half)  y = Concat<axis = 3>(s, c)  copy = Identity(x)
    }""",
    w=random_array((3, 2, 3, 3)),
)
MODEL.graph.node[2].name = 'a*/"\\\n#error 卷积 ??/ )"'
X = random_array((2, 2, 4, 4))

CLASS_NAMES = ["person", 'a "dog" */', "汽车"]
CAMERA = {"pixels": "bgr", "frame": (96, 40), "frame_stride": (128, 48), "preset": "ultralytics"}
FRAME = np.random.default_rng(0).integers(0, 256, (1, 48, 128, 3), np.uint8)


def _detector_outputs():
    """Returns boxes for a 64 x 64 input in each layout, by the names of the outputs that belong together."""
    rng = np.random.default_rng(1)

    def places(rows):
        return np.hstack([rng.uniform(10, 54, (rows, 2)), rng.uniform(14, 30, (rows, 2))])

    def corners(rows):
        centres, sizes = np.hsplit(places(rows), 2)
        return np.hstack([centres - sizes / 2, centres + sizes / 2])

    def scores(rows, classes):
        return rng.random((rows, classes)) ** 8

    logits = rng.normal(0, 2, (70, 4))
    logits[:, 0] += 4
    grid_places = np.hstack([rng.uniform(-0.5, 1.5, (84, 2)), rng.uniform(1, 2, (84, 2))])
    return {
        "lists": {
            "boxes": corners(9),
            "scores": rng.uniform(0.1, 0.9, 9),
            "labels": np.arange(9) % 4,
            "count": np.array(7),
        },
        "yolov8": {"yolov8": np.hstack([places(84), scores(84, 3)]).T},
        "yolov5": {"yolov5": np.hstack([places(252), scores(252, 1), rng.random((252, 3))])},
        "yolox": {"yolox": np.hstack([grid_places, scores(84, 1), rng.random((84, 3))])},
        "rows": {"rows": np.hstack([corners(66), scores(66, 1), np.arange(66)[:, None] % 3])},
        "detr": {"queries": places(70) / 64, "logits": logits},
    }


LAYOUTS = _detector_outputs()


def detector():
    """Has no real network: the frame's brightness scales tables that are made up, by a little."""
    tables = {name: table[None].astype("f4") for layout in LAYOUTS.values() for name, table in layout.items()}
    whole = ("labels", "count", "rows")
    nodes = " ".join(f"{name} = Mul({name}_table, {'one' if name in whole else 'gain'})" for name in tables)
    model = parse_model(
        f"""g (float[1,3,64,64] image) => ({", ".join(tables)}) <float two = {{2}}> {{
            mean = ReduceMean<keepdims = 0>(image)  lifted = Add(mean, two)  gain = Tanh(lifted)  one = Sign(gain)
            {nodes}
        }}""",
        **{f"{name}_table": table for name, table in tables.items()},
    )
    onnx.helper.set_model_props(model, {"names": repr(dict(enumerate(CLASS_NAMES)))})
    return model


def run_on_host(*command, soc="Ascend910B4", cwd=None, **faults):
    """Runs a program against the host library. `crash="aclnnRelu"` sets ONNX2CANN_HOST_CRASH, and so on."""
    environment = host_environment(soc) | {f"ONNX2CANN_HOST_{name.upper()}": value for name, value in faults.items()}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert not any(word in result.stderr for word in ("Sanitizer", "runtime error", "leaked")), result.stderr
    return result
