"""Why a node of the user's file has no call of its own."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """The values are stored in .cann files."""

    CUT_OFF = "cut off"  # by --out-nodes
    DEAD = "dead"  # already in the file
    UNUSED = "unused"  # once shapes, constants and branches are known
    CONSTANT = "constant"
    IDENTITY = "identity"
    DUPLICATE = "duplicate"
    FOLDED = "folded"
    VIEW = "view"
    EMPTY = "empty"
    SIZES = "sizes"  # arithmetic on run-time sizes
    IN_PLACE = "in place"  # a Concat or a copy, into whose result the calls before it write


class Fate(NamedTuple):
    """A pass records this as what holds if the node gets no call. A later pass knows better, and overwrites it."""

    reason: Reason
    other: str = ""  # the node that it duplicates or is folded into, or the tensor that it passes on or views
