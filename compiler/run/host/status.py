"""The runtime's status codes, and the exception that carries one."""

INVALID_PARAMETER = 100000
REPEAT_INITIALIZE = 100002
INVALID_DEVICE = 107001
NO_CONTEXT = 107002
STREAM_OF_ANOTHER_CONTEXT = 107003
STREAM_CAPTURED = 107027
STREAM_NOT_CAPTURED = 107029
FORBIDDEN_IN_CAPTURE = 107030
FEATURE_NOT_SUPPORTED = 207000
CORE_EXCEPTION = 507015
CAPTURE_INVALIDATED = 507903
INNER_ERROR = 561000
INNER_NULL_POINTER = 561103


class Failure(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def require(holds: bool, message: str, status: int = INVALID_PARAMETER) -> None:
    if not holds:
        raise Failure(status, message)
