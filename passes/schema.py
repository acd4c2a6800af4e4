"""Checks nodes against ONNX's operator schemas."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import onnx
from onnx.defs import OpSchema

from onnx2cann.passes.graph import Node

OLDEST_OPSET = 7
NEWEST_OPSET = min(29, onnx.defs.onnx_opset_version())


@dataclass(frozen=True)
class TypeVariables:
    """The names, such as T, that a schema gives to types. Tensors with the same name have the same type."""

    inputs: list[str]
    outputs: list[str]

    def of_input(self, position: int) -> str:
        return self.inputs[min(position, len(self.inputs) - 1)]  # the last one may repeat

    def of_output(self, position: int) -> str:
        return self.outputs[min(position, len(self.outputs) - 1)]


@cache
def find_schema(op: str, opset: int | None) -> OpSchema | None:
    """Returns the schema of an operator of the default domain; `opset` None asks for the newest."""
    try:
        return onnx.defs.get_schema(op, NEWEST_OPSET if opset is None else opset)
    except (onnx.defs.SchemaError, TypeError):
        return None


@cache
def attribute_types(schema: OpSchema) -> dict[str, int]:
    attributes: Mapping[str, Any] = schema.attributes  # onnx's stubs do not show that a type converts to int
    return {name: int(attribute.type) for name, attribute in attributes.items()}


@cache
def _required_attributes(schema: OpSchema) -> list[str]:
    return [name for name, attribute in schema.attributes.items() if attribute.required]


@cache
def type_variables(schema: OpSchema) -> TypeVariables:
    return TypeVariables([x.type_str for x in schema.inputs], [y.type_str for y in schema.outputs])


@cache
def allowed_types(schema: OpSchema) -> dict[str, Sequence[str]]:
    return {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}


def schema_problem(node: Node, attributes: Iterable[onnx.AttributeProto]) -> str | None:
    """Returns why the node is not a valid use of its operator, if the default domain defines that operator."""
    if "::" in node.op or find_schema(node.op, None) is None:
        return None
    if node.opset is None:
        return "the model does not say which opset it uses"
    schema = find_schema(node.op, node.opset)
    if schema is None and node.op == "LayerNormalization":  # onnxruntime wrote it before ONNX had it
        schema = find_schema(node.op, None)
    if schema is None:
        return f"{node.op} does not exist in opset {node.opset}"
    if node.opset < OLDEST_OPSET:
        later = find_schema(node.op, OLDEST_OPSET)
        if later is None or later.since_version != schema.since_version:
            return f"opset {node.opset} is too old: {node.op} is read from opset {OLDEST_OPSET} on"
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        return f"{node.op} cannot take {len(node.inputs)} inputs"
    if not schema.min_output <= len(node.outputs) <= schema.max_output:
        return f"{node.op} cannot have {len(node.outputs)} outputs"
    types = attribute_types(schema)
    for attribute in attributes:
        if attribute.name not in types:
            return f"{node.op} has no attribute '{attribute.name}' in opset {node.opset}"
        if attribute.type != types[attribute.name]:
            return f"attribute '{attribute.name}' has the wrong type"
    missing = [name for name in _required_attributes(schema) if name not in node.attributes]
    return f"the required attribute '{missing[0]}' is missing" if missing else None
