"""The example that goes from a frame to named boxes, held to the decoders of `compare`."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx2cann.compiler.deploy.detector import detector_source
from onnx2cann.compiler.tasks.clues import Clues
from onnx2cann.compiler.tasks.recognise import recognise_tasks
from onnx2cann.compiler.tasks.task import Thresholds
from onnx2cann.models import yolo
from tests.compiler.emit.projects import BUILDS_CPP, CLASS_NAMES, FRAME, LAYOUTS, SANITIZE, run_on_host

pytestmark = BUILDS_CPP


def linked_for(project, layout_source, folder):
    """Returns the project's example with another layout, which needs only that one small file compiled."""
    (folder / "detector.cpp").write_text(layout_source)
    [example] = (project / "build").rglob("detect.cpp.o")
    link = [f"-L{project}/build", "-lfinder", f"-Wl,-rpath,{project}/build", "-o", "detect"]
    command = ["c++", "-std=c++17", *SANITIZE, f"-I{project}", "detector.cpp", example, *link]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "detect"


@pytest.mark.parametrize("kind", LAYOUTS)
def test_the_example_gives_the_boxes_of_our_decoder(application, finder, kind, tmp_path):
    project, outputs = application / "finder", finder.run({"image": FRAME})
    metadata = {"names": repr(dict(enumerate(CLASS_NAMES)))}
    clues = Clues({"image": np.zeros((1, 3, 64, 64))}, {name: outputs[name] for name in LAYOUTS[kind]}, metadata)
    [task] = recognise_tasks("auto", clues, Thresholds())
    assert task.decoder.kind == kind
    [proposals] = task.decoder.decode(outputs, clues.inputs)
    want = (proposals.scaled_to_pixels() if proposals.is_normalised else proposals).detections(0.2, 0.3)
    assert len(want) > 3 and (proposals.is_final or len(want) < len(proposals.detections(0.2, 1)))

    example = project / "build/detect"  # `emit` recognised the first layout
    if kind != "lists":
        example = linked_for(project, detector_source(finder._module, task), tmp_path)
    FRAME.tofile(tmp_path / "frame.bin")
    result = run_on_host(example, project / "weights.bin", tmp_path / "frame.bin", "0.2", "0.3")
    rows = [line.split("\t") for line in result.stdout.splitlines()]
    assert [row[0] for row in rows] == [[*CLASS_NAMES, "class 3"][label] for label in want.labels]
    numbers = np.array([row[1:] for row in rows], float)
    [pixels] = finder._module.variants[0].pixels
    np.testing.assert_allclose(numbers[:, 0], want.scores, atol=1e-4)
    np.testing.assert_allclose(numbers[:, 1:], pixels.placement.corners_in_source(want.corners), atol=0.01)


def test_the_example_explains_a_file_that_is_no_frame(application):
    weights = application / "finder/weights.bin"
    result = run_on_host(application / "finder/build/detect", weights, weights)
    assert result.returncode == 1 and "uint8(1, 48, 128, 3)" in result.stderr


def test_emit_recognises_a_detector_and_says_when_it_has_no_example(cli):
    model = yolo(64, width=8, classes=2)
    onnx.helper.set_model_props(model, {"names": "{0: 'cat', 1: 'dog'}"})
    onnx.save(model, "m.onnx")
    assert "add --pixels and --frame" in cli("emit", "m.onnx", "-o", "out").out
    assert '"dog"' in Path("out/detector.cpp").read_text()
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_value = 2
    onnx.save(model, "m.onnx")
    assert "several frames at once" in cli("emit", "m.onnx", "-o", "out").out
    assert not Path("out/detect.cpp").exists()
