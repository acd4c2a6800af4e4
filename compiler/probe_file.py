"""Reads the JSON files that `runner --probe` writes on a board."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from onnx2cann.errors import Error
from onnx2cann.lowering.target.board import Board, Result, Trial
from onnx2cann.lowering.target.chips import Chip, find_chip
from onnx2cann.passes.read.weights import file_bytes

FORMAT = 1
MAX_BYTES = 64 * 2**20
_MAX_SECONDS = 1e6
_NEXT_STEP = "give the file that `runner --probe FILE` wrote on the board"


class Probe(NamedTuple):
    path: Path
    chip: Chip
    toolkit: str
    trials: list[Trial]


def on_board(chip: Chip, paths: Sequence[Path]) -> Chip:
    """Returns the chip with what these probes found. All must be of its family."""
    probes = [read_probe(path) for path in paths]
    for probe in probes:
        if probe.chip.family is not chip.family:
            cause = f"{probe.path} is a probe of {probe.chip.name}, which says nothing of {chip.name}"
            raise Error(cause, f"compile with --soc {probe.chip.name}, or leave out that --board")
    if not probes:
        return chip
    labels = dict.fromkeys(f"{probe.chip.name}, toolkit {probe.toolkit}" for probe in probes)
    return replace(chip, board=Board((trial for probe in probes for trial in probe.trials), "; ".join(labels)))


def read_probe(path: Path) -> Probe:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Error(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a probe", _NEXT_STEP)
        return _probe(path, json.loads(bytes(file_bytes(path))))
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}", "check the path given to --board") from None
    except (ValueError, RecursionError) as problem:
        raise Error(f"{path} is not a board's probe: {problem}", _NEXT_STEP) from None


def _probe(path: Path, content: object) -> Probe:
    version = _field(content, "format", "the file", int)
    if version != FORMAT:
        cause = f"{path} has format {version}, and this release reads format {FORMAT}"
        raise Error(cause, "emit and probe the project again with this release")
    soc = _field(content, "soc", "the file", str)
    try:
        chip = find_chip(soc)
    except Error:
        raise ValueError(f"'{soc[:40]}' is not a known chip") from None
    toolkit = _field(content, "toolkit", "the file", str, optional=True) or "unknown"
    calls = _field(content, "calls", "the file", list)
    return Probe(path, chip, toolkit[:40], [_trial(call, f"call {n}", path.name) for n, call in enumerate(calls)])


def _trial(call: object, place: str, source: str) -> Trial:
    result = _field(call, "result", place, str)
    if result not in list(Result):
        raise ValueError(f"the result of {place} is none of {', '.join(Result)}")
    seconds = _field(call, "seconds", place, int, float, optional=True)
    if seconds is not None and not 0 <= seconds <= _MAX_SECONDS:
        raise ValueError(f"the seconds of {place} are not a time")
    return Trial(
        key=_field(call, "key", place, str),
        function=_field(call, "op", place, str),
        strided=_field(call, "strided", place, bool),
        result=Result(result),
        status=_field(call, "status", place, int, optional=True),
        seconds=seconds,
        source=source,
    )


def _field(owner: object, name: str, place: str, *kinds: type, optional: bool = False) -> Any:
    if not isinstance(owner, dict):
        raise ValueError(f"{place} is not a JSON object")
    value = owner.get(name)
    if value is None and not optional:
        raise ValueError(f"{place} has no '{name}'")
    if value is not None and type(value) not in kinds:
        raise ValueError(f"'{name}' of {place} has the wrong type")
    return value
