"""The name of a project's symbols, library and CMake target."""

import keyword
import re
import sys
from dataclasses import dataclass

from onnx2cann.errors import Error

DEFAULT_PREFIX = "o2c"

# A name becomes NAME.h on an include path, libNAME.so, NAME.py and a CMake target, and must hide none of these.
_OWN = (
    "calls checksum detect detector elements files host_steps operators probe probes rotated runner sizes steps trial "
    "converted_weight topk views"
)
_CMAKE = "all clean debug general help install optimized package test edit_cache rebuild_cache package_source"
_LIBRARIES = (
    "acl aclnn ascendcl nnopbase opapi opapi_cv opapi_math opapi_nn runtime c dl gcc gcc_s m pthread rt z numpy"
)
_HEADERS = (
    "alloca assert complex ctype dlfcn endian features fenv float inttypes libintl limits memory setjmp spawn stdarg "
    "stdbool stddef stdint stdio stdlib strings syscall threads unistd wchar wctype"
)
_TAKEN = {*f"{_OWN} {_CMAKE} {_LIBRARIES} {_HEADERS}".split(), *sys.stdlib_module_names}


@dataclass(frozen=True)
class Naming:
    prefix: str = DEFAULT_PREFIX  # of the C functions

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", self.prefix):
            cause = f"--name: '{self.prefix}' cannot start the name of a C function"
            raise Error(cause, "use up to 64 lower-case letters, digits and underscores, with a letter first")
        if self.prefix in _TAKEN or keyword.iskeyword(self.prefix):
            cause = f"--name: '{self.prefix}' is taken by the project itself, or by C, CMake or Python"
            raise Error(cause, f"choose another, such as {self.prefix}_net")

    @property
    def library(self) -> str:
        """The CMake target, which is also the stem of the header and of the Python module."""
        return "model" if self.prefix == DEFAULT_PREFIX else self.prefix

    def target(self, program: str) -> str:
        """Returns the CMake target of a program. Those of two projects must differ, to be built together."""
        return program if self.prefix == DEFAULT_PREFIX else f"{self.prefix}_{program}"

    def file(self, name: str) -> str:
        """Returns what a file of project/ is called."""
        return name.replace("model", self.library) if name in ("model.h", "model.py") else name

    def source(self, text: str) -> str:
        """Returns a file of project/ with this name in place of the default."""
        replacements = {
            "o2c_": f"{self.prefix}_",
            "O2cModel": f"{self.prefix.capitalize()}Model",
            "O2C_MODEL_H": f"O2C_{self.library.upper()}_H",
            "model.h": self.file("model.h"),
            "libmodel.so": f"lib{self.library}.so",
        }
        pattern = "|".join(rf"\b{re.escape(word)}" for word in replacements)
        return re.sub(pattern, lambda match: replacements[match[0]], text)
