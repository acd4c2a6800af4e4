"""How a lowering rule, or a call's parameter check, says no."""

from enum import IntEnum

from onnx2cann.lowering.ir.dtypes import DType


class Decline(Exception):
    """A rule does not apply. Nothing that it built is kept, and the next rule is tried."""

    def __init__(self, reason: str, help: str = "") -> None:
        super().__init__(reason)
        self.help = help
        self.causes: tuple[Decline, ...] = (self,)  # one for each alternative that was tried


class Status(IntEnum):
    """What an aclnn GetWorkspaceSize function returns."""

    NULL_POINTER = 161001
    INVALID_PARAMETER = 161002
    RUNTIME_ERROR = 361001  # also an unsupported chip


class Refusal(Decline):
    """The vendor's checks or documented limits reject a call."""

    def __init__(self, reason: str, status: Status, source: str, dtype: DType | None = None) -> None:
        super().__init__(f"{reason} ({status.value}; {source})")
        self.status = status
        self.dtype = dtype  # the element type at fault, if that is the cause


class Broken(Decline):
    """The vendor's checks accept a call, but it is reported broken or has failed on the user's board."""

    def __init__(self, reason: str, help: str, *, on_board: bool, dtype: DType | None = None) -> None:
        super().__init__(reason, help)
        self.on_board = on_board
        self.dtype = dtype  # an element type in place of which a wider one is worth a try


class KernelFault(Exception):
    """A kernel met data that it cannot take, such as an index out of range."""
