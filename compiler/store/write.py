"""Writes a .cann file. The same module always gives the same bytes."""

import hashlib
import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from onnx2cann.compiler.files import writing
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.store.layout import MAGIC, PREAMBLE, VERSION, argument_to_json, padding, weight_chunks
from onnx2cann.compiler.store.pixels import pixels_to_json
from onnx2cann.compiler.store.sizes import SizeWriter
from onnx2cann.lowering.ir.tensor import Buffer, Tensor


def write_module(module: Module, path: Path) -> None:
    with writing(path) as file:
        file.writelines(_chunks(module))


def module_to_bytes(module: Module) -> bytes:
    return b"".join(_chunks(module))


def _chunks(module: Module) -> Iterator[bytes | memoryview]:
    header = json.dumps(_header(module), separators=(",", ":"), allow_nan=False).encode()
    start = PREAMBLE.pack(MAGIC, VERSION, len(header)) + header
    digest = hashlib.sha256()
    for chunk in chain([start, bytes(padding(len(start)))], weight_chunks(module.weights)):
        digest.update(chunk)
        yield chunk
    yield digest.digest()


def _header(module: Module) -> dict[str, Any]:
    buffers = dict.fromkeys(buffer for variant in module.variants for buffer in variant.routine.buffers())
    buffer_numbers = {buffer: number for number, buffer in enumerate(buffers)}
    return {
        "soc": module.chip.name,
        "precision": module.precision,
        "nodes": module.node_types,
        "module_paths": module.module_paths,
        "buffers": [
            [buffer.name, buffer.dtype.name, buffer.size, buffer.storage, buffer.bounded] for buffer in buffers
        ],
        "variants": [_variant(variant, buffer_numbers) for variant in module.variants],
    }


def _variant(variant: Variant, buffer_numbers: dict[Buffer, int]) -> dict[str, Any]:
    sizes = SizeWriter(variant.routine.symbols())

    def tensor(x: Tensor) -> list[Any]:
        shape = [sizes.size(length) for length in x.shape]
        strides = [sizes.size(stride) for stride in x.strides]
        return [buffer_numbers[x.buffer], shape, strides, sizes.size(x.offset), x.format]

    def by_name(tensors: dict[str, Tensor]) -> dict[str, Any]:
        return {name: tensor(x) for name, x in tensors.items()}

    routine, plan = variant.routine, variant.plan
    return {
        **({"pixels": list(map(pixels_to_json, variant.pixels))} if variant.pixels else {}),
        "fates": variant.fates,
        "sizes": sizes.table(),
        "inputs": by_name(routine.inputs),
        "outputs": by_name(routine.outputs),
        "arena_bytes": plan.arena_bytes,
        "offsets": sorted((buffer_numbers[buffer], offset) for buffer, offset in plan.offsets.items()),
        "calls": [
            {
                "op": call.name,
                "args": [argument_to_json(argument, tensor, sizes.size) for _, argument in call.op.arguments],
                "nodes": call.nodes,
                "note": call.note,
                "values": by_name(call.values),
                **({"value_nodes": call.value_nodes} if call.value_nodes else {}),
            }
            for call in routine.calls
        ],
    }
