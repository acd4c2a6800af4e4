"""Has cffi generate _jobs.py, the Python side of c/jobs.h. Only the build runs this file; see setup.py."""

from pathlib import Path

from cffi import FFI

builder = FFI()
builder.cdef(Path("compiler/run/native/c/jobs.h").read_text())
builder.set_source("onnx2cann.compiler.run.native._jobs", None)  # no C: it needs neither a compiler nor Python.h
