"""Keeps the oracle's outputs on disk, for comparisons that repeat on the same samples. Processes can share it."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from onnx2cann.compiler.files import writing
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array

MOST_BYTES = 2**31


def cached(folder: Path | None, key: str, compute: Callable[[], list[Array]]) -> list[Array]:
    if folder is None or not folder.is_dir():  # a worker on another machine does not see it
        return compute()
    path, full = folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.npz", folder / "full"
    if path.exists():
        with np.load(path) as content:
            return list(content.values())
    arrays = compute()
    with suppress(Error, OSError):  # a full disk only costs time
        if not full.exists():
            with writing(path) as file:
                np.savez(file, *arrays)
            if sum(item.stat().st_size for item in folder.glob("*.npz")) > MOST_BYTES:
                full.touch()
    return arrays
