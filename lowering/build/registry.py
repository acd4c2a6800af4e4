"""The table of lowering rules, and how a node's inputs and attributes become a rule's arguments."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from importlib import metadata
from typing import Annotated, Any, TypeVar

from onnx2cann.errors import Error
from onnx2cann.lowering import rules
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Array, Tensor
from onnx2cann.passes.fusions.rewrite import import_modules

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

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @cached_property
    def _signature(self) -> tuple[list[inspect.Parameter], set[str]]:
        parameters = list(inspect.signature(self.function, eval_str=True).parameters.values())[1:]
        inputs = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.VAR_POSITIONAL)]
        return inputs, {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}

    @cached_property
    def _constants(self) -> dict[int, bool]:
        """The positions of the inputs that arrive as data, and whether each may hold run-time sizes."""
        kinds = {Array: False, Array | None: False, Sizes: True, Sizes | None: True}
        inputs, _ = self._signature
        return {position: kinds[p.annotation] for position, p in enumerate(inputs) if p.annotation in kinds}

    def takes_constant(self, position: int) -> bool:
        return position in self._constants

    def takes_sizes(self, position: int) -> bool:
        return self._constants.get(position, False)

    def apply(
        self,
        builder: Any,
        op: str,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, Any],
        outputs: int,
    ) -> tuple[Tensor, ...]:
        declared, keywords = self._signature
        if unknown := sorted(attributes.keys() - keywords):
            raise Decline(f"the attribute '{unknown[0]}' is not supported")
        arguments: list[Any] = list(inputs)
        for position, tensor in enumerate(inputs):
            if tensor is not None and self.takes_constant(position):
                if (data := tensor.value) is None and self.takes_sizes(position):
                    data = builder.sizes(tensor)
                if data is None:
                    raise NeedsConstant(declared[position].name, tensor)
                arguments[position] = data
        context = {name: value for name, value in (("outputs", outputs), ("op_type", op)) if name in keywords}
        results = self.function(builder, *arguments, **attributes, **context)
        return (results,) if isinstance(results, Tensor) else tuple(results)


_CUT = "cut the model before it with --out-nodes"
_RULES: dict[str, list[Rule]] = defaultdict(list)
Function = TypeVar("Function", bound=Callable[..., Any])


def lowers(*ops: str) -> Callable[[Function], Function]:
    """Registers a rule for these operators. Rules are tried in the order of their registration."""

    def register(function: Function) -> Function:
        for op in ops:
            _RULES[op].append(Rule(function))
        return function

    return register


@cache
def all_rules() -> Mapping[str, Sequence[Rule]]:
    import_modules(rules)
    return _RULES


def no_rule_for(op: str) -> Decline:
    if "Quantize" in op or op.startswith("QLinear") or op.endswith("Integer"):
        return Decline("quantised models are not supported", "compile the float model that it was made from")
    next_step = f"add a rule for it with a plugin, or {_CUT}" if "::" in op else ""
    return Decline(f"no lowering rule takes the operator {op}", next_step)


def rules_for(op: str) -> Sequence[Rule]:
    if op not in all_rules():
        _load_plugins()  # only now, because finding them takes longer than compiling most models
    return all_rules().get(op, ())


@cache
def _load_plugins() -> None:
    for entry in metadata.entry_points(group="onnx2cann.rules"):
        try:
            entry.load()
        except Exception as problem:  # another package's code may raise anything
            cause = f"the plugin '{entry.name}' ({entry.value}) failed to load: {problem!r}"
            raise Error(cause, "update or uninstall that package") from problem
