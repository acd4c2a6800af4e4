"""An ONNX model as ATC's parser would leave it. This is written from the plugins' behaviour, not from our table."""

import copy

import numpy as np
import onnx
from onnx import helper, numpy_helper

NO_PLUGIN = {"Gelu", "GroupNormalization", "Mish", "Swish", "Loop", "Scan", "RNN", "DeformConv", "Upsample", "Col2Im"}
NEVER_READ = {
    "Resize": ("nearest_mode", "cubic_coeff_a", "exclude_outside", "extrapolation_value", "antialias", "axes"),
    "RoiAlign": ("mode",),
    "Shape": ("start", "end"),
    "ScatterND": ("reduction",),
    "GRU": ("linear_before_reset", "activations", "clip", "layout"),
    "LSTM": ("activations", "clip", "input_forget", "layout"),
    "Mod": ("fmod",),
    "ConvTranspose": ("output_shape",),
}


def as_atc_reads_it(model):
    """Asserts that nothing is refused, and returns a copy without what is ignored."""
    model = copy.deepcopy(model)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 17)] and not model.functions
    names = [*(node.name for node in model.graph.node), *(info.name for info in model.graph.input)]
    assert len(set(names)) == len(names) and all(names)
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    infos = (*inferred.value_info, *inferred.input, *inferred.output)
    shapes = {i.name: [d.dim_value for d in i.type.tensor_type.shape.dim] for i in infos}
    for node in all_nodes(model.graph):
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        shape = shapes.get(node.input[0]) if node.input else None
        assert not is_refused(node, given, len(shape) if shape else None), node
        read = attributes_as_read(node, given)
        if read != given:
            del node.attribute[:]
            node.attribute.extend(helper.make_attribute(name, value) for name, value in read.items())
        if node.op_type == "Resize" and all(shapes.get(node.output[0]) or [0]):  # the scales only give the sizes
            model.graph.initializer.append(numpy_helper.from_array(np.array(shapes[node.output[0]]), f"{node.name}.s"))
            node.input[1:] = ["", "", f"{node.name}.s"]
    return model


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def is_refused(node, given, rank):
    refusals = {
        "Conv": "kernel_shape" not in given or (rank == 5 and b"SAME" in given.get("auto_pad", b"")),
        "ConvTranspose": "kernel_shape" not in given or given.get("auto_pad", b"NOTSET") != b"NOTSET",
        "MaxPool": len(node.output) > 1 or given.get("storage_order"),
        "GlobalMaxPool": rank not in (None, 4),
        "Resize": len(node.input) < 3 or rank not in (None, 4),
        "GridSample": "mode" not in given or "padding_mode" not in given,
        "ArgMax": given.get("select_last_index"),
        "Clip": not any(node.input[1:]),
        "GatherND": given.get("batch_dims"),
        "Transpose": "perm" not in given,
        "DepthToSpace": given.get("blocksize") == 1,
        "LRN": given.get("size", 1) % 2 == 0,
        "IsInf": not (given.get("detect_negative", 1) and given.get("detect_positive", 1)),
        "OneHot": True,  # it wraps indices around, which no attribute can mimic
        "Constant": "value" not in given,
    }
    return node.domain or node.op_type in NO_PLUGIN or refusals.get(node.op_type)


def attributes_as_read(node, given):
    op = node.op_type
    read = {name: value for name, value in given.items() if name not in NEVER_READ.get(op, ())}
    if op.endswith("Pool") and read.get("auto_pad") == b"SAME_LOWER":
        read["auto_pad"] = b"SAME_UPPER"
    if op in ("AveragePool", "LpPool") and len(read["kernel_shape"]) == 3:
        read.pop("auto_pad", None)
    if op == "MaxPool" and len(read["kernel_shape"]) < 3:
        read.pop("dilations", None)
    if op in ("MaxPool", "LpPool") and np.prod(read["kernel_shape"]) > 255:
        read = {name: value for name, value in read.items() if name not in ("auto_pad", "ceil_mode")}
    if op == "Gemm" and not any(node.input[2:]):
        read.pop("alpha", None)
    if op == "Mod":
        read["fmod"] = 1
    if op == "Resize" and read.get("mode", b"nearest") == b"nearest":
        read |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return read
