"""The table of lowering rules and operator traits, which the built-in rules and plugins both fill."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import metadata
from typing import Any, TypeVar

from onnx2cann.errors import Error
from onnx2cann.lowering.build.rule import Rule
from onnx2cann.lowering.build.shape_arithmetic import OnSizes
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.passes.quantised.operators import is_quantised_operator
from onnx2cann.passes.simplify.foreign.restate import is_layout_specific
from onnx2cann.passes.traits import Traits

FALLBACK = -1  # the priority of a built-in rule that serves where the operator's main rule declines

Function = TypeVar("Function", bound=Callable[..., Any])
Workaround = Callable[[Any, Any], Tensor | Sequence[Tensor]]  # of the builder and the call

_WORKAROUNDS: dict[type[Op], Workaround] = {}
_RULES: dict[str, list[Rule]] = {}
_TRAITS: dict[str, Traits] = {}


def lowers(
    *ops: str, priority: int = 0, traits: Traits | None = None, on_sizes: OnSizes | None = None
) -> Callable[[Function], Function]:
    """Registers a rule for these operators, and what the passes may assume of them.

    An operator's rules are tried from the highest priority down. At equal priority a plugin's rules come before
    the built-in one, in the order of their registration. `on_sizes` says what the operator makes of small tensors of
    run-time sizes; see SizeRule.
    """

    def register(function: Function) -> Function:
        rule = Rule(function, priority, on_sizes)
        for op in ops:
            _RULES[op] = sorted([*rules_for(op), rule], key=lambda other: (-other.priority, other.is_built_in))
            if traits:
                _TRAITS[op] = _TRAITS.get(op, Traits()).merged_with(traits)
        traits_of.cache_clear()
        return function

    return register


def works_around(*declarations: type[Op]) -> Callable[[Function], Function]:
    """Registers a function that gives the results of a broken call from other calls, or declines."""

    def register(function: Function) -> Function:
        _WORKAROUNDS.update(dict.fromkeys(declarations, function))
        return function

    return register


def workaround_for(declaration: type[Op]) -> Workaround | None:
    return _WORKAROUNDS.get(declaration)


def rules_for(op: str) -> Sequence[Rule]:
    """Returns the operator's rules, in the order in which they are tried."""
    return _RULES.get(op, ())


@cache
def traits_of(op: str) -> Traits:
    """Returns what the operator's rules state of it, and what their annotations show."""
    constant_inputs = sorted({position for rule in rules_for(op) for position in rule.constant_inputs})
    return replace(_TRAITS.get(op, Traits()), constant_inputs=tuple(constant_inputs))


def all_rules() -> Mapping[str, Sequence[Rule]]:
    return _RULES


def operators_by_ascend_type() -> dict[str, list[str]]:
    """Returns the ONNX operators that each of ATC's own type names stands for."""
    operators: dict[str, list[str]] = {}
    for op, traits in _TRAITS.items():
        for ascend_type in traits.ascend_types:
            operators.setdefault(ascend_type, []).append(op)
    return operators


def no_rule_for(op: str) -> Decline:
    if is_quantised_operator(op):
        return Decline(f"the quantised operator {op} is not supported", "give the float model to `onnx2cann quantize`")
    if is_layout_specific(op):
        cause = "onnxruntime's optimiser wrote this node for one processor's memory layout"
        return Decline(cause, "use the unoptimised file that it was made from")
    reason = f"no lowering rule takes the operator {op}"
    if "::" in op:
        return Decline(reason, "add a rule for it with a plugin, or cut the model before it with --out-nodes")
    return Decline(reason)


@cache
def load_plugins() -> None:
    """Imports the modules that installed packages name as their rules."""
    for entry in metadata.entry_points(group="onnx2cann.rules"):
        try:
            entry.load()
        except Exception as problem:  # another package's code may raise anything
            cause = f"the plugin '{entry.name}' ({entry.value}) failed to load: {problem!r}"
            raise Error(cause, "update or uninstall that package") from problem
