"""Finds the dump files of one run of a .om, at any depth of ais_bench's and aclmdlSetDump's folders."""

import csv
import os
import re
from pathlib import Path
from typing import NamedTuple

from onnx2cann.errors import Error

MAX_FILES = 200_000
MAX_DEPTH = 10
MAX_MAPPING_BYTES = 2**26
_MAPPING = "mapping.csv"  # the true names of the files that got a number, since their own was too long
_NAME = re.compile(r"[^.]+\.(?P<node>[^.]+)(?P<task>(\.\d{1,20}){1,2})\.(?P<time>\d{10,20})(?P<slice>(\.\d{1,20})*)")
_TIME = re.compile(r"\d{14,}")


class DumpFile(NamedTuple):
    time: int
    node: str
    task: str
    path: Path


def find_steps(root: Path) -> list[Path]:
    """Returns the folders that hold dump files. Each is one execution of a model."""
    steps = []
    for parent, folders, names in os.walk(root):
        if len(Path(parent).relative_to(root).parts) >= MAX_DEPTH:
            folders.clear()
        if any(map(_NAME.fullmatch, names)):
            steps.append(Path(parent))
    return steps


def last_step(steps: list[Path]) -> Path:
    """Chooses among `<time>/<device>/<model>/<id>/<step>`: the newest time, and its last step. Earlier ones warm up."""

    def time(step: Path) -> int:
        return next((int(part) for part in reversed(step.parts) if _TIME.fullmatch(part)), 0)

    newest_time = max(map(time, steps))
    first, *others = sorted(step for step in steps if time(step) == newest_time)
    for other in others:
        if other.parent != first.parent or not (first.name + other.name).isdecimal():
            raise Error(f"both {first} and {other} hold a .om's dump", "give --against only one model and device")
    return max([first, *others], key=lambda step: (len(step.name), step.name))


def list_files(step: Path) -> list[DumpFile]:
    """Returns the dump files of one folder, oldest first."""
    true_names, files = _true_names(step / _MAPPING), []
    for path in step.iterdir():
        if (match := _NAME.fullmatch(true_names.get(path.name, path.name))) is None:
            continue
        if not path.is_file():
            raise Error(f"the dump file {path} is not a regular file", "copy it from the board again, or remove it")
        files.append(DumpFile(int(match["time"]), match["node"], match["task"] + match["slice"], path))
        if len(files) > MAX_FILES:
            raise Error(f"{step} holds over {MAX_FILES} dump files", "dump one sample into an empty folder")
    return sorted(files)


def _true_names(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    next_step = "copy it from the board again, or remove it"
    if path.stat().st_size > MAX_MAPPING_BYTES:
        raise Error(f"{path} is over the limit of {MAX_MAPPING_BYTES >> 20} MiB", next_step)
    try:
        with path.open(encoding="utf-8", newline="") as file:
            return dict(filter(None, csv.reader(file)))
    except (OSError, ValueError, csv.Error) as problem:
        raise Error(f"cannot read {path} as pairs of a number and a file name: {problem}", next_step) from None
