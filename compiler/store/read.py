"""Reads a .cann file, trusting nothing in it."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import MemoryPlan
from onnx2cann.compiler.optimise.verify_plan import verify_plan
from onnx2cann.compiler.store import layout
from onnx2cann.compiler.store.pixels import pixels_from_json
from onnx2cann.compiler.store.sizes import SizeReader
from onnx2cann.errors import Error
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.run_time import at_bounds
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Size
from onnx2cann.lowering.ir.tensor import FORMATS, MAX_TENSOR_BYTES, Array, Buffer, Storage, Tensor
from onnx2cann.lowering.ops.catalogue import all_apis
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.target.chips import CHIPS, Chip
from onnx2cann.passes.fates import Fate, Reason
from onnx2cann.passes.read.weights import file_bytes

_AGAIN = "copy it again, or compile the ONNX file again"


def is_program_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.suffix.lower() == ".cann" or file.read(len(layout.MAGIC)) == layout.MAGIC
    except OSError:
        return False


def read_module(path: Path) -> Module:
    try:
        content = file_bytes(path)
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}", "check the path of the .cann file") from None
    return _read(content, str(path))


def module_from_bytes(content: bytes) -> Module:
    return _read(np.frombuffer(content, np.uint8), "the program")


def _read(content: Array, path: str) -> Module:
    if content.size < layout.PREAMBLE.size or bytes(content[: len(layout.MAGIC)]) != layout.MAGIC:
        raise Error(f"{path} is not a .cann file", "make one with `onnx2cann compile`")
    _, version, header_bytes = layout.PREAMBLE.unpack_from(content.data)
    if version > layout.VERSION:
        raise Error(f"{path} has format {version}, and this release reads up to {layout.VERSION}", "upgrade onnx2cann")
    body = content[: -layout.DIGEST_BYTES]
    if hashlib.sha256(body.data).digest() != bytes(content[-layout.DIGEST_BYTES :]):
        raise Error(f"{path} is damaged or cut short: its checksum does not match", _AGAIN)
    header_end = layout.PREAMBLE.size + header_bytes
    weights_start = header_end + layout.padding(header_end)
    try:
        header = json.loads(bytes(body[layout.PREAMBLE.size : header_end]))
        return _module(header, body[weights_start:])
    except (Decline, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as problem:
        raise Error(f"{path} does not hold a valid program: {problem}", _AGAIN) from None


def _module(header: Any, weight_block: Array) -> Module:
    buffers = [
        Buffer(_text(name), layout.DTYPES[dtype], _count(size), Storage(storage), bounded=bool(bounded))
        for name, dtype, size, storage, bounded in header["buffers"]
    ]
    offsets, size = layout.weight_offsets([buffer for buffer in buffers if buffer.storage is Storage.WEIGHT])
    if size != weight_block.size:
        raise ValueError(f"its weights take {weight_block.size} bytes, not {size}")
    for buffer, offset in offsets.items():
        buffer.data = weight_block[offset : offset + buffer.nbytes].view(buffer.dtype)
    chip = CHIPS[header["soc"]]
    first, *others = (_variant(variant, buffers, chip) for variant in header["variants"])
    if any(_interface(variant) != _interface(first) for variant in others):
        raise ValueError("its shapes differ in their inputs or outputs")
    node_types = {name: _text(op) for name, op in header["nodes"].items()}
    paths = {name: tuple(map(_text, path)) for name, path in header.get("module_paths", {}).items()}
    return Module(chip, _text(header["precision"]), (first, *others), node_types, module_paths=paths)


def _variant(stored: Any, buffers: list[Buffer], chip: Chip) -> Variant:
    sizes = SizeReader(stored["sizes"])

    def size(item: Any) -> Size:
        return sizes.size(item) if isinstance(item, dict) else _count(item)

    def tensor(item: Any) -> Tensor:
        buffer_number, shape, strides, offset, format = item
        buffer = buffers[_count(buffer_number)]
        x = Tensor(buffer, tuple(map(size, shape)), tuple(map(size, strides)), size(offset), format)
        # A view with run-time sizes is checked by each run instead.
        fits = not x.is_static or (x.end <= x.buffer.size and x.nbytes <= MAX_TENSOR_BYTES)
        if len(shape) != len(strides) or format not in FORMATS or not fits:
            raise ValueError(f"a view does not fit the buffer '{x.buffer.name}'")
        return x

    def by_name(items: Any) -> dict[str, Tensor]:
        return {name: tensor(item) for name, item in items.items()}

    def call(item: Any) -> Call:
        if (api := all_apis().get(item["op"])) is None:
            raise ValueError(f"{item['op']} is unknown to this release")
        arguments = [
            layout.argument_from_json(parameter.c_type, argument, tensor, sizes)
            for parameter, argument in zip(api.parameters, item["args"], strict=True)
        ]
        op = Op.from_arguments(api, arguments)
        at_bounds(op).validate(chip)
        value_nodes = {name: tuple(map(_text, nodes)) for name, nodes in item.get("value_nodes", {}).items()}
        return Call(op, tuple(map(_text, item["nodes"])), by_name(item["values"]), _text(item["note"]), value_nodes)

    routine = Routine(by_name(stored["inputs"]), by_name(stored["outputs"]), list(map(call, stored["calls"])))
    offsets = {buffers[_count(number)]: _count(offset) for number, offset in stored["offsets"]}
    plan = MemoryPlan(offsets, _count(stored["arena_bytes"]))
    verify_plan(routine, plan, chip)
    pixels = tuple(pixels_from_json(item, routine.inputs) for item in stored.get("pixels", ()))
    fates = {name: Fate(Reason(reason), _text(other)) for name, (reason, other) in stored.get("fates", {}).items()}
    return Variant(routine, plan, pixels, fates)


def _interface(variant: Variant) -> list[Any]:
    """Returns the names and types of the inputs and the outputs, which all variants must share."""
    inputs = [(name, x.dtype) for name, x in variant.routine.inputs.items()]
    outputs = [(name, y.dtype) for name, y in variant.routine.outputs.items()]
    return [inputs, outputs]


def _count(item: object) -> int:
    if type(item) is not int or not 0 <= item <= MAX_TENSOR_BYTES:
        raise ValueError(f"{item!r} is not a size")
    return item


def _text(item: object) -> str:
    if not isinstance(item, str):
        raise TypeError(f"{item!r} is not text")
    return item
