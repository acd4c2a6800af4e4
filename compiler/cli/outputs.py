"""Shows and saves the arrays of a run."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from onnx2cann.compiler.cli.tables import print_table
from onnx2cann.compiler.data.sample import Sample
from onnx2cann.compiler.emit.runner_files import for_the_runner
from onnx2cann.compiler.files import file_stem, writing
from onnx2cann.lowering.ir.dtypes import BF16, widened
from onnx2cann.lowering.ir.tensor import Array, TensorType


def show_outputs(outputs: Mapping[str, Array], folder: Path | None) -> None:
    stems = [file_stem(name) for name in outputs]
    if len({stem.lower() for stem in stems}) < len(stems):
        stems = [f"{index}_{stem}" for index, stem in enumerate(stems)]
    rows = []
    for (name, array), stem in zip(outputs.items(), stems):
        file_text = "not saved (use -o DIR)"
        if folder is not None:
            path = folder / f"{stem}.npy"
            with writing(path) as file:
                np.save(file, widened(array) if array.dtype == BF16 else array)  # .npy has no bfloat16
            file_text = str(path)
        rows.append([name, TensorType(array.dtype, array.shape), *_min_and_max(array), file_text])
    print_table(["output", "type", "min", "max", "file"], rows)


def _min_and_max(array: Array) -> tuple[str, str]:
    if array.size == 0:
        return "", ""
    values = widened(array)
    return f"{float(values.min()):.6g}", f"{float(values.max()):.6g}"


def save_inputs_to(folder: Path, sample: Sample) -> None:
    """Saves the inputs under the sample's own name, by which `compare --against` finds the board's outputs."""
    for index, array in enumerate(sample.feeds.values()):
        name = f"{sample.stem}.npy" if index == 0 else f"{sample.stem}.{index}.npy"
        with writing(folder / name) as file:
            np.save(file, for_the_runner(array))
