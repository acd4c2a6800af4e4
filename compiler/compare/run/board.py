"""Reads what a board wrote: output files under ais_bench's names, the emitted runner's dump, or a .om's."""

import re
from collections.abc import Mapping
from math import prod
from pathlib import Path

import numpy as np

from onnx2cann.compiler.compare.run.dump_folder import find_steps
from onnx2cann.compiler.data.arrays import read_numpy, read_raw
from onnx2cann.compiler.data.windows import Corner, Windows
from onnx2cann.compiler.run.simulate.machine import Machine
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32
from onnx2cann.lowering.ir.sizes import always_equal, are_static, high, low
from onnx2cann.lowering.ir.tensor import Array, TensorType
from onnx2cann.lowering.routine import Call

# The runner dumps <call>.<result>.<node>, with no dot in the node's name.
_DUMPED = re.compile(r"(\d{4,})\.(\d)\.(\w*)")
_OUTPUT = re.compile(rf"(?!{_DUMPED.pattern}$).*_\d+")
_TIME = re.compile(r"\d{4}\D?\d\d\D?\d\d\D.*")  # how ais_bench names the folder of each run


class MissingOutputs(Error):
    """A board has left no readable outputs for a sample."""


class Board:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise Error(f"{folder} is not a folder", "give --against the folder that holds the board's files")
        outputs = _files_of_one_run(folder.absolute(), _OUTPUT)
        self.folder = outputs[0].parent if outputs else folder.absolute()
        self._files: dict[str, Path] = {}
        for path in outputs:
            if self._files.setdefault(path.stem, path) != path:
                raise Error(f"{self.folder} holds {path.stem} both as .bin and as .npy", "remove the stale one")
        matches = ((_DUMPED.fullmatch(path.stem), path) for path in _files_of_one_run(folder.absolute(), _DUMPED))
        self._dump = {(int(match[1]), int(match[2])): path for match, path in matches if match}
        self.om_steps = [] if self._dump else find_steps(folder.absolute())

    @property
    def has_dump(self) -> bool:
        return bool(self._dump)

    @property
    def has_output_files(self) -> bool:
        return bool(self._files)

    def has_outputs(self, sample: str) -> bool:
        return f"{sample}_0" in self._files

    def outputs(self, sample: str, types: Mapping[str, TensorType]) -> dict[str, Array]:
        try:
            return {name: _read(self._file(sample, i, name), type) for i, (name, type) in enumerate(types.items())}
        except Error as error:
            raise MissingOutputs(error.cause, error.help) from None

    def windows_of_outputs(
        self, sample: str, windows: Windows, corner: Corner, like: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Cuts one window out of outputs that are blended already, and may be too large to read at once."""
        shapes = {name: windows.blended_shape(y.shape) for name, y in like.items()}
        if None in shapes.values():
            return self.outputs(sample, {name: TensorType(y.dtype, y.shape) for name, y in like.items()})
        outputs = {}
        for index, (name, y) in enumerate(like.items()):
            path = self._file(sample, index, name)
            try:
                whole = np.load(path, mmap_mode="r")
            except (OSError, ValueError, EOFError) as problem:
                raise MissingOutputs(f"cannot read {path}: {problem}", "save it with numpy.save") from None
            if whole.shape != shapes[name]:
                raise MissingOutputs(f"{path} has the shape {whole.shape}, not {shapes[name]}", "give the same flags")
            outputs[name] = windows.cut_output(whole, corner, y.shape)
        return outputs

    def _file(self, sample: str, index: int, output: str) -> Path:
        if (path := self._files.get(stem := f"{sample}_{index}")) is None:
            cause = f"{self.folder} has no {stem}.bin or {stem}.npy for the output '{output}'"
            raise MissingOutputs(cause, "give the same input files that the board was given")
        return path

    def stand_in(self, machine: Machine, number: int, call: Call) -> None:
        """Gives the machine the results of a call from the dump."""
        if not call.op.outputs:
            machine.execute(call)
        for index, tensor in enumerate(call.op.outputs):
            if (number, index) not in self._dump:
                cause = f"the dump in {self.folder} lacks call {number}"
                raise Error(cause, "give the options that the program was emitted with, and dump it again")
            array = _read(path := self._dump[number, index], tensor.type)
            if not machine.impose(call, tensor, array):
                raise Error(f"{path} does not fit the calls before it", "dump one sample into an empty folder")


def _files_of_one_run(folder: Path, stem: re.Pattern[str]) -> list[Path]:
    """Returns those of the folder itself, or of its newest run. Files of different runs are never mixed."""
    by_folder: dict[Path, list[Path]] = {}
    for path in sorted([*folder.glob("*"), *folder.glob("*/*")]):
        if path.suffix.lower() in (".bin", ".npy") and stem.fullmatch(path.stem):
            by_folder.setdefault(path.parent, []).append(path)
    runs = [parent for parent in by_folder if parent != folder and _TIME.fullmatch(parent.name)]
    candidates = [*runs[-1:], *{folder} & by_folder.keys()] or list(by_folder)
    if candidates[1:]:
        raise Error(f"both {candidates[0]} and {candidates[1]} hold a board's files", "give --against only one run")
    return by_folder[candidates[0]] if candidates else []


def _read(path: Path, type: TensorType) -> Array:
    """Reads an array of that type. A float32 one may come as float16, as ATC's --output_type writes it."""
    if path.suffix.lower() == ".bin":
        if not are_static(type.shape):
            return read_raw(path, [_type_for_size(path, type)])
        return read_raw(path, [type, TensorType(F16, type.shape)] if type.dtype == F32 else [type])
    array = next(iter(read_numpy(path).values()))
    array = array.view(BF16) if array.dtype == "V2" else array
    in_bounds = array.ndim == len(type.shape) and all(
        low(n) <= own <= high(n) for own, n in zip(array.shape, type.shape)
    )
    fits = in_bounds or always_equal(array.size, type.size)
    if not fits or (array.dtype.kind not in "biuf" and array.dtype != BF16):
        cause = f"{path} holds {array.dtype}{list(array.shape)}, where the program has {type}"
        raise Error(cause, "give the options that the board's program was compiled with")
    return array if in_bounds else array.reshape(type.static_shape)


def _type_for_size(path: Path, type: TensorType) -> TensorType:
    fixed = [length for length in type.shape if isinstance(length, int)]
    if len(fixed) + 1 < len(type.shape):
        raise Error(f"{path} cannot tell the lengths of {type}", "write the outputs as .npy")
    rows = path.stat().st_size // max(prod(fixed) * type.dtype.itemsize, 1)
    return TensorType(type.dtype, tuple(length if isinstance(length, int) else rows for length in type.shape))
