"""Applies the rules to one node after another, in a wider type where the chip lacks the node's own."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import index
from typing import Any

from onnx2cann.errors import SEE_TRACEBACK, place_of, wants_traceback
from onnx2cann.lowering.build.body import Body
from onnx2cann.lowering.build.builder import Builder, too_large
from onnx2cann.lowering.build.registry import no_rule_for, rules_for, traits_of
from onnx2cann.lowering.ir.dtypes import (
    BF16,
    BOOL,
    F16,
    F32,
    I8,
    I16,
    I32,
    I64,
    SHORT_NAMES,
    U8,
    U16,
    U32,
    short_name,
)
from onnx2cann.lowering.ir.refusal import Broken, Decline, Refusal
from onnx2cann.lowering.ir.sizes import Dim, Undecided, are_static, static
from onnx2cann.lowering.ir.tensor import MAX_TENSOR_BYTES, Tensor
from onnx2cann.lowering.routine import Call
from onnx2cann.passes.graph import Node, Value
from onnx2cann.passes.precision.casts import is_inserted_cast
from onnx2cann.passes.simplify.foreign.restate import RESTATEMENTS
from onnx2cann.passes.simplify.inline import has_standard_function
from onnx2cann.passes.simplify.lift import RENAMED
from onnx2cann.passes.simplify.subgraph import Subgraph

# A type that holds every value of a narrower one, for operators that the chip lacks in the narrower.
_WIDER = {BOOL: I32, I8: I32, U8: I32, I16: I32, U16: I32, U32: I64, I32: I64, F16: F32, BF16: F32}
# Rules assume a valid node, so shapes and attributes that make no sense surface as one of these.
_MISFITS = (ValueError, IndexError, TypeError, AttributeError, ArithmeticError, KeyError, MemoryError)


class Walk:
    """The tensor of each value of one graph, as its nodes are lowered in order."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self.tensors: dict[Value, Tensor] = {}
        self._rounded: dict[Value, Tensor] = {}

    def tensor(self, value: Value) -> Tensor:
        """Returns the value's tensor, in the value's type.

        Where the chip lacks a node in half precision, its result is left in float32 until a reader needs the half.
        """
        tensor = self._computed(value)
        if value.original is None or value.dtype is None or tensor.dtype == value.dtype:
            return tensor
        if value not in self._rounded:
            self._rounded[value] = self._b.cast(tensor, value.dtype)
            self._rounded[value].buffer.name = f"{value.name}.{short_name(value.dtype)}"
        return self._rounded[value]

    def lower(self, node: Node) -> bool:
        """Returns False for a node of which only the operator can be checked, as an earlier one has failed."""
        b = self._b
        b.begin(node.origins, hf32=node.hf32)
        if node.problem:
            raise Decline(node.problem, node.repair or "the node is malformed or too old; export the model again")
        if any(value.shape is None for value in node.operands):
            if not (
                rules_for(RENAMED.get(node.op, node.op)) or has_standard_function(node.op) or node.op in RESTATEMENTS
            ):
                raise no_rule_for(node.op)
            return False
        inputs = [self._operand(node, position, value) if value else None for position, value in enumerate(node.inputs)]
        start = len(b.calls)
        results = dict(zip(node.outputs, _lower_despite_reports(b, node, inputs)))
        if is_inserted_cast(node):  # it completes none of the user's tensors
            [(value, tensor)] = results.items()
            if tensor is not inputs[0]:
                tensor.buffer.name = value.name
        else:
            _name_results(node, results, b.calls[start:])
        self.tensors.update(results)
        return True

    def _computed(self, value: Value) -> Tensor:
        if value not in self.tensors:
            self.tensors[value] = tensor_for(value)
        return self.tensors[value]

    def _operand(self, node: Node, position: int, value: Value) -> Tensor:
        takes_any_type = position == 0 and traits_of(node.op).converts_type
        return self._computed(value) if takes_any_type else self.tensor(value)


def tensor_for(value: Value) -> Tensor:
    if value.dtype is None or value.shape is None:
        raise Decline(f"the type of '{value.name}' cannot be inferred", "check the nodes before it")
    if value.dtype not in SHORT_NAMES:
        raise Decline(
            f"'{value.name}' holds {short_name(value.dtype)}, which is not supported",
            "export the model in float32, float16 or bfloat16",
        )
    if value.data is not None:
        return Tensor.constant(value.data, value.name)
    return Tensor.empty(value.dtype, [n if isinstance(n, Dim) else index(n) for n in value.shape], value.name)


def set_from_tensor(value: Value, tensor: Tensor, b: Builder) -> Value:
    value.dtype, value.shape = tensor.dtype, tensor.shape
    value.data, value.sizes = tensor.value, b.sizes.tracked(tensor)
    return value


