"""Times the simulator and `compare` beside onnxruntime, and OpenVINO if it is installed, in turns and with all cores.

python benchmarks/speed.py MODEL.onnx [...]

The first model is also the one whose `compare` is timed on a folder. A free batch is 1, and other free lengths 320.
"""

import math
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module, util
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnxruntime
from PIL import Image
from skimage import data

import onnx2cann
from onnx2cann.compiler.run.native.library import chosen_kernels, thread_count

Feeds = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]
Contender = Callable[[Feeds], object]

TURNS, PHOTOS, FREE_LENGTH = 6, 71, 320
PEAK_MEMORY = """
import sys, numpy
path, feeds = sys.argv[1], dict(numpy.load(sys.argv[2]))
{run}
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""
OUR_RUN = "import onnx2cann; onnx2cann.compile(path, input_shapes={n: x.shape for n, x in feeds.items()}).run(feeds)"
THEIR_RUN = "import onnxruntime; onnxruntime.InferenceSession(path).run(None, feeds)"


def photo(height: int, width: int, number: int) -> np.ndarray:
    """Each number gives another picture, so that sizes which depend on the data change from run to run."""
    pixels = np.roll(data.astronaut(), 7 * number, 1)
    return np.asarray(Image.fromarray(pixels).resize((width, height)))


def feeds_for(session: onnxruntime.InferenceSession, number: int) -> Feeds:
    feeds, rng = {}, np.random.default_rng(number)
    for x in session.get_inputs():
        defaults = [1, *[FREE_LENGTH] * len(x.shape)]
        shape = [n if isinstance(n, int) and n > 0 else default for n, default in zip(x.shape, defaults)]
        if "int" in x.type:
            feeds[x.name] = np.full(shape, FREE_LENGTH, np.int64)
        elif len(shape) in (3, 4) and shape[-3] == 3:
            feeds[x.name] = np.resize(photo(*shape[-2:], number).transpose(2, 0, 1) / 255, shape).astype(np.float32)
        else:
            feeds[x.name] = rng.random(shape, np.float32)
    return feeds


def best_times(contenders: list[Contender], session: onnxruntime.InferenceSession, turns: int = TURNS) -> list[float]:
    best = [math.inf] * len(contenders)
    for turn in range(turns):
        waking, timed = feeds_for(session, 2 * turn), feeds_for(session, 2 * turn + 1)
        for index, contender in enumerate(contenders):
            time.sleep(0.1)  # lets the other side's threads stop spinning
            for feeds in (waking, timed):
                start = time.perf_counter()
                contender(feeds)
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def open_session(path: Path) -> onnxruntime.InferenceSession:
    onnxruntime.set_default_logger_severity(4)
    return onnxruntime.InferenceSession(path)


def openvino_for(path: Path) -> list[Contender]:
    if util.find_spec("openvino") is None:
        return []
    try:
        return [import_module("openvino").compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})]
    except RuntimeError:  # it lacks an operator
        return []


def memory_ratio(path: Path, feeds: Feeds, folder: Path) -> str:
    """Of a new process that opens the model and runs it once."""
    if not Path("/proc/self/status").exists():
        return ""
    np.savez(folder / "feeds.npz", **feeds)
    commands = (
        [sys.executable, "-c", PEAK_MEMORY.replace("{run}", run), path, folder / "feeds.npz"]
        for run in (OUR_RUN, THEIR_RUN)
    )
    ours, theirs = (int(subprocess.check_output(command, stderr=subprocess.DEVNULL)) for command in commands)
    return f"{ours / theirs:.2f}"


def run_beside(path: Path, folder: Path) -> tuple[float, float]:
    """Prints a model's row, and returns our seconds and onnxruntime's."""
    session = open_session(path)
    feeds = feeds_for(session, 0)
    program = onnx2cann.compile(path, input_shapes=shapes_of(feeds))
    ours, theirs, *other = best_times([program.run, lambda x: session.run(None, x), *openvino_for(path)], session)
    cells = [f"`{path.stem}`", f"{ours * 1e3:.1f}", f"{theirs * 1e3:.1f}", f"{ours / theirs:.2f}"]
    cells += [f"{other[0] / theirs:.2f}" if other else "", memory_ratio(path, feeds, folder)]
    print(f"| {' | '.join(cells)} |", flush=True)
    return ours, theirs


def shapes_of(feeds: Feeds) -> Shapes:
    return {name: x.shape for name, x in feeds.items()}


def compare_on_a_folder(path: Path, folder: Path) -> None:
    """The command, as a new process, against onnxruntime's runs alone."""
    (folder / "photos").mkdir()
    for number in range(PHOTOS):
        Image.fromarray(photo(480, 640, number)).save(folder / f"photos/{number}.jpg")
    session = open_session(path)
    command = [sys.executable, "-m", "onnx2cann", "compare", path, "--input", folder / "photos", "--letterbox"]
    contenders: list[Contender] = [
        lambda feeds: subprocess.run(command, capture_output=True, check=True),
        lambda feeds: subprocess.run([*command, "--jobs", "2"], capture_output=True, check=True),
        lambda feeds: [session.run(None, feeds) and None for _ in range(PHOTOS)],
    ]
    ours, in_two, theirs = best_times(contenders, session, turns=1)
    print(f"| `compare` of `{path.stem}` on {PHOTOS} photos ({ours:.1f} s), against its runs | {ours / theirs:.2f} |")
    print(f"| The same with `--jobs 2` | {in_two / theirs:.2f} |")


def compare_with_layers(path: Path, two_runs: float) -> None:
    """The command on one sample, as a new process."""
    session = open_session(path)
    shapes = [f"--input-shape={name}:{','.join(map(str, x.shape))}" for name, x in feeds_for(session, 0).items()]
    command = [sys.executable, "-m", "onnx2cann", "compare", path, *shapes, "--layers", "always"]
    [ours] = best_times([lambda feeds: subprocess.run(command, capture_output=True, check=True)], session, turns=1)
    print(
        f"| `compare` of one `{path.stem}` with its layers ({ours:.1f} s), against both runs | {ours / two_runs:.1f} |"
    )


def main(paths: list[Path], folder: Path) -> None:
    kernels = chosen_kernels()
    print(
        f"{platform.machine()}, {thread_count()} cores, {kernels.name if kernels else 'NumPy'} kernels, "
        f"onnxruntime {onnxruntime.__version__}\n\n"
        "| Model | Ours, ms | onnxruntime, ms | Ratio | OpenVINO's ratio | Ratio of peak memory |\n"
        "|---|---|---|---|---|---|"
    )
    times = {path: run_beside(path, folder) for path in paths}
    ratios = {path: ours / theirs for path, (ours, theirs) in times.items()}
    worst, longest = max(paths, key=ratios.__getitem__), max(paths, key=lambda path: sum(times[path]))
    print("\n| Work | Our time over onnxruntime's |\n|---|---|")
    print(f"| Geometric mean of {len(paths)} models | {geometric_mean(ratios.values()):.2f} |")
    print(f"| The worst, `{worst.stem}` | {ratios[worst]:.2f} |", flush=True)
    compare_on_a_folder(paths[0], folder)
    compare_with_layers(longest, sum(times[longest]))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(list(dict.fromkeys(map(Path, sys.argv[1:]))), Path(scratch))
