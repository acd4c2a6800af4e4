"""Writes the whole project of `emit`."""

from collections.abc import Mapping
from pathlib import Path

from onnx2cann.compiler.deploy.detector import NoExample, detector_source, find_detector
from onnx2cann.compiler.deploy.probes import probes_source
from onnx2cann.compiler.emit.naming import Naming
from onnx2cann.compiler.emit.write import emit_project
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.store.read import is_program_file
from onnx2cann.passes.read.load import load_model


def write_project(
    module: Module, folder: Path, naming: Naming, metadata: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """Returns the files' names, and what the user should know about them."""
    probes, left_out = probes_source(module)
    programs = {"probes.cpp": probes}
    notes = [f"--probe leaves out {call}" for call in left_out]
    if detection := find_detector(module, metadata):
        try:
            programs["detector.cpp"] = detector_source(module, detection)
            notes.append(_example_note(module))
        except NoExample as reason:
            notes.append(f"there is no example for this detector, since {reason}")
    return emit_project(module, folder, naming, programs), notes


def _example_note(module: Module) -> str:
    if module.variants[0].pixels:
        return "detect.cpp is an example that goes from a frame to its boxes"
    return "detect.cpp is an example that gives boxes in the input's pixels; for a photo's, add --pixels and --frame"


def metadata_of(path: Path, is_cut: bool) -> dict[str, str]:
    """Returns what an ONNX file says of its task and its classes. A .cann file does not keep that."""
    if is_program_file(path):
        return {}
    metadata = {entry.key: entry.value for entry in load_model(path).proto.metadata_props}
    if is_cut:
        metadata.pop("task", None)  # it speaks of the whole model's outputs
    return metadata
