"""A lowering rule, and how a node's inputs and attributes become its arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any

from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Tensor

Sizes = Annotated[Array, "sizes"]  # a constant's data, or an array of objects among which are run-time sizes


class NeedsConstant(Decline):
    """An input decides a shape or an attribute, but is computed at run time."""

    def __init__(self, role: str, tensor: Tensor) -> None:
        super().__init__(
            f"'{role}' decides a shape or an attribute, so it must be known at compile time",
            "make it a constant in the export, or cut the model before this node with --out-nodes",
        )
        self.tensor = tensor


class Rule:
    """A function `(builder, *inputs, **attributes)`.

    An input annotated `Array` must be constant and arrives as its data. One annotated `Sizes` may also be a few
    integers that a run computes. The keyword `outputs`, if declared, receives the number of outputs that are
    wanted, and `op_type` the operator's name.
    """

    def __init__(self, function: Callable[..., Any], priority: int = 0) -> None:
        self.function, self.priority = function, priority

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        """Read on first use, when every name in the annotations is defined."""
        _builder, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        return parameters

    @cached_property
    def _inputs(self) -> list[inspect.Parameter]:
        return [p for p in self._parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.VAR_POSITIONAL)]

    @cached_property
    def _keywords(self) -> set[str]:
        return {p.name for p in self._parameters if p.kind is p.KEYWORD_ONLY}

    @cached_property
    def size_inputs(self) -> set[int]:
        """The positions of the inputs that arrive as data, and may hold run-time sizes."""
        return self._annotated_as(Sizes, Sizes | None)

    @cached_property
    def constant_inputs(self) -> set[int]:
        """The positions of all inputs that arrive as data."""
        return self._annotated_as(Array, Array | None) | self.size_inputs

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith("onnx2cann.")

    def apply(
        self,
        builder: Any,
        op: str,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, Any],
        outputs: int,
    ) -> tuple[Tensor, ...]:
        if unknown := sorted(attributes.keys() - self._keywords):
            raise Decline(f"the attribute '{unknown[0]}' is not supported")
        arguments: list[Any] = list(inputs)
        for position, tensor in enumerate(inputs):
            if tensor is not None and position in self.constant_inputs:
                data = tensor.value
                if data is None and position in self.size_inputs:
                    data = builder.sizes(tensor)
                if data is None:
                    raise NeedsConstant(self._inputs[position].name, tensor)
                arguments[position] = data
        context = {name: value for name, value in (("outputs", outputs), ("op_type", op)) if name in self._keywords}
        results = self.function(builder, *arguments, **attributes, **context)
        return (results,) if isinstance(results, Tensor) else tuple(results)

    def _annotated_as(self, *annotations: object) -> set[int]:
        return {position for position, p in enumerate(self._inputs) if p.annotation in annotations}
