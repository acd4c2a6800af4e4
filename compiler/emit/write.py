"""Writes the project's files, and never over a file that is not its own."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from functools import reduce
from importlib import resources
from pathlib import Path

from onnx2cann.compiler.emit.calls import calls_source
from onnx2cann.compiler.files import writing
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.store.layout import weight_chunks
from onnx2cann.errors import Error

MANIFEST = ".onnx2cann.json"  # the checksum of each file as it was emitted
Chunks = Iterable[bytes | memoryview]


def emit_project(module: Module, folder: Path) -> list[str]:
    """Writes the project and returns its file names. No file takes its place until all of them are written."""
    weights = list(weight_chunks(module.weights))
    digest = _digest(weights)
    crc = reduce(lambda crc, chunk: zlib.crc32(chunk, crc), weights, 0)
    sources = resources.files(__package__) / "project"
    files: dict[str, Chunks] = {file.name: [file.read_bytes()] for file in sources.iterdir()}
    files["calls.cpp"] = [calls_source(module, digest, crc).encode(errors="replace")]
    files["weights.bin"] = [*weights, digest.encode()]
    digests = {name: _digest(files[name]) for name in sorted(files)}
    _require_own(folder, digests)
    files[MANIFEST] = [json.dumps(digests, indent=1).encode()]
    with ExitStack() as unfinished:
        for name, chunks in files.items():
            file = unfinished.enter_context(writing(folder / name))
            file.writelines(chunks)
            file.flush()
    return list(digests)


def _digest(chunks: Chunks) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def _require_own(folder: Path, digests: dict[str, str]) -> None:
    """Refuses to replace a file that is neither as it would be written now, nor as the manifest records it."""
    try:
        earlier = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        earlier = {}
    foreign = [
        name
        for name, digest in digests.items()
        if (folder / name).exists() and _digest_of_file(folder / name) not in (digest, earlier.get(name))
    ]
    if foreign:
        cause = f"{folder} holds {', '.join(foreign)}, which onnx2cann did not write or which was edited since"
        raise Error(cause, "move those files away, or choose another folder")


def _digest_of_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
