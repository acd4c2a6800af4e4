"""A lowering rule, and how a node's inputs and attributes become its arguments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from onnx2cann.errors import SEE_TRACEBACK, Error, place_of, wants_traceback
from onnx2cann.lowering.build.shape_arithmetic import OnSizes, SizeRule
from onnx2cann.lowering.build.signature import Signature
from onnx2cann.lowering.build.signature import Sizes as Sizes
from onnx2cann.lowering.build.size_tracker import SizeTracker
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Tensor


class _Builder(Protocol):
    """The part of Builder with which a rule's arguments are read."""

    sizes: SizeTracker
    nodes: tuple[str, ...]


class NeedsConstant(Decline):
    """An input decides a shape or an attribute, but is computed at run time."""

    def __init__(self, role: str, tensor: Tensor) -> None:
        super().__init__(
            f"'{role}' decides a shape or an attribute, so it must be known at compile time",
            "make it a constant in the export, or cut the model before this node with --out-nodes",
        )
        self.tensor = tensor


class Rule:
    """A function `(builder, *inputs, **attributes)` that lowers an operator.

    An input annotated `Array` must be constant and arrives as its data. One annotated `Sizes` may also be a few
    integers that a run computes. The keyword `outputs`, if declared, receives the number of outputs that are
    wanted, and `op_type` the operator's name.
    """

    def __init__(
        self, function: Callable[..., Tensor | Iterable[Tensor]], priority: int = 0, on_sizes: OnSizes | None = None
    ) -> None:
        self.function = function
        self.priority = priority
        self.size_rule = None if on_sizes is None else SizeRule(on_sizes)
        self._signature = Signature(function, takes_builder=True)

    @property
    def size_inputs(self) -> set[int]:
        return self._signature.size_inputs

    @property
    def constant_inputs(self) -> set[int]:
        return self._signature.constant_inputs

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith("onnx2cann.")

    def apply(
        self,
        builder: _Builder,
        op: str,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, object],
        outputs: int,
    ) -> tuple[Tensor, ...]:
        """Adds the rule's calls to the builder, and returns the node's results."""
        keywords = self._signature.keywords
        if (unknown := attributes.keys() - keywords) and not self._signature.takes_any_keyword:
            raise Decline(f"the attribute '{min(unknown)}' is not supported")
        arguments: list[Tensor | Array | None] = list(inputs)
        for position, x in enumerate(inputs):
            if x is not None and position in self._signature.constant_inputs:
                arguments[position] = self._data_of(builder, position, x)
        context: dict[str, object] = {}
        if "outputs" in keywords:
            context["outputs"] = outputs
        if "op_type" in keywords:
            context["op_type"] = op
        try:
            results = self.function(builder, *arguments, **attributes, **context)
            tensors = (results,) if isinstance(results, Tensor) else tuple(results)
            if not all(isinstance(y, Tensor) for y in tensors):
                raise TypeError("a rule must return a tensor, or a tuple of them")
        except Exception as problem:  # a plugin may raise anything
            if self.is_built_in or isinstance(problem, Decline | Error) or wants_traceback():
                raise
            raise self._plugin_fault(op, builder.nodes, problem) from problem
        return tensors

    def _plugin_fault(self, op: str, nodes: Sequence[str], problem: Exception) -> Error:
        name = f"{self.function.__module__}.{self.function.__name__}"
        node = f" at node '{nodes[0]}'" if nodes else ""
        place = place_of(problem, self.function.__code__.co_filename)
        cause = f"a fault in the plugin's rule {name} for {op}{node}: {problem!r} ({place})"
        return Error(cause, f"mend or uninstall that plugin; {SEE_TRACEBACK}")

    def _data_of(self, builder: _Builder, position: int, x: Tensor) -> Array:
        data = x.value
        if data is None and position in self._signature.size_inputs:
            data = builder.sizes.read(x)
        if data is None:
            raise NeedsConstant(self._signature.inputs[position].name, x)
        return data
