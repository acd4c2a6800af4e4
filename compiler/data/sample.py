"""One set of inputs for a model: given as arrays, read from files, or drawn at random."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from onnx2cann.compiler.arguments import as_path
from onnx2cann.compiler.data.arrays import fitted, read_numpy, read_raw
from onnx2cann.compiler.data.frames import (
    RAW_FRAME_SUFFIXES,
    decoded,
    encoded,
    model_input,
    photo_in_frame,
    read_raw_frames,
)
from onnx2cann.compiler.data.images import IMAGE_SUFFIXES, picture_to_input, read_picture
from onnx2cann.compiler.data.sets import Entry
from onnx2cann.compiler.data.volumes import is_volume, read_volume
from onnx2cann.compiler.data.windows import Corner, Windows
from onnx2cann.compiler.limits import require_bytes
from onnx2cann.compiler.module import InputTypes
from onnx2cann.compiler.run.feeds import converted
from onnx2cann.errors import Error, did_you_mean
from onnx2cann.lowering.ir.dtypes import FLOATS, U8
from onnx2cann.lowering.ir.sizes import static
from onnx2cann.lowering.ir.tensor import Array, TensorType
from onnx2cann.passes.pictures.axes import spatial_axes
from onnx2cann.passes.pictures.pixel_input import PixelInput
from onnx2cann.passes.pictures.placement import Placement
from onnx2cann.passes.pictures.preprocessing import Preprocessing


@dataclass(frozen=True)
class Sample:
    name: str
    stem: str  # of the files that hold its inputs and its outputs
    feeds: dict[str, Array]  # the model's own inputs
    picture: Array | None = None  # as the model sees it, before normalisation
    placement: Placement | None = None
    affine: Array | None = None  # of a volume
    windows: Windows | None = None  # if one input is too large to be fed at once
    frames: dict[str, Array] = field(default_factory=dict)  # the bytes that the program takes in place of some feeds

    @property
    def program_feeds(self) -> dict[str, Array]:
        return self.feeds | self.frames

    @property
    def is_blank(self) -> bool:
        """Whether it shows one colour, apart from a letterbox's grey."""
        if self.picture is None or self.placement is None:
            return all(not x.size or x.min() == x.max() for x in self.feeds.values())
        starts = (max(int(offset), 0) for offset in self.placement.offsets)
        shown = self.picture[
            tuple(slice(start, start + length) for start, length in zip(starts, self.placement.resized))
        ]
        return bool((shown[0] == shown[0, 0]).all() and (shown == shown[0]).all())  # the first row mostly tells

    def window(self, corner: Corner | None = None) -> "Sample":
        """Returns what is fed at once: one window, by default the central one, or else the whole sample."""
        if self.windows is None:
            return self
        corner = corner or self.windows.central
        name = self.windows.input_name
        feeds = self.feeds | {name: self.windows.cut(self.feeds[name], corner)}
        return Sample(self.name, f"{self.stem}.at{'x'.join(map(str, corner))}", feeds)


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


