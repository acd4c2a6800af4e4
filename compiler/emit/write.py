"""Chooses the project's files, and writes them."""

import zlib
from collections.abc import Mapping
from functools import reduce
from importlib import resources
from pathlib import Path

from onnx2cann.compiler.emit.calls import calls_source, can_be_captured, runtime_headers
from onnx2cann.compiler.emit.naming import Naming
from onnx2cann.compiler.emit.operators import operators_header
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.own_files import Chunks, digest_of, write_own_files
from onnx2cann.compiler.store.layout import weight_chunks

# The files of project/, by who needs them.
_ALWAYS = (
    *("calls.h", "checksum.h", "files.h", "handles.cpp", "model.cpp", "model.h", "runner.cpp"),
    *("steps.cpp", "steps.h", "views.cpp", "views.h"),
)
_FEATURES = (
    *("converted_weight.h", "host_steps.cpp", "host_steps.h", "replay.cpp", "rotated.cpp", "rotated.h"),
    *("sizes.cpp", "sizes.h", "topk.h"),
)
RUNNER_SOURCES = (*_ALWAYS, *_FEATURES)  # with which any model's runner can be built
# A program NAME is built from these, and from a file that is written for the model.
_PROGRAMS = {
    "detector.cpp": ("detect", ("detect.cpp", "detect.h", "elements.h")),
    "probes.cpp": ("probe", ("probe.cpp", "probe.h", "trial.cpp", "trial.h", "elements.h")),
}
_DEFAULT_NAMING = Naming()


def emit_project(
    module: Module, folder: Path, naming: Naming = _DEFAULT_NAMING, programs: Mapping[str, str] | None = None
) -> list[str]:
    """Writes the project and returns its file names. `programs` may hold the text of probes.cpp and of detector.cpp."""
    programs = programs or {}
    weights = list(weight_chunks(module.weights))
    digest = digest_of(weights)
    crc = reduce(lambda crc, chunk: zlib.crc32(chunk, crc), weights, 0)
    features = _features(module)
    copied = [*_ALWAYS, *features, "model.py"]
    cmake = project_file("CMakeLists.txt")
    for generated in programs:
        program, sources = _PROGRAMS[generated]
        copied += sources
        cmake += "\n" + project_file(f"{program}.cmake")

    texts = {naming.file(name): naming.source(project_file(name)) for name in copied}
    texts["CMakeLists.txt"] = _filled_in(cmake, naming, features)
    texts["calls.cpp"] = calls_source(module, digest, crc)
    texts["operators.h"] = operators_header(module)
    files: dict[str, Chunks | None] = dict.fromkeys(_optional_files())  # which an earlier model may have left
    files |= {name: [text.encode(errors="replace")] for name, text in {**texts, **programs}.items()}
    files["weights.bin"] = [*weights, digest.encode()]
    return write_own_files(folder, files)


def project_file(name: str) -> str:
    return (resources.files(__package__) / "project" / name).read_text("utf-8")


def _features(module: Module) -> list[str]:
    """Returns those of _FEATURES that the model uses."""
    stems = {header.removesuffix(".h") for header in runtime_headers(module)}
    if can_be_captured(module):
        stems.add("replay")
    return [name for name in _FEATURES if Path(name).stem in stems]


def _optional_files() -> list[str]:
    of_programs = [name for _, sources in _PROGRAMS.values() for name in sources]
    return [*_FEATURES, *_PROGRAMS, *of_programs, "model.h", "model.py"]


def _filled_in(cmake: str, naming: Naming, features: list[str]) -> str:
    sources = ["calls.cpp", "model.cpp", *(name for name in features if name.endswith(".cpp"))]
    words = {"LIBRARY": naming.library, "PREFIX": naming.prefix, "SOURCES": " ".join(sources)}
    words |= {program.upper(): naming.target(program) for program in ("runner", "probe", "detect")}
    for placeholder, word in words.items():
        cmake = cmake.replace(f"@{placeholder}@", word)
    return cmake
