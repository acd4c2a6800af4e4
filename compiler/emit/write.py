"""Writes the project's files."""

import zlib
from functools import reduce
from importlib import resources
from pathlib import Path

from onnx2cann.compiler.emit import converted_weights
from onnx2cann.compiler.emit.calls import calls_source
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.own_files import Chunks, digest_of, write_own_files
from onnx2cann.compiler.store.layout import weight_chunks


def emit_project(module: Module, folder: Path) -> list[str]:
    """Writes the project and returns its file names."""
    weights = list(weight_chunks(module.weights))
    digest = digest_of(weights)
    crc = reduce(lambda crc, chunk: zlib.crc32(chunk, crc), weights, 0)
    sources = resources.files(__package__) / "project"
    files: dict[str, Chunks] = {file.name: [file.read_bytes()] for file in sources.iterdir()}
    if not converted_weights.are_used(module):
        del files[converted_weights.HEADER]
    files["calls.cpp"] = [calls_source(module, digest, crc).encode(errors="replace")]
    files["weights.bin"] = [*weights, digest.encode()]
    return write_own_files(folder, files)
