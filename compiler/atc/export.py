"""Writes the folder for ATC: the model, the command, and the list of nodes to keep in float32."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnx2cann.compiler.arguments import as_path
from onnx2cann.compiler.atc.rewrite import WEIGHTS_FILE, Rewritten, rewrite_model
from onnx2cann.compiler.atc.script import convert_script, precision_flag, shape_flags
from onnx2cann.compiler.atc.verify import verify
from onnx2cann.compiler.keep_list import read_keep_list
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.own_files import Chunks, write_own_files
from onnx2cann.compiler.pipeline import import_graphs
from onnx2cann.errors import Error
from onnx2cann.lowering.rules.catalogue import operators_by_ascend_type
from onnx2cann.lowering.target.chips import find_chip
from onnx2cann.passes.precision.keep import kept_nodes
from onnx2cann.passes.precision.modes import find_mode
from onnx2cann.passes.precision.policy import float32_nodes
from onnx2cann.passes.read.load import ModelFile, ModelSource, load_model

MODEL_FILE, SCRIPT_FILE, KEEP_FILE = "model.onnx", "convert.sh", "keep_dtype.txt"


@dataclass(frozen=True)
class Export:
    """What `onnx2cann.export` returns."""

    files: list[str]
    changes: list[dict[str, str]]  # each has the keys node, op, reason and repair, which is empty if it is left
    notes: list[str]


def export(model: ModelSource, folder: str | os.PathLike[str], **options: Any) -> Export:
    """Writes an ONNX file that ATC's parser reads exactly, and the command to convert it. `options` are `compile`'s."""
    return export_model(load_model(model), Options.named(options), as_path("folder", folder))


def export_model(model: ModelFile, options: Options, folder: Path) -> Export:
    chip, mode = find_chip(options.soc), find_mode(options.precision)
    precision = precision_flag(mode, chip)
    if {os.path.realpath(folder / name) for name in (MODEL_FILE, WEIGHTS_FILE)} & {*map(os.path.realpath, model.files)}:
        raise Error(f"writing into {folder} would destroy the model", "choose another folder")
    rewritten = rewrite_model(model, options)
    flags = [*shape_flags(rewritten.input_types), precision]
    if keep := _keep_list(model, options, mode, rewritten):
        flags.append(f"--keep_dtype={KEEP_FILE}")
    notes = [*rewritten.notes, verify(model, options, rewritten)]
    script = convert_script(chip, flags, [MODEL_FILE, "--soc", chip.name, *_gear_arguments(flags)], [])
    files: dict[str, Chunks | None] = {
        MODEL_FILE: [rewritten.proto.SerializeToString()],
        WEIGHTS_FILE: rewritten.external.chunks if rewritten.external else None,
        SCRIPT_FILE: [script.encode()],
        KEEP_FILE: ["".join(f"{name}\n" for name in keep).encode()] if keep else None,
    }
    names = write_own_files(folder, files)
    (folder / SCRIPT_FILE).chmod(0o755)
    changes = [{"node": c.node, "op": c.op, "reason": c.flaw.text, "repair": c.repair} for c in rewritten.changes]
    return Export(names, changes, notes)


def _keep_list(model: ModelFile, options: Options, mode: str, rewritten: Rewritten) -> list[str]:
    """Returns the new model's nodes that come from those that our own program would leave in float32."""
    lines = read_keep_list(options.keep_dtype)
    if mode == "origin":
        return []
    graph = import_graphs(model, options)[0]
    nodes = float32_nodes(graph, mode, kept_nodes(graph, lines, operators_by_ascend_type()))
    has_floats = (n for n in nodes if any(v.dtype == "float32" and v.data is None for v in (*n.operands, *n.outputs)))
    kept = {name for node in has_floats for name in node.origins}
    return [name for name, origins in rewritten.origins.items() if not kept.isdisjoint(origins)]


def _gear_arguments(flags: Sequence[str]) -> list[str]:
    """Our own commands take ATC's flags for shapes, and need them only where the file has free dimensions."""
    gears = [flag for flag in flags if flag.startswith("--dynamic_")]
    return [flags[0], *gears] if gears else []
