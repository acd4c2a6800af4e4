"""Parses the shapes, names and numbers that people type."""

import re

from onnx2cann.errors import Error

# What a Chinese input method types in place of ASCII, and the multiplication sign.
_FULL_WIDTH_OFFSET = 0xFEE0
_TO_ASCII = str.maketrans(
    {
        **{chr(ord(char) + _FULL_WIDTH_OFFSET): char for char in ":;,.-()[]0123456789"},
        "\N{IDEOGRAPHIC COMMA}": ",",
        "\N{IDEOGRAPHIC SPACE}": " ",
        "\N{MULTIPLICATION SIGN}": "x",
    }
)


def sizes(text: str, flag: str) -> tuple[int, ...]:
    """Parses 1,3,640,640 or 1x3x640x640, with or without brackets and spaces."""
    bare = text.translate(_TO_ASCII).strip(" \t()[]\"'")
    items = [item for item in re.split(r"[\s,xX*]+", bare) if item]
    if not all(re.fullmatch(r"-1|[0-9]{1,12}", item) for item in items):
        raise Error(f"{flag}: '{text}' is not a list of sizes", "write whole numbers, as in 1,3,640,640")
    return tuple(map(int, items))


def numbers(text: str, flag: str) -> tuple[float, ...]:
    """Parses 0.485,0.456,0.406, where a number may be a fraction such as 1/255."""
    try:
        items = re.split(r"[\s,]+", text.translate(_TO_ASCII).strip(" ,()[]"))
        return tuple(map(_number, items))
    except (ValueError, ZeroDivisionError):
        raise Error(f"{flag}: '{text}' is not a list of numbers", "write them as in 0.485,0.456,0.406") from None


def _number(text: str) -> float:
    numerator, _, denominator = text.partition("/")
    return float(numerator) / float(denominator or 1)


def entries(texts: list[str]) -> list[str]:
    """Returns the items of a flag that may be repeated, or hold several separated by semicolons."""
    return [item.strip() for text in texts for item in re.split("[;\N{FULLWIDTH SEMICOLON}]", text) if item.strip()]


def input_shapes(texts: list[str], inputs: list[str]) -> dict[str, tuple[int, ...]]:
    """Parses `name:sizes` entries. The name may hold colons, and may be left out if the model has one input."""
    shapes = {}
    for entry in entries(texts):
        match = re.fullmatch(r"(?P<name>.*)[:=\N{FULLWIDTH COLON}](?P<sizes>.*)", entry, re.DOTALL)
        if match:
            name, dimensions = match["name"].strip(), match["sizes"]
        elif len(inputs) == 1:
            name, dimensions = inputs[0], entry
        else:
            raise Error(f"--input-shape: '{entry}' does not name an input", f"write NAME:{entry}, for one of {inputs}")
        if name not in inputs and name.translate(_TO_ASCII) in inputs:
            name = name.translate(_TO_ASCII)
        if name in shapes:
            raise Error(f"--input-shape: '{name}' is given twice", "give one shape for each input")
        shapes[name] = sizes(dimensions, "--input-shape")
    return shapes
