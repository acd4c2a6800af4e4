"""Folders, iterables and programs as the sources of a comparison."""

import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import onnx2cann
from tests.support import parse_model, random_array

MODEL = parse_model('g (float[N,1,4,4] x) => (y, z) { ["a"] y = Abs(x)  ["b"] z = Exp(x) }')
FILES = ("a.png", "a.bmp", "b.jfif", "cats/A.png", "cats/c.png")


@pytest.fixture
def tree(cli):
    onnx.save(MODEL, "m.onnx")
    Path("tree/cats/.cache").mkdir(parents=True)
    for seed, name in enumerate((*FILES, "cats/.cache/d.png")):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (4, 4), np.uint8)).save(f"tree/{name}")
    Path("tree/notes.txt").touch()
    Path("tree/cats/loop").symlink_to("..")
    return cli


def test_subfolders_are_searched_and_the_rest_is_counted(tree):
    report = onnx2cann.compare("m.onnx", "tree").to_dict()
    assert sorted(sample["name"] for sample in report["samples"]) == sorted(FILES)
    assert "2 in all: .txt (1), hidden (1)" in report["notes"][-1]
    assert "taken to be 1" in report["warnings"][0]


def test_run_names_a_folders_outputs_as_against_reads_them(tree):
    assert tree("run", "m.onnx", "--input", "tree", "-o", "out", "--save-inputs", "fed").status == 0
    stems = {"a_png", "a_bmp", "b", "cats_A_png", "c"}
    assert {path.stem for path in Path("fed").iterdir()} == stems
    assert {path.stem for path in Path("out").iterdir()} == {f"{stem}_{index}" for stem in stems for index in (0, 1)}
    assert onnx2cann.compare("m.onnx", "tree", against="out").status == "pass"
    Path("out/a_png_0.npy").write_bytes(Path("out/a_bmp_0.npy").read_bytes())
    assert onnx2cann.compare("m.onnx", "tree", against="out").to_dict()["samples"][0]["name"] == "a.png"


def test_an_iterable_is_read_as_it_goes_even_if_it_refills_one_array(monkeypatch):
    copies, copy, most_alive = [], np.array, []

    def watched(*arguments, **keywords):
        array = copy(*arguments, **keywords)
        copies.extend([weakref.ref(array)] if array.shape == (1, 1, 4, 4) else [])
        return array

    def frames():
        frame = np.empty((1, 1, 4, 4), np.float32)
        for seed in range(40):
            frame[:] = random_array(frame.shape, seed=seed) + 20 * (seed == 7)
            most_alive.append(sum(array() is not None for array in copies))
            yield frame

    monkeypatch.setattr(np, "array", watched)
    report = onnx2cann.compare(MODEL, frames(), precision="fp16").to_dict()
    assert len({sample["name"] for sample in report["samples"]}) == 40 and 0 < max(most_alive) < 10
    assert report["samples"][0]["name"].endswith("(8)") and report["first_wrong_layer"] == "b"


def test_a_program_is_judged_as_it_is(tree):
    program = onnx2cann.compile("m.onnx", soc="Ascend310P3", precision="fp16")
    want = onnx2cann.compare("m.onnx", "tree", soc="Ascend310P3", precision="fp16").to_dict()
    program.run({"x": random_array((1, 1, 4, 4))})
    program.save("m.cann")
    with ThreadPoolExecutor(2) as executor:
        reports = [
            onnx2cann.compare(pickle.loads(pickle.dumps(program)), "tree", executor=executor),
            onnx2cann.compare(onnx2cann.load("m.cann"), "tree", reference="m.onnx"),
        ]
    for report in reports:
        assert all(report.to_dict()[key] == want[key] for key in ("verdict", "samples", "layers", "soc", "precision"))
    assert "--reference" in tree("compare", "m.cann").err
    with pytest.raises(onnx2cann.Error, match="compiled already"):
        onnx2cann.compare(program, precision="bf16")
