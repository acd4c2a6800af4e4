"""What a model is compiled with."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from typing import Any

from onnx2cann.compiler.arguments import as_items, as_names, as_number, as_numbers, as_path, as_whole_numbers
from onnx2cann.compiler.keep_list import KeepList
from onnx2cann.compiler.probe_file import on_board
from onnx2cann.errors import Error, did_you_mean, refuse
from onnx2cann.lowering.ir.sizes import UNBOUNDED
from onnx2cann.lowering.rules.resize_strategies import STRATEGIES
from onnx2cann.lowering.target.chips import DEFAULT_CHIP, Chip, find_chip
from onnx2cann.passes.graph import Value
from onnx2cann.passes.pictures.aipp_file import read_aipp
from onnx2cann.passes.pictures.camera import Camera
from onnx2cann.passes.pictures.preprocessing import Preprocessing

Probes = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None

LEAST_MAX_DIM = 1024
IDLE_PREPROCESSING = "--preset, --scale, --mean, --std, --bgr and --letterbox are compiled in only with --pixels"
INNER_OPTIONS = ("preprocessing", "decoded_by_aipp")  # the fields that are no keywords
CAMERA_OPTIONS = ("pixels", "frame", "frame_stride", "color_matrix", "aipp", *INNER_OPTIONS)


def _as_switch(name: str, value: object) -> bool:
    return bool(value)


_PREPROCESSING_KEYWORDS: dict[str, Callable[[str, object], object]] = {
    **dict.fromkeys(("letterbox", "bgr", "tile"), _as_switch),
    **dict.fromkeys(("scale", "overlap"), as_number),
    **dict.fromkeys(("mean", "std", "window", "spacing"), as_numbers),
}


def _as_rows(name: str, rows: object) -> list[tuple[int, ...]]:
    if not isinstance(rows, Iterable):
        refuse(name, rows, "a list of sizes, as in [(416, 416), (640, 640)]")
    return [as_whole_numbers(name, row) for row in rows]


@dataclass
class Options:
    """As `onnx2cann.compile` describes them."""

    soc: str = DEFAULT_CHIP.name
    precision: str = "origin"
    input_shapes: Mapping[str, Sequence[int]] | None = None
    out_nodes: Sequence[str] = ()
    strict: bool = False
    dynamic_batch_size: Sequence[int] = ()
    dynamic_image_size: Sequence[Sequence[int]] = ()
    keep_dtype: KeepList = ()
    resize_strategy: str = "auto"
    max_dim: int | None = None
    dynamic_dims: Sequence[Sequence[int]] = ()
    pixels: str | None = None
    frame: Sequence[int] = ()
    frame_stride: Sequence[int] = ()
    color_matrix: str | None = None
    aipp: str | os.PathLike[str] | None = None
    board: Probes = ()
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    decoded_by_aipp: bool = False  # whether the graph is to take planes of RGB from the AIPP file that `export` writes

    def __post_init__(self) -> None:
        self.out_nodes = as_names("out_nodes", self.out_nodes)
        self.dynamic_batch_size = as_whole_numbers("dynamic_batch_size", self.dynamic_batch_size)
        self.dynamic_image_size = _as_rows("dynamic_image_size", self.dynamic_image_size)
        self.dynamic_dims = _as_rows("dynamic_dims", self.dynamic_dims)
        if not isinstance(self.keep_dtype, str | os.PathLike):
            self.keep_dtype = as_names("keep_dtype", self.keep_dtype)
        if self.resize_strategy not in (strategies := ["auto", *STRATEGIES]):
            raise Error(f"'{self.resize_strategy}' is not a resize strategy", f"choose from {', '.join(strategies)}")
        if self.max_dim is not None and not (isinstance(self.max_dim, Integral) and 0 < self.max_dim < UNBOUNDED):
            refuse("--max-dim", self.max_dim, "a positive whole number, such as 2048")
        self.board = self.probe_paths
        self._check_the_camera()

    @property
    def probe_paths(self) -> tuple[Path, ...]:
        paths = as_items("board", self.board, str | os.PathLike, "the path of a probe, or a list of them")
        return tuple(as_path("board", path) for path in paths)

    def chip(self) -> Chip:
        """Returns the chip, with what the probes of a board found."""
        return on_board(find_chip(self.soc), self.probe_paths)

    def _check_the_camera(self) -> None:
        self.frame = as_whole_numbers("frame", self.frame)
        self.frame_stride = as_whole_numbers("frame_stride", self.frame_stride)
        self.pixels = self.pixels and str(self.pixels).lower()
        self.color_matrix = self.color_matrix and str(self.color_matrix).lower()
        self.aipp = self.aipp and str(as_path("aipp", self.aipp))
        if len(self.frame) not in (0, 2):
            refuse("--frame", self.frame, "a width and a height, as in 1920x1080")
        if len(self.frame_stride) > 2:
            refuse("--frame-stride", self.frame_stride, "the pixels in a stored row, and perhaps the rows: 1920x1088")
        if (self.frame or self.frame_stride or self.color_matrix) and not (self.pixels or self.aipp):
            raise Error("--frame, --frame-stride and --color-matrix describe a camera's bytes", "add --pixels")

    def camera(self) -> Camera | None:
        if not (self.pixels or self.aipp):
            return None
        size, stored = tuple(self.frame)[::-1], tuple(self.frame_stride)[::-1]
        aipp = read_aipp(Path(self.aipp)) if self.aipp else None
        return Camera(self.pixels, size, stored, self.color_matrix, self.preprocessing, aipp, self.decoded_by_aipp)

    @property
    def has_idle_preprocessing(self) -> bool:
        """Whether it describes pictures that the program itself will not prepare."""
        return self.preprocessing != Preprocessing() and not (self.pixels or self.aipp)

    @classmethod
    def named(cls, options: Mapping[str, Any]) -> "Options":
        """Takes the keywords of `compile`, among which are those that describe the preprocessing."""
        own = [field.name for field in fields(cls) if field.name not in INNER_OPTIONS]
        known = [*own, "preset", *_PREPROCESSING_KEYWORDS]
        for name in options:
            if name not in known:
                raise Error(f"'{name}' is not an option", did_you_mean(name, known))
        given = {
            name: convert(name, options[name])
            for name, convert in _PREPROCESSING_KEYWORDS.items()
            if options.get(name) is not None
        }
        preprocessing = Preprocessing.of(options.get("preset"), **given)
        return cls(**{name: options[name] for name in own if name in options}, preprocessing=preprocessing)

    def bound_for(self, inputs: Mapping[str, Value]) -> int:
        """The bound of a run-time length for which the graph gives none."""
        lengths = (length for x in inputs.values() for length in x.static_shape or ())
        return int(self.max_dim or max(2 * max(lengths, default=0), LEAST_MAX_DIM))