def apply_rules(b: Builder, node: Node, inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
    own = len(inputs) - len(node.captures)
    attributes = dict(node.attributes)
    for name, content in node.attributes.items():
        if isinstance(content, Subgraph):
            attributes[name] = Body(content, partial(_lower_subgraph, b, content, inputs[own:]))
    try:
        results = b.lower_all(node.op, inputs[:own], attributes, len(node.outputs))
    except _MISFITS as problem:
        if isinstance(problem, TypeError | AttributeError) and not all(are_static(x.shape) for x in inputs if x):
            raise Undecided from problem
        if wants_traceback():
            raise
        raise _misfit(node, problem) from problem
    if len(results) < len(node.outputs):
        raise Decline(f"only the first {len(results)} of its outputs can be computed")
    for y in results:
        if (
            y.is_constant and static(y.nbytes) > MAX_TENSOR_BYTES
        ):  # an expanded one, which even NumPy may be unable to view
            raise too_large(y)
    return results


def _misfit(node: Node, problem: Exception) -> Decline:
    """The schema has vouched for the kinds of the inputs and attributes, but not for their values."""
    if isinstance(problem, TypeError | AttributeError | KeyError) and "::" not in node.op:
        reason = f"a fault in onnx2cann's rule for {node.op}: {problem!r} ({place_of(problem)})"
        return Decline(reason, f"please report it; {SEE_TRACEBACK}")
    reason = f"its inputs and attributes do not fit together: {problem}"
    return Decline(reason, f"check the input shapes. If onnxruntime runs the model, the fault is ours: {SEE_TRACEBACK}")


def _lower_despite_reports(b: Builder, node: Node, inputs: list[Tensor | None]) -> Sequence[Tensor]:
    """Lowers the node; if nothing else serves, with calls that are reported broken, of which the user is warned."""
    try:
        return _lower_widening(b, node, inputs)
    except Decline as decline:
        is_reported = any(isinstance(cause, Broken) and not cause.on_board for cause in decline.causes)
        if b.options.strict or not is_reported:
            raise
    b.heeds_reports = False
    return _lower_widening(b, node, inputs)


def _lower_widening(b: Builder, node: Node, inputs: list[Tensor | None]) -> Sequence[Tensor]:
    """Lowers the node; if the chip lacks it for some type, in a wider one, between casts."""
    try:
        return apply_rules(b, node, inputs)
    except Decline as decline:
        refused = {cause.dtype for cause in decline.causes if isinstance(cause, Refusal | Broken)}
        wider = {x.dtype: _WIDER[x.dtype] for x in inputs if x and x.dtype in refused and x.dtype in _WIDER}
        if not wider:
            raise

        def in_wider_types() -> list[Tensor]:
            widened = [x and b.cast(x, wider.get(x.dtype, x.dtype)) for x in inputs]
            results = _lower_widening(b, node, widened)
            return [_in_type_of(b, y, value.original or value) for y, value in zip(results, node.outputs)]

        try:
            return b.first(in_wider_types)
        except Decline:
            raise decline from None


def _in_type_of(b: Builder, y: Tensor, value: Value) -> Tensor:
    return y if value.dtype is None else b.cast(y, value.dtype)


def _lower_subgraph(b: Builder, subgraph: Subgraph, captured: Sequence[Any], inputs: Sequence[Tensor]) -> list[Tensor]:
    given = [(set_from_tensor(Value(x.buffer.name), x, b), x) for x in (*inputs, *captured)]
    graph, owner = subgraph.graph([value for value, _ in given]), b.nodes
    walk = Walk(b)
    walk.tensors.update(given)
    try:
        for node in graph.nodes:
            walk.lower(node)
    except Decline as decline:
        raise Decline(f"at {node.op} '{node.origins[-1]}': {decline}", decline.causes[0].help) from decline
    finally:
        b.nodes = owner
    return [walk.tensor(value) for value in graph.outputs.values()]


def _name_results(node: Node, results: Mapping[Value, Tensor], calls: Sequence[Call]) -> None:
    writers = {tensor.buffer: call for call in calls for tensor in call.op.outputs}
    for value, tensor in results.items():
        if value.name and tensor.buffer in writers:
            tensor.buffer.name = tensor.buffer.name or value.name
            if node.op != "Loop":  # no one call completes its results
                completing = calls[-1] if node.op == "If" else writers[tensor.buffer]
                completing.values[value.name] = tensor
    for call in calls:
        for tensor in (*call.op.inputs, *call.op.outputs):
            tensor.buffer.name = tensor.buffer.name or f"{node.outputs[0].name}.part"
