"""A stream of the host device, and the restrictions on capturing one."""

from dataclasses import dataclass, field

from onnx2cann.compiler.run.host.status import (
    CAPTURE_INVALIDATED,
    STREAM_CAPTURED,
    STREAM_NOT_CAPTURED,
    Failure,
    require,
)
from onnx2cann.lowering.declare.op import Op

_MODES = _GLOBAL, _THREAD_LOCAL, _RELAXED = range(3)


@dataclass
class Capture:
    context: int
    allows_copies: bool
    ops: list[Op] = field(default_factory=list)
    blocks: set[int] = field(default_factory=set)  # the allocations that must outlive it
    is_invalid: bool = False

    def forbid(self, what: str, status: int) -> None:
        """Fails the function, and with it the whole capture."""
        self.is_invalid = True
        raise Failure(status, f"{what} is not allowed during a capture")


@dataclass
class Stream:
    context: int
    queue: list[Op] = field(default_factory=list)  # launched, and not yet run
    capture: Capture | None = None

    def launch(self, ops: list[Op], blocks: set[int]) -> None:
        if self.capture is None:
            self.queue += ops
        else:
            self.capture.ops += ops
            self.capture.blocks |= blocks

    def begin_capture(self, mode: int) -> None:
        require(mode in _MODES, f"{mode} is not a mode of capture")
        require(self.capture is None, "the stream is being captured already", STREAM_CAPTURED)
        self.capture = Capture(self.context, allows_copies=mode == _RELAXED)

    def end_capture(self) -> Capture:
        capture, self.capture = self.capture, None
        if capture is None:
            raise Failure(STREAM_NOT_CAPTURED, "the stream is not being captured")
        require(not capture.is_invalid, "a forbidden function has spoilt the capture", CAPTURE_INVALIDATED)
        return capture
