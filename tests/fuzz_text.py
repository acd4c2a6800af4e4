"""Fuzzing targets for the text files that people write: labels, and the settings file. `tests.fuzz` runs them."""

import json
import shutil
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from unittest import mock

import numpy as np
import onnx
import yaml
from PIL import Image

import onnx2cann
from onnx2cann.compiler.cli import main
from onnx2cann.compiler.cli.settings_in_force import SETTINGS
from tests.support import parse_model

ROWS = np.random.default_rng(0).uniform([2, 2, 2, 2, 0, 0], [6, 6, 4, 4, 1, 1], (21, 6)).astype(np.float32)
DETECTOR = parse_model(
    "g (float[1,3,8,8] x) => (y) { m = ReduceMean<keepdims=0>(x)  y = Mul(table, m) }", table=ROWS.T[None].copy()
)
NUMBERS = [0, 1, -1, 2, 7, 0.5, 1e-30, 1e30, 2**31, 2**63, 10**400, float("inf"), float("nan")]
WORDS = ["", ".", "..", "a", "images", "images/val", "1.png", "\u5377", "a\nb", "\0", "x" * 5000, "fp16", "1,2", "~"]
JUNK = [*NUMBERS, *WORDS, None, True, [], {}, [[]], [0], [1, 2], ["a", "a"], [[8, 8]], {"0": "a"}, [1, 1, 1e300, 1e300]]
COCO = {
    "images": [{"id": 1, "file_name": "1.png", "height": 8, "width": 8}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 3, "bbox": [1, 1, 4, 4], "area": 16, "iscrowd": 0}],
    "categories": [{"id": 3, "name": "a"}, {"id": 5, "name": "b"}],
}
DATA = {"path": ".", "val": "images/val", "nc": 2, "names": {0: "a", 1: "b"}}


def places(item):
    for key in item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ():
        yield item, key
        yield from places(item[key])


def mutated(rng, original):
    item = yaml.safe_load(yaml.safe_dump(original))
    holder, key = rng.choice(list(places(item)))
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = rng.choice(JUNK)
    return item if rng.random() < 0.95 else rng.choice(JUNK)


def damaged(rng, text):
    content, draw = bytearray(text.encode()), rng.random()
    if content and draw < 0.1:
        content[rng.randrange(len(content))] = rng.randrange(256)
    elif content and draw < 0.15:
        del content[rng.randrange(len(content)) :]
    elif draw < 0.17:
        content += b"a = " + b"[" * 5000
    return content


def write_set(folder):
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("images/val", "labels/val"):
        (folder / name).mkdir(parents=True)
    Image.new("RGB", (8, 8), "white").save(folder / "images/val/1.png")
    (folder / "labels/val/1.txt").write_text("0 .5 .5 .5 .5\n")
    return folder


def fuzz_labels(rng, folder):
    folder, draw = write_set(folder / "set"), rng.random()
    inputs = folder / "images/val"
    if draw < 0.4:
        (labels := folder / "coco.json").write_bytes(damaged(rng, json.dumps(mutated(rng, COCO))))
    elif draw < 0.8:
        (labels := folder / "data.yaml").write_bytes(damaged(rng, yaml.safe_dump(mutated(rng, DATA))))
        inputs = rng.choice([inputs, None])
    else:
        words = rng.choices([*NUMBERS, *WORDS, *[0, 0.25, 0.5] * 30], k=rng.choice([1, 4, 5, 5, 5, 6, 7, 9, 11]))
        (folder / "labels/val/1.txt").write_bytes(damaged(rng, " ".join(map(str, words))))
        labels = folder / "labels"
    report = onnx2cann.compare(DETECTOR, inputs, labels=labels, task="detection", layers="never")
    json.dumps(report.to_dict(), allow_nan=False)


def fuzz_settings(rng, folder):
    folder = write_set(folder / "set")
    onnx.save(DETECTOR, folder / "m.onnx")
    values = [value for value in JUNK if value is not None] + ["Ascend310P3", "ultralytics", "nv12", "8x8", "1/0"]
    keys = rng.sample(sorted(SETTINGS - {"jobs", "inputs"} | {"input"}), rng.randint(1, 2))
    text = "\n".join(f"{key} = {json.dumps(rng.choice(values))}" for key in keys)
    (folder / "onnx2cann.toml").write_bytes(damaged(rng, text.replace("Infinity", "inf").replace("NaN", "nan")))
    words = ["onnx2cann", rng.choice(["check", "compile", "run", "compare"]), "m.onnx"]
    with (
        chdir(folder),
        mock.patch.object(sys, "argv", words),
        mock.patch("os.dup2"),  # with which a failed command silences standard output
        redirect_stdout(StringIO()),
        redirect_stderr(errors := StringIO()),
    ):
        try:
            main()
        except SystemExit as stop:
            assert stop.code != 3, (text[:99], errors.getvalue()[-300:])
