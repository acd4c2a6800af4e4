"""Times the simulator and the compiler beside onnxruntime, turn by turn in one run, both with all cores.

python benchmarks/speed.py [MODEL.onnx ...]

Without models it takes the project's own YOLO and U-Net, and a U-Net of base width 64 is always added.
"""

import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import onnx2cann
from onnx2cann.compiler.run.native.library import chosen_kernels, thread_count
from onnx2cann.models import unet, yolo

TURNS = 9
PEAK_MEMORY = """
import sys, numpy
path, name, *shape = sys.argv[1:]
feeds = {{name: numpy.ones([int(n) for n in shape], "f4")}}
{run}
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""
OUR_RUN = "import onnx2cann; onnx2cann.compile(path).run(feeds)"
THEIR_RUN = "import onnxruntime; onnxruntime.InferenceSession(path).run(None, feeds)"


def best_times(*contenders: Callable[[], object], turns: int = TURNS) -> list[float]:
    best = [math.inf] * len(contenders)
    for _ in range(turns):
        for index, contender in enumerate(contenders):
            time.sleep(0.1)  # lets the other side's threads stop spinning
            for _ in range(2):  # the first also wakes this side's
                start = time.perf_counter()
                contender()
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def row(work: str, ours: float, theirs: float, unit: str = "ms", note: str = "") -> None:
    print(f"| {work} | {ours:.1f} {unit} | {theirs:.1f} {unit} | {ours / theirs:.2f} | {note} |", flush=True)


def convolution_flops(description: dict) -> int:
    total = 0
    for call in description["calls"]:
        if call["op"] == "aclnnConvolution":
            args = call["args"]
            filtered = args["input"] if args["transposed"] else args["output"]  # each element takes one filter
            total += 2 * math.prod(filtered["shape"]) * math.prod(args["weight"]["shape"][1:])
    return total


def run_beside(path: Path, peak: float, precision: str = "origin") -> None:
    program, session = onnx2cann.compile(path, precision=precision), onnxruntime.InferenceSession(path)
    feeds = {x.name: np.random.default_rng(0).random(x.shape, np.float32) for x in session.get_inputs()}
    ours, theirs = best_times(lambda: program.run(feeds), lambda: session.run(None, feeds))
    flops = convolution_flops(program.describe())
    work = f"`{path.stem}`" if precision == "origin" else f"`{path.stem}` in {precision}"
    row(work, ours * 1e3, theirs * 1e3, note=f"{flops / ours / peak:.0%}" if flops else "")


def memory_beside(path: Path) -> None:
    [x] = onnxruntime.InferenceSession(path).get_inputs()

    def megabytes(run: str) -> float:
        command = [sys.executable, "-c", PEAK_MEMORY.format(run=run), path, x.name, *map(str, x.shape)]
        return int(subprocess.check_output(command)) / 1e3

    row(f"`{path.stem}`, peak memory", megabytes(OUR_RUN), megabytes(THEIR_RUN), "MB")


def resize(mode: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 19]>
        g (float[1,64,128,128] x) => (float[1,64,256,256] y) <float[4] scales = {{1, 1, 2, 2}}> {{
            y = Resize<mode = "{mode}">(x, "", scales) }}""")


def main(folder: Path) -> None:
    def saved(name: str, model: onnx.ModelProto) -> Path:
        onnx.save(model, folder / f"{name}.onnx")
        return folder / f"{name}.onnx"

    def command(*arguments: object) -> float:
        line = [sys.executable, "-m", "onnx2cann", *map(str, arguments)]
        return best_times(lambda: subprocess.run(line, capture_output=True), turns=2)[0]

    paths = list(map(Path, sys.argv[1:])) or [saved("yolo_640", yolo(640)), saved("unet_256", unet(256))]
    paths.append(saved("unet_base64_256", unet(256, 64)))
    square = np.ones((2048, 2048), np.float32)
    peak = 2 * 2048**3 / best_times(lambda: square @ square, turns=6)[0]
    kernels = chosen_kernels()
    print(
        f"{platform.machine()}, {thread_count()} cores, {kernels.name if kernels else 'NumPy'} kernels, "
        f"SGEMM peak {peak / 1e9:.0f} GFLOPS, onnxruntime {onnxruntime.__version__}\n\n"
        "| Work | Ours | onnxruntime | Ratio | Share of SGEMM peak |\n|---|---|---|---|---|"
    )
    run_beside(paths[0], peak, "fp16")
    for path in [*paths, *(saved(f"resize_{mode}", resize(mode)) for mode in ("linear", "cubic"))]:
        run_beside(path, peak)
    ours, theirs = best_times(lambda: onnx2cann.compile(paths[0]), lambda: onnxruntime.InferenceSession(paths[0]))
    row(f"`{paths[0].stem}`, compile against opening a session", ours * 1e3, theirs * 1e3)
    if os.path.exists("/proc/self/status"):
        for path in (paths[0], paths[1], paths[-1]):
            memory_beside(path)
    print(f"\n`onnx2cann --help`: {command('--help'):.2f} s")
    print(f"`onnx2cann compare` of `{paths[0].stem}`, as a new process: {command('compare', paths[0]):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
