"""The colours in which results are drawn."""

DIFFERENCE = (255, 0, 0)
_PALETTE = ("e69f00", "56b4e9", "009e73", "f0e442", "7fa6ff", "cc79a7", "b79ce0", "a6d854")


def colour(label: int) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(_PALETTE[label % len(_PALETTE)])
    return red, green, blue
