"""What `compare` and `tune` do once their flags are parsed."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from onnx2cann.compiler.cli.flags import CompileFlags, JudgingFlags, PictureFlags
from onnx2cann.compiler.cli.verdict import show_progress
from onnx2cann.compiler.compare.comparison import Comparison
from onnx2cann.compiler.compare.judge import Judge
from onnx2cann.compiler.compare.reach import within_reach
from onnx2cann.compiler.compare.tune import tune
from onnx2cann.compiler.data.sample import assign_files
from onnx2cann.compiler.files import write_text
from onnx2cann.errors import Error, printable
from onnx2cann.passes.read.load import load_model


@contextmanager
def comparing(
    path: Path, flags: CompileFlags, pictures: PictureFlags, judging: JudgingFlags, against: Path | None = None
) -> Iterator[Comparison]:
    model = within_reach(load_model(path))
    judge = Judge(model, flags.compile(model), against)
    files = assign_files(judge.module, judging.inputs) if judging.inputs else None
    with _processes(judging.jobs) as executor:
        options, preprocessing = flags.options(model), pictures.preprocessing()
        yield Comparison(judge, options, files, preprocessing, judging.task, judging.tolerance, executor, show_progress)


@contextmanager
def _processes(count: int) -> Iterator[Executor | None]:
    if count == 1:
        yield None
        return
    threads = str(max((os.cpu_count() or 1) // count, 1))
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, threads)
    spawn = multiprocessing.get_context("spawn")  # forking would copy onnxruntime's threads
    executor = ProcessPoolExecutor(count, spawn, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    try:
        yield executor
    except BrokenExecutor:
        raise Error("a worker process died, perhaps for lack of memory", "use fewer --jobs") from None
    finally:
        executor.shutdown(cancel_futures=True)


def run_tuning(start: Comparison, output: Path) -> bool:
    """Searches for a keep list, writes it to `output`, and returns whether there is one."""

    def on_trial(count: int, passed: bool) -> None:
        print(f"keeping {count} layers: {'passes' if passed else 'fails'}", file=sys.stderr)

    start.progress = lambda results, count: results
    tuning = tune(start, on_trial)
    verdict, module = tuning.comparison.verdict, tuning.comparison.judge.module
    if tuning.keep is None:
        lines = [f"No set of layers helps: with all of them in float32, {verdict.faults[0]}", *module.caveats]
    else:
        write_text(output, "".join(f"{name}\n" for name in tuning.keep))
        if tuning.layers_kept:
            kept = f"{tuning.layers_kept} of {tuning.layers} layers in float32"
        else:
            kept = "nothing more kept"
        lines = [f"{module.precision} passes with {kept}. Use --precision {module.precision} --keep-dtype {output}"]
        lines += tuning.keep
        if verdict.proves_nothing:
            lines.append(f"but it proves little: {verdict.proves_nothing}")
    print(*map(printable, lines), sep="\n  ")
    return tuning.keep is not None
