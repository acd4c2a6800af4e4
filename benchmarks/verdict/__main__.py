"""Prints how the verdict fares on damaged outputs of trained models. It needs the `test` extra.

python -m benchmarks.verdict MODELS PHOTOS [NAME ...]

MODELS is searched for the files that docs/comparing.md lists. Exits with 1 after a false pass or a false failure.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path

import numpy as np

from benchmarks.verdict import heads, pictures
from benchmarks.verdict.maps import Regressor
from benchmarks.verdict.masks import Segmenter
from benchmarks.verdict.text import Recogniser
from benchmarks.verdict.trials import Subject, Trial, trials
from onnx2cann.passes.pictures.preprocessing import Preprocessing
from onnx2cann.passes.read.interface import declared_inputs
from onnx2cann.passes.read.load import load_model

PHOTOS = 8
STRETCHED, LETTERBOXED = Preprocessing(), Preprocessing(letterbox=True)
CENTRED = Preprocessing(mean=(0.5,), std=(0.5,))


def subjects(models: Path, photos: list[Path], scratch: Path) -> dict[str, Subject]:
    plates, lines = pictures.with_plates(photos, scratch), pictures.text_lines(scratch)

    def subject(name, kind, files, preprocessing, shape=None, **other_inputs):
        path = next(models.rglob(f"{name}.onnx"))
        first = next(iter(declared_inputs(load_model(path))))
        shapes = {first: shape} | {key: x.shape for key, x in other_inputs.items()} if shape else None
        return name, Subject(path, kind, [{first: file, **other_inputs} for file in files], preprocessing, shapes)

    detr, sizes = heads.labels_boxes_and_scores(80), np.array([[320, 320]])
    bytes_less_mean = Preprocessing(scale=1, bgr=True, mean=(104, 117, 123))
    return dict(
        [
            subject("yolov8n", heads.yolov8(), photos, LETTERBOXED),
            subject("yolov8n_int8_dynamic", heads.yolov8(), photos, LETTERBOXED),
            subject("yolox_nano_trained", heads.yolox(416), photos, Preprocessing(True, scale=1, bgr=True)),
            subject("deimv2_atto", detr, photos, STRETCHED, (1, 3, 320, 320), orig_target_sizes=sizes),
            subject("yolov5_plate", heads.yolov5_with_landmarks(2), plates, LETTERBOXED),
            subject("retinaface_ort_optimised", heads.retinaface(640, 640), photos, bytes_less_mean),
            subject("deeplabv3", Segmenter(class_axis=-1), photos, CENTRED),
            subject("ppocrv4_det_trained", Segmenter(class_axis=1), plates, CENTRED, (1, 3, 320, 320)),
            subject("unet_sed_trained", Regressor(), photos, STRETCHED, (1, 1, 224, 224)),
            subject("ppocr_rec_lstm", Recogniser(), lines, CENTRED, (1, 3, 32, 320)),
        ]
    )


def print_model(name: str, results: list[Trial]) -> None:
    harms = Counter(trial.harm for trial in results)
    grey_failures = sum(trial.harm == "grey" and trial.status == "fail" for trial in results)
    errors = sum(trial.is_false_pass for trial in results), sum(trial.is_false_failure for trial in results)
    cells = [f"`{name}`", len({trial.damage for trial in results}), harms["broken"], errors[0], harms["sound"]]
    print("|", " | ".join(map(str, [*cells, errors[1], f"{harms['grey']} ({grey_failures})"])), "|", flush=True)
    for trial in results:
        if trial.is_false_pass or trial.is_false_failure:
            print(trial, file=sys.stderr)


def print_mildest(results: list[Trial]) -> None:
    """For each damage, the mildest strength from which on every model of its kind fails."""
    fails: dict[tuple[str, str], dict[float, bool]] = defaultdict(dict)
    for trial in results:
        by_strength = fails[trial.kind, trial.damage]
        by_strength[trial.strength] = by_strength.get(trial.strength, True) and trial.status == "fail"
    print("\n| Kind | Damage | Caught from |\n|---|---|---|")
    for (kind, damage), by_strength in fails.items():
        caught = list(takewhile(by_strength.get, reversed(by_strength)))
        print(f"| {kind} | {damage} | {f'{caught[-1]:g}' if caught else '-'} |")


def main(models: str, photos: str, *names: str) -> int:
    print(
        "| Model | Kinds | Broken | False passes | Sound | False failures | Grey (failed) |", "|---" * 7 + "|", sep="\n"
    )
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, subject in subjects(Path(models), sorted(Path(photos).iterdir())[:PHOTOS], Path(scratch)).items():
            if not names or name in names:
                own = list(trials(subject))
                print_model(name, own)
                results += own
    print_mildest(results)
    return any(trial.is_false_pass or trial.is_false_failure for trial in results)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
