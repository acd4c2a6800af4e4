"""Runs the commands and the example that the manual shows, and follows its links."""

import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import onnx2cann
from onnx2cann.models import unet, yolo
from onnx2cann.models.scene import scene_for
from tests.compiler.compare.test_detectors import DETECTOR
from tests.compiler.test_board import write_probe
from tests.support import calls_of

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines())
    return [words[1:] for words in lines if words[:1] == ["onnx2cann"]]


@pytest.fixture
def users_folder(cli):
    detector, dynamic = yolo(128), unet(32, 4)
    for axis, name in ((0, "batch"), (2, "height"), (3, "width")):
        dynamic.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    models = {"yolo": detector, "model": detector, "unet": unet(64, 8), "dynamic": dynamic, "detector": DETECTOR}
    for name, model in models.items():
        onnx.save(model, f"{name}.onnx")
    Path("photos").mkdir()
    for seed, path in enumerate(("photo.jpg", "photos/a.png", "photos/b.png")):
        Image.fromarray((scene_for(detector, seed)["images"][0].transpose(1, 2, 0) * 255).astype(np.uint8)).save(path)
    calls = calls_of(onnx2cann.compile(detector, "Ascend310B4", "fp16"))
    write_probe("first.json", calls, "Ascend310B4", aclnnSilu="missing")
    write_probe("second.json", calls[:1], "Ascend310B4")
    return cli


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_each_command_works_as_written(users_folder, page):
    for words in commands(page):
        result = users_folder(*words)
        assert result.status == 0, (words, result.out, result.err)


def test_the_python_example(users_folder, capsys):
    [example] = blocks(ROOT / "docs/api.md", "python")
    exec(example, {})
    assert capsys.readouterr().out.startswith("True PASS")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
