"""The errors that onnx2cann raises on purpose."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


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


@dataclass(frozen=True)
class Blocker:
    """An ONNX node that cannot be lowered."""

    node: str
    op: str
    operands: str
    reasons: tuple[str, ...]
    help: str
    deciding_inputs: tuple[str, ...] = ()  # inputs of the model that it needs to be constant


class UnsupportedError(Error):
    """The request is well formed, and the answer is no."""

    exit_status = 1


class LoweringError(UnsupportedError):
    """Some of the model's nodes have no legal aclnn form."""

    def __init__(self, model: str, soc: str, blockers: Sequence[Blocker], unchecked: int = 0) -> None:
        details = []
        for blocker in blockers:
            details.append(f"{blocker.op} '{blocker.node}' ({blocker.operands})")
            details += [f"  {reason}" for reason in blocker.reasons]
            details.append(f"  help: {blocker.help}")
        if unchecked:
            details.append(f"{unchecked} later nodes depend on these, so only their operator type was checked")
        count = "1 node blocks" if len(blockers) == 1 else f"{len(blockers)} nodes block"
        super().__init__(f"cannot lower {model} for {soc}: {count} it", details=details)
        self.args = (model, soc, tuple(blockers), unchecked)  # lets the error cross a process boundary
        self.blockers = tuple(blockers)
