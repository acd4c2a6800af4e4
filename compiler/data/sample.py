"""One set of inputs for a model: given as arrays, read from files, or drawn at random."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from onnx2cann.compiler.arguments import as_path
from onnx2cann.compiler.data.arrays import fitted, read_numpy, read_raw
from onnx2cann.compiler.data.images import IMAGE_SUFFIXES, Preprocessing, picture_to_input, read_picture
from onnx2cann.compiler.data.volumes import VOLUME_SUFFIXES, read_volume
from onnx2cann.compiler.limits import require_bytes
from onnx2cann.compiler.module import InputTypes
from onnx2cann.compiler.run.feeds import converted
from onnx2cann.errors import Error, did_you_mean
from onnx2cann.lowering.ir.dtypes import FLOATS, U8
from onnx2cann.lowering.ir.sizes import static
from onnx2cann.lowering.ir.tensor import Array, TensorType

Source = str | os.PathLike[str] | npt.ArrayLike  # a file, or the data itself
SUFFIXES = (".npy", ".npz", ".bin", *IMAGE_SUFFIXES, *VOLUME_SUFFIXES)


@dataclass(frozen=True)
class Sample:
    name: str
    feeds: dict[str, Array]
    picture: Array | None = None  # as the model sees it, before normalisation
    coverage: float = 1.0  # the share of a volume that the input holds

    @property
    def stem(self) -> str:
        return Path(self.name.removesuffix(".gz")).stem


def assign_files(input_types: InputTypes, arguments: Sequence[str]) -> dict[str, Path]:
    """Returns the file of each input, from `[NAME=]PATH` arguments. Bare paths go to the other inputs, in order."""
    names = list(input_types[0])
    files: dict[str, Path] = {}
    unnamed = []
    for argument in arguments:
        matching = [name for name in names if argument.startswith(f"{name}=")]
        name = max(matching, key=len, default=None)  # a name may itself hold "="
        if name in files:
            raise Error(f"the input '{name}' is given twice", "give one file, or one folder, for each input")
        if name is not None:
            files[name] = Path(argument.removeprefix(f"{name}="))
        elif "=" in argument and not Path(argument).exists():
            name, _, _ = argument.partition("=")
            raise Error(f"the model has no input '{name}'", did_you_mean(name, names))
        else:
            unnamed.append(Path(argument))
    free = [name for name in names if name not in files]
    if len(unnamed) > len(free):
        raise Error(f"{len(arguments)} files are given for the inputs {names}", "give one file for each input")
    return files | dict(zip(free, unnamed))


def read_sample(input_types: InputTypes, sources: Mapping[str, Source], preprocessing: Preprocessing) -> Sample:
    """Reads the source of each input. A .npz file may also hold the inputs that `sources` leaves out."""
    inputs = _first_types(input_types)
    feeds: dict[str, Array] = {}
    sample_name, picture, coverage = "", None, 1.0
    for name, source in sources.items():
        if name not in inputs:
            raise Error(f"the model has no input '{name}'", did_you_mean(name, inputs))
        if not isinstance(source, str | os.PathLike):
            feeds[name] = converted(name, source, inputs[name].dtype)
            continue
        path = as_path(f"the input '{name}'", source)
        sample_name = sample_name or path.name
        types = {key: [shapes[key] for shapes in input_types] for key in inputs}
        suffix = path.suffix.lower()
        if suffix in IMAGE_SUFFIXES:
            picture = read_picture(path, inputs[name], preprocessing)
            arrays = {name: picture_to_input(picture, inputs[name], preprocessing)}
        elif path.name.lower().endswith(VOLUME_SUFFIXES):
            volume, coverage = read_volume(path, inputs[name], preprocessing)
            arrays = {name: volume}
        elif suffix == ".bin":
            arrays = {name: read_raw(path, types[name])}
        elif suffix in (".npy", ".npz"):
            left_out = [key for key in inputs if key not in sources]
            arrays = _inputs_among(path, read_numpy(path), name, left_out)
        else:
            raise Error(f"{path} {_why_unreadable(path)}", "give a .npy, .npz or raw .bin file, or a picture")
        for key, array in arrays.items():
            feeds[key] = converted(key, fitted(path, array, types[key]), inputs[key].dtype, f" in {path}")
    return Sample(sample_name or "the given arrays", feeds, picture, coverage)


def _first_types(input_types: InputTypes) -> Mapping[str, TensorType]:
    require_bytes(sum(static(type.nbytes) for type in input_types[0].values()))
    return input_types[0]


def _why_unreadable(path: Path) -> str:
    if path.is_dir():
        return "is a folder"
    if path.exists():
        return "is of an unknown kind"
    return "does not exist"


def _inputs_among(path: Path, arrays: dict[str, Array], name: str, others: list[str]) -> dict[str, Array]:
    """Returns a file's arrays that are named after inputs, or else its only array as the input `name`."""
    found = {key: arrays[key] for key in (name, *others) if key in arrays}
    if found:
        return found
    if len(arrays) == 1:
        return {name: next(iter(arrays.values()))}
    raise Error(f"{path} holds {list(arrays)}, but no '{name}'", "name its arrays after the model's inputs")


def random_sample(input_types: InputTypes, seed: int = 0) -> Sample:
    """Draws floats in [0, 1), bytes over their range, and 0 or 1 for other integers, which may be indices."""
    rng = np.random.default_rng(seed)
    feeds = {}
    for name, x in _first_types(input_types).items():
        if x.dtype in FLOATS:
            data: Array = rng.random(x.static_shape, np.float32)
        else:
            data = rng.integers(0, 256 if x.dtype == U8 else 2, x.static_shape)
        feeds[name] = np.asarray(data).astype(x.dtype)
    return Sample("random input", feeds)
