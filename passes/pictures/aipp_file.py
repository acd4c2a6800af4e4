"""Reads and writes the file of ATC's --insert_op_conf (ge/graph_metadef/proto/insert_op.proto)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from onnx2cann.errors import Error
from onnx2cann.passes.messages import Field, message_class
from onnx2cann.passes.pictures.aipp import MAX_PADDING, MAX_SOURCE_SIDE, PIXEL_FORMATS, YUV400, YUV420SP, Aipp
from onnx2cann.passes.pictures.frame import Frame

MAX_FILE_BYTES = 2**16
_FLOAT16_MAX = 65504

_SOURCE = ["src_image_size_h", "src_image_size_w"]
_CROP = ["load_start_pos_h", "load_start_pos_w", "crop_size_h", "crop_size_w"]
_PADDING = [f"{side}_padding_size" for side in ("top", "left", "bottom", "right")]
_MATRIX = [f"matrix_r{row}c{column}" for row in range(3) for column in range(3)]
_INPUT_BIAS, _OUTPUT_BIAS = ([f"{side}_bias_{channel}" for channel in range(3)] for side in ("input", "output"))
_MEAN, _MINIMUM, _GAIN = ([f"{key}_chn_{channel}" for channel in range(4)] for key in ("mean", "min", "var_reci"))
_RESERVED = ["resize", "support_rotation", "single_line_mode", "cpadding_value", "raw_rgbir_to_f16_n"]
_KEYS_BY_TYPE = {
    "Mode": ["aipp_mode"],
    "Format": ["input_format"],
    "string": ["related_input_name"],
    "uint32": ["related_input_rank", "max_src_image_size", "raw_rgbir_to_f16_n"],
    "bool": ["csc_switch", "rbuv_swap_switch", "ax_swap_switch", "crop", "padding", *_RESERVED[:3]],
    "int32": [
        *_SOURCE,
        *_CROP,
        *_PADDING,
        *_MATRIX,
        *_INPUT_BIAS,
        *_OUTPUT_BIAS,
        *_MEAN,
        "resize_output_w",
        "resize_output_h",
    ],
    "float": [*_MINIMUM, *_GAIN, "padding_value", "cpadding_value"],
}
_OTHER_FORMATS = """
    NC1HWC0DI_FP16 NC1HWC0DI_S8 ARGB8888_U8 YUYV_U8 YUV422SP_U8 AYUV444_U8 RAW10 RAW12 RAW16 RAW24 RGB16 RGB20 RGB24
    RGB8_IR RGB16_IR RGB24_IR
