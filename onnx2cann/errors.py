"""The errors that onnx2cann raises on purpose."""

import difflib
import os
import re
import reprlib
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

MOST_CAUSES_SHOWN = 5
SEE_TRACEBACK = "set ONNX2CANN_TRACEBACK=1 to see the traceback"


def printable(text: str) -> str:
    """Escapes control characters, so that text from a model can neither start a line nor drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Suggests the nearest known name, or else lists the first few of them."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"did you mean '{by_lower_case[nearest[0]]}'?"
    names = list(by_lower_case.values())
    if not names:
        return "there are none"
    if len(names) > 8:
        names = [*names[:8], "..."]
    return f"choose from {', '.join(names)}"


class Error(Exception):
    """The base of every error raised on purpose. Its text gives the cause and a next step."""

    exit_status = 2

    def __init__(self, cause: str, help: str = "", details: Sequence[str] = ()) -> None:
        super().__init__(cause, help, tuple(details))
        self.cause, self.help, self.details = cause, help, tuple(details)

    def __str__(self) -> str:
        lines = [self.cause, *self.details]
        if self.help:
            lines.append(f"help: {self.help}")
        return "\n  ".join(map(printable, lines))


class OurFault(Error):
    """A fault in onnx2cann, and not in what it was given."""

    exit_status = 3


@dataclass(frozen=True)
class Blocker:
    """An ONNX node that cannot be lowered."""

    node: str
    op: str
    operands: str
    reasons: tuple[str, ...]
    help: str
    deciding_inputs: tuple[str, ...] = ()  # inputs of the model that it needs to be constant


class Cause(NamedTuple):
    """Blockers that share a reason, as messages show them."""

    title: str
    details: tuple[str, ...]


def by_cause(blockers: Iterable[Blocker]) -> list[Cause]:
    """Groups the blockers whose reasons differ only in names and numbers. The first of each speaks for it."""
    groups: dict[str, list[Blocker]] = {}
    for blocker in blockers:
        pattern = re.sub(r"'[^']*'|\[[^]]*]|\b\d+\b", "_", " ".join(blocker.reasons))
        groups.setdefault(pattern, []).append(blocker)
    causes = []
    for first, *others in groups.values():
        details = [*first.reasons, f"help: {first.help}"]
        if others:
            named = ", ".join(f"{other.op} '{other.node}'" for other in others[:2])
            details.insert(-1, f"the same blocks {len(others)} more: {named}{', ...' if others[2:] else ''}")
        causes.append(Cause(f"{first.op} '{first.node}' ({first.operands})", tuple(details)))
    return causes


def wants_traceback() -> bool:
    return bool(os.environ.get("ONNX2CANN_TRACEBACK"))


def place_of(problem: BaseException, file: str = "") -> str:
    """Returns where it was raised: the innermost place in `file`, if it passed through that."""
    frames = traceback.extract_tb(problem.__traceback__)
    frame = next((frame for frame in reversed(frames) if frame.filename == file), frames[-1])
    return f"{os.path.basename(frame.filename)}, line {frame.lineno}"


class UnsupportedError(Error):
    """The request is well formed, and the answer is no."""

    exit_status = 1


class LoweringError(UnsupportedError):
    """Some of the model's nodes have no legal aclnn form."""

    def __init__(self, model: str, soc: str, blockers: Sequence[Blocker], unchecked: int = 0) -> None:
        causes = by_cause(blockers)
        details = []
        for cause in causes[:MOST_CAUSES_SHOWN]:
            details += [cause.title, *(f"  {line}" for line in cause.details)]
        if hidden := causes[MOST_CAUSES_SHOWN:]:
            details.append(f"and {len(hidden)} more causes, which `onnx2cann check --format json` lists")
        if unchecked:
            details.append(f"{unchecked} later nodes depend on these, so only their operator type was checked")
        count = "1 node blocks" if len(blockers) == 1 else f"{len(blockers)} nodes block"
        super().__init__(f"cannot lower {model} for {soc}: {count} it", details=details)
        self.args = (model, soc, tuple(blockers), unchecked)  # lets the error cross a process boundary
        self.blockers = tuple(blockers)


def refuse(name: str, value: object, wanted: str) -> NoReturn:
    raise Error(f"{name} cannot be {reprlib.repr(value)}", f"give {wanted}")
