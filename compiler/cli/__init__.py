"""The command line. Commands import what they need when they run, so that --help is quick."""

import os
import signal
import sys

from onnx2cann.compiler.cli.commands import app
from onnx2cann.errors import Error

# The statuses by which a shell reports death by these signals.
_INTERRUPTED, _BROKEN_PIPE = 130, 141


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that unfinished files are removed
    try:
        try:
            app(prog_name="onnx2cann")
        finally:
            sys.stdout.flush()
    except Error as error:
        _fail(error)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except MemoryError:
        _fail(Error("out of memory", "use smaller input shapes, or cut the model with --out-nodes"))
    except OSError as problem:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try to flush again as it exits
        if isinstance(problem, BrokenPipeError):
            sys.exit(_BROKEN_PIPE)
        _fail(Error(f"{problem.filename or 'standard output'}: {problem.strerror}", "check the path and free space"))


def _fail(error: Error) -> None:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(error.exit_status)
