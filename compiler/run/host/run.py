"""Emits a program, builds its runner against a toolkit, and runs that on arrays."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from onnx2cann.compiler.emit.runner_files import NO_INPUT_STEM, for_the_runner
from onnx2cann.compiler.emit.write import RUNNER_SOURCES, emit_project, project_file
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.run.host.build import cached_build, run_compiler
from onnx2cann.compiler.run.host.toolkit import host_toolkit, installed_toolkit, libraries
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array


def host_variables(soc: str) -> dict[str, str]:
    return {"ONNX2CANN_HOST_PYTHON": sys.executable, "ONNX2CANN_HOST_SOC": soc}


def host_environment(soc: str) -> dict[str, str]:
    return {**os.environ, **host_variables(soc)}


def run_emitted(module: Module, variant: Variant, feeds: Mapping[str, Array], device: str) -> dict[str, Array]:
    toolkit = installed_toolkit() if device == "npu" else host_toolkit()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        emit_project(module, folder)
        sources = {name: (folder / name).read_text("utf-8") for name in ("calls.cpp", "operators.h")}
        runner = _build_runner(sources, toolkit)
        for index, array in enumerate(feeds.values()):
            np.save(folder / f"{index}.npy", for_the_runner(array))
        inputs = ",".join(f"{index}.npy" for index in range(len(feeds)))
        result = subprocess.run(
            [runner, "--weights", "weights.bin", "--input", inputs, "--output", ".", "--outfmt", "NPY"],
            cwd=folder,
            env=host_environment(module.chip.name),
            capture_output=True,
            text=True,
            errors="replace",
        )
        if result.returncode != 0:
            cause = f"the emitted program failed on the {device} device (exit status {result.returncode})"
            raise Error(cause, "see whether --device sim fails too", result.stderr.splitlines())
        stem = "0" if feeds else NO_INPUT_STEM
        return {
            name: np.load(folder / f"{stem}_{index}.npy").view(y.dtype)
            for index, (name, y) in enumerate(variant.routine.outputs.items())
        }


def _build_runner(sources: dict[str, str], toolkit: Path) -> Path:
    """Returns the runner's executable. Only `sources` differ between models, so the rest is compiled once."""
    includes = [f"-isystem{toolkit}/include", f"-isystem{toolkit}/include/aclnn"]
    common_files = {name: project_file(name) for name in RUNNER_SOURCES}
    common_files["toolkit"] = str(toolkit.resolve())  # a file that only puts the toolkit into the checksum
    units = [name for name in common_files if name.endswith(".cpp")]
    common = cached_build("common", common_files, lambda folder: run_compiler(folder, *includes, "-c", *units))

    def link(folder: Path) -> None:
        linked = [f"-L{toolkit}/lib64", f"-Wl,-rpath,{toolkit}/lib64", "-Wl,--no-as-needed", "-ldl"]
        linked += [f"-l{name}" for name in libraries(toolkit)]
        run_compiler(folder, *includes, f"-I{common}", "calls.cpp", *common.glob("*.o"), *linked, "-o", "runner")

    return cached_build("model", {**sources, "common": common.name}, link) / "runner"
