"""Runs the C++ compiler, and keeps what it builds under the checksum of what went in."""

import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from onnx2cann.errors import Error


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def run_compiler(folder: Path, *arguments: str | Path) -> None:
    command = [*_compiler(), "-std=c++17", "-pthread", "-Wall", "-Wextra", *map(str, arguments)]
    try:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    except OSError as problem:
        cause = f"cannot run the C++ compiler '{command[0]}': {problem.strerror}"
        raise Error(cause, "install g++ or clang++, or name one in CXX") from None
    if result.returncode != 0:
        raise Error("the C++ compiler failed", "it needs C++17, as from g++ 9", result.stderr.splitlines()[:20])


def cached_build(kind: str, files: Mapping[str, str], build: Callable[[Path], None]) -> Path:
    """Returns a folder in which `build` has run on `files`. It appears whole, so that processes may race for it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onnx2cann").absolute()
    key = hashlib.sha256(repr((sorted(files.items()), _compiler(), platform.machine())).encode()).hexdigest()
    folder = cache / f"{kind}-{key[:24]}"
    if folder.is_dir():
        return folder
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            work = Path(scratch, kind)
            for name, text in files.items():
                (work / name).parent.mkdir(parents=True, exist_ok=True)
                (work / name).write_text(text, encoding="utf-8")
            build(work)
            with suppress(OSError):  # another process was first
                work.rename(folder)
    except OSError as problem:
        cause = f"cannot build in {cache}: {problem.strerror}"
        raise Error(cause, "set XDG_CACHE_HOME to a writable folder with free space") from None
    return folder
