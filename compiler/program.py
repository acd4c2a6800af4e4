"""The public face of a compiled model."""

import html
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy.typing as npt

from onnx2cann.compiler.arguments import as_path
from onnx2cann.compiler.keep_list import KeepList
from onnx2cann.compiler.module import Module
from onnx2cann.compiler.options import IDLE_PREPROCESSING, Options, Probes
from onnx2cann.compiler.pipeline import build
from onnx2cann.compiler.run.feeds import match_feeds
from onnx2cann.compiler.run.host.run import run_emitted
from onnx2cann.compiler.run.simulate.machine import Simulator
from onnx2cann.compiler.store.read import module_from_bytes, read_module
from onnx2cann.compiler.store.write import module_to_bytes, write_module
from onnx2cann.compiler.view.describe import describe
from onnx2cann.compiler.view.formats import render_view
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.lowering.target.chips import DEFAULT_CHIP
from onnx2cann.passes.read.load import ModelSource, load_model
from onnx2cann.passes.read.weights import MappedFiles


class Program:
    """A model as aclnn calls for one chip. `onnx2cann.compile` and `onnx2cann.load` make one."""

    def __init__(self, module: Module, source: ModelSource | None = None, mapped: Iterable[Path] = ()) -> None:
        self._module, self._source = module, source
        self._mapped_files = MappedFiles(mapped)
        self._simulator = Simulator(module)

    def run(self, inputs: Mapping[str, npt.ArrayLike], device: str = "sim") -> dict[str, Array]:
        """Returns the outputs by name, in the model's own types. Safe to call from several threads.

        "sim" is the simulator. "host" and "npu" build the emitted C++ and run it: against an implementation of
        CANN for this machine, or against the toolkit at ASCEND_HOME_PATH.
        """
        variant, feeds = match_feeds(self._module, inputs)
        self._mapped_files.require_unchanged()
        if device not in ("sim", "host", "npu"):
            raise Error(f"'{device}' is not a device", "choose sim, host or npu")
        if device != "sim":
            return run_emitted(self._module, variant, feeds, device)
        return self._simulator.run(variant, feeds)

    def describe(self) -> dict[str, Any]:
        """Returns the calls, their arguments and the memory that they need, in JSON's types."""
        return describe(self._module)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .cann file, whole or not at all."""
        self._mapped_files.require_unchanged()
        write_module(self._module, as_path("path", path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (module_to_bytes(self._module), self._source)

    def __repr__(self) -> str:
        return f"<Program of {len(self._module.routine.calls)} calls for {self._module.chip.name}>"

    def _repr_html_(self) -> str:
        """A notebook shows the graph's page, in a frame of its own so that neither restyles the other."""
        page = render_view(self._module, "Program", "html", "aclnn", "", None).decode()
        return f'<iframe sandbox="allow-scripts" width="100%" height="640" srcdoc="{html.escape(page)}"></iframe>'


def _unpickled(content: bytes, source: ModelSource | None) -> Program:
    return Program(module_from_bytes(content), source)


def parts_of(program: Program) -> tuple[Module, ModelSource | None]:
    """Returns its calls, and the model that it was compiled from unless it was loaded."""
    return program._module, program._source


def compile(
    model: ModelSource,
    soc: str = DEFAULT_CHIP.name,
    precision: str = "origin",
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    *,
    out_nodes: Sequence[str] = (),
    strict: bool = False,
    dynamic_batch_size: Sequence[int] = (),
    dynamic_image_size: Sequence[Sequence[int]] = (),
    keep_dtype: KeepList = (),
    resize_strategy: str = "auto",
    max_dim: int | None = None,
    dynamic_dims: Sequence[Sequence[int]] = (),
    pixels: str | None = None,
    frame: Sequence[int] = (),
    frame_stride: Sequence[int] | int = (),
    color_matrix: str | None = None,
    aipp: str | os.PathLike[str] | None = None,
    preset: str | None = None,
    letterbox: bool | None = None,
    scale: float | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    bgr: bool | None = None,
    board: Probes = None,
) -> Program:
    """Lowers an ONNX file or ModelProto to aclnn calls for the chip `soc`.

    `input_shapes` sizes the inputs' free dimensions. `out_nodes` names nodes or tensors at which to cut the
    model. `strict` refuses calls that the vendor's tables do not list for the chip. The two dynamic
    options compile a variant for each batch size and each (height, width); a run picks by its inputs.
    `dynamic_dims` instead lists, for each variant, a length for every -1 in `input_shapes`.
    `keep_dtype` is a file or a list that names the nodes which a reduced `precision` leaves alone.
    `resize_strategy` forces one way of lowering Resize, in place of the one with the lowest estimated time.
    `max_dim` bounds a length that depends on the data where the graph does not; by default it is twice the
    inputs' largest dimension, and at least 1024.
    `board` is one or several files of `runner --probe`; the calls that failed there are avoided.

    With `pixels`, such as "bgr" or "nv12", the program takes a camera's bytes and prepares them as `preset`,
    `letterbox`, `scale`, `mean`, `std` and `bgr` say. `frame` is their (width, height) if that is not the model's, and
    `frame_stride` the same with the padding. `aipp` is an AIPP file, whose arithmetic the program then follows.
    """
    camera = {
        "pixels": pixels,
        "frame": frame,
        "frame_stride": frame_stride,
        "color_matrix": color_matrix,
        "aipp": aipp,
    }
    pictures = {"preset": preset, "letterbox": letterbox, "scale": scale, "mean": mean, "std": std, "bgr": bgr}
    options = replace(
        Options.named(camera | pictures),
        soc=soc,
        precision=precision,
        input_shapes=input_shapes,
        out_nodes=out_nodes,
        strict=strict,
        dynamic_batch_size=dynamic_batch_size,
        dynamic_image_size=dynamic_image_size,
        keep_dtype=keep_dtype,
        resize_strategy=resize_strategy,
        max_dim=max_dim,
        dynamic_dims=dynamic_dims,
        board=board,
    )
    if options.has_idle_preprocessing:
        raise Error(IDLE_PREPROCESSING, "add pixels= with the camera's format, or leave them out")
    file = load_model(model)
    return Program(build(file, options), file.path.absolute() if file.path else file.proto, file.weight_files)


def load(path: str | os.PathLike[str]) -> Program:
    """Opens a .cann file, after checking its checksum, every call and the memory plan."""
    return Program(read_module(as_path("path", path)))
