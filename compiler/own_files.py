"""Writes a folder of files together, and never over a file that is not our own."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from onnx2cann.compiler.files import writing
from onnx2cann.errors import Error

MANIFEST = ".onnx2cann.json"  # the checksum of each file as it was written
Chunks = Iterable[bytes | memoryview]


def write_own_files(folder: Path, files: Mapping[str, Chunks | None]) -> list[str]:
    """Returns the files' names. No file takes its place until all are written. None removes an earlier run's."""
    wanted = {name: chunks for name, chunks in sorted(files.items()) if chunks is not None}
    digests = {name: digest_of(chunks) for name, chunks in wanted.items()}
    earlier = _manifest(folder)
    present = {name: _digest_of_file(folder / name) for name in files if (folder / name).exists()}
    if foreign := [name for name in digests if present.get(name) not in (None, digests[name], earlier.get(name))]:
        cause = f"{folder} holds {', '.join(foreign)}, which onnx2cann did not write or which was edited since"
        raise Error(cause, "move those files away, or choose another folder")
    others = {name: digest for name, digest in earlier.items() if name not in files}
    with ExitStack() as unfinished:
        for name, chunks in {**wanted, MANIFEST: [json.dumps(others | digests, indent=1).encode()]}.items():
            file = unfinished.enter_context(writing(folder / name))
            file.writelines(chunks)
            file.flush()
    for name in present.keys() - digests.keys():
        if present[name] == earlier.get(name):
            (folder / name).unlink()
    return list(digests)


def digest_of(chunks: Chunks) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def _manifest(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _digest_of_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
