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
        path = folder and folder / f"{stem}.npy"
        if path:
            with writing(path) as file:
                np.save(file, widened(array) if array.dtype == BF16 else array)  # .npy has no bfloat16
        extremes = [f"{float(pick(widened(array))):.6g}" if array.size else "" for pick in (np.min, np.max)]
        rows.append([name, TensorType(array.dtype, array.shape), *extremes, path or "not saved (use -o DIR)"])
    print_table(["output", "type", "min", "max", "file"], rows)


def save_inputs_to(folder: Path, sample: Sample) -> None:
    """Under the sample's own name, by which `compare --against` finds the board's outputs for it."""
    for index, array in enumerate(sample.feeds.values()):
        with writing(folder / f"{sample.stem}{f'.{index}' * bool(index)}.npy") as file:
            np.save(file, for_the_runner(array))
