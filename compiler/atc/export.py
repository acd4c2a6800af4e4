"""Writes the folder for ATC: the model, the command, the list of nodes to keep in float32, and AIPP's file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnx2cann.compiler.arguments import as_path
from onnx2cann.compiler.atc.aipp import split_preprocessing
from onnx2cann.compiler.atc.rewrite import WEIGHTS_FILE, Rewritten, rewrite_model
from onnx2cann.compiler.atc.script import convert_script, precision_flag, shape_flags
from onnx2cann.compiler.atc.verify import verify
from onnx2cann.compiler.keep_list import read_keep_list
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.own_files import Chunks, write_own_files
from onnx2cann.compiler.own_flags import camera_flags, picture_flags
from onnx2cann.compiler.pipeline import import_graphs
from onnx2cann.compiler.view.text import frame_lines
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.tensor import TensorType
from onnx2cann.lowering.rules.catalogue import operators_by_ascend_type
from onnx2cann.passes.graph import Graph, Node
from onnx2cann.passes.precision.keep import kept_nodes
from onnx2cann.passes.precision.modes import find_mode
from onnx2cann.passes.precision.policy import float32_nodes
from onnx2cann.passes.read.load import ModelFile, ModelSource, load_model

MODEL_FILE, SCRIPT_FILE, KEEP_FILE, AIPP_FILE = "model.onnx", "convert.sh", "keep_dtype.txt", "aipp.cfg"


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
    chip, mode = options.chip(), find_mode(options.precision)
    precision_flag(mode, chip)  # refuses a mode before the work is done
    if {os.path.realpath(folder / name) for name in (MODEL_FILE, WEIGHTS_FILE)} & {*map(os.path.realpath, model.files)}:
        raise Error(f"writing into {folder} would destroy the model", "choose another folder")
    graphs = import_graphs(model, options) if options.pixels or options.aipp else []
    split = split_preprocessing(graphs, options, chip)
    given, options = options, split.options
    rewritten = rewrite_model(model, options)
    if rewritten.is_deploy_model and mode == "origin":
        mode = "fp16"
        rewritten.notes.append("the other layers run in float16, since AscendDequant gives nothing else")
    flags = [*shape_flags(rewritten.input_types), precision_flag(mode, chip)]
    if keep := _keep_list(model, options, mode, rewritten):
        flags.append(f"--keep_dtype={KEEP_FILE}")
    if split.aipp:
        flags += [flag for flag in ("--input_format=NCHW", f"--insert_op_conf={AIPP_FILE}") if flag not in flags]
    notes = [*rewritten.notes, verify(model, options, rewritten)]
    if chip.board:
        notes.append("--board changes nothing here: a probe tries aclnn calls, and ATC compiles kernels of its own")
    if graphs:
        notes = [*dict.fromkeys([*graphs[0].notes, split.note, *frame_lines(graphs[0].pixels), *notes])]
    if split.model_prepares or rewritten.is_deploy_model:
        arguments = _arguments_for_the_original(model, given, graphs or import_graphs(model, given))
    else:
        arguments = [MODEL_FILE, *_gear_arguments(flags), *(["--aipp", AIPP_FILE] if split.aipp else [])]
    pictures, input_count = picture_flags(given.preprocessing), len(rewritten.input_types[0])
    script = convert_script(chip, flags, [*arguments, "--soc", chip.name], pictures, input_count)
    files: dict[str, Chunks | None] = {
        MODEL_FILE: [rewritten.proto.SerializeToString()],
        WEIGHTS_FILE: rewritten.external.chunks if rewritten.external else None,
        SCRIPT_FILE: [script.encode()],
        KEEP_FILE: ["".join(f"{name}\n" for name in keep).encode()] if keep else None,
        AIPP_FILE: [split.aipp.encode()] if split.aipp else None,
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
    # An operator that samples at coordinates computes them in float32, and so must the nodes that stand for it.
    sampling = {name for node in graph.nodes if _takes_coordinates(graph, node) for name in node.origins}
    sampling &= {change.node for change in rewritten.changes if change.repair}
    products = {node.name for node in rewritten.proto.graph.node if graph.traits_of(node.op_type).multiplies_matrices}
    return [
        name
        for name, origins in rewritten.origins.items()
        if not kept.isdisjoint(origins) or (not sampling.isdisjoint(origins) and name not in products)
    ]


def _takes_coordinates(graph: Graph, node: Node) -> bool:
    return any(x and x.data is None for x in map(node.input, graph.traits_of(node.op).coordinate_inputs))


def _arguments_for_the_original(model: ModelFile, options: Options, graphs: Sequence[Graph]) -> list[str]:
    """The user's own file stands in for a model.onnx that takes frames or has the vendor's nodes, for the oracle."""
    types = []
    for graph in graphs:
        shapes = {name: x.static_shape or () for name, x in graph.inputs.items()} | {
            x.name: x.shape for x in graph.pixels
        }
        types.append({name: TensorType(F32, shape) for name, shape in shapes.items()})
    shapes_given = [flag for flag in shape_flags(types) if not flag.startswith("--input_format")]
    cut = [f"--out-nodes={';'.join(options.out_nodes)}"] if options.out_nodes else []
    return [str(model.path.absolute()) if model.path else "MODEL", *shapes_given, *cut, *camera_flags(options)]


def _gear_arguments(flags: Sequence[str]) -> list[str]:
    """Our own commands take ATC's flags for shapes, and need them only where the file has free dimensions."""
    gears = [flag for flag in flags if flag.startswith("--dynamic_")]
    return [flags[0], *gears] if gears else []
