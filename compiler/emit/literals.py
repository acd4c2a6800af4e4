"""Text, numbers and run-time sizes as C++."""

import math

from onnx2cann.lowering.ir.sizes import Dim


def c_string(text: str) -> str:
    """A literal that no text can break out of. '?' is escaped because of trigraphs."""
    content = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in content) + '"'


def c_comment(text: str) -> str:
    """A line comment that no text can end or continue."""
    return "// " + "".join(char if char.isprintable() and char not in "\\?" else "_" for char in text)


def c_list(numbers: tuple[int, ...]) -> str:
    return f"{{{', '.join(map(c_number, numbers))}}}"


def c_size(size: int) -> str:
    """A constant beyond int64 stands for "no limit", and saturates as the runtime's arithmetic does."""
    if not isinstance(size, Dim):
        return c_number(min(max(size, -(2**63)), 2**63 - 1))
    return " + ".join(map(" * ".join, size.spelled(c_size))).replace("+ -", "- ").replace("- 1 * ", "- ")


def c_number(number: float) -> str:
    if isinstance(number, Dim):
        return c_size(number)
    if isinstance(number, bool):
        return str(number).lower()
    if isinstance(number, int):
        return "INT64_MIN" if number == -(2**63) else f"{number}u" if number >= 2**63 else str(number)
    return repr(number) if math.isfinite(number) else repr(number).replace("inf", "INFINITY").replace("nan", "NAN")
