"""Runs the commands and the example that the manual shows, and follows its links."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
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


def write_labels(detector):
    """A data.yaml whose one photo has the detector's own best box."""
    for folder in ("images/val", "labels/val"):
        Path(folder).mkdir(parents=True)
    shutil.copy("photo.jpg", "images/val")
    picture = np.asarray(Image.open("photo.jpg"), np.float32).transpose(2, 0, 1)[None] / 255
    [rows] = onnxruntime.InferenceSession(detector.SerializeToString()).run(None, {"images": picture})[0]
    best = rows[:, rows[4:].max(0).argmax()]
    Path("labels/val/photo.txt").write_text(
        " ".join(map(str, [best[4:].argmax(), *(best[:4] / picture.shape[-1]).clip(0, 1)]))
    )
    Path("data.yaml").write_text(f"val: images/val\nnames: {[f'class{n}' for n in range(len(best) - 4)]}")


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
    write_labels(detector)
    calls = calls_of(onnx2cann.compile(detector, "Ascend310B4", "fp16"))
    write_probe("first.json", calls, "Ascend310B4", aclnnSilu="missing")
    write_probe("second.json", calls[:1], "Ascend310B4")
    return cli


def english(page):
    return page.with_name(page.name.replace(".zh-CN", ""))


@pytest.mark.parametrize("page", [page for page in PAGES if page != english(page)], ids=lambda page: page.name)
def test_a_translation_has_the_same_commands_and_figures(page):
    figures = [re.findall(r"\d[.,]\d\d+", each.read_text()) for each in (page, english(page))]
    assert commands(page) == commands(english(page)) and sorted(figures[0]) == sorted(figures[1])


def test_the_settings_example(users_folder):
    [example] = blocks(ROOT / "docs/api.md", "toml")
    Path("onnx2cann.toml").write_text(example)
    result = users_folder("compare", "yolo.onnx")
    assert result.status == 0 and "Ascend310P3" in result.out


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p) and p == english(p)], ids=lambda page: page.name)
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