def read_sample(
    input_types: InputTypes, entry: Entry, preprocessing: Preprocessing, pixel_inputs: Sequence[PixelInput] = ()
) -> Sample:
    """Reads the source of each input. A .npz file may also hold the inputs that the entry leaves out.

    `pixel_inputs` are the inputs that take a camera's bytes, in all the sets of shapes.
    """
    inputs = _first_types(input_types)
    types = {key: [shapes[key] for shapes in input_types] for key in inputs}
    sample = Sample(entry.name, entry.stem, {})
    for name, source in entry.sources.items():
        if name not in inputs:
            raise Error(f"the model has no input '{name}'", did_you_mean(name, inputs))
        if not isinstance(source, str | os.PathLike):
            sample.feeds[name] = converted(name, source, inputs[name].dtype)
            continue
        path = as_path(f"the input '{name}'", source)
        suffix = path.suffix.lower()
        choices = [pixels for pixels in pixel_inputs if pixels.name == name]
        if suffix in IMAGE_SUFFIXES and choices:
            picture, placement = photo_in_frame(path, choices[0])
            sample.frames[name] = np.broadcast_to(encoded(picture, choices[0].frame), choices[0].bytes_shape)
            sample, arrays = _with_pictures(sample, choices[0], [picture], placement), {}
        elif suffix in (".bin", *RAW_FRAME_SUFFIXES) and choices:
            arrays = {name: read_raw_frames(path, choices)}
        elif suffix in RAW_FRAME_SUFFIXES:
            raise Error(f"{path} is a raw frame, and '{name}' takes {inputs[name]}", "add --pixels nv12, or nv21")
        elif suffix in IMAGE_SUFFIXES:
            picture, placement = read_picture(path, inputs[name], preprocessing)
            arrays = {name: picture_to_input(picture, inputs[name], preprocessing)}
            sample = _placed(replace(sample, picture=picture), name, inputs[name], placement, preprocessing)
        elif is_volume(path):
            volume, placement, affine = read_volume(path, inputs[name], preprocessing)
            arrays = {name: volume}
            sample = _placed(replace(sample, affine=affine), name, inputs[name], placement, preprocessing)
        elif suffix == ".bin":
            arrays = {name: read_raw(path, types[name])}
        elif suffix in (".npy", ".npz"):
            left_out = [key for key in inputs if key not in entry.sources]
            found = _inputs_among(path, read_numpy(path), name, left_out)
            arrays = {key: fitted(path, array, types[key]) for key, array in found.items()}
        else:
            raise Error(f"{path} {_why_unreadable(path)}", "give a .npy, .npz or raw .bin file, or a picture")
        for key, array in arrays.items():
            sample.feeds[key] = converted(key, array, inputs[key].dtype, f" in {path}")
    sample = with_frames_decoded(sample, pixel_inputs)
    return replace(sample, feeds={name: sample.feeds[name] for name in inputs if name in sample.feeds})


def with_frames_decoded(sample: Sample, pixel_inputs: Sequence[PixelInput]) -> Sample:
    """Moves the feeds that are a camera's bytes to `frames`, and gives the model its own inputs from them."""
    for pixels in pixel_inputs:
        content = sample.feeds.get(pixels.name)
        if pixels.name not in sample.frames and content is not None and content.shape == pixels.bytes_shape:
            sample.frames[pixels.name] = content
            pictures = [decoded(one, pixels.frame) for one in content]
            sample = _with_pictures(sample, pixels, pictures, Placement.unchanged(pixels.frame.size))
    return sample


def _with_pictures(sample: Sample, pixels: PixelInput, pictures: Sequence[Array], in_frame: Placement) -> Sample:
    seen, inputs = zip(*(model_input(picture, pixels) for picture in pictures))
    batch = np.broadcast_to(np.stack(inputs), (pixels.batch, *pixels.shape[-3:])).reshape(pixels.shape)
    sample.feeds[pixels.name] = converted(pixels.name, batch, pixels.dtype)
    if sample.placement:
        return sample
    return replace(sample, picture=seen[0], placement=in_frame.followed_by(pixels.placement))


def _placed(sample: Sample, name: str, type: TensorType, placement: Placement, preprocessing: Preprocessing) -> Sample:
    """The first picture or volume is the one that results go back to."""
    axes = spatial_axes(type.static_shape)
    size = tuple(type.static_shape[axis] for axis in axes)
    if placement.extent == size:
        return sample if sample.placement else replace(sample, placement=placement)
    if sample.windows:
        cause = f"{sample.name}: both '{sample.windows.input_name}' and '{name}' are larger than their inputs"
        raise Error(cause, "a window slides over only one input; compile for their size with --input-shape")
    windows = Windows(name, axes, placement.extent, size, preprocessing.overlap)
    return replace(sample, placement=placement, windows=windows)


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
    return Sample("random input", "random input", feeds)
