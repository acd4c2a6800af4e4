"""Text, numbers and run-time sizes as C++."""

from collections.abc import Iterable

from onnx2cann.lowering.ir.sizes import Dim, Shape, Size

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


def c_string(text: str) -> str:
    """Returns a literal that no text can break out of. '?' is escaped because of trigraphs."""

    def escaped(byte: int) -> str:
        is_plain = 32 <= byte < 127 and byte not in b'"\\?'
        return chr(byte) if is_plain else f"\\{byte:03o}"

    return '"' + "".join(map(escaped, text.encode(errors="replace"))) + '"'


def c_comment(text: str) -> str:
    """Returns a line comment that no text can end or continue."""
    return "// " + "".join(char if char.isprintable() and char not in "\\?" else "_" for char in text)


def c_braces(items: Iterable[object]) -> str:
    """Returns an initialiser list of items that are C++ already."""
    return "{" + ", ".join(map(str, items)) + "}"


def c_list(sizes: Shape) -> str:
    return c_braces(map(c_number, sizes))


def c_size(size: Size) -> str:
    """Returns a size as an expression. A constant beyond int64 means "no limit", and saturates as sizes.cpp does."""
    if not isinstance(size, Dim):
        return c_number(min(max(size, INT64_MIN), INT64_MAX))
    terms = [" * ".join(factors) for factors in size.spelled(c_size)]
    return " + ".join(terms).replace("+ -", "- ").replace("- 1 * ", "- ")


def c_number(number: float | Dim) -> str:
    if isinstance(number, Dim):
        return c_size(number)
    if isinstance(number, bool):
        return str(number).lower()
    if isinstance(number, int):
        if number == INT64_MIN:
            return "INT64_MIN"  # C++ has no literal for it
        return f"{number}u" if number > INT64_MAX else str(number)
    return repr(number).replace("inf", "INFINITY").replace("nan", "NAN")
