"""Fixes a model's interface: the shape of each input, and which tensors are outputs."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from onnx2cann.errors import Error, did_you_mean
from onnx2cann.passes.graph import StaticShape, Value
from onnx2cann.passes.read.load import ModelFile
from onnx2cann.passes.read.parse import names_behind, node_names

DeclaredShape = tuple[int | str, ...]  # a free dimension is its name, or '?'

_USUAL_PICTURE = (1, 3, 256)  # batch, channels, and any further length


class DeclaredInput(NamedTuple):
    dtype: np.dtype[Any]
    shape: DeclaredShape | None  # None if even the rank is free


def declared_inputs(model: ModelFile) -> dict[str, DeclaredInput]:
    """Returns the inputs that a user must feed."""
    graph = model.proto.graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {}
    for info in graph.input:
        if info.name in weights:
            continue
        tensor = info.type.tensor_type
        if tensor.elem_type not in onnx.helper.get_all_tensor_dtypes():
            cause = f"{model.label}: input '{info.name}' is not a tensor of a known type"
            raise Error(cause, "export the model with plain tensors as inputs")
        shape = tuple(map(_declared_length, tensor.shape.dim)) if tensor.HasField("shape") else None
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        inputs[info.name] = DeclaredInput(dtype, shape)
    return inputs


def _declared_length(dim: onnx.TensorShapeProto.Dimension) -> int | str:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param or "?"


def bind_inputs(model: ModelFile, given: Mapping[str, Sequence[int]], out_nodes: Sequence[str]) -> dict[str, Value]:
    """Returns a typed value for each input. Sizes given for one input also bind the same named dimension in others.

    A batch that is still free is that of another input, or else 1. An input that `out_nodes` cuts off gets no shape.
    """
    declared = declared_inputs(model)
    read = names_behind(model.proto.graph, select_outputs(model, out_nodes)) if out_nodes else set(declared)
    shapes: dict[str, StaticShape] = {}
    named: dict[int | str, int] = {}
    for name, sizes in given.items():
        if name not in declared:
            raise Error(f"{model.label} has no input '{name}'", did_you_mean(name, declared))
        shapes[name] = _checked_shape(model, name, declared[name].shape, sizes)
        named.update((d, size) for d, size in zip(declared[name].shape or (), shapes[name]) if d != "?")
    batch = next((shape[0] for name, shape in shapes.items() if _has_free_batch(declared[name].shape)), 1)
    for name, (_, dims) in declared.items():
        if name not in shapes and name in read:
            bound: list[int | str] = ["?"] * 4 if dims is None else [named.get(dim, dim) for dim in dims]
            if _has_free_batch(bound) and all(isinstance(dim, int) for dim in bound[1:]):
                bound[0] = batch
            shapes[name] = _without_free_dimensions(model, name, bound)
    return {name: Value(name, dtype, shapes[name] if name in read else None) for name, (dtype, _) in declared.items()}


def batch_notes(model: ModelFile, given: Mapping[str, Sequence[int]], inputs: Mapping[str, Value]) -> list[str]:
    """Returns a note if the batch was left to its default."""
    free = [name for name, x in declared_inputs(model).items() if _has_free_batch(x.shape) and inputs[name].shape]
    if not free or any((name in given and given[name][0] != -1) or inputs[name].data is not None for name in free):
        return []
    return [f"the batch dimension of '{free[0]}' is free, and is taken to be 1; --input-shape sets another"]


def _has_free_batch(dims: Sequence[int | str] | None) -> bool:
    return dims is not None and len(dims) > 1 and isinstance(dims[0], str)


def _without_free_dimensions(model: ModelFile, name: str, dims: Sequence[int | str]) -> StaticShape:
    if all(isinstance(dim, int) for dim in dims):
        return tuple(map(int, dims))
    example = [dim if isinstance(dim, int) else _USUAL_PICTURE[min(axis, 2)] for axis, dim in enumerate(dims)]
    raise Error(
        f"{model.label}: input '{name}' has free dimensions {_text(dims)}",
        f"give their sizes, as in --input-shape {name}:{','.join(map(str, example))} (input_shapes= in Python)",
    )


def _checked_shape(model: ModelFile, name: str, declared: DeclaredShape | None, sizes: Sequence[int]) -> StaticShape:
    try:
        shape = tuple(map(operator.index, sizes))
    except TypeError:
        raise Error(
            f"the shape {sizes!r} of input '{name}' is not whole numbers", "write it as (1, 3, 640, 640)"
        ) from None
    if any(size < 0 for size in shape):
        raise Error(f"the shape {_text(shape)} of input '{name}' has a negative size", "give every size")
    if declared is not None and (
        len(declared) != len(shape) or any(isinstance(d, int) and d != size for d, size in zip(declared, shape))
    ):
        raise Error(
            f"{model.label}: input '{name}' has the shape {_text(declared)}, which {_text(shape)} does not fit",
            "only free dimensions can be set; export the model at that size or with dynamic axes",
        )
    return shape


def _text(dims: Sequence[int | str]) -> str:
    return f"[{','.join(map(str, dims))}]"


def select_outputs(model: ModelFile, out_nodes: Sequence[str]) -> list[str]:
    """Returns the names of the output tensors. Each of `out_nodes` is a tensor, a node, or `node:index` as in ATC."""
    graph = model.proto.graph
    if not out_nodes:
        if not graph.output:
            raise Error(f"{model.label} has no outputs", "export it again, or name some with --out-nodes")
        return [output.name for output in graph.output]
    tensors: dict[str, str] = {}
    for name, node in zip(node_names(graph.node), graph.node):
        tensors.update({f"{name}:{index}": tensor for index, tensor in enumerate(node.output) if tensor})
        if f"{name}:0" in tensors:
            tensors[name] = node.output[0]
    tensors.update({tensor: tensor for tensor in tensors.values()})
    for name in out_nodes:
        if name not in tensors:
            raise Error(f"{model.label} has no node or tensor '{name}'", did_you_mean(name, tensors))
    return list(dict.fromkeys(tensors[name] for name in out_nodes))
