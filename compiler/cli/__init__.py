"""The command line. Commands import what they need when they run, so that --help is quick."""

import os
import signal
import sys

from onnx2cann.compiler.cli.atc_flags import without_atc_flags
from onnx2cann.compiler.cli.commands import app
from onnx2cann.errors import SEE_TRACEBACK, Error, OurFault, place_of, wants_traceback

# The statuses by which a shell reports death by these signals.
_INTERRUPTED, _BROKEN_PIPE = 130, 141


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that unfinished files are removed
    try:
        try:
            app(without_atc_flags(app, sys.argv[1:]), prog_name="onnx2cann")
        finally:
            sys.stdout.flush()
    except Error as refusal:
        _fail(refusal)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except MemoryError:
        _fail(Error("out of memory", "use smaller input shapes, or cut the model with --out-nodes"))
    except OSError as problem:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try to flush again as it exits
        if isinstance(problem, BrokenPipeError):
            sys.exit(_BROKEN_PIPE)
        _fail(Error(f"{problem.filename or 'standard output'}: {problem.strerror}", "check the path and free space"))
    except Exception as problem:
        if wants_traceback():
            raise
        cause = f"a fault in onnx2cann: {problem!r} ({place_of(problem)})"
        _fail(OurFault(cause, f"please report it; {SEE_TRACEBACK}"))


def _fail(error: Error) -> None:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(error.exit_status)
