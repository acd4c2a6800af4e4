"""Lists the samples that files, folders and arrays stand for, without reading any."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from onnx2cann.compiler.data.sample import SUFFIXES, Source
from onnx2cann.errors import Error

Sources = Mapping[str, Source]  # one sample, by input name
Inputs = Source | Sources | Sequence[Source | Sources]


def list_samples(inputs: Inputs, input_names: Sequence[str]) -> list[Sources]:
    """Returns the sources of each sample.

    A source without a name is the first input's. Folders for several inputs pair up in the order of their files' names.
    """
    if isinstance(inputs, list | tuple):
        return [sample for item in inputs for sample in list_samples(item, input_names)]
    if not isinstance(inputs, Mapping):
        if not isinstance(inputs, str | os.PathLike | np.ndarray) or not input_names:
            raise Error(f"this model cannot take a {type(inputs).__name__}", f"give the inputs {input_names} by name")
        inputs = {input_names[0]: inputs}
    folders = {
        name: _files(Path(source))
        for name, source in inputs.items()
        if isinstance(source, str | os.PathLike) and os.path.isdir(source)
    }
    if not folders:
        return [inputs]
    counts = {len(files) for files in folders.values()}
    if len(counts) > 1:
        raise Error(f"the folders hold different numbers of files: {sorted(counts)}", "give each input one a sample")
    [count] = counts
    samples: list[Sources] = []
    for index in range(count):
        from_folders = {name: files[index] for name, files in folders.items()}
        samples.append({**inputs, **from_folders})
    return samples


def _is_a_sample(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.name.startswith(".") and not path.is_dir()


def _files(folder: Path) -> list[Path]:
    try:
        files = sorted(path for path in folder.iterdir() if _is_a_sample(path))
    except OSError as problem:
        raise Error(f"cannot read {folder}: {problem.strerror}", "check its permissions") from None
    if not files:
        raise Error(f"{folder} holds no picture, volume or array", f"put files ending in {', '.join(SUFFIXES)} there")
    return files
