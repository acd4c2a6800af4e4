"""Prints the labelled figure after `quantize`, beside those after onnxruntime's quantiser on the same photos.

python benchmarks/int8.py MODEL.onnx CALIBRATION_PHOTOS --labels PATH [further flags of `onnx2cann compare`]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization


def onnx2cann(*arguments: object) -> str:
    return subprocess.run(
        [sys.executable, "-m", "onnx2cann", *map(str, arguments)], capture_output=True, text=True
    ).stdout


class SavedInputs(quantization.CalibrationDataReader):
    def __init__(self, name: str, folder: Path) -> None:
        self._feeds = ({name: np.load(path)} for path in sorted(folder.iterdir()))

    def get_next(self) -> dict | None:
        return next(self._feeds, None)


def without(flags: list[str], *names: str) -> list[str]:
    return [word for before, word in zip(["", *flags], flags) if word not in names and before not in names]


def main(model: str, photos: str, flags: list[str], folder: Path) -> None:
    def figure(path: Path) -> str:
        (folder / "report.json").unlink(missing_ok=True)
        onnx2cann("compare", path, "--reference", model, *flags, "--json", folder / "report.json")
        labelled = json.loads((folder / "report.json").read_text())["labelled"]
        return f"{labelled['metric']} {labelled['reference']:.3f} -> {labelled['compiled']:.3f}"

    picture_flags, start = without(flags, "--labels", "--input"), time.perf_counter()
    summary = onnx2cann("quantize", model, "--input", photos, *picture_flags, "-o", folder / "ours.onnx")
    cost = f"{time.perf_counter() - start:.0f} s, {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f} MB"
    print(f"quantize: {figure(folder / 'ours.onnx')}; {cost}", *summary.splitlines()[:2], sep="\n  ", flush=True)

    onnx2cann("run", model, "--input", photos, *picture_flags, "--save-inputs", folder / "inputs")
    source = onnx.load(model)
    if source.opset_import[0].version < 13:  # the first with scales by channel
        source = onnx.version_converter.convert_version(source, 13)
    onnx.save(source, folder / "float.onnx")
    only_inputs = {"OpTypesToExcludeOutputQuantization": ["Conv"]}
    careful = {"op_types_to_quantize": ["Conv"], "per_channel": True, "extra_options": only_inputs}
    for title, options in {
        "default settings": {},
        "only the convolutions' inputs, weights by channel": careful,
    }.items():
        inputs = SavedInputs(source.graph.input[0].name, folder / "inputs")
        quantization.quantize_static(folder / "float.onnx", folder / "peer.onnx", inputs, **options)
        print(f"onnxruntime, {title}: {figure(folder / 'peer.onnx')}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], sys.argv[2], sys.argv[3:], Path(name))