"""
_RANGES = [
    (_SOURCE + _CROP, 0, MAX_SOURCE_SIDE),
    (_PADDING, 0, MAX_PADDING),
    (_MATRIX, -(2**15), 2**15 - 1),
    (_INPUT_BIAS + _OUTPUT_BIAS + _MEAN + _MINIMUM, 0, 255),
    ([*_GAIN, "padding_value"], -_FLOAT16_MAX, _FLOAT16_MAX),
]
# ATC fills in each missing entry by itself (ge/compiler/graph/preprocess/insert_op/aipp_op.cc).
_YUV_TO_BGR = (298, 516, 0, 298, -100, -208, 298, 0, 409)
_RGB_TO_YUV = (66, 129, 25, -38, -74, 112, 112, -94, -18)
_DEFAULT_BIAS = (16, 128, 128)
# AIPP's own keys do not say what the camera gives, only what is done with it.
_CAMERA_COMMENT = re.compile(r"^# The frames are --pixels (\w+)(?: --color-matrix ([\w-]+))?", re.MULTILINE)


@dataclass(frozen=True)
class AippFile:
    label: str
    blocks: tuple[Aipp, ...]
    warnings: tuple[str, ...]  # of keys that ATC passes over
    pixels: str | None  # as the comment of an exported file says
    matrix: str | None


def read_aipp(path: Path) -> AippFile:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}", "check the path of the AIPP file") from None
    if len(content) > MAX_FILE_BYTES:
        raise Error(f"{path} is over {MAX_FILE_BYTES} bytes, so it is no AIPP file", "give ATC's --insert_op_conf file")
    text = content.decode("utf-8-sig", "replace")  # only comments may be more than ASCII
    if "\0" in text:
        raise Error(f"{path} is binary or UTF-16, which ATC does not read", "save it as UTF-8")
    try:
        messages = text_format.Parse(text, _file_class()()).aipp_op
    except text_format.ParseError as problem:
        raise _parse_error(path, text, problem) from None
    if not messages:
        raise Error(f"{path} has no aipp_op block", "give the file of ATC's --insert_op_conf")
    blocks = tuple(_Block(path, message).read() for message in messages)
    if len({block.input_rank for block in blocks}) < len(blocks):
        raise Error(f"{path} has two blocks for one input", "give each its own related_input_rank")
    warnings = tuple(f"{path.name}: {warning}" for message in messages for warning in _ignored_keys(message))
    comment = _CAMERA_COMMENT.search(text)
    return AippFile(str(path), blocks, warnings, *(comment.groups() if comment else (None, None)))


def _parse_error(path: Path, text: str, problem: text_format.ParseError) -> Error:
    number = problem.GetLine() or 1
    line = text.split("\n")[number - 1].strip()[:80]
    next_step = "write one `key: value` a line inside aipp_op { }, each key once, with ASCII punctuation"
    if line.startswith("mean_chn"):
        next_step = "mean_chn is a whole number from 0 to 255; put the fraction into min_chn"
    reason = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(problem), flags=re.DOTALL)[:160]
    return Error(f"{path}, line {number}: {line}", next_step, [reason])


class _Block:
    def __init__(self, path: Path, message: Any) -> None:
        self._path, self._message = path, message

    def read(self) -> Aipp:
        message = self._message
        self._require_static()
        input_format = self._enum("input_format")
        if input_format not in PIXEL_FORMATS:
            raise self._error(f"input_format is {input_format}", f"choose from {', '.join(PIXEL_FORMATS)}")
        self._require_ranges()
        if message.csc_switch and input_format == YUV400:
            raise self._error(f"csc_switch is refused for {YUV400}", "set it to false")
        if (message.crop or message.padding) and 0 in self._values(_SOURCE):
            raise self._error("crop and padding need src_image_size_w and src_image_size_h", "give both")
        if message.crop and message.padding and 0 in self._values(_CROP[2:]):
            raise self._error("crop with padding needs crop_size_w and crop_size_h", "give both")
        is_yuv, converts = input_format == YUV420SP, message.csc_switch
        default_matrix = _YUV_TO_BGR if is_yuv else _RGB_TO_YUV
        return Aipp(
            input_format,
            message.related_input_rank,
            source=self._values(_SOURCE),
            swaps_rb_or_uv=message.rbuv_swap_switch,
            skips_first_byte=message.ax_swap_switch,
            crop=self._values(_CROP) if message.crop else (),
            matrix=self._values(_MATRIX, default_matrix) if converts else (),
            input_bias=self._values(_INPUT_BIAS, _DEFAULT_BIAS) if converts and is_yuv else (0, 0, 0),
            output_bias=self._values(_OUTPUT_BIAS, _DEFAULT_BIAS) if converts and not is_yuv else (0, 0, 0),
            mean=self._values(_MEAN[:3]),
            minimum=self._values(_MINIMUM[:3]),
            gain=self._values(_GAIN[:3], (1, 1, 1)),
            padding=self._values(_PADDING) if message.padding else (),
            padding_value=message.padding_value,
        )

    def _require_static(self) -> None:
        if (mode := self._enum("aipp_mode")) == "dynamic":
            cause = "dynamic AIPP gets its parameters from the application at run time, so it cannot be simulated"
            raise self._error(cause, "write those parameters as a file with aipp_mode: static")
        if mode != "static":
            raise self._error("aipp_mode is missing", "add aipp_mode: static")
        for key in _RESERVED:
            if getattr(self._message, key):
                next_step = (
                    "leave it out; `export --frame` resizes in the ONNX file" if key == "resize" else "leave it out"
                )
                raise self._error(f"{key} is reserved, and AIPP does not support it", next_step)
        if self._message.related_input_name or self._message.input_edge_idx:
            cause = "related_input_name and input_edge_idx are not simulated"
            raise self._error(cause, "choose the input with related_input_rank")

    def _require_ranges(self) -> None:
        for keys, low, high in _RANGES:
            for key in keys:
                if not low <= (value := getattr(self._message, key)) <= high:
                    raise self._error(
                        f"{key} is {value:g}, and AIPP takes {low} to {high}",
                        "correct it, or let `export --pixels` write the file",
                    )

    def _enum(self, key: str) -> str:
        return str(self._message.DESCRIPTOR.fields_by_name[key].enum_type.values[getattr(self._message, key)].name)

    def _values(self, keys: Sequence[str], defaults: Sequence[int] = ()) -> tuple[Any, ...]:
        pairs = zip(keys, defaults or [0] * len(keys))
        return tuple(getattr(self._message, key) if self._message.HasField(key) else default for key, default in pairs)

    def _error(self, cause: str, next_step: str) -> Error:
        return Error(f"{self._path}: {cause}", next_step)


def _ignored_keys(message: Any) -> Iterator[str]:
    for switch, keys in (("crop", _CROP), ("padding", _PADDING), ("csc_switch", _MATRIX)):
        given = [key for key in keys if getattr(message, key)]
        if given and not getattr(message, switch):
            yield f"{given[0]} has no effect, since {switch} is not true"
    if message.csc_switch and not all(map(message.HasField, _MATRIX)):
        yield "csc_switch is true and the matrix is not whole: ATC's default turns YUV into BGR, and RGB into YUV"


@cache
def _file_class() -> Any:
    pairs = [(key, type) for type, keys in _KEYS_BY_TYPE.items() for key in keys]
    fields = [Field(number, key, type) for number, (key, type) in enumerate(pairs, 2)]
    messages = {
        "aipp_op": [Field(1, "input_edge_idx", "uint32", repeats=True), *fields],
        "File": [Field(1, "aipp_op", "aipp_op", repeats=True)],
    }
    formats = ["UNDEFINED", YUV420SP, "XRGB8888_U8", "RGB888_U8", YUV400, *_OTHER_FORMATS.split()]
    return message_class("File", messages, {"Mode": ["undefined", "static", "dynamic"], "Format": formats}, "proto2")


def aipp_text(blocks: Sequence[Aipp], frame: Frame) -> str:
    matrix = f" --color-matrix {frame.matrix}" if frame.is_yuv else ""
    lines = ["# Written by onnx2cann, for ATC's --insert_op_conf.", f"# The frames are --pixels {frame.format}{matrix}"]
    for block in blocks:
        lines += ["aipp_op {", *(f"    {key}: {_value_text(value)}" for key, value in _entries(block)), "}"]
    return "\n".join(lines) + "\n"


def _entries(aipp: Aipp) -> Iterator[tuple[str, object]]:
    channels = len(aipp.channel_order)
    yield from {"aipp_mode": "static", "related_input_rank": aipp.input_rank, "input_format": aipp.input_format}.items()
    yield from zip(_SOURCE, aipp.source)
    yield "rbuv_swap_switch", aipp.swaps_rb_or_uv
    if aipp.skips_first_byte:
        yield "ax_swap_switch", True
    if aipp.crop:
        yield from [("crop", True), *zip(_CROP, aipp.crop)]
    yield "csc_switch", bool(aipp.matrix)
    if aipp.matrix:
        yield from zip(_MATRIX, aipp.matrix)
        yield from zip(_INPUT_BIAS, aipp.input_bias) if aipp.is_yuv else zip(_OUTPUT_BIAS, aipp.output_bias)
    for keys, values in ((_MEAN, aipp.mean), (_MINIMUM, aipp.minimum), (_GAIN, aipp.gain)):
        yield from zip(keys[:channels], values)
    if aipp.padding:
        yield from [("padding", True), *zip(_PADDING, aipp.padding), ("padding_value", aipp.padding_value)]


def _value_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.9g}" if isinstance(value, float) else str(value)
