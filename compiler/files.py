"""Writes files whole or not at all."""

import errno
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from onnx2cann.errors import Error


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` only if the block ends without an exception."""
    target = Path(os.path.realpath(path))
    is_device = path.exists() and not path.is_file()  # such as /dev/stdout, which must not be replaced
    partial = path if is_device else target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
        if not is_device:
            partial.replace(target)
    except OSError as problem:
        cause = problem.strerror or problem  # NumPy raises some without a code
        raise Error(f"cannot write {path}: {cause}", "choose another path, or free some space") from None
    finally:
        if not is_device:
            with suppress(OSError):
                partial.unlink()


def require_writable(path: Path) -> None:
    """Refuses now what `writing` would refuse after a long piece of work. It leaves nothing behind."""
    try:
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.is_file() or not path.exists():
            folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
            tempfile.TemporaryFile(dir=folder).close()
    except OSError as problem:
        raise Error(f"cannot write {path}: {problem.strerror}", "choose another path") from None


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def file_stem(name: str) -> str:
    """Turns a tensor's name into a file name that is safe on every system."""
    encoding = sys.getfilesystemencoding()
    writable = name.encode(encoding, "replace").decode(encoding)
    safe = "".join(char if char.isalnum() or char in "-_." else "_" for char in writable)
    return safe.strip("._")[:60] or "tensor"
