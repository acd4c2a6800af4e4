"""Reads an ONNX file, and says what it is if it is something else."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from onnx2cann.errors import Error
from onnx2cann.passes.read.weights import WeightReader

ModelSource = str | os.PathLike[str] | onnx.ModelProto

MAX_MESSAGE_BYTES = 2**31  # protobuf's limit
_LOOKALIKES = {
    b"version https://git-lfs": ("is a Git LFS pointer, not the model", "fetch it with `git lfs pull`"),
    b"PK\x03\x04": ("is a zip archive, such as a PyTorch checkpoint", "export the model to ONNX first"),
    b"\x80\x02": ("is a pickle, such as a PyTorch checkpoint", "export the model to ONNX first"),
    b"IMOD": ("is an Ascend .om file", "pass the ONNX file that it was made from"),
    b"\x89HDF": ("is an HDF5 file, such as a Keras model", "export the model to ONNX first"),
    b"\x89CANN": ("is a compiled program", "pass the ONNX file that it was made from"),
    b"<": ("is a web page or XML, not a model", "download the model again"),
}


@dataclass(frozen=True)
class ModelFile:
    proto: onnx.ModelProto  # external weights are not loaded into it
    path: Path | None

    @property
    def label(self) -> str:
        return str(self.path) if self.path else "the model"

    def weight_reader(self) -> WeightReader:
        return WeightReader(self.label, self.path.parent if self.path else None)

    @property
    def files(self) -> set[Path]:
        """The ONNX file, and those that hold its weights."""
        return {self.path, *self.weight_files} if self.path else set()

    @property
    def weight_files(self) -> set[Path]:
        if self.path is None:
            return set()
        entries = (entry for tensor in _tensors(self.proto.graph) for entry in tensor.external_data)
        return {self.path.parent / entry.value for entry in entries if entry.key == "location"}


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from _tensors(attribute.g) if attribute.HasField("g") else [attribute.t]


def load_model(source: ModelSource) -> ModelFile:
    if isinstance(source, onnx.ModelProto):
        return ModelFile(source, None)
    if not isinstance(source, str | os.PathLike):
        raise Error(f"a {type(source).__name__} is not a model", "pass a path or an onnx.ModelProto")
    path = Path(source)
    try:
        size = path.stat().st_size or MAX_MESSAGE_BYTES  # a pipe has no size
        with path.open("rb") as file:
            content = file.read(min(size, MAX_MESSAGE_BYTES))
    except (OSError, ValueError) as problem:
        cause = getattr(problem, "strerror", problem)
        raise Error(f"cannot read {path}: {cause}", "check the path of the ONNX file") from None
    if not content:
        raise Error(f"{path} is empty", "export or copy the model again")
    for magic, (cause, next_step) in _LOOKALIKES.items():
        if content.startswith(magic):
            raise Error(f"{path} {cause}", next_step)
    try:
        proto = onnx.ModelProto.FromString(content)
    except (DecodeError, UnicodeDecodeError):
        proto = onnx.ModelProto()
    if not proto.HasField("graph") or not _is_text(proto):
        raise Error(f"{path} is not an ONNX model, or is cut short", "export or copy the model again")
    return ModelFile(proto, path)


def _is_text(message: Any) -> bool:
    """Whether every name is valid UTF-8. Protobuf hands over the others as bytes."""
    if isinstance(message, onnx.TensorProto):  # listing its fields would copy its data
        return isinstance(message.name, str) and all(map(_is_text, message.external_data))
    for field, content in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE) and field.name not in ("doc_string", "value_info"):
            for item in content if field.is_repeated else [content]:
                if not (_is_text(item) if field.type == field.TYPE_MESSAGE else isinstance(item, str)):
                    return False
    return True
