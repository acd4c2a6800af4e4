"""Prints the peak memory of labelled comparisons, of 500 and 5,000 pictures and of a CT. It needs the test extra."""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

import nibabel
import numpy as np
import onnx
from PIL import Image

import onnx2cann
from onnx2cann.models import yolo
from onnx2cann.models.scene import scene_for

CT, CLASSES = (512, 512, 300), 14


def write_pictures(folder: Path, count: int) -> None:
    model = yolo(64)
    onnx.save(model, folder / "m.onnx")
    for index in range(count):
        Image.fromarray(np.uint8(scene_for(model, index)["images"][0].transpose(1, 2, 0) * 255)).save(
            folder / f"{index}.png"
        )
        (folder / f"{index}.txt").write_text("".join(f"{label} .5 .5 .{label + 2} .3\n" for label in range(7)))


def write_ct(folder: Path) -> None:
    """The model sorts intensities into classes."""
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 17]> g (float[1,1,96,96,96] x) => (y) { s = Mul(x, w)  y = Add(s, b) }'
    )
    centres = np.linspace(0, 1, CLASSES, dtype=np.float32).reshape(-1, 1, 1, 1)
    weights = {"w": 400 * centres, "b": -200 * centres**2}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, folder / "m.onnx")
    x, y, z = np.ogrid[tuple(slice(-1, 1, length * 1j) for length in CT)]
    labels = np.uint8((np.float32(1 - x * x - y * y) - np.float32(z * z)).clip(0) * (CLASSES - 1))
    for name, voxels in (("ct", labels * np.int16(100)), ("labels", labels)):
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / f"{name}.nii")


def measure(folder: Path, way: str) -> None:
    start = time.perf_counter()
    with ExitStack() as stack:
        options = {"inputs": folder, "labels": folder}
        if way == "ct":
            options = {"inputs": folder / "ct.nii", "labels": folder / "labels.nii", "window": (0, 1300)}
        elif way == "processes":
            options["executor"] = stack.enter_context(ProcessPoolExecutor(2, get_context("spawn")))
        elif way == "dask":
            from distributed import Client

            client = stack.enter_context(Client(n_workers=2, threads_per_worker=1, dashboard_address=None))
            options["executor"] = client.get_executor()
        onnx2cann.compare(folder / "m.onnx", precision="fp16", **options)
    own, workers = (resource.getrusage(who).ru_maxrss >> 10 for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(f"{way}: {own} MB, the largest worker {workers} MB, {time.perf_counter() - start:.0f} s", flush=True)


def main() -> None:
    """Each step has a process of its own, since the peak is that of a whole process."""
    for data, ways in (("500", ["processes", "dask"]), ("5000", ["processes", "dask"]), ("volume", ["ct"])):
        print(data, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for step in (data, *ways):
                subprocess.run([sys.executable, __file__, folder, step], check=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            main()
        case [folder, "volume"]:
            write_ct(Path(folder))
        case [folder, count] if count.isdecimal():
            write_pictures(Path(folder), int(count))
        case [folder, way]:
            measure(Path(folder), way)
