"""From an ONNX model to a module."""

from collections.abc import Mapping, Sequence
from functools import partial

from onnx2cann.compiler.aipp_limits import require_within_limits
from onnx2cann.compiler.keep_list import read_keep_list
from onnx2cann.compiler.limits import require_sane_arena, require_sane_tensors
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise import optimise
from onnx2cann.compiler.optimise.cleanup import share_weights
from onnx2cann.compiler.optimise.fates import FateRecorder
from onnx2cann.compiler.optimise.memory_plan import plan_memory
from onnx2cann.compiler.options import Options
from onnx2cann.errors import Error, UnsupportedError
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.evaluate import evaluate
from onnx2cann.lowering.build.lower import lower_graph
from onnx2cann.lowering.build.options import LoweringOptions
from onnx2cann.lowering.build.registry import load_plugins
from onnx2cann.lowering.rules.catalogue import operators_by_ascend_type, traits_of
from onnx2cann.lowering.target.chips import Chip
from onnx2cann.passes.fusions.fuse import REWRITES
from onnx2cann.passes.fusions.rewrite import Rewrite
from onnx2cann.passes.graph import Array, Graph, Value
from onnx2cann.passes.pipeline import Observer, import_model, unobserved
from onnx2cann.passes.precision.casts import reduce_precision
from onnx2cann.passes.precision.keep import kept_nodes
from onnx2cann.passes.precision.modes import find_mode
from onnx2cann.passes.read.interface import batch_notes, bind_inputs
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.shape_sets import shape_sets
from onnx2cann.passes.target_folds import fold_for_target


def build(model: ModelFile, options: Options, observe: Observer = unobserved) -> Module:
    return lower_graphs(import_graphs(model, options, None, observe), options, observe)


def import_graphs(
    model: ModelFile,
    options: Options,
    constants: Mapping[str, Array] | None = None,
    observe: Observer = unobserved,
    rewrites: Sequence[Rewrite] = REWRITES,
) -> list[Graph]:
    """Returns a graph for each set of input shapes, fit for any chip. `constants` take the place of inputs."""
    load_plugins()
    out_nodes = options.out_nodes
    fixed = {name: Value.constant(name, data) for name, data in (constants or {}).items()}
    given = {} if options.input_shapes is None else options.input_shapes
    sets = shape_sets(model, given, options.dynamic_batch_size, options.dynamic_image_size, options.dynamic_dims)
    camera, graphs = options.camera(), []
    for shapes in sets:
        inputs = bind_inputs(model, shapes, out_nodes) | fixed
        evaluate_node = partial(evaluate, max_dim=options.bound_for(inputs))
        graphs.append(import_model(model, inputs, out_nodes, evaluate_node, traits_of, observe, rewrites, camera))
        if not options.dynamic_batch_size and not options.dynamic_dims:
            graphs[-1].notes += batch_notes(model, given, inputs)
    if camera and len({tuple(x.shape for x in graph.inputs.values()) for graph in graphs}) < len(graphs):
        cause = "frames of one size cannot choose among the model's image sizes"
        raise Error(cause, "compile for one of them with --input-shape, or leave the frame's size open")
    return graphs


def lower_graphs(graphs: Sequence[Graph], options: Options, observe: Observer = unobserved) -> Module:
    chip = options.chip()
    mode = _precision_mode(options.precision, chip)
    require_within_limits(graphs[0].pixels, str(options.aipp), chip)
    keep_list = read_keep_list(options.keep_dtype)
    routines = []
    for imported in graphs:
        kept = kept_nodes(imported, keep_list, operators_by_ascend_type())
        graph = reduce_precision(fold_for_target(imported, mode, kept, chip.has_fp32_cube), mode, kept)
        observe("precision", graph, {})
        max_dim = options.bound_for(graph.inputs)
        lowering = LoweringOptions(strict=options.strict, resize_strategy=options.resize_strategy, max_dim=max_dim)
        routines.append(lower_graph(graph, Builder(chip, lowering)))
    recorders = [FateRecorder(routine, graph.fates, observe) for routine, graph in zip(routines, graphs)]
    for routine, recorder in zip(routines, recorders):
        optimise(routine, chip, recorder)
        require_sane_tensors(graphs[0].label, routine)
    if len(routines) > 1:
        share_weights(routines)
    variants = tuple(
        Variant(routine, plan_memory(routine, chip), graph.pixels, recorder.fates)
        for routine, graph, recorder in zip(routines, graphs, recorders)
    )
    for variant in variants:
        require_sane_arena(graphs[0].label, variant)
    return Module(chip, mode, variants, graphs[0].node_types, graphs[0].notes, graphs[0].module_paths)


def _precision_mode(name: str, chip: Chip) -> str:
    mode = find_mode(name)
    if (mode == "bf16" and not chip.has_bf16) or (mode == "hf32" and not chip.has_fp32_cube):
        raise UnsupportedError(f"{chip.name} cannot compute a model in {mode}", "choose fp16 or mixed")
    return mode
