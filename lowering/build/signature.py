"""What the signature of a rule says about the inputs and attributes that it takes."""

import inspect
from collections.abc import Callable
from typing import Annotated

from onnx2cann.caching import cached_property
from onnx2cann.lowering.ir.tensor import Array

Sizes = Annotated[Array, "sizes"]  # a constant's data, or an array of objects among which are run-time sizes


class Signature:
    """A function's parameters. They are read on first use, when every name in the annotations is defined."""

    def __init__(self, function: Callable[..., object], *, takes_builder: bool) -> None:
        self._function = function
        self._takes_builder = takes_builder

    @cached_property
    def inputs(self) -> list[inspect.Parameter]:
        """The parameters that receive the node's inputs."""
        positional = [p for p in self._parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.VAR_POSITIONAL)]
        return positional[1:] if self._takes_builder else positional

    @cached_property
    def keywords(self) -> set[str]:
        """The names of the parameters that receive the node's attributes."""
        return {p.name for p in self._parameters if p.kind is p.KEYWORD_ONLY}

    @cached_property
    def takes_any_keyword(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in self._parameters)

    @cached_property
    def size_inputs(self) -> set[int]:
        """The positions of the inputs that arrive as data, and may hold run-time sizes."""
        return self._inputs_annotated(Sizes, Sizes | None)

    @cached_property
    def constant_inputs(self) -> set[int]:
        """The positions of all inputs that arrive as data."""
        return self._inputs_annotated(Array, Array | None) | self.size_inputs

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self._function, eval_str=True).parameters.values())

    def _inputs_annotated(self, *annotations: object) -> set[int]:
        return {position for position, parameter in enumerate(self.inputs) if parameter.annotation in annotations}
